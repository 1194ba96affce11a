"""The first bytes of a CSV file, read a record at a time and in any dialect. `layout` draws the conclusions."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from brewery import native
from brewery.connectors.margins.rows import TextRow, with_gaps
from brewery.errors import DataError, Place
from brewery.native import Damage, Dialect
from brewery.schema import MAX_COLUMNS

MAX_HEADER_BYTES = 4 << 20
"""The header must end this near the start of the file. Given as many bytes, `detect_layout` never asks for more."""

_SAMPLE_BYTES = 64 << 10
"""The rows that count as evidence start within this many bytes of the header."""
_LEAST_SAMPLE_BYTES = 8 << 10
"""With fewer bytes than this after the header, more of the file is asked for."""
_LINE_END = re.compile(rb"\r\n?|\n")


class NeedMore(Exception):
    """The bytes given end too soon; call again with a longer prefix of the file."""


class Record(NamedTuple):
    begin: int
    end: int
    """Where the next record starts."""
    cells: list[str]
    """Trimmed. Empty if the record is damaged."""
    dialect: Dialect
    bad: native.BadRecord | None = None


class HeadRows(NamedTuple):
    """Rows for the rules of `margins`, and where each begins and ends."""

    rows: list[TextRow]
    spans: list[tuple[int, int]]


def line_breaks(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def ragged_rows(data: bytes, at: int, dialect: Dialect, first_line: int, count: int | None = None) -> HeadRows:
    """Read the rows from `at` on, however many cells each has, which the native scanner cannot do."""
    found: list[tuple[int, int, list[str]]] = []
    spans: list[tuple[int, int]] = []
    comment, begin, line, last_line = dialect.comment.encode(), at, first_line, first_line - 1

    def lines() -> Iterator[str]:
        nonlocal at, begin, line, last_line
        for text in data[at:].splitlines(keepends=True):
            is_comment = at == begin and comment and text.startswith(comment)
            at, last_line = at + len(text), last_line + 1
            if is_comment:
                begin, line = at, last_line + 1
            else:
                yield text.decode(errors="replace")

    with suppress(csv.Error):
        for cells in _reader(lines(), dialect):
            if any(trimmed := [cell.strip() for cell in cells]):
                found.append((line, last_line, trimmed))
                spans.append((begin, at))
            if len(found) == count:
                break
            begin, line = at, last_line + 1
    return HeadRows(with_gaps(found), spans)


def cells_of(line: bytes, dialect: Dialect) -> list[str]:
    """The cells of one short line, taken alone."""
    text = line.decode(errors="replace")
    return next(_reader([text], dialect)) if dialect.quote and dialect.quote in text else text.split(dialect.delimiter)


def _reader(lines: Iterable[str], dialect: Dialect) -> Iterator[list[str]]:
    return csv.reader(
        lines,
        delimiter=dialect.delimiter,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        skipinitialspace=" " not in (dialect.delimiter, dialect.quote, dialect.escape),
    )


class FileHead:
    def __init__(self, data: bytes, final: bool, label: str) -> None:
        # The LF of a CRLF may be yet to come.
        self.data = data if final else data.removesuffix(b"\r")
        self.final = final
        self.label = label
        self.buffer = native.padded([self.data])

    def line_at(self, at: int) -> int:
        return 1 + line_breaks(self.data[:at])

    def error(self, message: str, at: int, hint: str | None) -> DataError:
        return DataError(message, Place(self.label, self.line_at(at)), hint)

    def is_end(self, at: int) -> bool:
        """Whether the file ends here."""
        if at >= len(self.data) and not self.final:
            raise NeedMore
        return at >= len(self.data)

    def after_lines(self, count: int) -> int:
        ends = islice(_LINE_END.finditer(self.data), min(count - 1, len(self.data)), None)
        return match.end() if (match := next(ends, None)) else len(self.data)

    def after_line(self, at: int) -> int:
        return match.end() if (match := _LINE_END.search(self.data, at)) else len(self.data)

    def after_empty_lines(self, at: int, separators: str, quote: str | None = None) -> int:
        """Pass the lines that hold nothing but spaces, separators and, given a `quote`, empty quoted cells."""
        run = _emptiness(separators, quote).match(self.data, at)
        assert run
        end = run.end()
        if end == at or self.is_end(end):
            return end
        return max(at, self.data.rfind(b"\n", at, end) + 1, self.data.rfind(b"\r", at, end) + 1)

    def outline(self, at: int, separators: str, dialect: Dialect) -> tuple[str, int]:
        """Return the record with a `q` in place of each quoted cell, and its end: `"a,b";c` gives `q;c`.

        This shows which separators stand outside quotes. The native scanner cannot, since it must be given just one.
        """
        parts = []
        for token in _tokens(separators, dialect.quote, dialect.escape).finditer(self.data, at):
            parts.append(self.data[at : token.start()])
            at = token.end()
            if token.lastgroup == "end":
                break
            parts.append((token["spaces"] or b"") + b"q")
        else:
            if not self.final:
                raise NeedMore
            parts.append(self.data[at:])
            at = len(self.data)
        return b"".join(parts).decode("latin-1"), at

    def record(self, at: int, dialect: Dialect) -> Record:
        """Read one record, however many cells it has; `dialect.width` is only a first guess."""
        cells = self.scan(dialect, at, 1)
        if not cells.complete:
            raise NeedMore
        if cells.bad_records:
            bad = cells.bad_records[0]
            if bad.damage != Damage.cell_count:
                return Record(at, cells.end, [], dialect, bad)
            return self.record(at, dialect._replace(width=bad.cells))
        if dialect.width > MAX_COLUMNS:
            raise self.error(f"the file has {dialect.width:,} columns; the limit is {MAX_COLUMNS:,}", at, None)
        values = ["".join(cells.strings(column)).strip() for column in range(dialect.width)]
        return Record(at, cells.end, values, dialect)

    def rows(self, at: int, dialect: Dialect, count: int) -> HeadRows:
        """The first whole rows from `at` on."""
        self._require(at)
        data = self.data[: at + _SAMPLE_BYTES]
        rows, spans = found = ragged_rows(data, at, dialect, self.line_at(at), count)
        is_cut = spans and spans[-1][1] == len(data) and not (self.final and len(data) == len(self.data))
        return HeadRows(rows[:-1], spans[:-1]) if is_cut else found

    def scan(self, dialect: Dialect, begin: int, size: int = _SAMPLE_BYTES) -> native.Cells:
        """Read the whole records that start within `size` bytes of `begin`."""
        self._require(begin)
        return native.Cells(self.buffer, dialect.native(), begin, begin + size, len(self.data), self.final)

    def _require(self, at: int) -> None:
        if not self.final and len(self.data) < min(at + _LEAST_SAMPLE_BYTES, MAX_HEADER_BYTES // 2):
            raise NeedMore


@cache
def _emptiness(separators: str, quote: str | None) -> re.Pattern[bytes]:
    blank = f"[{re.escape(separators)} \r\n]*"
    return re.compile((f"{blank}(?:{re.escape(quote * 2)}{blank})*" if quote else blank).encode())


@cache
def _tokens(separators: str, quote: str | None, escape: str | None) -> re.Pattern[bytes]:
    """Match line ends, and the quoted cells and escaped characters that can hide them."""
    q, e = re.escape(quote or ""), re.escape(escape or "")
    pair = f"{q}{q}|{e}." if escape else f"{q}{q}"
    quoted = f"{q}[^{q}{e}]*(?:(?:{pair})[^{q}{e}]*)*{q}?" if quote else "(?!)"
    cell_start = f"(?<![^{re.escape(separators)}\r\n])"
    pattern = f"(?P<end>\r\n?|\n)|{cell_start}(?P<spaces> *){quoted}" + (f"|{e}." if escape else "")
    return re.compile(pattern.encode(), re.DOTALL)
