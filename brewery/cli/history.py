"""`brewery history`: past and present runs."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

import click

from brewery.cli.workflow_display import printable, step_text
from brewery.declarations.sizes import show_size
from brewery.errors import JobError
from brewery.manifest.project import is_job
from brewery.workflow.history.reader import History
from brewery.workflow.history.records import MAX_ID, TOP, RunRecord, StepRecord, history_root


@click.command()
@click.argument("words", nargs=-1, metavar="[PATH] [RUN]")
@click.option("-n", "--limit", type=click.IntRange(1, MAX_ID), default=20, help="How many runs to list. [20]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def history(words: Sequence[str], limit: int, as_json: bool) -> None:
    """List the runs of the project, job or workflow at PATH. Given a RUN's number, show its steps and logs."""
    words = list(words)
    run_id = min(int(words.pop()[:20]), MAX_ID) if words and words[-1].isdecimal() else None
    if len(words) > 1:
        raise click.UsageError("give at most a path and the number of a run")
    path = Path(*words)
    if not path.exists():
        raise JobError(f"there is no folder or file {str(path)!r}")
    records = History(history_root(path if path.is_dir() else path.parent))
    if run_id is not None:
        _show_run(records, run_id, as_json)
        return
    is_one = path.is_file() or (path.resolve() != records.root and is_job(path))
    runs = (
        records.runs(path if path.is_file() else path.resolve(), limit=limit) if is_one else records.runs(limit=limit)
    )
    if as_json:
        click.echo(json.dumps([run._asdict() for run in runs]))
    elif runs:
        _show_table(runs)
    else:
        click.echo(f"No runs are recorded in {records.root / '.brewery'}.", err=True)


def _show_table(runs: Sequence[RunRecord]) -> None:
    rows = [("RUN", "STARTED", "KIND", "NAME", "STATE", "TIME", "READ", "WRITTEN", "SIZE")]
    for run in runs:
        started = f"{datetime.fromtimestamp(run.started_at):%Y-%m-%d %H:%M:%S}"
        took = f"{run.ended_at - run.started_at:.1f}s" if run.ended_at else ""
        counts = f"{run.rows_read:,}", f"{run.rows_written:,}", show_size(run.bytes_written)
        rows.append((str(run.id), started, run.kind, printable(run.name), run.state, took, *counts))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "><<<<>>>>", widths, strict=True)
        click.echo("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells))


def _show_run(records: History, run_id: int, as_json: bool) -> None:
    if (run := records.run(run_id)) is None:
        raise JobError(f"there is no run {run_id} in {records.root / '.brewery'}")
    steps = records.steps(run_id, None)
    logs = defaultdict[str, list[str]](list)
    for line in records.logs(run_id):
        logs[line.step].append(line.text)
    if as_json:
        click.echo(json.dumps(run._asdict() | {"steps": [step._asdict() | {"log": logs[step.key]} for step in steps]}))
        return
    _show_table([run])
    facts = {
        "path": run.path,
        "trigger": run.trigger,
        "time": run.stamp.placeholders()["time"],
        "env": run.env,
        "resumes": run.resumes,
    }
    facts |= {f"-P {name}": str(value) for name, value in run.params.items()}
    facts["error"] = None if any(step.error and step.state == "failed" for step in steps) else run.error
    click.echo("".join(printable(f"\n  {name:8} {value}") for name, value in facts.items() if value) + "\n")
    children = defaultdict[str, list[StepRecord]](list)
    for step in steps:
        children[step.parent].append(step)
    for title, step in _walk(children, TOP, ""):
        click.echo(step_text(title, step, logs[step.key]))


def _walk(children: Mapping[str, list[StepRecord]], parent: str, prefix: str) -> Iterator[tuple[str, StepRecord]]:
    for step in children.get(parent, ()):
        title = prefix + step.name if step.item is None else f"{prefix}[{step.item}]"
        yield title, step
        yield from _walk(children, step.key, title if step.is_mapped else f"{title}.")
