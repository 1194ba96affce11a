"""One CSV input: its layout, its sample, and its pieces."""

from __future__ import annotations

import codecs
import re
from collections import deque
from collections.abc import Iterator, Sequence

from brewery import native
from brewery.connectors.csv.boundaries import whole_records
from brewery.connectors.csv.head import ragged_rows
from brewery.connectors.csv.layout import MAX_HEADER_BYTES, Layout, NeedMore, ReadOptions, detect_layout, has_layout
from brewery.connectors.csv.pieces import SLACK_BYTES, CsvRange, CsvRecords, RecordForm
from brewery.connectors.csv.sections import with_gaps_ahead
from brewery.connectors.csv.tail import Body, Tail, between, check_first_row, find_tail, tail_bytes
from brewery.connectors.files.columns import SourceColumns
from brewery.connectors.margins.bottom import LABEL_PARTS, mentions_total
from brewery.connectors.margins.labels import full_columns, without_labels
from brewery.connectors.margins.rows import Unclear
from brewery.connectors.margins.sections import VALUE_ROWS, naming_words, value_columns
from brewery.connectors.margins.top import TOP_ROWS
from brewery.errors import DataError, Place
from brewery.piece import BATCH_BYTES, Extent, Part, Piece, Segment, cut, packed, read, size_of
from brewery.storage.inputs import Input

SAMPLE_BYTES = 256 << 10
"""The prefix of a source from which casts settle decimal marks and date layouts."""
_HEAD_BYTES = 32 << 10
_SEARCHED_BYTES = 1 << 20
"""This much of the first file is searched for a row that adds up those above it."""
_HABITUAL_QUOTES = 4
_MARK_BYTES = 4 << 10
_MAX_STREAMED_BYTES = 3 * BATCH_BYTES
"""A piece of a stream is one batch. This is enough for a task to fill a row group of Parquet by itself."""
_SCANNED_BYTES = 256 << 10
"""A stream is decompressed and scanned in blocks that stay in the processor's cache."""
_KEPT_PIPE_BYTES = 64 << 20
"""A pipe up to this size is kept in memory, in case its last row must be checked against the sums of the others."""

# A lone surrogate is not valid UTF-8, so the scanner reports bytes that did not decode, at their line.
_MARK_UNDECODABLE = "brewery-undecodable"
codecs.register_error(_MARK_UNDECODABLE, lambda error: ("\udc80", getattr(error, "end", 0)))


class CsvFile:
    def __init__(self, input: Input, options: ReadOptions, first: CsvFile | None, source: SourceColumns) -> None:
        self.input = input
        self._options = options
        head, final = self._head(_HEAD_BYTES)
        if first and has_layout(head, final, first.layout, first._top):
            self.layout: Layout = first.layout
        else:
            self.layout, head, final = self._detect(head, final)
        begin = self.layout.begin
        self._top: bytes = b"" if first else head[:begin]
        self.columns: dict[str, int] = self._match(first, source)
        """The position in this file's records of each of the source's columns that it has."""

        file = input.file if options.encoding == "utf-8" else None
        rest: Part | None = head[begin:] if final else file and Extent(file, begin, file.size - begin)
        self.tail = Tail() if rest is None else self._find_tail(rest, head[begin : begin + _HEAD_BYTES])
        """For a long stream, this is known only once it has been cut."""
        self.body = file and Extent(file, begin, file.size - begin - self.tail.size)
        """The records, if brewers can read them where they lie."""
        # A glob's first file speaks for all, so that small files still share a batch.
        if not first and options.skip_footer is None:
            searched = (head if final else self._head(begin + _SEARCHED_BYTES)[0])[begin:]
            self._refuse_subtotals(searched if rest is None else searched[: size_of(rest) - self.tail.size])
        form = first.form if first else _first_form(head[begin:], self.layout, options)
        value_columns = tuple(name for name in form.value_columns if name in self.columns)
        self.form: RecordForm = form._replace(
            dialect=self.layout.dialect,
            columns=self.columns,
            unused=self.layout.unused,
            value_columns=value_columns,
            kept_totals=self.tail.kept_totals,
        )
        self.shown_decimal = _shown_decimal(head[begin:]) if self.layout.dialect.delimiter != "," else None
        self.sample: native.Cells | None = None
        self.sampled_bytes = 0

    @property
    def skipped_lines(self) -> int:
        return self.layout.skipped_lines + self.tail.lines

    def take_sample(self, size: int) -> native.Cells:
        begin = self.layout.begin
        # Twice the offset, since that counts UTF-8 bytes and the file's own may be wider.
        head, final = self._head(2 * begin + size)
        end = len(head) - self.tail.size * final
        self.sample = native.Cells(
            native.padded([head]), self.layout.dialect.native(), min(begin, end), end, end, final
        )
        self.sampled_bytes = self.sample.end - begin + 1
        return self.sample

    def records(self, parts: Sequence[Part], segments: Sequence[Segment], size_bytes: int, skipped: int) -> Piece:
        """A piece of whole records, of this file or of files that are read like it."""
        return CsvRecords(parts=parts, segments=segments, size_bytes=size_bytes, skipped_lines=skipped, form=self.form)

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        if self.body:
            yield from self._ranges(self.body, chunk_bytes)
        else:
            yield from self._cut_stream(min(chunk_bytes, _MAX_STREAMED_BYTES))
        if self.skipped_lines:
            yield self.records([b""], [Segment(self.input.label, None)], self.tail.size, self.skipped_lines)

    def _head(self, size: int) -> tuple[bytes, bool]:
        raw = self.input.head(size)
        return b"".join(self._in_utf8(iter([raw]), final=len(raw) < size)), len(raw) < size

    def _detect(self, head: bytes, final: bool) -> tuple[Layout, bytes, bool]:
        size = _HEAD_BYTES
        while True:
            try:
                return detect_layout(head, final, self._options, self.input.label), head, final
            except NeedMore:
                size = min(4 * size, MAX_HEADER_BYTES) if size < MAX_HEADER_BYTES else 2 * size
                head, final = self._head(size)

    def _find_tail(self, rest: Part, first_rows: bytes) -> Tail:
        size = size_of(rest)

        def stretch(start: int, stop: int) -> bytes:
            return rest[start:stop] if isinstance(rest, bytes) else bytes(read([cut(rest, start, stop)]))

        def blocks(but: int) -> Iterator[bytes]:
            return (stretch(at, min(at + BATCH_BYTES, size - but)) for at in range(0, size - but, BATCH_BYTES))

        def line_breaks() -> int:
            return sum(cells.line_breaks for _, cells in whole_records(blocks(0), self.layout.dialect, 0))

        body = Body(lambda count: stretch(max(size - count, 0), size), blocks, line_breaks)
        return self._judge(body, first_rows)

    def _judge(self, body: Body, first_rows: bytes) -> Tail:
        tail = find_tail(body, self.layout, self._options, self.input.label)
        if self._options.skip_footer is None:
            check_first_row(first_rows, body, tail, self.layout, self.input.label)
        return tail

    def _refuse_subtotals(self, rows: bytes) -> None:
        dialect, first_rows = self.layout.dialect, rows[:_HEAD_BYTES]
        text, empty_cells = first_rows.decode(errors="replace"), ("", 2 * (dialect.quote or ""))
        if mentions_total(text) or any(f"\n{cell}{dialect.delimiter}" in text for cell in empty_cells):
            from brewery.connectors.margins.totals import refuse_subtotals

            try:
                refuse_subtotals(ragged_rows(first_rows, 0, dialect, self.layout.first_line, TOP_ROWS).rows)
            except Unclear as unclear:
                raise unclear.error(self.input.label) from None
        if any(part.encode() in rows for part in LABEL_PARTS):
            from brewery.connectors.csv.subtotals import check_first_labels

            check_first_labels(rows, self.layout, self.input.label)

    def _match(self, first: CsvFile | None, source: SourceColumns) -> dict[str, int]:
        if first and self.layout.names == first.layout.names:
            return first.columns
        place = Place(self.input.label, max(self.layout.first_line - 1, 1))
        if first and self.layout.has_header != first.layout.has_header:
            message = f"only one of this file and {first.input.label} seems to have a header"
            raise DataError(message, place, "If both have one, set `connection.header` to true.")
        cells = {name: cell for cell, name in enumerate(source.add(self.layout.names, place))}
        return {name: cells[name] for name in source.names if name in cells}

    def _ranges(self, body: Extent, chunk_bytes: int) -> Iterator[Piece]:
        size = body.start + body.size
        # Long records need a longer look past the end of a range, or most ranges would be done twice.
        typical = self.sampled_bytes // self.sample.height if self.sample and self.sample.height else 0
        slack = max(SLACK_BYTES, 4 * typical) if typical or not self.sample else BATCH_BYTES
        for start in range(body.start, size, chunk_bytes):
            is_first = start == body.start
            offset, stop = start - (not is_first), min(start + chunk_bytes, size)
            yield CsvRange(
                parts=[Extent(body.file, offset, min(stop + slack, size) - offset)],
                segments=[Segment(self.input.label, self.layout.first_line if is_first else None)],
                size_bytes=stop - start + (body.start if is_first else 0),
                form=self.form,
                offset=offset,
                start=start,
                stop=stop,
                end=size,
            )

    def _cut_stream(self, chunk_bytes: int) -> Iterator[Piece]:
        """An input that can be read only from its start is cut by the coordinator, at exact record ends."""
        first_line: int | None = self.layout.first_line
        position = 0
        for records in with_gaps_ahead(self._streamed_records(chunk_bytes), self.layout.dialect.delimiter):
            yield self.records([records], [Segment(self.input.label, first_line)], self.input.position() - position, 0)
            first_line, position = None, self.input.position()

    def _streamed_records(self, chunk_bytes: int) -> Iterator[bytes]:
        """The last runs of records are held back, until the end shows whether they are a footer."""
        held = deque[bytes]()
        passed: list[bytes] | None = [] if self.input.is_pipe else None
        size = held_bytes = line_breaks = 0
        first_rows = b""
        blocks = self._in_utf8(self.input.blocks(min(chunk_bytes, _SCANNED_BYTES)), final=True)
        scans = whole_records(blocks, self.layout.dialect, self.layout.begin)
        for runs in packed(((run, cells.line_breaks) for run, cells in scans), lambda each: len(each[0]), chunk_bytes):
            held.append(b"".join(run for run, _ in runs))
            first_rows += held[-1][: _HEAD_BYTES - len(first_rows)]
            size, line_breaks = size + len(held[-1]), line_breaks + sum(count for _, count in runs)
            held_bytes += len(held[-1].rstrip(b"\0"))
            if size > _KEPT_PIPE_BYTES:
                passed = None
            elif passed is not None:
                passed.append(held[-1])
            while held_bytes - len(held[0]) > 2 * tail_bytes(self._options):
                held_bytes -= len(held[0])
                yield held.popleft()

        def again(but: int) -> Iterator[bytes]:
            if passed is not None:
                return between(passed, 0, size - but)
            begin = self.layout.begin
            return between(self._in_utf8(self.input.blocks(), final=True), begin, begin + size - but)

        last = b"".join(held)
        body = Body(
            lambda count: last[-count:], None if self.input.is_pipe and passed is None else again, lambda: line_breaks
        )
        self.tail = self._judge(body, first_rows)
        self.form = self.form._replace(kept_totals=self.tail.kept_totals)
        yield from between(held, 0, len(last) - self.tail.size)

    def _in_utf8(self, blocks: Iterator[bytes], *, final: bool) -> Iterator[bytes]:
        if self._options.encoding == "utf-8":
            yield from blocks
            return
        decoder = codecs.getincrementaldecoder(self._options.encoding)(_MARK_UNDECODABLE)
        try:
            for block in blocks:
                yield decoder.decode(block).encode(errors="surrogatepass")
            yield decoder.decode(b"", final).encode(errors="surrogatepass")
        except UnicodeError as error:
            message = f"the file is not in the encoding {self._options.encoding}: {error}"
            raise DataError(message, Place(self.input.label, 1), "Check `connection.encoding`.") from None


def _first_form(rows: bytes, layout: Layout, options: ReadOptions) -> RecordForm:
    dialect = layout.dialect
    first_rows = without_labels(ragged_rows(rows, 0, dialect, 1, VALUE_ROWS).rows)
    columns = value_columns(first_rows, options.margins)
    return RecordForm(
        dialect,
        {},
        doubts_quotes=not options.trusts_quotes and not _has_habitual_quotes(rows, dialect),
        starts_with_digit=rows[:2].lstrip(b'"')[:1].isdigit(),
        value_columns=tuple(layout.names[column] for column in columns if column < len(layout.names)),
        full_columns=tuple(layout.names[column] for column in full_columns(first_rows, len(layout.names))),
        naming_words=naming_words(layout.names if layout.has_header else ()),
    )


def _has_habitual_quotes(rows: bytes, dialect: native.Dialect) -> bool:
    """A program quotes in most rows, or where it must, and leaves no stray quotes. People quote the odd title."""
    if not dialect.quote or dialect.quote.encode() not in rows:
        return False
    quote, ends = re.escape(dialect.quote), f"{re.escape(dialect.delimiter)}\r\n"
    quoted = re.findall(f"(?<![^{ends}]){quote}([^{ends}][^{quote}]*){quote}({quote}?)".encode(), rows)
    if 4 * len(quoted) < 3 * rows.count(b"\n"):
        quoted = [text for text, doubled in quoted if doubled or re.search(f"[{ends}]".encode(), text)]
    return len(quoted) >= _HABITUAL_QUOTES


def _shown_decimal(head: bytes) -> str | None:
    """The decimal mark of the first number that can have only one reading."""
    found = re.search(rb"[.,](?<=\d.)\d\d?(?![\d.,])(?<![.,]\d[.,]\d)(?<![.,]\d\d[.,]\d\d)", head[:_MARK_BYTES])
    return chr(found[0][0]) if found else None
