"""What several rewrites ask of the row-wise nodes that follow a node."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from brewery.expr.functions.logic import Comparison
from brewery.ops.rows.evaluate import Keep
from brewery.plan import nodes
from brewery.plan.nodes import PlanNode


def later_comparisons(node: PlanNode, consumer_of: Mapping[PlanNode, PlanNode]) -> Iterator[Comparison]:
    """Comparisons of the node's columns that a row must pass, or else be counted as filtered and have no other effect.

    They are those of the filters that follow it, up to the first node that could find a row bad or do more with it.
    """
    sources = {name: name for name in node.schema}
    while later := consumer_of.get(node):
        if isinstance(later, nodes.SelectNode):
            sources = {name: sources[source] for name, source in later.sources.items() if source in sources}
        elif not isinstance(later, nodes.MapNode) or later.op.can_fail or later.receiver or later.replaces_columns:
            return
        elif isinstance(later.op, Keep):
            own = (each for each in later.op.condition.comparisons if each.column in sources)
            yield from (each._replace(column=sources[each.column]) for each in own)
        elif later.op.keeps_rows:
            for name in later.columns:
                sources.pop(name, None)
        else:
            return
        node = later
