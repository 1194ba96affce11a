"""Kernels for 64-bit integers that never wrap. Ints, dates and durations are all counted in them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from brewery.expr.tree import INT_MAX, INT_MIN, Checked
from brewery.lazy import pl

OVERFLOW = "integer overflow: the result does not fit in 64 bits"

Operator = Callable[[Any, Any], Any]


def bounds(ints: pl.Series) -> tuple[Any, Any]:
    return ints.min() or 0, ints.max() or 0


def magnitude(values: pl.Series) -> float:
    low, high = values.min(), values.max()
    return max(-low, high) if isinstance(low, int | float) and isinstance(high, int | float) else 0


def wide(number: int) -> pl.Series:
    """A constant for arithmetic with Int128, which takes no plain ints."""
    return pl.Series([number], dtype=pl.Int128)


def narrow(values: pl.Series) -> Checked:
    result = values.cast(pl.Int64, strict=False)
    return Checked(result, [(result.is_null() & values.is_not_null(), OVERFLOW)])


def op_on_ints(left: pl.Series, right: pl.Series, op: Operator) -> Checked:
    """Add, subtract or multiply. The extremes of the operands show whether an overflow is possible."""
    lefts, rights = bounds(left), bounds(right)
    if all(INT_MIN <= op(x, y) <= INT_MAX for x in lefts for y in rights):
        return Checked(op(left, right))
    return narrow(op(left.cast(pl.Int128), right.cast(pl.Int128)))
