"""Settle how a CSV file is laid out from its first bytes: where the header is, and the dialect of the rows.

The header is split at each separator that it holds, and the rows below show which split is right. For example,
`name;price, net` splits at the semicolon or at the comma. If the rows are like `ale;3`, only the semicolon gives them
the header's two cells. If both splits fit, the answer is an error that names the key to set.

Which line is the header is for the rules of `margins.top` to say. Most files are plain enough not to need them.

Damage in single rows is not judged here: it is left for the reader, which can reject them one by one.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from brewery import native
from brewery.connectors.csv.damage import explain
from brewery.connectors.csv.head import MAX_HEADER_BYTES, FileHead, NeedMore, Record
from brewery.connectors.csv.separators import (
    NUMBER,
    UNIT_SEPARATOR,
    first_rows,
    has_decimal_commas,
    refuse_other_separator,
)
from brewery.connectors.csv.signatures import markup_of, require_text
from brewery.connectors.margins import top
from brewery.connectors.margins.rows import MarginOptions, TextRow, Unclear, column_kinds, is_value
from brewery.errors import DataError, Place
from brewery.native import Damage, Dialect
from brewery.schema import distinct_names

__all__ = ["MAX_HEADER_BYTES", "Layout", "NeedMore", "ReadOptions", "detect_layout", "has_layout"]

_GLANCE_BYTES = 4 << 10
"""If the rows in this span all fit a plain header, no more are looked at."""
_ROW_NAME = "row_name"
_BOM = b"\xef\xbb\xbf"
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEP_LINE = re.compile(rb'(?i)("?)sep=([^\r\n"\x00\x80-\xff])\1[,;\t ]*(?:\r\n?|\n|\Z)')
_RARE_SEPARATORS = "~^\x01\x1f"
"""A header that holds one of these, and no usual separator, is split at it if the rows bear that out."""


class ReadOptions(NamedTuple):
    """What the user said of a file; `options.CsvConnection` describes each field."""

    delimiter: str | None = None
    quote: str | None = '"'
    escape: str | None = None
    encoding: str = "utf-8"
    skip_rows: int | None = None
    header: bool | None = None
    header_rows: int | None = None
    skip_footer: int | None = None
    comment: str | None = None
    pad_short_rows: bool = False
    null_values: tuple[str, ...] = ()
    trusts_quotes: bool = False
    """The user has named the quote, so it may join any lines."""

    @property
    def margins(self) -> MarginOptions:
        return MarginOptions(self.skip_rows, self.header, self.header_rows, self.skip_footer, self.pad_short_rows)


class Layout(NamedTuple):
    names: list[str]
    dialect: Dialect
    begin: int
    """The byte offset of the first data record."""
    first_line: int
    """The physical line of that record, from 1."""
    line_end: str
    """The header's, or LF if it has none."""
    notes: tuple[str, ...]
    """What was detected or skipped, for the run's summary."""
    skipped_lines: int = 0
    """The lines before the first record, but for those of the header."""
    unused: int = 0
    """How many more columns follow those of `names`, with no name, and no value in the first rows."""
    has_header: bool = True


def detect_layout(head: bytes, final: bool, options: ReadOptions, label: str) -> Layout:
    """Settle the layout of the file called `label`. `head` is a prefix of it in UTF-8, or if `final` all of it."""
    require_text(head, label)
    text = head.removeprefix(_BOM)
    try:
        layout = _Detector(FileHead(text, final, label), options).layout()
    except Unclear as unclear:
        raise unclear.error(label) from None
    except NeedMore:
        if len(head) < MAX_HEADER_BYTES:
            raise
        message = f"the header does not end within the first {MAX_HEADER_BYTES >> 20} MB"
        hint = "Look for a quote that is never closed, and check `connection.quotechar` and `connection.skip_rows`."
        raise DataError(message, Place(label), hint) from None
    return layout if text is head else layout._replace(begin=layout.begin + len(head) - len(text))


def has_layout(head: bytes, final: bool, layout: Layout, its_head: bytes) -> bool:
    """Whether a file starts just as another of this layout does. That spares most files of a glob any detection."""
    begin = layout.begin
    if not layout.dialect.headers or layout.dialect.width == 1 or layout.unused or head[:begin] != its_head[:begin]:
        return False
    size = min(len(head), begin + 2 * _GLANCE_BYTES)
    data, is_all = native.padded([head[:size]]), final and size == len(head)
    glance = native.Cells(data, layout.dialect.native(), begin, begin + _GLANCE_BYTES, size, is_all)
    return glance.height > 0 and not (glance.skipped or glance.bad_records) and head[begin - 1] in b"\r\n"


class _Header(NamedTuple):
    record: Record
    upper: Sequence[TextRow]
    """The rows of names above the last."""
    body: int
    """Where the data starts."""


class _Detector:
    def __init__(self, head: FileHead, options: ReadOptions) -> None:
        self.head = head
        self.options = options
        self.delimiter = options.delimiter
        self.quoting = Dialect(
            1, ",", options.quote, options.escape, spaces_after_quotes=True, comment=options.comment or ""
        )
        self.has_header = options.header is not False
        self.may_have_title = options.skip_rows is None
        self.notes: list[str] = []

    @property
    def separators(self) -> str:
        """The characters that may yet be the delimiter."""
        taken = (self.options.quote, self.options.escape)
        return self.delimiter or "".join([mark for mark in _SEPARATORS if mark not in taken])

    def layout(self) -> Layout:
        head, options = self.head, self.options
        at = self._after_preamble()
        header, upper, begin = self._plain_header(at) or self._header_of_r(at) or self._find_header(at)
        dialect = self._fit_rows(header, begin)

        if dialect.delimiter != "," and dialect.width > 1 and not options.delimiter:
            self.notes.append(f"cells separated by {_SEPARATORS.get(dialect.delimiter, repr(dialect.delimiter))}")
        if dialect.skip_spaces:
            self.notes.append("spaces after separators dropped")
        if dialect.trailing_delimiter or dialect.width < len(header.cells):
            self.notes.append("trailing separator ignored")

        names = [f"column_{number + 1}" for number in range(dialect.width)]
        line = head.data[header.begin : header.end]
        header_lines = 0
        if self.has_header:
            names = top.joined_names([*upper, TextRow(0, header.cells)], dialect.width)
            header_lines = len(upper) + len(line.splitlines())
            dialect = dialect._replace(headers=self._repeatable(header, upper, dialect, begin))
        if unused := self._unused_columns(names, dialect, begin):
            self.notes.append(f"{unused:,} empty {'column' if unused == 1 else 'columns'} without a name dropped")
        line_end = "\r\n" if line.endswith(b"\r\n") else "\r" if line.endswith(b"\r") else "\n"
        dialect = dialect._replace(pad_short_rows=options.pad_short_rows, null_values=options.null_values)
        first_line = head.line_at(begin)
        skipped = max(first_line - 1 - header_lines, 0)
        names = distinct_names(names[: len(names) - unused])
        return Layout(names, dialect, begin, first_line, line_end, tuple(self.notes), skipped, unused, self.has_header)

    # The header.

    def _plain_header(self, at: int) -> _Header | None:
        head = self.head
        outline, _ = head.outline(at, self.separators, self.quoting)
        if "\0" in outline:
            hint = "If it is text, set `connection.encoding`; utf-16-le is likely."
            raise head.error("the file holds NUL bytes, so it is not text in the expected encoding", at, hint)
        if self.has_header and (markup := markup_of(head.data[at:])):
            raise head.error(f"this is not CSV text: it is {markup[0]}", at, markup[1])
        header, *others = self._readings(at, outline)
        if others or len(header.cells) < 2 or not self.has_header or self.options.header_rows:
            return None
        glance = head.scan(header.dialect, header.end, _GLANCE_BYTES)
        if glance.skipped or glance.bad_records or not glance.height:
            return None
        second, later = (glance.record(row).split(header.dialect.delimiter) for row in (0, glance.height - 1))
        return _Header(header, [], header.end) if top.is_plain(header.cells, second, later) else None

    def _header_of_r(self, at: int) -> _Header | None:
        """R's `write.table` starts each row with its name, and has no name for that column. It quotes all names.

        Such a header looks like a title, unless the rows are numbered or the user has said where the table starts.
        """
        head, marks = self.head, re.escape(self.delimiter or f"{self.separators} ")
        found = re.compile(rf'"[^"\n]*"(?:[{marks}]"[^"\n]*")*\r?\n(?="[^"\n]+"([{marks}]))'.encode()).match(
            head.data, at
        )
        if not found or not self.has_header or self.options.header_rows or self.options.quote != '"':
            return None
        mark = found[1].decode()
        quoting = self.quoting._replace(delimiter=mark, spaces_after_quotes=mark != " ")
        header = head.record(at, quoting._replace(width=head.outline(at, mark, quoting)[0].count(mark) + 1))
        dialect = header.dialect._replace(width=header.dialect.width + 1)
        rows = head.scan(dialect, header.end)
        names = rows.strings(0)
        if header.bad or rows.height <= max(len(rows.bad_records), 1) or not any(rows.strings(dialect.width - 1)):
            return None
        is_numbered = names[:1] == ["1"] and all(map(str.isdecimal, names))
        if len(set(names)) < len(names) or (self.may_have_title and not is_numbered):
            return None
        self.delimiter = mark
        self.notes.append(f"the header lacks a name, so the first column is {_ROW_NAME!r}, as R writes it")
        return _Header(header._replace(cells=[_ROW_NAME, *header.cells], dialect=dialect), [], header.end)

    def _find_header(self, at: int) -> _Header:
        margins = self.options.margins
        rows, spans = first_rows(self.head, at, self.separators, self.quoting)
        start = top.find_start(rows, margins)
        skipped, at = rows[:start], spans[start][0] if start else at
        header = self._header_at(at)
        rows, spans = self.head.rows(at, header.dialect, top.TOP_ROWS)
        if len(header.cells) == 1 and not self.delimiter:
            rows, spans = self.head.rows(at, header.dialect._replace(delimiter=UNIT_SEPARATOR), top.TOP_ROWS)
            refuse_other_separator(rows)
        if not rows or spans[0][0] != at:  # The header is too long to judge, or has no names.
            return _Header(header, [], header.end if self.has_header else at)
        found = top.find_header(rows, 0, margins)
        self.notes += top.notes_on([*skipped, *rows], found._replace(start=start), margins, "line")
        if not found.header_rows:
            self.has_header = False
            return _Header(self._header_at(at), [], at)
        if found.header_rows > 1:
            last = spans[found.header_rows - 1][0]
            header = self.head.record(last, header.dialect)
            header = header._replace(cells=list(rows[found.header_rows - 1].cells), begin=at)
        return _Header(header, rows[: found.header_rows - 1], max(header.end, spans[found.body - 1][1]))

    def _header_at(self, at: int) -> Record:
        head = self.head
        readings = self._readings(at, head.outline(at, self.separators, self.quoting)[0])
        if len(readings) > 1:
            choices = " or ".join(_SEPARATORS[reading.dialect.delimiter] for reading in readings)
            hint = "Set `connection.delimiter`, or `connection.skip_rows` if this line is not the header."
            raise head.error(f"the cells could be separated by {choices}", at, hint)
        header = readings[0]
        if header.bad:
            reason, advice = explain(header.bad, memoryview(head.data), header.dialect)
            if header.bad.damage != Damage.encoding:
                advice = f"{advice} If this line is not the header, set `connection.skip_rows`."
            raise head.error(reason, header.bad.at, advice)
        if len(header.cells) == 1 and not self.delimiter:
            for mark in filter(header.cells[0].__contains__, _RARE_SEPARATORS):
                reading = self._split(at, head.outline(at, mark, self.quoting)[0], mark)
                if len(reading.cells) > 1 and self._share_that_fits(reading) > 0.5:
                    self.delimiter = mark
                    return reading
        return header

    def _repeatable(self, header: Record, upper: Sequence[TextRow], dialect: Dialect, begin: int) -> tuple[str, ...]:
        """The header's lines, unless a row of data could be just like them."""
        if not any(character.isalpha() for name in header.cells for character in name):
            return ()
        if dialect.width == 1:
            values = self.head.scan(dialect, begin, _GLANCE_BYTES).strings(0)
            if not is_value(column_kinds([TextRow(0, [value]) for value in values if value != header.cells[0]], 1)[0]):
                return ()
        text = self.head.data[header.begin : begin]
        lines = text.splitlines() if upper or begin > header.end else [text.rstrip(b"\r\n")]
        return tuple(line.decode(errors="replace") for line in lines if line)

    def _unused_columns(self, names: Sequence[str], dialect: Dialect, begin: int) -> int:
        """A spreadsheet saves empty columns that were once used."""
        if names[-1] or self.options.header_rows:
            return 0
        rows = self.head.scan(dialect, begin)
        used = (column for column in reversed(range(len(names))) if names[column] or any(rows.strings(column)))
        return len(names) - 1 - next(used, 0)

    def _after_preamble(self) -> int:
        """Pass Excel's `sep=` line, the lines that the user skips, and empty ones."""
        head, skip_rows = self.head, self.options.skip_rows
        at = 0
        if sep_line := _SEP_LINE.match(head.data):
            self.delimiter = self.delimiter or sep_line[2].decode()
            self.notes.append("sep= line skipped")
            at = sep_line.end()
        if skip_rows:
            at = max(at, head.after_lines(skip_rows))
            self.notes.append(f"{_lines(skip_rows)} skipped at the top")
        start = head.after_empty_lines(at, self.separators)
        while self.options.comment and head.data.startswith(self.options.comment.encode(), start):
            at = head.after_line(start)
            start = head.after_empty_lines(at, self.separators)
        if head.is_end(start):
            if skip_rows:
                message = f"nothing is left after the first {_lines(skip_rows)}"
                raise DataError(message, Place(head.label), "Check `connection.skip_rows`.")
            raise DataError("the file is empty", Place(head.label))
        if self.options.comment and at:
            self.notes.append("comments above the table skipped")
        if start > at:
            self.notes.append(f"{_lines(head.line_at(start) - head.line_at(at), 'empty ')} skipped at the top")
        return start

    def _readings(self, at: int, outline: str) -> list[Record]:
        """Split a header by each separator that it holds. If the rows bear out just one, return that alone."""
        found = [mark for mark in self.separators if mark in outline] or self.separators[0]
        readings = [self._split(at, outline, mark) for mark in found]
        whole = [reading for reading in readings if not reading.bad] or readings[:1]
        if len(whole) == 1:
            return whole
        shares = [self._share_that_fits(reading) for reading in whole]
        perfect = [reading for reading, share in zip(whole, shares, strict=True) if share == 1]
        # Text holds commas far more often than tabs.
        if tabbed := [each for each in perfect if each.dialect.delimiter == "\t"]:
            return tabbed
        if split := [each for each in perfect if each.dialect.delimiter != "," and has_decimal_commas(each.cells)]:
            return split
        return perfect or [reading for reading, share in zip(whole, shares, strict=True) if share > 0.5] or whole

    def _split(self, at: int, outline: str, delimiter: str) -> Record:
        inner = outline.removesuffix(delimiter)
        spaced = self.has_header and delimiter != " " and 0 < inner.count(delimiter) == inner.count(delimiter + " ")
        dialect = self.quoting._replace(width=outline.count(delimiter) + 1, delimiter=delimiter, skip_spaces=spaced)
        return self.head.record(at, dialect)

    # The rows.

    def _share_that_fits(self, header: Record) -> float:
        rows = self.head.scan(self._settle_trailing(header, header.end), header.end)
        return rows.height / max(rows.height + len(rows.bad_records), 1)

    def _fit_rows(self, header: Record, begin: int) -> Dialect:
        if len(header.cells) == 1 and not self.delimiter:
            return self._one_column(header, begin)
        glance = self.head.scan(header.dialect, begin, _GLANCE_BYTES)
        if header.cells[-1] and not (glance.bad_records or header.dialect.skip_spaces):
            return header.dialect
        dialect = self._settle_trailing(header, begin)
        if self.may_have_title and dialect.skip_spaces and glance.skipped:
            self._refuse_punctuated_title(header)
        return dialect

    def _settle_trailing(self, header: Record, begin: int) -> Dialect:
        """Return the dialect that most rows have, where the header or the rows may end in a separator."""
        plain = header.dialect
        if not self.has_header:
            return plain  # An empty last cell may be a column's, since no header says otherwise.
        rows = self.head.scan(plain, begin)
        choices = [plain, plain._replace(trailing_delimiter=True)]
        ends_in_separator = len(header.cells) > 1 and header.cells[-2] and not header.cells[-1]
        if ends_in_separator and self.options.header_rows != 1 and not any(rows.strings(plain.width - 1)):
            narrower = plain._replace(width=plain.width - 1)
            choices = [narrower._replace(trailing_delimiter=True), narrower]
        return max(choices, key=lambda dialect: self.head.scan(dialect, begin).height)

    def _one_column(self, header: Record, begin: int) -> Dialect:
        """Pick a delimiter that splits no value, unless the values look like a table below a title."""
        head = self.head
        unused = []
        for mark in self.separators:
            dialect = header.dialect._replace(delimiter=mark)
            rows = head.scan(dialect, begin)
            split = [bad for bad in rows.bad_records if bad.damage == Damage.cell_count]
            if not split:
                unused.append(mark)
                continue
            trailing = dialect._replace(trailing_delimiter=True)
            if self.has_header and 2 * head.scan(trailing, begin).height > rows.height + len(split):
                return trailing
            if not self.may_have_title:
                continue
            after_gap = begin < split[0].begin == head.after_empty_lines(begin, self.separators)
            numbers = all(NUMBER.fullmatch(head.data[bad.begin : bad.end].decode()) for bad in split)
            width = Counter(bad.cells for bad in split).most_common(1)[0][0]
            first = next(bad.begin for bad in split if bad.cells == width)
            table = head.scan(dialect._replace(width=width), first)
            if after_gap or (not numbers and (not rows.height or table.height > max(len(table.bad_records), 1))):
                raise self._unclear_header(header, f"the rows from line {head.line_at(first)} on have more cells")
        return header.dialect._replace(delimiter=unused[0] if unused else UNIT_SEPARATOR)

    def _refuse_punctuated_title(self, header: Record) -> None:
        """`Sales, March` splits as a header does, but the table below the gap has no space after its commas."""
        head = self.head
        below = head.after_empty_lines(header.end, self.separators)
        if below > header.end and not head.is_end(below):
            other = self._split(below, head.outline(below, self.separators, self.quoting)[0], header.dialect.delimiter)
            if len(other.cells) > 1 and not other.dialect.skip_spaces:
                raise self._unclear_header(
                    header, f"the rows from line {head.line_at(below)} on are spaced differently"
                )

    def _unclear_header(self, header: Record, cause: str) -> DataError:
        message = f"this line may be a title and not the header, since {cause}"
        hint = "Set `connection.skip_rows` to the number of lines above the header, or to 0 if this is the header."
        return self.head.error(message, header.begin, hint)


def _lines(count: int, kind: str = "") -> str:
    return f"{count} {kind}line{'' if count == 1 else 's'}"
