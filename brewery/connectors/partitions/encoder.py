"""Encodes rows for a partitioned output. This runs in brewers, so it must stay free of pydantic.

Each batch is split by partition, and a task holds the results. At its end, it joins those of each partition into a
share, and sends all shares in one message: their bytes, then a list of them, then the size of that list.
"""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from brewery.connectors.partitions.names import folder_of
from brewery.errors import DataError, Place
from brewery.ops.batch import Batch
from brewery.ops.emit import GatheringEncoder
from brewery.ops.partitions import Partitions
from brewery.piece import pack_message, read_message
from brewery.record import keyword_record, record
from brewery.schema import title
from brewery.storage.compression import Compressor

T = TypeVar("T")
_MAX_HELD_BYTES = 48 << 20
_SIZE_BYTES = 4


class Share(NamedTuple):
    """Some rows of one partition."""

    folder: str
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


class _Held(NamedTuple):
    parts: list[tuple[str, int, Any]]
    """For each partition: its folder, its row count, and its rows."""
    size_bytes: int


@record
class PartitionEncoder(GatheringEncoder):
    task_scale = 3
    """Larger tasks would fill more row groups by themselves, but their results would not fit in shared memory."""
    splitter: Splitter[Any]
    keys: Sequence[str]
    max_partitions: int
    label: str

    def encode(self, batch: Batch) -> _Held:
        partitions = Partitions.of(batch, self.keys)
        if partitions.examples.height > self.max_partitions:
            raise too_many(self.max_partitions, self.label)
        titles = tuple(map(title, self.keys))
        folders = [folder_of(titles, texts) for texts in partitions.texts()]
        parts, counts, size = self.splitter.split(
            batch.select(each for each in batch.columns if each not in self.keys), partitions
        )
        return _Held(list(zip(folders, counts, parts, strict=True)), size)

    def release(self, held: list[_Held], *, is_last: bool) -> Iterator[tuple[memoryview, int]]:
        if not is_last and sum(each.size_bytes for each in held) < _MAX_HELD_BYTES:
            return
        parts, counts = defaultdict[str, list[Any]](list), defaultdict[str, int](int)
        while held:
            for folder, rows, part in held.pop(0).parts:
                parts[folder].append(part)
                counts[folder] += rows
        out, shares = io.BytesIO(), list[Share]()
        for folder, count in counts.items():
            for data, rows, chunks in self.splitter.join(parts.pop(folder), count):
                shares.append(Share(folder, rows, out.write(data), chunks))
        out.write(out.write(pack_message(tuple(shares))).to_bytes(_SIZE_BYTES, "little"))
        yield out.getbuffer(), sum(counts.values())


def read_shares(message: memoryview) -> tuple[memoryview, list[Share]]:
    """Return the bytes of all shares, and the shares in that order."""
    end = len(message) - _SIZE_BYTES - int.from_bytes(message[-_SIZE_BYTES:], "little")
    return message[:end], read_message(lambda *shares: [Share(*each) for each in shares], message[end:-_SIZE_BYTES])


def too_many(limit: int, label: str) -> DataError:
    hint = "Partition by columns with fewer values, or raise `load.max_partitions`."
    return DataError(f"the rows have more than {limit:,} partitions", Place(label), hint)
