"""The state of an index, in the hidden index `brewery_state`. An index's name cannot start with an underscore."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import closing
from typing import Any
from urllib.parse import quote

from brewery.connectors.documents.state import DocumentState
from brewery.connectors.elasticsearch.bulk import CONFLICT
from brewery.connectors.elasticsearch.client import Client, RequestFailed, path_of
from brewery.connectors.elasticsearch.search import require_whole
from brewery.errors import OutsideError, Place

STATE_INDEX = "brewery_state"
_DEFINITION = {
    "settings": {"index.hidden": True, "index.number_of_shards": 1, "index.auto_expand_replicas": "0-1"},
    "mappings": {"enabled": False},
}
_MISSING = 404


class ElasticState(DocumentState):
    def __init__(self, client: Client) -> None:
        super().__init__(client.label)
        self._client = client

    def take_turn(self) -> None:
        if not self._client.call("GET", path_of(STATE_INDEX, "/_mapping"), absent=_MISSING):
            try:
                self._client.call("PUT", path_of(STATE_INDEX), _DEFINITION)
            except RequestFailed as error:
                if "already exists" not in str(error):
                    raise
        super().take_turn()

    def has_rows(self) -> bool | None:
        return bool(self._client.call("GET", path_of(self.label, "/_count"))["count"]) if self._refresh() else None

    def close(self) -> None:
        with closing(self._client):
            super().close()

    def _get(self, name: str) -> tuple[str, Any] | None:
        found = self._client.call("GET", _path(name), absent=_MISSING)
        return (found["_source"]["state"], _revision(found)) if found else None

    def _put(self, name: str, text: str, revision: Any) -> Any:
        done = self._client.call(
            "PUT", f"{_path(name)}?{revision or 'op_type=create'}", {"state": text}, absent=CONFLICT
        )
        return _revision(done) if done else None

    def _remove(self, name: str) -> None:
        self._client.call("DELETE", _path(name), absent=_MISSING)

    def _new_ids(self, rows: Sequence[bytes]) -> str:
        actions = json.loads(b"[%b]" % b",".join(row.partition(b"\n")[0] for row in rows))
        ids = {action["create"]["_id"] for action in actions}
        if self._refresh():
            search = {"query": {"ids": {"values": list(ids)}}, "size": len(ids), "_source": False}
            answer = self._client.call("POST", path_of(self.label, "/_search"), search)
            require_whole(answer, self.label)
            ids -= {hit["_id"] for hit in answer["hits"]["hits"]}
        return json.dumps(list(ids))

    def _delete(self, ids: str) -> None:
        """By a query, which also reaches the indexes behind an alias or a data stream."""
        if self._refresh():
            query = {"query": {"ids": {"values": json.loads(ids)}}}
            done = self._client.call("POST", path_of(self.label, "/_delete_by_query"), query)
            if done["failures"] or done["timed_out"]:
                raise OutsideError("the rows of an unfinished run could not all be deleted", Place(self.label))

    def _refresh(self) -> bool:
        """Have searches find all that was written. Returns whether the index exists."""
        if answer := self._client.call("POST", path_of(self.label, "/_refresh"), absent=_MISSING):
            require_whole(answer, self.label)
        return bool(answer)


def _path(name: str) -> str:
    return path_of(STATE_INDEX, f"/_doc/{quote(name, safe='')}")


def _revision(answer: dict[str, Any]) -> str:
    return f"if_seq_no={answer['_seq_no']}&if_primary_term={answer['_primary_term']}"
