"""`brewery list`: the jobs and workflows under a folder."""

from __future__ import annotations

import os
from pathlib import Path

import click

from brewery.cli.workflow_display import printable
from brewery.workflow.project import job_folders, workflow_files


@click.command("list")
@click.argument("path", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
def list_(path: Path) -> None:
    """List the jobs and workflows under the folder PATH."""
    jobs = list(job_folders(path))
    for folder in jobs:
        click.echo(printable(f"job       {folder}"))
    if workflow_files(path) or not jobs:
        show_workflows(path)


def show_workflows(folder: Path) -> None:
    files = workflow_files(folder)
    for file in files.values():
        click.echo(printable(f"workflow  {os.path.relpath(file)}"))
    if not files:
        click.echo("There is nothing to run here. `brewery init` makes a project.", err=True)
