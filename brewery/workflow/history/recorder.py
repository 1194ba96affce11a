"""Writes one run to the history as it goes, with secrets masked.

A thread of its own does the writing, and even imports SQLite, so that this overlaps with the start of the brewers.
A history that cannot be written never stops a run.
"""

from __future__ import annotations

import json
import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from queue import Empty, SimpleQueue
from time import time
from typing import TYPE_CHECKING, Any, Literal

from brewery.declarations.secrets import MASK, mask
from brewery.errors import NOWHERE, BreweryError, OutsideError
from brewery.manifest.document import node_of
from brewery.manifest.options import LoadOptions, RunStamp
from brewery.manifest.placeholders import SECRET_NAME
from brewery.manifest.scope import credentials_in
from brewery.workflow.history.records import COMMAND_LINE, RunRecord, State, StepRecord, history_root

if TYPE_CHECKING:
    from brewery.workflow.history.database import HistoryDatabase

MAX_RESULT_CHARACTERS = 2_000_000
_TOTALS = ("rows_read", "rows_written", "rows_rejected", "bytes_written")
_POLL_S = 0.25

_Change = tuple[Literal["steps", "logs", "runs"], Mapping[str, Any]]


class AlreadyRunning(BreweryError):
    """The one `problem` of a recorder that keeps its run from starting."""

    def __init__(self, run: str, starter: str = "another command") -> None:
        message = f"{run} of this workflow, which {starter} started, has not ended"
        super().__init__(message, hint="Nothing was run. Wait for that run to end, or cancel it.")


class Recorder:
    """Its methods may be called from any thread. `finish` must be the last."""

    def __init__(
        self,
        kind: Literal["job", "workflow"],
        name: str,
        path: Path,
        options: LoadOptions,
        secrets: Iterable[str] = (),
        *,
        trigger: str = "manual",
        batch: str | None = None,
        resumes: int | None = None,
        origin: int | None = None,
        reused: Iterable[StepRecord] = (),
    ) -> None:
        """`reused` are the steps that this run takes over from the one that it resumes."""
        self.cancelled = threading.Event()
        """Set when any process asks the history to cancel this run. The run itself may set it too."""
        self.problem: BreweryError | None = None
        """Why the run is not recorded in full."""
        self.has_published = False
        """Whether a job of this run has succeeded, or has left rows behind."""
        self.secrets = frozenset[str]()
        self._lock = threading.Lock()
        self._totals = Counter[str]()
        self._changes = SimpleQueue[_Change]()
        self._id: int | None = None
        self._begun, self._ended = threading.Event(), threading.Event()
        self.root = history_root(path if kind == "job" else path.parent)
        self.hide([*secrets, *secret_params(options.params)])
        name, params = self.masked(name), self.masked(options.params)
        self._run = RunRecord(
            kind, name, self.relative(path), trigger, params, options.env, batch, resumes, started_at=time()
        )
        self._time = options.run.time if options.run else datetime.now(UTC)
        self._run = self._run._replace(run_time=self._time.isoformat(), origin=origin)
        self._reused = reused
        self._turn = ExitStack()
        if os.environ.get("BREWERY_HISTORY") == "off":
            if kind == "workflow":
                self._take_unrecorded_turn()
            self._stop()
        else:
            threading.Thread(target=self._serve, name="brewery-history", daemon=True).start()

    @property
    def id(self) -> int | None:
        """The run's number, which this waits for; None if it is not recorded."""
        self._begun.wait()
        return self._id

    def stamp(self) -> RunStamp:
        """The run's time and id, which this waits for. A run that is not recorded gets a random id."""
        return RunStamp(self._time, str(self._run.origin or self.id or f"x{os.urandom(6).hex()}"))

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def hide(self, secrets: Iterable[str]) -> None:
        # Logs are masked a line at a time, so each line of a secret counts as a secret too.
        found = {part for secret in secrets for part in (secret, *re.findall(r"\S[^\r\n]{2,}\S", secret))}
        with self._lock:
            self.secrets |= found

    def masked(self, value: Any) -> Any:
        return masked(value, self.secrets)

    def save(self, step: StepRecord) -> StepRecord:
        """Store a step's present state, and return it as stored."""
        step = self.as_stored(step)
        self._send("steps", step._asdict())
        return step

    def as_stored(self, step: StepRecord) -> StepRecord:
        result = {
            name: self.masked(value)
            for name, value in step.result.items()
            if len(json.dumps(value, default=str)) <= MAX_RESULT_CHARACTERS
        }
        changed = [name for name, value in step.result.items() if name not in result or result[name] != value]
        shown = {name: self.masked(getattr(step, name)) for name in ("item", "params", "error", "progress", "rejects")}
        return step._replace(**shown, result=result, withheld=sorted({*step.withheld, *changed}))

    def log(self, step: str, attempt: int, text: str) -> None:
        self._send("logs", {"step": step, "attempt": attempt, "at": time(), "text": self.masked(text)})

    def count(self, result: Mapping[str, Any]) -> None:
        """Add a job's result to the run's totals."""
        with self._lock:
            self.has_published = True
            self._totals.update({name: result[name] for name in _TOTALS})

    def finish(self, state: State, error: str | None = None) -> RunRecord:
        """Wait until all is stored, and return the run."""
        ending: dict[str, Any] = {"state": state, "ended_at": time(), "error": self.masked(error), **self._totals}
        ending["params"] = self.masked(self._run.params)  # A parameter may have turned out to be a password.
        self._send("runs", ending)
        self._ended.wait()
        with suppress(OSError):
            self._turn.close()
        return self._run._replace(id=self._id, **ending)

    def _send(self, table: Literal["steps", "logs", "runs"], row: Mapping[str, Any]) -> None:
        if not self._ended.is_set():
            self._changes.put((table, row))

    def _take_unrecorded_turn(self) -> None:
        from brewery.workflow.history.database import HistoryDatabase, file_of, reporting
        from brewery.workflow.history.unrecorded import unrecorded_turn

        try:
            with suppress(OutsideError), reporting(self.root):  # As ever, a folder that is read-only stops no run.
                if not self._turn.enter_context(unrecorded_turn(self.root, self._run)):
                    raise AlreadyRunning("a run")
                if file_of(self.root).exists():
                    with closing(HistoryDatabase(self.root)) as database:
                        database.mark_dead_runs()
                        with database.transaction():
                            self._refuse_overlap(database)
        except AlreadyRunning as error:
            self.problem = error
            self._turn.close()

    def _stop(self) -> None:
        self._begun.set()
        self._ended.set()

    # All that follows runs in the recorder's thread.

    def _serve(self) -> None:
        with ExitStack() as cleanup:  # Closing syncs the file, which nobody needs to wait for.
            try:
                from brewery.workflow.history.database import HistoryDatabase, reporting

                with reporting(self.root), ExitStack() as lock:
                    database = cleanup.enter_context(closing(HistoryDatabase(self.root)))
                    self._follow(database, self._begin(database, lock))
            except BreweryError as error:
                self.problem = error
            finally:
                self._stop()

    def _begin(self, database: HistoryDatabase, lock: ExitStack) -> int:
        from brewery.workflow.history.unrecorded import has_unrecorded_twin

        database.mark_dead_runs()
        with database.transaction():
            if self._run.kind == "workflow" and self._run.trigger in COMMAND_LINE:
                self._refuse_overlap(database)
                if has_unrecorded_twin(self.root, self._run):
                    raise AlreadyRunning("a run")
            run = database.insert("runs", self._run._asdict())
            lock.enter_context(database.alive(run))
            for step in self._reused:  # Now, so that this run can be resumed even if it ends before it gets to them.
                database.insert("steps", {"run": run, **step._replace(reused=True)._asdict()})
        self._id = run
        self._begun.set()
        database.prune(self._run.path)
        return run

    def _refuse_overlap(self, database: HistoryDatabase) -> None:
        """Let commands run a workflow side by side only with different values, and never beside a server.

        A server's run waits for all earlier ones, and so needs no such check.
        """
        from brewery.workflow.history.database import storable

        query = "SELECT id, trigger, params, env FROM runs WHERE path = ? AND state = 'running' ORDER BY id"
        for other in database.select(query, storable(self._run.path)):
            is_served = other["trigger"] not in COMMAND_LINE
            if is_served or (other["params"], other["env"]) == (self._run.params, self._run.env):
                raise AlreadyRunning(f"run {other['id']}", "the server" if is_served else "another command")

    def _follow(self, database: HistoryDatabase, run: int) -> None:
        from sqlite3 import OperationalError

        changes: list[_Change] = []
        while True:
            with suppress(Empty):
                changes.append(self._changes.get(timeout=_POLL_S))
            changes += [self._changes.get() for _ in range(self._changes.qsize())]
            is_over = any(table == "runs" for table, _ in changes)
            try:
                if changes:
                    _write(database, run, changes)
                    changes = []
                if is_over:
                    return
                if database.select("SELECT 1 FROM runs WHERE id = ? AND cancel_requested", run):
                    self.cancelled.set()
            except OperationalError:  # A lock or a full disk may pass, so the changes are kept until the end.
                if is_over:
                    raise


def _write(database: HistoryDatabase, run: int, changes: Sequence[_Change]) -> None:
    with database.transaction():
        for table, row in changes:
            if table == "runs":
                database.update_run(run, row)
                database.close_steps(run)
            else:
                database.insert(table, {"run": run, **row}, replace=True)


def secret_params(params: Mapping[str, Any]) -> list[str]:
    """The values of parameters with names such as `password`, and any passwords inside the other values."""
    given = {name: value for name, value in params.items() if not isinstance(value, bool | None)}
    named = [str(value) for name, value in given.items() if re.search(SECRET_NAME, name)]
    return named + [found for value in given.values() for found in credentials_in(node_of(value, NOWHERE))]


def masked(value: Any, secrets: frozenset[str]) -> Any:
    if not secrets or value is None:
        return value
    if isinstance(value, str):
        return mask(value, secrets)
    if isinstance(value, Mapping):
        return {key: masked(each, secrets) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [masked(each, secrets) for each in value]
    return MASK if str(value) in secrets else value
