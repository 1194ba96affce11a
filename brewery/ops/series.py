"""Faster forms of a few common Series operations, using only Polars' public API.

Most Series methods go through Polars' query engine, which costs 60 µs a call, and some have slow kernels as well.
A batch takes about two milliseconds in all, so that shows.
"""

from __future__ import annotations

from typing import Any

from brewery.lazy import pl

_FEW = 256
"""Python gets through this many values in the time of one query."""


def positions(height: int, start: int = 0) -> pl.Series:
    return pl.int_range(start, start + height, dtype=pl.Int64, eager=True).alias("")


def row_numbers(height: int) -> pl.Series:
    return pl.int_range(height, dtype=pl.UInt32, eager=True).alias("")


def as_rows(numbers: pl.Series) -> pl.Series:
    """Numbers that are known to fit, in the type of row positions. A checked cast is several times slower."""
    return numbers.cast(pl.UInt32, strict=False, wrap_numerical=True)


def inverse(places: pl.Series, size: int) -> pl.Series:
    """For each of `size` places, its position in `places`, or null."""
    return repeated(None, size, pl.UInt32).scatter(as_rows(places), row_numbers(len(places)))


def pick(values: pl.Series, rows: pl.Series) -> pl.Series:
    """The values at these positions; a null position gives a null."""
    return values[as_rows(rows)]


def true_rows(flags: pl.Series) -> pl.Series:
    return row_numbers(len(flags)).filter(flags)


def repeated(value: Any, height: int, dtype: Any = None) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, height)


def as_int64(values: pl.Series) -> pl.Series:
    """The numbers that ints, flags, times or decimals are held as. One that does not fit is null."""
    values = values.to_physical() if values.dtype == pl.Decimal else values
    return values.cast(pl.Int64, strict=False)


def divided(numbers: pl.Series, divisor: int) -> tuple[pl.Series, pl.Series]:
    """The quotients and remainders of Int64s that are neither negative nor null."""
    if len(numbers) <= _FEW:
        quotients = pl.Series([number // divisor for number in numbers.to_list()], dtype=pl.Int64)
    else:
        quotients = numbers // divisor
    return quotients, numbers - quotients * divisor


def from_physical(numbers: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Undo `to_physical`. A plain cast to a decimal would keep the number, and not its digits."""
    return numbers.cast(pl.Int128).reinterpret(dtype=dtype) if dtype == pl.Decimal else numbers.cast(dtype)
