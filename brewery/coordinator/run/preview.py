"""A job's first rows after each step, found by running it with a capture after each step and no destination."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

from pydantic import InstanceOf

from brewery.cancellation import cancellable
from brewery.connectors.files.source import FileSource
from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.increment import OpenSource
from brewery.coordinator.run.job import NO_FILE_YET, on_next_files, reaches_state, run_dry, run_job
from brewery.coordinator.run.report import Settings, Watcher
from brewery.declarations.secrets import mask
from brewery.errors import BreweryError
from brewery.ops.rows.peek import Peek
from brewery.ops.work import Emitted
from brewery.plan.job import Job, PlacedStep, Rejects
from brewery.plan.nodes import LimitNode, ScanNode
from brewery.plan.table import Table
from brewery.schema import title
from brewery.steps.base import Step

_SMALL_BYTES = 64 << 20
_FIRST_ROWS = 10_000
"""A preview reads all of a bare source that is small, and this much of any other."""


@dataclass
class Snapshot:
    label: str
    wanted: int
    columns: list[tuple[str, str]] = field(default_factory=list)
    """Each name and type."""
    rows: list[list[str | None]] = field(default_factory=list)
    """As text; long values are cut short."""
    notes: list[str] = field(default_factory=list)
    """For the preview of a bare source: what was detected."""


class PreviewResult(NamedTuple):
    snapshots: list[Snapshot]
    error: BreweryError | None
    """Why the steps after the last snapshot have none."""


def preview_job(
    job: Job, executor: Executor, settings: Settings, rows: int = 5, watcher: Watcher | None = None
) -> list[Snapshot]:
    """The rows are those that a run would give, so a step that needs all rows reads them all. Nothing is written."""
    snapshots = [Snapshot(label, rows) for label in ("source", *_labels(job))]
    steps = [PlacedStep(_Capture(snapshot=snapshots[0], is_last=not job.steps))]
    for placed, snapshot in zip(job.steps, snapshots[1:], strict=True):
        steps += [placed, PlacedStep(_Capture(snapshot=snapshot, is_last=snapshot is snapshots[-1]))]
    capturing = without_outputs(replace(job, steps=steps))

    def attempt(open: OpenSource | None) -> list[Snapshot]:
        with suppress(_EnoughRows), cancellable():
            run_dry(executor, settings, capturing, open, watcher)
        return snapshots

    if job.source.incremental != "files":
        return attempt(None)
    waiting = Snapshot(f"source {mask(job.source.describe(), job.secrets)}: {NO_FILE_YET}", rows)
    return on_next_files(job, attempt, reads_state=reaches_state(job)) or [waiting]


def preview_until_failure(job: Job, executor: Executor, settings: Settings, rows: int = 5) -> PreviewResult:
    """If a step fails, preview the steps before it. A pipe cannot be read again for that."""
    first: BreweryError | None = None
    count, labels = len(job.steps), _labels(job)
    while True:
        try:
            return PreviewResult(preview_job(replace(job, steps=job.steps[:count]), executor, settings, rows), first)
        except BreweryError as error:
            first = first or error
            if error.place.step not in labels[:count] or _is_piped(job):
                return PreviewResult([], first)
            count = labels.index(error.place.step)


def preview_source(job: Job, executor: Executor, settings: Settings, rows: int = 5) -> Snapshot:
    """The first rows of a job's source, with the types that `copy` would give them."""
    from brewery.steps.inferred import InferTypes

    snapshot = Snapshot("source", rows)
    steps = [_Head(), InferTypes(source=job.source), _Capture(snapshot=snapshot, is_last=False)]
    job = replace(job, steps=list(map(PlacedStep, steps)), destination=None, rejects=Rejects(table=os.devnull))
    report = run_job(job, executor, settings)
    snapshot.notes = [note for note in report.notes if not note.startswith("inferred ")]
    if report.rows_rejected:
        snapshot.notes.append(f"damaged rows are left out, and would stop a copy: {report.rows_rejected:,}")
    return snapshot


def without_outputs(job: Job) -> Job:
    return replace(job, destination=None, rejects=job.rejects and Rejects(table=os.devnull))


def _labels(job: Job) -> list[str]:
    numbers = accumulate(int(step.is_numbered) for step, _ in job.steps)
    return [place.step or f"{number} ({step.op})" for number, (step, place) in zip(numbers, job.steps, strict=True)]


def _is_piped(job: Job) -> bool:
    if not isinstance(job.source, FileSource):
        return False
    table = job.source.extract.table
    return table == "-" or table.startswith("/dev/") or job.folders.resolve(table).is_fifo()


class _Head(Step):
    op = "preview"

    def plan(self, table: Table) -> Table:
        assert isinstance(table.node, ScanNode)
        if (table.node.reader.size_bytes or math.inf) <= _SMALL_BYTES:
            return table
        if any(column.is_uncast and column.from_cells for column in table.schema.values()):
            table.note(f"only the first {_FIRST_ROWS:,} rows were read; `describe` proves the types on all")
        return table.add(LimitNode, rows=_FIRST_ROWS)


class _EnoughRows(Exception):
    pass


class _Capture(Step):
    op = "preview"
    is_numbered = False

    snapshot: InstanceOf[Snapshot]
    is_last: bool

    def plan(self, table: Table) -> Table:
        table.context.guesses.may_guess = False  # A preview stops too early to prove a guess.
        snapshot = self.snapshot
        snapshot.rows = []
        snapshot.columns = [(title(name), str(column.type)) for name, column in table.schema.items()]

        def receive(output: Emitted) -> None:
            snapshot.rows += Peek.read(output)[: snapshot.wanted - len(snapshot.rows)]
            if self.is_last and len(snapshot.rows) == snapshot.wanted:
                raise _EnoughRows

        return table.then(Peek(snapshot.wanted), receiver=receive)
