"""Finds where the rows of a fixed-width file lie. The columns are declared, so a header is only skipped."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from brewery.connectors.files.lines import Texts
from brewery.connectors.files.source import require_line_feeds
from brewery.connectors.fixed.pieces import FixedRows
from brewery.connectors.margins import top
from brewery.connectors.margins.bottom import BOTTOM_ROWS
from brewery.connectors.margins.rows import MarginOptions, TextRow, Unclear, span, with_gaps
from brewery.connectors.margins.totals import find_end, refuse_subtotals
from brewery.errors import DataError, Place
from brewery.piece import BATCH_BYTES, Extent, cut, read

_WINDOW_BYTES = 64 << 10


class FixedTable(NamedTuple):
    label: str
    body: Extent
    first_line: int
    headers: list[str]
    skipped_lines: int
    notes: list[str]


def find_table(text: Extent, label: str, options: MarginOptions, form: FixedRows) -> FixedTable:
    require_line_feeds(text, label)
    table = _above_footer(_below_header(text, label, options, form), options, form)
    if options.skip_footer is None:
        try:
            refuse_subtotals(_rows(_edge_lines(table.body, top.TOP_ROWS, at_end=False), table.first_line, form))
        except Unclear as unclear:
            raise unclear.error(label) from None
    return table


def _below_header(text: Extent, label: str, options: MarginOptions, form: FixedRows) -> FixedTable:
    above = options.skip_rows or 0
    lines = _edge_lines(text, above + top.TOP_ROWS, at_end=False)
    if above > len(lines):
        raise DataError(f"the file has fewer than {above:,} lines", Place(label), "Check `connection.skip_rows`.")
    rows = _rows(lines[above:], above + 1, form)
    try:
        found = top.find_declared_header(rows, list(form.spans), options)
    except Unclear as unclear:
        raise unclear.error(label) from None
    header = rows[found.start : found.body]
    above = header[-1].line if header else above
    start = sum(map(len, lines[:above]))
    notes = [f"{span(1, above, 'line')} above the data skipped"] if above else []
    headers = [lines[row.line - 1].decode(errors="replace").rstrip() for row in header]
    body = Extent(text.file, text.start + start, text.size - start)
    return FixedTable(label, body, above + 1, headers, above - found.header_rows, notes)


def _above_footer(table: FixedTable, options: MarginOptions, form: FixedRows) -> FixedTable:
    body, notes = table.body, list(table.notes)
    lines = _edge_lines(body, options.skip_footer or BOTTOM_ROWS, at_end=True)
    if lines and (padding := len(lines[-1]) - len(lines[-1].rstrip(b"\0\x1a"))):
        notes.append("Ctrl-Z or NUL padding at the end ignored")
        body = body._replace(size=body.size - padding)
        lines = _edge_lines(body, options.skip_footer or BOTTOM_ROWS, at_end=True)

    def before(line: int) -> Extent:
        return body._replace(size=body.size - sum(map(len, lines[line - 1 :])))

    def others(at: int, columns: Sequence[int]) -> Iterator[dict[int, list[str]]]:
        spans = list(form.spans.values())
        for batch in _batches(before(rows[at].line)):
            texts = [text for text in batch.decode(errors="replace").split("\n") if _is_row(text, form)]
            yield {each: [text[spans[each].start : spans[each].stop].strip() for text in texts] for each in columns}

    if options.skip_footer is not None:
        if options.skip_footer > len(lines):
            message = f"the file has fewer than {options.skip_footer:,} lines of data"
            raise DataError(message, Place(table.label), "Check `connection.skip_footer`.")
        count, what = options.skip_footer, "footer"
    else:
        rows = _rows(lines, 1, form)
        try:
            kept, found = find_end(rows, len(form.spans), options, len(lines), others)
        except Unclear as unclear:
            lines_before = table.first_line - 1 + sum(batch.count(b"\n") for batch in _batches(before(1)))
            raise unclear.error(table.label, "line", lines_before) from None
        count, what = (len(lines) + 1 - rows[kept].line, found) if found else (0, "")
    if count:
        notes.append(f"{what} skipped: the last {'line' if count == 1 else f'{count:,} lines'}")
    return table._replace(body=before(len(lines) + 1 - count), skipped_lines=table.skipped_lines + count, notes=notes)


def _edge_lines(text: Extent, count: int, *, at_end: bool) -> list[bytes]:
    """The first or last lines, with their line ends."""
    size = _WINDOW_BYTES
    while True:
        start = max(text.size - size, 0) if at_end else 0
        lines = io.BytesIO(read([cut(text, start, start + size)])).readlines()
        if len(lines) > count or size >= min(text.size, 16 * BATCH_BYTES):
            return lines[-count:] if at_end else lines[:count]
        size *= 4


def _batches(text: Extent) -> Iterator[bytes]:
    while text.size:
        part = Texts([]).records(text, BATCH_BYTES)
        yield bytes(read([part]))
        text = Extent(text.file, text.start + part.size, text.size - part.size)


def _is_row(text: str, form: FixedRows) -> bool:
    return bool(text.strip()) and not (form.comment and text.startswith(form.comment))


def _rows(lines: Sequence[bytes], first_line: int, form: FixedRows) -> list[TextRow]:
    """A line that stops short of the last column is one cell."""
    found = []
    last_start = max(each.start for each in form.spans.values())
    for number, line in enumerate(lines, first_line):
        text = line.decode(errors="replace").rstrip("\r\n")
        if _is_row(text, form):
            cells = [text[each.start : each.stop].strip() for each in form.spans.values()]
            is_short = len(text) <= last_start and not form.pad_short_rows
            found.append((number, number, [text.strip()] if is_short or not any(cells) else cells))
    return with_gaps(found)
