"""The MongoDB destination: what users declare, and the collection that is being loaded."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from brewery.connectors.base import Destination, Folders, Load, Writer
from brewery.connectors.documents.columns import ID, key_columns, parent_among
from brewery.connectors.documents.loading import BulkOutcome, DocumentTarget, DocumentWriter, is_staging, staging_name
from brewery.connectors.files.writer import require_distinct_names
from brewery.connectors.incremental import StateStore
from brewery.connectors.mongodb.client import MongoConnection, explain, reporting, stoppable
from brewery.connectors.mongodb.encoder import BsonEncoder
from brewery.declarations.model import Names
from brewery.errors import BreweryError, DataError, JobError, OutsideError, Place
from brewery.schema import Schema, require_column

if TYPE_CHECKING:
    from brewery.connectors.mongodb.client import Db

_UNAUTHORIZED = 13
_HAS_NO_SEARCH = (59, 115, 31082, 40324, 6047401)
"""The error codes with which servers of various versions say that they have no search indexes at all."""


class MongoLoad(Load):
    object_ids: Names = Field([], description="Text columns to store as ObjectIds, besides `_id`.")
    truncate_datetimes: bool = Field(False, description="Cut datetimes to milliseconds, in place of refusing them.")


class MongoDestination(Destination):
    """A collection of MongoDB."""

    connection: MongoConnection
    load: MongoLoad

    @model_validator(mode="after")
    def _has_one_collection(self) -> Self:
        self.connection.require_collection(self.load.table, "load.collection")
        return self

    def open(self, schema: Schema, folders: Folders) -> Writer:
        database = self.connection.connect(folders, self.load.table)
        try:
            return DocumentWriter(_Collection(database, self.load, schema), self.load)
        except BaseException:
            database.client.close()
            raise

    def probe(self, schema: Schema | None, folders: Folders) -> None:
        database = self.connection.connect(folders, self.load.table)
        with closing(database.client):
            _Collection(database, self.load, schema)

    def keeps_state(self, folders: Folders) -> bool:
        return True

    def open_state(self, folders: Folders) -> StateStore:
        from brewery.connectors.mongodb.state import MongoState

        return MongoState(self.connection.connect(folders, self.load.table), self.load.table)

    def has_rows(self, folders: Folders) -> bool:
        database = self.connection.connect(folders, self.load.table)
        with closing(database.client):
            return _Collection(database, self.load, None).has_documents()


class _Collection(DocumentTarget):
    """Making one changes nothing, and raises whatever can be known beforehand."""

    def __init__(self, database: Db, load: MongoLoad, schema: Schema | None) -> None:
        from pymongo import ReadPreference
        from pymongo.read_concern import ReadConcern

        self.label = load.table
        self.notes = []
        # Whatever `uri` prefers, a count must see the latest writes.
        database = database.with_options(read_preference=ReadPreference.PRIMARY, read_concern=ReadConcern("local"))
        self._database = database
        self._mode = load.mode
        self._staging: str | None = None
        self._key: tuple[str, ...] = ()
        with reporting(self._database, self.label):
            self._real = self._into = database[load.table]
            self._info = next(database.list_collections(filter={"name": load.table}), None)
            if self._info:
                self._require_loadable(self._info["type"])
            if schema is not None:
                self.encoder = self._encoder(load, schema)

    def _require_loadable(self, kind: str) -> None:
        from pymongo.errors import OperationFailure

        place = Place(self.label)
        if kind == "view" or (kind != "collection" and self._mode != "append"):
            raise JobError(f"mode {self._mode} cannot load a {kind}", place)
        if self._mode != "replace":
            return
        hint = "Use mode upsert, or load another collection."
        if self._database.client.is_mongos and self._database.command("collStats", self.label).get("sharded"):
            raise JobError("mode replace would undo this collection's sharding", place, hint)
        try:
            if next(self._real.list_search_indexes(), None):
                raise JobError("mode replace would lose this collection's search indexes", place, hint)
        except OperationFailure as error:
            if error.code not in _HAS_NO_SEARCH:
                reason = (error.details or {}).get("errmsg", error)
                message = f"mode replace would lose any search indexes, and cannot list them: {reason}"
                raise JobError(message, place, "Grant the user listSearchIndexes, or use mode upsert.") from None

    def _encoder(self, load: MongoLoad, schema: Schema) -> BsonEncoder:
        from brewery.connectors.mongodb.fields import CollectionFields

        self._require_paths(schema)
        self._key = key_columns(schema, load.key if self._mode == "upsert" else (), self.label)
        object_ids = {require_column(name, schema) for name in load.object_ids}
        fields = CollectionFields(self._real, schema, self._mode, self._key, object_ids)
        types = {name: fields.types_of(name) for name in schema}
        return BsonEncoder(
            label=self.label,
            key=self._key,
            types={name: each for name, each in types.items() if each.by_shape},
            twofold_keys=frozenset(name for name in self._key if fields.has_other_form(name, types[name])),
            is_collated=bool(self._info and "collation" in self._info["options"]),
            truncates=load.truncate_datetimes,
        )

    def _require_paths(self, schema: Schema) -> None:
        require_distinct_names(schema, self.label)
        for name in schema:
            parts = name.split(".")
            if "" in parts or "\0" in name:
                reason = "a name cannot be empty, hold NUL, or have a dot that is not between two names"
            elif parent := parent_among(name, schema):
                reason = f"a dot makes this a field within {parent!r}, which is a column too"
            elif self._mode == "upsert" and any(part.startswith("$") for part in parts):
                reason = "an upsert would take a name that starts with $ for an operator"
            else:
                continue
            raise JobError(reason, Place(self.label, column=name), "Rename the column.")

    def has_documents(self) -> bool:
        with reporting(self._database, self.label):
            return self._real.find_one({}, [ID]) is not None

    def begin(self) -> None:
        with reporting(self._database, self.label):
            if self._mode == "replace":
                self._staging = staging_name(self.label)
                options = self._info["options"] if self._info else {}
                self._database.command("create", self._staging, **options)
                self._into = self._database[self._staging]
                self._staged_options = self._into.options()
            elif not self._info:
                self._database.create_collection(self.label, check_exists=False)
                self.was_created = True
            if self._key and not self._is_key_indexed():
                name = self._real.create_index([(name, 1) for name in self._key])
                self.notes.append(f"{self.label}: added the index {name}, to find rows by their key")

    def _is_key_indexed(self) -> bool:
        """Without an index, each row would scan the collection."""
        if ID in self._key:
            return True
        for index in self._real.list_indexes():
            leading = list(index["key"])[: len(self._key)]
            covers = set(leading) == set(self._key) or (index.get("unique") and set(index["key"]) <= set(self._key))
            if covers and not index.get("hidden"):
                return True
        return False

    def split(self, data: bytes) -> list[bytes]:
        rows = []
        start = 0
        while start < len(data):
            stop = start + int.from_bytes(data[start : start + 4], "little")
            rows.append(data[start:stop])
            start = stop
        return rows

    def send(self, rows: Sequence[bytes], first: int) -> BulkOutcome:
        outcome = self._send_once(rows, first)
        # The driver repeats inserts after an election, but never an update of many. Ours are safe to repeat.
        if self._key and outcome.in_doubt:
            again = self._send_once(rows, first)
            return again._replace(in_doubt=outcome.in_doubt[len(again.written) :])
        return outcome

    def _send_once(self, rows: Sequence[bytes], first: int) -> BulkOutcome:
        from bson.raw_bson import RawBSONDocument
        from pymongo import InsertOne, UpdateMany, errors

        documents = map(RawBSONDocument, rows)
        writes: list[Any] = (
            [UpdateMany(each["q"], each["u"], upsert=True) for each in documents]
            if self._key
            else list(map(InsertOne, documents))
        )
        every = range(len(rows))
        try:
            # In order, so the last row of a key wins, and the rows before a failure are the ones written.
            with stoppable(self._database):
                result = self._into.bulk_write(writes)
        except errors.BulkWriteError as error:
            return self._refusal(error.details, every, first)
        except errors.ServerSelectionTimeoutError as error:
            return BulkOutcome(error=explain(error, self.label))
        except errors.PyMongoError as error:
            is_refused = isinstance(error, errors.OperationFailure) and error.code == _UNAUTHORIZED
            return BulkOutcome(in_doubt=() if is_refused else every, error=explain(error, self.label))
        if (count := result.inserted_count + result.upserted_count + result.matched_count) < len(rows):
            return BulkOutcome(in_doubt=every, error=self._miscount(count, len(rows)))
        return BulkOutcome(every)

    def _refusal(self, details: Any, every: range, first: int) -> BulkOutcome:
        if not details["writeErrors"]:
            reason = details["writeConcernErrors"][0]["errmsg"]
            return BulkOutcome(
                every, error=OutsideError(f"MongoDB did not confirm a write: {reason}", Place(self.label))
            )
        fault = details["writeErrors"][0]
        reason = fault["errmsg"].replace(self._into.name, self.label)
        if rules := fault.get("errInfo", {}).get("details"):
            reason += f": {str(rules)[:500]}"
        place = Place(self.label, first + fault["index"], unit="output row")
        return BulkOutcome(every[: fault["index"]], error=DataError(f"MongoDB refused it: {reason}", place))

    def _miscount(self, count: int, sent: int) -> OutsideError:
        return OutsideError(f"{sent:,} rows were sent, but MongoDB counts {count:,}", Place(self.label))

    def take_back(self, rows: Sequence[bytes]) -> BulkOutcome:
        from bson.raw_bson import RawBSONDocument

        try:
            with reporting(self._database, self.label):
                self._real.delete_many({ID: {"$in": [RawBSONDocument(row)[ID] for row in rows]}})
        except BreweryError as error:
            return BulkOutcome(error=error)
        return BulkOutcome(range(len(rows)))

    def finish(self, rows: int) -> None:
        from pymongo.errors import DuplicateKeyError

        if not self._staging:
            return
        with reporting(self._database, self.label):
            # Had another run dropped the copy, the next insert would have made a plain one of the same name.
            if self._into.options() != self._staged_options:
                raise OutsideError("another run replaced the collection meanwhile", Place(self.label))
            if (count := self._into.count_documents({})) != rows:
                raise self._miscount(count, rows)
            # Indexes are built faster now than row by row.
            indexes = [
                {"collation": {"locale": "simple"}, **index}  # Else it would take the collection's collation.
                for index in self._real.list_indexes()
                if list(index["key"].items()) != [(ID, 1)]
            ]
            try:
                if indexes:
                    self._database.command("createIndexes", self._staging, indexes=indexes)
            except DuplicateKeyError as error:
                key = (error.details or {}).get("keyValue")
                raise DataError(f"two rows have {key}, which a unique index forbids", Place(self.label)) from None

    def swap(self) -> None:
        with reporting(self._database, self.label):
            self._into.rename(self.label, dropTarget=True)
        self._staging = None
        with (
            suppress(BreweryError),
            reporting(self._database, self.label),
        ):  # What killed runs left can wait for the next one.
            for name in self._database.list_collection_names():
                if is_staging(name, self.label):
                    self._database.drop_collection(name)

    def close(self) -> None:
        with closing(self._database.client), suppress(BreweryError), reporting(self._database, self.label):
            if self._staging:
                self._database.drop_collection(self._staging)
