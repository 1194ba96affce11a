"""`brewery describe`: what a file or a table holds."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from brewery.cli.progress import watching
from brewery.cli.run_options import run_options
from brewery.cli.source_options import source_options
from brewery.coordinator.run.report import Settings

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor


@click.command()
@click.argument("source")
@source_options
@click.option("--json", "as_json", is_flag=True, help="Print it as one JSON object.")
@run_options
def describe(
    source: str, table: str | None, overrides: dict[str, Any], as_json: bool, executor: Executor, settings: Settings
) -> None:
    """Read every row of a file or a table, and sum up each column.

    SOURCE is a path, a glob, a URL, or - for standard input.
    """
    from brewery.coordinator.run.describe import describe_job
    from brewery.manifest.addresses import source_job

    job = source_job(source, table, overrides)
    with watching() as watcher:
        description = describe_job(job, executor, settings, watcher)
    click.echo(json.dumps(description.as_json()) if as_json else str(description))
