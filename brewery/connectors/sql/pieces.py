"""How brewers turn rows from a database into batches."""

from __future__ import annotations

import builtins
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from decimal import Decimal
from functools import partial
from types import NoneType
from typing import Any

from brewery.errors import shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.work import Work
from brewery.piece import Piece
from brewery.record import keyword_record
from brewery.schema import BYTES, FLOAT, STR, Type, casts, decimal, nested, title
from brewery.schema.types import MAX_DIGITS

TOO_MANY_DIGITS = f"more than {MAX_DIGITS} digits"


def decimal_type(precision: int, scale: int) -> Type | None:
    """The type for a decimal column, if it has room for all the digits that the column can have."""
    return decimal(precision, scale) if 0 <= scale <= precision <= MAX_DIGITS and precision else None


def widest_decimal(largest: Decimal | None, scale: int) -> Type | None:
    """The type for a column of this scale, if it has room for the value that is furthest from zero."""
    if largest and (not largest.is_finite() or largest.adjusted() + 1 + scale > MAX_DIGITS):
        return None
    return decimal_type(MAX_DIGITS, scale)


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
        """Each column has its type already, or has text that is still to be parsed."""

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
    if item := type.item:
        values = nested.with_items(texts, lambda items: _parse(items, item)[0])
        return values, (values.list.drop_nulls().list.len() < texts.list.drop_nulls().list.len()).fill_null(False)
    if type == FLOAT:
        texts = texts.replace("NaN", None)
    return casts.convert(texts, STR, type)


def _explain(name: str, type: Type, rows: Batch) -> Iterable[tuple[str, str]]:
    hint = "Read it with a query that changes this value, or casts the column to text."
    texts = casts.to_text(rows[name], rows.columns[name].type)
    return ((f"{shorten(text)} is not a {type} that Brewery can hold", hint) for text in texts)


@keyword_record
class PythonValues(SqlPiece):
    """Rows of which some or all values are decoded in Python."""

    def _sample(self, values: Iterable[Any]) -> list[str]:
        return [self._text(value) for value in values if value not in (None, "", b"")]

    def _column(self, values: Sequence[Any], type: Type) -> LazyColumn:
        """Build the column at once if the values are of its type, and otherwise leave them as text."""
        classes = set(map(builtins.type, values)) - {NoneType}
        if classes <= _CLASSES.get(type.kind, set()):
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
