"""The aggregate functions, as one table: the type of each, the states that it keeps, and how it finishes.

A group's rows are spread over many tasks. Each task reduces its share to partial states, which are then merged. Every
merge is exact, so the result cannot depend on how the rows were shared out. `mean`, for example, keeps the states `sum`
and `count`, and finishes by dividing them.

The states of `median`, `quantile`, `std` and `nunique` need all the values of a group. For those, tasks send counts of
values instead, and the states are derived from the ranked values; see `ops.group.value_counts`.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any, Literal, NamedTuple, Protocol

from brewery.expr.decimals import weighted_quotient
from brewery.lazy import pl
from brewery.schema import FLOAT, INT, STR, Type, decimal, list_of
from brewery.schema.types import MAX_DIGITS

Reduction = Literal["size", "count", "sum", "min", "max", "first", "last", "list", "concat", "join"]
"""The ways to reduce a group to one value. All but `size` skip missing values, and a sum is exact."""

Option = Fraction | str | None
"""The fraction of a quantile, or the separator of `join`."""
HALF = Fraction(1, 2)


class RankedValues(Protocol):
    """The values of some groups, each with how often it occurs."""

    @property
    def counts(self) -> pl.Series:
        """How often each value occurs."""

    @property
    def deviations(self) -> pl.Series:
        """Each value minus the lower middle value of its group, as a float."""

    def at(self, fraction: Any, *, higher: bool) -> pl.Series:
        """Each group's value just below or above this fraction of its ranks. It is null if another task has it."""


class StateKind(NamedTuple):
    type: Callable[[Type], Type]
    """Gives the state's type from the column's type."""
    merge: Reduction
    reduce: Reduction | None = None
    derive: Callable[[RankedValues, Option], pl.Series] | None = None
    """Used in place of `reduce`. If it needs ranks, it gives each group's state. Otherwise it gives what each value
    adds to the state, and a sum of floats weights that by the value's count."""
    needs: Literal["distinct values", "ranks", "deviations"] | None = None
    """What `derive` needs."""
    has_option: bool = False


class AggregateFunction(NamedTuple):
    takes: Literal["rows", "any", "ordered", "numbers", "amounts"]
    """Amounts are numbers and durations."""
    type: Callable[[Type], Type]
    states: tuple[str, ...]
    finish: Callable[..., pl.Series] = lambda type, option, state: state
    """Gets the column's type, the option and the merged states.

    A sum that is no float is a whole number of up to 128 bits, or is text if even those are too few. So is the result
    that is made of it. For a decimal these are its digits, without the point.
    """
    option: Option = None


def _same(of: Type) -> Type:
    return of


def _int(of: Type) -> Type:
    return INT


def _float(of: Type) -> Type:
    return FLOAT


def _sum_type(of: Type) -> Type:
    return decimal(MAX_DIGITS, of.scale) if of.kind == "decimal" else INT if of.kind == "bool" else of


def _mean_type(of: Type) -> Type:
    if of.kind == "decimal":
        return decimal(MAX_DIGITS, min(of.scale + 6, MAX_DIGITS))
    return of if of.kind == "duration" else FLOAT


def _ranked_type(of: Type) -> Type:
    return of if of.kind in ("decimal", "duration") else FLOAT


def _mean(of: Type, option: None, total: pl.Series, count: pl.Series) -> pl.Series:
    if (result := _mean_type(of)) == FLOAT:
        return total.cast(pl.Float64) / count.cast(pl.Float64)
    return weighted_quotient([(total, count * 0 + 1)], count, 10 ** (result.scale - of.scale))


def _quantile(of: Type, fraction: Fraction, lower: pl.Series, higher: pl.Series, count: pl.Series) -> pl.Series:
    """The value on the straight line between the two that lie around the fraction."""
    steps = fraction.denominator
    past = (count.cast(pl.Int64) - 1) * fraction.numerator % steps
    if (result := _mean_type(of)) != FLOAT:
        factor = 10 ** (result.scale - of.scale)
        terms = [(lower.to_physical(), steps - past), (higher.to_physical(), past)]
        return weighted_quotient(terms, past * 0 + steps, factor)
    share = past / steps
    # Halving first would lose tiny floats, so weighing each of the two by itself is kept for overflows.
    between = (lower + higher) * 0.5 if fraction == HALF else lower + (higher - lower) * share
    between = between.zip_with(between.is_finite().fill_null(True), lower * (1 - share) + higher * share)
    return lower.zip_with((lower == higher).fill_null(True), between)


def _std(of: Type, option: None, deviations: pl.Series, squares: pl.Series, count: pl.Series) -> pl.Series:
    """Deviations are taken from the middle value, so that the subtraction below loses little precision."""
    count = count.cast(pl.Float64)
    return ((squares - deviations * deviations / count) / (count - 1).clip(0)).sqrt()


def _ranked(*, higher: bool) -> StateKind:
    return StateKind(_ranked_type, "min", None, lambda values, at: values.at(at, higher=higher), "ranks", True)


STATES = {
    "size": StateKind(_int, "sum", "size"),
    "count": StateKind(_int, "sum", "count"),
    "sum": StateKind(lambda of: FLOAT if of == FLOAT else INT, "sum", "sum"),
    "min": StateKind(_same, "min", "min"),
    "max": StateKind(_same, "max", "max"),
    "first": StateKind(_same, "first", "first"),
    "last": StateKind(_same, "last", "last"),
    "list": StateKind(list_of, "concat", "list"),
    "join": StateKind(lambda of: STR, "join", "join", has_option=True),
    "distinct": StateKind(_int, "sum", derive=lambda values, _: values.counts.clip(0, 1), needs="distinct values"),
    "lower": _ranked(higher=False),
    "higher": _ranked(higher=True),
    "deviations": StateKind(_float, "sum", derive=lambda values, _: values.deviations, needs="deviations"),
    "squares": StateKind(
        _float, "sum", derive=lambda values, _: values.deviations * values.deviations, needs="deviations"
    ),
}

AGGREGATES = {
    "sum": AggregateFunction("amounts", _sum_type, ("sum",)),
    "count": AggregateFunction("any", _int, ("count",)),
    "mean": AggregateFunction("amounts", _mean_type, ("sum", "count"), _mean),
    "min": AggregateFunction("ordered", _same, ("min",)),
    "max": AggregateFunction("ordered", _same, ("max",)),
    "first": AggregateFunction("any", _same, ("first",)),
    "last": AggregateFunction("any", _same, ("last",)),
    "median": AggregateFunction("amounts", _mean_type, ("lower", "higher", "count"), _quantile, HALF),
    "quantile": AggregateFunction("amounts", _mean_type, ("lower", "higher", "count"), _quantile),
    "std": AggregateFunction("numbers", _float, ("deviations", "squares", "count"), _std),
    "nunique": AggregateFunction("any", _int, ("distinct",)),
    "size": AggregateFunction("rows", _int, ("size",)),
    "list": AggregateFunction("any", list_of, ("list",)),
    "join": AggregateFunction("any", lambda of: STR, ("join",), option=","),
}

RUNNING = {"cumsum": "sum", "cumcount": "count", "cummin": "min", "cummax": "max"}
"""The window functions that give an aggregate of the rows so far."""


def may_overflow(func: str, of: Type) -> bool:
    """Whether a function's result can be too large for its type, and so must be checked for each group."""
    function = AGGREGATES.get(RUNNING.get(func, func))
    return function is not None and function.takes == "amounts" and function.type(of) != FLOAT
