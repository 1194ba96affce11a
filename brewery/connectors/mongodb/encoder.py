"""Batches to BSON. This runs in brewers, so it must stay free of pydantic."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import DecimalException
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from brewery.connectors.documents.columns import ID, FieldPath, map_leaves, nested, require_values
from brewery.errors import OutsideError, Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.emit import Encoder
from brewery.record import keyword_record
from brewery.schema import casts

if TYPE_CHECKING:
    from brewery.ops.batch import Batch

MAX_DOCUMENT_BYTES = 16 << 20
_OBJECT_ID = re.compile("[0-9a-f]{24}")
_UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
Document = dict[str, Any]


def is_identity(name: str) -> bool:
    return name.partition(".")[0] == ID


@keyword_record
class BsonEncoder(Encoder):
    """Makes one document for each row: the row itself, or with a `key`, `{q: filter, u: update}`."""

    label: str
    key: tuple[str, ...] = ()
    object_ids: frozenset[str] = frozenset()
    """The text columns in which 24 hexadecimal digits are an ObjectId."""
    as_json: frozenset[str] = frozenset()
    """The text columns that hold arrays and objects, as Extended JSON."""
    uuids: frozenset[str] = frozenset()
    """The text columns in which a UUID is stored as one."""
    longs: frozenset[str] = frozenset()
    """The int columns in which even a small number takes 64 bits."""
    truncates: bool = False

    def encode(self, batch: Batch) -> bytes:
        try:
            import bson
        except ImportError:
            raise OutsideError("a brewer lacks pymongo", hint="Run: pip install 'brewery-etl[mongodb]'") from None

        require_values(batch, self.key, self.label)
        columns = {name: self._values(name, batch) for name in batch.columns}
        if not self.key and not any(map(is_identity, columns)):  # Made here, so a failed append knows what to delete.
            columns[ID] = [bson.ObjectId() for _ in range(batch.height)]
        names = list(columns)
        documents: Iterable[Document] = (
            dict(zip(names, row, strict=False)) for row in zip(*columns.values(), strict=True)
        )
        if self.key:
            documents = map(partial(self._update, list(filter(is_identity, names))), documents)
        elif any("." in name for name in names):
            documents = map(nested, documents)
        try:
            encoded = list(map(bson.encode, documents))
        except (bson.errors.BSONError, OverflowError) as error:
            raise UnfitValue(f"a row cannot be stored: {str(error).partition(' | ')[0]}", Place(self.label)) from None
        if (size := max(map(len, encoded))) > MAX_DOCUMENT_BYTES:
            raise UnfitValue(f"a row takes {size:,} bytes, and a document holds at most 16 MiB", Place(self.label))
        return b"".join(encoded)

    def _update(self, identity: list[str], row: Document) -> Document:
        match = {name: {"$eq": row[name]} for name in self.key}  # A bare object could be taken for an operator.
        kept = {name: row.pop(name) for name in identity}  # A document that exists keeps its own.
        return {"q": match, "u": {"$set": row, "$setOnInsert": kept} if kept else {"$set": row}}

    def _values(self, name: str, batch: Batch) -> list[Any]:
        from bson import Binary, Int64, ObjectId

        type = batch.columns[name].type
        values = map_leaves(casts.to_polars(batch[name], type), self._storable, (name,)).to_list()
        if name in self.longs:
            return [value if value is None else Int64(value) for value in values]
        if name in self.uuids:
            return [Binary.from_uuid(UUID(text)) if text and _UUID.fullmatch(text) else text for text in values]
        if name in self.object_ids:
            return [ObjectId(text) if text and _OBJECT_ID.fullmatch(text) else text for text in values]
        if name in self.as_json:
            return list(map(_from_json, values))
        if type.kind == "other" and "Decimal" in str(type.foreign):
            try:
                return list(map(_with_decimals, values))
            except DecimalException:
                raise UnfitValue("MongoDB keeps at most 34 digits", Place(self.label, column=name)) from None
        return values

    def _storable(self, path: FieldPath, values: pl.Series) -> pl.Series:
        if values.dtype in (pl.Time, pl.Duration):
            return casts.to_text(values, casts.type_of(values.dtype))
        if not isinstance(values.dtype, pl.Datetime | pl.Date):
            return values
        if isinstance(values.dtype, pl.Datetime) and not self.truncates:
            finer = values.filter(values.dt.nanosecond() % 1_000_000 != 0)
            if len(finer):
                raise UnfitValue(
                    f"MongoDB keeps only milliseconds, so {shorten(finer.cast(pl.String)[0])} would change",
                    Place(self.label, column=".".join(path)),
                    "Set load.truncate_datetimes: true, or cast the column to str.",
                )
        return values.cast(pl.Datetime("ms"))


@cache
def _json_options() -> Any:
    from bson import DatetimeConversion, json_util

    return json_util.DEFAULT_JSON_OPTIONS.with_options(datetime_conversion=DatetimeConversion.DATETIME_AUTO)


def _from_json(text: str | None) -> Any:
    from bson import errors, json_util

    if text and text[0] in "[{":
        with suppress(ValueError, TypeError, ArithmeticError, errors.BSONError):  # A step may have put other text here.
            return json_util.loads(text, json_options=_json_options())
    return text


def _with_decimals(value: Any) -> Any:
    from decimal import Decimal

    from bson import Decimal128

    if isinstance(value, dict):
        return {name: _with_decimals(child) for name, child in value.items()}
    if isinstance(value, list):
        return list(map(_with_decimals, value))
    return Decimal128(value) if isinstance(value, Decimal) else value
