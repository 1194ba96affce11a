"""The arithmetic operators and functions, and which kernel each takes for the types of its operands.

They agree with Python's: integers never wrap, floats match bit for bit and are never NaN, and decimals are exact.
"""

from __future__ import annotations

import operator
from functools import reduce

from brewery.errors import JobError
from brewery.expr import decimals
from brewery.expr.calls import call
from brewery.expr.floats import divide_ints, of_floats, op_on_floats, round_floats, with_numpy, without_nan
from brewery.expr.functions import durations, nested
from brewery.expr.integers import OVERFLOW, Operator, narrow, op_on_ints
from brewery.expr.operands import calculated, decimal_type, number, real, rescaled, text
from brewery.expr.program import aligned
from brewery.expr.signatures import Setting, function, rule
from brewery.expr.tree import INT_MIN, NULL, Checked, KernelCall, Node, TextUse, literal, value_of
from brewery.graphs import postorder
from brewery.lazy import pl
from brewery.schema import FLOAT, INT, STR
from brewery.schema.types import MAX_DIGITS

_MAX_FLOAT_DIGITS = 22
"""The largest power of ten that a float holds exactly."""


@rule("-", op=operator.sub)
@rule("*", op=operator.mul)
@rule("/", op=operator.truediv)
@rule("//", op=operator.floordiv)
@rule("%", op=operator.mod)
def checked_op(left: Node, right: Node, *, op: Operator) -> Node:
    if durations.is_temporal(left) or durations.is_temporal(right):
        return durations.calculate(left, right, op)
    left, right = number(left), number(right)
    if FLOAT in (left.type, right.type):
        left, right = real(left), real(right)
    elif not left.type == right.type == INT:
        return calculated(decimals.formula_for(op, decimal_type(left), decimal_type(right)), left, right)
    if op in (operator.floordiv, operator.mod):
        return call(left.type, _floored, left, right, options={"op": op}, can_fail=True)
    if left.type == FLOAT:
        return call(FLOAT, of_floats if op is operator.truediv else op_on_floats, left, right, options={"op": op})
    if op is operator.truediv:
        return call(FLOAT, divide_ints, left, right)
    return call(INT, op_on_ints, left, right, options={"op": op}, can_fail=True)


@rule("+")
def add(left: Node, right: Node) -> Node:
    if not (left.type.is_string and right.type.is_string):
        return checked_op(left, right, op=operator.add)
    guard = TextUse("add", [left, right]) if _is_source_text(left) and _is_source_text(right) else None
    return call(STR, operator.add, text(left), text(right), guard=guard)


def _is_source_text(node: Node) -> bool:
    """Text that has been cut, padded or joined is plainly meant as text."""
    parts = postorder(node, lambda each: () if nested.is_json_part(each) else each.operands)
    made = (each for each in parts if isinstance(each, KernelCall) and each.type == STR)
    return node.column.is_uncast and all(each.keeps_text or nested.is_json_part(each) for each in made)


@rule("unary -")
def negate(x: Node) -> Node:
    if x.type.kind == "decimal":
        return call(x.type, operator.neg, x)
    return checked_op(x, literal(-1), op=operator.mul)


rule("unary +")(number)


@rule("abs()", ".abs()")
def absolute(x: Node) -> Node:
    x = x if x.type.kind == "duration" else number(x)
    return call(INT, _absolute_ints, x, can_fail=True) if x.type == INT else call(x.type, abs, x)


def _absolute_ints(x: pl.Series) -> Checked:
    return Checked(x.abs(), [(x == INT_MIN, OVERFLOW)])


def _floored(left: pl.Series, right: pl.Series, op: Operator) -> Checked:
    if left.dtype == pl.Float64:
        result = Checked(with_numpy(op, *aligned(left, right)))
    elif left.min() == INT_MIN:  # The one dividend whose quotient can overflow.
        result = narrow(op(left.cast(pl.Int128), right.cast(pl.Int128)))
    else:
        result = Checked(op(left, right))
    if not (zero := right == 0).any():
        return result
    return Checked(result.values, [*result.failures, (zero & left.is_not_null(), "division by zero")])


# Powers, roots and angles.


@rule("**", "pow()")
def power(base: Node, exponent: Node) -> Node:
    base, exponent = number(base), number(exponent)
    if base.type.kind == "decimal" and exponent.type == INT and 0 < (value_of(exponent) or 0) <= MAX_DIGITS:
        return reduce(lambda a, b: checked_op(a, b, op=operator.mul), [base] * value_of(exponent))
    if not base.type == exponent.type == INT or (value_of(exponent) or 0) < 0:
        return call(FLOAT, of_floats, real(base), real(exponent), options={"op": operator.pow})
    return call(INT, _power_of_ints, base, exponent, can_fail=True)


def _power_of_ints(base: pl.Series, exponent: pl.Series) -> Checked:
    base, exponent = aligned(base, exponent)
    negative = (exponent < 0) & base.is_not_null()
    exponent = exponent.zip_with(exponent < 64, exponent % 2 + 64).clip(0)  # Past 64, only -1, 0 and 1 fit as bases.
    too_large = (base.cast(pl.Float64).abs() ** exponent.cast(pl.Float64) > 2.0**64).fill_null(False)
    result, ((overflow, _),) = narrow(base.set(too_large, None).cast(pl.Int128) ** exponent)
    return Checked(
        result, [(negative, "an integer to a negative power; use a float"), (too_large | overflow, OVERFLOW)]
    )


def _mathematical(x: pl.Series, *, method: str) -> pl.Series:
    return without_nan(getattr(x, method)())


_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
for _name in ("sqrt", "exp", "log", "log10", "log1p", *_TRIGONOMETRY):
    function(f"{_name}()", takes=[real], gives=FLOAT, method=_name)(_mathematical)
for _name in _TRIGONOMETRY:
    function(f"arc{_name}()", f"a{_name}()", takes=[real], gives=FLOAT, method=f"arc{_name}")(_mathematical)


@function("arctan2()", "atan2()", takes=[real, real], gives=FLOAT)
def arctan2(y: pl.Series, x: pl.Series) -> pl.Series:
    return of_floats(y, x, lambda a, b: pl.select(pl.arctan2(pl.lit(a), pl.lit(b))).to_series())


# Rounding.


@rule("floor()", method="floor")
@rule("ceil()", method="ceil")
def to_whole(x: Node, *, method: str) -> Node:
    if x.type.kind != "decimal":
        return call(FLOAT, _mathematical, real(x), options={"method": method})
    return rescaled(x, 0, operator.floordiv) if method == "floor" else negate(to_whole(negate(x), method="floor"))


@rule("round()")
def round_function(x: Node, ndigits: Node = NULL) -> Node:
    rounded = round_method(x, ndigits)
    is_final = value_of(ndigits) is not None or rounded.type == INT
    return rounded if is_final else call(INT, narrow, rounded, can_fail=True)


@rule(".round()")
def round_method(x: Node, decimals: Node = NULL) -> Node:
    x = number(x)
    digits = Setting(INT, "the number of digits", optional=True)(decimals) or 0
    if abs(digits) > (most := MAX_DIGITS if x.type.kind == "decimal" and digits > 0 else _MAX_FLOAT_DIGITS):
        raise JobError(f"cannot round to {digits} digits", hint=f"Choose from -{_MAX_FLOAT_DIGITS} to {most}.")
    if x.type.kind == "decimal":
        rounded = x if digits == x.type.scale else rescaled(x, digits)
        return rounded if digits >= 0 else checked_op(rounded, literal(10**-digits), op=operator.mul)
    if x.type == FLOAT:
        return call(FLOAT, round_floats, x, options={"digits": digits})
    return x if digits >= 0 else call(INT, _round_ints, x, options={"digits": digits}, can_fail=True)


def _round_ints(values: pl.Series, digits: int) -> Checked:
    values = values.cast(pl.Int128)
    unit, under_half, two = (pl.Series([n], dtype=pl.Int128) for n in (10**-digits, 10**-digits // 2 - 1, 2))
    return narrow((values + under_half + values // unit % two) // unit * unit)
