"""Plans the columns that an expression needs before it can be evaluated, as `v / v.sum()` and `v.shift()` do."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.expr import Prerequisite
from brewery.expr.aggregates import AGGREGATES
from brewery.expr.tree import Planned
from brewery.ops.group.aggregate import Measure
from brewery.ops.rows.columns import NarrowTotal
from brewery.ops.rows.convert import TryParse
from brewery.ops.shuffle.sort import Order
from brewery.ops.window.functions import WindowFunction
from brewery.plan.computed import compute
from brewery.plan.groups import aggregate_unchecked, unchecked_types, window
from brewery.plan.nodes import BroadcastNode
from brewery.plan.table import Table
from brewery.schema import INT, Column


def add_prerequisites(table: Table, prerequisites: Sequence[Prerequisite]) -> Table:
    """Add each column in turn, since one may depend on those before it."""
    for name, node, expression in prerequisites:
        argument = name if node.readings else f"{name} of"
        if expression:
            table = compute(table, argument, expression)
        if node.readings:
            table = table.parse(TryParse(name, node.readings))
        else:
            table = (_total if node.func in AGGREGATES else _in_order)(table, name, node, argument)
    return table


def _total(table: Table, name: str, across: Planned, argument: str) -> Table:
    measure = Measure(name, across.func, argument, table.schema[argument].type)
    total = aggregate_unchecked(table, [], [measure])
    if type := unchecked_types([measure]).get(name):
        total = total.adding(NarrowTotal(name, type), {name: Column(type)})
    return table.add(BroadcastNode, total)


def _in_order(table: Table, name: str, across: Planned, argument: str) -> Table:
    if across.func == "index":
        function = WindowFunction(name, "index", None, INT)
    else:
        func = "lag" if across.func == "shift" else across.func
        function = WindowFunction(name, func, argument, table.schema[argument].type, across.offset, repeats=False)
    return window(table, [], Order([], []), [function])
