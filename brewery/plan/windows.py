"""Plans window functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from brewery.ops.order.sort import Order
from brewery.ops.order.window import ComputeWindow, WindowFunction
from brewery.ops.order.window_stream import TASK, Carry, ContinueWindow, EdgePartitions, Heads
from brewery.ops.shuffle.blocks import Format
from brewery.plan.engine import Leg
from brewery.plan.exchange import ask, gathered, sort, stored, twice
from brewery.plan.feeds import Only
from brewery.plan.groups import aggregate_unchecked, checking_sums, guard_extremes, result_of, sums_as_text
from brewery.plan.guards import guard_order
from brewery.plan.table import Table
from brewery.schema import INT, Column, require_groupable


def window(table: Table, partition: Sequence[str], order: Order, functions: Sequence[WindowFunction]) -> Table:
    for key in partition:
        require_groupable(key, table.schema[key])
    results = {function.name: result_of(function.func, function.column, table) for function in functions}
    about = [*order.keys, *(function.column for function in functions if function.column is not None)]
    table = guard_extremes(guard_order(table, order.keys), functions)
    sums = sums_as_text(functions)
    op = ComputeWindow(partition, order, functions)
    ints = dict.fromkeys(sums, INT)
    table = ask(
        table, partition, about, [op], {**results, **sums}, likely_types=ints, if_too_large=partial(_stream, op)
    )
    return checking_sums(table, functions)


def _stream(op: ComputeWindow, rows: Table) -> Table:
    rows = replace(rows, needs_origins=False)
    if op.full_order.keys:
        rows = stored(sort(rows, op.full_order), origins=False)
    first, again = twice(rows)
    ahead = max(0, *(-function.looks_back for function in op.functions))
    heads = gathered(first.adding(Heads(ahead), {TASK: Column(INT)}))
    totals = None
    if op.totals:
        totals = gathered(aggregate_unchecked(again.then(EdgePartitions(op)), op.partition, op.measures))

    # A leg for each task: legs run in turn, and each one's program is sent only when the one before has ended.
    carry, (leg,) = Carry(), first.legs
    rows = replace(rows, legs=tuple(Leg(Only(task.piece, leg.feed)) for task in leg.log or ()))
    return rows.then(ContinueWindow(op, Format.of(rows.schema), carry, heads, totals), receiver=carry.receive)
