"""Shows the steps of a workflow as they end."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from brewery.cli.outcome import note_unrecorded

if TYPE_CHECKING:
    from brewery.coordinator.run.report import Progress
    from brewery.workflow.history.records import StepRecord
    from brewery.workflow.logs import Log
    from brewery.workflow.model import Workflow, WorkflowStep
    from brewery.workflow.runner import Outcome

_SHOWN_LINES = 20
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
_STATES = {
    "succeeded": ("✓", "OK", "green"),
    "failed": ("✗", "FAILED", "red"),
    "running": ("…", "running", "blue"),
    "cancelled": ("✗", "cancelled", "yellow"),
    "interrupted": ("✗", "interrupted", "yellow"),
    "blocked": ("-", "not run", None),
}


def printable(text: str) -> str:
    """Escape control characters, so that a program's output or a file's name cannot control the terminal."""
    return re.sub(_CONTROLS, lambda found: repr(found[0])[1:-1], click.unstyle(text))


def step_text(title: str, step: StepRecord, lines: Sequence[str], *, timings: bool = False) -> str:
    sign, word, colour = _STATES.get(step.state, ("-", step.state, None))
    facts = ["in the earlier run"] if step.reused else [] if step.seconds is None else [f"{step.seconds:.1f}s"]
    if step.attempts > 1:
        facts.append(f"{step.attempts} attempts")
    for name, label in (("count", "items"), ("rows_read", "rows read"), ("rows_written", "written")):
        if isinstance(count := step.result.get(name), int) and (step.is_mapped or step.kind == "job"):
            facts.append(f"{count:,} {label}")
    if isinstance(rejected := step.result.get("rows_rejected"), int) and rejected:
        facts.append(f"{rejected:,} rejected")
    if timings and step.kind == "job":
        lines = [
            *lines,
            *(f"{seconds:8.3f} s  {name}" for name, seconds in step.result.get("step_seconds", {}).items()),
        ]
    text = [
        f"Step '{title}' {word}" + (f" ({', '.join(facts)})" if facts else ""),
        *(f"     │ {line}" for line in lines),
    ]
    if step.error and step.state == "failed" and not step.is_mapped and step.kind != "group":
        text.append(indent(step.error, " " * 5))
    return f"  {click.style(sign, fg=colour)}  " + printable("\n".join(text))


def _say(text: str) -> None:
    with suppress(OSError):  # A closed pipe or terminal is no reason to leave a workflow half done.
        click.echo(text, err=True)


class WorkflowDisplay:
    def __init__(self, *, timings: bool, prefixed: bool) -> None:
        self._timings = timings
        self._prefixed = prefixed
        self._waiting_for: str | None = None

    def begin(self, workflow: Workflow) -> None:
        _say(f"{click.style('Workflow', bold=True)}  {printable(workflow.name)}")

    def step(self, workflow: Workflow, title: str, step: StepRecord, log: Log) -> None:
        if step.item is not None and (step.reused or step.state == "blocked"):
            return  # There may be thousands of these, and the mapped step's own line sums them up.
        lines = log.last(_SHOWN_LINES)
        if log.count > len(lines):
            lines.insert(0, f"… {log.count - len(lines):,} lines before these")
        title = f"{workflow.name}.{title}" if self._prefixed else title
        _say(step_text(title, step, lines, timings=self._timings))

    def note(self, text: str) -> None:
        _say(f"  note  {printable(text)}")

    def watch(self, progress: Progress) -> None:
        before, self._waiting_for = self._waiting_for, progress.waiting_for
        if progress.waiting_for and progress.waiting_for != before:
            _say(f"Waiting for {progress.waiting_for}.")

    def end(self, outcome: Outcome) -> None:
        run, states = outcome.run, Counter(step.state for step in outcome.steps)
        note_unrecorded(outcome.history_problem)
        counts = [f"{states.pop('succeeded', 0)}/{len(outcome.steps)} steps OK"]
        counts += [f"{count} {_STATES.get(state, ('', state))[1].lower()}" for state, count in states.items()]
        verb, colour = ("completed in", "green") if run.state == "succeeded" else (f"{run.state} after", "red")
        seconds = (run.ended_at or 0) - run.started_at
        summary = f"Workflow '{printable(run.name)}' {verb} {seconds:.1f}s — {', '.join(counts)}"
        _say(click.style(summary, fg=colour, bold=True))
        if outcome.unfinished_rollback:
            _say(printable(f"  The rollback is unfinished: {outcome.unfinished_rollback}"))
        elif not outcome.steps and run.error:
            _say(printable(f"  It {run.error}"))
        elif run.state != "succeeded":
            if run.error and not states["failed"]:
                _say(f"  It {run.error}.")
            if run.id:
                _say(f"  `brewery history {run.id}` has the logs. --resume reruns what did not succeed.")


def show_plan(steps: Sequence[WorkflowStep], depth: int = 1) -> None:
    for step in steps:
        facts = [step.kind + (f" {step.body.text}" if step.kind == "job" else "")]
        facts += [f"after {', '.join(step.depends_on)}"] if step.depends_on else []
        flags = {"for each item": step.for_each, "on a condition": step.when, "disabled": not step.enabled}
        facts += [fact for fact, applies in flags.items() if applies]
        click.echo(
            f"{'  ' * depth}{click.style('ok', fg='green')}  {printable(f'{step.name}: ' + '; '.join(facts))}", err=True
        )
        show_plan(step.steps, depth + 2)


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    shown = ("name", "kind", "state", "attempts", "reused", "seconds", "error", "result")
    steps = [{name: getattr(step, name) for name in shown} for step in outcome.steps]
    run = outcome.run
    error = run.error and {"message": run.error}
    return {"workflow": run.name, "run": run.id, "run_time": run.run_time, "error": error, "steps": steps}
