"""Shows a run's progress on a terminal, and its summary."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import TYPE_CHECKING

import click

from brewery.coordinator.run.report import Progress, Report, Watcher
from brewery.declarations.sizes import show_size
from brewery.errors import escaped

if TYPE_CHECKING:
    import rich.progress

_DELAY_S = 0.4
"""A run that ends sooner shows no bar, and so never pays for loading Rich."""


@contextmanager
def watching() -> Iterator[Watcher]:
    with ExitStack() as cleanup:
        yield _ProgressDisplay(cleanup).show


class _ProgressDisplay:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._show_from = monotonic() + _DELAY_S if sys.stderr.isatty() else float("inf")
        self._bar: rich.progress.Progress | None = None
        self._last: Progress | None = None

    def show(self, progress: Progress) -> None:
        last, self._last = self._last, progress
        if progress.waiting_for and progress.waiting_for != (last and last.waiting_for):
            click.echo(f"Waiting for {progress.waiting_for}.", file=sys.stderr)
        if monotonic() < self._show_from:
            return
        bar = self._bar = self._bar or self._cleanup.enter_context(_bar())
        task = bar.task_ids[0] if bar.task_ids else None
        is_new_stage = last and (last.stage != progress.stage or last.done_bytes > progress.done_bytes)
        if task is not None and is_new_stage:
            bar.remove_task(task)
            task = None
        if task is None:
            task = bar.add_task(progress.stage, total=progress.total_bytes, completed=progress.done_bytes, rows=0)
        bar.update(task, completed=progress.done_bytes, rows=progress.rows_read)


def _bar() -> rich.progress.Progress:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[rows]:,} rows"),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"  note  {escaped(note)}", err=True)


def show_summary(report: Report) -> None:
    show_notes(report.notes)
    rows = {
        "read": report.rows_read,
        "skipped": report.rows_skipped or None,
        "filtered": report.rows_filtered,
        "rejected": report.rows_rejected or None,
        "written": report.rows_written,
    }
    width = max(len(f"{count or 0:,}") for count in rows.values())
    for what, count in rows.items():
        if count is not None:
            click.echo(
                f"  Rows {what:9}{count:>{width},}{'  (blank, or not data)' if what == 'skipped' else ''}", err=True
            )
    for output in report.outputs if len(report.outputs) > 1 else ():
        click.echo(f"    {output.rows:,} to {output.destination}", err=True)
    if report.bytes_spilled:
        click.echo(f"  Spilled {show_size(report.bytes_spilled)} to disk", err=True)
    if report.plan:
        from brewery.plan.explain import lines_of

        click.echo("\n".join(f"  {line}" for line in lines_of(report.plan)), err=True)
