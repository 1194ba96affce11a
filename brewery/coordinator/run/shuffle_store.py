"""Where the coordinator keeps rows between stages: in memory up to a limit, and then on disk."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO

from brewery.connectors.files.streams import write_all
from brewery.errors import OutsideError
from brewery.ops.shuffle.blocks import Block, Format, StoredRows
from brewery.ops.work import Emitted
from brewery.piece import Extent, File, Piece, Segment, read
from brewery.storage.memory_file import memory_file
from brewery.storage.scratch import as_file, disk_file, scratch_failed


class Budget:
    """What the stores of a run share. They may fill half of its memory; the rest is for brewers."""

    def __init__(self, total_bytes: int) -> None:
        self.total_bytes = total_bytes
        self.free_bytes = total_bytes // 2
        self.spilled_bytes = 0
        self.fingerprints: set[int] = set()
        """Of the hash functions that have routed rows; see `Router.fingerprint`."""
        self.cleanup = ExitStack()


class ShuffleStore:
    """Blocks in the order of their arrival, each cut into the same number of partitions."""

    def __init__(self, format: Format, count: int, budget: Budget) -> None:
        self.format = format
        self.count = count
        self.rows = 0
        self.size_bytes = 0
        self._blocks: list[tuple[File, int, Sequence[int]]] = []
        self._budget = budget
        self._files = _Files(budget)
        # Once no pipeline refers to the store, its memory goes to later stages.
        budget.cleanup.callback(weakref.finalize(self, self._files.close))

    def put(self, output: Emitted) -> None:
        offsets, fingerprint = output.offsets, output.fingerprint
        if fingerprint is not None:
            self._budget.fingerprints.add(fingerprint)
        if len(self._budget.fingerprints) > 1:
            raise OutsideError("the brewers do not agree on hashing", hint="Install one build of Polars on all hosts.")
        self._blocks.append((*self._files.append(output.data), array("Q", offsets)))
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
        return Block(self.format, bytes(read(self.extents())))

    def sizes(self) -> list[int]:
        ends = [sum(column) for column in zip(*(offsets for _, _, offsets in self._blocks), strict=True)]
        return [ends[index + 1] - ends[index] if ends else 0 for index in range(self.count)]

    def piece(self, extents: Sequence[Extent], segments: Sequence[Segment] = ()) -> Piece:
        size = sum(extent.size for extent in extents)
        return StoredRows(parts=extents, segments=segments, size_bytes=size, format=self.format)


class _Files:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._open: dict[bool, IO[bytes]] = {}
        self._sizes = {True: 0, False: 0}

    def append(self, data: memoryview) -> tuple[File, int]:
        in_memory = data.nbytes <= self._budget.free_bytes
        if in_memory not in self._open:
            self._open[in_memory] = open(memory_file("brewery-shuffle"), "wb") if in_memory else disk_file()  # noqa: SIM115
        file, start = self._open[in_memory], self._sizes[in_memory]
        try:
            write_all(file.fileno(), data)
        except OSError as error:
            raise scratch_failed(error) from None
        self._sizes[in_memory] += data.nbytes
        if in_memory:
            self._budget.free_bytes -= data.nbytes
        else:
            self._budget.spilled_bytes += data.nbytes
        return as_file(file.fileno(), 0), start

    def close(self) -> None:
        self._budget.free_bytes += self._sizes[True]
        for file in self._open.values():
            file.close()
