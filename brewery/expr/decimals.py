"""Exact arithmetic on decimals: the type of each result, and its kernel.

Polars' own decimal arithmetic rounds a product to the larger scale, rounds halves to even, and fails a whole column on
one overflow. So the kernels here work on the digits, as 128-bit integers:

    2.50 * 0.19        250 * 19 = 4750, with scale 2 + 2        0.4750
    round(0.4750, 2)   (4750 + 50) // 100 = 48, with scale 2    0.48

The operands' types, or else their extremes, nearly always show that nothing can pass 38 digits on the way. Any other
batch is worked out by the same formula on Python's integers, which have no limit.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from brewery.errors import JobError
from brewery.expr.integers import Operator, bounds, magnitude, wide
from brewery.expr.program import aligned
from brewery.expr.tree import Checked
from brewery.lazy import pl
from brewery.schema.types import MAX_DIGITS, Type, as_decimal, decimal

_OVERFLOW = f"decimal overflow: the result does not fit in {MAX_DIGITS} digits"
_LIMIT: int = 10**MAX_DIGITS
_QUOTIENT_DIGITS = 6
"""How many more digits a quotient has after the point than either operand."""


def rounded_quotient(dividend: Any, divisor: Any) -> Any:
    """Divide integers, or columns of them, and round halves away from zero."""
    if isinstance(divisor, int):
        return (2 * dividend + divisor - ((dividend < 0) != (divisor < 0)) * (1 if divisor > 0 else -1)) // (
            2 * divisor
        )
    if bounds(divisor)[0] < 0:
        dividend, divisor = dividend * divisor.sign(), divisor.abs()
    if bounds(dividend)[0] < 0:
        return (dividend + dividend + divisor - (dividend < 0).cast(pl.Int128)) // (divisor + divisor)
    return (dividend + divisor // 2) // divisor


DIVISIONS = (rounded_quotient, operator.floordiv, operator.mod)


class Formula(NamedTuple):
    """The digits of the result are `op` of the operands' digits, once each has been multiplied by its factor."""

    op: Operator
    type: Type
    left_factor: int = 1
    right_factor: int = 1

    def may_overflow(self, left: float, right: float) -> bool:
        """Whether digits of up to these sizes can lead to more than a decimal holds, on the way or in the end."""
        left, right = max(left, 1) * self.left_factor, max(right, 1) * self.right_factor
        return (left * right if self.op is operator.mul else 2 * (left + right)) >= _LIMIT


def formula_for(op: Operator, left: Type, right: Type) -> Formula:
    """The operands are decimals or ints."""
    left, right = as_decimal(left), as_decimal(right)
    left_whole, right_whole = left.precision - left.scale, right.precision - right.scale
    scale = max(left.scale, right.scale)
    factors = 10 ** (scale - left.scale), 10 ** (scale - right.scale)
    if op is operator.mul:
        return Formula(op, _holding(left_whole + right_whole, left.scale + right.scale))
    if op is operator.truediv:
        scale += _QUOTIENT_DIGITS
        factor = 10 ** (scale - left.scale + right.scale)
        return Formula(rounded_quotient, _holding(left_whole + right.scale, scale), factor)
    if op is operator.floordiv:
        return Formula(op, _holding(left_whole + right.scale + 1, 0), *factors)
    if op is operator.mod:
        return Formula(op, _holding(right_whole, scale), *factors)
    return Formula(op, _holding(max(left_whole, right_whole) + 1, scale), *factors)


def rescaling(source: Type, scale: int, op: Operator = rounded_quotient) -> Formula:
    """Gives a value this scale. Its right operand is the int 1, and `op` is the division that drops digits."""
    source = as_decimal(source)
    whole = source.precision - source.scale
    if scale >= source.scale:
        return Formula(operator.mul, _holding(whole, scale), right_factor=10 ** (scale - source.scale))
    return Formula(op, _holding(whole + 1, max(scale, 0)), right_factor=10 ** (source.scale - scale))


def _holding(whole: int, scale: int) -> Type:
    if scale > MAX_DIGITS:
        message = f"the result would have {scale} digits after the point, and a decimal holds {MAX_DIGITS}"
        raise JobError(message, hint="Round an operand first, as in round(x, 6).")
    return decimal(min(max(whole + scale, 1), MAX_DIGITS), scale)


def divide(left: pl.Series, right: pl.Series, to: Type) -> Checked:
    """Divide decimals or ints, and round to the scale of `to`."""
    left_scale, right_scale = (getattr(side.dtype, "scale", 0) for side in (left, right))
    return calculate(left, right, Formula(rounded_quotient, to, 10 ** (to.scale - left_scale + right_scale)))


def calculate(left: pl.Series, right: pl.Series, formula: Formula, can_overflow: bool = True) -> Checked:
    """The operands are decimals or ints. `can_overflow` is false where their types rule that out."""
    left, right, failures = digits_of(left), digits_of(right), []
    if formula.op in DIVISIONS and (zero := right == 0).any():
        failures.append((zero & left.is_not_null(), "division by zero"))
        right = right.set(zero.fill_null(False), None)
    if can_overflow and formula.may_overflow(magnitude(left), magnitude(right)):
        digits = _in_python(left, right, formula)
        failures.append((digits.is_null() & left.is_not_null() & right.is_not_null(), _OVERFLOW))
    else:
        digits = formula.op(_times(left, formula.left_factor), _times(right, formula.right_factor))
    return Checked(digits.reinterpret(dtype=formula.type.dtype), failures)


def weighted_quotient(terms: Sequence[tuple[pl.Series, pl.Series]], divisors: pl.Series, factor: int) -> pl.Series:
    """The sum of the terms' products, times `factor`, over the divisors: a mean or a quantile of whole numbers.

    The result is missing where a divisor is zero. It is Int128 or, if that might be too narrow, text, as values may be.
    """
    divisors = divisors.set(divisors == 0, None).cast(pl.Int128)
    is_text = any(values.dtype == pl.String for values, _ in terms)
    if not is_text and 2 * factor * sum(magnitude(values) * magnitude(weights) for values, weights in terms) < _LIMIT:
        first, *others = (values.cast(pl.Int128) * weights.cast(pl.Int128) for values, weights in terms)
        quotients: pl.Series = rounded_quotient(_times(sum(others, first), factor), divisors)
        return quotients

    def exactly(divisor: int | None, *pairs: tuple[Any, int]) -> str | None:
        if divisor is None or any(value is None for value, _ in pairs):
            return None
        return str(rounded_quotient(factor * sum(int(value) * weight for value, weight in pairs), divisor))

    return pl.Series(map(exactly, divisors, *(zip(*term, strict=True) for term in terms)), dtype=pl.String)


def digits_of(values: pl.Series) -> pl.Series:
    return values.to_physical() if values.dtype.is_decimal() else values.cast(pl.Int128, wrap_numerical=True)


def _times(digits: pl.Series, factor: int) -> pl.Series:
    return digits if factor == 1 else digits * wide(factor)


def _in_python(left: pl.Series, right: pl.Series, formula: Formula) -> pl.Series:
    op, _, left_factor, right_factor = formula
    results = (
        _LIMIT if x is None or y is None else op(x * left_factor, y * right_factor)
        for x, y in zip(*(side.to_list() for side in aligned(left, right)), strict=True)
    )
    return pl.Series([each if -_LIMIT < each < _LIMIT else None for each in results], dtype=pl.Int128)
