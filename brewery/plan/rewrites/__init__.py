"""Rewrites make a plan cheaper. Each is a pure function from a plan to a plan, in a module of its own.

**A rewrite never changes what a user can see:** bytes, row order, counts in the summary, rejects, or which error is
reported. One that finds nothing to do returns the very plan that it was given.
"""

from __future__ import annotations

from collections.abc import Callable

from brewery.plan.nodes import PlanNode
from brewery.plan.rewrites.find_first_rows_early import find_first_rows_early
from brewery.plan.rewrites.prune_columns import prune_columns
from brewery.plan.rewrites.restrict_scans import restrict_scans

Rewrite = Callable[[PlanNode, bool], PlanNode]
"""Gets the root of the plan, and whether the run keeps rejects."""

REWRITES: tuple[Rewrite, ...] = (restrict_scans, find_first_rows_early, prune_columns)


def rewrite(root: PlanNode, keeps_rejects: bool) -> tuple[PlanNode, list[str]]:
    """Apply each rewrite in turn. Return the plan, and the names of those that changed it."""
    applied = []
    for each in REWRITES:
        if (changed := each(root, keeps_rejects)) is not root:
            applied.append(each.__name__)
        root = changed
    return root, applied
