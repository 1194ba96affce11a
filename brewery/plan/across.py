"""Plans what expressions such as `v / v.sum()` and `v.shift()` need of other rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from brewery.errors import DataError, Place
from brewery.expr import Prerequisite
from brewery.expr.tree import Planned
from brewery.ops.group.aggregate import Measure
from brewery.ops.order.sort import Order
from brewery.ops.order.window import WindowFunction
from brewery.ops.rows.columns import Broadcast
from brewery.ops.rows.convert import TryParse
from brewery.ops.shuffle.blocks import Block, Format
from brewery.plan.computed import compute
from brewery.plan.exchange import gathered, twice
from brewery.plan.groups import aggregate_unchecked, sums_as_text
from brewery.plan.table import Table
from brewery.plan.windows import window
from brewery.schema import INT, Column
from brewery.schema.casts import fits

_IN_ORDER = ("cumsum", "cummin", "cummax", "shift", "index")


def add_prerequisites(table: Table, prerequisites: Sequence[Prerequisite]) -> Table:
    """Add each column in turn, since one may depend on those before it."""
    for name, node, expression in prerequisites:
        argument = name if node.readings else f"{name} of"
        if expression:
            table = compute(table, argument, expression)
        if node.readings:
            table = table.parsing(node.readings, partial(TryParse, name))
            table = replace(table, schema={**table.schema, name: node.column})
        else:
            table = (_in_order if node.func in _IN_ORDER else _total)(table, name, node, argument)
    return table


def _total(table: Table, name: str, across: Planned, argument: str) -> Table:
    first, again = twice(table)
    measure = Measure(name, across.func, argument, table.schema[argument].type)
    totals = aggregate_unchecked(first, [], [measure])
    total, schema = gathered(totals), totals.schema
    if sums_as_text([measure]):
        # No one row is to blame for this, so it cannot be set aside as a reject.
        if not all(fits(text, INT) for text in total.texts(name)):
            message = "integer overflow: the sum does not fit in 64 bits"
            raise DataError(message, Place(step=table.step), "Cast the column to float.")
        schema = {name: Column(INT)}
        total = Block(Format.of(schema), total.data)
    return again.adding(Broadcast(total), schema)


def _in_order(table: Table, name: str, across: Planned, argument: str) -> Table:
    if across.func == "index":
        function = WindowFunction(name, "index", None, INT)
    else:
        func = "lag" if across.func == "shift" else across.func
        function = WindowFunction(name, func, argument, table.schema[argument].type, across.offset, repeats=False)
    return window(table, [], Order([], []), [function])
