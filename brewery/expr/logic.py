"""Comparisons, membership, three-valued logic, and the choice between values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from brewery.errors import JobError
from brewery.expr.arithmetic import fits_float
from brewery.expr.node import (
    INT_MAX,
    INT_MIN,
    LIST,
    NONE,
    NULL,
    OPERATIONS,
    Batch,
    Node,
    apply,
    columns_of,
    literal,
    operation,
    shared,
    spread,
)
from brewery.expr.operands import common, condition, nullable, ordered, setting, text, wrong_type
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
_BOTH = literal("both")


def _connect(join: Callable[[Any, Any], pl.Series], goes_on: Callable[[pl.Series], pl.Series], *terms: Node) -> Node:
    first, *others = map(condition, terms)

    def run(batch: Batch) -> pl.Series:
        result = first.run(batch)
        for term in others:
            result = join(result, batch.branch(term, partial(goes_on, result)))
        return result

    return Node(BOOL, run, columns_of(*terms))


def _not_true(values: pl.Series) -> pl.Series:
    return ~values.fill_null(False)


@operation("and")
def all_of(*terms: Node) -> Node:
    return _connect(operator.and_, lambda so_far: so_far, *terms)


@operation("or")
def any_of(*terms: Node) -> Node:
    return _connect(operator.or_, _not_true, *terms)


@operation("not")
def negation(x: Node) -> Node:
    return apply(BOOL, operator.invert, condition(x))


@operation("a comparison")
def chain(signs: Node, *operands: Node) -> Node:
    if len(operands) == 2:
        return compare(signs.value[0].value, *operands)
    once = [shared(operand) for operand in operands]
    return all_of(*map(compare, [sign.value for sign in signs.value], once, once[1:]))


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
    kernel = _SIGNS[sign]
    if {left.type, right.type} == {INT, FLOAT}:
        whole = left if left.type == INT else right
        if not (whole.is_literal and float(whole.value or 0) == whole.value):
            return apply(BOOL, partial(_compare_exactly, kernel), left, right)
    a, b = common([left, right])
    if a.type == STR:
        if sign not in ("==", "!="):
            ordered(left, right)
        a, b = text(a), text(b)
    return apply(BOOL, kernel, a, b)


def _compare_exactly(kernel: Callable[[Any, Any], pl.Series], a: pl.Series, b: pl.Series) -> pl.Series:
    """Compare ints with floats. Rounding an int to a float can only make a false tie, so ties are settled as ints."""
    x, y = a.cast(pl.Float64), b.cast(pl.Float64)
    if fits_float(a if a.dtype == pl.Int64 else b):
        return kernel(x, y)
    tie = x == y
    return (tie & kernel(a.cast(pl.Int128, strict=False), b.cast(pl.Int128, strict=False))) | (~tie & kernel(x, y))


@operation(".isin()")
def is_in(x: Node, values: Node) -> Node:
    if values.type == STR and x.type == STR:
        return apply(BOOL, lambda part, whole: whole.str.contains(part, literal=True), text(x), spread(text(values)))
    if values.type != LIST:
        raise wrong_type(values, "a list", "Write the values between brackets: x in [1, 2].")
    items: list[Node] = values.value
    if x.type.is_number and all(item.type.is_number or item.type == NONE for item in items):
        items = _exactly_as(x, items)
    x, *items = common([nullable(x) if x.type == NONE else x, *items])
    if x.type == STR:
        x, *items = map(text, [x, *items])
    takes_missing = any(item.is_literal and item.value is None for item in items)

    @cache
    def listed() -> pl.Series:
        constants = [item.run(Batch({}, 1)) for item in items]
        return pl.concat([pl.Series(dtype=x.type.dtype), *constants], rechunk=True).implode()

    return apply(BOOL, lambda values: values.is_in(listed(), nulls_equal=takes_missing), x)


def _exactly_as(x: Node, items: list[Node]) -> list[Node]:
    """The listed numbers that a value of x's type can equal, in that type."""
    values = [item.value for item in items if item.value is not None]
    if x.type == INT:
        values = [int(value) for value in values if INT_MIN <= value <= INT_MAX and value == int(value)]
    else:
        values = [float(value) for value in values if value == float(value)]
    return [*map(literal, values), *(item for item in items if item.value is None)]


@operation(".between()")
def between(x: Node, left: Node, right: Node, inclusive: Node = _BOTH) -> Node:
    ends = {"both": (">=", "<="), "left": (">=", "<"), "right": (">", "<="), "neither": (">", "<")}
    signs = ends.get(setting(inclusive, STR, "inclusive"))
    if signs is None:
        raise JobError("inclusive must be 'both', 'left', 'right' or 'neither'")
    x = shared(x)
    return all_of(compare(signs[0], x, left), compare(signs[1], x, right))


@operation(".isna()", ".isnull()")
def is_missing(x: Node) -> Node:
    if x.type == LIST:
        raise wrong_type(x, "a single value", "A list can only follow `in`.")
    return apply(BOOL, lambda values: values.is_null(), nullable(x))


@operation(".notna()", ".notnull()")
def is_present(x: Node) -> Node:
    return negation(is_missing(x))


@operation(".where()")
def where(x: Node, cond: Node, other: Node = NULL) -> Node:
    test = condition(cond)
    yes, no = common([x, other])
    if yes.type == NONE:
        return NULL

    def run(batch: Batch) -> pl.Series:
        taken = batch.full(test.run(batch)).fill_null(False)
        chosen = batch.full(batch.branch(yes, lambda: taken))
        return chosen.zip_with(taken, batch.full(batch.branch(no, lambda: ~taken)))

    return Node(yes.type, run, columns_of(yes, test, no))


@operation(".mask()")
def mask(x: Node, cond: Node, other: Node = NULL) -> Node:
    return where(other, cond, x)


@operation(".fillna()")
def fill_missing(x: Node, value: Node) -> Node:
    x = shared(x)
    return where(x, is_present(x), value)


def _extreme(reducer: str, first: Node, second: Node, *others: Node) -> Node:
    """The least or greatest of a row's values, skipping the missing ones."""
    operands = [nullable(operand) for operand in common([first, second, *others])]
    ordered(first, second, *others)

    def kernel(*values: pl.Series) -> pl.Series:
        result: pl.Series = getattr(pl.DataFrame({str(at): side for at, side in enumerate(values)}), reducer)()
        return result

    return apply(operands[0].type, kernel, *map(spread, operands))


OPERATIONS["min()"] = partial(_extreme, "min_horizontal")
OPERATIONS["max()"] = partial(_extreme, "max_horizontal")


@operation(".clip()")
def clip(x: Node, lower: Node = NULL, upper: Node = NULL) -> Node:
    x = shared(x)
    return where(_extreme("min_horizontal", _extreme("max_horizontal", x, lower), upper), is_present(x))
