"""The part of a destination's state that lists the records which replays have loaded.

Each job has it as a feed of its own, whether or not the job is incremental.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from brewery.connectors.base import Writer
from brewery.connectors.incremental import StateStore, UnknownState
from brewery.declarations.secrets import mask
from brewery.plan.job import Job
from brewery.storage.fingerprints import Fingerprint

RecordKey = tuple[str, int]
"""The id of a rejected record's file, and its line there."""


def replays_feed(job: Job) -> str:
    return f"replays of {mask(job.feed, job.secrets)}"


class Replays:
    """Making one waits for the destination's turn."""

    def __init__(self, job: Job, store: StateStore) -> None:
        store.take_turn()
        self._store, self._name = store, replays_feed(job)
        try:
            feeds = store.read()
        except UnknownState as error:
            if not job.source.incremental:
                error.hint = "Remove that state, and the rejects that are loaded already. See docs/incremental.md."
            raise
        self._feeds = {} if store.is_void(feeds) else dict(feeds)
        listed = (item for feed in self._feeds.values() for item in feed.get("replayed", {}).items())
        self.records = {(id, line) for id, lines in listed for line in lines}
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
