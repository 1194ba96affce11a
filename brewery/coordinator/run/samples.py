"""Samples of a table's keys, from which a shuffle by range gets its splitters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from brewery.coordinator.run.inputs import StageInput
from brewery.coordinator.run.pipelines import Pipeline, Stream
from brewery.ops.rows.columns import Projection
from brewery.ops.shuffle.sort import ThinOut
from brewery.piece import BATCH_BYTES
from brewery.plan.nodes import PlanNode

_SAMPLES_PER_PARTITION = 4
_LARGEST_PIECE_BYTES = 4 * BATCH_BYTES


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


def is_one_batch(sample: Stream) -> bool:
    return len(sample.pipelines) == 1 and not any(isinstance(each.op, ThinOut) for each in sample.pipelines[0].ops)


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
