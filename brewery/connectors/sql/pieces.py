"""How brewers turn rows from a database into batches."""

from __future__ import annotations

import builtins
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import partial
from itertools import chain, islice
from types import NoneType
from typing import Any

import msgpack

from brewery.errors import shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.work import Work
from brewery.piece import Piece
from brewery.record import keyword_record
from brewery.schema import FLOAT, STR, Type, casts, title

INSTANT = Type("datetime", 0)
_MAX_DECIMAL_DIGITS = 38
_MAX_ROWS_AT_ONCE = 256


def decimal_type(precision: int, scale: int) -> Type:
    """The type for a decimal column. It is text if a Polars decimal has no room for all the digits."""
    fits = 0 <= scale <= precision <= _MAX_DECIMAL_DIGITS
    return Type("other", foreign=pl.Decimal(precision, scale)) if fits else STR


@keyword_record
class SqlPiece(Piece):
    """Rows as a database sent them, in one part."""

    columns: Mapping[str, Type] = field(default_factory=dict)

    @property
    def data(self) -> bytes:
        (part,) = self.parts
        assert isinstance(part, bytes)
        return part

    @abstractmethod
    def samples(self, indexes: Sequence[int]) -> list[list[str]]:
        """In the coordinator: the values of these text columns, without missing and empty ones."""

    @abstractmethod
    def _decode(self) -> Batch:
        """Each column has its type already, or is text that is still to be parsed."""

    def batches(self, work: Work) -> Iterator[Batch]:
        batch = work.number(self._decode())
        work.counts["read"] += batch.height
        for name, type in self.columns.items():
            if batch.columns[name].type != type:
                values, bad = _parse(batch[name], type)
                if bad is not None and bad.any():
                    batch = work.reject(batch, bad, title(name), partial(_explain, name, type))
                    values = values.filter(~bad)
                batch = batch.with_values(name, values, type)
        yield batch


def _parse(texts: pl.Series, type: Type) -> casts.Converted:
    if type.kind == "other":
        values = texts.cast(type.dtype, strict=False)
        return values, values.is_null() & texts.is_not_null()
    if type == FLOAT:
        texts = texts.replace("NaN", None)
    return casts.convert(texts, STR, type)


def _explain(name: str, type: Type, rows: Batch) -> Iterable[tuple[str, str]]:
    hint = "Read it with a query that changes this value, or casts the column to text."
    return ((f"{shorten(text)} is not a {type} that Brewery can hold", hint) for text in rows[name])


@keyword_record
class PackedRows(SqlPiece):
    """Rows from a DB-API cursor, as a run of msgpack lists."""

    def samples(self, indexes: Sequence[int]) -> list[list[str]]:
        rows = self._rows()
        return [[self._text(row[index]) for row in rows if row[index] not in (None, "", b"")] for index in indexes]

    def _rows(self) -> list[Sequence[Any]]:
        unpacker = msgpack.Unpacker(use_list=False, max_buffer_size=len(self.data))
        unpacker.feed(self.data)
        return list(chain.from_iterable(unpacker))

    def _decode(self) -> Batch:
        rows = self._rows()
        columns = zip(self.columns.items(), zip(*rows, strict=True), strict=True)
        return Batch({name: self._column(values, type) for (name, type), values in columns}, len(rows))

    def _column(self, values: Sequence[Any], type: Type) -> LazyColumn:
        """Build the column at once if the values are of its type, and otherwise leave them as text."""
        classes = set(map(builtins.type, values)) - {NoneType}
        if classes <= _CLASSES.get("bytes" if type.foreign == pl.Binary else type.kind, set()):
            return LazyColumn(type, pl.Series(values, dtype=type.dtype))
        if type.foreign == pl.Binary:
            values = [self._text(value).encode() if isinstance(value, str | int | float) else value for value in values]
            return LazyColumn(type, pl.Series(values, dtype=pl.Binary))
        if not classes <= {str}:
            values = [None if value is None else self._text(value) for value in values]
        return LazyColumn(STR, pl.Series(values, dtype=pl.String))

    def _text(self, value: Any) -> str:
        return str(value)


_CLASSES: dict[str, set[Any]] = {"int": {int}, "float": {float}, "str": {str}, "bool": {bool}, "bytes": {bytes}}


def packing(rows: Iterator[Sequence[Any]]) -> Callable[[int], SqlPiece | None]:
    """The `Selection.fetch` for a cursor."""

    def fetch(size_bytes: int) -> SqlPiece | None:
        packed = bytearray()
        count = 1  # The count grows slowly, in case rows are huge.
        while len(packed) < size_bytes and (some := list(islice(rows, count))):
            packed += msgpack.packb(some)
            count = min(count * 2, _MAX_ROWS_AT_ONCE)
        return PackedRows(parts=[bytes(packed)]) if packed else None

    return fetch
