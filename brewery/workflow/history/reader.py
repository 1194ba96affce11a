"""The history as other processes see it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from brewery.workflow.history.database import HistoryDatabase, file_of, reporting, storable
from brewery.workflow.history.records import APPENDED, TOP, LogLine, RunRecord, State, StepRecord
from brewery.workflow.history.unrecorded import has_unrecorded_run

_RUNS = f"SELECT {', '.join(RunRecord._fields)} FROM runs"
_ALL = -1


class History:
    """The runs under one `history_root`. Each call opens its own connection, so threads may share this."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def runs(
        self,
        path: Path | None = None,
        *,
        state: State | None = None,
        batch: str | None = None,
        resumes: int | None = None,
        before: int | None = None,
        since: float | None = None,
        until: float | None = None,
        limit: int = 50,
    ) -> list[RunRecord]:
        """Newest first. `path` is a job's folder or a workflow's file, and `before` is the last id of a page."""
        wanted = {
            "path = ?": path and self._relative(path),
            "state = ?": state,
            "batch = ?": batch,
            "resumes = ?": resumes,
            "id < ?": before,
            "started_at >= ?": since,
            "started_at < ?": until,
        }
        tests = {test: value for test, value in wanted.items() if value is not None}
        query = f"{_RUNS} WHERE {' AND '.join(tests) or 1} ORDER BY id DESC LIMIT ?"
        return [RunRecord(**row) for row in self._select(query, *tests.values(), limit)]

    def has_unrecorded_run(self, workflow: Path) -> bool:
        """Whether a command is running it with the history off."""
        with reporting(self.root):
            return has_unrecorded_run(self.root, os.path.relpath(workflow.parent.resolve() / workflow.name, self.root))

    def run(self, run: int) -> RunRecord | None:
        return next((RunRecord(**row) for row in self._select(f"{_RUNS} WHERE id = ?", run)), None)

    def last_of_a_batch(self) -> RunRecord | None:
        """The newest workflow run that was started by running the whole project, other than from a workflow's step."""
        rows = self._select(f"{_RUNS} WHERE batch IS NOT NULL AND trigger != 'project' ORDER BY id DESC LIMIT 1")
        return RunRecord(**rows[0]) if rows else None

    def steps(
        self,
        run: int,
        parent: str | None = TOP,
        *,
        state: State | None = None,
        item: str | None = None,
        limit: int = _ALL,
        offset: int = 0,
    ) -> list[StepRecord]:
        """The steps or instances under one parent, or with None all of them, in order. `item` is part of a label."""
        wanted = {"run = ?": run, "parent = ?": parent, "state = ?": state, "instr(lower(item), lower(?))": item}
        tests = {test: value for test, value in wanted.items() if value is not None}
        order = "ORDER BY parent, position LIMIT ? OFFSET ?"
        return self._steps(f"{' AND '.join(tests)} {order}", *tests.values(), limit, offset)

    def step(self, run: int, key: str) -> StepRecord | None:
        return next(iter(self._steps("run = ? AND key = ?", run, key)), None)

    def has_loaded(self, run: int) -> bool:
        """Whether rows that a run has loaded may still be there. A called project may have loaded some, and failed."""
        steps = self.steps(run, None)
        undone = sum((step.kind, step.state) == ("undo", "succeeded") for step in steps)
        loads = sum(
            step.state == "succeeded" or bool(step.result.get(APPENDED))
            if step.kind == "job"
            else step.kind == "project" and bool(step.started_at)
            for step in steps
        )
        return loads > undone

    def grid(self, runs: list[int]) -> dict[int, dict[str, State]]:
        """For each of these runs, the state of each top step by its key."""
        query = f"SELECT run, key, state FROM steps WHERE run IN ({', '.join('?' * len(runs))}) AND parent = ?"
        states: dict[int, dict[str, State]] = {run: {} for run in runs}
        for row in self._select(f"{query} ORDER BY run, position", *runs, TOP):
            states[row["run"]][row["key"]] = row["state"]
        return states

    def tally(self, run: int, parent: str) -> dict[State, int]:
        """How many instances of a mapped step are in each state."""
        query = "SELECT state, count(*) AS count FROM steps WHERE run = ? AND parent = ? GROUP BY state"
        return {row["state"]: row["count"] for row in self._select(query, run, parent)}

    def logs(self, run: int, step: str | None = None, *, after: int = 0, limit: int = _ALL) -> list[LogLine]:
        """Oldest first. To follow a log, pass the last line's id as `after`."""
        test, arguments = ("", []) if step is None else ("AND step = ?", [step])
        query = f"SELECT {', '.join(LogLine._fields)} FROM logs WHERE run = ? {test} AND id > ? ORDER BY id LIMIT ?"
        return [LogLine(**row) for row in self._select(query, run, *arguments, after, limit)]

    def cancel(self, run: int) -> bool:
        """Ask a run to stop, whichever process it is in. Returns whether it was running."""
        with self._open() as database:
            change = "UPDATE runs SET cancel_requested = 1 WHERE id = ? AND state = 'running'"
            return database.execute(change, [run]).rowcount > 0

    def cancelling(self) -> set[int]:
        """The runs that have been asked to stop, and have not yet."""
        return {row["id"] for row in self._select("SELECT id FROM runs WHERE state = 'running' AND cancel_requested")}

    def claim(self, workflow: Path, due: float) -> bool:
        """Claim the run scheduled for `due`. Only the first claim succeeds, and none for an earlier time after it."""
        with self._open() as database:
            database.execute("PRAGMA synchronous = FULL")
            change = (
                "INSERT INTO schedules VALUES (:path, :due) ON CONFLICT (path) DO UPDATE SET last_due = :due "
                "WHERE last_due < :due"
            )
            return database.execute(change, {"path": self._relative(workflow), "due": due}).rowcount > 0

    def last_claim(self, workflow: Path) -> float | None:
        rows = self._select("SELECT last_due FROM schedules WHERE path = ?", self._relative(workflow))
        return rows[0]["last_due"] if rows else None

    def _relative(self, path: Path) -> str:
        return storable(os.path.relpath(path.parent.resolve() / path.name, self.root))

    def _steps(self, tests: str, *arguments: Any) -> list[StepRecord]:
        query = f"SELECT {', '.join(StepRecord._fields)} FROM steps WHERE {tests}"
        return [StepRecord(**row) for row in self._select(query, *arguments)]

    def _select(self, query: str, *arguments: Any) -> list[dict[str, Any]]:
        with reporting(self.root):  # Another user's history cannot be read, and must not pass for an empty one.
            try:
                file_of(self.root).stat()
            except (FileNotFoundError, NotADirectoryError):
                return []
        with self._open() as database:
            return database.select(query, *arguments)

    @contextmanager
    def _open(self) -> Iterator[HistoryDatabase]:
        with reporting(self.root), closing(HistoryDatabase(self.root)) as database:
            database.mark_dead_runs()
            yield database
