"""The MongoDB source: a collection, and a filter."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AliasChoices, Field, model_validator

from brewery.connectors.base import Brew, Folders, Reader, Source
from brewery.connectors.documents.columns import ID, FieldPath
from brewery.connectors.documents.filters import as_filter, pasted_value
from brewery.connectors.documents.loading import is_staging
from brewery.connectors.documents.reader import EXAMPLES, DocumentReader, Documents
from brewery.connectors.incremental import STATE_TABLE, IncrementalRows, Since
from brewery.connectors.mongodb.client import MongoConnection, reporting
from brewery.connectors.mongodb.layout import DocumentLayout, columns_of
from brewery.connectors.mongodb.schema import DeclaredSchema
from brewery.declarations.model import KEEPS_TEMPLATE
from brewery.declarations.template import Template
from brewery.errors import DataError, JobError, Place, did_you_mean
from brewery.piece import read_message
from brewery.schema import Column

if TYPE_CHECKING:
    from brewery.connectors.mongodb.client import Db

_BATCH_SIZE = 10_000
_TYPE_MARKS = {"$oid", "$date", "$numberDecimal", "$numberLong", "$numberInt", "$numberDouble", "$uuid", "$binary"}


def _paste(path: FieldPath, template: Template) -> Any:
    if "$where" in path or ("$function" in path and "args" not in path):
        raise ValueError("a placeholder in JavaScript could change the filter; use an operator such as $eq")
    if path[-1] in ("$regex", "regex") and (path[-1] == "$regex" or "$expr" in path):
        return "".join(part if isinstance(part, str) else re.escape(part.text) for part in template.parts)
    value = pasted_value(template)
    if path[-1] in _TYPE_MARKS:
        return str(template)
    return {"$literal": value} if "$expr" in path and "$literal" not in path else value


class MongoExtract(IncrementalRows):
    collection: str = Field(validation_alias=AliasChoices("collection", "table"))
    filter: Annotated[Any, KEEPS_TEMPLATE, as_filter(_paste)] = Field(
        {}, description="A query document. Write other types as Extended JSON does: `{$date: …}`, `{$oid: …}`."
    )
    limit: int | None = Field(None, ge=1, description="The most documents to read.")


class MongoSource(Source):
    """The documents of a collection. Values keep their types."""

    connection: MongoConnection
    extract: MongoExtract
    declared_schema: DeclaredSchema | None = Field(None, alias="schema", description="Which fields become columns.")  # type: ignore[assignment]

    @model_validator(mode="after")
    def _has_one_collection(self) -> Self:
        self.connection.require_collection(self.extract.collection, "extract.collection")
        return self

    def open(self, folders: Folders) -> Reader:
        database = self.connection.connect(folders, self.describe())
        try:
            return DocumentReader(_MatchingDocuments(database, self.extract, self.declared_schema or DeclaredSchema()))
        except BaseException:
            database.client.close()
            raise

    def tables(self, folders: Folders) -> Sequence[str]:
        database = self.connection.connect(folders, self.describe())
        with closing(database.client), reporting(database, database.name):
            found = database.list_collections(authorizedCollections=True, nameOnly=True)
            names = [each["name"] for each in found if each["type"] != "view"]
        return sorted(name for name in names if not name.startswith(("system.", STATE_TABLE)) and not is_staging(name))

    def primary_key(self, folders: Folders) -> Sequence[str]:
        return [ID] if self.incremental else ()

    def origin(self, folders: Folders) -> tuple[str, str]:
        connection = self.connection
        address = connection.uri.partition("://")[2].partition("?")[0].rpartition("@")[2] if connection.uri else None
        place = f"mongodb://{address or f'{connection.host}:{connection.port}'}/{connection.database or ''}"
        return place, repr([self.extract.collection, self.extract.filter])

    def since(self, since: Since) -> Source:
        """MongoDB compares only values of one type. So the earlier ones are left out, and all others come."""
        earlier: list[Any] = [{"$lt": since.value}]
        if isinstance(since.value, datetime):
            # MongoDB cuts the bound to milliseconds, which only lowers it.
            earlier.append({"$lt": since.first_day, "$regex": r"^\d{4}-\d\d-\d\d"})
        filter = {"$and": [self.extract.filter, *({since.column: {"$not": each}} for each in earlier)]}
        return self.model_copy(update={"extract": self.extract.model_copy(update={"filter": filter})})

    def describe(self) -> str:
        return self.extract.collection


class _MatchingDocuments(Documents):
    def __init__(self, database: Db, extract: MongoExtract, schema: DeclaredSchema) -> None:
        from brewery.connectors.mongodb.columns import ColumnTypes

        self.label = extract.collection
        self._database = database
        self._limit = extract.limit or 0
        self._columns = ColumnTypes()
        self._schema, self._layout = schema, schema.layout()
        self._left_out: set[str] = set()
        self._filter = _with_types(extract.filter, Place(self.label))
        with reporting(self._database, self.label):
            names = database.list_collection_names(authorizedCollections=True, nameOnly=True)
        if self.label not in names:  # MongoDB itself would answer with no documents.
            hint = did_you_mean(self.label, sorted(names)) if names else "It has none at all: is its name right?"
            raise JobError(f"the database {database.name!r} has no such collection", Place(self.label), hint)

    def lines(self, brew: Brew) -> Iterator[bytes]:
        if self._layout and self._schema.mode == "infer_strict":
            self._layout = self._layout._replace(sampled=self._sampled_columns())
        yield from self._find(self._filter, self._limit, self._layout, brew)
        if names := [name for name in self._columns.with_object_ids() if name != ID]:
            self.notes = [f"{self.label}: the ObjectIds in {', '.join(names)} are read as text"]
        drifted = ", ".join(map(repr, sorted(self._left_out)))
        if drifted and self._schema.drift_policy == "fail":
            hint = "Add them to `schema.fields`, or change `schema.drift_policy`."
            raise DataError(f"documents have fields outside the schema: {drifted}", Place(self.label), hint)
        if drifted and self._schema.drift_policy == "warn":
            self.notes = [*self.notes, f"{self.label}: fields outside the schema are left out: {drifted}"]

    def examples(self, brew: Brew) -> Iterator[bytes]:
        layout = self._layout
        if layout:
            layout = layout._replace(fields=[field._replace(is_required=False) for field in layout.fields])
            yield from (f"{json.dumps(dict.fromkeys(row))}\n".encode() for row in layout.rows([{}], set(), self.label))
        if self._schema.mode != "manual":
            yield b'{"_id":null}\n'
            yield from self._find({}, EXAMPLES, layout and layout._replace(keeps_all=True), brew)

    def settle(self, name: str, found: Column) -> Column:
        return self._columns.settle(name, found, self._layout.type_of(name) if self._layout else None)

    def in_order(self, names: Iterable[str]) -> Iterable[str]:
        return sorted(names, key=self._layout.position) if self._layout else names

    def close(self) -> None:
        self._database.client.close()

    def _sampled_columns(self) -> frozenset[str]:
        from brewery.connectors.mongodb.pieces import documents_in

        collection, size = self._database[self.label], self._schema.sample_size
        with reporting(self._database, self.label), collection.find_raw_batches(self._filter, limit=size) as answers:
            return frozenset(name for data in answers for each in documents_in(data) for name, *_ in columns_of(each))

    def _find(self, filter: dict[str, Any], limit: int, layout: DocumentLayout | None, brew: Brew) -> Iterator[bytes]:
        from brewery.connectors.mongodb.pieces import BsonDocuments, DecodedDocuments

        collection = self._database[self.label]
        with (
            reporting(self._database, self.label),
            collection.find_raw_batches(filter, limit=limit, batch_size=_BATCH_SIZE) as answers,
        ):
            for scan in brew(BsonDocuments(parts=[answer], label=self.label, layout=layout) for answer in answers):
                decoded = read_message(DecodedDocuments, scan.findings)
                self._columns.enter(decoded)
                self._left_out.update(decoded.left_out)
                yield decoded.lines


def _with_types(value: Any, place: Place) -> Any:
    """Turn the Extended JSON in a filter into the values that it stands for."""
    from bson import errors, json_util

    if isinstance(value, list):
        return [_with_types(child, place) for child in value]
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        raise JobError(f"the filter's {value} is beyond 64 bits", place, "Write it as {$numberDecimal: '…'}.")
    if not isinstance(value, dict):
        return value
    typed = {key: _with_types(child, place) for key, child in value.items()}
    if len(typed) != 1 or not typed.keys() <= _TYPE_MARKS:
        return typed
    try:
        if isinstance(text := typed.get("$date"), str):  # This also takes a date alone.
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC)
        return json_util.object_hook(typed)
    except (ValueError, TypeError, KeyError, ArithmeticError, errors.BSONError):
        raise JobError(f"the filter's {value} is not a valid {next(iter(value))}", place) from None
