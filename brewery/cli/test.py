"""`brewery test`: check a job against its sources and destination, without moving a row."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from brewery.cli.job_options import job_options
from brewery.cli.validate import load_if_set, show_checks, step_checks
from brewery.declarations.secrets import masking_errors
from brewery.manifest import LoadOptions
from brewery.schema import title


@click.command()
@job_options
@click.option("--only-sources", "only", flag_value="sources", help="Only open the main source.")
@click.option("--only-destinations", "only", flag_value="destinations", help="Only try the destination.")
@click.option("--only-transform", "only", flag_value="transform", help="Leave the destination out.")
def test(path: Path, options: LoadOptions, only: str | None) -> None:
    """Open a job's sources, follow columns and types through its steps, and try its destination."""
    from brewery.coordinator.cluster.cluster import Cluster
    from brewery.coordinator.run.job import check_job

    if not (job := load_if_set(path, replace(options, strict=True, may_lack_variables=True))):
        click.secho("All tests pass that need no connection. Nothing was opened.", fg="yellow", bold=True, err=True)
        return
    checks = []
    if only == "destinations":
        with masking_errors(job.secrets):
            for destination in job.destinations:
                destination.probe(None, job.folders)
    else:
        with closing(Cluster()) as executor:
            schema = check_job(replace(job, steps=()) if only == "sources" else job, executor, probe=not only)
        checks.append(("source", f"{job.source.describe()} ({job.source.type})"))
        checks += step_checks(job) if only != "sources" else []
        columns = ", ".join(f"{title(name)} ({column.type})" for name, column in (schema or {}).items())
        unknown = "they depend on the data, so later steps are checked in the run"
        if job.source.incremental == "files":
            unknown = "no file shows them yet, so the steps are checked in the run"
        checks.append(("columns", columns or unknown))
    if only in (None, "destinations"):
        checks += [("destination", f"{each.describe()} ({each.type})") for each in job.destinations]
    show_checks(checks, job.secrets)
    click.secho("All tests pass: ready to run.", fg="green", bold=True, err=True)
