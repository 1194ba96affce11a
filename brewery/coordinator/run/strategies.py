"""How the nodes that need other rows than one at a time are done: sorts, groups and windows.

Each runs the pipelines of its inputs as a stage, into a shuffle, and its own stream starts from there. So by the time
that a strategy must be chosen, earlier stages have measured the rows that it is for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from brewery.coordinator.run import joins, stored_inputs
from brewery.coordinator.run.budget import Budget
from brewery.coordinator.run.inputs import StageInput
from brewery.coordinator.run.pipelines import Stream
from brewery.coordinator.run.shuffle_store import ShuffleStore
from brewery.coordinator.run.shuffles import Shuffles, partitions, read_back, result_segments, unordered
from brewery.coordinator.run.stages import Stages
from brewery.ops.combine.join import JoinBlock
from brewery.ops.group.aggregate import Finish, Reduce, State, state_columns, states_of
from brewery.ops.group.distinct import DIGEST, Abridge, Digest, DropRepeats, ThinRepeats
from brewery.ops.rows.columns import Broadcast, Projection
from brewery.ops.shuffle.arrow_blocks import table_format
from brewery.ops.shuffle.blocks import Format, StoredRows
from brewery.ops.shuffle.flow import Collect, JoinSmallBatches, Renumber
from brewery.ops.shuffle.routing import ByColumn
from brewery.ops.shuffle.sort import Order, SortBatch
from brewery.ops.window.functions import total_name
from brewery.plan import nodes
from brewery.plan.nodes import PlanNode
from brewery.plan.strategies import TOTALS, counts_values, has_only_totals, max_broadcast_bytes, only_numbers_rows
from brewery.plan.table import Table
from brewery.schema import INT, STR, Column

_ROWS_PER_BATCH = 200_000
"""As many as a batch of very short rows has."""
_MIN_DIGESTED_KEYS = 8
"""Fewer are as quick to read again as their digest is."""

LowerTable = Callable[[Stream, Callable[[Table], Table]], Stream]
"""Goes on from a stream with a plan of its own."""


class Strategies:
    def __init__(
        self, stages: Stages, budget: Budget, keeps_rejects: bool, chosen: dict[PlanNode, str], lower_table: LowerTable
    ) -> None:
        """`chosen` gets a description of each strategy that depended on measured sizes."""
        self.shuffles = Shuffles(stages, budget, keeps_rejects)
        self._keeps_rejects = keeps_rejects
        self._chosen = chosen
        self._stages = stages
        self._budget = budget
        self._lower_table = lower_table

    def lower(self, node: PlanNode, *given: Stream) -> Stream:
        match node, given:
            case nodes.ValuesNode(block=block), ():
                piece = StoredRows(parts=block.parts, segments=result_segments(node.step), format=block.format)
                return Stream.of(node, node.schema, StageInput.of_pieces([piece]), in_order=True)
            case nodes.SortNode(), (rows,):
                return self._sort(rows, node.order, origins=node.keeps_origins)
            case nodes.GroupByPositionNode(), (rows,):
                rows = replace(rows, schema=node.schema).scaled(max(1 / node.count, 1 / 8))
                store = self.shuffles.store(rows, ByColumn(node.name), node.count, origins=node.keeps_origins)
                return read_back(rows, store)
            case nodes.GroupMapNode(), (rows,):
                return partitions(rows, self._groups(rows, node.keys)).then(node.op).then(Renumber())
            case nodes.AggregateNode(), (rows,):
                return self._aggregate(node, rows)
            case nodes.LimitNode(), (rows,):
                from brewery.coordinator.run.limits import limited

                return limited(node, rows, self._stages, self._budget, self._keeps_rejects)
            case nodes.DistinctNode(), (rows,):
                return self._distinct(node, rows)
            case nodes.WindowNode(), (rows,) if only_numbers_rows(node.op):
                return self.shuffles.numbered(rows, node.op.functions[0].name)
            case nodes.WindowNode(), (rows,) if has_only_totals(node.op):
                rows = rows if rows.replays else self.shuffles.stored(rows, origins=True)
                self._chosen[node] = "shuffle keys by hash"
                return self._join_totals(node, rows) or self._annotate(node, rows)
            case nodes.AnnotateNode(), (rows,):
                return self._annotate(node, rows)
            case nodes.JoinNode(), (rows, right):
                rows, self._chosen[node] = joins.join(node, rows, right, self.shuffles, self._budget)
                return rows
            case nodes.CrossJoinNode(), (rows, right):
                return joins.cross_join(node, rows, right, self.shuffles)
            case nodes.BroadcastNode(), (rows, total):
                return rows.then(Broadcast(self.shuffles.collect(total)))
        raise AssertionError(f"{type(node).__name__} cannot be lowered")

    def _sort(self, rows: Stream, order: Order, *, origins: bool) -> Stream:
        rows = partitions(rows, self.shuffles.by_range(rows, order, spread_ties=True, origins=origins)).then(
            SortBatch(order)
        )
        return rows if origins else rows.then(Renumber())

    def _groups(self, rows: Stream, keys: Sequence[str]) -> ShuffleStore:
        return self.shuffles.by_range(rows, Order.ascending(keys), spread_ties=False, origins=False)

    def _aggregate(self, node: nodes.AggregateNode, rows: Stream) -> Stream:
        keys, states = node.keys, states_of(node.measures)
        if counts_values(node.measures):
            rows = self._derive_states(
                node, self._collected(rows, keys, states), {key: rows.schema[key] for key in keys}
            )
        else:
            rows = self._partial_states(rows, keys, states)
            rows = self.shuffles.regrouped(rows, self.shuffles.store(rows), keys)
        return rows.then(Finish(keys, node.measures)).then(Renumber())

    def _collected(self, rows: Stream, keys: Sequence[str], states: Sequence[State]) -> Stream:
        needed = list(dict.fromkeys([*keys, *(state.column for state in states if state.column is not None)]))
        scale = self._budget.large_task_scale
        counted = [state.column for state in states if state.kind.derive and state.column is not None]
        return rows.scaled(scale).then(Collect(needed, list(dict.fromkeys([*keys, *counted])), scale * _ROWS_PER_BATCH))

    def _partial_states(self, rows: Stream, keys: Sequence[str], states: Sequence[State]) -> Stream:
        columns = {key: rows.schema[key] for key in keys} | dict(state_columns(states))
        return self._collected(rows, keys, states).then(Reduce(keys, states), columns).then(JoinSmallBatches())

    def _join_totals(self, node: nodes.WindowNode, rows: Stream) -> Stream | None:
        """Aggregate the rows first, and have each row look up its totals. Return None if there are too many."""
        keys, measures, limit = node.keys, node.op.measures, max_broadcast_bytes(self._budget.total_bytes)
        states = self._partial_states(rows, keys, states_of(measures))
        if not (store := self.shuffles.read_ahead(states, Format.of(states.schema), 8 * limit)):
            return None
        columns = {key: rows.schema[key] for key in keys} | {
            total_name(name): each for name, each in node.columns.items()
        }
        totals = self.shuffles.regrouped(states, store, keys).then(Finish(keys, measures), columns)
        if (table := self.shuffles.store(totals, format=table_format(columns))).size_bytes > limit:
            return None
        self._chosen[node] = TOTALS
        join = JoinBlock("left", keys, keys, list(map(total_name, node.columns)), table.block(), missing_match=True)
        sources = {name: total_name(name) if name in node.columns else name for name in node.schema}
        return rows.then(join).then(Projection(sources))

    def _derive_states(self, node: nodes.AggregateNode, rows: Stream, key_columns: dict[str, Column]) -> Stream:
        """See `ops.group.value_counts`."""
        from brewery.ops.group.value_counts import CountEdges, CountValues, DeriveStates, FindMiddles, value_name

        keys, states, shuffles = node.keys, states_of(node.measures), self.shuffles
        count = CountValues(keys, states)
        rows = shuffles.replayable(shuffles.stored(rows.then(count, key_columns | dict(count.columns)), origins=False))
        is_one_large_group = not keys and not shuffles.fit_in_memory([rows.size_bytes or 0])
        if not is_one_large_group and shuffles.fit_in_memory((store := self._groups(rows, keys)).sizes()):
            return partitions(rows, store).then(DeriveStates(keys, states))

        self._chosen[node] = "a group is too large for one brewer, so its values are ranked in shares"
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
            return unordered(narrow, stored_inputs.whole_partitions(store, largest_first=True)).then(
                DropRepeats(*settings)
            )

        thin = ThinRepeats(*settings)
        if len(node.keys) < _MIN_DIGESTED_KEYS:
            abridge = Abridge([key for key in node.keys if rows.schema[key].type == STR])
            return self.shuffles.by_hash(rows, node.keys, [], compute, {}, "filtered", before=[abridge, thin])
        digested = rows.then(Digest(node.keys), {**rows.schema, DIGEST: Column(INT)})
        return self.shuffles.by_hash(digested, [DIGEST], node.keys, compute, {}, "filtered", before=[thin]).select(
            *node.schema
        )

    def _annotate(self, node: nodes.AnnotateNode, rows: Stream) -> Stream:
        def compute(narrow: Stream, store: ShuffleStore) -> Stream:
            if isinstance(node, nodes.WindowNode) and not self.shuffles.fit_in_memory(store.sizes()):
                self._chosen[node] = "a partition is too large for one brewer, so it is sorted and done in turns"
                return self._window_in_turns(node, read_back(narrow, store))
            return unordered(narrow, stored_inputs.whole_partitions(store, largest_first=True)).then(node.op)

        return self.shuffles.by_hash(
            rows, node.keys, node.reads, compute, node.columns, "kept", likely_types=node.likely_types
        )

    def _window_in_turns(self, node: nodes.WindowNode, rows: Stream) -> Stream:
        """See `ops.window.in_turns`."""
        from brewery.ops.window.in_turns import TASK, Carry, ContinueWindow, EdgePartitions, Heads
        from brewery.plan.groups import aggregate_unchecked

        op = node.op
        if op.full_order.keys:
            rows = self.shuffles.stored(self._sort(rows, op.full_order, origins=False), origins=False)
        rows = self.shuffles.replayable(rows)
        ahead = max(0, *(-function.looks_back for function in op.functions))
        heads = self.shuffles.collect(rows.then(Heads(ahead), {**rows.schema, TASK: Column(INT)}))
        (tasks,), totals = self._stages.latest_tasks, None
        if op.totals:
            edges = rows.then(EdgePartitions(op))
            totals = self.shuffles.collect(
                self._lower_table(edges, lambda table: aggregate_unchecked(table, op.partition, op.measures))
            )

        # A pipeline for each task: they run in turn, and each one's program is sent only when the one before has ended.
        carry, (whole,) = Carry(), rows.pipelines
        turns = (replace(whole, input=StageInput.of_pieces([task.piece], whole.input)) for task in tasks)
        continuing = ContinueWindow(op, Format.of(rows.schema), carry, heads, totals)
        return replace(rows, pipelines=tuple(turns)).then(continuing, receiver=carry.receive)
