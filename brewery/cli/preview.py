"""`brewery preview`: the first rows of a file, or those after each step of a job."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from brewery.cli.job_options import manifest_options
from brewery.cli.progress import show_notes
from brewery.cli.run_options import run_options
from brewery.cli.source_options import source_options
from brewery.coordinator.run.report import Settings
from brewery.declarations.secrets import mask
from brewery.errors import BreweryError, JobError, escaped
from brewery.manifest import LoadOptions, load_job
from brewery.manifest.project import is_job
from brewery.manifest.sections import KEYS
from brewery.storage.compression import content_suffix

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor
    from brewery.coordinator.run.preview import Snapshot

_MIN_COLUMN_WIDTH = 14


@click.command()
@click.argument("path", default=".")
@click.option("-n", "--rows", type=click.IntRange(1, 1000), default=5, help="How many rows to show. [5]")
@source_options
@manifest_options
@run_options
def preview(
    path: str,
    rows: int,
    table: str | None,
    overrides: dict[str, Any],
    options: LoadOptions,
    executor: Executor,
    settings: Settings,
) -> None:
    """Show the first rows and their types. Nothing is written.

    PATH is a file, a folder of files or a URL; a job's folder, to see the rows after each step; or a project, to see
    all its jobs.
    """
    from brewery.coordinator.run.preview import preview_source

    if os.path.isdir(path) and (options.pipeline or not _holds_only_data(Path(path))):
        if table or overrides:
            raise click.UsageError("--table and --set are for a file or a URL, and this is a folder")
        _preview_folder(Path(path), options, executor, settings, rows)
        return
    if path.endswith((".yaml", ".yml")) and Path(path).stem in KEYS:
        raise JobError(f"{path} is not a job's folder", hint=f"Name the folder: brewery preview {Path(path).parent}")
    from brewery.manifest.addresses import source_job

    job = source_job(path, table, overrides)
    snapshot = preview_source(job, executor, settings, rows)
    _show(snapshot, job.source.describe(), job.secrets)
    show_notes(snapshot.notes)


def _holds_only_data(folder: Path) -> bool:
    suffixes = {content_suffix(name) for _, _, names in os.walk(folder) for name in names}
    return bool(suffixes) and not suffixes & {".yaml", ".yml"}


def _preview_folder(folder: Path, options: LoadOptions, executor: Executor, settings: Settings, rows: int) -> None:
    jobs = []
    if not (is_job(folder) or options.pipeline):
        from brewery.workflow.project import job_folders

        jobs = list(job_folders(folder))
    if not jobs:
        _preview_job(folder, options, executor, settings, rows)
    failed = []
    for job in jobs:
        click.secho(escaped(f"job {job}"), bold=True, underline=True)
        try:
            _preview_job(job, options, executor, settings, rows)
        except BreweryError as error:
            click.echo(f"{error}\n", err=True)
            failed.append(escaped(str(job)))
    if failed:
        raise JobError(f"{len(failed)} of {len(jobs)} jobs failed: {', '.join(failed)}")


def _preview_job(folder: Path, options: LoadOptions, executor: Executor, settings: Settings, rows: int) -> None:
    from brewery.coordinator.run.preview import preview_until_failure

    job = load_job(folder, options)
    snapshots, error = preview_until_failure(job, executor, settings, rows)
    for snapshot in snapshots:
        _show(snapshot, snapshot.label if snapshot is snapshots[0] else f"after step {snapshot.label}", job.secrets)
    if error:
        raise error


def _show(snapshot: Snapshot, heading: str, secrets: Collection[str]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def plain(text: str, style: str = "") -> Text:
        return Text(escaped(mask(text, secrets)), style)

    console = Console()
    if not console.is_terminal:
        console.width = 10_000
    fitting = max(console.width // _MIN_COLUMN_WIDTH, 1)
    console.print(plain(heading, "bold"))
    for start in range(0, len(snapshot.columns), fitting):
        table = Table(box=box.SIMPLE_HEAD)
        for name, kind in snapshot.columns[start : start + fitting]:
            is_number = kind.startswith(("int", "float", "decimal"))
            title = Text.assemble(plain(name), "\n", plain(kind, "dim"))
            table.add_column(title, justify="right" if is_number else "left", overflow="ellipsis")
        for row in snapshot.rows:
            table.add_row(*(plain(value or "") for value in row[start : start + fitting]))
        console.print(table)
