"""`brewery bench`: measure how a job scales with the number of brewers."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from brewery.cli.job_options import job_options
from brewery.cli.run_options import size_options
from brewery.coordinator.run.report import Settings
from brewery.declarations.sizes import show_size
from brewery.errors import DataError
from brewery.system import system

if TYPE_CHECKING:
    from brewery.bench.scaling import Measurement
    from brewery.manifest import LoadOptions

_FORMAT_VERSION = 1
_BAR_WIDTH = 50
_HEADINGS = "Brewers", "Time", "Rows/s", "MB/s", "Speed-up", "Efficiency", "Peak memory", "Coordinator", "Limit"
_ROW = "{:>7} {:>9} {:>12} {:>8} {:>9} {:>11} {:>12} {:>12} {:>7}"


def _counts(context: click.Context, option: click.Parameter, text: str | None) -> list[int]:
    if text is None:
        cores = system.usable_cores()
        return [*(1 << power for power in range(cores.bit_length())), cores]
    return [click.IntRange(1, 1024)(count, option, context) for count in text.split(",")]


def _new_file(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


_FILE = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)


@click.command()
@job_options
@click.option("--workers", "counts", metavar="N,N,…", callback=_counts, help="Brewers to try. [1,2,4… up to all cores]")
@click.option("--runs", default=3, type=click.IntRange(1), metavar="N", help="Runs with each number. [3]")
@click.option("--rows", default=5_000_000, type=click.IntRange(1), metavar="N", help="Rows to make up. [5000000]")
@size_options
@click.option("--emulate", is_flag=True, help="Treat each brewer as a host, with a tenth of a core. Needs root.")
@click.option("--json", "json_file", type=_FILE, callback=_new_file, help="Write the figures to this file.")
@click.option("--svg", "svg_file", type=_FILE, callback=_new_file, help="Plot the speed-up in this file.")
def bench(
    path: Path,
    options: LoadOptions,
    counts: list[int],
    runs: int,
    rows: int,
    chunk_size: int | None,
    memory: int,
    emulate: bool,
    json_file: Path | None,
    svg_file: Path | None,
) -> None:
    """Time the job in PATH, or else one on made-up orders, with each number of brewers.

    The job's own destination is left alone: outputs go to a temporary folder, where they are compared.
    """
    from tempfile import TemporaryDirectory

    from brewery.bench.emulation import HOSTS_PER_CORE
    from brewery.bench.plot import plot
    from brewery.bench.sample import write_sample_job
    from brewery.bench.scaling import measure
    from brewery.manifest import load_job
    from brewery.storage.failures import trying_to

    measurements: list[Measurement] = []
    with TemporaryDirectory(prefix="brewery-bench-") as inputs, TemporaryDirectory(prefix="brewery-bench-") as outputs:
        if click.get_current_context().get_parameter_source("path") == ParameterSource.DEFAULT:
            click.echo(f"Making up {rows:,} orders.", err=True)
            path = Path(inputs)
            with trying_to("write", inputs):
                write_sample_job(path, rows)
        job = load_job(path, options)
        settings = Settings(chunk_size, memory, scratch=inputs if emulate else None)
        for each in measure(job, counts, runs, settings, Path(outputs), emulate=emulate):
            if not measurements:
                click.echo(_ROW.format(*_HEADINGS))
            measurements.append(each)
            click.echo(_row(each))
    click.echo(f"\n{_chart(measurements)}\n")

    identical = len({digest for each in measurements for digest in each.sha256}) == 1
    if json_file:
        report = {"version": _FORMAT_VERSION, "job": job.name, "cores": system.usable_cores(), "identical": identical}
        report["emulated"] = emulate
        with trying_to("write", str(json_file)):
            json_file.write_text(json.dumps({**report, "results": [m._asdict() for m in measurements]}, indent=2))
    if svg_file:
        with trying_to("write", str(svg_file)):
            title = f"{job.name}: {'emulated ' * emulate}speed-up"
            svg_file.write_text(plot(title, {job.name: measurements}), encoding="utf-8")
    if not identical:
        raise DataError("the outputs differ", hint="Does the input change, or a step use the clock or random numbers?")
    click.echo("All outputs are identical.")
    if emulate:
        click.echo(
            f"This is an emulation of hosts. It holds for fewer than {system.usable_cores() * HOSTS_PER_CORE} brewers."
        )
    elif max(counts) > system.usable_cores():
        click.echo(f"Only {system.usable_cores()} cores can be used here, so more brewers than that cannot help.")


def _row(each: Measurement) -> str:
    speeds = f"{each.seconds:.2f} s", f"{each.rows_per_s:,.0f}", f"{each.mb_per_s:,.1f}"
    memory = "-" if each.peak_bytes is None else show_size(each.peak_bytes)
    costs = memory, f"{each.coordinator_share:.1%}", f"{each.limit:.0f}x"
    return _ROW.format(each.workers, *speeds, f"{each.speed_up:.2f}x", f"{each.efficiency:.0%}", *costs)


def _chart(measurements: Sequence[Measurement]) -> str:
    best = max(each.speed_up for each in measurements)
    return "\n".join(
        f"{each.workers:>7} {'█' * round(_BAR_WIDTH * each.speed_up / best)} {each.speed_up:.2f}x"
        for each in measurements
    )
