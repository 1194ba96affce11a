"""Finds the header of a second table, anywhere in a CSV file. Only batches that have a blank line are searched."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from brewery import native
from brewery.connectors.margins.bottom import is_second_header


def second_header(
    data: native.Bytes, begin: int, cells: native.Cells, dialect: native.Dialect, columns: Sequence[int]
) -> int | None:
    """Return the number of lines between `begin`, where `cells` start, and the header. That may lie just past them."""
    view, settings = memoryview(data), dialect.native()
    gap = rf"({re.escape(dialect.delimiter)}*\r?\n)(?=[^\d\r\n]+[\r\n])".encode()
    for found in chain([re.compile(gap).match(view, begin)], re.compile(b"\n" + gap).finditer(view, begin)):
        if not found or found.start(1) >= cells.end:
            continue
        at = found.end()
        row = native.Cells(data, settings, at, at + 1, len(data), False)
        if row.height and is_second_header([row.strings(each)[0].strip() for each in range(dialect.width)], columns):
            above = native.Cells(data, settings, begin, at, len(data), False)
            if above.end == at:  # Otherwise these lines are in a quoted cell.
                return above.line_breaks
    return None


def with_gaps_ahead(runs: Iterable[bytes], delimiter: str) -> Iterator[bytes]:
    """Move a blank line from the end of each run of records to the start of the next, so that it can be searched."""
    gap, blank = b"", f"{delimiter}\r\n".encode()
    for run in runs:
        run = gap + run
        at = run.rfind(b"\n", 0, -1) + 1
        run, gap = (run, b"") if run[at:].strip(blank) else (run[:at], run[at:])
        if run:
            yield run
    if gap:
        yield gap
