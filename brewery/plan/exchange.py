"""What a step calls where rows must meet: to sort them, to group them, or to look at other rows with the same keys.

These only add nodes. `coordinator.run.shuffles` explains how the rows then travel.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from brewery.ops.base import Op
from brewery.ops.shuffle.blocks import Block
from brewery.ops.shuffle.sort import Order
from brewery.plan.nodes import AnnotateNode, CollectNode, DistinctNode, GroupMapNode, SortNode
from brewery.plan.table import Table
from brewery.schema import Column, Schema, Type


def sort(table: Table, order: Order) -> Table:
    """A stable sort."""
    return table.add(SortNode, order=order, keeps_origins=table.needs_origins)


def distinct(table: Table, keys: Sequence[str], *, keep_last: bool = False, missing_differ: bool = False) -> Table:
    """Keep one row with each key, in its own place."""
    return table.add(DistinctNode, keys=keys, keep_last=keep_last, missing_differ=missing_differ)


def map_groups(table: Table, keys: Sequence[str], op: Op, schema: Schema) -> Table:
    """Have an op make new rows, with the columns `schema`, of batches that hold whole groups.

    The batches follow each other in the order of the keys. Within one, the rows are in input order.
    """
    return table.add(GroupMapNode, keys=keys, op=op, columns=schema)


def annotate(
    table: Table,
    keys: Sequence[str],
    reads: Sequence[str],
    op: Op,
    columns: Schema,
    likely_types: Mapping[str, Type] | None = None,
) -> Table:
    """Add columns that depend on other rows with the same keys. The rows keep their order.

    The op gets batches of whole groups, with the keys and the columns `reads`, in input order. It adds `columns`, and
    cannot reject a row. A row that it drops gets missing values.
    """
    return table.add(AnnotateNode, keys=keys, reads=reads, op=op, columns=columns, likely_types=likely_types or {})


def collect(
    table: Table,
    rows: Table,
    what: str,
    plan: Callable[[Table, Block], Table],
    known: Schema | None = None,
    others: Column | None = None,
) -> Table:
    """Defer `plan` until all of `rows`, a small table, are known. It is then called with `table` and those rows.

    To have later steps checked before the run, give the result's `known` columns, and what the `others` will be like.
    """
    return table.add(
        CollectNode,
        *([] if rows is table else [rows]),
        resume=lambda node, block: plan(table.at(node), block).node,
        what=what,
        columns=known or {},
        other_columns=others,
    )
