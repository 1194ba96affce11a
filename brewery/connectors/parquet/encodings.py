"""Chooses between dictionary and plain encoding where Polars would choose slowly or badly.

Polars has no option for that, and goes by a column's type. So it is handed the same values as another type:

    ints that seldom repeat      as floats with the same bits, which are always plain
    floats that often repeat     as ints with the same bits, which get a dictionary
    text with few values         as an enum, whose dictionary is already made

The pages are then valid for the real type. Only the least and the greatest value have to be worked out here.
"""

from __future__ import annotations

import math
import struct
from typing import NamedTuple

from brewery.connectors.parquet.coded import CodedText
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.series import pick, positions

_SAMPLE_ROWS = 1024
MIN_ROWS = 8 * _SAMPLE_ROWS
"""In a smaller row group, choosing would cost more than it saves."""
_NARROW_RANGE = 1 << 16
"""Polars makes a dictionary of ints within this range without hashing them."""
_NEARLY_ALL, _FEW = 0.97, 0.5
"""Shares of the sample that are distinct."""


class StandIn(NamedTuple):
    """What Polars writes in place of a column, and that column's bounds as its statistics hold them."""

    values: pl.Series
    bounds: tuple[bytes, bytes] | None
    """None if all its values are missing."""


def stand_in_for(values: pl.Series, texts: pl.Series | None) -> StandIn | None:
    """Return None if the column is best written as it is. With `texts`, the values are codes for those."""
    if texts is not None:
        return _for_codes(values, texts)
    if len(values) < MIN_ROWS or 2 * values.null_count() > len(values):
        return None
    match values.dtype:
        case pl.Int64:
            return _for_ints(values)
        case pl.Float64:
            return _for_floats(values)
        case pl.String:
            coded = CodedText.of(Batch.of({"": values}), "")
            return coded and _for_codes(coded.codes.alias(values.name), coded.texts)
    return None


def _for_ints(values: pl.Series) -> StandIn | None:
    low, high = values.min(), values.max()
    assert isinstance(low, int) and isinstance(high, int)
    may_be_nan = low < 0 or high >= 1 << 62  # A library need not keep the bits of a NaN.
    if may_be_nan or high - low < _NARROW_RANGE or _distinct_share(values) < _NEARLY_ALL:
        return None
    return StandIn(values.reinterpret(dtype=pl.Float64), (struct.pack("<q", low), struct.pack("<q", high)))


def _for_floats(values: pl.Series) -> StandIn | None:
    if _distinct_share(values) > _FEW or math.isnan(values.sum()):
        return None
    low, high = values.min() or -0.0, values.max() or 0.0  # Parquet gives a bound of zero these signs.
    return StandIn(values.reinterpret(dtype=pl.Int64), (struct.pack("<d", low), struct.pack("<d", high)))


def _for_codes(codes: pl.Series, texts: pl.Series) -> StandIn:
    codes, texts = CodedText(codes, texts).pruned()  # Some may belong to other row groups.
    narrow = pl.UInt8 if len(texts) < 1 << 8 else pl.UInt16 if len(texts) < 1 << 16 else pl.UInt32
    enum = codes.cast(narrow, strict=False, wrap_numerical=True).cat.to(pl.Enum(texts))
    return StandIn(enum, (str(texts.min()).encode(), str(texts.max()).encode()) if len(texts) else None)


def _distinct_share(values: pl.Series) -> float:
    sample = pick(values, positions(_SAMPLE_ROWS) * (len(values) // _SAMPLE_ROWS))
    return sample.n_unique() / (sample.count() + 1)
