"""The aggregate functions, as one table: the type of each, the states that it keeps, and how it finishes.

A group's rows are spread over many tasks. Each task reduces its share to partial states, which are then merged. Every
merge is exact, so the result cannot depend on how the rows were shared out. `mean`, for example, keeps the states `sum`
and `count`, and finishes by dividing them.

The states of `median`, `std` and `nunique` need all the values of a group. For those, tasks send counts of
values instead, and the states are derived from the ranked values; see `ops.group.value_counts`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from brewery.lazy import pl
from brewery.schema import FLOAT, INT, Type

Reduction = Literal["size", "count", "sum", "min", "max", "first", "last"]
"""The ways to reduce a group to one value. All but `size` skip missing values, and a sum is exact."""


class RankedValues(Protocol):
    """The values of some groups, each with how often it occurs. Every member gives one row for each value."""

    @property
    def counts(self) -> pl.Series: ...

    @property
    def deviations(self) -> pl.Series:
        """Each value minus the lower middle value of its group."""

    def middle(self, *, higher: bool) -> pl.Series:
        """The lower or the higher of the group's two middle values, as a float. It is null if another task has it."""


class StateKind(NamedTuple):
    type: Callable[[Type], Type]
    """Gives the state's type from the column's type."""
    merge: Reduction
    reduce: Reduction | None = None
    derive: Callable[[RankedValues], pl.Series] | None = None
    """Used in place of `reduce`. Gives what each value adds to the state; a sum weights that by the value's count."""
    needs: Literal["distinct values", "ranks", "deviations"] | None = None
    """What `derive` needs."""


class AggregateFunction(NamedTuple):
    takes: Literal["rows", "any", "ordered", "numbers"]
    type: Callable[[Type], Type]
    states: tuple[str, ...]
    finish: Callable[..., pl.Series] = lambda state: state
    """Computes the result from the merged states. The state of a sum of ints has 128 bits."""


def _same(of: Type) -> Type:
    return of


def _int(of: Type) -> Type:
    return INT


def _float(of: Type) -> Type:
    return FLOAT


def _int_or_float(of: Type) -> Type:
    return FLOAT if of == FLOAT else INT


def _mean(total: pl.Series, count: pl.Series) -> pl.Series:
    return total.cast(pl.Float64) / count.cast(pl.Float64)


def _median(lower: pl.Series, higher: pl.Series) -> pl.Series:
    middle = (lower + higher) * 0.5  # Halving first would lose tiny floats, so that is kept for overflows.
    return middle.zip_with(middle.is_finite().fill_null(True), lower * 0.5 + higher * 0.5)


def _std(deviations: pl.Series, squares: pl.Series, count: pl.Series) -> pl.Series:
    """Deviations are taken from the middle value, so that the subtraction below loses little precision."""
    count = count.cast(pl.Float64)
    return ((squares - deviations * deviations / count) / (count - 1).clip(0)).sqrt()


STATES = {
    "size": StateKind(_int, "sum", "size"),
    "count": StateKind(_int, "sum", "count"),
    "sum": StateKind(_int_or_float, "sum", "sum"),
    "min": StateKind(_same, "min", "min"),
    "max": StateKind(_same, "max", "max"),
    "first": StateKind(_same, "first", "first"),
    "last": StateKind(_same, "last", "last"),
    "distinct": StateKind(_int, "sum", derive=lambda values: values.counts.clip(0, 1), needs="distinct values"),
    "lower": StateKind(_float, "min", derive=lambda values: values.middle(higher=False), needs="ranks"),
    "higher": StateKind(_float, "min", derive=lambda values: values.middle(higher=True), needs="ranks"),
    "deviations": StateKind(_float, "sum", derive=lambda values: values.deviations, needs="deviations"),
    "squares": StateKind(
        _float, "sum", derive=lambda values: values.deviations * values.deviations, needs="deviations"
    ),
}

AGGREGATES = {
    "sum": AggregateFunction("numbers", _int_or_float, ("sum",)),
    "count": AggregateFunction("any", _int, ("count",)),
    "mean": AggregateFunction("numbers", _float, ("sum", "count"), _mean),
    "min": AggregateFunction("ordered", _same, ("min",)),
    "max": AggregateFunction("ordered", _same, ("max",)),
    "first": AggregateFunction("any", _same, ("first",)),
    "last": AggregateFunction("any", _same, ("last",)),
    "median": AggregateFunction("numbers", _float, ("lower", "higher"), _median),
    "std": AggregateFunction("numbers", _float, ("deviations", "squares", "count"), _std),
    "nunique": AggregateFunction("any", _int, ("distinct",)),
    "size": AggregateFunction("rows", _int, ("size",)),
}

RUNNING = {"cumsum": "sum", "cumcount": "count", "cummin": "min", "cummax": "max"}
"""The window functions that give an aggregate of the rows so far."""
