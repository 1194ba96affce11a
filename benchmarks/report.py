"""Results as Markdown tables and as JSON. `python -m benchmarks.report` sums up saved results in one table."""

import json
import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import click

from benchmarks import options
from benchmarks.cases import groups
from benchmarks.interfaces import CONTENDER_NAMES
from benchmarks.race import Result

FORMAT_VERSION = 2


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    cells.insert(1, ["---"] * len(rows[0]))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def as_markdown(results: Sequence[Result]) -> str:
    names = list(dict.fromkeys(name for result in results for name in [*result.seconds, *result.cannot]))
    interfaces = _interfaces(results)
    rows = [["Case", *names, "Brewery rows/s", *(f"Ratio: {name}" for name in interfaces), "Target", "Same output"]]
    for result in results:
        times = {name: f"{seconds:.2f} s" for name, seconds in result.medians.items()}
        times |= {name: f"cannot: {reason}" for name, reason in result.cannot.items()}
        seconds = next(iter(result.by_interface.values()), None)
        speed = f"{result.rows / seconds:,.0f}" if seconds else "-"
        ratios = [f"{result.ratios[name]:.2f}x" if name in result.ratios else "-" for name in interfaces]
        # The weakest agreement speaks for the case.
        agreement = "FAILED" if result.error else max(result.agreement.values(), default="not compared")
        rows.append(
            [result.case, *(times.get(name, "-") for name in names), speed, *ratios, _target(result), agreement]
        )
    return table(rows)


def as_summary(results: Sequence[Result]) -> str:
    interfaces = _interfaces(results)
    rows = [["Case", "Rows", "Fastest peer", *interfaces]]
    for result in results:
        cells = {name: f"{seconds:.2f} s" for name, seconds in result.by_interface.items()}
        cells |= {name: f"{ratio:.2f}x" for name, ratio in result.ratios.items()}
        peer = f"{name}, {result.medians[name]:.2f} s" if (name := result.fastest_peer) else "-"
        absent = "FAILED" if result.error else "-"
        rows.append([f"`{result.case}`", f"{result.rows:,}", peer, *(cells.get(name, absent) for name in interfaces)])
    return table(rows)


def as_means(results: Sequence[Result]) -> str:
    """The geometric mean of each group's ratios. The count shows if a case failed, had no peer or was not run."""
    rows = [["Group", "Interface", "Cases", "Geometric mean", "Least"]]
    for group, members in groups().items():
        names = {case.name for case in members}
        for interface in _interfaces(results):
            ratios = {each.case: each.ratios[interface] for each in results if interface in each.ratios}
            if ratios := {name: ratio for name, ratio in ratios.items() if name in names}:
                least = min(ratios, key=ratios.__getitem__)
                count, mean = f"{len(ratios)} of {len(members)}", geometric_mean(ratios.values())
                rows.append([f"`{group}`", interface, count, f"{mean:.2f}x", f"{ratios[least]:.2f}x, `{least}`"])
    return table(rows)


def as_json(results: Sequence[Result], scale: float) -> str:
    report = {
        "version": FORMAT_VERSION,
        "scale": scale,
        "machine": {"platform": platform.platform(), "cores": os.cpu_count(), "python": platform.python_version()},
        "peers": {name: version(name) for name in ("polars", "duckdb")},
        "cases": [{**asdict(result), "medians": result.medians, "ratios": result.ratios} for result in results],
    }
    return json.dumps(report, indent=2) + "\n"


def load(files: Iterable[Path]) -> dict[str, Result]:
    """By case. Where files hold the same one, the last counts."""
    return {
        saved["case"]: Result(**{field.name: saved[field.name] for field in fields(Result)})
        for file in files
        for saved in json.loads(file.read_text())["cases"]
    }


def _interfaces(results: Sequence[Result]) -> list[str]:
    return [name for name in CONTENDER_NAMES if any(name in result.by_interface for result in results)] or ["job"]


def _target(result: Result) -> str:
    if not result.target:
        return "-"
    missed = ", ".join(name for name, ratio in result.ratios.items() if ratio < result.target)
    return f"{result.target:g}x" + (f" MISSED by {missed}" if missed else " met" if result.ratios else "")


@click.command(context_settings=options.SETTINGS)
@options.saved_results
def main(files: tuple[Path, ...]) -> None:
    """Print a row for each case that `python -m benchmarks --json` saved, with a column for each interface.

    A cell is the ratio to the fastest peer, or the time if there is no peer. A second table sums up each group.
    """
    results = list(load(files).values())
    click.echo(f"{as_summary(results)}\n\n{as_means(results)}")


if __name__ == "__main__":
    main()
