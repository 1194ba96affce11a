"""Encodes rows for a partitioned output. This runs in brewers, so it must stay free of pydantic.

Each batch is split by partition, and a task holds the results. At its end, it joins those of each partition into a
share, and releases the shares in a few blocks. A block's description has a heading for each.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from brewery.connectors.partitions.names import folder_of
from brewery.errors import DataError, Place
from brewery.ops.batch import Batch
from brewery.ops.emit import GatheringEncoder
from brewery.ops.partitions import Partitions
from brewery.ops.work import OutputBlock
from brewery.piece import pack_message, packed, read_message
from brewery.record import keyword_record, record
from brewery.schema import title
from brewery.storage.compression import Compressor

T = TypeVar("T")
_MAX_HELD_BYTES = 48 << 20
_BLOCK_BYTES = 2 << 20
"""The memory of a block this small is used again, where a large one would be got anew from the kernel."""


class Heading(NamedTuple):
    """Describes a share: some rows of one partition."""

    partition: Any
    rows: int
    size: int
    chunks: Sequence[Any] = ()
    """Set if the bytes are the pages of a Parquet row group."""


class Splitter(ABC, Generic[T]):
    """A format's part in this. `T` is the form in which a task holds rows."""

    @abstractmethod
    def split(self, batch: Batch, partitions: Partitions) -> tuple[Sequence[T], Sequence[int], int]:
        """Return the rows of each partition, how many each has, and about how many bytes all of them take."""

    @abstractmethod
    def join(self, held: list[T], rows: int) -> Iterator[tuple[Any, int, Sequence[Any]]]:
        """Yield one share or more: its bytes, its row count and its `chunks`."""


@keyword_record
class TextSplitter(Splitter[bytes]):
    compress: Compressor | None

    def join(self, held: list[bytes], rows: int) -> Iterator[tuple[bytes, int, Sequence[object]]]:
        data = b"".join(held)
        yield self.compress(data) if self.compress else data, rows, ()


class SplitBatch(NamedTuple):
    parts: list[tuple[Any, int, Any]]
    """For each partition: its name, its row count, and its rows."""
    size_bytes: int


@record
class PartitionEncoder(GatheringEncoder):
    task_scale = 8
    splitter: Splitter[Any]
    keys: Sequence[str]
    max_partitions: int
    label: str

    def encode(self, batch: Batch) -> SplitBatch:
        partitions = Partitions.of(batch, self.keys)
        if partitions.examples.height > self.max_partitions:
            raise too_many(self.max_partitions, self.label)
        titles = tuple(map(title, self.keys))
        folders = [folder_of(titles, texts) for texts in partitions.texts()]
        parts, counts, size = self.splitter.split(
            batch.select(each for each in batch.columns if each not in self.keys), partitions
        )
        return SplitBatch(list(zip(folders, counts, parts, strict=True)), size)

    def release(self, held: list[SplitBatch], *, is_last: bool) -> Iterator[tuple[OutputBlock, int]]:
        return release_shares(held, self.splitter, is_last=is_last)


def release_shares(
    held: list[SplitBatch], splitter: Splitter[Any], *, is_last: bool
) -> Iterator[tuple[OutputBlock, int]]:
    """Shares lie in the order of their partitions, so that one request can fetch those of neighbouring files."""
    if not is_last and sum(each.size_bytes for each in held) < _MAX_HELD_BYTES:
        return
    parts, counts = defaultdict[Any, list[Any]](list), defaultdict[Any, int](int)
    while held:
        for partition, rows, part in held.pop(0).parts:
            parts[partition].append(part)
            counts[partition] += rows
    shares = (
        (Heading(partition, rows, len(data), chunks), data)
        for partition in in_order(counts)
        for data, rows, chunks in splitter.join(parts.pop(partition), counts[partition])
    )
    for some in packed(shares, lambda share: share[0].size, _BLOCK_BYTES):
        headings, data = zip(*some, strict=True)
        yield OutputBlock(b"".join(data), pack_message(headings)), sum(heading.rows for heading in headings)


def read_headings(description: bytes) -> list[Heading]:
    return read_message(lambda *headings: [Heading(*each) for each in headings], description)


def in_order(partitions: Iterable[T]) -> list[T]:
    """Sort the names of partitions: folders, or tuples of values of which some may be missing."""
    return sorted(partitions, key=str)


def too_many(limit: int, label: str) -> DataError:
    hint = "Partition by columns with fewer values, or raise `load.max_partitions`."
    return DataError(f"the rows have more than {limit:,} partitions", Place(label), hint)
