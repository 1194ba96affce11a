"""The part of a destination's state that lists the records which replays have loaded.

Each job has it as a feed of its own, whether or not the job is incremental.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from brewery.connectors.base import Writer
from brewery.connectors.incremental import Feeds, StateStore, UnknownState
from brewery.declarations.secrets import mask
from brewery.plan.job import Job
from brewery.storage.fingerprints import Fingerprint

RecordKey = tuple[str, int]
"""The id of a rejected record's file, and its line there."""


def replays_feed(job: Job) -> str:
    return f"replays of {mask(job.feed, job.secrets)}"


class Replays:
    """Making one waits for the destination's turn. `ids` are those of the files that have rejects now."""

    def __init__(self, job: Job, store: StateStore, ids: Collection[str]) -> None:
        store.take_turn()
        self._store, self._name = store, replays_feed(job)
        try:
            feeds = store.read()
        except UnknownState as error:
            # A `replace` after a killed replay leaves doubt only about rejects that it has replaced too.
            parts = [_what_matters(each, ids) for each in error.candidates]
            if not parts or any(part != parts[0] for part in parts):
                if not job.source.incremental:
                    error.hint = "Remove that state, and the rejects that are loaded already. See docs/incremental.md."
                raise
            feeds = error.candidates[0]
        self._feeds = {} if store.is_void(feeds) else dict(feeds)
        self.records = _records_in(self._feeds)
        """Those of all jobs, since this one may have had another name."""
        files = (fields for feed in self._feeds.values() for fields in feed.get("loaded", {}).get("files", {}).values())
        self.loaded_digests = {Fingerprint(*fields).digest for fields in files}

    def announce(self, writer: Writer) -> None:
        self._store.announce(writer)

    def stage(self, writer: Writer, rows: int, records: Iterable[RecordKey]) -> None:
        old = self._feeds.get(self._name, {})
        replayed = defaultdict[str, list[int]](list, {id: [*lines] for id, lines in old.get("replayed", {}).items()})
        for id, line in records:
            replayed[id].append(line)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._feeds = {
            **self._feeds,
            self._name: {"rows": old.get("rows", 0) + rows, "time": now, "replayed": replayed},
        }
        self._store.stage(self._feeds, writer)

    def confirm(self) -> None:
        self._store.confirm(self._feeds)


def _records_in(feeds: Feeds) -> set[RecordKey]:
    listed = (item for feed in feeds.values() for item in feed.get("replayed", {}).items())
    return {(id, line) for id, lines in listed for line in lines}


def _what_matters(feeds: Feeds, ids: Collection[str]) -> tuple[Feeds, set[RecordKey]]:
    """The feeds of incremental loads, and the records of these files that have been replayed."""
    loads = {name: feed for name, feed in feeds.items() if "loaded" in feed}
    return loads, {key for key in _records_in(feeds) if key[0] in ids}
