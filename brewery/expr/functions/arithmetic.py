"""Arithmetic that agrees with Python's: integers never wrap, and floats match bit for bit and are never NaN."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from brewery.errors import JobError
from brewery.expr.calls import call
from brewery.expr.operands import number, real, text
from brewery.expr.program import aligned
from brewery.expr.signatures import Setting, function, rule
from brewery.expr.tree import INT_MAX, INT_MIN, NULL, Checked, KernelCall, Node, TextUse, literal, value_of, walk
from brewery.lazy import pl
from brewery.schema import FLOAT, INT, STR

_EXACT_IN_FLOAT = 2**53
_MAX_DIGITS = 22
"""The largest power of ten that a float holds exactly."""
_OVERFLOW = "integer overflow: the result does not fit in 64 bits"

Kernel = Callable[[Any, Any], Any]


def _bounds(ints: pl.Series) -> tuple[Any, Any]:
    return ints.min() or 0, ints.max() or 0


def fits_float(ints: pl.Series) -> bool:
    return all(abs(bound) <= _EXACT_IN_FLOAT for bound in _bounds(ints))


def _without_nan(floats: pl.Series) -> pl.Series:
    return floats.fill_nan(None) if math.isnan(floats.sum()) else floats  # Any NaN shows in the sum.


def _row_by_row(kernel: Kernel, left: pl.Series, right: pl.Series) -> pl.Series:
    """Repeat a constant operand for each row. Otherwise Polars may round differently, as by using a reciprocal."""
    height = len(left) if len(right) == 1 else len(right)
    left, right = (side.new_from_index(0, max(height, 2)) if len(side) == 1 else side for side in (left, right))
    result: pl.Series = kernel(left, right)
    return result.head(height)


def _keeping_zero_signs(kernel: Kernel, left: pl.Series, right: pl.Series) -> pl.Series:
    """Polars takes `0 - x` for `-x` and `x + 0` for `x`, either of which can leave a stray -0.0."""
    lone_zero = any(len(side) == 1 and side[0] == 0 for side in (left, right))
    result: pl.Series = _row_by_row(kernel, left, right) if lone_zero else kernel(left, right)
    return result


def _redo(result: pl.Series, doubtful: pl.Series, exact: Callable[..., float], *operands: pl.Series) -> pl.Series:
    """Have Python work out the rare rows that lie beyond a kernel's precision."""
    if not doubtful.any():
        return result
    rows = doubtful.arg_true()
    cells = [side.to_list() * len(rows) if len(side) == 1 else side.gather(rows).to_list() for side in operands]
    return result.scatter(rows, pl.Series(map(exact, *cells), dtype=pl.Float64))


def _narrow(wide: pl.Series) -> Checked:
    result = wide.cast(pl.Int64, strict=False)
    return Checked(result, [(result.is_null() & wide.is_not_null(), _OVERFLOW)])


# Adding, subtracting and multiplying.


@rule("-", op=operator.sub)
@rule("*", op=operator.mul)
def checked_op(left: Node, right: Node, *, op: Kernel) -> Node:
    left, right = number(left), number(right)
    if FLOAT in (left.type, right.type):
        return call(FLOAT, _op_on_floats, real(left), real(right), options={"op": op})
    return call(INT, _op_on_ints, left, right, options={"op": op}, can_fail=True)


def _op_on_floats(left: pl.Series, right: pl.Series, op: Kernel) -> pl.Series:
    return _without_nan(_keeping_zero_signs(op, left, right))


def _op_on_ints(left: pl.Series, right: pl.Series, op: Kernel) -> Checked:
    """The extremes of the operands bound the result, so they show whether an overflow is possible."""
    lefts, rights = _bounds(left), _bounds(right)
    if all(INT_MIN <= op(x, y) <= INT_MAX for x in lefts for y in rights):
        return Checked(op(left, right))
    return _narrow(op(left.cast(pl.Int128), right.cast(pl.Int128)))


@rule("+")
def add(left: Node, right: Node) -> Node:
    if not left.type == right.type == STR:
        return checked_op(left, right, op=operator.add)
    guard = TextUse("add", [left, right]) if _is_source_text(left) and _is_source_text(right) else None
    return call(STR, operator.add, text(left), text(right), guard=guard)


def _is_source_text(node: Node) -> bool:
    """Text that has been cut, padded or joined is plainly meant as text."""
    made = (each for each in walk(node) if isinstance(each, KernelCall) and each.type == STR)
    return node.column.is_uncast and all(each.keeps_text for each in made)


@rule("unary -")
def negate(x: Node) -> Node:
    return checked_op(x, literal(-1), op=operator.mul)


rule("unary +")(number)


@rule("abs()", ".abs()")
def absolute(x: Node) -> Node:
    x = number(x)
    return call(x.type, abs, x) if x.type == FLOAT else call(INT, _absolute_ints, x, can_fail=True)


def _absolute_ints(x: pl.Series) -> Checked:
    return Checked(x.abs(), [(x == INT_MIN, _OVERFLOW)])


# Dividing.


@rule("/")
def divide(left: Node, right: Node) -> Node:
    left, right = number(left), number(right)
    if FLOAT in (left.type, right.type):
        return call(FLOAT, _of_floats, real(left), real(right), options={"op": operator.truediv})
    return call(FLOAT, _divide_ints, left, right)


def _of_floats(left: pl.Series, right: pl.Series, op: Kernel) -> pl.Series:
    return _without_nan(_row_by_row(op, left, right))


def _divide_ints(left: pl.Series, right: pl.Series) -> pl.Series:
    x, y = left.cast(pl.Float64), right.cast(pl.Float64)
    result = _of_floats(x, y, operator.truediv)
    if fits_float(left) and fits_float(right):
        return result
    rounded = (x.abs() >= _EXACT_IN_FLOAT) | (y.abs() >= _EXACT_IN_FLOAT)
    return _redo(result, rounded & result.is_finite(), operator.truediv, left, right)


@rule("//", op=operator.floordiv)
@rule("%", op=operator.mod)
def floored(left: Node, right: Node, *, op: Kernel) -> Node:
    left, right = number(left), number(right)
    if FLOAT in (left.type, right.type):
        left, right = real(left), real(right)
    return call(left.type, _floored, left, right, options={"op": op}, can_fail=True)


def _floored(left: pl.Series, right: pl.Series, op: Kernel) -> Checked:
    if left.dtype == pl.Float64:
        result = Checked(_with_numpy(op, *aligned(left, right)))
    elif left.min() == INT_MIN:  # The one dividend whose quotient can overflow.
        result = _narrow(op(left.cast(pl.Int128), right.cast(pl.Int128)))
    else:
        result = Checked(op(left, right))
    if not (zero := right == 0).any():
        return result
    return Checked(result.values, [*result.failures, (zero & left.is_not_null(), "division by zero")])


def _with_numpy(kernel: Kernel, a: pl.Series, b: pl.Series) -> pl.Series:
    """Polars floors a rounded quotient, which makes `1 // 0.1` 10. NumPy says 9, as Python does."""
    import numpy as np

    with np.errstate(all="ignore"):
        return pl.Series(kernel(a.to_numpy(), b.to_numpy()), nan_to_null=True)


# Powers, roots and angles.


@rule("**", "pow()")
def power(base: Node, exponent: Node) -> Node:
    base, exponent = number(base), number(exponent)
    if FLOAT in (base.type, exponent.type) or (value_of(exponent) or 0) < 0:
        return call(FLOAT, _of_floats, real(base), real(exponent), options={"op": operator.pow})
    return call(INT, _power_of_ints, base, exponent, can_fail=True)


def _power_of_ints(base: pl.Series, exponent: pl.Series) -> Checked:
    base, exponent = aligned(base, exponent)
    negative = (exponent < 0) & base.is_not_null()
    exponent = exponent.zip_with(exponent < 64, exponent % 2 + 64).clip(0)  # Past 64, only -1, 0 and 1 fit as bases.
    too_large = (base.cast(pl.Float64).abs() ** exponent.cast(pl.Float64) > 2.0**64).fill_null(False)
    result, ((overflow, _),) = _narrow(base.set(too_large, None).cast(pl.Int128) ** exponent)
    return Checked(
        result, [(negative, "an integer to a negative power; use a float"), (too_large | overflow, _OVERFLOW)]
    )


def _mathematical(x: pl.Series, *, method: str) -> pl.Series:
    return _without_nan(getattr(x, method)())


_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
for _name in ("sqrt", "floor", "ceil", "exp", "log", "log10", "log1p", *_TRIGONOMETRY):
    function(f"{_name}()", takes=[real], gives=FLOAT, method=_name)(_mathematical)
for _name in _TRIGONOMETRY:
    function(f"arc{_name}()", f"a{_name}()", takes=[real], gives=FLOAT, method=f"arc{_name}")(_mathematical)


@function("arctan2()", "atan2()", takes=[real, real], gives=FLOAT)
def arctan2(y: pl.Series, x: pl.Series) -> pl.Series:
    return _of_floats(y, x, lambda a, b: pl.select(pl.arctan2(pl.lit(a), pl.lit(b))).to_series())


# Rounding.


@rule("round()")
def round_function(x: Node, ndigits: Node = NULL) -> Node:
    rounded = round_method(x, ndigits)
    is_final = value_of(ndigits) is not None or rounded.type == INT
    return rounded if is_final else call(INT, _narrow, rounded, can_fail=True)


@rule(".round()")
def round_method(x: Node, decimals: Node = NULL) -> Node:
    x = number(x)
    digits = Setting(INT, "the number of digits", optional=True)(decimals) or 0
    if abs(digits) > _MAX_DIGITS:
        raise JobError(f"cannot round to {digits} digits", hint=f"Choose from -{_MAX_DIGITS} to {_MAX_DIGITS}.")
    if x.type == FLOAT:
        return call(FLOAT, _round_floats, x, options={"digits": digits})
    return x if digits >= 0 else call(INT, _round_ints, x, options={"digits": digits}, can_fail=True)


def _round_ints(values: pl.Series, digits: int) -> Checked:
    values = values.cast(pl.Int128)
    unit, under_half, two = (pl.Series([n], dtype=pl.Int128) for n in (10**-digits, 10**-digits // 2 - 1, 2))
    return _narrow((values + under_half + values // unit % two) // unit * unit)


def _round_floats(values: pl.Series, digits: int) -> pl.Series:
    """Round the exact binary value, as Python does: 2.675 lies just under the half, and gives 2.67."""
    if digits == 0:
        return values.round()
    scale = float(10 ** abs(digits))
    scales = pl.Series([scale])
    scaled = values * scale if digits > 0 else _row_by_row(operator.truediv, values, scales)
    whole = scaled.round()
    tie = ((scaled - whole).abs() == 0.5).fill_null(False)
    doubtful = (scaled.abs() >= 2.0**52) & values.is_finite()
    if digits < 0:
        return _redo(whole * scale, doubtful | tie, lambda value: round(value, digits), values)
    if tie.any():
        _, lost = exact_product(values, scales)  # Scaling may have rounded onto the half, from either side.
        whole = scaled.ceil().zip_with(lost > 0, scaled.floor()).zip_with(tie & (lost != 0), whole)
    return _redo(_row_by_row(operator.truediv, whole, scales), doubtful, lambda value: round(value, digits), values)


def exact_product(left: pl.Series, right: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The rounded product of floats, and what the rounding lost. This is Dekker's method."""
    (left_high, left_low), (right_high, right_low), product = _halves(left), _halves(right), left * right
    lost = left_high * right_high - product + left_high * right_low + left_low * right_high + left_low * right_low
    return product, lost


def _halves(value: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split floats into two parts of 26 bits, whose products are exact."""
    stretched = value * (2.0**27 + 1)
    high = stretched - (stretched - value)
    return high, value - high
