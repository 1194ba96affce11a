"""Compares what a filter keeps with the least and greatest value that a file records for a column chunk.

Both are ranges of the values as they are stored, so a date is a count of days, and a decimal is its digits.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from brewery.connectors.parquet.fields import PER_DAY, Field, Physical
from brewery.connectors.parquet.footer import AboutField, Chunk
from brewery.connectors.parquet.thrift import BINARY, STRUCT, Struct, get

_OLD_MAX, _OLD_MIN, _MAX, _MIN = 1, 2, 5, 6
_EPOCH = datetime(1970, 1, 1)
_NUMBERS = {Physical.INT32: "<i", Physical.INT64: "<q", Physical.FLOAT: "<f", Physical.DOUBLE: "<d"}
_SHARE_OF_ONE_TEXT = 0.2


class Range(NamedTuple):
    """A range of values that includes both ends."""

    low: Any
    high: Any

    def misses(self, other: Range) -> bool:
        return bool(self.low > other.high or self.high < other.low or self.low > self.high)

    def covers(self, other: Range) -> bool:
        return bool(self.low <= other.low and other.high <= self.high)

    def share_of(self, bounds: Range) -> float:
        """About how many of the values within the bounds it has, if they are spread evenly."""
        if self.covers(bounds):
            return 1
        if isinstance(self.low, bytes):
            return _SHARE_OF_ONE_TEXT
        width = min(self.high, bounds.high) - max(self.low, bounds.low)
        return float(width / ((bounds.high - bounds.low) or 1))


def bounds_of(field: Field, chunk: Chunk) -> Range | None:
    """Return a chunk's least and greatest value, or None if they are not recorded in a known order."""
    statistics = chunk.detail(AboutField.STATISTICS)
    ends = [get(statistics, _MIN), get(statistics, _MAX)]
    code = _NUMBERS.get(-1 if field.physical is None else field.physical)
    if None in ends and code and field.kind != "UINT":  # Old writers compared everything as signed.
        ends = [get(statistics, _OLD_MIN), get(statistics, _OLD_MAX)]
    if not all(isinstance(end, bytes) for end in ends):
        return None
    if code and all(len(end) == struct.calcsize(code) for end in ends):
        ends = [struct.unpack(code.upper() if field.kind == "UINT" else code, end)[0] for end in ends]
    elif field.kind == "DECIMAL" and all(len(end) == field.length for end in ends):
        ends = [int.from_bytes(end, signed=True) for end in ends]
    elif field.kind != "STRING":
        return None
    return Range(*ends) if ends[0] <= ends[1] else None  # A NaN bound fails this test too.


def set_bounds(about: Struct, least: bytes, greatest: bytes) -> None:
    """Record the bounds in the description of a chunk that is being written."""
    statistics = get(about, AboutField.STATISTICS, {}) | {_MIN: (BINARY, least), _MAX: (BINARY, greatest)}
    about[AboutField.STATISTICS] = STRUCT, statistics


def range_of(field: Field, comparisons: Iterable[tuple[str, Any]]) -> Range | None:
    """A range that has every value for which all `x sign value` are true. It may have a few others."""
    ranges = [found for sign, value in comparisons if (found := _range(field, sign, value))]
    return Range(max(each.low for each in ranges), min(each.high for each in ranges)) if ranges else None


def _range(field: Field, sign: str, value: Any) -> Range | None:
    if field.kind == "STRING":
        is_text = sign == "==" and isinstance(value, str) and value
        return Range(*[value.encode(errors="surrogatepass")] * 2) if is_text else None
    if field.kind in ("FLOAT", "DOUBLE") and isinstance(value, float) and math.isfinite(value):
        # A 32-bit float counts as its shortest text, which lies within half a step of it.
        slack = abs(value) * 2**-22 + 2**-148 if field.kind == "FLOAT" else 0
        least, most = value - slack, value + slack
        above, below = (least, most) if slack else (math.nextafter(value, math.inf), math.nextafter(value, -math.inf))
    elif (count := _count(field, value)) is not None:
        least, most = math.ceil(count), math.floor(count)
        above, below = most + 1, least - 1
    else:
        return None
    ends = {"<": (-math.inf, below), "<=": (-math.inf, most), ">": (above, math.inf), ">=": (least, math.inf)}
    return Range(*ends[sign]) if sign in ends else Range(least, most) if sign == "==" else None


def _count(field: Field, value: Any) -> Fraction | None:
    """The value in the field's own unit."""
    if field.kind in ("INT", "UINT", "DECIMAL") and type(value) in (int, Decimal) and not field.is_raw_decimal:
        return Fraction(value) * Fraction(10) ** field.scale
    if field.kind == "DATE" and type(value) is date and field.unit == "d":
        return Fraction((value - _EPOCH.date()).days)
    if field.kind == "TIMESTAMP" and type(value) is datetime and not value.tzinfo:  # For an instant, it is in UTC.
        return Fraction((value - _EPOCH) // timedelta(microseconds=1) * PER_DAY[field.unit], PER_DAY["us"])
    return None
