"""One run of a workflow. Each running step has a thread, and all their jobs share one executor.

`Dag` says which steps may start, `Attempts` carries out a job or an action, and `Recorder` stores each change of state.
A step with `for_each` is mapped: it runs one instance for each item. An instance of a group runs the group's own list
of steps in the same way, one level down. A failure with `on_failure: fail` halts its level, so that running steps
finish but no others start. A resumed run takes over what `reusable` allows. The workflow's `on_success` and
`on_failure` steps run last, as further lists at the top.

For example, `report` depends on `load`, which is mapped over two files. `load` starts the instances `load/<key of
a.csv>` and `load/<key of b.csv>`. If the second fails, `load` fails and `report` is blocked. With `--resume`, the first
instance is reused, the second runs again, and then `report` runs.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any, NamedTuple

from brewery.coordinator.run.report import Settings, Watcher
from brewery.errors import OutsideError
from brewery.manifest.problems import Problems
from brewery.manifest.validation import validated
from brewery.workflow.actions import SETTERS
from brewery.workflow.attempts import Attempts
from brewery.workflow.dag import Dag, overall
from brewery.workflow.history.recorder import AlreadyRunning, Recorder, secret_params
from brewery.workflow.history.records import TOP, RunRecord, State, StepRecord
from brewery.workflow.inputs import JOB_COUNTS, Inputs
from brewery.workflow.jobs import explain, state_after
from brewery.workflow.logs import Log
from brewery.workflow.model import ForEach, Workflow, WorkflowStep
from brewery.workflow.reuse import reusable, step_key
from brewery.workflow.threads import Threads
from brewery.workflow.times import new_stamp

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor
    from brewery.workflow.resume import EarlierRun
    from brewery.workflow.rollback.undo import Rollback

_DEFAULTS = Settings()

Listener = Callable[[str, StepRecord, Log], None]
"""Told of each step and instance that ends, one at a time: its full name, its masked record, and its log."""
_Ending = tuple[list[StepRecord], State, str | None]
"""The records of a run's top-level steps, its state and its error."""


class Outcome(NamedTuple):
    run: RunRecord
    steps: Sequence[StepRecord]
    """The top-level steps, with secrets masked."""
    history_problem: str | None
    has_published: bool = False
    """Whether rows that its jobs loaded are still there."""
    unfinished_rollback: str | None = None
    """Why its rollback stopped, and how to finish it."""


class _Level(NamedTuple):
    """Where a list of steps runs: at the top, or in one instance of a group."""

    key: str
    title: str
    halts: Sequence[threading.Event]
    """One event for each enclosing level, and last for this one. Once any is set, no more steps start."""
    rollback: Rollback | None = None

    @property
    def is_halted(self) -> bool:
        return any(halt.is_set() for halt in self.halts)

    def title_of(self, step: StepRecord) -> str:
        return self.title + step.name + ("" if step.item is None else f"[{step.item}]")


class WorkflowRun:
    """Creating this records the run as begun, so the caller must call `run`. Any thread may call `cancel`.

    Scripts start in `working_dir`: by default the project's root, or else the current directory.
    """

    def __init__(
        self,
        workflow: Workflow,
        executor: Executor,
        settings: Settings = _DEFAULTS,
        *,
        trigger: str = "manual",
        batch: str | None = None,
        earlier: EarlierRun | None = None,
        working_dir: Path | None = None,
        listener: Listener | None = None,
        watcher: Watcher | None = None,
    ) -> None:
        self._workflow = workflow
        self._listener = listener
        self._unfinished: str | None = None
        self._lock = threading.Lock()
        self._earlier = reusable(workflow, earlier) if earlier else {}
        working_dir = working_dir or workflow.scope.project or Path.cwd()
        self._recorder = Recorder(
            "workflow",
            workflow.name,
            workflow.file,
            replace(
                workflow.options, env=workflow.scope.env, run=earlier.run.stamp if earlier else new_stamp(workflow)
            ),
            [*workflow.secrets, *secret_params(workflow.scope.params)],
            trigger=trigger,
            batch=earlier.run.batch if earlier else batch,
            resumes=earlier.run.id if earlier else None,
            origin=(earlier.run.origin or earlier.run.id) if earlier else None,
            reused=self._earlier.values(),
        )
        # The history lets only one run resume another, and refuses runs that must not overlap.
        if self.id is None and (earlier or isinstance(self._recorder.problem, AlreadyRunning)):
            raise self._recorder.problem or OutsideError("a run cannot be resumed while the history is off")
        self._attempts = Attempts(
            workflow,
            self._recorder,
            executor,
            settings,
            watcher,
            working_dir,
            self._earlier.values(),
            earlier.steps if earlier else (),
        )

    @property
    def id(self) -> int | None:
        """The run's number in the history, or None if that cannot be written."""
        return self._recorder.id

    @property
    def cancelled(self) -> threading.Event:
        """Set once this or any other process has asked the run to stop."""
        return self._recorder.cancelled

    def cancel(self) -> None:
        """Stop the running steps, and start no others. A job that is stopped publishes nothing."""
        self._recorder.cancelled.set()

    def run(self, timeout_s: float | None = None) -> Outcome:
        """Run the steps. Failures are returned in the outcome; an interrupt is raised once all steps have stopped."""
        return self._recorded(partial(self._run_all, timeout_s))

    def undo(self, *, skip: bool = False) -> Outcome:
        """In place of `run`: finish the rollback of an earlier run. If that works, the state is `cancelled`."""

        def finish_rollback() -> _Ending:
            with self._new_rollback() as rollback:
                failure = rollback.begin(to_undo=True) or rollback.undo(skip=skip)
            return [], "failed" if failure else "cancelled", failure or "was rolled back"

        return self._recorded(finish_rollback)

    def _recorded(self, work: Callable[[], _Ending]) -> Outcome:
        recorder = self._recorder
        try:
            steps, state, failure = work()
        except BaseException as error:
            recorder.finish(state_after(error), explain(error))
            raise
        run = recorder.finish(state, failure)
        stored = [recorder.as_stored(step) for step in steps]
        return Outcome(
            run, stored, str(recorder.problem) if recorder.problem else None, recorder.has_published, self._unfinished
        )

    def _run_all(self, timeout_s: float | None) -> _Ending:
        """Run the workflow's steps, then any rollback, and then its handlers."""
        workflow, stamp = self._workflow, self._recorder.stamp()
        with self._new_rollback() if workflow.rollback else nullcontext() as rollback:
            if rollback and (refusal := rollback.begin()):
                ending: _Ending = [], "failed", refusal
            else:
                ending = self._run_steps(Inputs(workflow.scope.during(stamp)), rollback, timeout_s)
                ending = self._roll_back(rollback, ending) if rollback else ending
        steps, state, failure = ending
        if state == "failed":
            name, error = self._recorder.masked(_cause(steps, failure))
            inputs = Inputs(workflow.scope.during(stamp._replace(failed_step=name, error=error)))
            steps += self._run_top(workflow.on_failure, steps, inputs)
        return steps, state, failure

    def _run_steps(self, inputs: Inputs, rollback: Rollback | None, timeout_s: float | None) -> _Ending:
        timer = threading.Timer(timeout_s or 0, self.cancel)
        if timeout_s:
            timer.start()
        try:
            steps = self._run_top(self._workflow.steps, [], inputs, rollback)
            if overall(step.state for step in steps) == "succeeded":
                if rollback:
                    rollback.keep()
                steps += self._run_top(self._workflow.on_success, steps, inputs)
        finally:
            timed_out = timer.finished.is_set()
            timer.cancel()
        state, failure = overall(step.state for step in steps), _first_error(steps)
        if state in ("cancelled", "blocked"):
            state, failure = ("failed", f"timed out after {timeout_s:g} s") if timed_out else ("cancelled", failure)
        if timed_out:
            self.cancelled.clear()  # The time limit is not meant for the steps that undo or report the failure.
        return steps, state, failure

    def _new_rollback(self) -> Rollback:
        from brewery.workflow.rollback.undo import Rollback

        return Rollback(self._workflow, self._recorder, self._attempts, self._ended)

    def _roll_back(self, rollback: Rollback, ending: _Ending) -> _Ending:
        """Whoever cancels a run wants it to stop at once, so that leaves the rollback for later."""
        if not rollback.is_due:
            rollback.sweep()
            return ending
        steps, state, failure = ending
        self._unfinished = f"the run was cancelled. {rollback.advice}" if self.cancelled.is_set() else rollback.undo()
        if self._unfinished:
            return steps, state, f"{failure or 'was cancelled'}\n  {self._unfinished}"
        self._recorder.has_published = False
        return ending

    def _run_top(
        self,
        steps: Sequence[WorkflowStep],
        before: Sequence[StepRecord],
        inputs: Inputs,
        rollback: Rollback | None = None,
    ) -> list[StepRecord]:
        top = _Level(TOP, "", [self.cancelled, threading.Event()], rollback)
        return self._run_list(steps, top, inputs.after(before), len(before))

    def _run_list(
        self, steps: Sequence[WorkflowStep], level: _Level, inputs: Inputs, start: int = 0
    ) -> list[StepRecord]:
        records = {step.name: self._pending(step, level, position) for position, step in enumerate(steps, start)}
        dag = Dag(steps)
        with Threads[StepRecord](self.cancel) as threads:
            while not dag.is_done:
                for step, verdict in dag.ready():
                    visible = inputs.after(records[name] for name in step.upstream)
                    verdict = verdict or ("blocked" if level.is_halted else None)
                    threads.start(partial(self._run_step, step, records[step.name], verdict, level, visible))
                record = threads.next()
                records[record.name] = record
                dag.ended(record.name, record.state)
        return list(records.values())

    def _pending(self, step: WorkflowStep, level: _Level, position: int) -> StepRecord:
        record = StepRecord(step_key(level.key, step.name), step.name, step.kind, level.key, position)
        return self._announce(record._replace(depends_on=step.depends_on, is_mapped=step.for_each is not None))

    def _announce(self, record: StepRecord) -> StepRecord:
        """Save the record of a pending step. If a resumed run takes the step over, save its earlier record instead."""
        earlier = self._earlier.get(record.key)
        # Setting a parameter again does no harm, and is the only way to recover a secret one.
        if earlier and not (earlier.withheld and record.kind in SETTERS):
            record = earlier._replace(reused=True, position=record.position, depends_on=record.depends_on)
        self._recorder.save(record)
        return record

    def _run_step(
        self, step: WorkflowStep, record: StepRecord, verdict: State | None, level: _Level, inputs: Inputs
    ) -> StepRecord:
        """Run a step or one of its instances. If there is a `verdict`, record that state instead."""
        log = Log(self._recorder, record.key, self._workflow.scope.secrets_visibility)
        if not record.reused:
            try:
                if verdict := verdict or (self._verdict(step, inputs) if record.item is None else None):
                    record = record._replace(state=verdict)
                else:
                    record = record._replace(state="running", started_at=time())
                    record = self._perform(step, record, level, inputs, log)
            except Exception as error:
                record = self._attempts.failure(record, error, log)
            record = record._replace(ended_at=time() if record.started_at else None)
        if record.state == "failed" and step.on_failure == "fail":
            level.halts[-1].set()
        self._ended(level.title_of(record), record, log)
        return record

    def _ended(self, title: str, record: StepRecord, log: Log) -> None:
        log.close()
        stored = self._recorder.save(record)
        if self._listener:
            with self._lock:
                self._listener(self._recorder.masked(title), stored, log)

    def _verdict(self, step: WorkflowStep, inputs: Inputs) -> State | None:
        if not step.enabled:
            return "disabled"
        if step.when is None:
            return None
        from brewery.workflow.conditions import holds

        filled = self._attempts.fill(step.when, inputs, for_condition=True)
        problems = Problems()
        with problems.caught(filled.place):
            return None if holds(filled.template or filled.as_text()) else "skipped"
        raise problems.errors[0]

    def _perform(self, step: WorkflowStep, record: StepRecord, level: _Level, inputs: Inputs, log: Log) -> StepRecord:
        if not record.is_mapped and step.kind != "group":
            if level.rollback:
                return level.rollback.perform(step, record, level.title_of(record), inputs, log)
            return self._attempts.perform(step, record, inputs, log)
        self._recorder.save(record)
        if record.is_mapped:
            parts = self._run_instances(step, record, level, inputs)
            result: dict[str, Any] = {"count": len(parts), "results": [part.result for part in parts]}
            for name in JOB_COUNTS if step.kind == "job" else ():
                result[name] = sum(part.result.get(name, 0) for part in parts if name not in part.withheld)
        else:
            inside = _Level(record.key, f"{level.title_of(record)}.", [*level.halts, threading.Event()], level.rollback)
            parts = self._run_list(step.steps, inside, inputs)
            result = {part.name: part.result for part in parts}
        lost = {name for part in parts for name in part.withheld}
        withheld = [name for name in result if name in lost or (lost and name not in ("count", *JOB_COUNTS))]
        state = overall(part.state for part in parts)
        return record._replace(state=state, error=_first_error(parts), result=result, withheld=withheld)

    def _run_instances(self, step: WorkflowStep, mapped: StepRecord, level: _Level, inputs: Inputs) -> list[StepRecord]:
        from brewery.workflow.items import list_items

        assert step.for_each
        for_each = validated(ForEach, self._attempts.fill(step.for_each, inputs), "for_each")
        items = list_items(for_each, step.for_each.place, self._workflow.folders, self._recorder.masked)
        records = [
            self._announce(StepRecord(f"{mapped.key}/{key}", step.name, step.kind, mapped.key, position, item=label))
            for position, (key, label, _) in enumerate(items)
        ]
        positions = count()

        def work() -> None:
            while (position := next(positions)) < len(items):
                verdict: State | None = "blocked" if level.is_halted else None
                visible = inputs.given(items[position].params)
                records[position] = self._run_step(step, records[position], verdict, level, visible)

        with Threads[None](self.cancel) as threads:
            for _ in range(min(for_each.concurrency, len(items))):
                threads.start(work)
        return records


def _cause(steps: Sequence[StepRecord], failure: str | None) -> tuple[str, str]:
    """The name and the error of the step that failed first. After a time-out, that of a step which it stopped."""
    if failed := [step for step in steps if step.state == "failed"]:
        first = min(failed, key=lambda step: step.ended_at or 0)
        return first.name, first.error or ""
    return next((step.name for step in steps if step.state == "cancelled"), ""), failure or ""


def _first_error(parts: Sequence[StepRecord]) -> str | None:
    failed = [part for part in parts if part.state == "failed"]
    if not failed:
        return None
    first = min(failed, key=lambda part: part.ended_at or 0)
    if first.item is None:
        return f"step {first.name!r} failed: {first.error}"
    return f"{len(failed):,} of {len(parts):,} items failed, first {first.item}: {first.error}"
