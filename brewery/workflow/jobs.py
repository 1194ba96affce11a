"""Runs a job, alone or as a step of a workflow, and records it in the history."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from time import monotonic, time
from typing import TYPE_CHECKING, Literal

from brewery.cancellation import cancellable
from brewery.coordinator.run.report import RESUME_NOTE, Progress, Report, Settings, Watcher
from brewery.errors import BreweryError, PipeClosed
from brewery.manifest.options import LoadOptions
from brewery.manifest.project import is_job
from brewery.workflow.history.recorder import Recorder, secret_params
from brewery.workflow.history.records import State, StepRecord

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor
    from brewery.plan.job import Job

SHOWN_REJECTS = 20
_PROGRESS_EVERY_S = 0.5
_REJECTS_BYTES = 1 << 16


class Cancelled(BreweryError):
    def __init__(self) -> None:
        super().__init__("the run was cancelled")


class PartlyDone(BreweryError):
    """A step failed after an effect that another attempt would repeat, so it is not retried."""


@contextmanager
def until_cancelled(cancelled: threading.Event) -> Iterator[None]:
    """Once the event is set, whatever the block waits for is stopped, and `Cancelled` is raised."""
    try:
        with cancellable(cancelled.is_set):
            yield
    except KeyboardInterrupt as interrupt:
        if not cancelled.is_set():
            raise
        error = Cancelled()
        error.__notes__ = getattr(interrupt, "__notes__", [])
        raise error from None


def state_after(error: BaseException) -> State:
    if isinstance(error, Cancelled | PipeClosed):
        return "cancelled"
    return "failed" if isinstance(error, Exception) else "interrupted"


def has_left_rows(error: BaseException) -> bool:
    """Whether readers can see rows of a job that failed. Its error then has a note that says so."""
    return any(note != RESUME_NOTE for note in getattr(error, "__notes__", ()))


def explain(error: BaseException) -> str:
    text = str(error) if isinstance(error, BreweryError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, KeyboardInterrupt):
        text = "the process that ran it was stopped by Ctrl-C or a signal"
    return "\n  ".join([text, *getattr(error, "__notes__", ())])


@contextmanager
def recording_refusal(kind: Literal["job", "workflow"], path: Path, trigger: str = "manual") -> Iterator[None]:
    """Record a run whose manifests do not load. Its parameters are left out, since any of them may be a secret."""
    try:
        yield
    except BreweryError as error:
        if is_job(path) if kind == "job" else path.is_file():
            path = path.resolve() if kind == "job" else path.parent.resolve() / path.name
            name = path.name if kind == "job" else path.stem
            Recorder(kind, name, path, LoadOptions(), trigger=trigger).finish("invalid", explain(error))
        raise


def run_recorded(
    job: Job, recorder: Recorder, executor: Executor, settings: Settings, watcher: Watcher | None = None
) -> Report:
    """Run a job as a run of its own, and finish the recorder however it ends."""
    recorder.hide(secret_params(job.params))
    step = StepRecord("job", recorder.masked(job.name), "job", job=recorder.relative(job.folders.job))
    step = step._replace(state="running", attempts=1, started_at=time())
    recorder.save(step)
    try:
        report, step = run_as_step(
            job, step, recorder, lambda line: recorder.log("job", 1, line), executor, settings, watcher
        )
    except BaseException as error:
        recorder.save(step._replace(state=state_after(error), ended_at=time(), error=explain(error)))
        recorder.finish(state_after(error), explain(error))
        raise
    recorder.save(step._replace(state="succeeded", ended_at=time()))
    recorder.finish("succeeded")
    return report


def run_as_step(
    job: Job,
    step: StepRecord,
    recorder: Recorder,
    log: Callable[[str], None],
    executor: Executor,
    settings: Settings,
    watcher: Watcher | None,
) -> tuple[Report, StepRecord]:
    """Returns the step with the job's results."""
    from brewery.coordinator.run.job import run_job
    from brewery.workflow.history.appends import RerunGuard

    guard = RerunGuard(job, recorder)
    save_at = monotonic() + _PROGRESS_EVERY_S

    def watch(progress: Progress) -> None:
        nonlocal save_at
        if monotonic() >= save_at:
            save_at = monotonic() + _PROGRESS_EVERY_S
            recorder.save(step._replace(progress=progress._asdict()))
        if watcher:
            watcher(progress)

    with until_cancelled(recorder.cancelled):
        report = run_job(job, executor, settings, watch, guard.check)
    guard.record(report)
    for note in report.notes:
        log(note)
    for output in report.outputs if len(report.outputs) > 1 else ():
        log(f"{output.rows:,} to {output.destination}")
    result = asdict(report)
    recorder.count(result)
    return report, step._replace(result=result, rejects=_first_rejects(job) if report.rows_rejected else [])


def _first_rejects(job: Job) -> list[dict[str, str]]:
    import csv
    import io

    from brewery.storage.compression import codec_for

    assert job.rejects
    path = job.folders.resolve(job.rejects.table)
    with suppress(OSError, EOFError, csv.Error):  # The job has succeeded, so failing to show its rejects is no error.
        if path.is_file():
            with io.FileIO(path) as stored:
                codec = codec_for(path.name)
                head = (codec.open(stored)[0] if codec else stored).read(_REJECTS_BYTES)
            rows = list(islice(csv.DictReader(io.StringIO(head.decode(errors="replace"))), SHOWN_REJECTS + 1))
            return rows[:SHOWN_REJECTS] if len(head) < _REJECTS_BYTES else rows[:-1]  # The last may be cut short.
    return []
