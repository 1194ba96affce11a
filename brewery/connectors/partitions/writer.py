"""The writer of a partitioned output.

Shares come in input order, and wait in one spool. At the end, the files are written one after another, so however many
partitions there are, one file is open and memory holds only where each share lies.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from brewery.connectors.base import Brew, Writer
from brewery.connectors.evolution import Change
from brewery.connectors.partitions.dataset import Dataset
from brewery.connectors.partitions.encoder import PartitionEncoder, Splitter, read_shares, too_many
from brewery.piece import BATCH_BYTES, Extent, packed, read
from brewery.record import record
from brewery.storage.failures import trying_to
from brewery.storage.folder import Folder
from brewery.storage.spool import Spool

if TYPE_CHECKING:
    from collections.abc import Callable

Blocks = Iterable[bytes | memoryview]


class SpooledShare(NamedTuple):
    data: Extent
    rows: int
    chunks: Sequence[Any]


class PartFormat(ABC):
    """How a format makes a file of each partition's shares."""

    suffix: str
    splitter: Splitter[Any]
    changes: Sequence[Change] = ()
    """How the columns of the new files differ from those of the old ones."""

    @abstractmethod
    def files(self, partitions: Callable[[], Iterator[list[SpooledShare]]], brew: Brew) -> Iterator[Blocks]:
        """Yield the content of each partition's file. It is consumed before the next is asked for."""


@record
class TextFormat(PartFormat):
    suffix: str
    splitter: Splitter[Any]
    header: bytes = b""
    changes: Sequence[Change] = ()

    def files(self, partitions: Callable[[], Iterator[list[SpooledShare]]], brew: Brew) -> Iterator[Blocks]:
        return map(self._file, partitions())

    def _file(self, shares: list[SpooledShare]) -> Blocks:
        yield self.header
        for parts in packed((share.data for share in shares), lambda part: part.size, BATCH_BYTES):
            yield memoryview(read(parts))


class PartitionWriter(Writer):
    encoder: PartitionEncoder

    def __init__(self, folder: Folder, old: Dataset, mode: str, format: PartFormat, encoder: PartitionEncoder) -> None:
        self.encoder = encoder
        self._folder, self._old, self._mode, self._format = folder, old, mode, format
        self._spool = Spool()
        self._shares = defaultdict[str, "array[int]"](lambda: array("q"))
        """For each partition, the start, size and row count of each share."""
        self._chunks: dict[int, Sequence[Any]] = {}
        """Those of the shares that have any, by their starts."""

    def write(self, data: memoryview, rows: int) -> None:
        content, shares = read_shares(data)
        start = self._spool.add([content]).start
        for share in shares:
            self._shares[share.folder].extend((start, share.size, share.rows))
            if share.chunks:
                self._chunks[start] = share.chunks
            start += share.size
        self.extra_bytes -= len(data)
        if len(self._shares) > self.encoder.max_partitions:
            raise too_many(self.encoder.max_partitions, self._folder.label)

    def replaces_rows(self) -> bool:
        return self._mode == "replace" and bool(self._old.data_files)

    def finish(self, brew: Brew) -> None:
        number = 0 if self._mode == "replace" else self._old.next_number
        name = f"part-{number:05}{self._folder.name_mark}{self._format.suffix}"
        for folder, blocks in zip(sorted(self._shares), self._format.files(self._partitions, brew), strict=True):
            with trying_to("write", self._folder.label):
                self._folder.add(f"{folder}/{name}", self._counted(blocks))
        self._spool.close()
        label = self._folder.label
        changes = [change.note(label) for change in self._format.changes if self._shares]
        advice = [f"{label}: older files stay as they are, so read it with `extract.union_columns`"] * bool(changes)
        self.notes = [f"{label}: partitions written: {len(self._shares):,}", *changes, *advice]

    def prepare(self) -> None:
        with trying_to("write", self._folder.label):
            self._folder.prepare(self._old.names, self._old.obsolete(self._mode, self._shares))

    def commit(self) -> None:
        with trying_to("publish", self._folder.label):
            self._folder.publish()

    def close(self) -> None:
        self._spool.close()
        self._folder.close()

    def left_behind(self) -> str | None:
        self.close()
        return self._folder.left_behind()

    def _partitions(self) -> Iterator[list[SpooledShare]]:
        file = self._spool.add([]).file
        for _, numbers in sorted(self._shares.items()):
            yield [
                SpooledShare(Extent(file, start, size), rows, self._chunks.get(start, ()))
                for start, size, rows in zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True)
            ]

    def _counted(self, blocks: Blocks) -> Blocks:
        for block in blocks:
            self.extra_bytes += len(block)
            yield block
