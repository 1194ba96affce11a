"""`brewery replay`: load the mended records of a job's rejects file."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from brewery.cli.job_options import job_options
from brewery.cli.outcome import Reporting, reported
from brewery.cli.progress import show_summary, watching
from brewery.cli.run_options import run_options
from brewery.errors import escaped
from brewery.manifest import LoadOptions, load_job

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor
    from brewery.coordinator.run.report import Settings


@click.command()
@job_options
@click.option("--overwrite", is_flag=True, help="Load records even if later rows or files may have replaced them.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary, or the error, as JSON.")
@run_options
def replay(
    path: Path, options: LoadOptions, overwrite: bool, as_json: bool, executor: Executor, settings: Settings
) -> None:
    """Load the mended records in the rejects file of the job in the folder PATH.

    Each is loaded once, beside the destination's rows. Those that are still bad stay in the file.
    """
    from brewery.coordinator.replay.job import replay_job

    reporting = Reporting(dry_run=False, as_json=as_json, timings=False)
    with reported(reporting):
        job = load_job(path, options)
        with watching() as watcher:
            report = replay_job(job, executor, settings, watcher, overwrite=overwrite)
    reporting.show_json("succeeded", asdict(report))
    if not as_json:
        show_summary(report)
        target = escaped(report.outputs[0].destination)
        outcome = f"Loaded {report.rows_written:,} row(s) into {target}. Rejects left: {report.rows_rejected:,}."
        click.secho(outcome, fg="green", bold=True, err=True)
