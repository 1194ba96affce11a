"""What can be done with a job: run it, check it, or explain it. Each takes one attempt or more."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

from brewery.cancellation import cancellable
from brewery.connectors.base import Reader
from brewery.coordinator.cluster.executor import Executor, NoBrewers
from brewery.coordinator.run.attempts import JobAttempts
from brewery.coordinator.run.execution import JobRun
from brewery.coordinator.run.report import RESUME_NOTE, Report, Settings, Watcher, Written
from brewery.declarations.secrets import mask, masked, masking_errors
from brewery.errors import BreweryError, DataError
from brewery.plan.guesses import SurveyNeeded
from brewery.plan.job import Job
from brewery.plan.nodes import DeferredNode, sinks
from brewery.schema import Schema
from brewery.storage.failures import NoMatch

if TYPE_CHECKING:
    from brewery.coordinator.run.increment import Increment, OpenRejects
    from brewery.plan.explain import Explanation

T = TypeVar("T")
Vet = Callable[[list[Reader]], None]
"""Sees the open sources, the main one first, before any row moves. It may raise to refuse the run."""

_DEFAULTS = Settings()


def run_job(
    job: Job, executor: Executor, settings: Settings = _DEFAULTS, watcher: Watcher | None = None, vet: Vet | None = None
) -> Report:
    """Run a job and publish its outputs. On any exception, a note says what readers can see of it, if anything.

    A job without a destination writes none of its other outputs either.
    """
    started = perf_counter()
    with cancellable():
        if job.source.incremental and job.destination:
            report = _run_incremental(job, executor, settings, watcher)
        else:
            report = _attempt(job, executor, settings, watcher, partial(_run, vet=vet), moves_rows=True)
    report.seconds = perf_counter() - started
    return report


def check_job(job: Job, executor: Executor, *, probe: bool = True) -> Schema | None:
    """Open the sources, follow columns and types through the steps, and probe the destinations.

    Returns the output's columns, unless they depend on the data, or an incremental job has no file to show them.
    """

    def check(run: JobRun) -> Schema | None:
        root = run.plan()
        for sink in sinks(root) if probe else ():
            run.probe(sink)
        return None if isinstance(root, DeferredNode) else root.schema

    with masking_errors(job.secrets):
        if probe and job.source.incremental and job.destination:
            from brewery.coordinator.state.increments import require_support

            require_support(job)
        for destination in job.destinations if probe else ():
            destination.probe(None, job.folders)  # First, since opening some sources reads all of them.
        if job.source.incremental != "files":
            return _attempt(job, executor, _DEFAULTS, None, check)
        return _check_new_files(job, partial(_attempt, job, executor, _DEFAULTS, None, check), reads_state=probe)


def explain_job(job: Job, executor: Executor, settings: Settings = _DEFAULTS) -> Explanation:
    """Open the sources, and describe the plan. No row is moved."""
    return _attempt(job, executor, settings, None, lambda run: run.explain(run.rewrite(run.plan()), has_run=False))


def run_increment(
    job: Job,
    executor: Executor,
    settings: Settings,
    watcher: Watcher | None,
    increment: Increment,
    open_rejects: OpenRejects | None = None,
) -> Report:
    """Run a job on the rows that `increment` gives. By default, bad ones go to the job's rejects file."""
    return _attempt(
        job, executor, settings, watcher, _run, moves_rows=True, increment=increment, open_rejects=open_rejects
    )


def _check_new_files(job: Job, attempt: Callable[..., Schema | None], *, reads_state: bool) -> Schema | None:
    """Check the files that the next run would read. If there are none, those that are loaded stand in for them."""
    from brewery.connectors.incremental import NothingNew
    from brewery.coordinator.state.increments import next_load

    with suppress(NothingNew), next_load(job, reads_state=reads_state) as load:
        return attempt(increment=load)
    with suppress(NoMatch, DataError):  # No run will read these files again, so it is no fault if they differ.
        return attempt()
    return None


def _run_incremental(job: Job, executor: Executor, settings: Settings, watcher: Watcher | None) -> Report:
    from brewery.connectors.incremental import NothingNew
    from brewery.coordinator.state.increments import incremental_load

    with masking_errors(job.secrets), incremental_load(job) as increment:
        try:
            report = run_increment(increment.job, executor, settings, watcher, increment)
        except NothingNew:
            increment.keep_up()
            outputs = [
                Written(mask(each.describe(), job.secrets), 0, job.destination_name) for each in job.destinations
            ]
            report = Report(job.name, brewers=executor.brewers, notes=["nothing new to load"], outputs=outputs)
        report.notes += [mask(note, job.secrets) for note in increment.notes]
        return report


def _attempt(
    job: Job,
    executor: Executor,
    settings: Settings,
    watcher: Watcher | None,
    act: Callable[[JobRun], T],
    *,
    moves_rows: bool = False,
    increment: Increment | None = None,
    open_rejects: OpenRejects | None = None,
) -> T:
    """Only a job that infers types may need more than one attempt."""
    with masking_errors(job.secrets), ExitStack() as lasting:
        attempts = JobAttempts(job, lasting, moves_rows=moves_rows)
        while True:
            attempts.begin()
            with ExitStack() as cleanup:
                run = JobRun(job, executor, settings, watcher, cleanup, attempts, increment, open_rejects)
                try:
                    return act(run)
                except SurveyNeeded as needed:
                    run.survey(needed.node)
                except BreweryError as error:
                    if not attempts.may_mend(error):
                        raise


def _run(run: JobRun, vet: Vet | None = None) -> Report:
    root = run.rewrite(run.plan())
    if vet:
        vet(run.readers)
    try:
        run.perform(root)
    except BaseException as error:
        if run.checkpoints:
            run.checkpoints.wait()
            if isinstance(error, KeyboardInterrupt | NoBrewers) and run.checkpoints.keep():
                error.add_note(RESUME_NOTE)
        for note in run.outputs.left_behind():
            error.add_note(masked(note))
        raise
    return run.report(root)
