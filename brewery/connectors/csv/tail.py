"""Finds where a CSV file's records end: before padding, a footer, or a totals row.

A file that can be read anywhere is judged when it is opened, and a stream when it runs out. Both give the same last
bytes to `find_tail`, so both end at the same place. In a long file the start of a record among those bytes is a guess.
A wrong one could only cut a quoted cell short, which the scan then reports.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from brewery import native
from brewery.connectors.csv.boundaries import guess_start, whole_records
from brewery.connectors.csv.head import cells_of, line_breaks, ragged_rows
from brewery.connectors.csv.layout import Layout, ReadOptions
from brewery.connectors.margins import bottom
from brewery.connectors.margins.rows import TextRow, Unclear
from brewery.connectors.margins.top import TOP_ROWS
from brewery.errors import DataError, Place

_TAIL_BYTES = 16 << 10
_BYTES_PER_FOOTER_LINE = 4 << 10
_GLANCE_BYTES = 2 << 10
_GLANCE_LINES = 8
_PADDING = b"\0\x1a"


class Body(NamedTuple):
    """All that follows the header."""

    last: Callable[[int], bytes]
    """Gives this many of the last bytes, or all if there are fewer."""
    blocks: Callable[[int], Iterable[bytes]] | None
    """Gives all but this many of the last bytes. None if they cannot be read again."""
    line_breaks: Callable[[], int]


class Tail(NamedTuple):
    size: int = 0
    """The bytes after the last record."""
    lines: int = 0
    notes: tuple[str, ...] = ()
    kept_totals: tuple[tuple[str, ...], ...] = ()
    """The filled cells of each last row that has a total's label, but that the sums show to be data."""


def tail_bytes(options: ReadOptions) -> int:
    """How many bytes before the padding are looked at."""
    return _TAIL_BYTES + (options.skip_footer or 0) * _BYTES_PER_FOOTER_LINE


def find_tail(body: Body, layout: Layout, options: ReadOptions, label: str) -> Tail:
    size = tail_bytes(options)
    data = body.last(size)
    padding, notes = 0, tuple[str, ...]()
    if data.rstrip(b"\r\n")[-1:] in (b"\0", b"\x1a"):
        if not (padding := _padding(body, size)):
            return Tail()
        data = body.last(size + padding)
        notes = (f"{'Ctrl-Z' if data[-padding] else 'NUL padding'} at the end ignored",)
        data = data[:-padding]

    kept: Sequence[TextRow] = ()
    if options.skip_footer is not None:
        end, what = _before_lines(data, options.skip_footer, label), "footer"
    elif not data or _ends_plainly(data, layout.dialect):
        return Tail(padding, 0, notes)
    else:
        try:
            end, what, kept = _before_footer(data, len(data) < size, body, padding, layout, options)
        except Unclear as unclear:
            lines_before = layout.first_line - 1 + body.line_breaks() - line_breaks(body.last(len(data) + padding))
            raise unclear.error(label, "line", lines_before) from None
    if count := len(data[end:].splitlines()):
        notes += (f"{what} skipped: the last {'line' if count == 1 else f'{count:,} lines'}",)
    totals = tuple(tuple(filter(None, row.cells)) for row in kept[-bottom.TOTALS_ROWS :] if bottom.has_total_label(row))
    return Tail(padding + len(data) - end, count, notes, totals)


def _padding(body: Body, size: int) -> int:
    """More NUL bytes than a record may have are not padding, and are left for the scan to report."""
    data = body.last(size)
    while not (text := data.rstrip(_PADDING + b"\r\n")) and len(data) == size:
        if size >= native.MAX_RECORD_BYTES:
            return 0
        size *= 4
        data = body.last(size)
    return len(data[len(text) :].lstrip(b"\r\n"))


def _ends_plainly(data: bytes, dialect: native.Dialect) -> bool:
    glance = data[-_GLANCE_BYTES:].rstrip(b"\r\n").splitlines()
    *lines, line = glance[-_GLANCE_LINES:] or [b""]
    if b"" in lines or (dialect.delimiter * (dialect.width - 1)).encode() in lines:
        return False
    cells = line.decode(errors="replace").replace('"', "").split(dialect.delimiter)
    above = b"\n".join(lines[1 - bottom.TOTALS_ROWS :]).decode(errors="replace")
    if (len(cells) > dialect.width + 1 and b'"' not in line) or not bottom.is_plain(cells, dialect.width, above):
        return False
    upwards = (cells_of(each, dialect) for each in reversed(glance))
    return not bottom.stands_out(next(upwards), upwards)


def _before_lines(data: bytes, count: int, label: str) -> int:
    lines = data.splitlines(keepends=True)
    if count > len(lines):
        message = f"the file has fewer than {count:,} lines below its header"
        raise DataError(message, Place(label), "Check `connection.skip_footer`.")
    return sum(map(len, lines[: len(lines) - count]))


def _before_footer(
    data: bytes, is_whole: bool, body: Body, padding: int, layout: Layout, options: ReadOptions
) -> tuple[int, str, Sequence[TextRow]]:
    """Return where the records end, what follows them, and the last of them."""
    from brewery.connectors.margins.totals import find_end

    dialect = layout.dialect
    start = 0 if is_whole else guess_start(native.padded([data]), dialect, True)
    found = ragged_rows(data, start, dialect, 1 + line_breaks(data[:start]))
    rows, spans = found.rows[-bottom.BOTTOM_ROWS :], found.spans[-bottom.BOTTOM_ROWS :]

    def others(at: int, columns: Sequence[int]) -> Iterator[dict[int, list[str]]]:
        assert body.blocks
        return _columns(body.blocks(padding + len(data) - spans[at][0]), dialect, columns)

    width = dialect.width - layout.unused
    kept, what = find_end(rows, width, options.margins, len(data.splitlines()), others if body.blocks else None)
    if not what or not (kept or (is_whole and len(rows) == len(found.rows))):
        return len(data), "", rows
    end = spans[kept][0]
    # A lone quote means that these lines are the end of a long cell, or damage that the scan should report.
    return len(data) if dialect.quote and data.count(dialect.quote.encode(), end) % 2 else end, what, rows[:kept]


def check_first_row(head: bytes, body: Body, tail: Tail, layout: Layout, label: str) -> None:
    """Refuse totals that stand directly under the header. `head` starts with the first row."""
    dialect = layout.dialect
    line = head[:_GLANCE_BYTES].lstrip(b"\r\n").partition(b"\n")[0].decode(errors="replace")
    if not bottom.may_lead_with_totals(line.replace('"', "").split(dialect.delimiter)):
        return
    from brewery.connectors.margins.totals import refuse_leading_totals

    def cells(columns: Sequence[int]) -> Iterator[dict[int, list[str]]]:
        assert body.blocks
        return _columns(body.blocks(tail.size), dialect, columns)

    try:
        rows = ragged_rows(head, 0, dialect, layout.first_line, TOP_ROWS).rows
        refuse_leading_totals(rows, cells if body.blocks else None)
    except Unclear as unclear:
        raise unclear.error(label) from None


def _columns(
    blocks: Iterable[bytes], dialect: native.Dialect, columns: Sequence[int]
) -> Iterator[dict[int, list[str]]]:
    for _, cells in whole_records(blocks, dialect, 0):
        yield {column: cells.strings(column) for column in columns if column < dialect.width}


def between(blocks: Iterable[bytes], start: int, stop: int) -> Iterator[bytes]:
    for block in blocks:
        if part := block[max(start, 0) : max(stop, 0)]:
            yield part
        start, stop = start - len(block), stop - len(block)
