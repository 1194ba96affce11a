"""The rows that wait between two stages. Brewers store the blocks, and the coordinator keeps their addresses.

With `--scratch`, each task's blocks are a file there. Otherwise brewers on this host append them to spools, in memory
up to a limit and then on disk. A brewer that can do neither sends its blocks, and the coordinator spools them itself.
"""

from __future__ import annotations

import weakref
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from typing import NamedTuple

from brewery.coordinator.run.budget import Budget
from brewery.errors import OutsideError
from brewery.ops.shuffle.blocks import Block, Format, StoredRows
from brewery.ops.work import Emitted
from brewery.piece import Extent, File, Piece, Segment
from brewery.storage.local.store import LOCAL
from brewery.storage.scratch.shelves import Lane, LocalShelf, Shelf, Shelved
from brewery.storage.spool import Spool

_MAX_LANES = 8
"""Only one brewer at a time can append to a file, so memory is shared out among several."""
_BYTES_PER_LANE = 256 << 20
_DISK = _MAX_LANES
"""The number of the first lane on disk."""


class StoredBlock(NamedTuple):
    file: File
    start: int
    offsets: Sequence[int]
    """From `start`, where each partition begins, and where the last one ends."""


class Shelves:
    """Holds the bytes of blocks until it is closed."""

    def __init__(self, budget: Budget, *, for_output: bool = False) -> None:
        """The blocks of an output always wait on disk, so they do not count as spilled."""
        self._budget, self._for_output = budget, for_output
        self._scratch = budget.scratch
        self._spools = ExitStack()
        self._memory, self._disk = self._spool(in_memory=True), self._spool(in_memory=False)
        self._lane_count = min(max(budget.total_bytes // _BYTES_PER_LANE, 1), _MAX_LANES)
        self._turns = count()
        self._lanes: dict[int, Lane] = {}
        self._used: Counter[int | None] = Counter()
        """The bytes in each lane in memory, and under None those that the coordinator has put there."""
        self._files: dict[int, File | None] = {}
        """The lanes and the lent shelves, by number. A shelf's file is known once it is filled."""

    @property
    def are_shared(self) -> bool:
        return self._scratch is not None

    def lend(self) -> Shelf | None:
        if self._scratch:
            number, shelf = self._scratch.lend()
            self._files[number] = None
            return shelf
        number, lanes = next(self._turns) % self._lane_count, []
        with suppress(OutsideError):  # If the coordinator needs such a spool itself, it reports that then.
            if self._for_output:
                return LocalShelf([self._lane(_DISK + number)])
            room = self._used[number] + self._budget.free_bytes // self._lane_count
            lanes.append(self._lane(number)._replace(max_bytes=room))
            lanes.append(self._lane(_DISK))
        return LocalShelf(lanes)

    def keep(self, output: Emitted) -> StoredBlock:
        size = output.offsets[-1]
        if shelved := output.shelved:
            file, start = self._file(shelved), shelved.start
            lane, is_in_memory = shelved.number, not self._scratch and shelved.number < _DISK
        else:
            lane, is_in_memory = None, not self._for_output and size <= self._budget.free_bytes
            file, start, _ = (self._memory if is_in_memory else self._disk).add([output.data])
        if is_in_memory:
            self._used[lane] += size
            self._budget.free_bytes -= size
        elif not (file.store.remote or self._for_output):
            self._budget.spilled_bytes += size
        return StoredBlock(file, start, array("Q", output.offsets))

    def close(self) -> None:
        self._budget.free_bytes += self._used.total()
        self._used.clear()
        self._spools.close()
        if self._scratch:
            self._scratch.discard(self._files)
        self._files.clear()

    def _file(self, shelved: Shelved) -> File:
        if shelved.number not in self._files:
            raise OutsideError("a brewer has put its rows in a place that it was not lent")
        if not (file := self._files[shelved.number]):
            assert self._scratch
            file = self._files[shelved.number] = self._scratch.file(shelved)
        return file

    def _lane(self, number: int) -> Lane:
        if number not in self._lanes:
            lane = self._lanes[number] = Lane.open(number, self._spool(in_memory=number < _DISK))
            self._files[number] = File(LOCAL, lane.path, 0)
        return self._lanes[number]

    def _spool(self, *, in_memory: bool) -> Spool:
        return self._spools.enter_context(Spool(in_memory=in_memory))


class ShuffleStore:
    """Blocks in the order of their arrival, each cut into the same number of partitions."""

    def __init__(self, format: Format, count: int, budget: Budget) -> None:
        self.format = format
        self.count = count
        self.rows = 0
        self.size_bytes = 0
        self.blocks: list[StoredBlock] = []
        self._budget = budget
        self.shelves = self.new_shelves()

    def new_shelves(self) -> Shelves:
        """Once no pipeline refers to the store, the room that these take goes to later stages."""
        shelves = Shelves(self._budget)
        self._budget.cleanup.callback(weakref.finalize(self, shelves.close))
        return shelves

    def put(self, output: Emitted) -> None:
        if output.fingerprint is not None:
            self._budget.fingerprints.add(output.fingerprint)
        if len(self._budget.fingerprints) > 1:
            raise OutsideError("the brewers do not agree on hashing", hint="Install one build of Polars on all hosts.")
        self.blocks.append(self.shelves.keep(output))
        self.rows += output.rows
        self.size_bytes += output.offsets[-1]

    def extents(self, first: int = 0, last: int | None = None) -> list[Extent]:
        """Partitions `first` up to `last`, from each block in turn."""
        return extents_of(self.blocks, first, self.count if last is None else last)

    def block(self) -> Block:
        return Block(self.format, self.extents(), self)

    def sizes(self) -> list[int]:
        return partition_sizes(self.blocks, self.count)

    def piece(self, extents: Sequence[Extent], segments: Sequence[Segment] = ()) -> Piece:
        size = sum(extent.size for extent in extents)
        return StoredRows(parts=extents, segments=segments, size_bytes=size, format=self.format)


def extents_of(blocks: Iterable[StoredBlock], first: int, last: int) -> list[Extent]:
    return [
        Extent(file, start + offsets[first], offsets[last] - offsets[first])
        for file, start, offsets in blocks
        if offsets[last] > offsets[first]
    ]


def partition_sizes(blocks: Iterable[StoredBlock], count: int) -> list[int]:
    ends = list(map(sum, zip(*(block.offsets for block in blocks), strict=True)))
    return [ends[index + 1] - ends[index] if ends else 0 for index in range(count)]
