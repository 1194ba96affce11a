"""A job's rows after each step, masked, and bounded in time and in number."""

from __future__ import annotations

import threading
from collections.abc import Collection
from pathlib import Path
from time import monotonic

from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.preview import preview_job
from brewery.coordinator.run.report import Progress, Settings
from brewery.declarations.secrets import MASK, mask, masking_errors
from brewery.errors import OutsideError
from brewery.manifest import LoadOptions, load_job
from brewery.ops.rows.peek import SHOWN_CHARACTERS
from brewery.server.refusals import Busy, NotFound
from brewery.server.schemas import ColumnView, SnapshotView
from brewery.server.workspace import Workspace
from brewery.workflow.history.recorder import secret_params

MAX_AT_ONCE = 2
TIMEOUT_S = 30
ROWS = 10


class Previews:
    def __init__(self, workspace: Workspace, executor: Executor, settings: Settings) -> None:
        self._workspace = workspace
        self._executor = executor
        self._settings = settings
        self._slots = threading.Semaphore(MAX_AT_ONCE)

    def of(self, folder: Path, options: LoadOptions) -> list[SnapshotView]:
        if not self._workspace.holds(folder):
            raise NotFound("the job lies outside the workspace", hint="Use `brewery preview`.")
        if not self._slots.acquire(blocking=False):
            raise Busy("other previews are running", hint="Try again in a moment.")
        try:
            return self._run(folder, options)
        finally:
            self._slots.release()

    def _run(self, folder: Path, options: LoadOptions) -> list[SnapshotView]:
        deadline = monotonic() + TIMEOUT_S

        def watch(_progress: Progress) -> None:
            if monotonic() > deadline:
                raise OutsideError(f"the preview took more than {TIMEOUT_S} s", hint="Use `brewery preview`.")

        # The data may hold a secret that some other step wrote there.
        secrets = {secret for each in self._workspace.describe_all() for secret in each.secrets}
        secrets.update(secret_params(options.params))
        with masking_errors(secrets):
            job = load_job(folder, options)
            secrets.update(job.secrets, secret_params(job.params))
            snapshots = preview_job(job, self._executor, self._settings, ROWS, watch)
        return [
            SnapshotView(
                label=snapshot.label,
                columns=[ColumnView(name=mask(name, secrets), type=kind) for name, kind in snapshot.columns],
                rows=[[value and _masked_cell(value, secrets) for value in row] for row in snapshot.rows],
            )
            for snapshot in snapshots
        ]


def _masked_cell(value: str, secrets: Collection[str]) -> str:
    if len(value) < SHOWN_CHARACTERS:
        return mask(value, secrets)
    # The value was shortened, so it may end with the first part of a secret.
    for start in range(len(value)):
        if any(secret.startswith(value[start:]) for secret in secrets):
            return f"{mask(value[:start], secrets)}{MASK}…"
    return mask(value, secrets) + "…"
