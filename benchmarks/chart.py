"""Draws the results that `python -m benchmarks --json` saved, as an SVG bar chart."""

from html import escape
from pathlib import Path

import click

from benchmarks import options, report

WIDTH, LABEL, BAR, GAP = 720, 190, 13, 14
COLOURS = {"brewery": "#d9822b", "polars": "#7d8fa3", "duckdb": "#b5bfca"}
NAMES = {"brewery": "Brewery", "polars": "Polars", "duckdb": "DuckDB"}


@click.command()
@click.argument("output", type=click.Path(path_type=Path))
@options.saved_results
@click.option("--cases", required=True, metavar="NAME=LABEL,…", help="The cases to draw, in order.")
def main(output: Path, files: tuple[Path, ...], cases: str) -> None:
    medians = {name: result.medians for name, result in report.load(files).items()}
    labels = dict(pair.split("=") for pair in cases.split(","))
    scale = (WIDTH - LABEL - 120) / max(medians[name][contender] for name in labels for contender in COLOURS)
    shapes, top = [], GAP
    for name, label in labels.items():
        shapes.append(f'<text x="{LABEL - 10}" y="{top + 1.9 * BAR}" text-anchor="end">{escape(label)}</text>')
        for contender, colour in COLOURS.items():
            seconds = medians[name][contender]
            width = seconds * scale
            shapes.append(f'<rect x="{LABEL}" y="{top}" width="{width:.0f}" height="{BAR - 2}" fill="{colour}"/>')
            text = f"{seconds:.1f} s {NAMES[contender]}"
            shapes.append(f'<text x="{LABEL + width + 6:.0f}" y="{top + BAR - 3}" font-size="11">{text}</text>')
            top += BAR
        top += GAP
    frame = f'width="{WIDTH}" height="{top}" font-family="sans-serif" font-size="13" fill="#24292f"'
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    output.write_text("\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', background, *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main()
