"""`brewery preview`: the first rows after each step."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from brewery.cli.job_options import job_options
from brewery.cli.run_options import run_options
from brewery.coordinator.run.report import Settings
from brewery.declarations.secrets import mask
from brewery.manifest import LoadOptions, load_job

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor

_MIN_COLUMN_WIDTH = 14


@click.command()
@job_options
@run_options
@click.option("-n", "--rows", type=click.IntRange(1, 1000), default=5, help="How many rows to show. [5]")
def preview(path: Path, options: LoadOptions, executor: Executor, settings: Settings, rows: int) -> None:
    """Show the first rows and their types after each step. Nothing is written."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from brewery.coordinator.run.preview import preview_job

    job = load_job(path, options)

    def plain(text: str, style: str = "") -> Text:
        shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in mask(text, job.secrets))
        return Text(shown, style)

    console = Console()
    if not console.is_terminal:
        console.width = 10_000
    fitting = max(console.width // _MIN_COLUMN_WIDTH, 1)
    for snapshot in preview_job(job, executor, settings, rows):
        console.print(plain(snapshot.label if snapshot.label == "source" else f"after step {snapshot.label}", "bold"))
        for start in range(0, len(snapshot.columns), fitting):
            table = Table(box=box.SIMPLE_HEAD)
            for name, kind in snapshot.columns[start : start + fitting]:
                heading = Text.assemble(plain(name), "\n", (kind, "dim"))
                table.add_column(heading, justify="right" if kind in ("int", "float") else "left", overflow="ellipsis")
            for row in snapshot.rows:
                table.add_row(*(plain(value or "") for value in row[start : start + fitting]))
            console.print(table)
