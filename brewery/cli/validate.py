"""`brewery validate`: check the manifests alone."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import click

from brewery.cli.job_options import job_options
from brewery.declarations.secrets import mask
from brewery.errors import escaped
from brewery.manifest import LoadOptions
from brewery.manifest.loader import JobLoader
from brewery.plan.job import Job


@click.command()
@job_options
@click.option("--strict", is_flag=True, help="Also check expression syntax, and that every placeholder has a value.")
def validate(path: Path, options: LoadOptions, strict: bool) -> None:
    """Check a job's manifests, without reading any data."""
    if job := load_if_set(path, replace(options, strict=strict, may_lack_variables=not strict)):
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
        show_checks(checks, job.secrets)
    click.secho("DSL valid: no errors found.", fg="green", bold=True, err=True)


def load_if_set(path: Path, options: LoadOptions) -> Job | None:
    """Load a job. If it needs variables or secrets that are not set, show what could be checked, and return None."""
    loader = JobLoader(path, options)
    scope = loader.check()
    if loader.job:
        return loader.job
    show_checks(_operation_checks(loader.operations), ())
    click.echo(f"  note  Not set, so what uses them was not checked: {', '.join(sorted(scope.unset))}", err=True)
    return None


def step_checks(job: Job) -> list[tuple[str, str]]:
    pours = [
        (f"{step.op}.to", f"{each.describe()} ({each.type}, {each.load.mode})")
        for step, _ in job.steps
        for each in step.destinations()
    ]
    return [*_operation_checks([step.op for step, _ in job.steps]), *pours]


def _operation_checks(operations: Sequence[str]) -> list[tuple[str, str]]:
    listed = [("steps", f"Operations: {', '.join(operations)}")] if operations else []
    return [("transformations", f"{len(operations)} step(s) valid"), *listed]


def show_checks(checks: list[tuple[str, str]], secrets: Collection[str]) -> None:
    width = max(len(subject) for subject, _ in checks)
    for subject, finding in checks:
        line = escaped(mask(f"{subject:{width}}  {finding}", secrets))
        click.echo(f"  {click.style('ok', fg='green')}  {line}", err=True)
