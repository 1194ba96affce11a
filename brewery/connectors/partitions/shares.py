"""The coordinator's index of the rows that wait for an output's files. It holds only where each share lies."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from brewery.connectors.partitions.encoder import read_headings
from brewery.piece import Extent, File, Part
from brewery.storage.spool import Spool

K = TypeVar("K")
_NUMBERS = 4


class Share(NamedTuple):
    """Some rows of one partition."""

    data: Extent
    rows: int
    chunks: Sequence[Any] = ()
    """Set if the bytes are the pages of a Parquet row group."""


class Shares(Generic[K]):
    """`K` names a partition. Its shares keep the order in which they were added."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self._spool = Spool()
        """For the blocks that brewers have not stored themselves."""
        self._files: list[File] = []
        self._numbers = defaultdict[K, "array[int]"](lambda: array("q"))
        """For each share: the place of its block's file in `_files`, its start, its size and its row count."""
        self._chunks: dict[tuple[int, int], Sequence[Any]] = {}
        """Those of the shares that have any, by their first two numbers."""

    @property
    def partitions(self) -> Sequence[K]:
        return list(self._numbers)

    def add(self, description: bytes, block: Part) -> None:
        file, start, block_bytes = block if isinstance(block, Extent) else self._spool.add([block])
        for partition, rows, size, chunks in read_headings(description):
            self._numbers[partition].extend((len(self._files), start, size, rows))
            if chunks:
                self._chunks[len(self._files), start] = chunks
            start += size
        self._files.append(file)
        self.size_bytes += block_bytes

    def of(self, partition: K, first: int = 0, stop: int | None = None) -> list[Share]:
        """Return the shares of a partition, or a range of them."""
        numbers = iter(self._numbers[partition][_NUMBERS * first : None if stop is None else _NUMBERS * stop])
        return [
            Share(Extent(self._files[file], start, size), rows, self._chunks.get((file, start), ()))
            for file, start, size, rows in zip(*[numbers] * _NUMBERS, strict=True)
        ]

    def close(self) -> None:
        self._spool.close()
