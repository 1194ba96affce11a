"""Turns a plan into stages, and runs them.

Nodes are lowered after their inputs, each to a `Stream`. A row-wise node only adds an op to its input's pipelines. Any
other is handed to `strategies`, which a job that has none never needs to import.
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
from brewery.plan import nodes
from brewery.plan.nodes import PlanNode
from brewery.plan.table import PlanContext, Table
from brewery.schema import MAX_COLUMNS, Schema
from brewery.schema.notations import settle_readings

if TYPE_CHECKING:
    from brewery.connectors.base import Destination, Writer
    from brewery.coordinator.run.strategies import Strategies


class Lowering:
    def __init__(
        self,
        context: PlanContext,
        stages: Stages,
        budget: Budget,
        open_writer: Callable[[Destination, Schema], tuple[Writer, nodes.Receiver]],
        rewrite: Callable[[PlanNode], PlanNode],
        *,
        prefilters: bool,
    ) -> None:
        self.chosen: dict[PlanNode, str] = {}
        """The strategies that depended on measured sizes."""
        self.resumed: dict[PlanNode, PlanNode] = {}
        """The rest of the plan, for each deferred node."""
        self.result_meters: dict[PlanNode, list[Meter]] = {}
        """The meters that count each node's rows."""
        self._context = context
        self._stages = stages
        self._budget = budget
        self._open_writer = open_writer
        self._rewrite = rewrite
        self._prefilters = prefilters
        self._lowered: dict[PlanNode, Stream] = {}
        """The streams that `LoweredNode`s stand for, until they are taken up."""

    @cached_property
    def _strategies(self) -> Strategies:
        from brewery.coordinator.run.strategies import Strategies

        return Strategies(self._stages, self._budget, self._context.keeps_rejects, self.chosen, self._lower_table)

    def run(self, root: PlanNode) -> None:
        while isinstance(root, nodes.DeferredNode):
            self.resumed[root] = self._rewrite(self._resume(root))
            root = self.resumed[root]
        self._stages.run(self._lower_plan(root)[0])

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
            case nodes.LoweredNode(), ():
                return self._lowered.pop(node)
            case nodes.SinkNode(), (rows,):
                return self._sink(node, rows)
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

    def _resume(self, node: nodes.DeferredNode) -> PlanNode:
        given = self._lower_plan(node)
        again = self._as_node(given[0], node.inputs[0])
        if isinstance(node, nodes.InferNode):
            from brewery.coordinator.run.inference import infer_columns

            return node.resume(
                again, infer_columns(given[0], node.op, self._stages, self._strategies.shuffles, self._budget)
            )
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

    def _sink(self, node: nodes.SinkNode, rows: Stream) -> Stream:
        """Text that the destination will parse is first read as a cast would read it."""
        writer, receiver = self._open_writer(node.destination, rows.schema)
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


def _parsing(rows: Stream, op: Parse) -> Stream:
    """After a union, each pipeline need only try the notations of its own text."""
    own_op = cache(op.without_origins)
    return rows.each(lambda pipeline: pipeline.then(own_op(pipeline.other_origins), rows.node))
