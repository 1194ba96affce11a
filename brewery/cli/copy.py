"""`brewery copy`: move rows between any two places, without a manifest."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from brewery.cli.outcome import Reporting, reported
from brewery.cli.progress import show_notes, show_summary, watching
from brewery.cli.run_options import run_options
from brewery.cli.source_options import source_options
from brewery.coordinator.run.report import Report, Settings
from brewery.errors import PipeClosed, escaped

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor
    from brewery.manifest.copies import Copy


def _names(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for names in given for name in names.split(",")]


_LIST: dict[str, Any] = {"metavar": "A,B", "multiple": True, "callback": _names}


@click.command()
@click.argument("source")
@click.argument("destination")
@source_options
@click.option("--tables", metavar="GLOB", help="Copy every table of a database whose name matches.")
@click.option("--mode", metavar="MODE", help="replace, append, upsert or scd2. A destination with rows needs one.")
@click.option("--key", **_LIST, help="The columns that identify a row. [the source's primary key]")
@click.option("--where", metavar="EXPR", help="Copy only the rows for which this is true.")
@click.option("--select", **_LIST, help="Copy only these columns.")
@click.option("--partition-by", **_LIST, help="Write a folder for each value of these columns.")
@click.option("--text", "keeps_text", is_flag=True, help="Infer no types: leave text as it is.")
@click.option("--save", metavar="DIR", type=click.Path(path_type=Path), help="Also write the job there, as manifests.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary, or the error, as JSON.")
@run_options
def copy(save: Path | None, as_json: bool, executor: Executor, settings: Settings, **request: Any) -> None:
    """Copy rows from a file or a database to another, with types that every row bears out.

    SOURCE and DESTINATION are each a path, a URL, or - for a pipe. The suffix or the scheme tells the type.

    \b
      brewery copy 'sales/*.csv' sales.parquet
      brewery copy sales.csv postgresql://me@localhost/shop --table sales
      brewery copy shop.db 'out/{table}.parquet' --tables '*'
    """
    from brewery.connectors.files.paths import is_standard_output
    from brewery.manifest.copies import CopyRequest

    reporting = Reporting(dry_run=False, as_json=as_json, timings=False)
    reporting.data_on_stdout = is_standard_output(request["destination"])
    with reported(reporting):
        copies = CopyRequest(**request, is_saved=save is not None).copies()
        folders = _folders(copies, save, has_many=bool(request["tables"])) if save else []
        reports: list[Report] = []
        try:
            for number, each in enumerate(copies):
                reports.append(_run(each, executor, settings, reporting, is_brief=len(copies) > 1))
                if folders:
                    _save(each, folders[number])
        except BaseException as error:
            if 0 < len(reports) < len(copies):
                left = ", ".join(escaped(each.job.name) for each in copies[len(reports) :])
                error.add_note(f"{len(reports):,} of {len(copies):,} tables were copied. These were not: {left}.")
            raise
    summaries = [asdict(report) for report in reports] if as_json else [{}]
    reporting.show_json("succeeded", {"tables": summaries} if request["tables"] else summaries[0])


def _run(copy: Copy, executor: Executor, settings: Settings, reporting: Reporting, *, is_brief: bool) -> Report:
    from brewery.coordinator.run.job import run_job

    try:
        with watching() as watcher:
            report = run_job(copy.job, executor, settings, watcher)
    except PipeClosed:
        if reporting.data_on_stdout and not copy.job.rejects:  # As with `| head`.
            raise click.exceptions.Exit(0) from None
        raise
    if not reporting.as_json:
        if is_brief:
            show_notes(report.notes)
        else:
            show_summary(report)
        rows, target = f"{report.rows_written:,} row{'s' * (report.rows_written != 1)}", report.outputs[-1].destination
        target = "standard output" if reporting.data_on_stdout else escaped(target)
        click.secho(f"Copied {rows} to {target} in {report.seconds:.2f} s.", fg="green", bold=True, err=True)
    return report


def _folders(copies: list[Copy], save: Path, *, has_many: bool) -> list[Path]:
    from urllib.parse import quote

    from brewery.manifest.saving import require_vacant

    folders = [save / quote(each.job.name, " ").replace("..", "%2E%2E") for each in copies] if has_many else [save]
    for folder in folders:
        require_vacant(folder)
    return folders


def _save(copy: Copy, folder: Path) -> None:
    from brewery.manifest.saving import save_copy

    secrets = save_copy(copy, folder)
    needs = f" Set {' and '.join(secrets)} in the environment first." if secrets else ""
    mode = copy.destination.get("mode")
    click.echo(escaped(f"Saved the job, with mode {mode}. To run it again: brewery run {folder}.{needs}"), err=True)
