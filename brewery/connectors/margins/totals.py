"""Proves whether a table's last row holds its totals, by adding up every other row.

A label proves nothing, since a firm may be named Total. The marks of the numbers are not known yet, so each column is
added up with a decimal point and with a decimal comma, and either may bear the figure out.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from brewery.connectors.margins.bottom import find_bottom, has_total_label, settle_hint
from brewery.connectors.margins.rows import MarginOptions, Row, Unclear, kind_of

_FLOAT_ERROR = 1e-12
_ROUNDING_SHARE = 0.002
"""Rounded rows may miss their total by this much of it."""

Others = Callable[[int, Sequence[int]], Iterable[Mapping[int, Sequence[str]]]]
"""Given a position among the last rows and some columns: their cells in all the rows before it, in batches."""

Verdict = Literal["sum", "summary", "rounded", "doubled", "other"]
"""A summary is a count or a mean. A sum is doubled if subtotals stand among the rows."""


def find_end(
    rows: Sequence[Row], width: int, options: MarginOptions, last_line: int, others: Others | None
) -> tuple[int, str | None]:
    """Return how many of a table's last rows are data, and what the rest is, if there is any."""
    footer, may_be_totals = find_bottom(rows, width, options, last_line)
    if may_be_totals:
        *above, row = rows[:footer]
        if others is None and has_total_label(row):
            raise _unproved(row, "the rows above it cannot be read again", last_line)
        if others and _is_totals_row(row, others(footer - 1, _figures_of(row)), above, last_line):
            return footer - 1, "totals row and footer" if footer < len(rows) else "totals row"
    return footer, "footer" if footer < len(rows) else None


def _figures_of(row: Row) -> list[int]:
    return [column for column, cell in enumerate(row.cells) if kind_of(cell) == "number"]


def _is_totals_row(
    row: Row, batches: Iterable[Mapping[int, Sequence[str]]], above: Sequence[Row], last_line: int
) -> bool:
    """`batches` has the cells of all other rows, by column. `above` holds the last few of those rows."""
    sums = {column: _Sum(row.cells[column]) for column in _figures_of(row)}
    height = 0
    for batch in batches:
        for column, cells in batch.items():
            sums[column].add(cells)
        height += len(next(iter(batch.values())))
    verdicts = [each.verdict(height) for each in sums.values() if not each.is_zero]
    is_labelled = has_total_label(row)
    if "sum" in verdicts and set(verdicts) <= {"sum", "summary"} and (is_labelled or height > 2):
        return True
    if "doubled" in verdicts and any(map(has_total_label, above)):
        hint = f"{settle_hint(row, last_line)} A `filter` step can then drop the subtotals."
        raise Unclear("this seems to be a grand total, with subtotals among the rows above", row.line, hint)
    if "sum" in verdicts or (is_labelled and ("rounded" in verdicts or row.after_gap)):
        raise _unproved(row, "its figures do not quite prove it", last_line)
    return False


def _unproved(row: Row, cause: str, last_line: int) -> Unclear:
    return Unclear(f"this may be a totals row, but {cause}", row.line, settle_hint(row, last_line))


class _Sum:
    """One column's sum, for each decimal mark."""

    def __init__(self, figure: str) -> None:
        self._figure = figure
        self._sums = dict.fromkeys(".,", 0.0)
        self._count = 0
        self.is_zero = not re.search("[1-9]", figure)

    def add(self, cells: Sequence[str]) -> None:
        text = "\n".join(filter(None, cells))
        self._count += len(cells) - cells.count("")
        by_point = _add_up(text, ".")
        self._sums["."] += by_point
        self._sums[","] += _add_up(text, ",") if "." in text or "," in text else by_point

    def verdict(self, height: int) -> Verdict:
        found: set[Verdict] = set()
        for mark, total in self._sums.items():
            figure = _number(self._figure, mark)
            fraction = re.search(rf"\{mark}(\d+)", self._figure)
            half_digit = 0.5 * 10.0 ** -(len(fraction[1]) if fraction else 0)
            slack = half_digit + _FLOAT_ERROR * abs(total)
            if not figure:
                continue
            if abs(total - figure) < slack:
                found.add("sum")
            elif figure in (height, self._count) or abs(total / max(self._count, 1) - figure) < slack:
                found.add("summary")
            elif abs(total - 2 * figure) < 2 * slack:
                found.add("doubled")
            elif abs(total - figure) <= min(half_digit * (self._count + 1), _ROUNDING_SHARE * abs(figure)):
                found.add("rounded")
        ranking: tuple[Verdict, ...] = ("sum", "summary", "doubled", "rounded")
        return next((each for each in ranking if each in found), "other")


def _add_up(lines: str, mark: str) -> float:
    try:
        total = math.fsum(map(float, _plain(lines, mark).split("\n")))
    except (ValueError, OverflowError):
        total = math.nan
    if math.isfinite(total):
        return total
    return sum(_number(cell, mark) for cell in map(str.strip, lines.split("\n")) if kind_of(cell) == "number")


def _plain(text: str, mark: str) -> str:
    return text.replace(",", "") if mark == "." else text.replace(".", "").replace(",", ".")


def _number(cell: str, mark: str) -> float:
    """The value of a number in any dress, or 0 if it has none with this decimal mark."""
    plain = _plain(cell, mark)
    for text, sign in ((plain, 1), (re.sub(r"[^\d.]", "", plain), -1 if re.search("[-−(]", plain) else 1)):
        try:
            return sign * float(text)
        except ValueError:
            continue
    return 0.0
