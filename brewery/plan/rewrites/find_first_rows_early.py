"""Where a job keeps only the first few rows of each key, each task drops the rows that it knows to be later.

    scan → window n = row_number → filter n <= 3      becomes      scan → keep leaders → window → filter
    scan → sort → deduplicate                         becomes      scan → keep leaders → sort → deduplicate
    scan → sort → limit                               becomes      scan → keep leaders → sort → limit

The rows that are dropped early are counted as filtered, as they would have been.
"""

from __future__ import annotations

from collections.abc import Mapping

from brewery.ops.base import Op
from brewery.plan import nodes
from brewery.plan.nodes import PlanNode, sole_consumers, transform
from brewery.plan.rewrites.chains import later_comparisons

_RANKINGS = ("row_number", "rank", "dense_rank")
_MAX_COUNT = 100_000


def find_first_rows_early(root: PlanNode, keeps_rejects: bool) -> PlanNode:
    consumer_of = sole_consumers(root)

    def rebuild(node: PlanNode, inputs: list[PlanNode]) -> PlanNode:
        if isinstance(node, nodes.WindowNode | nodes.SortNode) and (op := _leaders(node, consumer_of)):
            inputs = [nodes.MapNode(inputs=inputs, step=node.step, op=op)]
        return node.with_inputs(inputs)

    return transform(root, rebuild)


def _leaders(node: nodes.WindowNode | nodes.SortNode, consumer_of: Mapping[PlanNode, PlanNode]) -> Op | None:
    from brewery.ops.window.first_rows import KeepLeaders

    if isinstance(node, nodes.SortNode):
        after = consumer_of.get(node)
        if (limit := _limit_after(node, consumer_of)) is not None and 0 < limit <= _MAX_COUNT:
            return KeepLeaders([], node.order, limit)
        if not isinstance(after, nodes.DistinctNode) or after.missing_differ or not node.keeps_origins:
            return None
        return KeepLeaders(after.keys, node.order, 1, from_end=after.keep_last)
    ranks = {function.name: function.func for function in node.op.functions}
    if not node.op.order.keys or not set(ranks.values()) <= set(_RANKINGS):
        return None  # Any other function may need the rows that would be dropped.
    for name, sign, value in later_comparisons(node, consumer_of):
        if name in ranks and sign in ("<", "<=", "==") and isinstance(value, int) and value <= _MAX_COUNT:
            return KeepLeaders(node.keys, node.op.order, value - (sign == "<"), ranks[name])
    return None


def _limit_after(node: PlanNode, consumer_of: Mapping[PlanNode, PlanNode]) -> int | None:
    """The number of rows that a later limit keeps, if nothing before it would miss the others."""
    later = consumer_of.get(node)
    while isinstance(later, nodes.SelectNode) or (
        isinstance(later, nodes.MapNode) and later.op.keeps_rows and not (later.op.can_fail or later.receiver)
    ):
        later = consumer_of.get(later)
    return later.rows if isinstance(later, nodes.LimitNode) else None
