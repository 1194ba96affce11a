"""Finding where CSV records start, without reading from the top of the file.

Whether a line break is inside quotes cannot be known locally, so all here is a guess. Whoever relies on one must
prove it; see `Piece.mend`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice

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
