"""`brewery init`: a new project."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from brewery.errors import JobError
from brewery.workflow.scaffold import DESTINATIONS, create_project


def _refuse_api(_context: click.Context, _option: click.Parameter, name: str) -> str:
    if name == "api":
        raise JobError("Brewery does not support Hydra's template 'api'", hint="Give a job a `web_api` source.")
    if name not in DESTINATIONS:
        raise click.BadParameter(f"choose from {', '.join(DESTINATIONS)}")
    return name


@click.command()
@click.argument("path", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "-t", "--template", default="csv", callback=_refuse_api, help=f"Where its job writes: {', '.join(DESTINATIONS)}."
)
@click.option("-q", "--quiet", is_flag=True, help="Print nothing.")
def init(path: Path, template: str, quiet: bool) -> None:
    """Create a project in the folder PATH, with one job, one workflow and some data."""
    files = create_project(path, template)
    if quiet:
        return
    for name in files:
        click.echo(f"  {path / name}", err=True)
    first = "Put the server's address in parameters.yaml and its password in .hydra/secrets. Then run"
    start = "Run" if template in ("csv", "basic") else first
    click.secho(f"Project created. {start} it with: brewery run {shlex.quote(str(path))}", fg="green", err=True)
