"""Keeps an upsert from erasing stored values because a file lacks their column.

`extract.union_columns` gives such a file missing values there, and a writer cannot tell those from empty cells. So the
file is refused if the destination may have values to lose: those of an earlier file, or those that it holds already.
An earlier file counts alike whether this run reads it or a former one did.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from brewery.connectors.base import Brew, Folders
from brewery.errors import DataError, Place
from brewery.plan import nodes
from brewery.schema import find_column, title


def refuse_erasing(sink: nodes.SinkNode, folders: Folders, brew: Brew) -> None:
    load = sink.destination.load
    if load.mode not in ("upsert", "scd2") or load.allow_absent:
        return
    scan, loaded = _traced(sink, sink.schema)
    if not isinstance(scan, nodes.ScanNode):
        return

    @cache
    def stored() -> set[str]:
        if not sink.destination.has_rows(folders):
            return set()
        held = sink.destination.column_names(folders)
        return _traced(sink, (name for name in sink.schema if held is None or find_column(title(name), held)))[1]

    for label, column, is_in_earlier_file in scan.reader.absent_columns(brew):
        if column in loaded and (is_in_earlier_file or column in stored()):
            message = f"the file lacks column {title(column)!r}, so mode {load.mode} would erase stored values"
            hint = "Add the column to the file, or drop it in a step. To erase them, set `load.allow_absent` to true."
            raise DataError(message, Place(label or scan.label), hint)


def _traced(node: nodes.PlanNode, columns: Iterable[str]) -> tuple[nodes.PlanNode, set[str]]:
    """Return the node where the rows start, and those of its columns on which these may depend."""
    names = set(columns)
    while True:
        if isinstance(node, nodes.LoweredNode | nodes.ValuesNode):
            node = node.original
        elif node.inputs:
            names, node = _made_from(node, names), node.inputs[0]
        else:
            return node, names


def _made_from(node: nodes.PlanNode, names: set[str]) -> set[str]:
    given = node.inputs[0].schema
    if isinstance(node, nodes.SelectNode):
        return {source for name, source in node.sources.items() if name in names}
    if isinstance(node, nodes.JoinNode):
        return names if names.isdisjoint(node.names) else names.difference(node.names).union(node.keys)
    if isinstance(node, nodes.UnionNode) or names.isdisjoint(node.columns):
        return names
    reads = node.op.reads if isinstance(node, nodes.MapNode) else None
    return names.difference(node.columns).union(given if reads is None else reads)
