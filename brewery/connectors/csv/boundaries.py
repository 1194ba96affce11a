"""Finds where CSV records start: exactly in a stream, and by a guess in the middle of a file.

The bytes near a line break cannot show whether it lies inside quotes. So `guess_start` tries each line break in turn,
and takes the first after which a few records read cleanly. In a file of two columns, if a range begins with the
lines `one`, `two` and `three",7`, then `two` is passed over for its one cell, and `three",7` for its lone quote.
Whoever relies on a guess must prove it; see `Piece.mend`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from brewery import native
from brewery.piece import BATCH_BYTES, Extent, cut, read

_LINE_BREAK = re.compile(rb"\r\n?|\n")
_CANDIDATES = 2048
"""The line breaks to try, which is how many a quoted cell may hold before guesses start to fail."""
_PROBE_BYTES = 512
_PROBE_RECORDS = 4
"""A line of a long quoted cell often passes for a record, but several in a row seldom do."""
_PROBE_LIMIT_BYTES = 64 << 10
_SAMPLE_WINDOW_BYTES = 2048
_MAX_MISSES = 16
"""A place with no good record is costly to search, and a file with many is about to be refused."""


def whole_records(
    blocks: Iterable[bytes], dialect: native.Dialect, begin: int
) -> Iterator[tuple[memoryview, native.Cells]]:
    """Regroup a stream, from the record at offset `begin`, into runs of whole records. Each comes with its scan."""
    settings = dialect.native()
    held: list[bytes | memoryview] = []
    held_bytes, wanted = 0, begin + 1
    for block in chain(blocks, [None]):
        if block is not None:
            held.append(block)
            held_bytes += len(block)
            if held_bytes < wanted:
                continue
        data = native.padded(held)
        cells = native.Cells(data, settings, begin, held_bytes, held_bytes, block is None)
        view = memoryview(data)
        if cells.end > begin:
            yield view[begin : cells.end], cells
        held, begin = [view[cells.end :]], 0
        held_bytes = len(held[0])
        wanted = 2 * held_bytes  # Or a long record would be scanned again for each block.


def guess_start(data: native.Bytes, dialect: native.Dialect, final: bool) -> int:
    """Return the first line start after byte 0 from which the next few records read cleanly, or else the very first."""
    settings, size = dialect.native(), len(data)
    first = None

    def reads_cleanly(start: int) -> bool:
        at, limit, records = start, min(size, start + _PROBE_LIMIT_BYTES), 0
        while records < _PROBE_RECORDS and at < limit:
            probe = native.Cells(data, settings, at, at + _PROBE_BYTES, limit, final and limit == size)
            # After lines that were no records, a lone quote most likely ends the cell that they were part of.
            suspect = probe.record(0) if at == start != first and probe.height else ""
            if probe.bad_records or (dialect.quote and suspect.count(dialect.quote) % 2):
                return False
            at, records = probe.end, records + probe.height
            if not probe.complete:
                return records > 0
        return True

    for line_break in islice(_LINE_BREAK.finditer(memoryview(data)), _CANDIDATES):
        start = line_break.end()
        first = first or start
        if reads_cleanly(start):
            return start
    return first or size


def spread_sample(extents: Sequence[Extent], dialect: native.Dialect, count: int) -> bytes:
    """Return whole records from about `count` evenly spread places."""
    total = sum(extent.size for extent in extents)
    stride = max(total // count, _SAMPLE_WINDOW_BYTES)
    found, at, misses = [], 0, 0
    for extent in extents:
        while at < extent.size and misses < _MAX_MISSES:
            records = _records_near(extent, at, dialect)
            found.append(records)
            misses += not records and extent.size - at > BATCH_BYTES  # Near its end, finding none is no surprise.
            at += max(stride, len(records))
        at -= extent.size
    return b"".join(found)


def _records_near(extent: Extent, at: int, dialect: native.Dialect) -> bytes:
    size = _SAMPLE_WINDOW_BYTES
    while True:
        window = read([cut(extent, at, at + size)])
        begin = guess_start(window, dialect, False) if at else 0
        cells = native.Cells(window, dialect.native(), begin, len(window), len(window), False)
        if cells.height > len(cells.bad_records):  # Otherwise it most likely began inside a long quoted cell.
            return bytes(memoryview(window)[begin : cells.end])
        if len(window) < size or size > BATCH_BYTES or cells.line_breaks > _CANDIDATES:
            return b""
        size *= 4
