"""Speed-up against brewers, as SVG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle

from brewery.bench.scaling import Measurement

_WIDTH, _HEIGHT, _MARGIN, _LINE_HEIGHT = 640, 420, 60, 20
_COLOURS = "#b45309", "#1d4ed8", "#15803d", "#a21caf", "#334155"


def plot(title: str, curves: Mapping[str, Sequence[Measurement]]) -> str:
    """Each curve has a name, and all have the same numbers of brewers."""
    counts = [each.workers for each in next(iter(curves.values()))]
    ideal = counts[-1] / counts[0]
    top = max(ideal, *(each.speed_up for curve in curves.values() for each in curve))
    right, bottom = _WIDTH - _MARGIN, _HEIGHT - _MARGIN

    def x(workers: int) -> int:
        return round(_MARGIN + (right - _MARGIN) * workers / counts[-1])

    def y(speed_up: float) -> int:
        return round(bottom - (bottom - _MARGIN) * speed_up / top)

    elements = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_WIDTH // 2}" y="28" font-size="16">{escape(title)} (dashed: ideal)</text>',
        f'<text x="{_WIDTH // 2}" y="{bottom + 42}">brewers</text>',
        f'<path d="M{_MARGIN},{_MARGIN} V{bottom} H{right}" fill="none" stroke="black"/>',
        f'<path d="M{x(counts[0])},{y(1)} L{right},{y(ideal)}" stroke="gray" stroke-dasharray="6"/>',
    ]
    for count in counts:
        elements += [
            f'<text x="{x(count)}" y="{bottom + 20}">{count}</text>',
            f'<text x="{_MARGIN - 20}" y="{y(count / counts[0]) + 4}">{count / counts[0]:.3g}x</text>',
        ]
    for line, ((name, curve), colour) in enumerate(zip(curves.items(), cycle(_COLOURS)), 1):
        points = [(x(each.workers), y(each.speed_up)) for each in curve]
        path = " ".join(f"{across},{down}" for across, down in points)
        elements += [
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>',
            *(f'<circle cx="{across}" cy="{down}" r="3" fill="{colour}"/>' for across, down in points),
            f'<text x="{_MARGIN + 20}" y="{_MARGIN + line * _LINE_HEIGHT}" fill="{colour}" text-anchor="start">'
            f"{escape(name)}: {curve[-1].speed_up:.1f}x</text>",
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        'font-family="sans-serif" font-size="13" text-anchor="middle">'
    )
    return "\n".join([opening, *elements, "</svg>\n"])
