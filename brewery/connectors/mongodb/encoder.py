"""Batches to BSON. This runs in brewers, so it must stay free of pydantic."""

from __future__ import annotations

import json
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal, DecimalException
from typing import TYPE_CHECKING, Any

from brewery.connectors.documents.columns import ID, FieldPath, map_leaves, nested, require_values
from brewery.connectors.mongodb.bson_types import ABSENT, IDS, FieldTypes, key_forms
from brewery.errors import OutsideError, Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.emit import Encoder
from brewery.record import keyword_record
from brewery.schema import DATETIME, STR, UUID, Type, casts
from brewery.schema.types import UNSIGNED

if TYPE_CHECKING:
    from brewery.ops.batch import Batch

MAX_DOCUMENT_BYTES = 16 << 20
Document = dict[str, Any]


def is_identity(name: str) -> bool:
    return name.partition(".")[0] == ID


@keyword_record
class BsonEncoder(Encoder):
    """Makes one document for each row: the row itself, or with a `key`, `{q: filter, u: update}`."""

    label: str
    key: tuple[str, ...] = ()
    types: Mapping[str, FieldTypes]
    """For the columns whose values need another BSON type than the driver would give them."""
    twofold_keys: frozenset[str] = frozenset()
    """The key columns that must match in each of their `key_forms`."""
    is_collated: bool = False
    """Whether the collection's collation may take different texts, such as `A` and `a`, for equal."""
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
            kept = [name for name in names if is_identity(name) or name in self.key]
            documents = self._updates(documents, kept)
        else:
            if any(each.by_shape.get("missing") == "absent" for each in self.types.values()):
                documents = ({name: value for name, value in row.items() if value is not ABSENT} for row in documents)
            if any("." in name for name in names):
                documents = map(nested, documents)
        try:
            encoded = list(map(bson.encode, documents))
        except (bson.errors.BSONError, OverflowError) as error:
            raise UnfitValue(f"a row cannot be stored: {str(error).partition(' | ')[0]}", Place(self.label)) from None
        if (size := max(map(len, encoded))) > MAX_DOCUMENT_BYTES:
            raise UnfitValue(f"a row takes {size:,} bytes, and a document holds at most 16 MiB", Place(self.label))
        return b"".join(encoded)

    def _updates(self, rows: Iterable[Document], kept: list[str]) -> Iterator[Document]:
        """A document that exists keeps its own values of the `kept` columns."""
        sparse = [name for name, each in self.types.items() if each.by_shape.get("missing") == "absent"]
        for row in rows:
            match = {name: self._condition(name, row[name]) for name in self.key}
            absent = {name: "" for name in sparse if row[name] is ABSENT and row.pop(name) and name not in kept}
            update = {
                "$setOnInsert": {name: row.pop(name) for name in kept if name in row},
                "$unset": absent,
                "$set": row,
            }
            yield {"q": match, "u": {operator: fields for operator, fields in update.items() if fields}}

    def _condition(self, name: str, value: Any) -> Document:
        condition = {"$eq": value}  # A bare object could be taken for an operator.
        if name in self.twofold_keys:
            condition = {"$in": key_forms(value)}
        if isinstance(value, str) and name in self.types and not value.islower():
            # An id in capitals is stored as text, but stands for the same ObjectId or UUID.
            stored = IDS.restore(value.lower())
            condition = condition if isinstance(stored, str) else {"$in": [value, stored]}
        if self.is_collated and isinstance(value, str):
            # The collation's index finds the candidates. A pattern ignores collations, so it keeps only exact ones.
            exact = re.escape(value).replace("\0", r"\x00")
            condition["$not"] = {"$regex": rf"\A(?!{exact}\z)"}
        return condition

    def _values(self, name: str, batch: Batch) -> list[Any]:
        stored, type = map_leaves(batch[name], batch.columns[name].type, self._storable, (name,))
        values = stored.to_list()
        if name in self.types:
            values = list(map(self.types[name].restore, values))
        if type == UUID or not (make := _maker(type)):  # The collection decides the form of a whole column of UUIDs.
            return values
        try:
            return list(map(make, values))
        except DecimalException:
            raise UnfitValue("MongoDB keeps at most 34 digits", Place(self.label, column=name)) from None
        except _RepeatedKey as error:
            raise UnfitValue(f"an object has the key {error} twice", Place(self.label, column=name)) from None

    def _storable(self, path: FieldPath, values: pl.Series, type: Type) -> tuple[pl.Series, Type]:
        if type.kind in ("time", "duration"):
            return casts.to_text(values, type), STR
        if not type.is_time:
            return values, type
        if type.kind == "datetime" and not self.truncates:
            finer = values.filter(values.dt.nanosecond() % 1_000_000 != 0)
            if len(finer):
                raise UnfitValue(
                    f"MongoDB keeps only milliseconds, so {shorten(casts.to_text(finer, type)[0])} would change",
                    Place(self.label, column=".".join(path)),
                    "Set load.truncate_datetimes: true, or cast the column to str.",
                )
        return casts.to_polars(values, type).cast(pl.Datetime("ms")), DATETIME


class _RepeatedKey(ValueError):
    pass


def _maker(type: Type) -> Callable[[Any], Any] | None:
    """What turns a Python value of this type into one that the driver takes, if it needs that."""
    from bson import Binary, Decimal128

    if type.item and type.is_map:
        value = _maker(type.item.fields[1][1]) or _same
        return _or_missing(lambda entries: _object([(_key(each["key"]), value(each["value"])) for each in entries]))
    if type.item:
        item = _maker(type.item)
        return item and _or_missing(lambda items: list(map(item, items)))
    if fields := {name: each for name, field in type.fields if (each := _maker(field))}:
        return _or_missing(lambda row: row | {name: each(row[name]) for name, each in fields.items()})

    def fraction(text: str) -> Any:
        return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal128(text)

    def whole(text: str) -> Any:
        return int(text) if len(text) <= 20 and -(1 << 63) <= int(text) < 1 << 63 else Decimal128(text)

    if type == UNSIGNED:
        return _or_missing(lambda number: whole(str(number)))
    makers: dict[str, Callable[[Any], Any]] = {
        "decimal": lambda number: Decimal128(number) if isinstance(number, Decimal) else number,
        "uuid": lambda text: Binary.from_uuid(uuid.UUID(text)),
        "json": json.JSONDecoder(parse_float=fraction, parse_int=whole, object_pairs_hook=_object).decode,
    }
    return _or_missing(makers[type.kind]) if type.kind in makers else None


def _or_missing(make: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else make(value)


def _same(value: Any) -> Any:
    return value


def _key(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key, default=str).strip('"')


def _object(members: list[tuple[str, Any]]) -> Document:
    if len(document := dict(members)) < len(members):
        raise _RepeatedKey(shorten(Counter(key for key, _ in members).most_common(1)[0][0]))
    return document
