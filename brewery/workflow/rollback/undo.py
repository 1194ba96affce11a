"""Notes what each step of a run does, and then keeps it all or undoes it, newest first.

A load is noted twice: when its job is loaded, so that its backup can be found after a crash, and again just before it
commits. An action is noted once it has succeeded.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from hashlib import sha256
from pathlib import Path
from time import time
from typing import Any, Self

from brewery.connectors import BACKUPS
from brewery.connectors.backup import Backup, Saved
from brewery.declarations.secrets import MASK, masking_errors
from brewery.errors import BreweryError, JobError
from brewery.manifest import LoadOptions, load_job
from brewery.manifest.options import RunStamp, Untyped
from brewery.manifest.project import shown_name
from brewery.plan.job import Job
from brewery.plan.outputs import target_of
from brewery.workflow.attempts import Attempts
from brewery.workflow.history.appends import RerunGuard
from brewery.workflow.history.recorder import Recorder
from brewery.workflow.history.records import StepRecord
from brewery.workflow.inputs import Inputs
from brewery.workflow.logs import Log
from brewery.workflow.model import Workflow, WorkflowStep
from brewery.workflow.rollback.journal import JournalEntry, UndoJournal

_RESULT_FIELDS = ("key", "name", "kind", "state", "error", "started_at", "ended_at", "result", "withheld")


class Rollback:
    """`ended` is told of each undo, with its title and log."""

    def __init__(
        self,
        workflow: Workflow,
        recorder: Recorder,
        attempts: Attempts,
        ended: Callable[[str, StepRecord, Log], object],
    ) -> None:
        self._workflow, self._journal = workflow, UndoJournal(workflow.file)
        self._recorder, self._attempts, self._ended = recorder, attempts, ended
        self._steps = dict(_named(workflow.steps))
        self._jobs: dict[str, Job] = {}
        self._inputs: dict[str, Inputs] = {}
        """This and `_jobs` hold, by entry, what the journal may not: secrets."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error and self.is_due:
            error.add_note(self.advice)
        self._journal.close()

    def begin(self, *, to_undo: bool = False) -> str | None:
        """Take the workflow's turn. Returns why it cannot go ahead, if it cannot."""
        try:
            self._journal.open()
        except BreweryError as error:
            return f"was not started: {error}"
        if self.is_due and not to_undo:
            return f"was not started, as an earlier run has not been rolled back. {self.advice}"
        return None

    @property
    def is_due(self) -> bool:
        """Whether anything is left to undo."""
        return any(entry.is_due for entry in self._journal.entries)

    @property
    def advice(self) -> str:
        return f"To undo what is left, run: brewery workflow undo {shlex.quote(shown_name(self._workflow.file))}"

    def perform(self, step: WorkflowStep, record: StepRecord, title: str, inputs: Inputs, log: Log) -> StepRecord:
        """Carry out a job or an action so that it can be undone."""
        new_entry = partial(self._new_entry, step, title, inputs)
        record = self._attempts.perform(step, record, inputs, log, partial(self._load_with_backup, new_entry))
        if step.undo and record.state == "succeeded":
            inputs = inputs._replace(steps={**inputs.steps, step.name: record})
            undo = {"action": step.undo.kind, "params": step.undo.body.plain()}
            named = [self._recorder.as_stored(each) for name, each in inputs.steps.items() if name in str(undo)]
            results = {each.name: {name: getattr(each, name) for name in _RESULT_FIELDS} for each in named}
            entry = new_entry()._replace(undo=self._recorder.masked(undo), results=results)
            self._inputs[entry.id] = inputs
            self._journal.put(entry)
        return record

    def keep(self) -> None:
        """Give up the means to undo the run. One write settles that, before any backup is deleted."""
        self._journal.put(*(entry._replace(saved=None, undo=None) for entry in self._journal.entries))

    def undo(self, *, skip: bool = False) -> str | None:
        """Stop at the first undo that fails, and return its error. `skip` gives up the first one without trying it."""
        due = [entry for entry in reversed(self._journal.entries) if entry.is_due]
        for position, entry in enumerate(due):
            record = self._undo(entry, len(self._steps) + position, skip=skip and not position)
            if record.state not in ("succeeded", "skipped"):
                return f"the undo of step {entry.title!r} failed: {record.error}\n  {self.advice}"
            self._journal.put(entry._replace(saved=None, undo=None))
        self.sweep()
        return None

    def _new_entry(self, step: WorkflowStep, title: str, inputs: Inputs) -> JournalEntry:
        names = next(names for names, each in self._steps.items() if each is step)
        params, stamp = {**self._workflow.options.params, **inputs.params}, inputs.scope.run
        assert stamp
        title, params = self._recorder.masked([title, params])
        return JournalEntry(
            os.urandom(8).hex(), names, title, params, inputs.scope.env, stamp.time.isoformat(), stamp.id
        )

    def _load_with_backup(self, new_entry: Callable[[], JournalEntry], folder: Path, options: LoadOptions) -> Job:
        job = load_job(folder, replace(options, reversible=True))
        assert job.destination
        self._recorder.hide(job.secrets)
        load = job.destination.load.model_copy(update={"atomic": True})
        job = replace(job, destination=job.destination.model_copy(update={"load": load}))
        entry = new_entry()._replace(
            job=os.path.relpath(folder, self._workflow.file.parent),
            target=self._recorder.masked(job.destinations[0].describe()),
            address=_address(job),
        )
        self._jobs[entry.id] = job
        self._journal.put(entry)
        return replace(job, backup=self._backup(entry, job))

    def _backup(self, entry: JournalEntry, job: Job) -> Backup:
        def note(saved: Saved) -> None:
            self._journal.put(entry._replace(saved=saved))

        (destination,) = job.destinations
        return BACKUPS[destination.type](destination, job.folders, self._journal.folder, entry.id, note)

    def _undo(self, entry: JournalEntry, position: int, *, skip: bool) -> StepRecord:
        name = f"undo {entry.title}"  # No step's own key has a bare `%`.
        record = StepRecord(f"%undo/{entry.id}", name, "undo", position=position, state="running", started_at=time())
        log = Log(self._recorder, record.key, self._workflow.scope.secrets_visibility)
        try:
            if skip:
                record = record._replace(state="skipped")
            elif entry.saved:
                self._recorder.save(record)
                log.write(f"{entry.target}: {self._restore(entry, entry.saved)}")
                record = record._replace(state="succeeded")
            else:
                action, inputs = self._action(entry)
                record = self._attempts.perform(action, record._replace(kind=action.kind), inputs, log)
        except Exception as error:
            record = self._attempts.failure(record, error, log)
        record = record._replace(ended_at=time())
        self._ended(name, record, log)
        return record

    def _restore(self, entry: JournalEntry, saved: Saved) -> str:
        job = self._job(entry)
        with masking_errors(job.secrets):
            done = self._backup(entry, job).restore(saved)
        RerunGuard(job, self._recorder).forget()
        return done

    def sweep(self) -> None:
        """Delete the backups, once nothing is due. One that cannot be reached stays listed for the next run."""
        done = []
        for entry in self._journal.entries:
            with suppress(BreweryError):
                if entry.job:
                    self._backup(entry, self._job(entry)).discard()
                done.append(entry)
        self._journal.remove(*done)

    def _job(self, entry: JournalEntry) -> Job:
        if entry.id not in self._jobs:
            assert entry.job
            job = load_job(self._workflow.file.parent / entry.job, options_of(entry, self._workflow.options))
            self._recorder.hide(job.secrets)
            if len(job.destinations) != 1 or _address(job) != entry.address:
                hint = "Point its destination there again, with the variables of that run."
                raise JobError(f"the job no longer writes to the {entry.target} that it loaded", hint=hint)
            self._jobs[entry.id] = job
        return self._jobs[entry.id]

    def _action(self, entry: JournalEntry) -> tuple[WorkflowStep, Inputs]:
        step = self._steps.get(tuple(entry.names))
        if not step or not step.undo:
            raise JobError("the workflow no longer has an `undo` for this step")
        if inputs := self._inputs.get(entry.id):
            return step.undo, inputs
        options = options_of(entry, self._workflow.options)
        results = {name: StepRecord(**fields) for name, fields in entry.results.items()}
        return step.undo, Inputs(self._workflow.scope.during(options.run), options.params, results)


def options_of(entry: JournalEntry, given: LoadOptions) -> LoadOptions:
    """The options that a step ran with. The caller must give again any parameter that held a secret."""
    params: Mapping[str, Any] = {
        name: given.params.get(name) if MASK in str(value) else Untyped(value) if isinstance(value, str) else value
        for name, value in entry.params.items()
    }
    for name, value in entry.params.items():
        if MASK in str(value) and name not in given.params:
            message = f"parameter {name!r} was not recorded, as it holds a secret"
            raise JobError(message, hint=f"Pass -P {name}=VALUE again.")
    stamp = RunStamp(datetime.fromisoformat(entry.run_time), entry.run_id)
    return replace(given, params=params, env=entry.env, run=stamp)


def _address(job: Job) -> str:
    return sha256(ascii(target_of(job.destinations[0], job.folders)).encode()).hexdigest()[:16]


def _named(
    steps: Sequence[WorkflowStep], outer: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], WorkflowStep]]:
    for step in steps:
        yield (*outer, step.name), step
        yield from _named(step.steps, (*outer, step.name))
