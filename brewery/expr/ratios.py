"""Exact ratios of whole numbers, for the means and quantiles of decimals and durations."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.lazy import pl

_ROOM = 1 << 125


def rounded(terms: Sequence[tuple[pl.Series, pl.Series]], divisors: pl.Series, factor: int) -> pl.Series:
    """The sum of the terms' products, times `factor`, over the divisors. Halves are rounded away from zero.

    The result is missing where a divisor is zero. It is Int128 or, if that might be too narrow, text.
    """
    divisors = divisors.set(divisors == 0, None).cast(pl.Int128)
    is_wide = any(values.dtype == pl.String for values, _ in terms)
    if is_wide or factor * sum(magnitude(values) * magnitude(weights) for values, weights in terms) >= _ROOM:
        rows = zip(divisors, *(zip(*term, strict=True) for term in terms), strict=True)
        return pl.Series([_exactly(pairs, divisor, factor) for divisor, *pairs in rows], dtype=pl.String)
    first, *others = (values.cast(pl.Int128) * weights.cast(pl.Int128) for values, weights in terms)
    total = sum(others, first) * wide(factor)
    result = (total.abs() + divisors // wide(2)) // divisors
    return result.zip_with((total >= wide(0)).fill_null(True), result * wide(-1))


def wide(number: int) -> pl.Series:
    """A constant for arithmetic with Int128, which takes no plain ints."""
    return pl.Series([number], dtype=pl.Int128)


def magnitude(values: pl.Series) -> float:
    low, high = values.min(), values.max()
    return max(-low, high) if isinstance(low, int | float) and isinstance(high, int | float) else 0


def _exactly(pairs: Sequence[tuple[int | str | None, int]], divisor: int | None, factor: int) -> str | None:
    if divisor is None or any(value is None for value, _ in pairs):
        return None
    total = factor * sum(int(value or 0) * weight for value, weight in pairs)
    return str((2 * abs(total) + divisor) // (2 * divisor) * (-1 if total < 0 else 1))
