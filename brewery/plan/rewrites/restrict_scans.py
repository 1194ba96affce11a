"""A scan is told the comparisons of the filters that follow it, so that its reader can skip rows unread.

    scan → filter day >= '2031-01-01' and f(x)      becomes      scan where day >= '2031-01-01' → filter, as before

Parquet uses this to skip row groups by their statistics.
"""

from __future__ import annotations

from dataclasses import replace

from brewery.plan import nodes
from brewery.plan.nodes import PlanNode, sole_consumers, transform
from brewery.plan.rewrites.chains import later_comparisons


def restrict_scans(root: PlanNode, keeps_rejects: bool) -> PlanNode:
    consumer_of = sole_consumers(root)

    def rebuild(node: PlanNode, inputs: list[PlanNode]) -> PlanNode:
        if isinstance(node, nodes.ScanNode) and node.reader.skips_rows:
            comparisons = list(later_comparisons(node, consumer_of))
            return replace(node, comparisons=comparisons) if comparisons else node
        return node.with_inputs(inputs)

    return transform(root, rebuild)
