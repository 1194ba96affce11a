"""Where a job's rejects file lies."""

from __future__ import annotations

from brewery.connectors.base import Folders, Load
from brewery.connectors.files.outputs import Output, output_for, probe_output
from brewery.connectors.files.paths import Base, borrowed_base
from brewery.errors import JobError, Place
from brewery.plan.job import Job
from brewery.storage.existing import Existing


def rejects_output(job: Job, *, append: bool) -> Output:
    return output_for(*_place(job, append=append))


def existing_rejects(job: Job) -> Existing:
    existing = probe_output(*_place(job, append=False))
    if not existing.file:
        raise JobError("these rejects are not kept in a file, so they cannot be read again", Place(existing.label))
    return existing


def _place(job: Job, *, append: bool) -> tuple[Load, Folders, Base]:
    assert job.rejects
    load = Load(table=job.rejects.table, mode="append" if append else "replace")
    return load, job.folders, borrowed_base(job.rejects.table, job.destination, job.source)
