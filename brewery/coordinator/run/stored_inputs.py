"""The ways to cut the blocks that an earlier stage stored into the pieces of a later one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from brewery.connectors.csv.boundaries import spread_sample
from brewery.coordinator.run.inputs import StageInput
from brewery.coordinator.run.shuffle_store import ShuffleStore
from brewery.ops.shuffle.blocks import PairedPiece, StoredRows
from brewery.piece import Extent, Piece, Segment, packed
from brewery.wire.messages import Task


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
        spans = spans_of(sizes, chunk_bytes)
        if largest_first:
            spans.sort(key=lambda span: -sum(sizes[slice(*span)]))
        return (store.piece(store.extents(*span), segments) for span in spans)

    return StageInput(cut, store.size_bytes)


def paired_partitions(store: ShuffleStore, other: ShuffleStore) -> StageInput:
    """Pair each partition with the same partition of `other`. An oversized one is cut into several pieces."""

    def cut(chunk_bytes: int) -> Iterator[Piece]:
        for span in spans_of(list(map(sum, zip(store.sizes(), other.sizes(), strict=True))), chunk_bytes):
            side = other.extents(*span)
            for extents in packed(store.extents(*span), _size, 2 * max(chunk_bytes, sum(map(_size, side)))):
                yield PairedPiece.of(store.piece(extents), other.format, side)

    return StageInput(cut, store.size_bytes)


def with_results(input: StageInput, tasks: Sequence[Task], results: ShuffleStore, in_batches: bool) -> StageInput:
    """Tasks that have been done, each with the partition of `results` that was addressed to it."""
    again = StageInput(lambda _: (), input.size_bytes, owners=(input, results))
    again.tasks = [
        task._replace(
            piece=PairedPiece.of(
                task.piece, results.format, results.extents(task.position, task.position + 1), in_batches=in_batches
            )
        )
        for task in tasks
    ]
    return again


def spans_of(sizes: Sequence[int], chunk_bytes: int) -> list[tuple[int, int]]:
    return [(span[0], span[-1] + 1) for span in packed(range(len(sizes)), sizes.__getitem__, chunk_bytes)]


def _size(extent: Extent) -> int:
    return extent.size
