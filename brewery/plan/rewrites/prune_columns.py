"""Columns that nothing needs are neither computed nor carried.

    scan a, b, c → calculate d = b + 1.0 → sort by a → select a      becomes      scan a → sort by a

An op that can find a row bad stays, with the columns that it reads, even if its result is not used.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from brewery.plan import nodes
from brewery.plan.nodes import PlanNode, consumers, transform, walk

Needed = set[str] | None
"""None stands for all columns, in their order."""


def prune_columns(root: PlanNode, keeps_rejects: bool) -> PlanNode:
    order, shared = list(walk(root)), {node for node, count in consumers(root).items() if count > 1}
    # A rejected row that has no text of its own is written with all its values.
    shows_all = {node for node, has_text in _has_text(order).items() if not has_text} if keeps_rejects else set()
    needs: dict[PlanNode, Needed] = {root: None}
    kept: dict[PlanNode, frozenset[str]] = {}
    unused, stored = set(), set()
    for node in reversed(order):
        needed = needs.pop(node)
        if needed is not None and not needed:  # A table without columns could not tell how many rows it has.
            needed.update(islice(node.schema, 1))
        if isinstance(node, nodes.MapNode) and _is_unused(node, needed):
            unused.add(node)
        if needed is not None and (node in stored or node in shared or not isinstance(node, nodes.MapNode)):
            kept[node] = frozenset(needed)
        wanted = [needed] if node in unused else _needs_of_inputs(node, needed)
        for each, names in zip(node.inputs, wanted, strict=True):
            if each in shows_all and not isinstance(node, nodes.SelectNode | nodes.AggregateNode):
                names = None
            needs[each] = _either(needs[each], names) if each in needs else names
            if not isinstance(node, nodes.MapNode | nodes.SelectNode):
                stored.add(each)

    def rebuild(node: PlanNode, inputs: list[PlanNode]) -> PlanNode:
        new = inputs[0] if node in unused else _with_inputs(node, inputs, kept.get(node))
        is_worthwhile = node in stored or node in shared or isinstance(node, nodes.ScanNode)
        return _narrowed(new, kept[node]) if node in kept and is_worthwhile else new

    return transform(root, rebuild)


def _is_unused(node: nodes.MapNode, needed: Needed) -> bool:
    is_pure = node.op.keeps_rows and not node.op.can_fail and not node.receiver and not node.replaces_columns
    return needed is not None and is_pure and bool(node.columns) and needed.isdisjoint(node.columns)


def _needs_of_inputs(node: PlanNode, needed: Needed) -> list[Needed]:
    """`needed` may be changed and handed on, since copying it at every node would be slow for wide tables."""
    match node:
        case nodes.SelectNode(sources=sources):
            return [{source for name, source in sources.items() if needed is None or name in needed}]
        case nodes.MapNode(op=op) if op.reads is not None and not node.replaces_columns:
            return [_passing(needed, node.columns, op.reads)]
        case nodes.UnionNode() | nodes.LimitNode():
            return [None if needed is None else set(needed) for _ in node.inputs]
        case nodes.SortNode(order=order):
            return [_passing(needed, (), order.keys)]
        case nodes.DistinctNode(keys=keys):
            return [_passing(needed, (), keys)]
        case nodes.AnnotateNode(keys=keys, reads=reads):
            return [_passing(needed, node.columns, [*keys, *reads])]
        case nodes.AggregateNode(keys=keys, measures=measures):
            return [{*keys, *(measure.column for measure in measures if measure.column is not None)}]
        case nodes.JoinNode(names=names):
            right = {*node.right_keys, *(name for name in names if needed is None or name in needed)}
            return [_passing(needed, names, node.keys), right]
        case nodes.BroadcastNode():
            return [_passing(needed, node.inputs[1].schema, ()), None]
    return [None] * len(node.inputs)


def _passing(needed: Needed, made: Iterable[str], reads: Iterable[str]) -> Needed:
    if needed is not None:
        needed.difference_update(made)
        needed.update(reads)
    return needed


def _either(one: Needed, other: Needed) -> Needed:
    return None if one is None or other is None else one | other


def _with_inputs(node: PlanNode, inputs: list[PlanNode], needed: frozenset[str] | None) -> PlanNode:
    """A selection or a join must drop the names that its new inputs lack."""
    if needed is not None and isinstance(node, nodes.SelectNode) and not needed.issuperset(node.sources):
        sources = {name: source for name, source in node.sources.items() if name in needed}
        return replace(node, inputs=inputs, sources=sources)
    if needed is not None and isinstance(node, nodes.JoinNode) and not needed.issuperset(node.names):
        return replace(node, inputs=inputs, names=[name for name in node.names if name in needed])
    return node.with_inputs(inputs)


def _narrowed(node: PlanNode, needed: frozenset[str]) -> PlanNode:
    if len(names := [name for name in node.schema if name in needed]) == len(node.schema):
        return node
    if isinstance(node, nodes.ScanNode):
        return replace(node, columns={name: node.columns[name] for name in names})
    return nodes.SelectNode(inputs=[node], step=node.step, sources={name: name for name in names})


def _has_text(order: Iterable[PlanNode]) -> dict[PlanNode, bool]:
    """Whether each node's rows still know how their source wrote them."""
    has_text: dict[PlanNode, bool] = {}
    for node in order:
        match node:
            case nodes.ScanNode():
                has_text[node] = node.reader.keeps_records
            case nodes.UnionNode():
                has_text[node] = all(has_text[each] for each in node.inputs)
            case nodes.MapNode(op=op) if op.reads is None:
                has_text[node] = False
            case nodes.SortNode(keeps_origins=False) | nodes.GroupByPositionNode(keeps_origins=False):
                has_text[node] = False
            case nodes.AggregateNode() | nodes.GroupMapNode():
                has_text[node] = False
            case _:
                has_text[node] = bool(node.inputs) and has_text[node.inputs[0]]
    return has_text
