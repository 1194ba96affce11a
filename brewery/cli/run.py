"""`brewery run`: run a job or a project."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from brewery.cli.confirmations import confirmation_options
from brewery.cli.job_options import job_options
from brewery.cli.outcome import Reporting, note_unrecorded, outcome_options
from brewery.cli.progress import show_summary, watching
from brewery.cli.run_options import run_options
from brewery.coordinator.run.report import Settings
from brewery.errors import JobError, PipeClosed
from brewery.manifest import LoadOptions, load_job
from brewery.manifest.project import is_job, is_project
from brewery.manifest.sections import KEYS

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor
    from brewery.workflow.resume import Confirmed


@click.command()
@job_options
@click.option("-w", "--workflow", "only", multiple=True, metavar="NAME", help="In a project, run only this workflow.")
@click.option(
    "--use-fallback", "replaced", multiple=True, metavar="NAME", help="Run this workflow's fallback in its place."
)
@confirmation_options
@outcome_options
@run_options
def run(
    path: Path,
    options: LoadOptions,
    only: tuple[str, ...],
    replaced: tuple[str, ...],
    confirmed: Confirmed | None,
    reporting: Reporting,
    executor: Executor,
    settings: Settings,
) -> None:
    """Run the job, or the project, in the folder PATH."""
    if confirmed and not (settings.resume and is_project(path)):
        raise click.UsageError("--overtaken-by and --appended need a project, and --resume")
    if is_project(path):
        from brewery.cli.workflow import run_project

        run_project(path.resolve(), only, replaced, confirmed, options, executor, settings, reporting)
        return
    if only or replaced:
        raise click.UsageError(
            f"{'-w' if only else '--use-fallback'} chooses among the workflows of a project, and this is not one"
        )
    if not is_job(path) and not options.pipeline and (path.is_file() or (path / "workflow.yaml").is_file()):
        hint = f"For a workflow: brewery workflow run {path}"
        if path.is_file() and path.stem in KEYS:
            hint = f"Name the folder: brewery run {path.parent}"
        elif path.is_file() and path.suffix not in (".yaml", ".yml"):
            hint = f"For a file of rows: brewery describe {path}, or brewery copy {path} DESTINATION"
        raise JobError(f"{path} is not a job's folder", hint=hint)
    if reporting.dry_run:
        _dry_run(path, options, reporting, executor)
    else:
        _run_job(path, options, reporting, executor, settings)


def _run_job(path: Path, options: LoadOptions, reporting: Reporting, executor: Executor, settings: Settings) -> None:
    from brewery.connectors.files.paths import is_standard_output
    from brewery.workflow.jobs import run_recorded
    from brewery.workflow.lone_jobs import begin_job

    job, recorder = begin_job(path, options, resume=settings.resume)
    reporting.data_on_stdout = any(is_standard_output(each.load.table) for each in job.destinations)
    try:
        with watching() as watcher:
            report = run_recorded(job, recorder, executor, settings._replace(profile=reporting.timings), watcher)
    except PipeClosed:
        # As with `| head`, and nothing else was to be published.
        if reporting.data_on_stdout and not job.rejects and len(job.destinations) == 1:
            raise click.exceptions.Exit(0) from None
        raise
    reporting.show_json("succeeded", asdict(report))
    if not reporting.as_json:
        note_unrecorded(recorder.problem)
        show_summary(report)
        click.secho(f"Pipeline completed successfully in {report.seconds:.2f} s.", fg="green", bold=True, err=True)


def _dry_run(path: Path, options: LoadOptions, reporting: Reporting, executor: Executor) -> None:
    from brewery.cli.validate import show_checks, step_checks
    from brewery.coordinator.run.job import check_job

    job = load_job(path, options)
    check_job(job, executor)
    targets = [("would write", f"{each.describe()} ({each.load.mode})") for each in job.destinations]
    show_checks([("would read", job.source.describe()), *step_checks(job), *targets], job.secrets)
    click.secho("Dry run: nothing was written.", fg="green", bold=True, err=True)
    reporting.show_json("valid", {"job": job.name})
