"""Runs a project: the waves of its thread, in order, until a workflow and all its fallbacks have failed.

The history has a run for each workflow, and none for the project. The runs of one project share a batch, to which each
further pass of a loop adds its number. A resumed project looks up each workflow and pass in that way.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from brewery.declarations.secrets import mask
from brewery.errors import BreweryError, JobError, OutsideError, did_you_mean
from brewery.manifest.options import LoadOptions, RunStamp
from brewery.manifest.problems import Problems
from brewery.workflow.history.reader import History
from brewery.workflow.history.records import COMMAND_LINE, RunRecord
from brewery.workflow.jobs import Cancelled, until_cancelled
from brewery.workflow.loader import load_workflow
from brewery.workflow.model import Workflow, WorkflowStep
from brewery.workflow.params import check_params
from brewery.workflow.project import workflow_files
from brewery.workflow.resume import NOTHING_CONFIRMED, Confirmed, EarlierRun, find_earlier, last_run, same_options
from brewery.workflow.runner import Outcome, WorkflowRun
from brewery.workflow.thread_file import Thread, ThreadEntry, Wave, read_thread
from brewery.workflow.threads import Threads

if TYPE_CHECKING:
    from brewery.workflow.probes import FallbackCondition

_POLL_S = 0.25


class Project(NamedTuple):
    folder: Path
    thread: Thread
    workflows: Mapping[str, Workflow]
    """All that may run, fallbacks included."""
    conditions: Mapping[str, FallbackCondition]
    replaced: Collection[str]
    """The entries whose fallback the caller has asked for."""
    batch: str
    is_resumed: bool
    confirmed: Confirmed = NOTHING_CONFIRMED

    def check_params(self, given: Collection[str], also_used: Iterable[str] = ()) -> None:
        """Raise for a parameter that is misspelt."""
        in_conditions = (name for condition in self.conditions.values() for name in condition.params)
        check_params(list(self.workflows.values()), given, [*in_conditions, *also_used])


class Host(Protocol):
    """Whoever runs a project. Its methods are called from other threads."""

    def begin(self, workflow: Workflow, earlier: EarlierRun | None, batch: str) -> WorkflowRun: ...

    def ended(self, outcome: Outcome) -> None: ...

    def note(self, text: str) -> None: ...


def load_project(
    folder: Path,
    options: LoadOptions,
    only: Collection[str] = (),
    *,
    replaced: Collection[str] = (),
    resume: bool = False,
) -> Project:
    """Load and check every workflow before any starts. `only` names those to run in place of `thread.yaml`."""
    files = workflow_files(folder)
    for name in only:
        if name not in files:
            raise JobError(f"there is no workflow {name!r}", hint=did_you_mean(name, files))
    thread = Thread.of(only) if only else read_thread(folder)
    replaceable = [name for name, entry in thread.active.items() if entry.fallback]
    for name in replaced:
        if name not in replaceable:
            hint = did_you_mean(name, replaceable) if replaceable else "Give it one in workflows/thread.yaml."
            raise JobError(f"no workflow {name!r} with a fallback is to run", hint=hint)

    batch = os.urandom(8).hex()
    if resume:
        if (newest := History(folder).last_of_a_batch()) is None or newest.batch is None:
            raise JobError("the history has no run of this project to resume", hint="Run it without --resume.")
        batch, options = newest.batch.partition("/")[0], same_options(newest, options)
    options = replace(options, run=options.run or RunStamp(datetime.now(UTC)))  # One date, even across midnight.

    problems = Problems()
    workflows, conditions = {}, {}
    for name in dict.fromkeys(name for entry in thread.active.values() for name in (entry.name, *entry.replacements)):
        with problems.caught():
            workflows[name] = load_workflow(files[name], options)
    problems.raise_any()
    for name, node in thread.conditions.items():
        from brewery.workflow.probes import FallbackCondition

        with problems.caught():
            jobs = list(_job_folders(workflows[name].steps, files[name].parent))
            conditions[name] = FallbackCondition(node, folder, options, jobs)
    problems.raise_any()
    return Project(folder, thread, workflows, conditions, replaced, batch, resume)


def _job_folders(steps: Sequence[WorkflowStep], start: Path) -> Iterator[Path]:
    for step in steps:
        if step.kind == "job" and os.path.isdir(folder := start / step.body.as_text()):
            yield folder.resolve()
        yield from _job_folders(step.steps, start)


class ProjectRun:
    """Any thread may call `cancel`."""

    def __init__(self, project: Project, host: Host) -> None:
        self.outcomes: list[Outcome] = []
        """For each entry and pass that has ended, the last workflow that was tried."""
        self.total = sum(entry.active for wave in project.thread.waves for entry in wave.entries)
        self._project = project
        self._host = host
        self._history = History(project.folder)
        self._halted, self._cancelled = threading.Event(), threading.Event()
        self._running: set[WorkflowRun] = set()

    @property
    def succeeded(self) -> int:
        return sum(outcome.run.state == "succeeded" for outcome in self.outcomes)

    def cancel(self) -> None:
        self._halted.set()
        self._cancelled.set()
        for run in self._running.copy():
            run.cancel()

    def run(self) -> bool:
        """Returns whether every entry succeeded, by itself or by a fallback."""
        previous: Sequence[Outcome] | None = None
        for wave in self._project.thread.waves:
            if self._halted.wait(wave.delay_before):
                break
            done = len(self.outcomes)
            with Threads[None](self.cancel) as threads:
                for entry in wave.entries:
                    if entry.active:
                        threads.start(partial(self._run_entry, entry, wave, previous))
            previous = self.outcomes[done:]
            self._halted.wait(wave.delay_after)
        return self.succeeded == self.total

    def _run_entry(self, entry: ThreadEntry, wave: Wave, previous: Sequence[Outcome] | None) -> None:
        batch = self._project.batch + (f"/{wave.pass_number}" if wave.pass_number > 1 else "")
        names = [entry.name, *entry.replacements]
        earlier = {name: run for name in names if (run := self._earlier_run(name, batch))}
        # A workflow that has loaded rows must be finished, or another would load them again.
        begun = [
            name for name, run in earlier.items() if run.state == "succeeded" or self._history.has_loaded(run.id or 0)
        ]
        if not begun and self._halted.wait(entry.delay_before):
            return
        if begun:
            names = begun[-1:]
        elif reason := self._reason_to_replace(entry, previous):
            names = entry.replacements
            self._host.note(f"{names[0]!r} runs in place of {entry.name!r}: {reason}.")
        elif not (entry.fallback and entry.fallback.on_failure):
            names = [entry.name]

        for name, following in zip(names, [*names[1:], None], strict=True):
            outcome = self._run_workflow(self._project.workflows[name], earlier.get(name), batch, entry.timeout)
            self._host.ended(outcome)
            if outcome.run.state != "failed" or following is None or self._cancelled.is_set():
                break
            if outcome.has_published:
                self._host.note(f"{following!r} does not run in place of {name!r}, which has loaded rows already.")
                break
            self._host.note(f"{following!r} runs in place of {name!r}, which failed.")
        if outcome.run.state != "succeeded":
            self._halted.set()
        self.outcomes.append(outcome)

    def _earlier_run(self, name: str, batch: str) -> RunRecord | None:
        return last_run(self._history, self._project.workflows[name].file, batch) if self._project.is_resumed else None

    def _reason_to_replace(self, entry: ThreadEntry, previous: Sequence[Outcome] | None) -> str | None:
        if entry.name in self._project.replaced:
            return "--use-fallback asks for it"
        if not (entry.fallback and (condition := self._project.conditions.get(entry.name))):
            return None
        from brewery.workflow.probes import Previous

        status = "none" if previous is None else "success" if previous else "inactive"
        try:
            with until_cancelled(self._cancelled):
                is_met = condition.holds(Previous(status, sum(each.run.rows_written for each in previous or ())))
        except Cancelled:
            return None
        except BreweryError as error:
            self._host.note(
                mask(f"The condition for replacing {entry.name!r} has no answer: {error}", condition.secrets)
            )
            return "on_probe_error asks for it" if entry.fallback.on_probe_error == "replace" else None
        return "the condition of its fallback holds" if is_met else None

    def _run_workflow(self, workflow: Workflow, last: RunRecord | None, batch: str, timeout_s: float | None) -> Outcome:
        if last and last.id and last.state == "succeeded":
            return Outcome(last, [step._replace(reused=True) for step in self._history.steps(last.id)], None)
        earlier = find_earlier(workflow.file, workflow.options, last.id, self._project.confirmed) if last else None
        self._running.add(run := self._host.begin(workflow, earlier, batch))
        if self._cancelled.is_set():
            run.cancel()
        try:
            self._await_turn(run, workflow.file)
            return run.run(timeout_s)
        finally:
            self._running.discard(run)

    def _await_turn(self, run: WorkflowRun, file: Path) -> None:
        """Wait for an earlier run that the workflow's own trigger has started since the project began."""
        with suppress(OutsideError):  # The run is in the history already, so it must get to record its end.
            while run.id and not run.cancelled.is_set():
                others = self._history.runs(file, state="running", before=run.id)
                if all(other.trigger in COMMAND_LINE for other in others):
                    return
                run.cancelled.wait(_POLL_S)
