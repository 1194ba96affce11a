"""The part of a destination's state that lists the records which replays have loaded.

Each job has it as a feed of its own, whether or not the job is incremental.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from brewery.connectors.base import Writer
from brewery.connectors.incremental import Feeds, StateStore, UnknownState
from brewery.declarations.secrets import mask
from brewery.plan.job import Job
from brewery.storage.fingerprints import Fingerprint

RecordKey = tuple[str, int]
"""The id of a rejected record's file, and its line there."""


class Position(NamedTuple):
    """Where a record was in its job's input."""

    id: str
    file: str
    """Its file's digest or, if the job is not incremental, its name."""
    line: int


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
        keys = self._feeds.get(self._name, {}).get("keys", {})
        self.positions = {digest: Position(*fields) for digest, fields in keys.items()}
        """For an upsert: the record from which a replay last loaded each key, by the key's digest."""

    def loaded_by(self, job: Job) -> dict[str, Any]:
        """What the job's own runs have loaded, if it is incremental."""
        loaded: dict[str, Any] = self._feeds.get(mask(job.feed, job.secrets), {}).get("loaded", {})
        return loaded

    def has_other_loads(self, job: Job, *, since_latest: bool) -> bool:
        """Whether another incremental job has loaded rows: at any time, or since this job's latest load."""
        times = {name: feed["time"] for name, feed in self._feeds.items() if "loaded" in feed}
        own = times.pop(mask(job.feed, job.secrets), "")
        return any(time >= own or not since_latest for time in times.values())

    def announce(self, writer: Writer) -> None:
        self._store.announce(writer)

    def stage(self, writer: Writer, rows: int, records: Iterable[RecordKey], positions: Mapping[str, Position]) -> None:
        old = self._feeds.get(self._name, {})
        replayed = defaultdict[str, list[int]](list, {id: [*lines] for id, lines in old.get("replayed", {}).items()})
        for id, line in records:
            replayed[id].append(line)
        lines = {id: set(each) for id, each in replayed.items()}
        new = {digest: each for digest, each in positions.items() if each.line in lines.get(each.id, ())}
        keys = {digest: list(each) for digest, each in (self.positions | new).items()}
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._feeds = {
            **self._feeds,
            self._name: {"rows": old.get("rows", 0) + rows, "time": now, "replayed": replayed, "keys": keys},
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
