"""The first bytes of a CSV file, read a record at a time and in any dialect. `layout` draws the conclusions."""

from __future__ import annotations

import re
from functools import cache
from itertools import islice
from typing import NamedTuple

from brewery import native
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

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class FileHead:
    def __init__(self, data: bytes, final: bool, label: str) -> None:
        # The LF of a CRLF may be yet to come.
        self.data = data if final else data.removesuffix(b"\r")
        self.final = final
        self.label = label
        self.buffer = native.padded([self.data])

    def line_at(self, at: int) -> int:
        data = self.data
        return 1 + data.count(b"\n", 0, at) + data.count(b"\r", 0, at) - data.count(b"\r\n", 0, at)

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

    def scan(self, dialect: Dialect, begin: int, size: int = _SAMPLE_BYTES) -> native.Cells:
        """Read the whole records that start within `size` bytes of `begin`."""
        if not self.final and len(self.data) < min(begin + _LEAST_SAMPLE_BYTES, MAX_HEADER_BYTES // 2):
            raise NeedMore
        return native.Cells(self.buffer, dialect.native(), begin, begin + size, len(self.data), self.final)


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
