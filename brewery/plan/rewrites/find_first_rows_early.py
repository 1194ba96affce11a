"""Where a job keeps only the first few rows of each key, each task drops the rows that it knows to be later.

    scan → window n = row_number → filter n <= 3      becomes      scan → keep leaders → window → filter
    scan → sort → deduplicate                         becomes      scan → keep leaders → sort → deduplicate

The rows that are dropped early are counted as filtered, as they would have been.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from brewery.expr import Expression
from brewery.ops.base import Op
from brewery.ops.rows.evaluate import Keep
from brewery.plan import nodes
from brewery.plan.nodes import PlanNode, consumers, transform, walk

_RANKINGS = ("row_number", "rank", "dense_rank")
_MAX_COUNT = 10_000


def find_first_rows_early(root: PlanNode, keeps_rejects: bool) -> PlanNode:
    counts = consumers(root)
    consumer_of = {each: node for node in walk(root) for each in node.inputs if counts[each] == 1}

    def rebuild(node: PlanNode, inputs: list[PlanNode]) -> PlanNode:
        if isinstance(node, nodes.WindowNode | nodes.SortNode) and (op := _leaders(node, consumer_of)):
            inputs = [nodes.MapNode(inputs=inputs, step=node.step, op=op)]
        return node.with_inputs(inputs)

    return transform(root, rebuild)


def _leaders(node: nodes.WindowNode | nodes.SortNode, consumer_of: Mapping[PlanNode, PlanNode]) -> Op | None:
    from brewery.ops.window.first_rows import KeepLeaders

    if isinstance(node, nodes.SortNode):
        after = consumer_of.get(node)
        if not isinstance(after, nodes.DistinctNode) or after.missing_differ or not node.keeps_origins:
            return None
        return KeepLeaders(after.keys, node.order, 1, from_end=after.keep_last)
    ranks = {function.name: function.func for function in node.op.functions}
    if not set(ranks.values()) <= set(_RANKINGS):
        return None  # Any other function may need the rows that would be dropped.
    for later in _harmless_nodes_after(node, consumer_of):
        for name, count in _upper_bounds(later.op.condition) if isinstance(later.op, Keep) else ():
            if name in ranks and count <= _MAX_COUNT:
                return KeepLeaders(node.keys, node.op.order, count, ranks[name])
        ranks = {name: func for name, func in ranks.items() if name not in later.columns}
    return None


def _harmless_nodes_after(node: PlanNode, consumer_of: Mapping[PlanNode, PlanNode]) -> Iterator[nodes.MapNode]:
    """Those through which a row can only go on, once, or be counted as filtered."""
    while isinstance(later := consumer_of.get(node), nodes.MapNode):
        if later.op.can_fail or later.receiver or not (later.op.keeps_rows or isinstance(later.op, Keep)):
            return
        yield later
        node = later


def _upper_bounds(condition: Expression) -> Iterator[tuple[str, int]]:
    """The int columns that the condition holds to at most some number."""
    for name, sign, value in condition.comparisons:
        if isinstance(value, int) and sign in ("<", "<=", "=="):
            yield name, value - (sign == "<")
