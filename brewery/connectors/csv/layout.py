"""Settle how a CSV file is laid out from its first bytes: where the header is, and the dialect of the rows.

The header is split at each separator that it holds, and the rows below show which split is right. For example,
`name;price, net` splits at the semicolon or at the comma. If the rows are like `ale;3`, only the semicolon gives them
the header's two cells. If both splits fit, the answer is an error that names the key to set.

Damage in single rows is not judged here: it is left for the reader, which can reject them one by one.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

from brewery.connectors.csv.damage import explain
from brewery.connectors.csv.head import MAX_HEADER_BYTES, FileHead, NeedMore, Record
from brewery.errors import DataError, Place
from brewery.native import Damage, Dialect
from brewery.schema import distinct_names

__all__ = ["MAX_HEADER_BYTES", "Layout", "NeedMore", "ReadOptions", "detect_layout"]

_GLANCE_BYTES = 4 << 10
"""If the rows in this span all fit a plain header, no more are looked at."""
_BOM = b"\xef\xbb\xbf"
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_UNIT_SEPARATOR = "\x1f"
_SEP_LINE = re.compile(rb'(?i)("?)sep=([^\r\n"\x00\x80-\xff])\1[,;\t ]*(?:\r\n?|\n|\Z)')
_JSON_START = re.compile(rb'\s*(?:\[\s*)?(?:\{\s*\}[\s,]*)*\{\s*"(?:[^"\\\r\n]|\\.)*"\s*:')
_NUMBER = re.compile(r" *[-+]?\d[\d.]*(,\d+)? *")

_OTHER_FORMATS = {
    b"\x1f\x8b": ("compressed with gzip", "Give it a name that ends in .gz."),
    b"\x28\xb5\x2f\xfd": ("compressed with Zstandard", "Give it a name that ends in .zst."),
    b"\xfd7zXZ\x00": ("compressed with xz", "Unpack it first."),
    b"PK\x03\x04": ("a zip archive or an Excel workbook (xlsx)", "Unpack it, or save the sheet as CSV."),
    b"\xd0\xcf\x11\xe0": ("an Excel workbook (xls)", "Save the sheet as CSV."),
    b"PAR1\x15": ("a Parquet file", "Set the source's `type` to parquet."),
    b"SQLite format 3\x00": ("an SQLite database", None),
    **dict.fromkeys((b"<!DOCTYPE html", b"<!DOCTYPE HTML", b"<!doctype html", b"<html"), ("an HTML page", None)),
}
_WIDE_BOMS = {b"\xff\xfe\0\0": "utf-32", b"\0\0\xfe\xff": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}
_SIGNATURES = (*_OTHER_FORMATS, *_WIDE_BOMS)


class ReadOptions(NamedTuple):
    """What the user said of a file; `options.CsvConnection` describes each field."""

    delimiter: str | None = None
    quote: str | None = '"'
    escape: str | None = None
    encoding: str = "utf-8"
    skip_rows: int | None = None
    header: bool = True
    decimal: str | None = None
    thousands: str | None = None
    pad_short_rows: bool = False
    null_values: tuple[str, ...] = ()


class Layout(NamedTuple):
    names: list[str]
    dialect: Dialect
    begin: int
    """The byte offset of the first data record."""
    first_line: int
    """The physical line of that record, from 1."""
    line_end: str
    """The header's, or LF if it has none."""
    decimal: str | None
    """The decimal mark, or None where the values must settle it."""
    notes: tuple[str, ...]
    """What was detected or skipped, for the run's summary."""


def detect_layout(head: bytes, final: bool, options: ReadOptions, label: str) -> Layout:
    """Settle the layout of the file called `label`. `head` is a prefix of it in UTF-8, or if `final` all of it."""
    if head.startswith(_SIGNATURES):
        raise _not_csv(head, label)
    text = head.removeprefix(_BOM)
    try:
        layout = _Detector(FileHead(text, final, label), options).layout()
    except NeedMore:
        if len(head) < MAX_HEADER_BYTES:
            raise
        message = f"the header does not end within the first {MAX_HEADER_BYTES >> 20} MB"
        hint = "Look for a quote that is never closed, and check `connection.quotechar` and `connection.skip_rows`."
        raise DataError(message, Place(label), hint) from None
    return layout if text is head else layout._replace(begin=layout.begin + len(head) - len(text))


def _not_csv(head: bytes, label: str) -> DataError:
    signature = next(filter(head.startswith, _SIGNATURES))
    if encoding := _WIDE_BOMS.get(signature):
        message = f"the file's encoding is {encoding.upper()}, not UTF-8"
        return DataError(message, Place(label, 1), f"Set `connection.encoding` to {encoding}.")
    what, hint = _OTHER_FORMATS[signature]
    return DataError(f"this is not CSV text: it is {what}", Place(label), hint)


class _Detector:
    def __init__(self, head: FileHead, options: ReadOptions) -> None:
        self.head = head
        self.options = options
        self.delimiter = options.delimiter
        self.quoting = Dialect(1, quote=options.quote, escape=options.escape)
        self.may_have_title = options.skip_rows is None
        self.notes: list[str] = []

    @property
    def separators(self) -> str:
        """The characters that may yet be the delimiter."""
        taken = (self.options.quote, self.options.escape)
        return self.delimiter or "".join([mark for mark in _SEPARATORS if mark not in taken])

    def layout(self) -> Layout:
        head, options = self.head, self.options
        header = self._find_header()
        begin = header.end if options.header else header.begin
        dialect = self._fit_rows(header, begin)

        if dialect.delimiter != "," and dialect.width > 1 and not options.delimiter:
            self.notes.append(f"cells separated by {_SEPARATORS.get(dialect.delimiter, repr(dialect.delimiter))}")
        if dialect.skip_spaces:
            self.notes.append("spaces after separators dropped")
        if dialect.trailing_delimiter or dialect.width < len(header.cells):
            self.notes.append("trailing separator ignored")

        width = dialect.width
        names = header.cells[:width] if options.header else [f"column_{number + 1}" for number in range(width)]
        line = head.data[header.begin : header.end]
        line_end = "\r\n" if line.endswith(b"\r\n") else "\r" if line.endswith(b"\r") else "\n"
        if options.pad_short_rows or options.null_values:
            dialect = dialect._replace(pad_short_rows=options.pad_short_rows, null_values=options.null_values)
        decimal = options.decimal or {".": ",", ",": "."}.get(options.thousands or "")
        if not decimal and dialect.delimiter != ";":
            decimal = "."
        return Layout(distinct_names(names), dialect, begin, head.line_at(begin), line_end, decimal, tuple(self.notes))

    # The header.

    def _find_header(self) -> Record:
        head = self.head
        at = self._after_preamble()
        outline, end = head.outline(at, self.separators, self.quoting)
        if "\0" in outline:
            hint = "If it is text, set `connection.encoding`; utf-16-le is likely."
            raise head.error("the file holds NUL bytes, so it is not text in the expected encoding", at, hint)
        if self.may_have_title and self.options.header and (header := self._header_below_title(at, outline, end)):
            self.notes.append(f"title on line {head.line_at(at)} skipped")
            return header

        if self.options.header and _JSON_START.match(head.data, at):
            hint = "Set the source's `type` to json, or `connection.skip_rows` if this line is not the header."
            raise head.error("this is not CSV text: it is JSON", at, hint)

        readings = self._readings(at, outline)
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
        return header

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
        if head.is_end(start):
            if skip_rows:
                message = f"nothing is left after the first {_lines(skip_rows)}"
                raise DataError(message, Place(head.label), "Check `connection.skip_rows`.")
            raise DataError("the file is empty", Place(head.label))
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
        return perfect or [reading for reading, share in zip(whole, shares, strict=True) if share > 0.5] or whole

    def _split(self, at: int, outline: str, delimiter: str) -> Record:
        inner = outline.removesuffix(delimiter)
        spaced = self.options.header and delimiter != " " and 0 < inner.count(delimiter) == inner.count(delimiter + " ")
        dialect = Dialect(outline.count(delimiter) + 1, delimiter, self.options.quote, self.options.escape, spaced)
        return self.head.record(at, dialect)

    def _header_below_title(self, at: int, outline: str, end: int) -> Record | None:
        """If the record at `at` is one cell, above an empty row and a wider header, return that header."""
        head = self.head
        below = head.after_empty_lines(end, self.separators, self.options.quote)
        if below == end or head.is_end(below):
            return None
        header_outline, _ = head.outline(below, self.separators, self.quoting)
        header, *others = self._readings(below, header_outline)
        if others or header.filled < 2 or all(map(_NUMBER.fullmatch, filter(None, header.cells))):
            return None
        delimiter = header.dialect.delimiter
        if not _looks_like_title(head.record(at, header.dialect)):
            return None
        if any(0 < outline.count(mark) == header_outline.count(mark) for mark in self.separators if mark != delimiter):
            return None  # With that mark as the delimiter, the two lines are a header and its first row.
        # Bytes that don't decode say nothing of the layout, and the reader names them better.
        misfits = [bad for bad in head.scan(header.dialect, header.end).bad_records if bad.damage != Damage.encoding]
        if self.options.pad_short_rows:
            misfits = [bad for bad in misfits if bad.cells > len(header.cells)]
        return header if not misfits or self._share_that_fits(header) >= 0.5 else None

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
        if self.may_have_title:
            self._refuse_wider_table(header, dialect, begin)
            if self.options.header:
                self._refuse_padded_title(header, dialect)
                self._refuse_punctuated_title(header, dialect)
        return dialect

    def _settle_trailing(self, header: Record, begin: int) -> Dialect:
        """Return the dialect that most rows have, where the header or the rows may end in a separator."""
        plain = header.dialect
        if not self.options.header:
            return plain  # An empty last cell may be a column's, since no header says otherwise.
        rows = self.head.scan(plain, begin)
        choices = [plain, plain._replace(trailing_delimiter=True)]
        ends_in_separator = len(header.cells) > 1 and header.cells[-2] and not header.cells[-1]
        if ends_in_separator and not any(rows.strings(plain.width - 1)):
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
            if self.options.header and 2 * head.scan(trailing, begin).height > rows.height + len(split):
                return trailing
            if not self.may_have_title:
                continue
            after_gap = begin < split[0].begin == head.after_empty_lines(begin, self.separators)
            numbers = all(_NUMBER.fullmatch(head.data[bad.begin : bad.end].decode()) for bad in split)
            width = Counter(bad.cells for bad in split).most_common(1)[0][0]
            top = next(bad.begin for bad in split if bad.cells == width)
            table = head.scan(dialect._replace(width=width), top)
            if after_gap or (not numbers and (not rows.height or table.height > max(len(table.bad_records), 1))):
                raise self._unclear_header(header, self._wider_from(top))
        return header.dialect._replace(delimiter=unused[0] if unused else _UNIT_SEPARATOR)

    # Titles that are not plain enough to skip.

    def _refuse_wider_table(self, header: Record, dialect: Dialect, begin: int) -> None:
        rows = self.head.scan(dialect, begin)
        wider = [bad for bad in rows.bad_records if bad.cells > dialect.width + dialect.trailing_delimiter]
        if len(wider) > max(rows.height, 1) and not self.head.scan(dialect, wider[0].begin).height:
            raise self._unclear_header(header, self._wider_from(wider[0].begin))

    def _refuse_padded_title(self, header: Record, dialect: Dialect) -> None:
        """A spreadsheet pads the lines above a table to its width, so they look like headers with unnamed columns."""
        rows = self.head.scan(dialect, header.end)
        last_named = max((index for index, name in enumerate(header.cells) if name), default=-1)
        unnamed = range(last_named + 1, dialect.width)
        filled = max((rows.height - rows.strings(column).count("") for column in unnamed), default=0)
        like_preamble = 2 * filled > rows.height and (len(unnamed) > 1 or rows.skipped)
        if like_preamble or (filled and _looks_like_title(header)):
            raise self._unclear_header(header, "it leaves columns without a name")

    def _refuse_punctuated_title(self, header: Record, dialect: Dialect) -> None:
        """`Sales, March` splits as a header does, but the table below it is separated in another way."""
        head = self.head
        below = head.after_empty_lines(header.end, self.separators)
        first = head.scan(dialect, below, 1)
        if not first.complete or not (first.bad_records or (dialect.skip_spaces and below > header.end)):
            return
        other = self._readings(below, head.outline(below, self.separators, self.quoting)[0])[0]
        if other.filled < 2:
            return
        lost_spaces = first.height and not other.dialect.skip_spaces
        if (lost_spaces or other.dialect.delimiter != dialect.delimiter) and self._share_that_fits(other) > 0.5:
            raise self._unclear_header(header, f"the rows from line {head.line_at(below)} on are separated differently")

    def _wider_from(self, at: int) -> str:
        return f"the rows from line {self.head.line_at(at)} on have more cells"

    def _unclear_header(self, header: Record, cause: str) -> DataError:
        message = f"this line may be a title and not the header, since {cause}"
        hint = "Set `connection.skip_rows` to the number of lines above the header, or to 0 if this is the header."
        return self.head.error(message, header.begin, hint)


def _looks_like_title(record: Record) -> bool:
    """A lone name in the last of several cells is no title: pandas writes that above an index and one column."""
    return record.filled == 1 and (len(record.cells) == 1 or not record.cells[-1])


def _lines(count: int, kind: str = "") -> str:
    return f"{count} {kind}line{'' if count == 1 else 's'}"
