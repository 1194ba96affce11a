"""Exact sums, from Polars' plain ones.

A column is split into addends that no order of addition can round or overflow. Their sums are packed into pairs for
the shuffle: two floats that add up to the sum, or an int's multiples of 2**32 and the rest.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from brewery import native
from brewery.errors import DataError, Place
from brewery.expr.functions.arithmetic import exact_product
from brewery.lazy import pl
from brewery.ops.batch import LazyColumn
from brewery.ops.series import repeated
from brewery.schema import INT, STR

_LARGEST_FLOAT = 1e280
"""Leaves room for the partial sums of any number of rows."""
_WORD = 1 << 32


def addends(values: pl.Series, name: str) -> list[pl.Series]:
    if values.dtype == pl.Float64:
        _require_summable(values, name)
        return _levels(values)
    return [values] if cannot_overflow(values) else [values % _WORD, values // _WORD]


def multiples(floats: pl.Series, counts: pl.Series, name: str) -> tuple[pl.Series, pl.Series]:
    """Each float times its count, exactly, as a pair. NaN, the distance between two infinities, counts as infinite."""
    floats = floats.fill_nan(math.inf)
    _require_summable(floats, name)
    product, lost = exact_product(floats, counts.cast(pl.Float64))
    return product, lost.fill_nan(0.0)


def narrowed(values: pl.Series) -> LazyColumn:
    """Wide integers as an int column if all of them fit, and otherwise as text."""
    narrow = values.cast(pl.Int64, strict=False)
    fits = narrow.null_count() == values.null_count()
    return LazyColumn(INT, narrow) if fits else LazyColumn(STR, values.cast(pl.String))


def cannot_overflow(ints: pl.Series) -> bool:
    return _magnitude(ints) * len(ints) < 1 << 63


def pairs(parts: list[pl.Series]) -> Iterator[tuple[pl.Series, pl.Series]]:
    """Pack the sums of `addends`. One pair holds them, unless floats of very different sizes were summed."""
    nothing = repeated(None, len(parts[0]), parts[0].dtype)
    if len(parts) > 2 or any(math.isnan(part.sum()) for part in parts):
        parts = list(_shortest(parts))
    for index in range(0, len(parts), 2):
        yield parts[index], parts[index + 1] if index + 1 < len(parts) else nothing


def addends_of_pair(first: pl.Series, second: pl.Series) -> list[pl.Series]:
    if first.dtype == pl.Float64:
        return _levels(first) + _levels(second)
    return [first.cast(pl.Int128) + second.fill_null(0).cast(pl.Int128) * pl.Series([_WORD], dtype=pl.Int128)]


def total(parts: list[pl.Series]) -> pl.Series:
    """The sum from the sums of `addends_of_pair`: an Int128, or a correctly rounded float."""
    return _rounded(parts) if parts[0].dtype == pl.Float64 else parts[0]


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
    if not _magnitude(floats) <= _LARGEST_FLOAT and _magnitude(floats.filter(floats.is_finite())) > _LARGEST_FLOAT:
        raise DataError(f"overflow: values beyond {_LARGEST_FLOAT} cannot be summed exactly", Place(column=name))


def _levels(values: pl.Series) -> list[pl.Series]:
    return [pl.Series(level) for level in native.split_levels(values.rechunk())]


def _rounded(parts: list[pl.Series]) -> pl.Series:
    return pl.Series(native.round_sums([part.rechunk() for part in parts]))


def _magnitude(values: pl.Series) -> float:
    low, high = values.min(), values.max()
    return max(-low, high) if isinstance(low, int | float) and isinstance(high, int | float) else 0
