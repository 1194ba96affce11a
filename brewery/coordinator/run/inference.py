"""Infers a function's columns by calling it on the first rows that reach it.

Those rows are the same however the input is cut, and so the columns are too.
"""

from __future__ import annotations

from dataclasses import replace

from brewery.coordinator.run.budget import Budget
from brewery.coordinator.run.inputs import StageInput
from brewery.coordinator.run.pipelines import Pipeline, Stream
from brewery.coordinator.run.shuffle_store import ShuffleStore
from brewery.coordinator.run.shuffles import Shuffles, partitions
from brewery.coordinator.run.stages import Stages
from brewery.errors import DataError
from brewery.functions.calls import Transform
from brewery.functions.inference import SAMPLE_ROWS, InferColumns, Inference
from brewery.ops.shuffle.flow import Head
from brewery.piece import read_message
from brewery.schema import Schema

_GROWTH = 4


def infer_columns(rows: Stream, op: Transform, stages: Stages, shuffles: Shuffles, budget: Budget) -> Schema | None:
    """Return the function's columns, or None if no row reaches it."""
    first = _first_rows(rows, stages, shuffles, budget)
    found: list[Inference] = []
    inferring = partitions(rows, first).then(
        InferColumns(op), receiver=lambda each: found.append(read_message(Inference, each.data))
    )
    stages.run(inferring, is_sample=True, stops_at_error=True)
    (inference,) = found
    if not first.rows and not inference.columns:
        return None
    if inference.reason is not None:
        stages.run(rows.then(op))  # Sampled rows have no line numbers, so the same failure is sought in a real run.
        raise DataError(f"on the first {min(first.rows, SAMPLE_ROWS)} rows, {inference.reason}", hint=inference.hint)
    return inference.schema(rows.schema)


def _first_rows(rows: Stream, stages: Stages, shuffles: Shuffles, budget: Budget) -> ShuffleStore:
    """Read ever more pieces until they give enough rows."""
    count = 1
    while True:
        pipelines, is_whole = [], True
        for pipeline in rows.pipelines:
            input = pipeline.input
            pieces, is_whole = input.peek(count, stages.chunk_bytes(input.size_bytes), budget.cleanup)
            start = Pipeline(StageInput.of_pieces(pieces, input), pipeline.meter)
            for each in pipeline.ops:
                # An op with a receiver only copies rows out, as a destination does, and must see each once.
                start = start if each.receiver else start.then(each.op, each.meter.node)
            pipelines.append(start)
            if not is_whole:
                break
        store = shuffles.store(replace(rows, pipelines=tuple(pipelines)).then(Head(SAMPLE_ROWS)), is_sample=True)
        if is_whole or store.rows >= SAMPLE_ROWS:
            return store
        count *= _GROWTH
