"""Cutting text into pieces at line breaks. Brewers import this module, so it must stay free of pydantic.

Unlike in CSV, a look at the bytes near a cut shows for sure where a record starts. So the coordinator takes that
look, and brewers never have to guess.
"""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from brewery import native
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.series import positions, repeated
from brewery.ops.work import BadRow, Work
from brewery.piece import BATCH_BYTES, Extent, Piece, ScanResult, Segment, cut, packed, read
from brewery.record import keyword_record

SAMPLE_BYTES = 256 << 10
_WINDOW_BYTES = 2048
_FILES_PER_PIECE = 64

Opens = Callable[[bytes], bool]
"""Whether a line, given without its LF, starts a record."""


@keyword_record
class LinePiece(Piece):
    """Whole records: a part for each segment."""

    def batches(self, work: Work) -> Iterator[Batch]:
        counts: list[int] = []
        for part in self.parts:
            batch, count = self.decode(read([part]), work.origin + sum(counts), work)
            counts.append(count)
            work.scan = ScanResult(counts)
            yield batch

    @abstractmethod
    def decode(self, data: native.Bytes, origin: int, work: Work) -> tuple[Batch, int]:
        """Return the rows, and the number of lines."""


P = TypeVar("P", bound=LinePiece)


class Texts:
    """Labelled stretches of UTF-8. Without `opens`, each line is a record."""

    def __init__(
        self,
        texts: Sequence[tuple[str, Extent]],
        unit: str = "line",
        opens: Opens | None = None,
        first_lines: Mapping[str, int] | None = None,
    ) -> None:
        self._first_lines = first_lines or {}
        self.size_bytes = sum(text.size for _, text in texts)
        self._texts = texts
        self._unit = unit
        self._opens = opens

    def pieces(self, blank: P, chunk_bytes: int) -> Iterator[P]:
        """Copies of `blank`, each filled with about `chunk_bytes` of records. Small files share one."""
        chunk_bytes = min(chunk_bytes, BATCH_BYTES)
        for group in packed(self._cut(chunk_bytes), lambda each: each[0].size, chunk_bytes, _FILES_PER_PIECE):
            parts, segments = zip(*group, strict=True)
            yield replace(blank, parts=parts, segments=segments, size_bytes=sum(part.size for part in parts))

    def _cut(self, chunk_bytes: int) -> Iterator[tuple[Extent, Segment]]:
        for label, text in self._texts:
            at = 0
            while at < text.size:
                part = self.records(Extent(text.file, text.start + at, text.size - at), chunk_bytes)
                yield part, Segment(label, None if at else self._first_lines.get(label, 1), self._unit)
                at += part.size

    def lines_of(self, label: str) -> Iterator[bytes]:
        for part, segment in self._cut(BATCH_BYTES):
            if segment.label == label:
                yield from bytes(read([part])).removesuffix(b"\n").split(b"\n")

    def records(self, text: Extent, size: int) -> Extent:
        """The records that start in the first `size` bytes of a text."""
        return text._replace(size=self._next_start(text, size))

    def sample(self, index: int = 0, offset: int = 0) -> bytes:
        """A fixed amount of records, from this offset in this text onwards."""
        found: list[Extent] = []
        room = SAMPLE_BYTES
        for _, text in self._texts[index:]:
            found.append(self.records(Extent(text.file, text.start + offset, text.size - offset), room))
            offset, room = 0, room - found[-1].size
            if room <= 0:
                break
        return _joined(found)

    def spread_sample(self, count: int) -> bytes:
        """Whole records from about `count` evenly spread places."""
        stride = max(self.size_bytes // count, _WINDOW_BYTES)
        found: list[Extent] = []
        at = 0
        for _, text in self._texts:
            while at < text.size:
                start = self._next_start(text, at) if at else 0
                found.append(self.records(Extent(text.file, text.start + start, text.size - start), _WINDOW_BYTES))
                at = max(at + stride, start + found[-1].size)
            at -= text.size
        return _joined(found)

    def _next_start(self, text: Extent, at: int) -> int:
        """Where the first record starts from `at` on, or else the end.

        The search gives up in a record that is too long, since the brewer that gets its first part will end the run.
        """
        size = _WINDOW_BYTES
        while at < text.size:
            window = bytes(read([cut(text, at - 1, at + size)]))
            is_last = at + size >= text.size
            start = window.find(b"\n") + 1
            while start and self._opens:
                end = window.find(b"\n", start) + 1
                if not end and not is_last:
                    start = 0
                elif self._opens(window[start : end - 1 if end else None]):
                    break
                else:
                    start = end
            if start:
                return at - 1 + start
            if is_last or size > 2 * native.MAX_RECORD_BYTES:
                return min(at + size, text.size)
            size *= 4
        return text.size


def holds_lone_cr(content: bytes) -> bool:
    return b"\r" in content and bool(re.search(rb"\r(?!\n)", content))


def split_lines(data: native.Bytes, content: bytes, has_lone_cr: bool) -> pl.DataFrame:
    """Each line's number, its text, and its first byte that is not UTF-8, if any."""
    bad_bytes = None
    # The CSV scanner splits lines without a copy, but treats blank lines, lone CRs and bad bytes differently.
    cells = native.Cells(data, native.Dialect(1, "\x1f", None).native(), 0, len(data), len(data), True)
    if not (cells.skipped or cells.bad_records or has_lone_cr):
        texts = pl.Series(cells.read(0, None, native.Notation("str").native()).values)
    else:
        if _first_bad_byte(content) is not None:
            bad_bytes = pl.Series(map(_first_bad_byte, content.removesuffix(b"\n").split(b"\n")), dtype=pl.UInt8)
            content = content.decode(errors="backslashreplace").encode()
        # A line is put first, so that Polars cannot mistake the first bytes for the mark of a compressed file.
        texts = pl.read_lines(b"\n" + content).to_series()[1:].rechunk()
    if bad_bytes is None:
        bad_bytes = repeated(None, len(texts), pl.UInt8)
    return pl.DataFrame({"line": positions(len(texts)), "text": texts, "bad_byte": bad_bytes})


def _first_bad_byte(line: bytes) -> int | None:
    try:
        line.decode()
    except UnicodeDecodeError as error:
        return line[error.start]
    return None


def too_long(origin: int, hint: str | None = None) -> BadRow:
    return BadRow(origin, f"the record is longer than {native.MAX_RECORD_BYTES >> 20} MB", hint, fatal=True)


def undecodable(byte: int) -> tuple[str, str]:
    """Return the reason and the hint for a byte that is not UTF-8."""
    hint = "Set `connection.encoding` to the file's encoding, such as cp1252."
    return f"byte 0x{byte:02X} is not valid in the UTF-8 encoding", hint


def _joined(extents: Sequence[Extent]) -> bytes:
    return b"".join(bytes(read([extent])).removesuffix(b"\n") + b"\n" for extent in extents if extent.size)
