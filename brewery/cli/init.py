"""`brewery init`: a new project."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from brewery.manifest.project import is_job
from brewery.workflow.scaffold import TEMPLATES, adopt_job, create_project


@click.command()
@click.argument("path", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("-t", "--template", default="csv", type=click.Choice(list(TEMPLATES)), help="What its job connects to.")
@click.option("-q", "--quiet", is_flag=True, help="Print nothing.")
def init(path: Path, template: str, quiet: bool) -> None:
    """Create a project in the folder PATH, with one job and one workflow. A job's folder only gets .hydra/."""
    has_job = is_job(path)
    files = adopt_job(path) if has_job else create_project(path, template)
    if quiet:
        return
    for name in files:
        click.echo(f"  {path / name}", err=True)
    news = "Existing job detected: its files were left as they are." if has_job else "Project created."
    start = "Run" if has_job or not TEMPLATES[template].setup else f"{TEMPLATES[template].setup} Then run"
    click.secho(f"{news} {start} it with: brewery run {shlex.quote(str(path))}", fg="green", err=True)
