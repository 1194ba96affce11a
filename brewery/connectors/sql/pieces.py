"""How brewers turn rows from a database into batches."""

from __future__ import annotations

import builtins
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import partial
from types import NoneType
from typing import Any

from brewery.errors import shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.work import Work
from brewery.piece import Piece
from brewery.record import keyword_record
from brewery.schema import BYTES, FLOAT, STR, Type, casts, decimal, title

INSTANT = Type("datetime", 0)
_MAX_DECIMAL_DIGITS = 38


def decimal_type(precision: int, scale: int) -> Type:
    """The type for a decimal column. It is text if a Polars decimal has no room for all the digits."""
    fits = 0 <= scale <= precision <= _MAX_DECIMAL_DIGITS
    return decimal(precision, scale) if fits else STR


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
    if not type.is_basic:
        values = texts.cast(type.dtype, strict=False)
        return values, values.is_null() & texts.is_not_null()
    if type == FLOAT:
        texts = texts.replace("NaN", None)
    return casts.convert(texts, STR, type)


def _explain(name: str, type: Type, rows: Batch) -> Iterable[tuple[str, str]]:
    hint = "Read it with a query that changes this value, or casts the column to text."
    return ((f"{shorten(text)} is not a {type} that Brewery can hold", hint) for text in rows[name])


@keyword_record
class PythonValues(SqlPiece):
    """Rows of which some or all values are decoded in Python."""

    def _sample(self, values: Iterable[Any]) -> list[str]:
        return [self._text(value) for value in values if value not in (None, "", b"")]

    def _column(self, values: Sequence[Any], type: Type) -> LazyColumn:
        """Build the column at once if the values are of its type, and otherwise leave them as text."""
        classes = set(map(builtins.type, values)) - {NoneType}
        if classes <= _CLASSES.get("bytes" if type == BYTES else type.kind, set()):
            return LazyColumn(type, pl.Series(values, dtype=type.dtype))
        if type == BYTES:
            values = [self._text(value).encode() if isinstance(value, str | int | float) else value for value in values]
            return LazyColumn(type, pl.Series(values, dtype=pl.Binary))
        if not classes <= {str}:
            values = [None if value is None else self._text(value) for value in values]
        return LazyColumn(STR, pl.Series(values, dtype=pl.String))

    def _text(self, value: Any) -> str:
        return str(value)


_CLASSES: dict[str, set[Any]] = {"int": {int}, "float": {float}, "str": {str}, "bool": {bool}, "bytes": {bytes}}
