"""Searches that give every hit, or else fail."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress

from brewery.connectors.elasticsearch.client import Client, RequestFailed, path_of, reason_of
from brewery.connectors.elasticsearch.mapping import Json, fields_of
from brewery.errors import OutsideError, Place

_MAX_HITS = 10_000
_FIRST_HITS = 100
_PAGE_BYTES = 8 << 20
_SHARD_DOC_SINCE = (3, 3)
_KEEP_ALIVE = "5m"
_VECTORS = ("dense_vector", "sparse_vector", "rank_vectors")
_HIDES_VECTORS = "index.mapping.exclude_source_vectors"
_SEARCH = "/_search?allow_partial_search_results=false"


def describe_indexes(client: Client, name: str) -> dict[str, Json]:
    """The aliases, mappings and settings of each index that a name stands for."""
    return client.call("GET", path_of(name, "?flat_settings=true"), absent=404) or {}


def most_hits(indexes: dict[str, Json]) -> int:
    """The most hits that one search may ask for."""
    limits = [int(index["settings"].get("index.max_result_window", _MAX_HITS)) for index in indexes.values()]
    return min([_MAX_HITS, *limits])


def whole_documents(client: Client, indexes: dict[str, Json]) -> Json:
    """What a search must say to get every field. From 9.2 Elasticsearch hides vectors; older ones refuse the option."""
    types = (field.get("type") for index in indexes.values() for field in fields_of(index["mappings"]).values())
    if not (client.is_elasticsearch and any(type in _VECTORS for type in types)):
        return {}
    path = path_of(client.label, f"/_settings/{_HIDES_VECTORS}?include_defaults=true&flat_settings=true")
    settings = (each.get("defaults", {}) | each.get("settings", {}) for each in client.call("GET", path).values())
    hides = any(each.get(_HIDES_VECTORS) == "true" for each in settings)
    return {"_source": {"exclude_vectors": False}} if hides else {}


def search(client: Client, index: str, body: Json) -> Json:
    answer: Json = client.call("POST", path_of(index, _SEARCH), body)
    require_whole(answer, client.label)
    return answer


def require_whole(answer: Json, label: str) -> None:
    """Refuse a partial response. The server gives status 200 even after a timeout, or a failed shard or cluster."""
    shards, clusters = answer.get("_shards", {}), answer.get("_clusters", {})
    if answer.get("timed_out"):
        cause = "the search timed out"
    elif shards.get("failed"):
        failures = shards.get("failures") or [{}]
        cause = f"{shards['failed']} of {shards['total']} shards failed: {reason_of(failures[0].get('reason', '?'))}"
    elif clusters.get("successful") != clusters.get("total"):
        cause = f"only {clusters['successful']} of {clusters['total']} clusters answered in full"
    else:
        return
    raise OutsideError(f"the answer is incomplete: {cause}", Place(label))


def all_hits(client: Client, index: str, request: Json, most: int, limit: int | None) -> Iterator[list[Json]]:
    """Page through the index as it was at one point in time."""
    if client.is_elasticsearch:
        opening, closing, id_key, sort = "/_pit?", "/_pit", "id", ["_shard_doc"]
    else:
        opening, closing = "/_search/point_in_time?allow_partial_pit_creation=false&", "/_search/point_in_time"
        id_key, sort = "pit_id", _opensearch_sort(client)
    opened = client.call("POST", path_of(index, f"{opening}keep_alive={_KEEP_ALIVE}"))
    pit = {"id": opened[id_key], "keep_alive": _KEEP_ALIVE}
    try:
        require_whole(opened, client.label)
        body: Json = {**request, "pit": pit, "sort": sort, "track_total_hits": True}
        size, count, total = _FIRST_HITS, 0, None
        while total is None or count < total:
            answer = client.call("POST", _SEARCH, body | {"size": min(size, most, limit - count if limit else most)})
            pit["id"] = answer.get("pit_id", pit["id"])
            require_whole(answer, client.label)
            if total is None:
                total = answer["hits"]["total"]["value"]
                total = min(total, limit or total)
            if not (hits := answer["hits"]["hits"]):
                break
            count += len(hits)
            size = max(_PAGE_BYTES * len(hits) // client.answer_bytes, 1)
            body |= {"search_after": hits[-1]["sort"], "track_total_hits": False}
            yield hits
        if count != total:
            raise OutsideError(f"{total:,} documents match, but the server gave {count:,}", Place(client.label))
    finally:
        with suppress(RequestFailed):  # The point in time expires anyway.
            client.attempt("DELETE", closing, json.dumps({id_key: pit["id"]}).encode())


def _opensearch_sort(client: Client) -> list[str]:
    """A sort without ties, for paging. `_shard_doc` is unique only within an index, and older versions lack it."""
    about = (client.call("GET", "/", absent=403) or {}).get("version", {})
    # An OpenSearch that gives no `distribution` is posing as Elasticsearch 7.10.
    version = tuple(map(int, about["number"].split(".")[:2])) if "distribution" in about else ()
    return ["_shard_doc", "_index"] if version >= _SHARD_DOC_SINCE else ["_doc", "_id", "_index"]
