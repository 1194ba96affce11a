"""A piece: the unit of input that the coordinator hands to a brewer.

A piece names its bytes as extents of files, or holds the bytes themselves. Only its own class knows what they mean.
"""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeVar

import msgpack

from brewery import native
from brewery.cancellation import result_of
from brewery.record import keyword_record

if TYPE_CHECKING:
    from concurrent.futures import Future

    from brewery.ops.batch import Batch
    from brewery.ops.work import Work
    from brewery.storage.store import Store, Version

T = TypeVar("T")

BATCH_BYTES = 4 << 20
"""A larger piece is worked through in batches of about this size, which the processor's caches can hold."""
_MAX_GAP_BYTES = 512 << 10
"""Fetching this much that nobody needs costs less than another request."""
_READ_AHEAD_BYTES = 2 * BATCH_BYTES
_OPS_PER_BATCH = 100
_MAX_BATCH_SCALE = 3


def batch_scale(op_count: int) -> int:
    """Each op has a fixed cost for each batch. With hundreds of ops, larger batches save more than the caches do."""
    return min(1 + op_count // _OPS_PER_BATCH, _MAX_BATCH_SCALE)


class File(NamedTuple):
    """A file in a store, as it was when the run found it."""

    store: Store
    path: str
    size: int
    version: Version | None = None
    """None for the run's own scratch files, which only processes on the coordinator's host can open, unless their
    store is remote."""


class Extent(NamedTuple):
    file: File
    start: int
    size: int


Part = Extent | bytes | memoryview


class Segment(NamedTuple):
    """A stretch of one input that a piece covers."""

    label: str
    first_line: int | None
    """None if it carries on from the previous piece."""
    unit: str = "line"


class ScanResult(NamedTuple):
    """What a brewer found out about a piece by reading it."""

    lines: Sequence[int] = ()
    """How many lines, or rows, each segment holds."""
    begin: int = 0
    end: int = 0
    complete: bool = True
    findings: bytes = b""
    """A message for `Reader.infer_schema`, made by `pack_message`. Each reader has its own type of message."""


def pack_message(message: tuple[object, ...]) -> bytes:
    """Pack a NamedTuple of plain data. What brewers send is never pickled, since unpickling can run code."""
    packed: bytes = msgpack.packb(message, unicode_errors="surrogatepass")
    return packed


def read_message(kind: Callable[..., T], data: bytes | memoryview) -> T:
    """Read a message as the NamedTuple `kind`. Any sequence within it comes back as a plain tuple."""
    return kind(*msgpack.unpackb(data, use_list=False, unicode_errors="surrogatepass"))


@keyword_record
class Piece(ABC):
    """Pickled and sent, so it must hold no secret, and its module must not import pydantic."""

    is_streamed: ClassVar[bool] = False
    """Its parts may be too large for memory, so it fetches them itself. A brewer that cannot reach them gets none."""
    parts: Sequence[Part] = ()
    segments: Sequence[Segment] = ()
    """Empty if the rows are not from a source, and so already know their origins."""
    size_bytes: int = 0
    """Its share of the input, for showing progress."""

    @abstractmethod
    def batches(self, work: Work) -> Iterator[Batch]:
        """In a brewer: decode the rows, and give `work` the scan result and any bad records."""

    def mend(self, previous: ScanResult, scan: ScanResult) -> Piece | None:
        """In the coordinator: if the brewer had to guess, and guessed wrong, return the piece to do instead."""
        return None

    def describe(self) -> str:
        return ", ".join(segment.label for segment in self.segments[:3]) or "rows from an earlier step"

    def shipped(self) -> Self:
        """The same piece, for a brewer that cannot see its files."""
        parts = Fetch(self.parts).parts()
        return self.with_parts([part if isinstance(part, bytes) else bytes(read([part])) for part in parts])

    @property
    def remote_bytes(self) -> int:
        return sum(part.size for part in self.parts if isinstance(part, Extent) and part.file.store.remote)

    def with_parts(self, parts: Sequence[Part]) -> Self:
        return replace(self, parts=parts)


class Fetch:
    """Gets the parts that lie in remote stores, in the background. Extents that lie close share a request."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._requests: list[tuple[Future[memoryview], int, list[tuple[Extent, int]]]] = []
        """For each request: its bytes, their offset, and the extents that it covers with their places in `parts`."""
        by_file: dict[File, list[tuple[Extent, int]]] = {}
        for index, part in enumerate(parts):
            if isinstance(part, Extent) and part.file.store.remote:
                by_file.setdefault(part.file, []).append((part, index))
        for file, extents in by_file.items():
            assert file.store.remote
            extents.sort(key=lambda each: each[0].start, reverse=True)
            while extents:
                covered, start = [], extents[-1][0].start
                stop = start
                while extents and extents[-1][0].start <= stop + _MAX_GAP_BYTES:
                    covered.append(extents.pop())
                    stop = max(stop, covered[-1][0].start + covered[-1][0].size)
                self._requests.append((file.store.remote.fetch(file, start, stop), start, covered))

    @property
    def pending(self) -> list[Future[memoryview]]:
        return [data for data, _, _ in self._requests if not data.done()]

    def parts(self) -> Sequence[Part]:
        """Wait, and return the parts with bytes in place of the remote extents."""
        parts = list(self._parts)
        for data, start, covered in self._requests:
            for extent, index in covered:
                parts[index] = result_of(data)[extent.start - start :][: extent.size]
        return parts


def size_of(part: Part) -> int:
    return part.size if isinstance(part, Extent) else len(part)


def total_size(sizes: Iterable[int | None]) -> int | None:
    """None if any is unknown."""
    listed = list(sizes)
    return None if None in listed else sum(filter(None, listed))


def packed(items: Iterable[T], size: Callable[[T], int], limit: int, max_count: int | None = None) -> Iterator[list[T]]:
    """Gather neighbours into lists whose sizes add up to at most `limit`. An item larger than that is alone."""
    held: list[T] = []
    total = 0
    for item in items:
        own = size(item)
        if (total and total + own > limit) or len(held) == max_count:
            yield held
            held, total = [], 0
        held.append(item)
        total += own
    if held:
        yield held


def cut(part: Part, start: int, stop: int) -> Part:
    if isinstance(part, Extent):
        return Extent(part.file, part.start + start, min(stop, part.size) - start)
    return part[start:stop]


def read(parts: Sequence[Part]) -> native.Bytes:
    """Join parts in one buffer that the codec can scan."""
    joined = native.Bytes(sum(map(size_of, parts)))
    read_into(memoryview(joined), parts)
    return joined


def read_as_file(parts: Sequence[Part]) -> io.BytesIO:
    """Join parts for Polars, which takes over the bytes of such a file without a copy."""
    file = io.BytesIO(bytes(sum(map(size_of, parts))))
    with file.getbuffer() as view:
        read_into(view, parts)
    return file


def read_each(parts: Iterable[Part]) -> Iterator[memoryview]:
    """Yield the bytes of one part after another. Only a few megabytes are read ahead."""
    for some in packed(parts, size_of, _READ_AHEAD_BYTES):
        view, at = memoryview(read(Fetch(some).parts())), 0
        for size in map(size_of, some):
            yield view[at : (at := at + size)]


def read_into(view: memoryview, parts: Sequence[Part]) -> None:
    """All extents of a file go to its store together."""
    at, ranges = 0, defaultdict[File, list[tuple[int, memoryview]]](list)
    for part in parts:
        if isinstance(part, Extent):
            start, at = at, at + part.size
            ranges[part.file].append((part.start, view[start:at]))
        else:
            start, at = at, at + len(part)
            view[start:at] = part
    for file, own in ranges.items():
        file.store.read_ranges(file, own)
