"""Finds the header of a second table, anywhere in a CSV file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from brewery import native
from brewery.connectors.margins.sections import is_second_header
from brewery.lazy import pl


def second_header(
    data: native.Bytes,
    begin: int,
    cells: native.Cells,
    dialect: native.Dialect,
    columns: Sequence[int],
    words: Sequence[str],
) -> int | None:
    """Return the number of lines between `begin`, where `cells` start, and the header. That may lie just past them."""
    found = []
    for row in cells.rows_with_words(columns[0], words):
        record = native.padded([cells.record(row).encode()])
        if is_second_header(_first_row(record, 0, dialect), columns, words, after_gap=False):
            found.append(pl.Series(cells.lines())[row])
            break
    if cells.skipped > cells.comments + cells.repeated_headers:
        found += islice(_headers_after_gaps(data, begin, cells, dialect, columns, words), 1)
    return min(found, default=None)


def _first_row(data: native.Bytes, at: int, dialect: native.Dialect) -> list[str]:
    """Its cells are all empty if the record is not a row."""
    row = native.Cells(data, dialect.native(), at, at + 1, len(data), True)
    return ["".join(row.strings(column)).strip() for column in range(dialect.width)]


def _headers_after_gaps(
    data: native.Bytes,
    begin: int,
    cells: native.Cells,
    dialect: native.Dialect,
    columns: Sequence[int],
    words: Sequence[str],
) -> Iterator[int]:
    view, settings = memoryview(data), dialect.native()
    gap = rf"({re.escape(dialect.delimiter)}*\r?\n)(?=[^\d\r\n]+[\r\n])".encode()
    for found in chain([re.compile(gap).match(view, begin)], re.compile(b"\n" + gap).finditer(view, begin)):
        if not found or found.start(1) >= cells.end:
            continue
        at = found.end()
        if is_second_header(_first_row(data, at, dialect), columns, words, after_gap=True):
            above = native.Cells(data, settings, begin, at, len(data), False)
            if above.end == at:  # Otherwise these lines are in a quoted cell.
                yield above.line_breaks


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
