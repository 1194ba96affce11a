"""Samples of a table's keys, from which a shuffle by range gets its splitters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from brewery.coordinator.run.inputs import StageInput
from brewery.coordinator.run.pipelines import Pipeline, Stream
from brewery.ops.rows.columns import Projection
from brewery.ops.shuffle.sort import ThinOut, ThinOutBySize
from brewery.piece import BATCH_BYTES
from brewery.plan.nodes import PlanNode

_SAMPLES_PER_PARTITION = 4
_ROWS_PER_PARTITION = 64
_LARGEST_PIECE_BYTES = 4 * BATCH_BYTES

Sampler = Callable[[Stream, Sequence[str], int], Stream | None]


def sample_of(rows: Stream, keys: Sequence[str], count: int) -> Stream | None:
    """Enough of the keys for `count` partitions. Return None if it is cheaper to store the rows, and sample those."""
    pipelines = []
    for pipeline in rows.pipelines:
        share = (pipeline.input.size_bytes or 0) / (rows.size_bytes or 1)
        places = int(count * _SAMPLES_PER_PARTITION * share) + 1
        if not pipeline.replays or not (sample := _spread(pipeline, places) or _thinned(pipeline, places, rows.node)):
            return None
        pipelines.append(sample)
    return replace(rows, pipelines=tuple(pipelines)).select(*keys)


def sample_by_size(stored: Stream, keys: Sequence[str], count: int) -> Stream:
    """Keys that stand for equal shares of the bytes, and not of the rows. That takes a pass over all of them."""
    step_bytes = (stored.size_bytes or 0) // (count * _ROWS_PER_PARTITION) + 1
    again = stored.each(lambda pipeline: replace(pipeline, input=pipeline.input.afresh()))
    return again.then(ThinOutBySize(step_bytes)).select(*keys)


def is_one_batch(sample: Stream) -> bool:
    first, *others = sample.pipelines
    return not others and not any(isinstance(each.op, ThinOut | ThinOutBySize) for each in first.ops)


def _spread(pipeline: Pipeline, places: int) -> Pipeline | None:
    piece = pipeline.input.spread_sample(places)
    return replace(pipeline, input=StageInput.of_pieces([piece])) if piece else None


def _thinned(pipeline: Pipeline, places: int, node: PlanNode) -> Pipeline | None:
    """Read the keys of whole pieces. That pays only if they are read apart, and no filter leaves little to store."""
    input = pipeline.input
    keeps_rows = all(each.op.keeps_rows or isinstance(each.op, Projection) for each in pipeline.ops)
    if not (input.reader and input.reader.is_columnar and keeps_rows):
        return None
    step = max((input.size_bytes or 0) // (places * _LARGEST_PIECE_BYTES), 1)
    pieces = list(islice(input.reader.pieces(BATCH_BYTES), 0, None, step))
    if any(piece.remote_bytes for piece in pieces):
        return None  # A remote piece is fetched with all its columns.
    return replace(pipeline, input=StageInput.of_pieces(pieces)).then(ThinOut(), node)
