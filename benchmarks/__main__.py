"""The command line of the speed benchmarks."""

import signal
from pathlib import Path

import click

from benchmarks import options, report
from benchmarks.cases import groups, named
from benchmarks.interfaces import CONTENDER_NAMES, through
from benchmarks.race import compile_bytecode, race
from benchmarks.workspace import lay_out


@click.command(context_settings=options.SETTINGS)
@click.argument("names", nargs=-1, metavar="[CASE or GROUP]...")
@click.option("--runs", default=3, type=click.IntRange(0), help="Runs of each contender; 0 only lays out the jobs.")
@options.scale
@options.root
@click.option("--disk-dir", default="/var/tmp/brewery-bench", type=options.FOLDER, help="For the cases on disk.")
@click.option("--via", default="job", metavar="NAME,NAME", help=f"Interfaces to time: {', '.join(CONTENDER_NAMES)}.")
@click.option("--only", default="", metavar="NAME,NAME", help="Run only these contenders.")
@click.option("--json", "json_file", type=click.Path(dir_okay=False, path_type=Path), help="Save every time here.")
@options.delete_inputs
@click.option("--list", "list_only", is_flag=True, help="List the groups and their cases.")
def main(
    names: tuple[str, ...],
    runs: int,
    scale: float,
    root: Path,
    disk_dir: Path,
    via: str,
    only: str,
    json_file: Path | None,
    delete_inputs: bool,
    list_only: bool,
) -> None:
    """Time Brewery against its peers, on every case unless some are named.

    Remote brewers stay up between jobs by design, so `--via remote` starts them once, before the clock.

    Exits with 1 if a contender fails or the outputs differ. A missed target only shows in the table.
    """
    if list_only:
        for group, members in groups().items():
            click.echo(f"{group}: {' '.join(case.name for case in members)}")
        return
    interfaces = set(via.split(","))
    if unknown := interfaces - set(CONTENDER_NAMES):
        raise click.UsageError(f"No interface is named {', '.join(map(repr, sorted(unknown)))}.")
    cases = [through(case, interfaces) for case in named(names or groups())]
    contenders = set(filter(None, only.split(",")))
    if unknown := contenders - {name for case in cases for name in case.contenders}:
        raise click.UsageError(f"These cases have no contender named {', '.join(sorted(unknown))}.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # An orderly exit ends the remote brewers.
    compile_bytecode()
    results = []
    placed = [(case, disk_dir if case.on_disk else root) for case in cases]
    for job in lay_out(placed, scale, delete_inputs=delete_inputs):
        result = race(job, runs, contenders)
        results.append(result)
        times = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in result.medians.items())
        click.echo(f"{job.folder}: {result.error or times}", err=True)
        if json_file:
            json_file.write_text(report.as_json(results, scale))
    click.echo(f"{report.as_markdown(results)}\n\n{report.as_means(results)}")
    if any(result.error for result in results):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
