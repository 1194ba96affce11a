"""How jobs scale from one host to sixteen, in the emulation of `brewery bench --emulate`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import options, report
from benchmarks.case import Job
from benchmarks.cases import named
from benchmarks.race import compile_bytecode
from brewery.bench.plot import plot
from brewery.bench.scaling import Measurement, measure
from brewery.coordinator.run.report import Settings
from brewery.manifest import LoadOptions, load_job

CASES = "orders", "to-parquet", "aggregate-50k", "sort", "deduplicate"
COUNTS = 1, 2, 4, 8, 16
MANY = 8
"""With fewer brewers than this, a run takes long and varies little, so it is made once and not three times."""


@click.command(context_settings=options.SETTINGS)
@click.argument("names", nargs=-1, metavar="[CASE]...")
@options.scale
@options.root
@click.option("--svg", "svg_file", type=click.Path(dir_okay=False, path_type=Path), help="Plot the speed-ups here.")
def main(names: tuple[str, ...], scale: float, root: Path, svg_file: Path | None) -> None:
    """Time cases on remote brewers that each have a tenth of a core, as has the coordinator. It needs root."""
    compile_bytecode()
    curves = {case.name: curve(Job.create(case, root, scale)) for case in named(names or CASES)}
    rows = [["Case", *map(str, COUNTS), "Speed-up", "Coordinator"]]
    for name, each in curves.items():
        times = (f"{point.seconds:.2f} s" for point in each)
        rows.append([name, *times, f"{each[-1].speed_up:.1f}x", f"{each[-1].coordinator_share:.1%}"])
    click.echo(report.table(rows))
    if svg_file:
        svg_file.write_text(plot("Speed-up over one brewer, in an emulation of hosts", curves))


def curve(laid_out: Job) -> list[Measurement]:
    job, points = load_job(laid_out.folder, LoadOptions()), list[Measurement]()
    with TemporaryDirectory(dir=laid_out.folder) as scratch, TemporaryDirectory(dir=laid_out.folder) as outputs:
        for count in COUNTS:
            runs = 3 if count >= MANY else 1
            points += measure(job, [count], runs, Settings(scratch=scratch), Path(outputs), emulate=True)
            click.echo(f"{laid_out.case.name} on {count}: {points[-1].seconds:.2f} s", err=True)
    if len({digest for point in points for digest in point.sha256}) > 1:
        raise click.ClickException(f"The outputs of {laid_out.case.name} differ.")
    return [point._replace(speed_up=points[0].seconds / point.seconds) for point in points]


if __name__ == "__main__":
    main()
