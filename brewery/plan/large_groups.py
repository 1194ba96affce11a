"""Plans `median`, `std` and `nunique` where one group has more values than a brewer should hold.

Lowering turns to this once it has measured the groups. It is built from ordinary nodes, each of which works in bounded
memory however the rows are grouped.
"""

from __future__ import annotations

from functools import reduce

from brewery.ops.group.aggregate import Measure, MergeDerived, state_columns
from brewery.ops.group.value_counts import (
    COUNT,
    MIDDLE,
    TOTAL,
    UP_TO,
    CountValues,
    DeriveFromRanks,
    KeepPresent,
    MarkMiddle,
    value_name,
)
from brewery.ops.shuffle.sort import Order
from brewery.ops.window.functions import WindowFunction
from brewery.plan.groups import aggregate, window
from brewery.plan.joins import stack
from brewery.plan.table import Table
from brewery.schema import INT


def partial_states(counted: Table, op: CountValues) -> Table:
    """From the rows that `op` made, partial states of which each task has only a few for each group."""
    keys = list(op.keys)
    parts = [counted.then(KeepPresent(COUNT, is_present=False)).select([*keys, *state_columns(op.reduced)])]
    for column, states in op.derived.items():
        name, needs = value_name(column), {state.kind.needs for state in states}
        values = aggregate(counted.then(KeepPresent(name)), [*keys, name], [Measure(COUNT, "sum", COUNT, INT)])
        if needs != {"distinct values"}:
            ranks = [WindowFunction(UP_TO, "cumsum", COUNT, INT), WindowFunction(TOTAL, "sum", COUNT, INT)]
            values = window(values, keys, Order.ascending([name]), ranks)
        if "deviations" in needs:
            middle = values.schema[name]
            values = values.adding(MarkMiddle(column), {MIDDLE: middle})
            values = window(values, keys, Order.ascending([]), [WindowFunction(MIDDLE, "min", MIDDLE, middle.type)])
        schema = {key: values.schema[key] for key in keys} | dict(state_columns(states))
        values = values.adding(DeriveFromRanks(column, states), state_columns(states))
        parts.append(values.then(MergeDerived(keys, states), schema))
    return reduce(stack, parts)
