"""Begins the run of a job outside any workflow, and gives it a time and an id."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from brewery.errors import BreweryError, OutsideError
from brewery.manifest import load_job
from brewery.manifest.options import LoadOptions, RunStamp
from brewery.workflow.history.recorder import Recorder
from brewery.workflow.history.records import RunRecord, history_root
from brewery.workflow.jobs import explain, recording_refusal

if TYPE_CHECKING:
    from brewery.plan.job import Job


def begin_job(folder: Path, options: LoadOptions, *, resume: bool) -> tuple[Job, Recorder]:
    """Load a job and record its run as begun. The caller must finish the recorder."""
    from brewery.manifest.loader import JobLoader

    earlier = _unfinished_run(folder, options) if resume else None
    options = replace(options, run=earlier.stamp if earlier else RunStamp(datetime.now(UTC)))
    with recording_refusal("job", folder):
        loader = JobLoader(folder, options)
        job = loader.load()
    origin = (earlier.origin or earlier.id) if earlier else None
    recorder = Recorder("job", job.name, job.folders.job, options, job.secrets, origin=origin)
    if loader.uses_run_id:  # Only now is there an id. Other jobs do not wait for the history to give it.
        try:
            job = load_job(folder, replace(options, run=recorder.stamp()))
        except BreweryError as error:
            recorder.finish("invalid", explain(error))
            raise
    return job, recorder


def _unfinished_run(folder: Path, options: LoadOptions) -> RunRecord | None:
    """The job's last run, if that was stopped and had the same values."""
    from brewery.workflow.history.reader import History

    with suppress(OutsideError):  # A history that cannot be read never stops a job.
        for run in History(history_root(folder)).runs(folder.resolve(), limit=1):
            if run.state in ("interrupted", "cancelled", "failed") and run.had(options.env, options.params):
                return run
    return None
