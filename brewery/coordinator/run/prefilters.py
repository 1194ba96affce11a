"""Moves the terms of a filter ahead of joins, each as far as its columns allow.

    join orders → cast day → join customers → filter qty > 1 and day < '2031-01-01' and country == 'BE'

becomes

    qty > 1 → join orders → day < '2031-01-01' → cast day → join customers → country == 'BE' → the filter, as before

This is done to pipelines and not to the plan, since it holds only for joins whose tables turned out small enough to go
to every brewer. `Prefilter` says why the result and the counts stay the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from brewery.coordinator.run.pipelines import Meter, Pipeline, PipelineOp
from brewery.expr import Expression
from brewery.expr.functions.logic import all_of
from brewery.expr.tree import Node
from brewery.ops.combine.join import JoinBlock
from brewery.ops.combine.prefilter import Prefilter, TableCast
from brewery.ops.rows.columns import Projection
from brewery.ops.rows.convert import Parse
from brewery.ops.rows.evaluate import Keep
from brewery.plan.nodes import PlanNode

_MAX_OPS = 200
"""How far back a term moves at most, so that planning stays quick for jobs of thousands of steps."""


class _Placement(NamedTuple):
    position: int
    """Of the op that the prefilter goes ahead of."""
    prefilter: Prefilter


def with_prefilters(pipeline: Pipeline, condition: Expression, node: PlanNode, keeps_rejects: bool) -> Pipeline:
    """The pipeline that is to be followed by this filter. What the prefilters do is charged to `node`."""
    ops = list(takewhile(lambda each: not each.is_shared, reversed(pipeline.ops[-_MAX_OPS:])))[::-1]
    if condition.can_fail or not any(isinstance(each.op, JoinBlock) for each in ops):
        return pipeline
    terms: dict[int, list[Node]] = {}
    for term in condition.conjuncts:
        if placed := _place(ops, condition.part(term), keeps_rejects):
            terms.setdefault(placed.position, []).append(term)

    last = ops[0].previous
    for index in range(len(ops) + 1):
        if index in terms and (placed := _place(ops, condition.part(all_of(*terms[index])), keeps_rejects)):
            last = PipelineOp(placed.prefilter, Meter(node, node.step), None, last)
        if index < len(ops):
            last = replace(ops[index], previous=last)
    return replace(pipeline, last=last)


def _place(ops: Sequence[PipelineOp], condition: Expression, keeps_rejects: bool) -> _Placement | None:
    """The earliest place that is next to a join, going back from the end for as long as that can be safe."""
    sources = {name: name for name in condition.columns}
    joins: list[JoinBlock] = []
    casts: list[TableCast] = []
    own_casts: dict[str, TableCast] = {}
    found = None

    def here(index: int) -> _Placement:
        return _Placement(index, Prefilter(condition, sources, joins[:], casts[:], dict(own_casts)))

    for index, each in reversed(list(enumerate(ops))):
        op = each.op
        if isinstance(op, Projection):
            sources = {name: op.sources[source] for name, source in sources.items()}
        elif isinstance(op, JoinBlock) and op.how != "unmatched":
            if not set(op.names).isdisjoint(sources.values()):
                return here(index + 1) if joins or set(op.names).issuperset(sources.values()) else None
            joins.append(op)
            found = here(index)
        elif type(op) is Parse and not op.tallies(keeps_rejects) and (cast := _table_cast(ops[:index], op)):
            casts.append(cast)
            own_casts |= {name: cast for name, source in sources.items() if source == op.name}
        elif not _is_harmless(each) or not set(each.meter.node.columns).isdisjoint(sources.values()):
            break
    return found


def _table_cast(ops: Sequence[PipelineOp], parse: Parse) -> TableCast | None:
    """Move a cast to the join's table. Return None if an op has changed the column since the join."""
    name = parse.name
    for each in reversed(ops):
        if isinstance(op := each.op, Projection):
            name = op.sources[name]
        elif isinstance(op, JoinBlock):
            if name in op.names:
                return TableCast(op, name, parse)
        elif not (_is_harmless(each) or type(op) is Parse) or name in each.meter.node.columns:
            break
    return None


def _is_harmless(each: PipelineOp) -> bool:
    """Whether a row can only go on, once, or be counted as filtered."""
    return not (each.op.can_fail or each.receiver) and (each.op.keeps_rows or isinstance(each.op, Keep | Prefilter))
