"""Where a stage's pieces come from: a source, or the blocks that an earlier stage stored."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from typing import TYPE_CHECKING

from brewery.connectors.csv.boundaries import spread_sample
from brewery.coordinator.run.shuffle_store import ShuffleStore
from brewery.ops.shuffle.blocks import PairedPiece, StoredRows
from brewery.piece import Extent, Piece, Segment, packed, read
from brewery.storage.spool import Spool
from brewery.wire.messages import Task

if TYPE_CHECKING:
    from brewery.connectors.base import Reader

Cut = Callable[[int], Iterable[Piece]]
"""Gives the pieces, in order, each of about this many bytes."""


class StageInput:
    """Pieces that one pipeline or more will read. They are cut once, so that a replay has the very same tasks."""

    def __init__(
        self,
        cut: Cut,
        size_bytes: int | None,
        *,
        rereadable: bool = True,
        sample: Callable[[int], Piece | None] = lambda count: None,
        reader: Reader | None = None,
        owners: object = None,
    ) -> None:
        self.size_bytes = size_bytes
        self.rereadable = rereadable
        self.spread_sample = sample
        """Gives rows from several places of the input; see `Reader.spread_sample`."""
        self.reader = reader
        self.keeps_tasks = False
        """Whether it will be read again."""
        self.tasks: Sequence[Task] | None = None
        """Once it has been read, the tasks as they were accepted."""
        self._cut = cut
        self._owners = owners
        """The stores that the pieces lie in, whose files close once nothing refers to them."""
        self._rest: Iterator[Piece] | None = None
        self._peeked: list[Extent] = []

    @classmethod
    def of_reader(cls, reader: Reader) -> StageInput:
        rereadable = reader.rereadable
        return cls(reader.pieces, reader.size_bytes, rereadable=rereadable, sample=reader.spread_sample, reader=reader)

    @classmethod
    def of_pieces(cls, pieces: Iterable[Piece], owners: object = None) -> StageInput:
        return cls(lambda _: pieces, 0, rereadable=False, owners=owners)

    def pieces(self, chunk_bytes: int) -> Iterator[Piece | Task]:
        """Give the pieces or, on a replay, the tasks of the first reading, which keep their numbers."""
        return iter(self.tasks) if self.tasks is not None else chain(self._unspooled(), self._uncut(chunk_bytes))

    def peek(self, count: int, chunk_bytes: int, cleanup: ExitStack) -> tuple[Iterator[Piece], bool]:
        """The first pieces, and whether that is all. They wait in a spool, since a pipe cannot give them twice."""
        if self.tasks is not None:
            return (task.piece for task in self.tasks[:count]), len(self.tasks) < count
        spool = cleanup.enter_context(Spool())
        for piece in islice(self._uncut(chunk_bytes), max(count - len(self._peeked), 0)):
            self._peeked.append(spool.add([pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)]))
        return islice(self._unspooled(), count), len(self._peeked) < count

    def _uncut(self, chunk_bytes: int) -> Iterator[Piece]:
        if self._rest is None:  # Cutting may fail, which must wait until the first piece is asked for.
            self._rest = chain.from_iterable(map(self._cut, [chunk_bytes]))
        return self._rest

    def _unspooled(self) -> Iterator[Piece]:
        return (pickle.loads(read([extent])) for extent in self._peeked)


def in_sequence(store: ShuffleStore) -> StageInput:
    """One partition after another, cut anywhere between blocks."""

    def cut(chunk_bytes: int) -> Iterator[Piece]:
        partitions = (store.extents(index, index + 1) for index in range(store.count))
        return map(store.piece, packed(chain.from_iterable(partitions), _size, chunk_bytes))

    def sample(count: int) -> Piece:
        data = spread_sample(store.extents(), store.format.dialect, count)
        return StoredRows(parts=[data], format=store.format, trusted=False)

    return StageInput(cut, store.size_bytes, sample=sample)


def whole_partitions(
    store: ShuffleStore, segments: Sequence[Segment] = (), *, largest_first: bool = False
) -> StageInput:
    """Each partition whole in one batch. Small neighbours share one.

    `largest_first` starts oversized partitions early, so that the other brewers have work meanwhile.
    """

    def cut(chunk_bytes: int) -> Iterator[Piece]:
        sizes = store.sizes()
        spans = _spans(sizes, chunk_bytes)
        if largest_first:
            spans.sort(key=lambda span: -sum(sizes[slice(*span)]))
        return (store.piece(store.extents(*span), segments) for span in spans)

    return StageInput(cut, store.size_bytes)


def paired_partitions(store: ShuffleStore, other: ShuffleStore) -> StageInput:
    """Pair each partition with the same partition of `other`. An oversized one is cut into several pieces."""

    def cut(chunk_bytes: int) -> Iterator[Piece]:
        for span in _spans(list(map(sum, zip(store.sizes(), other.sizes(), strict=True))), chunk_bytes):
            side = other.extents(*span)
            for extents in packed(store.extents(*span), _size, 2 * max(chunk_bytes, sum(map(_size, side)))):
                yield PairedPiece.of(store.piece(extents), other.format, side)

    return StageInput(cut, store.size_bytes)


def with_results(input: StageInput, tasks: Sequence[Task], results: ShuffleStore) -> StageInput:
    """Tasks that have been done, each with the partition of `results` that was addressed to it."""
    again = StageInput(lambda _: (), input.size_bytes, owners=(input, results))
    again.tasks = [
        task._replace(
            piece=PairedPiece.of(task.piece, results.format, results.extents(task.position, task.position + 1))
        )
        for task in tasks
    ]
    return again


def _spans(sizes: Sequence[int], chunk_bytes: int) -> list[tuple[int, int]]:
    return [(span[0], span[-1] + 1) for span in packed(range(len(sizes)), sizes.__getitem__, chunk_bytes)]


def _size(extent: Extent) -> int:
    return extent.size
