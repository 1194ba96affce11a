"""Whether ten times the input takes about ten times the time, and no more memory."""

from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import CalledProcessError

import click

from benchmarks import options
from benchmarks.case import Case, Job
from benchmarks.cases import named
from benchmarks.interfaces import Brewery
from benchmarks.memory import peak_bytes
from benchmarks.race import compile_bytecode, race
from benchmarks.report import table
from benchmarks.workspace import lay_out
from brewery.declarations.sizes import parse_size

NEAR_EMPTY_SCALE = 1e-5
MOST_TIME_GROWTH = 13  # Ten, with room for noise and for a sort's logarithm.
MOST_MEMORY_GROWTH = 1.25
BUFFER_BYTES = 100_000_000  # An input of a few chunks does not fill the buffers that any longer run settles at.
LEAST_NET_S = 0.03  # Anything shorter is lost in the jitter of start-up.
HOLDING_STEPS = {"aggregate", "check", "deduplicate", "join", "merge", "pivot", "sort", "transpose", "window"}
"""These keep rows or keys, and may take more memory for as long as the run stays within `--memory`."""

HEADER = ["Case", "Rows", "Start-up", "Time", "Growth", "Net of start-up", "Peak memory", "Time is", "Memory is"]


@dataclass(frozen=True)
class Measure:
    rows: int
    seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Growth:
    case: Case
    empty: Measure
    small: Measure
    large: Measure
    limit_bytes: int

    @property
    def net(self) -> float | None:
        """How many times as long the large input takes, net of start-up. None if the small one is too quick."""
        small, large = (each.seconds - self.empty.seconds for each in (self.small, self.large))
        return large / small if small >= LEAST_NET_S else None

    @property
    def time_verdict(self) -> str:
        least = (self.large.seconds - self.empty.seconds) / LEAST_NET_S if self.net is None else self.net
        if least > MOST_TIME_GROWTH:
            return "STEEPER"
        return "too short to tell" if self.net is None else "linear or better"

    @property
    def memory_verdict(self) -> str:
        if self.large.peak_bytes > self.limit_bytes:
            return "OVER THE LIMIT"
        if self.large.peak_bytes <= MOST_MEMORY_GROWTH * self.small.peak_bytes:
            return "flat"
        if self.large.peak_bytes <= self.small.peak_bytes + BUFFER_BYTES:
            return f"up by under {BUFFER_BYTES / 1e6:.0f} MB"
        return "within the limit" if any(HOLDING_STEPS & step.keys() for step in self.case.steps) else "GROWING"

    @property
    def fails(self) -> bool:
        return self.time_verdict.isupper() or self.memory_verdict.isupper()

    def row(self) -> list[str]:
        small, large = self.small, self.large
        return [
            f"`{self.case.name}`",
            f"{small.rows:,} → {large.rows:,}",
            f"{self.empty.seconds:.2f} s",
            f"{small.seconds:.2f} → {large.seconds:.2f} s",
            f"{large.seconds / small.seconds:.1f}x",
            "-" if self.net is None else f"{self.net:.1f}x",
            f"{small.peak_bytes / 1e6:.0f} → {large.peak_bytes / 1e6:.0f} MB",
            self.time_verdict,
            self.memory_verdict,
        ]


def measure(job: Job, brewery: Brewery, runs: int, root: Path) -> Measure:
    """Memory has a run of its own, since sampling it takes time from the brewers."""
    result = race(job, runs)
    if result.error:
        raise click.ClickException(f"{job.folder}: {result.error}")
    try:
        peak = peak_bytes(brewery.command(job, job.output("brewery")), root)
    except CalledProcessError as error:
        raise click.ClickException(str(error)) from None
    job.clear()
    seconds = result.medians["brewery"]
    click.echo(f"{job.folder}: {job.rows:,} rows, {seconds:.2f} s, {peak / 1e6:.0f} MB", err=True)
    return Measure(job.rows, seconds, peak)


@click.command(context_settings=options.SETTINGS)
@click.argument("names", nargs=-1, required=True, metavar="CASE or GROUP...")
@click.option("--runs", default=3, type=click.IntRange(1), help="Timed runs at each size.")
@click.option("--memory", "limit_bytes", default="2GB", type=parse_size, metavar="SIZE", help="As for `brewery run`.")
@options.scale
@options.root
@options.delete_inputs
def main(names: tuple[str, ...], runs: int, limit_bytes: int, scale: float, root: Path, delete_inputs: bool) -> None:
    """Run Brewery alone on a near-empty input, at a tenth of the scale, and at the scale.

    Exits with 1 if a job fails, or if a verdict is in capitals: its time or its memory grows faster than it should.
    """
    brewery = Brewery(["--memory", str(limit_bytes)])
    cases = []
    for case in named(names):
        if case.contenders.get("brewery") == Brewery():
            cases.append(replace(case, contenders={"brewery": brewery}))
        else:
            click.echo(f"{case.name} is left out: it lacks a server, or is not a plain `brewery run`.", err=True)

    compile_bytecode()
    placed = [(case, root) for case in cases]
    empty, small, large = (
        [measure(job, brewery, runs, root) for job in lay_out(placed, size, delete_inputs=delete_inputs)]
        for size in (NEAR_EMPTY_SCALE, scale / 10, scale)
    )
    growths = [Growth(*each, limit_bytes) for each in zip(cases, empty, small, large, strict=True)]
    click.echo(table([HEADER, *(growth.row() for growth in growths)]))
    if any(growth.fails for growth in growths):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
