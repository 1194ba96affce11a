"""Refuses the accidental rerun: a job with no `load.mode` that would append the same files a second time.

Each such append leaves a row in the history, with the fingerprints of its files, under digests of its destination and
of the job. A destination loses its rows there when it is found empty or smaller, or when a job replaces it. The table
is made on first use, and nothing else reads it, so the history's format stays the same.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any, TypeVar

from brewery.connectors.base import Destination, Reader
from brewery.declarations.secrets import mask
from brewery.errors import BreweryError, JobError, Place
from brewery.plan.outputs import target_of
from brewery.storage.fingerprints import Fingerprint, digest_of, sampled_digest_of
from brewery.workflow.history.records import history_root

if TYPE_CHECKING:
    from brewery.coordinator.run.report import Report
    from brewery.plan.job import Job
    from brewery.storage.inputs import Input
    from brewery.workflow.history.database import HistoryDatabase
    from brewery.workflow.history.recorder import Recorder

T = TypeVar("T")
_Fingerprints = Mapping[str, Sequence[Any]]
"""The fields of each file's `Fingerprint`, by a digest of its label."""

HASHED_BYTES = 32 << 20
"""How much of a source is read whole, to know it when it is touched or copied again. As much again is sampled."""
_TABLE = """CREATE TABLE IF NOT EXISTS appended_files (
    target TEXT NOT NULL, recipe TEXT NOT NULL, sources TEXT NOT NULL, size_bytes INTEGER NOT NULL
)"""
_FORGET = "DELETE FROM appended_files WHERE target = ?"
_HINT = (
    "Nothing was written. Set `load.mode` to `append` to add the rows again, or to `replace` to keep only this run's. "
    "To load only what is new, set `extract.incremental`."
)


class RerunGuard:
    """A history that cannot be used never stops a run, and so guards nothing."""

    def __init__(self, job: Job, recorder: Recorder | None = None) -> None:
        self._job = job
        self._root = recorder.root if recorder else history_root(job.folders.job)
        self._guarded = [each for each in job.destinations if _appends_unasked(each) and not job.source.incremental]
        self._sources: list[_Fingerprints] = []

    def check(self, readers: Sequence[Reader]) -> None:
        """Call it once the sources are open, the main one first. A database or a pipe cannot show it is unchanged."""
        sources = [reader.inputs or () for reader in readers]
        if not (self._guarded and all(inputs and all(each.container for each in inputs) for inputs in sources)):
            return
        for destination in self._guarded:
            for earlier in self._with_history(partial(self._earlier_runs, destination)) or ():
                if repeated := self._repeated(sources, earlier):
                    message = (
                        f"an earlier run appended this file to {destination.describe()}, and it has not changed since"
                    )
                    raise JobError(message, Place(repeated.label), _HINT)
        self._sources = list(map(self._fingerprints, sources))

    def record(self, report: Report) -> None:
        """Call it once the run has succeeded."""
        from brewery.workflow.history.database import file_of

        if (self._sources or any(map(_replaces, self._job.destinations))) and file_of(self._root).exists():
            self._with_history(partial(self._store, {each.destination for each in report.outputs if not each.rows}))

    def forget(self) -> None:
        """Call it once the run has been undone, so that it may be repeated."""
        for destination in self._guarded:
            self._with_history(partial(self._forget, destination))

    def _forget(self, destination: Destination, history: HistoryDatabase) -> None:
        history.execute(_TABLE)
        history.execute(_FORGET, [self._target(destination)])

    def _repeated(self, sources: Sequence[Sequence[Input]], earlier: Sequence[_Fingerprints]) -> Input | None:
        """A file of the main source that an earlier run read too, if all other sources are as they were then."""
        found = next((each for each in sources[0] if each.size_bytes and self._is_among(each, earlier[0])), None)
        others = zip(sources[1:], earlier[1:], strict=False)
        are_same = (
            len(inputs) == len(known) and all(self._is_among(each, known) for each in inputs)
            for inputs, known in others
        )
        return found if found and all(are_same) else None

    def _is_among(self, input: Input, known: _Fingerprints) -> bool:
        fields = known.get(self._digest(input.label))
        return bool(fields and input.container and Fingerprint(*fields).matches(input.container, input.label))

    def _fingerprints(self, inputs: Sequence[Input]) -> _Fingerprints:
        found, room = {}, HASHED_BYTES
        for each in inputs:
            file = each.container
            assert file
            if file.store.remote:  # An object's stamp is made from its content.
                digest = ""
            elif file.size < room:
                digest, room = digest_of(file, each.label), room - file.size
            else:
                digest = sampled_digest_of(file, HASHED_BYTES // len(inputs))
            found[self._digest(each.label)] = Fingerprint.of(file, digest)
        return found

    def _earlier_runs(self, destination: Destination, history: HistoryDatabase) -> list[list[_Fingerprints]]:
        target, own = self._target(destination), self._recipe()
        history.execute(_TABLE)
        query = "SELECT recipe, sources, size_bytes FROM appended_files WHERE target = ?"
        runs = history.execute(query, [target]).fetchall()
        if runs and (self._size_bytes(destination) < max(size for *_, size in runs) or not self._has_rows(destination)):
            history.execute(_FORGET, [target])
            return []
        return [json.loads(sources) for recipe, sources, _ in runs if recipe == own]

    def _store(self, without_rows: Collection[str], history: HistoryDatabase) -> None:
        if not history.select("SELECT 1 FROM sqlite_master WHERE name = 'appended_files'"):
            return
        for destination in self._job.destinations:
            if _replaces(destination):
                history.execute(_FORGET, [self._target(destination)])
            elif self._sources and destination in self._guarded and destination.describe() not in without_rows:
                run = (
                    self._target(destination),
                    self._recipe(),
                    json.dumps(self._sources),
                    self._size_bytes(destination),
                )
                history.execute("INSERT INTO appended_files VALUES (?, ?, ?, ?)", run)

    def _recipe(self) -> str:
        job = self._job
        return self._digest([job.source, [step for step, _ in job.steps], sorted(job.params.items())])

    def _target(self, destination: Destination) -> str:
        return self._digest(target_of(destination, self._job.folders))

    def _digest(self, value: object) -> str:
        return sha256(mask(ascii(value), self._job.secrets).encode()).hexdigest()[:32]

    def _has_rows(self, destination: Destination) -> bool:
        with suppress(BreweryError):  # A user may be allowed to add rows, but not to see them.
            return destination.has_rows(self._job.folders)
        return True

    def _size_bytes(self, destination: Destination) -> int:
        """Return a file's size, or else 0. A file without rows may have a header, so only size shows it was emptied."""
        from brewery.connectors.files.outputs import probe_output

        connection = getattr(destination, "connection", None)
        with suppress(BreweryError):
            if hasattr(connection, "base_path"):
                file = probe_output(destination.load, self._job.folders, connection).file
                return file.size if file else 0
        return 0

    def _with_history(self, use: Callable[[HistoryDatabase], T]) -> T | None:
        from brewery.workflow.history.database import HistoryDatabase, reporting

        if os.environ.get("BREWERY_HISTORY") != "off":
            with suppress(BreweryError), reporting(self._root), closing(HistoryDatabase(self._root)) as history:
                return use(history)
        return None


def _appends_unasked(destination: Destination) -> bool:
    """One that cannot tell whether it has rows, as from a plugin, is left alone."""
    load, can_tell = destination.load, type(destination).has_rows is not Destination.has_rows
    return load.mode == "append" and "mode" not in load.model_fields_set and can_tell


def _replaces(destination: Destination) -> bool:
    return destination.load.mode == "replace"
