"""`brewery validate`: check the manifests alone."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from brewery.cli.job_options import job_options
from brewery.declarations.secrets import mask
from brewery.errors import escaped
from brewery.manifest import LoadOptions, load_job
from brewery.plan.job import Job


@click.command()
@job_options
@click.option("--strict", is_flag=True, help="Also check expression syntax, and placeholders that the job never uses.")
def validate(path: Path, options: LoadOptions, strict: bool) -> None:
    """Check a job's manifests, without reading any data."""
    job = load_job(path, replace(options, strict=strict))
    assert job.destination
    checks = [
        ("pipeline.from", f"{job.source.describe()} ({job.source.type})"),
        ("pipeline.to", f"{job.destination.describe()} ({job.destination.type}, {job.destination.load.mode})"),
        *step_checks(job),
    ]
    if strict:
        from brewery.expr import without_keys

        for step, _ in job.steps:
            checks += [(f"{step.op}.{label}", without_keys(text)) for label, text in step.expressions().items()]
    show_checks(checks, job)
    click.secho("DSL valid: no errors found.", fg="green", bold=True, err=True)


def step_checks(job: Job) -> list[tuple[str, str]]:
    operations = [("steps", f"Operations: {', '.join(step.op for step, _ in job.steps)}")] if job.steps else []
    pours = [
        (f"{step.op}.to", f"{each.describe()} ({each.type}, {each.load.mode})")
        for step, _ in job.steps
        for each in step.destinations()
    ]
    return [("transformations", f"{len(job.steps)} step(s) valid"), *operations, *pours]


def show_checks(checks: list[tuple[str, str]], job: Job) -> None:
    width = max(len(subject) for subject, _ in checks)
    for subject, finding in checks:
        line = escaped(mask(f"{subject:{width}}  {finding}", job.secrets))
        click.echo(f"  {click.style('ok', fg='green')}  {line}", err=True)
