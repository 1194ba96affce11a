"""Finds what an earlier run has done, so that a new one can do only the rest."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from brewery.declarations.secrets import MASK
from brewery.errors import JobError
from brewery.manifest.options import LoadOptions, Untyped
from brewery.manifest.project import shown_name
from brewery.workflow.history.reader import History
from brewery.workflow.history.records import RunRecord, StepRecord, history_root

Appended = Literal["again", "keep"]
"""What becomes of a step that has appended rows, and is due to run again: it appends again, or it is kept as it is."""


class Confirmed(NamedTuple):
    """What the user has agreed to, of that which could spoil data."""

    overtaken_by: Collection[int] = ()
    appended: Appended | None = None


NOTHING_CONFIRMED = Confirmed()


class EarlierRun(NamedTuple):
    run: RunRecord
    steps: Sequence[StepRecord]
    """Its steps and instances, at all levels."""
    options: LoadOptions
    """What to load the workflow with: the caller's, with the parameters, environment and time of that run."""
    appended: Appended | None = None


class Overtaken(JobError):
    """Resuming this run would write older data over that of a later run, and the caller has not confirmed it."""

    def __init__(self, file: Path, run: int, by: int) -> None:
        message = f"run {by} has overtaken run {run}, so resuming may write older data over newer"
        super().__init__(message, hint=f"To resume it all the same: {_command(file, run)} --overtaken-by {by}")
        self.by = by


class AppendsAgain(JobError):
    """Resuming would append a step's rows a second time, and the caller has not said what to do."""

    def __init__(self, file: Path, run: int, steps: Sequence[StepRecord]) -> None:
        self.can_keep = all(step.state == "succeeded" for step in steps)
        self.steps = list(dict.fromkeys(step.name for step in steps))
        name, *others = self.steps
        more = f" and {len(others)} more" if others else ""
        message = f"step {name!r}{more} appended rows in run {run}, and resuming would append them again"
        hint = f"Nothing was run. Remove those rows, and then: {_command(file, run)} --appended again"
        keep = "\n  To leave them as they are and run the rest, pass `--appended keep`."
        super().__init__(message, hint=hint + keep * self.can_keep)


def _command(file: Path, run: int) -> str:
    return f"brewery workflow run {shlex.quote(shown_name(file))} --resume --run {run}"


def last_run(history: History, file: Path, batch: str | None = None) -> RunRecord | None:
    """The newest run of a workflow whose manifests loaded."""
    before = None
    while runs := history.runs(file, batch=batch, before=before):
        if found := next((run for run in runs if run.state != "invalid"), None):
            return found
        before = runs[-1].id
    return None


def overtaken_by(history: History, run: RunRecord) -> int | None:
    """The newest later run of the same workflow that has started a step, or may yet do so."""
    before = None
    while runs := history.runs(history.root / run.path, before=before):
        for later in runs:
            if not later.id or later.id <= (run.id or 0):
                return None
            if later.state == "running" or any(step.started_at and not step.reused for step in history.steps(later.id)):
                return later.id
        before = runs[-1].id
    return None


def find_earlier(
    file: Path, options: LoadOptions, run_id: int | None = None, confirmed: Confirmed = NOTHING_CONFIRMED
) -> EarlierRun:
    """Find the run to resume, by default the workflow's last. Raise if these options cannot resume it.

    If a later run has overtaken it, the number of that run must be `confirmed`.
    """
    history = History(history_root(file.parent))
    run = last_run(history, file) if run_id is None else history.run(run_id)
    if run is None or run.id is None or run.state == "invalid":
        raise JobError("the history has no run of this workflow to resume", hint="Run it without --resume.")
    if history.root / run.path != file.parent.resolve() / file.name:
        raise JobError(f"run {run.id} is not a run of this workflow, but of {run.path}")
    if run.state == "running":
        raise JobError(f"run {run.id} of this workflow is still running")
    if later := history.runs(resumes=run.id):
        raise JobError(f"run {run.id} has been resumed already, by run {later[0].id}")
    newer = None if run.state == "succeeded" else overtaken_by(history, run)
    if newer and newer not in confirmed.overtaken_by:
        raise Overtaken(file, run.id, newer)
    return EarlierRun(run, history.steps(run.id, None), same_options(run, options), confirmed.appended)


def same_options(run: RunRecord, options: LoadOptions) -> LoadOptions:
    """Return the options of the earlier run, and refuse others: all steps must run with the same parameters."""
    hint = "Resume it with the same ones, or start afresh without --resume."
    if options.env and options.env != run.env:
        raise JobError(f"run {run.id} had {f'the environment {run.env!r}' if run.env else 'no --env'}", hint=hint)
    params = {name: Untyped(value) if isinstance(value, str) else value for name, value in run.params.items()}
    for name in sorted({*params, *options.params}):
        if MASK in str(params.get(name)):
            if name not in options.params:
                message = f"parameter {name!r} of run {run.id} was not recorded, as it holds a secret"
                raise JobError(message, hint=f"Pass -P {name}=VALUE again.")
        elif name in options.params and (name not in params or str(params[name]) != str(options.params[name])):
            raise JobError(f"run {run.id} had another value for parameter {name!r}", hint=hint)
    return replace(options, params={**params, **options.params}, env=run.env, run=run.stamp)
