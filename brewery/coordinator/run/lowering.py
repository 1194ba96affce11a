"""Turns a plan into stages, and runs them.

Nodes are lowered after their inputs, each to a `Stream`. A row-wise node only adds an op to its input's pipelines. Any
other is handed to `strategies`, which a job that has none never needs to import.

A side plan that is row-wise shares the pipelines of the main rows; see `ops.sides`. Any other waits until the main plan
has run, and then reads its rows again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

from brewery.coordinator.run.budget import Budget
from brewery.coordinator.run.inputs import StageInput
from brewery.coordinator.run.pipelines import Meter, Stream
from brewery.coordinator.run.stages import Stages
from brewery.errors import DataError
from brewery.ops.emit import Emit
from brewery.ops.rows.columns import Projection
from brewery.ops.rows.convert import Parse, Respell, respelled_name
from brewery.ops.rows.evaluate import Keep
from brewery.ops.sides import Fork, Rejoin
from brewery.plan import nodes
from brewery.plan.nodes import PlanNode
from brewery.plan.table import PlanContext, Table
from brewery.schema import MAX_COLUMNS, Schema
from brewery.schema.notations import settle_readings

if TYPE_CHECKING:
    from brewery.connectors.base import Writer
    from brewery.coordinator.run.strategies import Strategies


class Lowering:
    def __init__(
        self,
        context: PlanContext,
        stages: Stages,
        budget: Budget,
        open_writer: Callable[[nodes.SinkNode], tuple[Writer, nodes.Receiver]] | None,
        rewrite: Callable[[PlanNode], PlanNode],
        *,
        prefilters: bool,
    ) -> None:
        """Without `open_writer`, all outputs are left out."""
        self.chosen: dict[PlanNode, str] = {}
        """The strategies that depended on measured sizes."""
        self.resumed: dict[PlanNode, PlanNode] = {}
        """The rest of the plan, for each deferred node; and what each side plan became."""
        self.result_meters: dict[PlanNode, list[Meter]] = {}
        """The meters that count each node's rows."""
        self._context = context
        self._stages = stages
        self._budget = budget
        self._open_writer = open_writer
        self._rewrite = rewrite
        self._prefilters = prefilters
        self._lowered: dict[PlanNode, Stream] = {}
        """The streams that leaves other than scans stand for, until they are taken up."""
        self._later_sides: list[PlanNode] = []

    @cached_property
    def _strategies(self) -> Strategies:
        from brewery.coordinator.run.strategies import Strategies

        return Strategies(self._stages, self._budget, self._context.keeps_rejects, self.chosen, self._lower_table)

    def run(self, root: PlanNode) -> None:
        while isinstance(root, nodes.DeferredNode):
            self.resumed[root] = self._rewrite(self._resume(root))
            root = self.resumed[root]
        self._stages.run(self._lower_plan(root)[0])
        sides, self._later_sides = self._later_sides, []
        for side in sides:
            with self._stages.on_the_side():
                self.run(side)

    def _lower_plan(self, root: PlanNode) -> list[Stream]:
        """The stream of the root or, if that is deferred, those of its inputs."""
        streams: dict[PlanNode, Stream] = {}
        waiting = nodes.consumers(root)

        def take(node: PlanNode) -> Iterator[Stream]:
            """A stream is forgotten once its last consumer has it, which frees the rows that it has stored."""
            for each in node.inputs:
                waiting[each] -= 1
                yield replace(streams[each] if waiting[each] else streams.pop(each), node=node)

        for node in nodes.walk(root):
            if isinstance(node, nodes.DeferredNode):
                return list(take(node))
            stream = replace(self._lower(node, *take(node)), schema=node.schema)
            self.result_meters[node] = [(each.last or each).meter for each in stream.pipelines]
            streams[node] = self._strategies.shuffles.replayable(stream) if waiting[node] > 1 else stream
            del stream
        return [streams[root]]

    def _lower(self, node: PlanNode, *given: Stream) -> Stream:
        match node, given:
            case nodes.ScanNode(), ():
                node.reader.restrict(node.schema, node.comparisons)
                input = StageInput.of_reader(node.reader)
                return Stream.of(node, node.reader.schema, input, in_order=True).select(*node.schema)
            case nodes.LoweredNode() | nodes.SideStartNode(), ():
                return self._lowered.pop(node)
            case nodes.SinkNode(), (rows,):
                return self._sink(node, rows, *self._open_writer(node)) if self._open_writer else rows
            case nodes.SideNode(), (rows,):
                return self._side(node, rows) if self._open_writer else rows
            case nodes.MapNode(op=Parse() as op), (rows,):
                return _parsing(rows, op)
            case nodes.MapNode(op=Keep() as op), (rows,) if self._prefilters and self.chosen:
                from brewery.coordinator.run.prefilters import with_prefilters

                keeps_rejects = self._context.keeps_rejects
                return rows.each(lambda each: with_prefilters(each, op.condition, node, keeps_rejects)).then(op)
            case nodes.MapNode(), (rows,):
                rows = rows.scaled(self._budget.large_task_scale) if node.op.prefers_large_tasks else rows
                return rows.then(node.op, receiver=node.receiver)
            case nodes.SelectNode(), (rows,):
                return rows.then(Projection(node.sources))
            case nodes.UnionNode(), _:
                sides = zip(given, node.other_origins, strict=True)
                pipelines = [
                    replace(each, other_origins=each.other_origins | others)
                    for rows, others in sides
                    for each in rows.pipelines
                ]
                return Stream(node, node.schema, tuple(pipelines))
            case nodes.DrainNode(), (rows, unneeded):
                self._stages.run(unneeded)
                return rows
        return self._strategies.lower(node, *given)

    def _side(self, node: nodes.SideNode, rows: Stream) -> Stream:
        side = node.side
        while isinstance(side, nodes.InferNode) and nodes.is_row_wise(side):
            self._lowered[node.start] = rows
            (sampled,) = self._lower_plan(nodes.transform(side, _without_outputs))
            side = side.resume(side.inputs[0], self._infer(side, sampled))
        if (side := self._rewrite(side)) is not node.side:
            self.resumed[node.side] = side
        if not nodes.is_row_wise(side):
            self._lowered[node.start] = rows = self._strategies.shuffles.replayable(rows)
            self._later_sides.append(side)
            return rows
        self._lowered[node.start] = rows.then(Fork())
        return replace(self._lower_plan(side)[0], node=node).then(Rejoin())

    def _infer(self, node: nodes.InferNode, rows: Stream) -> Schema | None:
        from brewery.coordinator.run.inference import infer_columns

        return infer_columns(rows, node.op, self._stages, self._strategies.shuffles, self._budget)

    def _resume(self, node: nodes.DeferredNode) -> PlanNode:
        given = self._lower_plan(node)
        again = self._as_node(given[0], node.inputs[0])
        if isinstance(node, nodes.InferNode):
            return node.resume(again, self._infer(node, given[0]))
        assert isinstance(node, nodes.CollectNode)
        too_many = DataError(f"there are more than {MAX_COLUMNS:,} {node.what}, the most columns that a table may have")
        return node.resume(again, self._strategies.shuffles.store(given[-1], limit=(MAX_COLUMNS, too_many)).block())

    def _as_node(self, rows: Stream, original: PlanNode) -> PlanNode:
        """A leaf on which more can be planned."""
        node = nodes.LoweredNode(columns=rows.schema, original=original)
        self._lowered[node] = rows
        return node

    def _lower_table(self, rows: Stream, plan: Callable[[Table], Table]) -> Stream:
        """Go on with a strategy that is best written as a plan of its own. Its work is charged to the same step."""
        table = Table(self._context, self._as_node(rows, rows.node), rows.node.step, needs_origins=False)
        return replace(self._lower_plan(plan(table).node)[0], node=rows.node)

    def _sink(self, node: nodes.SinkNode, rows: Stream, writer: Writer, receiver: nodes.Receiver) -> Stream:
        """Text that the destination will parse is first read as a cast would read it."""
        if (scale := min(writer.encoder.task_scale, self._budget.large_task_scale)) > 1:
            rows = rows.each(lambda each: replace(each, chunk_scale=each.chunk_scale or scale))
        sources = {name: name for name in rows.schema}
        unchanged = dict(sources)
        for name, parsed_as in writer.parses.items():
            kind = "float" if parsed_as == "number" else "datetime"
            respell = Respell(name, settle_readings(name, rows.schema[name].sample, kind, utc=True))
            if not all(reading.is_plain for reading in respell.readings):
                self._context.notes.extend(reading.note for reading in respell.readings if reading.note)
                rows, sources[name] = _parsing(rows, respell), respelled_name(name)
        if sources == unchanged:
            return rows.then(Emit(writer.encoder), receiver=receiver)
        return rows.then(Emit(writer.encoder, sources), receiver=receiver).then(Projection(unchanged))


def _without_outputs(node: PlanNode, inputs: list[PlanNode]) -> PlanNode:
    return inputs[0] if isinstance(node, nodes.SinkNode | nodes.SideNode) else node.with_inputs(inputs)


def _parsing(rows: Stream, op: Parse) -> Stream:
    """After a union, each pipeline need only try the notations of its own text."""
    own_op = cache(op.without_origins)
    return rows.each(lambda pipeline: pipeline.then(own_op(pipeline.other_origins), rows.node))
