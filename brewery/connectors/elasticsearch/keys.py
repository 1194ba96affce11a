"""Finds the documents that an upsert must change, when its key is not their id.

An id made from the key would find only documents that an upsert wrote, and would duplicate all the others.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import reduce
from typing import Any

from brewery.connectors.documents.columns import ID, value_at
from brewery.connectors.elasticsearch.client import Client, exact_number
from brewery.connectors.elasticsearch.mapping import DATES, PLAIN_TYPES, Json, fields_of
from brewery.connectors.elasticsearch.search import most_hits, search
from brewery.errors import DataError, JobError, Place

Key = tuple[Any, ...]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_DATES = 250
"""Each date in a search becomes clauses of its own, of which a server may allow only 1,024."""


class KeyFinder:
    def __init__(self, client: Client, key: Sequence[str], indexes: dict[str, Json]) -> None:
        self._client = client
        self._most = most_hits(indexes)
        (mapping,) = (index["mappings"] for index in indexes.values())
        fields = fields_of(mapping)
        self._types = {name: fields.get(name, {}).get("type", "") for name in key}
        self._searched = [self._exact_field(name, fields.get(name, {})) for name in key]

    def redirect(self, rows: Sequence[bytes]) -> list[bytes]:
        """Give each row the id of the document that has its key, if there is one."""
        lines = [row.partition(b"\n") for row in rows]
        documents = [json.loads(body)["doc"] for _, _, body in lines]
        keys = list(map(self._key_of, documents))
        found = self._find(list(dict(zip(keys, documents, strict=True)).items()))
        return [
            found[key] + b"\n" + body if key in found else row
            for key, row, (_, _, body) in zip(keys, rows, lines, strict=True)
        ]

    def _exact_field(self, name: str, field: Json) -> tuple[str, int | None]:
        """The field or subfield that holds whole values, and the longest that it takes."""
        subfields = {f"{name}.{sub}": each for sub, each in field.get("fields", {}).items()}
        for path, each in {name: field, **subfields}.items():
            if each.get("type") in ("keyword", "ip", *PLAIN_TYPES, *DATES):
                return path, each.get("ignore_above")
        hint = "Map it as a keyword, or make the documents' ids the key, in a column named _id."
        raise JobError("the index cannot find this key's exact values", Place(self._client.label, column=name), hint)

    def _key_of(self, document: Json) -> Key:
        return tuple(_comparable(value_at(document, name), type) for name, type in self._types.items())

    def _find(self, wanted: list[tuple[Key, Json]]) -> dict[Key, bytes]:
        """Look up the keys. The search matches any mix of their parts, so it is split if it has too many hits."""
        filters, dates = [], 0
        for name, (field, longest) in zip(self._types, self._searched, strict=True):
            values = list({value_at(document, name) for _, document in wanted})
            if longest and max(len(str(value)) for value in values) > longest:
                message = f"the index cannot find a key of more than {longest} characters (ignore_above)"
                raise DataError(message, Place(self._client.label, column=name))
            filters.append({"terms": {field: values}})
            dates += len(values) if self._types[name] in DATES else 0
        if dates > _MAX_DATES and len(wanted) > 1:
            return self._find_halves(wanted)
        body = {"query": {"bool": {"filter": filters}}, "_source": list(self._types), "size": self._most}
        hits = search(self._client, self._client.label, body | {"track_total_hits": self._most + 1})["hits"]
        if hits["total"]["value"] > len(hits["hits"]):
            if len(wanted) == 1:
                raise self._not_unique(wanted[0][0])
            return self._find_halves(wanted)
        keys = {key for key, _ in wanted}
        found: dict[Key, bytes] = {}
        for hit in hits["hits"]:
            if (key := self._key_of(hit.get("_source", {}))) in keys:
                if key in found:
                    raise self._not_unique(key)
                routing = {"routing": hit["_routing"]} if "_routing" in hit else {}
                found[key] = json.dumps({"update": {"_id": hit["_id"], "retry_on_conflict": 3, **routing}}).encode()
        return found

    def _find_halves(self, wanted: list[tuple[Key, Json]]) -> dict[Key, bytes]:
        return self._find(wanted[: len(wanted) // 2]) | self._find(wanted[len(wanted) // 2 :])

    def _not_unique(self, key: Key) -> DataError:
        values = ", ".join(f"{name} = {value}" for name, value in zip(self._types, key, strict=True))
        message = f"several documents have {values}, so the key does not say which to change"
        return DataError(message, Place(self._client.label))


def follow_stored(client: Client, rows: Sequence[bytes], most: int, dotted: Sequence[str]) -> list[bytes]:
    """Give each row the routing of the stored document with its id, and that document's spelling of `dotted` names.

    Otherwise the server would keep the old document, or the old value, beside the new one.
    """
    followed = []
    for start in range(0, len(rows), most):
        lines = [row.partition(b"\n") for row in rows[start : start + most]]
        actions = [json.loads(action) for action, _, _ in lines]
        details = [each for action in actions for each in action.values()]
        query = {"ids": {"values": [each[ID] for each in details]}}
        request = {"query": query, "_source": list(dotted) or False, "size": most, "track_total_hits": True}
        hits = search(client, client.label, request)["hits"]
        stored = {hit[ID]: hit for hit in hits["hits"]}
        if hits["total"]["value"] > len(stored):
            raise DataError("several documents have the same _id, under different routings", Place(client.label))
        for action, detail, (_, _, body) in zip(actions, details, lines, strict=True):
            hit = stored.get(detail[ID], {})
            if "_routing" in hit:
                detail["routing"] = hit["_routing"]
            body = _respelled(body, hit["_source"], dotted) if hit.get("_source") else body
            followed.append(json.dumps(action).encode() + b"\n" + body)
    return followed


def _respelled(body: bytes, stored: Json, dotted: Sequence[str]) -> bytes:
    update = json.loads(body, parse_float=exact_number)
    moves = [
        (ours, theirs)
        for name in dotted
        for ours in _spellings(update["doc"], name)
        if (theirs := _spellings(stored, name)) not in ([], [ours])
    ]
    for ours, theirs in moves:
        value = _pop(update["doc"], ours)
        for *parents, last in theirs:
            reduce(lambda within, key: within.setdefault(key, {}), parents, update["doc"])[last] = value
    return json.dumps(update).encode() + b"\n" if moves else body


def _spellings(document: Any, name: str) -> list[list[str]]:
    """Each chain of keys by which a document holds a name with dots."""
    if not isinstance(document, dict):
        return []
    parents = (key for key in document if name.startswith(f"{key}."))
    deeper = [[key, *rest] for key in parents for rest in _spellings(document[key], name[len(key) + 1 :])]
    return [[name], *deeper] if name in document else deeper


def _pop(document: Json, keys: list[str]) -> Any:
    """Remove a value, and the objects that this leaves empty."""
    value = _pop(document[keys[0]], keys[1:]) if keys[1:] else document[keys[0]]
    if not (keys[1:] and document[keys[0]]):
        del document[keys[0]]
    return value


def _comparable(value: Any, type: str) -> Any:
    """A stored document keeps a value as it was sent, which may be any of several spellings."""
    text = value if isinstance(value, str) else json.dumps(value)
    with suppress(ValueError, OverflowError):
        if type in DATES:
            moment = _EPOCH + timedelta(milliseconds=int(text)) if text.isdigit() else datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC)
        if type in PLAIN_TYPES and PLAIN_TYPES[type].is_number:
            return int(text) if text.lstrip("-").isdigit() else float(text)
    return text
