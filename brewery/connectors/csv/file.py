"""One CSV input: its layout, its sample, and its pieces."""

from __future__ import annotations

import codecs
from collections.abc import Iterator

from brewery import native
from brewery.connectors.csv.boundaries import whole_records
from brewery.connectors.csv.layout import MAX_HEADER_BYTES, NeedMore, ReadOptions, detect_layout
from brewery.connectors.csv.pieces import SLACK_BYTES, CsvRange, CsvRecords
from brewery.errors import DataError, Place
from brewery.piece import BATCH_BYTES, Extent, Piece, Segment
from brewery.schema import find_column, title
from brewery.storage.inputs import Input

SAMPLE_BYTES = 256 << 10
"""The prefix of a source from which casts settle decimal marks and date layouts."""
_HEAD_BYTES = 32 << 10

# A lone surrogate is not valid UTF-8, so the scanner reports bytes that did not decode, at their line.
_MARK_UNDECODABLE = "brewery-undecodable"
codecs.register_error(_MARK_UNDECODABLE, lambda error: ("\udc80", getattr(error, "end", 0)))


class CsvFile:
    def __init__(self, input: Input, options: ReadOptions, sample_bytes: int, first: CsvFile | None) -> None:
        self.input = input
        self._encoding = options.encoding
        size = _HEAD_BYTES
        while True:
            head, final = self._head(size)
            try:
                self.layout = detect_layout(head, final, options, input.label)
                break
            except NeedMore:
                size = min(4 * size, MAX_HEADER_BYTES) if size < MAX_HEADER_BYTES else 2 * size

        self.columns = self._match(first) if first else {name: cell for cell, name in enumerate(self.layout.names)}
        """The position in this file's records of each of the source's columns."""
        file, begin = input.file, self.layout.begin
        self.body = Extent(file, begin, file.size - begin) if file and self._encoding == "utf-8" else None
        """The records, if brewers can read them where they lie."""
        self.sample = self._sample(sample_bytes) if sample_bytes > 0 else None
        self.sampled_bytes = self.sample.end - begin + 1 if self.sample else 0

    def reads_like(self, other: CsvFile) -> bool:
        return self.layout.dialect == other.layout.dialect and self.columns == other.columns

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        return self._ranges(self.body, chunk_bytes) if self.body else self._cut_stream(min(chunk_bytes, BATCH_BYTES))

    def _head(self, size: int) -> tuple[bytes, bool]:
        raw = self.input.head(size)
        return b"".join(self._in_utf8(iter([raw]), final=len(raw) < size)), len(raw) < size

    def _sample(self, size: int) -> native.Cells:
        begin = self.layout.begin
        # Twice the offset, since that counts UTF-8 bytes and the file's own may be wider.
        head, final = self._head(2 * begin + size)
        data = native.padded([head])
        return native.Cells(data, self.layout.dialect.native(), min(begin, len(head)), len(head), len(head), final)

    def _match(self, first: CsvFile) -> dict[str, int]:
        if self.layout.names == first.layout.names:
            return first.columns
        cells = {name: cell for cell, name in enumerate(self.layout.names)}
        found = {name: find_column(name, cells) for name in first.columns}
        extra = [name for name in cells if name not in found.values()]
        lacking = [name for name, own in found.items() if own is None or (own != name and own in first.columns)]
        if extra or lacking:
            parts = [
                f"{verb} {', '.join(repr(title(name)) for name in names[:10])}"
                for verb, names in (("also has", extra), ("lacks", lacking))
                if names
            ]
            message = f"the columns differ from those of {first.input.label}: this file {' and '.join(parts)}"
            hint = "Read such files as a second source, and add them with a `union` step."
            raise DataError(message, Place(self.input.label, max(self.layout.first_line - 1, 1)), hint)
        return {name: cells[own] for name, own in found.items() if own is not None}

    def _ranges(self, body: Extent, chunk_bytes: int) -> Iterator[Piece]:
        size = body.file.size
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
                dialect=self.layout.dialect,
                columns=self.columns,
                offset=offset,
                start=start,
                stop=stop,
                file_size=size,
            )

    def _cut_stream(self, chunk_bytes: int) -> Iterator[Piece]:
        """An input that can be read only from its start is cut by the coordinator, at exact record ends."""
        first_line: int | None = self.layout.first_line
        position = 0
        blocks = self._in_utf8(self.input.blocks(chunk_bytes), final=True)
        for records, _ in whole_records(blocks, self.layout.dialect, self.layout.begin):
            yield CsvRecords(
                parts=[bytes(records)],
                segments=[Segment(self.input.label, first_line)],
                size_bytes=self.input.position() - position,
                dialect=self.layout.dialect,
                columns=self.columns,
            )
            first_line, position = None, self.input.position()

    def _in_utf8(self, blocks: Iterator[bytes], *, final: bool) -> Iterator[bytes]:
        if self._encoding == "utf-8":
            yield from blocks
            return
        decoder = codecs.getincrementaldecoder(self._encoding)(_MARK_UNDECODABLE)
        try:
            for block in blocks:
                yield decoder.decode(block).encode(errors="surrogatepass")
            yield decoder.decode(b"", final).encode(errors="surrogatepass")
        except UnicodeError as error:
            message = f"the file is not in the encoding {self._encoding}: {error}"
            raise DataError(message, Place(self.input.label, 1), "Check `connection.encoding`.") from None
