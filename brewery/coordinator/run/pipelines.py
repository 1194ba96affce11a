"""What lowering makes of a node: pipelines that have yet to run.

A pipeline is a source of pieces and the ops that each batch goes through. A stage runs one or more, in turn. Pipelines
grow by adding a link to the last one, so two that branch from the same table share their first links. Whichever runs
second reads the same pieces again, and replays the shared links without reporting their rows twice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from brewery.coordinator.run.inputs import StageInput
from brewery.ops.base import Op
from brewery.ops.rows.columns import Projection
from brewery.piece import total_size
from brewery.plan.nodes import PlanNode, Receiver
from brewery.record import record
from brewery.schema import Schema


@dataclass(eq=False, repr=False)
class Meter:
    """The work of one op, or of reading one input."""

    node: PlanNode
    step: str | None
    rows: int = 0
    seconds: float = 0.0


@dataclass(eq=False, repr=False)
class PipelineOp:
    op: Op
    meter: Meter
    receiver: Receiver | None
    previous: PipelineOp | None
    has_run: bool = field(default=False, init=False)
    is_shared: bool = field(default=False, init=False)
    """Several pipelines branch off after it."""


@record
class Pipeline:
    input: StageInput
    meter: Meter
    """Measures the reading of the input."""
    last: PipelineOp | None = None
    in_order: bool = True
    """Origins rise from row to row, so the first bad row that is found is the earliest."""
    any_order: bool = False
    """Its pieces guess nothing, and their results may be received in any order."""
    chunk_scale: float | None = None
    """Scales the task size: above one where ops shrink the rows, below where they multiply them. None is automatic."""
    other_origins: frozenset[object] = frozenset()
    """After a union, the origins of text that only the other pipelines have."""

    @property
    def ops(self) -> list[PipelineOp]:
        return list(self._backwards())[::-1]

    @property
    def replays(self) -> bool:
        return self.input.rereadable and all(each.op.replays for each in self._backwards())

    def then(self, op: Op, node: PlanNode, receiver: Receiver | None = None) -> Pipeline:
        return replace(self, last=PipelineOp(op, Meter(node, node.step), receiver, self.last))

    def _backwards(self) -> Iterator[PipelineOp]:
        each = self.last
        while each:
            yield each
            each = each.previous


@record
class Stream:
    """The rows of a table, as the pipelines that will make them. There are several after a union."""

    node: PlanNode
    """The node being lowered, which further ops will be charged to."""
    schema: Schema
    pipelines: tuple[Pipeline, ...]

    @classmethod
    def of(
        cls, node: PlanNode, schema: Schema, input: StageInput, *, in_order: bool, any_order: bool = False
    ) -> Stream:
        return cls(node, schema, (Pipeline(input, Meter(node, None), None, in_order, any_order),))

    @property
    def size_bytes(self) -> int | None:
        """The size of the input, which is all that is known of the size of the rows."""
        return total_size(pipeline.input.size_bytes for pipeline in self.pipelines)

    @property
    def replays(self) -> bool:
        return all(pipeline.replays for pipeline in self.pipelines)

    def each(self, change: Callable[[Pipeline], Pipeline], schema: Schema | None = None) -> Stream:
        return Stream(self.node, self.schema if schema is None else schema, tuple(map(change, self.pipelines)))

    def then(self, op: Op, schema: Schema | None = None, receiver: Receiver | None = None) -> Stream:
        return self.each(lambda pipeline: pipeline.then(op, self.node, receiver), schema)

    def select(self, *names: str) -> Stream:
        schema = {name: self.schema[name] for name in names}
        return (
            self
            if list(schema) == list(self.schema)
            else self.then(Projection({name: name for name in schema}), schema)
        )

    def scaled(self, factor: float) -> Stream:
        """Ask for larger or smaller tasks, unless they will be done again for another purpose."""
        return self.each(lambda each: each if each.input.keeps_tasks else replace(each, chunk_scale=factor))
