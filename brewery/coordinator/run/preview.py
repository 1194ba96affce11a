"""A job's first rows after each step, found by running it with a capture after each step and no destination."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic import InstanceOf

from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings, Watcher
from brewery.ops.rows.peek import Peek
from brewery.ops.work import Emitted
from brewery.plan.job import Job, PlacedStep, Rejects
from brewery.plan.table import Table
from brewery.schema import title
from brewery.steps.base import Step


@dataclass
class Snapshot:
    label: str
    wanted: int
    columns: list[tuple[str, str]] = field(default_factory=list)
    """Each name and type."""
    rows: list[list[str | None]] = field(default_factory=list)
    """As text; long values are cut short."""


def preview_job(
    job: Job, executor: Executor, settings: Settings, rows: int = 5, watcher: Watcher | None = None
) -> list[Snapshot]:
    """The rows are those that a run would give, so a step that needs all rows reads them all. Nothing is written."""
    labels = ["source", *(f"{number} ({step.op})" for number, (step, _) in enumerate(job.steps, 1))]
    snapshots = [Snapshot(label, rows) for label in labels]
    steps = [PlacedStep(_Capture(snapshot=snapshots[0], is_last=not job.steps))]
    for placed, snapshot in zip(job.steps, snapshots[1:], strict=True):
        steps += [placed, PlacedStep(_Capture(snapshot=snapshot, is_last=snapshot is snapshots[-1]))]
    rejects = job.rejects and Rejects(table=os.devnull)
    with suppress(_EnoughRows):
        run_job(replace(job, steps=steps, destination=None, rejects=rejects), executor, settings, watcher)
    return snapshots


class _EnoughRows(Exception):
    pass


class _Capture(Step):
    op = "preview"
    is_numbered = False

    snapshot: InstanceOf[Snapshot]
    is_last: bool

    def plan(self, table: Table) -> Table:
        snapshot = self.snapshot
        snapshot.columns = [(title(name), str(column.type)) for name, column in table.schema.items()]

        def receive(output: Emitted) -> None:
            snapshot.rows += Peek.read(output)[: snapshot.wanted - len(snapshot.rows)]
            if self.is_last and len(snapshot.rows) == snapshot.wanted:
                raise _EnoughRows

        return table.then(Peek(snapshot.wanted), receiver=receive)
