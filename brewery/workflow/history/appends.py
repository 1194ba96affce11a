"""Refuses the accidental rerun: a job with no `load.mode` that would append the same files a second time.

Each such append leaves marks in the history, under a digest of its destination. A mark is a digest of the job, its
other sources and one file of its main source. A destination loses its marks when it is found empty or smaller, or when
a job replaces it. The table of marks is made on first use, and nothing else reads it, so the format stays the same.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, TypeVar

from brewery.connectors.base import Destination, Reader
from brewery.declarations.secrets import mask
from brewery.errors import BreweryError, JobError, Place
from brewery.plan.outputs import target_of

if TYPE_CHECKING:
    from brewery.coordinator.run.report import Report
    from brewery.plan.job import Job
    from brewery.storage.inputs import Input
    from brewery.workflow.history.database import HistoryDatabase
    from brewery.workflow.history.recorder import Recorder

T = TypeVar("T")

HASHED_BYTES = 32 << 20
"""How much of a source is known by its content, and so even when it is touched or copied again."""
_TABLE = """CREATE TABLE IF NOT EXISTS appends (
    target BLOB NOT NULL, mark BLOB NOT NULL, size_bytes INTEGER NOT NULL, PRIMARY KEY (target, mark)
) WITHOUT ROWID"""
_FORGET = "DELETE FROM appends WHERE target = ?"
_HINT = (
    "Nothing was written. Set `load.mode` to `append` to add the rows again, or to `replace` to keep only this run's. "
    "To load only what is new, set `extract.incremental`."
)


class RerunGuard:
    """A history that cannot be used never stops a run, and so guards nothing."""

    def __init__(self, job: Job, recorder: Recorder) -> None:
        self._job = job
        self._recorder = recorder
        self._guarded = [each for each in job.destinations if _appends_unasked(each) and not job.source.incremental]
        self._marks: dict[bytes, str] = {}
        """The name of the file for which each stands."""

    def check(self, readers: Sequence[Reader]) -> None:
        """Call it once the sources are open, the main one first."""
        self._marks = self._marks_of(readers) if self._guarded else {}
        for destination in self._guarded:
            known = self._with_history(partial(self._known, destination)) or ()
            if label := next((label for mark, label in self._marks.items() if mark in known), None):
                message = f"an earlier run appended this file to {destination.describe()}, and it has not changed since"
                raise JobError(message, Place(label), _HINT)

    def record(self, report: Report) -> None:
        """Call it once the run has succeeded."""
        if self._marks or any(each.load.mode == "replace" for each in self._job.destinations):
            self._with_history(partial(self._store, {each.destination for each in report.outputs if not each.rows}))

    def _known(self, destination: Destination, history: HistoryDatabase) -> Collection[bytes]:
        target = self._target(destination)
        history.execute(_TABLE)
        sizes = dict(history.execute("SELECT mark, size_bytes FROM appends WHERE target = ?", [target]))
        if sizes and (self._size_bytes(destination) < max(sizes.values()) or not self._has_rows(destination)):
            history.execute(_FORGET, [target])
            return ()
        return sizes

    def _store(self, without_rows: Collection[str], history: HistoryDatabase) -> None:
        if not history.select("SELECT 1 FROM sqlite_master WHERE name = 'appends'"):
            return
        for destination in self._job.destinations:
            if destination.load.mode == "replace":
                history.execute(_FORGET, [self._target(destination)])
            elif self._marks and destination in self._guarded and destination.describe() not in without_rows:
                target, size_bytes = self._target(destination), self._size_bytes(destination)
                with history.transaction():
                    for mark in self._marks:
                        history.execute("REPLACE INTO appends VALUES (?, ?, ?)", [target, mark, size_bytes])

    def _marks_of(self, readers: Sequence[Reader]) -> dict[bytes, str]:
        """There are none if a source, such as a database or a pipe, cannot show that it is unchanged."""
        main, *others = (list(_fingerprints(reader.inputs or ())) for reader in readers)
        if not all(others):
            return {}
        job, sides = self._job, [dict(each) for each in others]
        work = self._digest([job.source, [step for step, _ in job.steps], sorted(job.params.items()), sides])
        return {sha256(work + ascii(each).encode()).digest()[:16]: each[0] for each in main}

    def _target(self, destination: Destination) -> bytes:
        return self._digest(target_of(destination, self._job.folders))

    def _digest(self, value: object) -> bytes:
        return sha256(mask(ascii(value), self._job.secrets).encode()).digest()[:16]

    def _has_rows(self, destination: Destination) -> bool:
        with suppress(BreweryError):  # A user may be allowed to add rows, but not to see them.
            return destination.has_rows(self._job.folders)
        return True

    def _size_bytes(self, destination: Destination) -> int:
        """That of a file, or else 0. A file without rows may still have a header, so only this shows it was emptied."""
        from brewery.connectors.files.outputs import probe_output

        connection = getattr(destination, "connection", None)
        with suppress(BreweryError):
            if hasattr(connection, "base_path"):
                file = probe_output(destination.load, self._job.folders, connection).file
                return file.size if file else 0
        return 0

    def _with_history(self, use: Callable[[HistoryDatabase], T]) -> T | None:
        from brewery.workflow.history.database import HistoryDatabase, reporting

        root = self._recorder.root
        if self._recorder.id is not None:
            with suppress(BreweryError), reporting(root), closing(HistoryDatabase(root)) as history:
                return use(history)
        return None


def _appends_unasked(destination: Destination) -> bool:
    """One that cannot tell whether it has rows, as from a plugin, is left alone."""
    load, can_tell = destination.load, type(destination).has_rows is not Destination.has_rows
    return load.mode == "append" and "mode" not in load.model_fields_set and can_tell


def _fingerprints(inputs: Sequence[Input]) -> Iterator[tuple[str, object]]:
    """Each file's name with its version, and then with a digest of its content if that is cheap."""
    room = HASHED_BYTES
    for each in inputs:
        if each.version and each.size_bytes:
            yield each.label, each.version
        if each.size_bytes and each.size_bytes < room and not (each.file and each.file.store.remote):
            content = each.head(each.file.size + 1 if each.file else room)
            if len(content) < room:
                yield each.label, sha256(content).digest()
            room -= len(content)
