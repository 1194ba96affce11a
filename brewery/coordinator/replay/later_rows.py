"""Tells which mended records of an upsert might overwrite a newer row.

A record is safe if the destination lacks its key. Otherwise all that was loaded after it must lack that key: the rest
of its file, the later files, and what earlier replays have loaded from those.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial

from brewery.connectors.files.paths import in_load_order, load_rank
from brewery.connectors.files.source import FileSource
from brewery.connectors.incremental import NothingNew
from brewery.coordinator.rejects.dialects import RejectedFile
from brewery.coordinator.replay.load import Mended, ReplayLoad
from brewery.coordinator.run.keys import DryRun, Keys, KeySurvey
from brewery.coordinator.state.new_files import NewFiles
from brewery.coordinator.state.replays import Position, Replays
from brewery.declarations.secrets import mask
from brewery.errors import BreweryError
from brewery.plan.job import Job
from brewery.schema import Type
from brewery.storage.inputs import Input

_FORCE = "Delete them, or pass --overwrite to load them all the same"
OVERTAKEN = f"would overwrite the row of a later record with their key. {_FORCE}"
UNSURE = f"have a key that is stored, perhaps by a later load that cannot be read again. {_FORCE}"


class LaterRows:
    def __init__(
        self, job: Job, dry_run: DryRun, state: Replays, files: Mapping[str, RejectedFile], load: ReplayLoad
    ) -> None:
        assert isinstance(job.source, FileSource)
        self._job, self._source, self._state, self._files = job, job.source, state, files
        self._survey = KeySurvey(job, dry_run)
        self._keys = KeySurvey(load.job, dry_run).loaded(load.open)
        self._record_at = load.record_on_line
        self._loaded = state.loaded_by(job)
        self._digests: list[str] = [fields[2] for fields in self._loaded.get("files", {}).values()]
        self._ranks = {digest: rank for rank, digest in reversed(list(enumerate(self._digests)))}
        self._inputs: dict[str, Input] | None = None
        self._read: dict[str, dict[tuple[str, ...], int] | None] = {}
        self.unchecked: set[Mended] = set()
        """Records that replace a stored row, though not all of the load that rejected them can be read again."""

    def positions(self, held: Collection[Mended]) -> dict[str, Position]:
        """Where the records that are to be loaded come from, by a digest of their keys."""
        keyed = self._by_record(self._keys).items()
        return {_digest(key): self._position(each) for each, keys in keyed if each not in held for key in keys}

    def held(self) -> dict[Mended, str]:
        """The records that must wait, each with the reason."""
        stored = self._survey.stored(self._keys)
        reasons = {each: self._reason(each, keys, stored) for each, keys in self._by_record(stored).items()}
        return {each: reason for each, reason in reasons.items() if reason}

    def _by_record(self, keys: Keys) -> dict[Mended, list[tuple[str, ...]]]:
        found = defaultdict(list)
        for key, place in sorted(keys.placed(), key=lambda each: each[1].line or 0):
            if record := self._record_at(place.file, place.line or 0):
                found[record].append(key)
        return found

    def _position(self, record: Mended) -> Position:
        file = self._files[record.reject.file]
        return Position(file.id, file.digest or record.reject.file, record.key[1])

    def _reason(self, record: Mended, keys: Sequence[tuple[str, ...]], wanted: Keys) -> str | None:
        own = self._position(record)
        replayed = (self._state.positions.get(_digest(key)) for key in keys)
        if any(each and self._is_later(each, own) for each in replayed):
            return OVERTAKEN
        is_latest = self._is_of_latest_load(own.file)
        if self._state.has_other_loads(self._job, since_latest=is_latest):
            return UNSURE
        for file in self._files_from(own.file):
            lines = self._last_lines(file, wanted)
            if lines is None and not is_latest:
                return UNSURE
            if lines is None:
                self.unchecked.add(record)
            elif any(lines.get(key, 0) > (own.line if file == own.file else 0) for key in keys):
                return OVERTAKEN
        return None

    def _is_later(self, other: Position, own: Position) -> bool:
        if other.id == own.id:
            return other.line > own.line
        if self._source.incremental:
            return self._ranks.get(other.file, -1) > self._ranks.get(own.file, -1)
        return load_rank(other.file) > load_rank(own.file)

    def _is_of_latest_load(self, file: str) -> bool:
        """Each run of a job that is not incremental replaces the rejects."""
        if not self._source.incremental:
            return True
        return self._ranks.get(file, -1) >= self._ranks.get(self._loaded.get("latest_from", ""), len(self._digests))

    def _files_from(self, file: str) -> list[str]:
        """This file, and those that were loaded after it."""
        if self._source.incremental:
            return [file, *self._digests[self._ranks.get(file, 0) + 1 :]]
        names = list(self._present())
        later = (each for each in names if load_rank(each) > load_rank(file))
        return names[names.index(file) :] if file in names else [file, *later]

    def _last_lines(self, file: str, wanted: Keys) -> dict[tuple[str, ...], int] | None:
        """The last line of a file that has each key, or None if the file cannot be read again."""
        if file not in self._read:
            self._read[file] = None
            if (input := self._present().get(file)) and input.suffix != ".zip":  # Its lines are those of many files.
                earlier = {name: Type.from_message(type) for name, type in self._loaded.get("columns", ())}
                open = partial(self._source.open, self._job.folders, partial(_only, input.label), earlier)
                try:
                    found = self._survey.loaded(open, among=wanted)
                except BreweryError:
                    return None
                if found.comparable(wanted.types) == wanted.comparable(wanted.types):
                    self._read[file] = dict(sorted((key, place.line or 0) for key, place in found.placed()))
        return self._read[file]

    def _present(self) -> dict[str, Input]:
        """The source's files that are still there, by `Position.file`."""
        if self._inputs is None:
            found: list[Input] = []

            def note(inputs: Sequence[Input]) -> Sequence[Input]:
                found.extend(in_load_order(inputs))
                raise NothingNew

            self._inputs = {}
            if self._source.extract.table != "-":
                with suppress(NothingNew, BreweryError):
                    self._source.open(self._job.folders, note)
            if self._source.incremental:
                with closing(NewFiles(self._job)) as feed:
                    feed.start(self._loaded)
                    self._inputs = {digest: each for each in found if (digest := feed.loaded_digest(each))}
            else:
                self._inputs = {mask(each.label, self._job.secrets): each for each in found if each.stored}
        return self._inputs


def _only(label: str, inputs: Sequence[Input]) -> Sequence[Input]:
    return [each for each in inputs if each.label == label]


def _digest(key: Sequence[str]) -> str:
    return hashlib.sha256(ascii(tuple(key)).encode()).hexdigest()[:16]
