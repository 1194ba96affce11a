"""One bulk request, followed up until each of its rows is accounted for."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from brewery.connectors.documents.loading import BulkOutcome
from brewery.connectors.elasticsearch.client import OVERLOADED, Client, RequestFailed, attempts, path_of, reason_of
from brewery.connectors.elasticsearch.mapping import Json
from brewery.errors import BreweryError, DataError, OutsideError, Place

CONFLICT = 409
_TRANSIENT = (OVERLOADED, 503)
_BULK = "/_bulk?filter_path=items.*.status,items.*.error,items.*.failure_store"
_DIVERTED = {"status": 400, "error": "it went to the data stream's failure store, which has the reason"}


def send_bulk(
    client: Client,
    index: str,
    rows: Sequence[bytes],
    first: int,
    *,
    repeatable: bool = True,
    ordered: bool = False,
    harmless: Collection[int] = (),
) -> BulkOutcome:
    """Send rows, and retry those that fail for now. `ordered` also resends all later rows, so a key's last row wins.

    A row with a `harmless` status counts as written.
    """
    written: set[int] = set()
    in_doubt: set[int] = set()
    waiting: Sequence[int] = range(len(rows))
    error: BreweryError | None = None
    for _ in attempts():
        body = b"".join([rows[position] for position in waiting])
        try:
            items = client.attempt("POST", path_of(index, _BULK), body, "application/x-ndjson").get("items", ())
        except RequestFailed as failure:
            error = failure
            in_doubt.update(waiting if failure.in_doubt else ())
            if failure.is_transient and (repeatable or not failure.in_doubt):
                continue
            break
        if len(items) != len(waiting):
            in_doubt.update(waiting)
            error = OutsideError(f"{len(waiting):,} rows were sent, but {len(items):,} answered", Place(client.label))
            break

        failed: dict[int, Json] = {}
        for position, item in zip(waiting, items, strict=True):
            (result,) = item.values()
            if result.get("failure_store") == "used":  # The server reports such a row as a success.
                failed[position] = _DIVERTED
            elif result["status"] < 300 or result["status"] in harmless:
                written.add(position)
            else:
                failed[position] = result
        if not failed:
            return BulkOutcome(range(len(rows)))
        final = [position for position, result in failed.items() if result["status"] not in _TRANSIENT]
        position = (final or list(failed))[0]
        reason = reason_of(failed[position].get("error", "not found")).replace(index, client.label)
        kind = DataError if failed[position]["status"] in (400, CONFLICT) else OutsideError
        error = kind(f"the server refused it: {reason}", Place(client.label, first + position, unit="output row"))
        if final:
            break
        waiting = range(position, len(rows)) if ordered else list(failed)
    return BulkOutcome(sorted(written), sorted(in_doubt - written), error)
