"""The state of a MongoDB collection, in the collection `_brewery_state` of the same database."""

from __future__ import annotations

import base64
import os
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import bson
from bson.raw_bson import RawBSONDocument
from pymongo import ReadPreference, WriteConcern
from pymongo.errors import DuplicateKeyError
from pymongo.read_concern import ReadConcern

from brewery.connectors.documents.columns import ID
from brewery.connectors.documents.state import DocumentState
from brewery.connectors.incremental import STATE_TABLE
from brewery.connectors.mongodb.client import reporting

if TYPE_CHECKING:
    from brewery.connectors.mongodb.client import Db


class MongoState(DocumentState):
    def __init__(self, database: Db, collection: str) -> None:
        super().__init__(collection)
        # The log of a replica set keeps its order, so a state that is safe has all the rows before it.
        self._database = database.with_options(
            read_preference=ReadPreference.PRIMARY,
            read_concern=ReadConcern("local"),
            write_concern=WriteConcern("majority"),
        )
        self._own, self._rows = self._database[STATE_TABLE], self._database[collection]

    def has_rows(self) -> bool | None:
        with reporting(self._database, self.label):
            if self._rows.find_one({}, [ID]):
                return True
            names = self._database.list_collection_names(authorizedCollections=True, nameOnly=True)
        return False if self.label in names else None

    def close(self) -> None:
        with closing(self._database.client):
            super().close()

    def _get(self, name: str) -> tuple[str, Any] | None:
        with reporting(self._database, STATE_TABLE):
            found = self._own.find_one({ID: name})
        return (found["state"], found["revision"]) if found else None

    def _put(self, name: str, text: str, revision: Any) -> Any:
        new = {ID: name, "revision": os.urandom(8).hex(), "state": text}
        with reporting(self._database, STATE_TABLE):
            try:
                if revision is None:
                    self._own.insert_one(new)
                elif not self._own.replace_one({ID: name, "revision": revision}, new).matched_count:
                    return None
            except DuplicateKeyError:
                return None
        return new["revision"]

    def _remove(self, name: str) -> None:
        with reporting(self._database, STATE_TABLE):
            self._own.delete_one({ID: name})

    def _new_ids(self, rows: Sequence[bytes]) -> str:
        ids = [each[ID] for each in bson.decode_all(b"".join(rows), self._rows.codec_options)]
        with reporting(self._database, self.label):
            taken = [each[ID] for each in self._rows.find({ID: {"$in": ids}}, [ID])]
        return base64.b64encode(bson.encode({ID: {"$in": ids, "$nin": taken}})).decode()

    def _delete(self, ids: str) -> None:
        with reporting(self._database, self.label):
            self._rows.delete_many(RawBSONDocument(base64.b64decode(ids)))
