"""A job's first rows, its plan and what it has loaded: masked, and bounded in time and in number."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from brewery.cancellation import time_limit
from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.job import explain_job
from brewery.coordinator.run.preview import Snapshot, preview_until_failure
from brewery.coordinator.run.report import Settings
from brewery.coordinator.state.increments import describe_state
from brewery.declarations.secrets import MASK, mask, masking_errors
from brewery.errors import OutsideError
from brewery.manifest import LoadOptions, load_job
from brewery.ops.rows.peek import SHOWN_CHARACTERS
from brewery.plan.explain import lines_of
from brewery.plan.job import Job
from brewery.server.refusals import Busy, FailedStep, NotFound
from brewery.server.schemas import ColumnView, LoadedView, PlanView, SnapshotView
from brewery.server.workspace import Workspace
from brewery.workflow.history.recorder import masked, secret_params
from brewery.workflow.jobs import explain

MAX_AT_ONCE = 16
MAX_FOR_A_JOB = 3
"""One job whose database is slow must not use up the places of the others."""
TIMEOUT_S = 30
ROWS = 10

T = TypeVar("T")


class Previews:
    def __init__(self, workspace: Workspace, executor: Executor, settings: Settings) -> None:
        self._workspace = workspace
        self._executor = executor
        self._settings = settings
        self._running: list[Path] = []
        self._lock = threading.Lock()

    def of(self, folder: Path, options: LoadOptions) -> list[SnapshotView]:
        return self._inspect(folder, options, self._rows)

    def plan(self, folder: Path, options: LoadOptions) -> PlanView:
        return self._inspect(folder, options, self._plan)

    def loaded(self, folder: Path, options: LoadOptions) -> LoadedView:
        return self._inspect(folder, options, _loaded)

    def _inspect(self, folder: Path, options: LoadOptions, look: Callable[[Job, frozenset[str]], T]) -> T:
        """Load a job, and pass it to `look` with all the secrets to mask."""
        if not self._workspace.holds(folder):
            raise NotFound("the job lies outside the workspace", hint="Use `brewery preview`.")
        too_slow = OutsideError(f"the preview took more than {TIMEOUT_S} s", hint="Use `brewery preview`.")
        with self._place_for(folder), time_limit(TIMEOUT_S, too_slow):
            secrets = self._workspace.secrets(options)  # The data may hold a secret that another job wrote there.
            with masking_errors(secrets):
                job = load_job(folder, options)
                return look(job, secrets.union(job.secrets, secret_params(job.params)))

    @contextmanager
    def _place_for(self, folder: Path) -> Iterator[None]:
        with self._lock:
            if len(self._running) == MAX_AT_ONCE or self._running.count(folder) == MAX_FOR_A_JOB:
                raise Busy("other previews are running", hint="Try again in a moment.")
            self._running.append(folder)
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(folder)

    def _rows(self, job: Job, secrets: frozenset[str]) -> list[SnapshotView]:
        snapshots, error = preview_until_failure(job, self._executor, self._settings, ROWS)
        views = [_masked_snapshot(snapshot, secrets) for snapshot in snapshots]
        if error:
            raise FailedStep(mask(explain(error), secrets), [view.model_dump() for view in views]) if views else error
        return views

    def _plan(self, job: Job, secrets: frozenset[str]) -> PlanView:
        return PlanView(lines=masked(list(lines_of(explain_job(job, self._executor, self._settings))), secrets))


def _loaded(job: Job, secrets: frozenset[str]) -> LoadedView:
    return LoadedView(**masked({**describe_state(job), "destination": job.destinations[-1].describe()}, secrets))


def _masked_snapshot(snapshot: Snapshot, secrets: Collection[str]) -> SnapshotView:
    return SnapshotView(
        label=snapshot.label,
        columns=[ColumnView(name=mask(name, secrets), type=kind) for name, kind in snapshot.columns],
        rows=[[value and _masked_cell(value, secrets) for value in row] for row in snapshot.rows],
    )


def _masked_cell(value: str, secrets: Collection[str]) -> str:
    if len(value) > SHOWN_CHARACTERS:  # It was cut, so it may end with the first part of a secret.
        for start in range(SHOWN_CHARACTERS):
            if any(secret.startswith(value[start:SHOWN_CHARACTERS]) for secret in secrets):
                return f"{mask(value[:start], secrets)}{MASK}…"
    return mask(value, secrets)
