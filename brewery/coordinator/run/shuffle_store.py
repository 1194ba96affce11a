"""Where the coordinator keeps rows between stages: in memory up to a limit, and then on disk."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Sequence

from brewery.coordinator.run.budget import Budget
from brewery.errors import OutsideError
from brewery.ops.shuffle.blocks import Block, Format, StoredRows
from brewery.ops.work import Emitted
from brewery.piece import Extent, File, Piece, Segment
from brewery.storage.spool import Spool


class ShuffleStore:
    """Blocks in the order of their arrival, each cut into the same number of partitions."""

    def __init__(self, format: Format, count: int, budget: Budget) -> None:
        self.format = format
        self.count = count
        self.rows = 0
        self.size_bytes = 0
        self._blocks: list[tuple[File, int, Sequence[int]]] = []
        self._budget = budget
        self._memory, self._disk = Spool(in_memory=True), Spool()
        # Once no pipeline refers to the store, its memory goes to later stages.
        budget.cleanup.callback(weakref.finalize(self, _release, self._memory, self._disk, budget))

    def put(self, output: Emitted) -> None:
        offsets, fingerprint = output.offsets, output.fingerprint
        if fingerprint is not None:
            self._budget.fingerprints.add(fingerprint)
        if len(self._budget.fingerprints) > 1:
            raise OutsideError("the brewers do not agree on hashing", hint="Install one build of Polars on all hosts.")
        if output.data.nbytes <= self._budget.free_bytes:
            file, start, size = self._memory.add([output.data])
            self._budget.free_bytes -= size
        else:
            file, start, size = self._disk.add([output.data])
            self._budget.spilled_bytes += size
        self._blocks.append((file, start, array("Q", offsets)))
        self.rows += output.rows
        self.size_bytes += offsets[-1]

    def extents(self, first: int = 0, last: int | None = None) -> list[Extent]:
        """Partitions `first` up to `last`, from each block in turn."""
        last = self.count if last is None else last
        return [
            Extent(file, start + offsets[first], offsets[last] - offsets[first])
            for file, start, offsets in self._blocks
            if offsets[last] > offsets[first]
        ]

    def block(self) -> Block:
        return Block(self.format, self.extents(), self)

    def sizes(self) -> list[int]:
        ends = [sum(column) for column in zip(*(offsets for _, _, offsets in self._blocks), strict=True)]
        return [ends[index + 1] - ends[index] if ends else 0 for index in range(self.count)]

    def piece(self, extents: Sequence[Extent], segments: Sequence[Segment] = ()) -> Piece:
        size = sum(extent.size for extent in extents)
        return StoredRows(parts=extents, segments=segments, size_bytes=size, format=self.format)


def _release(memory: Spool, disk: Spool, budget: Budget) -> None:
    budget.free_bytes += memory.size
    memory.close()
    disk.close()
