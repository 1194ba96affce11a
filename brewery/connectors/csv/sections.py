"""Finds the header of a second table, or a labelled row that is no record, anywhere in a CSV file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

from brewery import native
from brewery.connectors.margins.labels import LABEL_STARTS, NO_RECORD, is_no_record
from brewery.connectors.margins.rows import TextRow
from brewery.connectors.margins.sections import SECOND_TABLE, is_second_header
from brewery.lazy import pl

if TYPE_CHECKING:
    from brewery.connectors.csv.pieces import RecordForm


def first_stray_row(
    data: native.Bytes, begin: int, cells: native.Cells, form: RecordForm
) -> tuple[int, tuple[str, str]] | None:
    """Return the number of lines from `begin`, where `cells` start, to that row, and the reason with its hint.

    A header may lie just past the cells.
    """
    dialect, words = form.dialect, form.naming_words
    columns = [form.columns[name] for name in form.value_columns]
    full = [form.columns[name] for name in form.full_columns if name in form.columns]
    found = []
    for row in cells.rows_with_words(columns[0], [*words, *(f"{start}*" for start in LABEL_STARTS)]):
        texts = _first_row(native.padded([cells.record(row).encode()]), 0, dialect)
        is_labelled = (
            is_no_record(TextRow(0, texts), columns, full) and tuple(filter(None, texts)) not in form.kept_totals
        )
        if is_labelled or is_second_header(texts, columns, words, after_gap=False):
            found.append((pl.Series(cells.lines())[row], NO_RECORD if is_labelled else SECOND_TABLE))
            break
    if cells.skipped > cells.comments + cells.repeated_headers:
        headers = _headers_after_gaps(data, begin, cells, dialect, columns, words)
        found += [(lines, SECOND_TABLE) for lines in islice(headers, 1)]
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
