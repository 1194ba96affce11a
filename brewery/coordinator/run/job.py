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
    from brewery.coordinator.run.increment import Increment, OpenRejects, OpenSource
    from brewery.plan.explain import Explanation

T = TypeVar("T")
Vet = Callable[[list[Reader]], None]
"""Sees the open sources, the main one first, before any row moves. It may raise to refuse the run."""

NO_FILE_YET = "no file shows its columns yet"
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
        root = run.plan(asks_destination=probe)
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
        return on_next_files(
            job, lambda open: _attempt(job, executor, _DEFAULTS, None, check, open=open), reads_state=probe
        )


def explain_job(job: Job, executor: Executor, settings: Settings = _DEFAULTS) -> Explanation:
    """Open the sources, and describe the plan. No row is moved."""
    from brewery.plan.explain import Explanation, Operator

    def explain(run: JobRun) -> Explanation:
        return run.explain(run.rewrite(run.plan()), has_run=False)

    def attempt(open: OpenSource | None) -> Explanation:
        return _attempt(job, executor, settings, None, explain, open=open)

    if job.source.incremental != "files":
        return attempt(None)
    waiting = Operator(1, job.source_name, f"{mask(job.source.describe(), job.secrets)}: {NO_FILE_YET}")
    return on_next_files(job, attempt, reads_state=reaches_state(job)) or Explanation([waiting], [])


def reaches_state(job: Job) -> bool:
    """A preview or a plan works without the destination, and then takes all files for new."""
    from brewery.coordinator.state.increments import describe_state

    with suppress(BreweryError):
        return bool(describe_state(job))
    return False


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


def run_dry(
    executor: Executor, settings: Settings, job: Job, open: OpenSource | None, watcher: Watcher | None = None
) -> None:
    """Run a job that has no destination for what its steps' receivers learn. `open` stands in for its source."""
    _attempt(job, executor, settings._replace(resume=False, profile=False), watcher, _run, moves_rows=True, open=open)


def on_next_files(job: Job, attempt: Callable[[OpenSource | None], T], *, reads_state: bool = True) -> T | None:
    """Look at the files that the next run would read. If there are none, those that are loaded stand in for them.

    Returns None if there are none of those either.
    """
    from brewery.connectors.incremental import NothingNew
    from brewery.coordinator.state.increments import next_load

    with masking_errors(job.secrets), suppress(NothingNew), next_load(job, reads_state=reads_state) as load:
        return attempt(load.open)
    try:
        return attempt(None)
    except (NoMatch, DataError) as error:
        if error.place.step not in (None, job.source_name):
            raise
        return None  # No run will read these files again, so it is no fault if they differ.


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
    open: OpenSource | None = None,
) -> T:
    """Only a job that infers types may need more than one attempt."""
    with masking_errors(job.secrets), ExitStack() as lasting:
        attempts = JobAttempts(job, lasting, moves_rows=moves_rows)
        while True:
            attempts.begin()
            with ExitStack() as cleanup:
                dry_run = partial(run_dry, executor, settings)
                run = JobRun(
                    job, executor, settings, watcher, cleanup, attempts, increment, open_rejects, open, dry_run
                )
                try:
                    return act(run)
                except SurveyNeeded as needed:
                    run.survey(needed.node)
                except BreweryError as error:
                    if not attempts.may_mend(error):
                        raise


def _run(run: JobRun, vet: Vet | None = None) -> Report:
    root = run.rewrite(run.plan(asks_destination=True))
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
