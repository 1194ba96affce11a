"""Plans what is computed over groups of rows: aggregates and windows."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.errors import JobError
from brewery.expr.aggregates import AGGREGATES, RUNNING
from brewery.ops.group.aggregate import Measure
from brewery.ops.shuffle.sort import Order
from brewery.ops.window.functions import RANKS, SHIFTS, ComputeWindow, WindowFunction
from brewery.plan.guards import guard_order
from brewery.plan.nodes import AggregateNode, WindowNode
from brewery.plan.table import Table
from brewery.schema import BOOL, FLOAT, INT, STR, Column, Schema, require_groupable, text_used_as_number

Results = Sequence[Measure | WindowFunction]


def aggregate(table: Table, keys: Sequence[str], measures: Sequence[Measure]) -> Table:
    """One row for each group, sorted by key. With no keys there is one row, even of no input."""
    return _checking_sums(aggregate_unchecked(_guard_extremes(table, measures), keys, measures), measures)


def aggregate_unchecked(table: Table, keys: Sequence[str], measures: Sequence[Measure]) -> Table:
    """Sums of ints are left as text; see `sums_as_text`."""
    return table.add(AggregateNode, keys=keys, measures=measures, columns=_results(table, keys, measures))


def window(table: Table, partition: Sequence[str], order: Order, functions: Sequence[WindowFunction]) -> Table:
    columns = _results(table, partition, functions)
    table = _guard_extremes(guard_order(table, order.keys), functions).add(
        WindowNode,
        keys=partition,
        reads=[*order.keys, *(function.column for function in functions if function.column is not None)],
        op=ComputeWindow(partition, order, functions),
        columns=columns,
        likely_types=dict.fromkeys(sums_as_text(functions), INT),
    )
    return _checking_sums(table, functions)


def sums_as_text(results: Results) -> Schema:
    """The int sums, typed as text. A later cast to int then reports a sum that is too large at its own row."""
    names = [each.name for each in results if each.func.endswith("sum") and each.type != FLOAT]
    return dict.fromkeys(names, Column(STR, from_cells=True))


def _results(table: Table, keys: Sequence[str], results: Results) -> Schema:
    for key in keys:
        require_groupable(key, table.schema[key])
    return {each.name: _result(each.func, each.column, table) for each in results} | dict(sums_as_text(results))


def _result(func: str, name: str | None, table: Table) -> Column:
    """Check that a function can take a column, and say what it makes of it."""
    if func in RANKS or name is None:
        return Column(INT)
    column = table.schema[name]
    if func in SHIFTS:
        return column.from_any_row()
    function = AGGREGATES[RUNNING.get(func, func)]
    if function.takes == "numbers" and column.type == STR:
        raise text_used_as_number(name, column)
    if function.takes == "ordered":
        require_groupable(name, column)
    is_number, is_plain = (
        column.type.is_number or column.type == BOOL,
        column.type.is_basic and column.type.kind != "str",
    )
    if not {"numbers": is_number, "ordered": is_plain or func not in RUNNING}.get(function.takes, True):
        raise JobError(f"cannot take the {func} of column {name!r}, which is {column.type}", hint="Cast it first.")
    type = function.type(column.type)
    return column.from_any_row() if type == column.type else Column(type)


def _guard_extremes(table: Table, results: Results) -> Table:
    ordered = [each for each in results if each.func in AGGREGATES and AGGREGATES[each.func].takes == "ordered"]
    return guard_order(table, [each.column for each in ordered if each.column is not None])


def _checking_sums(table: Table, results: Results) -> Table:
    for name in sums_as_text(results):
        table = table.convert(name, INT)
    return table
