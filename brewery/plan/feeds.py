"""The feeds of stages that follow another: shelves read in various ways, and tasks that are done again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from brewery.connectors.csv.boundaries import spread_sample
from brewery.ops.shuffle.blocks import PairedPiece, StoredRows, StoredShare
from brewery.piece import BATCH_BYTES, Extent, Piece, Segment
from brewery.plan.engine import Feed, Leg
from brewery.plan.shelf import Shelf
from brewery.wire.messages import Task


class InOrder:
    """A shelf as a feed: one partition after another, cut anywhere between blocks."""

    rereadable = True

    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf
        self.size_bytes = shelf.size_bytes

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        partitions = (self.shelf.extents(index, index + 1) for index in range(self.shelf.count))
        return map(self.shelf.piece, _bundles(chain.from_iterable(partitions), chunk_bytes))

    def spread_sample(self, count: int) -> Piece:
        data = spread_sample(self.shelf.extents(), self.shelf.format.dialect, count)
        return StoredRows(parts=[data], format=self.shelf.format, trusted=False)


class InShares(InOrder):
    """A shelf as a feed for an op that makes `growth` times as many bytes."""

    def __init__(self, shelf: Shelf, growth: float) -> None:
        super().__init__(shelf)
        self._growth = growth

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        for extent in self.shelf.extents():
            shares = min(int(extent.size * self._growth / BATCH_BYTES) + 1, extent.size)
            for share in range(shares):
                size = extent.size // shares
                yield StoredShare(parts=[extent], size_bytes=size, format=self.shelf.format, share=share, shares=shares)


class Partitions:
    """A shelf as a feed in which each partition is whole in one batch. Small neighbours share one."""

    rereadable = True

    def __init__(self, shelf: Shelf, segments: Sequence[Segment] = ()) -> None:
        self.shelf = shelf
        self.size_bytes = shelf.size_bytes
        self._segments = segments

    def spans(self, sizes: Sequence[int], chunk_bytes: int) -> Iterator[tuple[int, int]]:
        first = size = 0
        for partition, partition_size in enumerate(sizes):
            if size and size + partition_size > chunk_bytes:
                yield first, partition
                first, size = partition, 0
            size += partition_size
        yield first, len(sizes)

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        for first, last in self.spans(self.shelf.sizes(), chunk_bytes):
            yield self.shelf.piece(self.shelf.extents(first, last), self._segments)

    def spread_sample(self, count: int) -> None:
        return None


class LargestFirst(Partitions):
    """So that the other brewers have work while one has a partition that a common key has swollen."""

    def spans(self, sizes: Sequence[int], chunk_bytes: int) -> Iterator[tuple[int, int]]:
        return iter(sorted(super().spans(sizes, chunk_bytes), key=lambda span: -sum(sizes[slice(*span)])))


@dataclass
class Only:
    piece: Piece
    owner: Feed | None = None
    """The feed that made the piece. A shelf's files close once nothing refers to it."""
    size_bytes = 0
    rereadable = False

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        yield self.piece

    def spread_sample(self, count: int) -> None:
        return None


class Replay:
    """The tasks of a leg that has been run."""

    rereadable = True

    def __init__(self, leg: Leg) -> None:
        self._leg = leg
        self.size_bytes = leg.feed.size_bytes

    def pieces(self, chunk_bytes: int) -> Iterator[Task]:
        return iter(self._leg.log or ())

    def spread_sample(self, count: int) -> Piece | None:
        return self._leg.feed.spread_sample(count)


class Answered:
    """Replayed tasks, each with the answers that were sent to it."""

    rereadable = True

    def __init__(self, replay: Feed, replies: Shelf) -> None:
        self._replay = replay
        self._replies = replies
        self.size_bytes = replay.size_bytes

    def pieces(self, chunk_bytes: int) -> Iterator[Task]:
        for task in self._replay.pieces(chunk_bytes):
            assert isinstance(task, Task)
            extents = self._replies.extents(task.position, task.position + 1)
            yield task._replace(piece=PairedPiece.of(task.piece, self._replies.format, extents))

    def spread_sample(self, count: int) -> None:
        return None


class Paired(Partitions):
    """Partitions, each with the same partition of a second shelf. One that a common key has swollen is cut up."""

    def __init__(self, shelf: Shelf, partner: Shelf) -> None:
        super().__init__(shelf)
        self._partner = partner

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        sizes = list(map(sum, zip(self.shelf.sizes(), self._partner.sizes(), strict=True)))
        for span in self.spans(sizes, chunk_bytes):
            partner = self._partner.extents(*span)
            limit = 2 * max(chunk_bytes, sum(extent.size for extent in partner))
            for extents in _bundles(self.shelf.extents(*span), limit):
                yield PairedPiece.of(self.shelf.piece(extents), self._partner.format, partner)


def _bundles(extents: Iterable[Extent], limit_bytes: int) -> Iterator[list[Extent]]:
    held: list[Extent] = []
    size = 0
    for extent in extents:
        if held and size + extent.size > limit_bytes:
            yield held
            held, size = [], 0
        held.append(extent)
        size += extent.size
    if held:
        yield held
