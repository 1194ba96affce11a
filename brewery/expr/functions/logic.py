"""Comparisons, membership, three-valued logic, and the choice between values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from brewery.errors import JobError
from brewery.expr.calls import call
from brewery.expr.functions.arithmetic import fits_float
from brewery.expr.operands import common, condition, nullable, text, wrong_type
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
from brewery.schema import BOOL, FLOAT, INT, STR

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
    """`column sign value`. It is never true of a missing value."""

    column: str
    sign: str
    value: Any


def as_comparison(node: Node) -> Comparison | None:
    """The node as a comparison of a column of numbers or times with a literal, if it is one."""
    if isinstance(node, KernelCall) and (
        sign := next((sign for sign, op in _SIGNS.items() if op is node.kernel), None)
    ):
        for (column, value), seen in ((node.args, sign), (node.args[::-1], sign.translate(_MIRRORED))):
            if isinstance(column, ColumnRef) and isinstance(value, Value) and value.value is not None:
                return Comparison(column.name, seen, value.value)
    return None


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
    if {left.type, right.type} == {INT, FLOAT}:
        whole = left if left.type == INT else right
        if not (isinstance(whole, Value) and float(whole.value or 0) == whole.value):
            return call(BOOL, _compare_exactly, left, right, options={"op": _SIGNS[sign]})
    a, b = common([left, right])
    if a.type != STR:
        return call(BOOL, _SIGNS[sign], a, b)
    return call(BOOL, _SIGNS[sign], text(a), text(b), guard=None if sign in ("==", "!=") else TextUse("order", [a, b]))


def _compare_exactly(a: pl.Series, b: pl.Series, op: Callable[[Any, Any], pl.Series]) -> pl.Series:
    """Compare ints with floats. Rounding an int to a float can only make a false tie, so ties are settled as ints."""
    x, y = a.cast(pl.Float64), b.cast(pl.Float64)
    if fits_float(a if a.dtype == pl.Int64 else b):
        return op(x, y)
    tie = x == y
    return (tie & op(a.cast(pl.Int128, strict=False), b.cast(pl.Int128, strict=False))) | (~tie & op(x, y))


@rule(".isin()")
def is_in(x: Node, values: Node) -> Node:
    if values.type == STR and x.type == STR:
        return call(BOOL, _is_part, text(x), text(values))
    if values.type != LIST:
        raise wrong_type(values, "a list", "Write the values between brackets: x in [1, 2].")
    items: list[Node] = value_of(values)
    if x.type.is_number and all(item.type.is_number or item.type == NONE for item in items):
        items = _exactly_as(x, items)
    x, *items = common([nullable(x) if x.type == NONE else x, *items])
    if x.type == STR:
        x, *items = map(text, [x, *items])
    listed = tuple(map(value_of, items))
    return call(BOOL, _is_among, x, constant(listed, x.type), options={"takes_missing": None in listed})


def _is_part(part: pl.Series, whole: pl.Series) -> pl.Series:
    return aligned(whole, part)[0].str.contains(pl.lit(part), literal=True)


def _is_among(x: pl.Series, listed: pl.Series, takes_missing: bool) -> pl.Series:
    if x.dtype == pl.String and not takes_missing and 0 < len(items := listed[0]) <= _FEW_ITEMS:
        matches: list[pl.Series] = [x == item for item in items]  # Several times as fast as hashing each text.
        return reduce(pl.Series.__or__, matches)
    return x.is_in(listed, nulls_equal=takes_missing)


def _exactly_as(x: Node, items: list[Node]) -> list[Node]:
    """The listed numbers that a value of x's type can equal, in that type."""
    values = [value for value in map(value_of, items) if value is not None]
    if x.type == INT:
        values = [int(value) for value in values if INT_MIN <= value <= INT_MAX and value == int(value)]
    else:
        values = [float(value) for value in values if value == float(value)]
    return [*map(literal, values), *(item for item in items if value_of(item) is None)]


@rule(".between()")
def between(x: Node, left: Node, right: Node, inclusive: Node = _BOTH) -> Node:
    ends = {"both": (">=", "<="), "left": (">=", "<"), "right": (">", "<="), "neither": (">", "<")}
    signs = ends.get(Setting(STR, "inclusive")(inclusive))
    if signs is None:
        raise JobError("inclusive must be 'both', 'left', 'right' or 'neither'")
    return all_of(compare(signs[0], x, left), compare(signs[1], x, right))


@rule(".isna()", ".isnull()")
def is_missing(x: Node) -> Node:
    if x.type == LIST:
        raise wrong_type(x, "a single value", "A list can only follow `in`.")
    return call(BOOL, _is_null, nullable(x))


def _is_null(x: pl.Series) -> pl.Series:
    return x.is_null()


@rule(".notna()", ".notnull()")
def is_present(x: Node) -> Node:
    return negation(is_missing(x))


@rule(".where()")
def where(x: Node, cond: Node, other: Node = NULL) -> Node:
    test = condition(cond)
    yes, no = common([x, other])
    return NULL if yes.type == NONE else call(yes.type, _choose, test, yes, no, reached=_branches, keeps_text=True)


def _choose(test: pl.Series, yes: pl.Series, no: pl.Series) -> pl.Series:
    test, yes, no = aligned(test, yes, no)
    return yes.zip_with(test.fill_null(False), no)


def _branches(test: pl.Series, yes: pl.Series, no: pl.Series) -> Reached:
    return None, test.fill_null(False), ~test.fill_null(False)


@rule(".mask()")
def mask(x: Node, cond: Node, other: Node = NULL) -> Node:
    return where(other, cond, x)


@rule(".fillna()")
def fill_missing(x: Node, value: Node) -> Node:
    return where(x, is_present(x), value)


@rule("min()", method="min_horizontal")
@rule("max()", method="max_horizontal")
def extreme(first: Node, second: Node, *others: Node, method: str) -> Node:
    """The least or greatest of a row's values, skipping the missing ones."""
    given = common([first, second, *others])
    operands = list(map(nullable, given))
    guard = TextUse("order", given) if operands[0].type == STR else None
    return call(operands[0].type, _extreme, *operands, options={"method": method}, guard=guard, keeps_text=True)


def _extreme(*operands: pl.Series, method: str) -> pl.Series:
    result: pl.Series = getattr(pl.DataFrame({str(at): side for at, side in enumerate(aligned(*operands))}), method)()
    return result


@rule(".clip()")
def clip(x: Node, lower: Node = NULL, upper: Node = NULL) -> Node:
    return where(extreme(extreme(x, lower, method="max_horizontal"), upper, method="min_horizontal"), is_present(x))
