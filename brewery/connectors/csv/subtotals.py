"""Finds a subtotal in a CSV file, past the rows that the rules of the top look at."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from brewery import native
from brewery.connectors.csv.head import line_breaks, ragged_rows
from brewery.connectors.csv.layout import Layout
from brewery.connectors.margins.bottom import BOTTOM_ROWS, LABEL_PARTS, TRIED_LABELS, has_total_label
from brewery.connectors.margins.rows import Unclear
from brewery.connectors.margins.top import TOP_ROWS
from brewery.connectors.margins.totals import refuse_first_subtotal

_AROUND_BYTES = 16 << 10


def check_first_labels(rows: bytes, layout: Layout, label: str) -> None:
    for at in sorted(at for part in LABEL_PARTS for at in islice(_lines_with(rows, part.encode()), TRIED_LABELS)):
        if rows.count(b"\n", 0, at) >= TOP_ROWS - 1:
            try:
                _check_line(rows, at, layout)
            except Unclear as unclear:
                raise unclear.error(label) from None


def _lines_with(rows: bytes, part: bytes) -> Iterator[int]:
    end = 0
    while (at := rows.find(part, end)) >= 0:
        yield rows.rfind(b"\n", 0, at) + 1
        end = rows.find(b"\n", at) + 1 or len(rows)


def _check_line(rows: bytes, at: int, layout: Layout) -> None:
    dialect, line = layout.dialect, layout.first_line + line_breaks(rows[:at])
    below = ragged_rows(rows[at : at + _AROUND_BYTES], 0, dialect, line, BOTTOM_ROWS).rows
    if not below or not has_total_label(below[0]):
        return
    cells = native.Cells(native.padded([rows]), dialect.native(), 0, at, len(rows), False)
    if cells.end != at or not cells.height:
        return  # The line is within a quoted cell.

    def above(columns: Sequence[int]) -> Iterator[dict[int, list[str]]]:
        yield {column: cells.strings(column) for column in columns if column < dialect.width}

    previous = ragged_rows(cells.record(cells.height - 1).encode(), 0, dialect, line - 1).rows
    refuse_first_subtotal([*previous, *below], len(previous), above)
