"""Exact sums, from Polars' plain ones.

A column is split into addends that no order of addition can round or overflow. Their sums are packed into pairs for
the shuffle: two floats that add up to the sum, or an int's multiples of 2**32 and the rest. A decimal's digits may
need 128 bits, so they take a second pair, which counts multiples of 2**64.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import Decimal

from brewery import native
from brewery.errors import DataError, Place
from brewery.expr.floats import exact_product
from brewery.expr.integers import magnitude, wide
from brewery.lazy import pl
from brewery.ops.batch import LazyColumn
from brewery.ops.series import as_int64, from_physical, repeated
from brewery.schema import INT, STR, Type, casts

_LARGEST_FLOAT = 1e280
"""Leaves room for the partial sums of any number of rows."""
_WORD = 1 << 32


def addends(values: pl.Series, name: str) -> list[pl.Series]:
    if values.dtype == pl.Float64:
        _require_summable(values, name)
        return _levels(values)
    narrow = as_int64(values)
    if narrow.null_count() == values.null_count():
        return [narrow] if cannot_overflow(narrow) else [narrow % _WORD, narrow // _WORD]
    values, words = values.to_physical(), []
    for _ in range(3):
        words.append((values % wide(_WORD)).cast(pl.Int64))
        values //= wide(_WORD)
    return [*words, values.cast(pl.Int64)]


def multiples(floats: pl.Series, counts: pl.Series, name: str) -> tuple[pl.Series, pl.Series]:
    """Each float times its count, exactly, as a pair. NaN, the distance between two infinities, counts as infinite."""
    floats = floats.fill_nan(math.inf)
    _require_summable(floats, name)
    if counts.max() == 1:
        return floats, repeated(None, len(floats), pl.Float64)
    product, lost = exact_product(floats, counts.cast(pl.Float64))
    return product, lost.fill_nan(0.0)


def narrowed(values: pl.Series, type: Type) -> LazyColumn:
    """Whole numbers as a column of this type if all of them fit, and otherwise as text, for a cast to refuse."""
    if type.kind == "decimal":
        if values.dtype != pl.String and magnitude(values) < 10**type.precision:
            return LazyColumn(type, from_physical(values, type.dtype))
        printed = [None if digits is None else f"{Decimal(f'{digits}e-{type.scale}'):f}" for digits in values]
        return LazyColumn(STR, pl.Series(printed, dtype=pl.String))
    narrow = values.cast(pl.Int64, strict=False)
    if narrow.null_count() == values.null_count():
        return LazyColumn(type, narrow.cast(type.dtype))
    texts = casts.to_text(narrow.cast(type.dtype), type)
    return LazyColumn(STR, texts.fill_null(values.cast(pl.String) + ("" if type == INT else f" {type.unit}, in all")))


def cannot_overflow(ints: pl.Series) -> bool:
    return magnitude(ints) * len(ints) < 1 << 63


def layers(parts: list[pl.Series]) -> Iterator[list[pl.Series]]:
    """Pack the sums of `addends`. One row holds them, unless floats of very different sizes were summed."""
    if parts[0].dtype != pl.Float64:
        yield parts
        return
    if len(parts) > 2 or any(math.isnan(part.sum()) for part in parts):
        parts = list(_shortest(parts))
    for index in range(0, len(parts), 2):
        yield parts[index : index + 2]


def addends_of_pair(first: pl.Series, second: pl.Series) -> list[pl.Series]:
    if first.dtype == pl.Float64:
        return _levels(first) + (_levels(second) if second.count() else [])
    if not second.count() and cannot_overflow(first):
        return [first]
    return [first.cast(pl.Int128).fill_null(0) + second.fill_null(0).cast(pl.Int128) * wide(_WORD)]


def total(parts: list[pl.Series]) -> pl.Series:
    """The sum from the sums of `addends_of_pair`: a correctly rounded float, or a whole number, which may be text."""
    if parts[0].dtype == pl.Float64:
        return _rounded(parts)
    if len(parts) == 1 or not magnitude(parts[1]):
        return parts[0]
    low, high = parts
    if magnitude(high) < 1 << 61:
        return low.cast(pl.Int128) + high.cast(pl.Int128) * wide(1 << 64)
    return pl.Series([str(one + (other << 64)) for one, other in zip(low, high, strict=True)])


def _shortest(parts: list[pl.Series]) -> Iterator[pl.Series]:
    """Fewer columns with the same exact sum: the rounded sum, then what that leaves out, and so on."""
    finite = [repeated(0.0, len(parts[0]))]
    for part in parts:
        if part.is_finite().all():
            finite.append(part)
        else:  # This part holds the infinities. A shuffle would lose a NaN, so that is sent as both infinities.
            yield from (part.fill_nan(infinity) for infinity in (float("inf"), float("-inf")))
    rest = _rounded(finite)
    yield rest
    while (rest := _rounded(finite := [*finite, -rest])).ne(0).any():
        yield rest


def _require_summable(floats: pl.Series, name: str) -> None:
    if not magnitude(floats) <= _LARGEST_FLOAT and magnitude(floats.filter(floats.is_finite())) > _LARGEST_FLOAT:
        raise DataError(f"overflow: values beyond {_LARGEST_FLOAT} cannot be summed exactly", Place(column=name))


def _levels(values: pl.Series) -> list[pl.Series]:
    return [pl.Series(level) for level in native.split_levels(values.rechunk())]


def _rounded(parts: list[pl.Series]) -> pl.Series:
    return pl.Series(native.round_sums([part.rechunk() for part in parts]))
