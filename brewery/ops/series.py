"""Faster forms of a few common Series operations, using only Polars' public API.

Most Series methods go through Polars' query engine, which costs 60 µs a call, and some have slow kernels as well.
A batch takes about two milliseconds in all, so that shows.
"""

from __future__ import annotations

from typing import Any

from brewery.lazy import pl


def positions(height: int, start: int = 0) -> pl.Series:
    return pl.int_range(start, start + height, dtype=pl.Int64, eager=True).alias("")


def as_rows(numbers: pl.Series) -> pl.Series:
    """Numbers that are known to fit, in the type of row positions. A checked cast is several times slower."""
    return numbers.cast(pl.UInt32, strict=False, wrap_numerical=True)


def inverse(places: pl.Series, size: int) -> pl.Series:
    """For each of `size` places, its position in `places`, or null."""
    return repeated(None, size, pl.UInt32).scatter(as_rows(places), as_rows(positions(len(places))))


def pick(values: pl.Series, rows: pl.Series) -> pl.Series:
    """The values at these positions; a null position gives a null."""
    return values[as_rows(rows)]


def true_rows(flags: pl.Series) -> pl.Series:
    return as_rows(positions(len(flags))).filter(flags)


def repeated(value: Any, height: int, dtype: Any = None) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, height)


def from_physical(numbers: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Undo `to_physical`. A plain cast to a decimal would keep the number, and not its digits."""
    return numbers.cast(pl.Int128).reinterpret(dtype=dtype) if dtype == pl.Decimal else numbers.cast(dtype)
