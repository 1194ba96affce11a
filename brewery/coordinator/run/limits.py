"""How a `limit` is done: a stage stores rows until there are enough, and the next one reads those.

No task knows how many rows the tasks before it have given. So each sends up to the whole limit, and the coordinator,
which takes results in order, finds the block in which the limit is reached.

Where reading stops early, the last task has usually gone past the last row that is wanted. What it reports of later
rows is dropped. So whether a run fails, and what it rejects, does not depend on where the input was cut.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from brewery.coordinator.run import stored_inputs
from brewery.coordinator.run.budget import Budget
from brewery.coordinator.run.pipelines import Stream
from brewery.coordinator.run.shuffle_store import ShuffleStore
from brewery.coordinator.run.stages import Stages
from brewery.ops.shuffle.blocks import Format
from brewery.ops.shuffle.flow import Head
from brewery.ops.shuffle.routing import WriteBlocks
from brewery.plan import nodes
from brewery.wire.messages import Result

_ROW_WISE = nodes.ScanNode | nodes.MapNode | nodes.SelectNode | nodes.UnionNode


def limited(node: nodes.LimitNode, rows: Stream, stages: Stages, budget: Budget, keeps_rejects: bool) -> Stream:
    format = Format.of(rows.schema, has_origins=True, has_records=keeps_rejects)
    first = _FirstRows(node.rows, format, budget, stops_early=_may_stop_early(node.inputs[0], rows))
    stages.run(rows.then(Head(node.rows)).then(WriteBlocks(format), receiver=lambda _: None), sift=first.take)

    in_order = len(rows.pipelines) == 1 and rows.pipelines[0].in_order
    whole, last = (
        Stream.of(node, rows.schema, stored_inputs.in_sequence(store), in_order=in_order)
        for store in (first.whole_blocks, first.last_block)
    )
    return replace(whole, pipelines=(*whole.pipelines, *last.then(Head(first.wanted)).pipelines))


class _FirstRows:
    def __init__(self, wanted: int, format: Format, budget: Budget, *, stops_early: bool) -> None:
        self.whole_blocks, self.last_block = (ShuffleStore(format, 1, budget) for _ in range(2))
        self.wanted = wanted
        """How many rows are wanted beyond the whole blocks."""
        self._format = format
        self._stops_early = stops_early
        self._last_origin = None if wanted else -1

    def take(self, result: Result, channel: int) -> bool:
        """Store what is wanted of a result, and return whether the stage may end with it."""
        counts = result.counts = Counter(result.counts)
        rows_before = self.whole_blocks.rows + self.last_block.rows
        for block in (output for output in result.outputs if output.channel == channel):
            if self._last_origin is not None:
                counts["filtered"] += block.rows
            elif block.rows < self.wanted:
                self.whole_blocks.put(block)
                self.wanted -= block.rows
            else:
                self.last_block.put(block)
                origins = self._format.scan([block.data]).strings(len(self._format.types))
                self._last_origin = int(origins[self.wanted - 1])
        if (last := self._last_origin) is None or not self._stops_early:
            return False
        bad_rows = [row for row in result.bad_rows if row.origin <= last]
        counts["filtered"] += len(result.bad_rows) - len(bad_rows)
        result.tallies = [tally for tally in result.tallies if (tally.origin or 0) <= last]
        result.bad_rows, result.error = bad_rows, None
        # Without a rejects file, ops report only their first bad row. The others do not count as read.
        stored = self.whole_blocks.rows + self.last_block.rows - rows_before
        counts["read"] = min(counts["read"], counts["filtered"] + counts["skipped"] + len(bad_rows) + stored)
        return True


def _may_stop_early(node: nodes.PlanNode, rows: Stream) -> bool:
    """Whether rows come straight from their sources, and nothing else wants the rest of them."""
    return _is_row_wise(node) and all(
        pipeline.input.reader
        and not pipeline.input.keeps_tasks
        and not any(each.receiver or each.op.needs_all_rows for each in pipeline.ops)
        for pipeline in rows.pipelines
    )


def _is_row_wise(root: nodes.PlanNode) -> bool:
    return all(
        _is_row_wise(node.original) if isinstance(node, nodes.LoweredNode) else isinstance(node, _ROW_WISE)
        for node in nodes.walk(root)
    )
