"""Turns a plan into stages, and runs them. This is the one place that chooses how each node is done.

Nodes are lowered after their inputs, each to a `Stream`. A row-wise node only adds an op to its input's pipelines. A
node that needs all rows first runs those pipelines as a stage, into a shuffle, and its stream starts from there. So by
the time that a strategy must be chosen, earlier stages have measured the rows that it is for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from brewery.coordinator.run import inputs
from brewery.coordinator.run.inputs import StageInput
from brewery.coordinator.run.pipelines import Meter, Stream
from brewery.coordinator.run.shuffle_store import Budget, ShuffleStore
from brewery.coordinator.run.shuffles import Shuffles, partitions, result_segments, unordered
from brewery.coordinator.run.stages import Stages
from brewery.errors import DataError
from brewery.ops.combine.join import CrossJoin, JoinBlock, JoinPartition
from brewery.ops.emit import Emit
from brewery.ops.group.aggregate import Finish, Reduce, state_columns, states_of
from brewery.ops.group.distinct import DIGEST, Abridge, Digest, DropRepeats, ThinRepeats
from brewery.ops.rows.columns import Broadcast, Projection
from brewery.ops.rows.convert import Parse, Respell, respelled_name
from brewery.ops.rows.evaluate import Keep
from brewery.ops.shuffle.blocks import Format, StoredRows
from brewery.ops.shuffle.flow import Collect, Renumber
from brewery.ops.shuffle.routing import ByColumn, ByHash, Unmatched
from brewery.ops.shuffle.sort import Order, SortBatch
from brewery.piece import BATCH_BYTES, total_size
from brewery.plan import nodes
from brewery.plan.nodes import PlanNode
from brewery.plan.strategies import BROADCAST, counts_values, max_broadcast_bytes
from brewery.plan.table import PlanContext, Table
from brewery.schema import INT, MAX_COLUMNS, STR, Column, Schema
from brewery.schema.notations import settle_readings

if TYPE_CHECKING:
    from brewery.connectors.base import Destination, Writer

_MAX_REDUCING_SCALE = 16
_MAX_WRITING_SCALE = 4
_ROWS_PER_BATCH = 200_000
"""As many as a batch of very short rows has."""
_MIN_DIGESTED_KEYS = 8
"""Fewer are as quick to read again as their digest is."""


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
        self.strategies: dict[PlanNode, str] = {}
        """Those that depended on measured sizes."""
        self.resumed: dict[PlanNode, PlanNode] = {}
        """The rest of the plan, for each deferred node."""
        self.result_meters: dict[PlanNode, list[Meter]] = {}
        """The meters that count each node's rows."""
        self._reducing_scale = max(1, min(budget.total_bytes // (32 * BATCH_BYTES), _MAX_REDUCING_SCALE))
        """The more rows a task reduces at once, the fewer of each group there are to merge."""
        self._context = context
        self._stages = stages
        self._budget = budget
        self._shuffles = Shuffles(stages, budget, context.keeps_rejects)
        self._open_writer = open_writer
        self._rewrite = rewrite
        self._prefilters = prefilters
        self._lowered: dict[PlanNode, Stream] = {}
        """The streams that `LoweredNode`s stand for, until they are taken up."""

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
            streams[node] = self._shuffles.replayable(stream) if waiting[node] > 1 else stream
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
            case nodes.ValuesNode(block=block), ():
                piece = StoredRows(parts=block.parts, segments=result_segments(node.step), format=block.format)
                return Stream.of(node, node.schema, StageInput.of_pieces([piece]), in_order=True)
            case nodes.SinkNode(), (rows,):
                return self._sink(node, rows)
            case nodes.MapNode(op=Parse() as op), (rows,):
                return _parsing(rows, op)
            case nodes.MapNode(op=Keep() as op), (rows,) if self._prefilters and BROADCAST in self.strategies.values():
                from brewery.coordinator.run.prefilters import with_prefilters

                keeps_rejects = self._context.keeps_rejects
                return rows.each(lambda each: with_prefilters(each, op.condition, node, keeps_rejects)).then(op)
            case nodes.MapNode(), (rows,):
                rows = rows.scaled(self._reducing_scale) if node.op.prefers_large_tasks else rows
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
            case nodes.SortNode(), (rows,):
                return self._sort(rows, node.order, origins=node.keeps_origins)
            case nodes.GroupByPositionNode(), (rows,):
                rows = replace(rows, schema=node.schema).scaled(max(1 / node.count, 1 / 8))
                store = self._shuffles.store(rows, ByColumn(node.name), node.count, origins=node.keeps_origins)
                return Stream.of(node, node.schema, inputs.in_sequence(store), in_order=False)
            case nodes.GroupMapNode(), (rows,):
                return partitions(rows, self._groups(rows, node.keys)).then(node.op).then(Renumber())
            case nodes.AggregateNode(), (rows,):
                return self._aggregate(node, rows)
            case nodes.DistinctNode(), (rows,):
                return self._distinct(node, rows)
            case nodes.AnnotateNode(), (rows,):
                return self._annotate(node, rows)
            case nodes.JoinNode(), (rows, right):
                return self._join(node, rows, right)
            case nodes.CrossJoinNode(), (rows, right):
                return self._cross_join(node, rows, right)
            case nodes.BroadcastNode(), (rows, total):
                return rows.then(Broadcast(self._shuffles.collect(total)))
        raise AssertionError(f"{type(node).__name__} cannot be lowered")

    def _resume(self, node: nodes.DeferredNode) -> PlanNode:
        given = self._lower_plan(node)
        again = self._as_node(given[0], node.inputs[0])
        if isinstance(node, nodes.InferNode):
            from brewery.coordinator.run.inference import infer_columns

            return node.resume(again, infer_columns(given[0], node.op, self._stages, self._shuffles, self._budget))
        assert isinstance(node, nodes.CollectNode)
        too_many = DataError(f"there are more than {MAX_COLUMNS:,} {node.what}, the most columns that a table may have")
        return node.resume(again, self._shuffles.store(given[-1], limit=(MAX_COLUMNS, too_many)).block())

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
        if writer.encoder.batch_rows:
            scale = min(self._reducing_scale, _MAX_WRITING_SCALE)
            rows = rows.each(lambda each: each if each.chunk_scale else each.scaled(scale))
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

    def _sort(self, rows: Stream, order: Order, *, origins: bool) -> Stream:
        rows = partitions(rows, self._shuffles.by_range(rows, order, spread_ties=True, origins=origins)).then(
            SortBatch(order)
        )
        return rows if origins else rows.then(Renumber())

    def _groups(self, rows: Stream, keys: Sequence[str]) -> ShuffleStore:
        return self._shuffles.by_range(rows, Order.ascending(keys), spread_ties=False, origins=False)

    def _aggregate(self, node: nodes.AggregateNode, rows: Stream) -> Stream:
        keys, states = node.keys, states_of(node.measures)
        key_columns = {key: rows.schema[key] for key in keys}
        needed = list(dict.fromkeys([*keys, *(state.column for state in states if state.column is not None)]))
        scale = self._reducing_scale
        counted = [state.column for state in states if state.kind.derive and state.column is not None]
        rows = rows.scaled(scale).then(Collect(needed, list(dict.fromkeys([*keys, *counted])), scale * _ROWS_PER_BATCH))
        if counts_values(node.measures):
            rows = self._derive_states(node, rows, key_columns)
        else:
            rows = rows.then(Reduce(keys, states), key_columns | dict(state_columns(states)))
            rows = partitions(rows, self._groups(self._shuffles.stored(rows, origins=False), keys))
        return rows.then(Finish(keys, node.measures)).then(Renumber())

    def _derive_states(self, node: nodes.AggregateNode, rows: Stream, key_columns: dict[str, Column]) -> Stream:
        """See `ops.group.value_counts`."""
        from brewery.ops.group.value_counts import CountEdges, CountValues, DeriveStates, FindMiddles, value_name

        keys, states, shuffles = node.keys, states_of(node.measures), self._shuffles
        count = CountValues(keys, states)
        rows = shuffles.replayable(shuffles.stored(rows.then(count, key_columns | dict(count.columns)), origins=False))
        is_one_large_group = not keys and not shuffles.fit_in_memory([rows.size_bytes or 0])
        if not is_one_large_group and shuffles.fit_in_memory((store := self._groups(rows, keys)).sizes()):
            return partitions(rows, store).then(DeriveStates(keys, states))

        self.strategies[node] = "a group is too large for one brewer, so its values are ranked in shares"
        values = list(map(value_name, count.derived))
        rows = shuffles.replayable(partitions(rows, self._groups(rows, [*keys, *values])))
        needs, edges, middles = {state.kind.needs for state in states}, None, None
        if needs & {"ranks", "deviations"}:
            count_edges = CountEdges(keys, states)
            edges = shuffles.collect(rows.then(count_edges, count_edges.columns(rows.schema)))
        if edges and "deviations" in needs:
            found = {name: rows.schema[name] for name in [*keys, *values]}
            middles = shuffles.collect(rows.then(FindMiddles(keys, states, edges), found))
        derive = DeriveStates(keys, states, edges, middles)
        rows = shuffles.stored(rows.then(derive, key_columns | dict(derive.columns)), origins=False)
        return partitions(rows, self._groups(rows, keys))

    def _distinct(self, node: nodes.DistinctNode, rows: Stream) -> Stream:
        settings = node.keys, node.keep_last, node.missing_differ

        def compute(narrow: Stream, store: ShuffleStore) -> Stream:
            return unordered(narrow, inputs.whole_partitions(store, largest_first=True)).then(DropRepeats(*settings))

        thin = ThinRepeats(*settings)
        if len(node.keys) < _MIN_DIGESTED_KEYS:
            abridge = Abridge([key for key in node.keys if rows.schema[key].type == STR])
            return self._shuffles.by_hash(rows, node.keys, [], compute, {}, "filtered", before=[abridge, thin])
        digested = rows.then(Digest(node.keys), {**rows.schema, DIGEST: Column(INT)})
        return self._shuffles.by_hash(digested, [DIGEST], node.keys, compute, {}, "filtered", before=[thin]).select(
            *node.schema
        )

    def _annotate(self, node: nodes.AnnotateNode, rows: Stream) -> Stream:
        def compute(narrow: Stream, store: ShuffleStore) -> Stream:
            if isinstance(node, nodes.WindowNode) and not self._shuffles.fit_in_memory(store.sizes()):
                self.strategies[node] = "a partition is too large for one brewer, so it is sorted and done in turns"
                return self._window_in_turns(
                    node, Stream.of(node, narrow.schema, inputs.in_sequence(store), in_order=False)
                )
            return unordered(narrow, inputs.whole_partitions(store, largest_first=True)).then(node.op)

        return self._shuffles.by_hash(
            rows, node.keys, node.reads, compute, node.columns, "kept", likely_types=node.likely_types
        )

    def _window_in_turns(self, node: nodes.WindowNode, rows: Stream) -> Stream:
        """See `ops.window.in_turns`."""
        from brewery.ops.window.in_turns import TASK, Carry, ContinueWindow, EdgePartitions, Heads
        from brewery.plan.groups import aggregate_unchecked

        op = node.op
        if op.full_order.keys:
            rows = self._shuffles.stored(self._sort(rows, op.full_order, origins=False), origins=False)
        rows = self._shuffles.replayable(rows)
        ahead = max(0, *(-function.looks_back for function in op.functions))
        heads = self._shuffles.collect(rows.then(Heads(ahead), {**rows.schema, TASK: Column(INT)}))
        (tasks,), totals = self._stages.latest_tasks, None
        if op.totals:
            edges = rows.then(EdgePartitions(op))
            totals = self._shuffles.collect(
                self._lower_table(edges, lambda table: aggregate_unchecked(table, op.partition, op.measures))
            )

        # A pipeline for each task: they run in turn, and each one's program is sent only when the one before has ended.
        carry, (whole,) = Carry(), rows.pipelines
        turns = (replace(whole, input=StageInput.of_pieces([task.piece], whole.input)) for task in tasks)
        continuing = ContinueWindow(op, Format.of(rows.schema), carry, heads, totals)
        return replace(rows, pipelines=tuple(turns)).then(continuing, receiver=carry.receive)

    def _join(self, node: nodes.JoinNode, rows: Stream, right: Stream) -> Stream:
        """The right side is always read first, so that its bad rows come first whatever the strategy."""
        settings, limit = (
            (node.how, node.keys, node.right_keys, node.names),
            max_broadcast_bytes(self._budget.total_bytes),
        )
        may_be_large = right.size_bytes is None or right.size_bytes > limit
        count = self._shuffles.partition_count(total_size([rows.size_bytes, right.size_bytes])) if may_be_large else 1
        stored = self._shuffles.store(right, ByHash(node.right_keys), count)
        if stored.size_bytes <= limit or not may_be_large:
            self.strategies[node] = BROADCAST
            return rows.then(JoinBlock(*settings, stored.block()))

        def compute(narrow: Stream, store: ShuffleStore) -> Stream:
            return unordered(narrow, inputs.paired_partitions(store, stored)).then(JoinPartition(*settings))

        self.strategies[node] = "shuffle keys by hash"
        unmatched: Unmatched = "dropped" if node.how == "anti" else "filtered"
        added = {name: right.schema[name] for name in node.names}
        return self._shuffles.by_hash(rows, node.keys, [], compute, added, unmatched, count=count)

    def _cross_join(self, node: nodes.CrossJoinNode, rows: Stream, right: Stream) -> Stream:
        too_many = DataError(
            f"the cross join would make more than {node.max_rows:,} rows", hint="Raise `max_rows` if that is meant."
        )
        others = self._shuffles.store(right, limit=(node.max_rows, too_many))
        rows = rows.scaled(max(1 / max(others.rows, 1), 1 / 64))
        store = self._shuffles.store(rows, origins=True, limit=(node.max_rows // max(others.rows, 1), too_many))
        rows = Stream.of(node, rows.schema, inputs.in_sequence(store), in_order=False)
        return rows.scaled(1 / max(others.rows, 1)).then(CrossJoin(others.block()))


def _parsing(rows: Stream, op: Parse) -> Stream:
    """After a union, each pipeline need only try the notations of its own text."""
    own_op = cache(op.without_origins)
    return rows.each(lambda pipeline: pipeline.then(own_op(pipeline.other_origins), rows.node))
