"""Turns the origins that brewers give rows back into files and lines."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from brewery.errors import Place
from brewery.ops.work import LINE_BITS
from brewery.piece import Segment


class Origins:
    def __init__(self) -> None:
        self._starts: list[int] = []
        self._segments: list[tuple[str, int, str]] = []
        self._next_lines: dict[str, int] = {}
        self._whole = 0
        """How many of the segments are of pieces that have been read to their end."""

    def add(self, serial: int, segments: Sequence[Segment], lines: Sequence[int], *, is_whole: bool = True) -> None:
        """Record an accepted piece, or as much as has been read of it. One that is being done again changes nothing."""
        start = serial << LINE_BITS
        if not segments or (self._whole and start <= self._starts[self._whole - 1]):
            return
        del self._starts[self._whole :], self._segments[self._whole :]
        next_lines = self._next_lines if is_whole else dict(self._next_lines)
        for (label, first_line, unit), count in zip(segments, lines, strict=False):
            line = first_line or next_lines.get(label, 1)
            self._starts.append(start)
            self._segments.append((label, line - start, unit))
            next_lines[label] = line + count
            start += count
        if is_whole:
            self._whole = len(self._starts)

    def start_stage(self) -> None:
        """Count from line 1 again. Several stages of one step give their results the same label."""
        self._next_lines.clear()

    def locate(self, origin: int) -> tuple[str, int, str]:
        """The label, the line, and what `line` counts."""
        label, shift, unit = self._segments[bisect_right(self._starts, origin) - 1]
        return label, origin + shift, unit

    def place(self, origin: int, column: str | None = None, step: str | None = None) -> Place:
        label, line, unit = self.locate(origin)
        return Place(label, line, column, step, unit)
