"""The Elasticsearch destination: what users declare, and the index that is being loaded."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from threading import Lock
from typing import Any

from pydantic import AliasChoices, Field, field_validator

from brewery.connectors.base import Destination, Folders, Load, Writer
from brewery.connectors.documents.columns import ID, SAMPLE_SIZE, key_columns, parent_among, value_at
from brewery.connectors.documents.loading import BulkOutcome, DocumentTarget, DocumentWriter
from brewery.connectors.elasticsearch.bulk import CONFLICT, send_bulk
from brewery.connectors.elasticsearch.client import Client, ElasticConnection, RequestFailed, path_of
from brewery.connectors.elasticsearch.encoder import ROW_END, BulkEncoder, leaves_of
from brewery.connectors.elasticsearch.fitting import drops_silently, reads_iso
from brewery.connectors.elasticsearch.keys import KeyFinder, follow_stored
from brewery.connectors.elasticsearch.mapping import (
    PLAIN_TYPES,
    Json,
    column_fields,
    field_for,
    fields_of,
    unstored_fields,
    value_fields,
    with_fields,
)
from brewery.connectors.elasticsearch.search import describe_indexes, most_hits, require_whole, search
from brewery.connectors.elasticsearch.staging import StagingIndex, definition_for, only_index, written_index
from brewery.connectors.files.writer import require_distinct_names
from brewery.connectors.incremental import StateStore
from brewery.connectors.json.encoder import json_columns
from brewery.errors import BreweryError, DataError, JobError, Place, UnfitValue
from brewery.lazy import pl
from brewery.schema import STR, Schema

_FORBIDDEN = '\\/*?"<>|, #:'
_MAX_NAME_BYTES = 230  # The server's 255, less the end of a staging name.
_METADATA = {"_index", "_source", "_routing", "_version", "_seq_no", "_field_names", "_ignored", "_doc_count"}


class ElasticLoad(Load):
    table: str = Field(validation_alias=AliasChoices("index", "table", "collection"), description="An index or alias.")

    @field_validator("table")
    @classmethod
    def _one_index(cls, name: str) -> str:
        if name != name.lower() or name[:1] in "_-+" or not name.strip(".") or set(name) & set(_FORBIDDEN):
            raise ValueError(
                f"must be in lower case, start with none of _-+, and hold no space nor any of {_FORBIDDEN}"
            )
        if len(name.encode()) > _MAX_NAME_BYTES:
            raise ValueError(f"must be at most {_MAX_NAME_BYTES} bytes long")
        return name


class ElasticDestination(Destination):
    """An index of Elasticsearch or OpenSearch."""

    connection: ElasticConnection
    load: ElasticLoad

    def open(self, schema: Schema, folders: Folders) -> Writer:
        client = Client(self.connection, folders, self.load.table)
        try:
            return DocumentWriter(_IndexTarget(client, self.load, schema), self.load)
        except BaseException:
            client.close()
            raise

    def probe(self, schema: Schema | None, folders: Folders) -> None:
        with closing(Client(self.connection, folders, self.load.table)) as client:
            _IndexTarget(client, self.load, schema)

    def keeps_state(self, folders: Folders) -> bool:
        return True

    def open_state(self, folders: Folders) -> StateStore:
        from brewery.connectors.elasticsearch.state import ElasticState

        return ElasticState(Client(self.connection, folders, self.load.table))

    def has_rows(self, folders: Folders) -> bool:
        with closing(Client(self.connection, folders, self.load.table)) as client:
            return _IndexTarget(client, self.load, None).has_documents()


class _IndexTarget(DocumentTarget):
    """The index being loaded. The constructor changes nothing on the server, and raises foreseeable errors."""

    def __init__(self, client: Client, load: Load, schema: Schema | None) -> None:
        self.label = self._into = load.table
        self.notes = []
        self.lanes = 1 if load.mode == "upsert" else 2  # The server gives a request one thread for each shard.
        self._client = client
        self._mode = load.mode
        self._indexes = describe_indexes(client, self.label)
        self._staging: StagingIndex | None = None
        self._finder: KeyFinder | None = None
        self._has_begun = self._is_routed = False
        self._dotted: list[str] = []
        self._mapping_lock = Lock()
        if self._indexes and self._mode != "append":
            only_index(self._indexes, self.label, self._mode)
        self._definition = definition_for(client, self._indexes)
        if schema is None:
            return

        self._schema = schema
        self._key = key_columns(schema, load.key if self._mode == "upsert" else (), self.label)
        self._require_names()
        self._as_json = as_json = json_columns(schema) | {name for name in schema if schema[name].type.is_map}
        self._column_fields = column_fields(schema, {ID, *as_json})
        fields = value_fields(with_fields(self._definition["mappings"], self._column_fields))
        self._checked = fields.keys()
        if self._definition["settings"].get("index.mapping.ignore_malformed") == "true":
            fields = {name: {"ignore_malformed": True} | field for name, field in fields.items()}
        for name, field in fields.items():
            if drops_silently(field) and any(f"{column}.".startswith(f"{name}.") for column in schema):
                message = "the index would leave a malformed value of this field out, and say nothing"
                raise JobError(message, Place(self.label, column=name), "Map it with ignore_malformed: false.")
        if self._key and self._indexes:
            self._require_stored()
        texts = {name: fields.get(name, {}) for name in schema if schema[name].type == STR and name not in as_json}
        self.parses = {
            name: "time" if reads_iso(field) else "number"
            for name, field in texts.items()
            if reads_iso(field) or PLAIN_TYPES.get(field.get("type", ""), STR).is_number
        }
        self.encoder = BulkEncoder(label=self.label, key=self._key, fields=fields, as_json=as_json, paths=self._paths())
        if self._needs_finder() and fields_of(self._definition["mappings"]).keys() >= set(self._key):
            KeyFinder(client, self._key, self._indexes)

    def _require_names(self) -> None:
        require_distinct_names(self._schema, self.label)
        for name in self._schema:
            if name in _METADATA or not all(map(str.strip, name.split("."))):
                raise JobError("a field cannot have this name", Place(self.label, column=name), "Rename the column.")
        if self._key and ID in self._schema and self._key != (ID,):
            message = "a column named _id says which document a row is, so it must be the whole key"
            raise JobError(message, Place(self.label), "Set `key: _id`, or rename or drop that column.")

    def _require_stored(self) -> None:
        for name in unstored_fields(self._definition["mappings"]):
            if name in self._key or not (name in self._schema or parent_among(name, self._schema)):
                message = "an upsert would erase or miss this field, which the mapping leaves out of _source"
                hint = "Load it as a column that is not the key, or use mode replace."
                raise JobError(message, Place(self.label, column=name), hint)

    def has_documents(self) -> bool:
        if not self._indexes:
            return False
        require_whole(self._client.call("POST", path_of(self.label, "/_refresh")), self.label)
        return bool(self._client.call("GET", path_of(self.label, "/_count"))["count"])

    def _has_routed_documents(self) -> bool:
        """With one shard and no routing required, an id alone finds its document."""
        is_sharded = int(self._definition["settings"].get("index.number_of_shards", 1)) > 1
        if not (is_sharded or self._definition["mappings"].get("_routing", {}).get("required")):
            return False
        require_whole(self._client.call("POST", path_of(self.label, "/_refresh")), self.label)
        body = {"query": {"exists": {"field": "_routing"}}, "size": 1, "_source": False}
        return bool(search(self._client, self.label, body)["hits"]["hits"])

    def _paths(self) -> frozenset[str]:
        """A document can hold `a.b` both as one name and as a path, so an upsert must spell it as the index does."""
        paths = {name for name in self._schema if "." in name and not parent_among(name, self._schema)}
        if self._definition["mappings"].get("subobjects") in (False, "false"):
            return frozenset()
        if paths and self._key and self._indexes:
            answer = self._client.call("POST", path_of(self.label, "/_search"), {"size": SAMPLE_SIZE}, absent=403)
            hits = answer["hits"]["hits"] if answer else []
            paths -= {name for hit in hits for name in hit.get("_source", ())}
        return frozenset(paths)

    def _needs_finder(self) -> bool:
        return bool(self._indexes and self._key and ID not in self._key)

    def begin(self) -> None:
        self._has_begun = True
        if self._mode == "replace":
            self._staging = StagingIndex(self._client, self._definition)
            self._into = self._staging.name
            self._staging.create()
        elif not self._indexes:
            self._indexes = describe_indexes(self._client, self.label)  # Another run may have made it meanwhile.
            if not self._indexes:
                try:
                    self._create()
                    self.was_created = True
                except RequestFailed as error:
                    if "already exists" not in str(error):
                        raise
        elif ID in self._schema:
            self._is_routed = self._has_routed_documents()

        # The mapping is read back, since the server's templates may have added to it.
        self._mapping = written_index(describe_indexes(self._client, self._into), self.label)["mappings"]
        if self._key:
            self._dotted = [name for name in fields_of(self._mapping) if "." in name and name in self._schema]
        self._define(self._column_fields)
        if self._needs_finder() or self._dotted:
            require_whole(self._client.call("POST", path_of(self.label, "/_refresh")), self.label)
        if self._needs_finder():
            self._finder = KeyFinder(self._client, self._key, describe_indexes(self._client, self.label))

    def _define(self, wanted: dict[str, Json]) -> None:
        old, self._mapping = self._mapping.get("properties", {}), with_fields(self._mapping, wanted)
        if added := {name: each for name, each in self._mapping.get("properties", {}).items() if each != old.get(name)}:
            self._client.call("PUT", path_of(self._into, "/_mapping?write_index_only=true"), {"properties": added})

    def _define_json_fields(self, rows: Sequence[bytes]) -> None:
        """Map and check the fields within arrays and objects as they appear, since the plan does not know them."""
        found: dict[str, list[Any]] = defaultdict(list)
        for row in rows:
            document = json.loads(row.partition(b"\n")[2])
            for name in self._as_json:
                for path, value in leaves_of(name, value_at(document["doc"] if self._key else document, name)):
                    if path not in self._checked:
                        found[path].append(value)
        with self._mapping_lock:
            wanted = {path: field_for(values) for path, values in found.items()}
            fields = value_fields(with_fields(self._mapping, wanted))
            checker = BulkEncoder(label=self.label, key=(), fields=fields, as_json=frozenset(found), paths=frozenset())
            try:
                for path, values in found.items():
                    checker.fit(
                        (path,),
                        pl.Series([str(each) for each in values if not isinstance(each, bool)], dtype=pl.String),
                    )
            except UnfitValue as error:
                raise DataError(error.message, error.place, error.hint) from None
            self._define(wanted)

    def _create(self) -> None:
        try:
            self._client.call("PUT", path_of(self.label), repeatable=False)
        except RequestFailed as error:
            if self._mode != "append" or "creates data streams only" not in str(error):
                raise
            self._client.call("PUT", "/_data_stream" + path_of(self.label), repeatable=False)

    def split(self, data: bytes) -> list[bytes]:
        return data.split(ROW_END)

    def send(self, rows: Sequence[bytes], first: int) -> BulkOutcome:
        try:
            if self._as_json:
                self._define_json_fields(rows)
            rows = self._finder.redirect(rows) if self._finder else rows
            if self._is_routed or self._dotted:
                rows = follow_stored(self._client, rows, most_hits(self._indexes), self._dotted)
        except BreweryError as error:
            return BulkOutcome(error=error)
        if self._mode == "upsert":
            return send_bulk(self._client, self._into, rows, first, ordered=True)
        if ID in self._schema:  # After a lost answer, a conflict could be with the row itself or with an older one.
            return send_bulk(self._client, self._into, rows, first, repeatable=False)
        return send_bulk(self._client, self._into, rows, first, harmless=[CONFLICT])

    def take_back(self, rows: Sequence[bytes]) -> BulkOutcome:
        ids = (json.loads(row.partition(b"\n")[0])["create"] for row in rows)
        return send_bulk(self._client, self._into, [json.dumps({"delete": id}).encode() + b"\n" for id in ids], 1)

    def finish(self, rows: int) -> None:
        if self._staging:
            self._staging.finish(rows)

    def swap(self) -> None:
        assert self._staging
        self.notes += self._staging.swap()

    def close(self) -> None:
        with closing(self._client):
            if self._staging:
                self._staging.discard()
            elif self._has_begun:
                self._refresh()

    def _refresh(self) -> None:
        """Make the rows searchable now. The user may lack the right, and the server soon does it anyway."""
        with suppress(RequestFailed):
            self._client.attempt("POST", path_of(self._into, "/_refresh"), None)
