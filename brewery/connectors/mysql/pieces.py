"""How brewers read the rows of MySQL's text protocol: a column at a time, for all rows at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from brewery.connectors.sql.pieces import SqlPiece
from brewery.errors import DataError, Place
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.record import keyword_record
from brewery.schema import BYTES, STR, Type

HEADER_BYTES = 4
"""A packet's header has its length in three bytes, and its number in one."""
_NULL = 251
_LENGTH_BYTES = {252: 2, 253: 3, 254: 8}
"""A value starts with its length or, if that is large, with one of these and then its length."""


@keyword_record
class MysqlRows(SqlPiece):
    """Each row is a packet."""

    ends: bytes
    """Where each row ends, as 64-bit integers."""
    is_bits: Sequence[bool]
    """Whether each column is a BIT, which is the only number that comes as raw bytes."""
    is_single: Sequence[bool]
    """Whether each column is a FLOAT. It comes as a DOUBLE, in which 0.1 has digits that nobody wrote."""

    def samples(self, indexes: Sequence[int]) -> list[list[str]]:
        columns = list(self._columns())
        return [list(filter(None, self._texts(columns[index]))) for index in indexes]

    def _decode(self) -> Batch:
        columns = list(self._columns())
        lazy_columns = map(self._column, columns, self.columns.values(), self.is_bits, self.is_single)
        return Batch(dict(zip(self.columns, lazy_columns, strict=True)), len(columns[0]))

    def _columns(self) -> Iterator[pl.Series]:
        ends = pl.Series([self.ends]).bin.reinterpret(dtype=pl.Array(pl.Int64, len(self.ends) // 8))[0]
        packets = pl.Series([self.data]).new_from_index(0, len(ends))  # The rows share one copy of the bytes.
        end = ends.shift(fill_value=0) + HEADER_BYTES
        for _ in self.columns:
            lead = _number(packets, end, 1)
            start, length = end + 1, lead
            for mark, size in _LENGTH_BYTES.items():
                if (is_marked := lead == mark).any():
                    length = _number(packets, end + 1, size).zip_with(is_marked, length)
                    start = (start + size).zip_with(is_marked, start)
            is_null = lead == _NULL
            length = length.set(is_null, 0)
            yield pl.select(pl.when(~is_null).then(pl.lit(packets).bin.slice(start, length))).to_series()
            end = start + length

    def _column(self, values: pl.Series, type: Type, is_bits: bool, is_single: bool) -> LazyColumn:
        if is_single:
            return LazyColumn(STR, self._texts(values).cast(pl.Float64).cast(pl.Float32).cast(pl.String))
        if is_bits:
            texts = [None if bits is None else str(int.from_bytes(bits)) for bits in values]
            return LazyColumn(STR, pl.Series(texts, dtype=pl.String))
        return LazyColumn(type, values) if type == BYTES else LazyColumn(STR, self._texts(values))

    def _texts(self, values: pl.Series) -> pl.Series:
        try:
            return values.cast(pl.String)
        except pl.exceptions.ComputeError:
            bad = next(text for text in values.drop_nulls() if text.decode(errors="ignore").encode() != text)
            hint = "Read it with a query that casts the column to BINARY."
            raise DataError(f"the text {bad[:80]!r} is not UTF-8", Place(self.describe()), hint) from None


def _number(packets: pl.Series, start: pl.Series, size: int) -> pl.Series:
    """Read a little-endian integer at each offset, or null where that is past the end."""
    number = packets.bin.get(start, null_on_oob=True).cast(pl.Int64)
    return number if size == 1 else number + _number(packets, start + 1, size - 1) * 256
