"""`brewery explain`: show a job's plan, without moving a row."""

from __future__ import annotations

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import click

from brewery.cli.job_options import job_options
from brewery.cli.run_options import size_options
from brewery.coordinator.run.report import Settings
from brewery.errors import escaped
from brewery.manifest import LoadOptions, load_job


@click.command()
@job_options
@size_options
@click.option("--json", "as_json", is_flag=True, help="Print the plan as JSON.")
def explain(path: Path, options: LoadOptions, chunk_size: int | None, memory: int, as_json: bool) -> None:
    """Show how the job in the folder PATH would run: its stages, strategies, columns and rewrites."""
    from brewery.coordinator.cluster.cluster import Cluster
    from brewery.coordinator.run.job import explain_job
    from brewery.plan.explain import lines_of

    job = load_job(path, options)
    with closing(Cluster()) as executor:
        plan = explain_job(job, executor, Settings(chunk_size, memory))
    click.echo(json.dumps({"job": job.name, **asdict(plan)}) if as_json else "\n".join(map(escaped, lines_of(plan))))
