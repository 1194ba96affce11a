"""Comparisons, membership, three-valued logic, and the choice between values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

from brewery.errors import JobError
from brewery.expr.calls import call
from brewery.expr.floats import fits_float
from brewery.expr.functions import nested
from brewery.expr.functions.durations import calendar_step
from brewery.expr.operands import any_value, common, condition, nullable, ordered, text, wrong_type
from brewery.expr.program import aligned
from brewery.expr.signatures import Setting, rule
from brewery.expr.tree import (
    INT_MAX,
    INT_MIN,
    LIST,
    NONE,
    NULL,
    ColumnRef,
    KernelCall,
    Node,
    TextUse,
    Value,
    constant,
    literal,
    value_of,
)
from brewery.lazy import pl
from brewery.schema import BOOL, FLOAT, INT, STR, Type

_SIGNS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_FEW_ITEMS = 5
_MIRRORED = str.maketrans("<>", "><")
_BOTH = literal("both")

Reached = Sequence["pl.Series | None"]


class Comparison(NamedTuple):
    """`column sign value`. It is never true of a missing value. For a column in a named zone, the value is in UTC."""

    column: str
    sign: str
    value: Any


def as_comparison(node: Node) -> Comparison | None:
    """The node as a comparison of a column with a literal, if it is one. For the sign `in`, the value is a tuple."""
    if not isinstance(node, KernelCall):
        return None
    if node.kernel is _is_among:
        return _as_equality(node.args[0], "in", node.args[1])
    if sign := next((sign for sign, op in _SIGNS.items() if op is node.kernel), None):
        for (column, value), seen in ((node.args, sign), (node.args[::-1], sign.translate(_MIRRORED))):
            if isinstance(column, ColumnRef) and isinstance(value, Value) and _is_plain(value):
                return Comparison(column.name, seen, value.value)
            if sign == "==" and column.type == STR and (found := _as_equality(column, sign, value)):
                return found
    return None


def _as_equality(column: Node, sign: str, value: Node) -> Comparison | None:
    """Missing text reads as '', so a test for that could be true of a missing value."""
    if isinstance(column, KernelCall) and column.args and column.args[0].type == STR:
        as_text = text(column.args[0])
        column = column.args[0] if isinstance(as_text, KernelCall) and as_text.kernel is column.kernel else column
    if not (isinstance(column, ColumnRef) and isinstance(value, Value) and column.type == value.type):
        return None
    values = value.value if sign == "in" else [value.value]
    return None if None in values or "" in values else Comparison(column.name, sign, value.value)


def _is_plain(node: Value) -> bool:
    """Whether the value says what it is without its type, as a count of ticks does not."""
    return node.value is not None and (node.type.is_number or node.type == BOOL or isinstance(node.value, date))


@rule("and")
def all_of(*terms: Node) -> Node:
    return reduce(lambda a, b: call(BOOL, operator.and_, a, b, reached=_after_true), map(condition, terms))


@rule("or")
def any_of(*terms: Node) -> Node:
    return reduce(lambda a, b: call(BOOL, operator.or_, a, b, reached=_unless_true), map(condition, terms))


def _after_true(first: pl.Series, second: pl.Series) -> Reached:
    return None, first.fill_null(False)


def _unless_true(first: pl.Series, second: pl.Series) -> Reached:
    return None, ~first.fill_null(False)


@rule("not")
def negation(x: Node) -> Node:
    return call(BOOL, operator.invert, condition(x))


@rule("a comparison")
def chain(signs: Node, *operands: Node) -> Node:
    return all_of(*map(compare, map(value_of, value_of(signs)), operands, operands[1:]))


def compare(sign: str, left: Node, right: Node) -> Node:
    if sign in ("is", "is not"):
        if right.type != NONE:
            raise JobError("`is` tests only for None", hint="Compare values with == or !=.")
        return is_missing(left) if sign == "is" else is_present(left)
    if sign in ("in", "not in") or (sign in ("==", "!=") and right.type == LIST):
        found = is_in(left, right)
        return found if sign in ("in", "==") else negation(found)
    if NONE in (left.type, right.type):
        raise JobError("a comparison with None is never true", hint="Write `x is None` or `x is not None`.")
    left, right = nested.beside(left, right), nested.beside(right, left)
    if {left.type, right.type} == {INT, FLOAT}:
        whole = left if left.type == INT else right
        if not (isinstance(whole, Value) and float(whole.value or 0) == whole.value):
            return call(BOOL, _compare_exactly, left, right, options={"op": _SIGNS[sign]})
    a, b = common([left, right], compared=True)
    a = _comparable(a) if sign in ("==", "!=") else ordered(a)
    if a.type != STR:
        return call(BOOL, _SIGNS[sign], a, b)
    return call(BOOL, _SIGNS[sign], text(a), text(b), guard=None if sign in ("==", "!=") else TextUse("order", [a, b]))


def _comparable(node: Node) -> Node:
    if node.type.is_nested:
        raise wrong_type(node, "a single value", "Take a part with x[0] or x['key'], or look for one with `in`.")
    return node


def _compare_exactly(a: pl.Series, b: pl.Series, op: Callable[[Any, Any], pl.Series]) -> pl.Series:
    """Compare ints with floats. Rounding an int to a float can only make a false tie, so ties are settled as ints."""
    x, y = a.cast(pl.Float64), b.cast(pl.Float64)
    if fits_float(a if a.dtype == pl.Int64 else b):
        return op(x, y)
    tie = x == y
    return (tie & op(a.cast(pl.Int128, strict=False), b.cast(pl.Int128, strict=False))) | (~tie & op(x, y))


@rule(".isin()")
def is_in(x: Node, values: Node) -> Node:
    if values.type.item or nested.is_json(values):
        return nested.contains(values, x)
    if values.type.is_string and x.type.is_string:
        return call(BOOL, _is_part, text(x), text(values))
    if values.type != LIST:
        raise wrong_type(values, "a list", "Write the values between brackets: x in [1, 2].")
    x, items = as_listed(x, value_of(values))
    listed = tuple(items.values())
    return call(BOOL, _is_among, x, constant(listed, x.type), options={"takes_missing": None in listed})


def as_listed(x: Node, items: Sequence[Node]) -> tuple[Node, dict[int, Any]]:
    """Prepare to look for x among literals. Of those, give the values that x can equal, by their positions."""
    x = reduce(nested.beside, items, x)
    if x.type.is_number and all(item.type.is_number or item.type == NONE for item in items):
        values = {at: _exactly_as(x.type, value_of(item)) for at, item in enumerate(items)}
        return x, {at: value for at, value in values.items() if value is not None or value_of(items[at]) is None}
    x, *items = common([nullable(x) if x.type == NONE else _comparable(x), *items], compared=True)
    if x.type == STR:
        x, *items = map(text, [x, *items])
    return x, dict(enumerate(map(value_of, items)))


def _is_part(part: pl.Series, whole: pl.Series) -> pl.Series:
    return aligned(whole, part)[0].str.contains(pl.lit(part), literal=True)


def _is_among(x: pl.Series, listed: pl.Series, takes_missing: bool) -> pl.Series:
    if x.dtype == pl.String and not takes_missing and 0 < len(items := listed[0]) <= _FEW_ITEMS:
        matches: list[pl.Series] = [x == item for item in items]  # Several times as fast as hashing each text.
        return reduce(pl.Series.__or__, matches)
    return x.is_in(listed, nulls_equal=takes_missing)


def _exactly_as(type: Type, number: Any) -> Any:
    """A number as a value of this type, or None if no such value equals it."""
    if number is None or type == FLOAT:
        return None if number is None or (isinstance(number, int) and float(number) != number) else float(number)
    if abs(number) == float("inf"):
        return None
    above, below = number.as_integer_ratio()
    digits, rest = divmod(above * 10**type.scale, below)
    if type == INT:
        return digits if not rest and INT_MIN <= digits <= INT_MAX else None
    return Decimal(f"{digits}e-{type.scale}") if not rest and abs(digits) < 10**type.precision else None


@rule(".between()")
def between(x: Node, left: Node, right: Node, inclusive: Node = _BOTH) -> Node:
    ends = {"both": (">=", "<="), "left": (">=", "<"), "right": (">", "<="), "neither": (">", "<")}
    signs = ends.get(Setting(STR, "inclusive")(inclusive))
    if signs is None:
        raise JobError("inclusive must be 'both', 'left', 'right' or 'neither'")
    return all_of(compare(signs[0], x, left), compare(signs[1], x, right))


@rule(".isna()", ".isnull()")
def is_missing(x: Node) -> Node:
    return call(BOOL, _is_null, nullable(any_value(x)))


def _is_null(x: pl.Series) -> pl.Series:
    return x.is_null()


@rule(".notna()", ".notnull()")
def is_present(x: Node) -> Node:
    return negation(is_missing(x))


@rule(".where()")
def where(x: Node, cond: Node, other: Node = NULL) -> Node:
    test = condition(cond)
    if (step := calendar_step(x)) and (other_step := calendar_step(other)) and step.unit == other_step.unit:
        return step._replace(amount=where(step.amount, cond, other_step.amount)).node()
    yes, no = common([x, other])
    return NULL if yes.type == NONE else call(yes.type, _choose, test, yes, no, reached=_branches, keeps_text=True)


def _choose(test: pl.Series, yes: pl.Series, no: pl.Series) -> pl.Series:
    test, yes, no = aligned(test, yes, no)
    return yes.zip_with(test.fill_null(False) if test.has_nulls() else test, no)


def _branches(test: pl.Series, yes: pl.Series, no: pl.Series) -> Reached:
    return None, test.fill_null(False), ~test.fill_null(False)


@rule(".mask()")
def mask(x: Node, cond: Node, other: Node = NULL) -> Node:
    return where(other, cond, x)


@rule(".fillna()")
def fill_missing(x: Node, value: Node) -> Node:
    x, value = common([x, value])
    if x.type == NONE:
        return NULL
    return call(x.type, _filled, nullable(x), value, reached=_unless_present, keeps_text=True)


def _filled(x: pl.Series, value: pl.Series) -> pl.Series:
    if not x.has_nulls() and len(x) >= len(value):
        return x
    if len(x) < len(value) or x.dtype.is_nested():  # Otherwise Polars takes a constant as it is.
        x, value = aligned(x, value)
    return x.zip_with(x.is_not_null(), value)


def _unless_present(x: pl.Series, value: pl.Series) -> Reached:
    return None, x.is_null()


@rule("coalesce()")
def coalesce(first: Node, *others: Node) -> Node:
    *earlier, last = common([first, *others])
    return reduce(lambda rest, x: fill_missing(x, rest), reversed(earlier), last)


@rule("min()", method="min_horizontal")
@rule("max()", method="max_horizontal")
def extreme(first: Node, second: Node, *others: Node, method: str) -> Node:
    """The least or greatest of a row's values, skipping the missing ones."""
    given = common([first, second, *others])
    operands = [nullable(ordered(node)) for node in given]
    guard = TextUse("order", given) if operands[0].type == STR else None
    return call(operands[0].type, _extreme, *operands, options={"method": method}, guard=guard, keeps_text=True)


def _extreme(*operands: pl.Series, method: str) -> pl.Series:
    result: pl.Series = getattr(pl.DataFrame({str(at): side for at, side in enumerate(aligned(*operands))}), method)()
    return result


@rule(".clip()")
def clip(x: Node, lower: Node = NULL, upper: Node = NULL) -> Node:
    return where(extreme(extreme(x, lower, method="max_horizontal"), upper, method="min_horizontal"), is_present(x))
