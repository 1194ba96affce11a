"""How brewers read the rows of MySQL's binary protocol: a column at a time, for all rows at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from brewery.connectors.mysql.encodings import HEADER_BYTES, Encoding
from brewery.connectors.packed import Mask, Offsets, Packed, only_where
from brewery.errors import DataError, Place
from brewery.ops.batch import LazyColumn
from brewery.schema import BYTES, DATE, FLOAT, INT, STR, TIME, UUID, Type, casts

_LONG_LENGTHS = {252: 2, 253: 3, 254: 8}
"""A value starts with its length or, if that is large, with one of these and then this many bytes of length."""
_UNUSED_BITS = 2
"""A row starts with a zero, and then has these and a bit for each column that is NULL."""
_DAY_US = 86_400_000_000


class _Values(NamedTuple):
    """Where one column's values lie."""

    packed: Packed
    at: Offsets
    lengths: Offsets
    present: Mask

    def part(self, offset: int, layout: str) -> Offsets:
        """A part of each date or time. The last parts are left out if they are zero."""
        return np.where(self.lengths > offset, self.packed.numbers(self.at + offset, layout).astype(np.int64), 0)

    def clock_us(self, offset: int) -> Offsets:
        hours, minutes, seconds = (self.part(offset + place, "u1") for place in range(3))
        count: Offsets = (hours * 3600 + minutes * 60 + seconds) * 1_000_000 + self.part(offset + 3, "<u4")
        return count

    def column(self, type: Type, values: pl.Series) -> LazyColumn:
        return LazyColumn(type, only_where(self.present, values))

    def as_bytes(self) -> pl.Series:
        return only_where(self.present, self.packed.slices(self.at, self.lengths))


def read_columns(
    data: bytes, row_lengths: bytes, encodings: Sequence[Encoding], types: Iterable[Type], label: str
) -> Iterator[LazyColumn]:
    """A column that has a value beyond its type is given as text."""
    packed, sizes = Packed(data), np.frombuffer(row_lengths, np.uint32).astype(np.int64)
    nulls = sizes.cumsum() - sizes + HEADER_BYTES + 1
    at = nulls + (len(encodings) + _UNUSED_BITS + 7) // 8
    for bit, (encoding, type) in enumerate(zip(encodings, types, strict=True), _UNUSED_BITS):
        present = packed.numbers(nulls + bit // 8, "u1") & (1 << bit % 8) == 0
        if encoding.kind.startswith("<"):
            values = _Values(packed, at, present * np.dtype(encoding.kind).itemsize, present)
        else:
            values = _with_lengths(packed, at, present)
        yield _column(values, encoding, type, label)
        at = values.at + values.lengths


def _with_lengths(packed: Packed, at: Offsets, present: Mask) -> _Values:
    leads = packed.numbers(at, "u1") * present
    at, lengths = at + present, leads.astype(np.int64)
    for mark, size in _LONG_LENGTHS.items():
        if (is_long := leads == mark).any():
            lengths = np.where(is_long, packed.numbers(at, "<i8") & (1 << min(8 * size, 63)) - 1, lengths)
            at = at + size * is_long
    return _Values(packed, at, lengths, present)


def _column(values: _Values, encoding: Encoding, type: Type, label: str) -> LazyColumn:
    match encoding.kind:
        case "string" if type == BYTES:
            return LazyColumn(type, values.as_bytes)
        case "string":
            return LazyColumn(type if type.is_string and type != UUID else STR, partial(_texts, values, label))
        case "bits":
            texts = [None if bits is None else str(int.from_bytes(bits)) for bits in values.as_bytes()]
            return LazyColumn(STR, pl.Series(texts, dtype=pl.String))
        case "datetime":
            return _datetimes(values, type)
        case "time":
            return _times(values, type, encoding.places)
    numbers = values.packed.numbers(values.at, encoding.kind)
    if type == FLOAT:
        return values.column(type, casts.from_polars(pl.Series(numbers)))
    if type == INT and numbers.max(where=values.present, initial=0) < 2**63:
        return values.column(type, pl.Series(numbers.astype(np.int64, copy=False)))
    return values.column(STR, pl.Series(numbers).cast(pl.String))


def _texts(values: _Values, label: str) -> pl.Series:
    raw = values.as_bytes()
    try:
        return raw.cast(pl.String)
    except pl.exceptions.ComputeError:
        bad = next(text for text in raw.drop_nulls() if text.decode(errors="ignore").encode() != text)
        hint = "Read it with a query that casts the column to BINARY."
        raise DataError(f"the text {bad[:80]!r} is not UTF-8", Place(label), hint) from None


def _datetimes(values: _Values, type: Type) -> LazyColumn:
    year, month, day = values.part(0, "<u2"), values.part(2, "u1"), values.part(3, "u1")
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    dates = months.astype("M8[D]") + (day - 1)
    days = dates.astype(np.int64)
    times = pl.Series(days if type == DATE else days * _DAY_US + values.clock_us(4)).cast(type.dtype)
    bad = np.flatnonzero(values.present & ((year == 0) | (month == 0) | (dates.astype("M8[M]") != months)))
    if not len(bad):
        return values.column(type, times)
    spelled = [f"{year[row]:04}-{month[row]:02}-{day[row]:02}" for row in bad]
    return values.column(STR, casts.to_text(times, type).scatter(bad, spelled))


def _times(values: _Values, type: Type, places: int) -> LazyColumn:
    is_negative, counts = values.part(0, "u1") != 0, values.part(1, "<u4") * _DAY_US + values.clock_us(5)
    if type == TIME and not is_negative.any() and counts.max() < _DAY_US:
        return values.column(type, pl.Series(counts * 1000).cast(pl.Time))

    def spell(is_negative: bool, count: int) -> str:
        seconds, micros = divmod(count, 1_000_000)
        fraction = f".{micros:06}"[: places + 1] if places else ""
        return f"{'-' * is_negative}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"

    return values.column(STR, pl.Series(list(map(spell, is_negative.tolist(), counts.tolist()))))
