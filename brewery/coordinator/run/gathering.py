"""Keeps the requests to shared scratch space in proportion to the tasks.

Every block has a part of every partition, so 400 blocks of 400 partitions would take 160,000 requests to read. Instead,
brewers first gather each 20 neighbouring blocks into a *layer*: a few new blocks, each with a range of the partitions.
A partition is then in 20 places. If there are still too many layers, those are gathered in turn.

The bytes are only copied, and within a partition the rows keep their order.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from math import isqrt
from typing import NamedTuple

from brewery.coordinator.run.shuffle_store import ShuffleStore, StoredBlock, extents_of, partition_sizes
from brewery.coordinator.run.stages import Stages
from brewery.coordinator.run.stored_inputs import spans_of
from brewery.ops.shuffle.blocks import Gathering
from brewery.ops.shuffle.routing import WriteBlocks
from brewery.piece import BATCH_BYTES

MAX_LAYERS = 32
_MIN_TASK_BYTES, _MAX_TASK_BYTES = 1 << 20, 4 * BATCH_BYTES
_MIN_TASKS = 32

_Layer = list[StoredBlock]


class _Span(NamedTuple):
    """A range of the partitions of some blocks, and the layer that it goes into."""

    blocks: Sequence[StoredBlock]
    first: int
    last: int
    size_bytes: int
    layer: _Layer

    def piece(self) -> Gathering:
        offsets = [block.offsets[self.first : self.last + 1] for block in self.blocks]
        parts = extents_of(self.blocks, self.first, self.last)
        return Gathering(parts=parts, offsets=[each for each in offsets if each[-1] > each[0]])

    def add(self, block: StoredBlock, offsets: Sequence[int], count: int) -> None:
        """Put a block into the layer. It has these offsets within the range, and its other partitions are empty."""
        padded = chain([offsets[0]] * self.first, offsets, [offsets[-1]] * (count - self.last))
        self.layer.append(block._replace(offsets=array("Q", padded)))


def gather(store: ShuffleStore, stages: Stages) -> None:
    layers = [[block] for block in store.blocks]
    is_pinned = False  # Whether some blocks have stayed where they were, so that old shelves are still needed.
    limit = min(max(store.size_bytes // _MIN_TASKS, _MIN_TASK_BYTES), _MAX_TASK_BYTES)
    while store.count > MAX_LAYERS // 4 and len(layers) > MAX_LAYERS:
        width = min(isqrt(len(layers) - 1) + 1, MAX_LAYERS)
        groups = [list(chain.from_iterable(layers[at : at + width])) for at in range(0, len(layers), width)]
        layers, spans = [[] for _ in groups], []
        cut = (_spans(group, layer, store.count, limit) for group, layer in zip(groups, layers, strict=True))
        for span in chain.from_iterable(cut):
            if span.size_bytes <= _MAX_TASK_BYTES:
                spans.append(span)
                continue
            is_pinned = True  # One partition is this large. It might not fit a brewer, and its parts are large enough.
            for block in span.blocks:
                span.add(block, block.offsets[span.first : span.last + 1], store.count)
        old, store.shelves = store.shelves, store.new_shelves()
        outputs = stages.copy_blocks((span.piece() for span in spans), WriteBlocks(store.format), store.shelves)
        for output, span in zip(outputs, spans, strict=True):
            span.add(store.shelves.keep(output), output.offsets, store.count)
        store.blocks = list(chain.from_iterable(layers))
        if not is_pinned:
            old.close()


def _spans(blocks: Sequence[StoredBlock], layer: _Layer, count: int, limit: int) -> Iterator[_Span]:
    sizes = partition_sizes(blocks, count)
    for first, last in spans_of(sizes, limit):
        if size := sum(sizes[first:last]):
            yield _Span(blocks, first, last, size, layer)
