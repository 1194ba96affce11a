"""Plans what is computed over groups of rows: aggregates and windows."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.errors import JobError
from brewery.expr.aggregates import AGGREGATES, RUNNING, AggregateFunction, may_overflow
from brewery.ops.group.aggregate import Measure
from brewery.ops.shuffle.sort import Order
from brewery.ops.window.functions import RANKS, SHIFTS, ComputeWindow, WindowFunction
from brewery.plan.guards import guard_order
from brewery.plan.nodes import AggregateNode, WindowNode
from brewery.plan.table import Table
from brewery.schema import BOOL, INT, STR, Column, Schema, Type, text_made_from, text_used_as_number

Results = Sequence[Measure | WindowFunction]


def aggregate(table: Table, keys: Sequence[str], measures: Sequence[Measure]) -> Table:
    """One row for each group, sorted by key. With no keys there is one row, even of no input."""
    return _checking_sums(aggregate_unchecked(_guard_extremes(table, measures), keys, measures), measures)


def aggregate_unchecked(table: Table, keys: Sequence[str], measures: Sequence[Measure]) -> Table:
    """Results that may overflow are left as text; see `unchecked_types`."""
    return table.add(AggregateNode, keys=keys, measures=measures, columns=_results(table, keys, measures))


def window(table: Table, partition: Sequence[str], order: Order, functions: Sequence[WindowFunction]) -> Table:
    columns = _results(table, partition, functions)
    table = _guard_extremes(guard_order(table, order.keys), functions).add(
        WindowNode,
        keys=partition,
        reads=[*order.keys, *(function.column for function in functions if function.column is not None)],
        op=ComputeWindow(partition, order, functions),
        columns=columns,
        likely_types={name: type for name, type in unchecked_types(functions).items() if type.is_number},
    )
    return _checking_sums(table, functions)


def unchecked_types(results: Results) -> dict[str, Type]:
    """The types of the results that may overflow. These are text until a cast reports one too large at its own row."""
    return {each.name: _function(each.func).type(each.type) for each in results if may_overflow(each.func, each.type)}


def _results(table: Table, keys: Sequence[str], results: Results) -> Schema:
    for key in keys:
        if (type := table.schema[key].type).is_nested:
            raise JobError(f"cannot group by column {key!r}, which is {type}", hint="Cast it to str first.")
    unchecked = dict.fromkeys(unchecked_types(results), Column(STR, from_cells=True))
    return {each.name: _result(each.func, each.column, table) for each in results} | unchecked


def _function(func: str) -> AggregateFunction:
    return AGGREGATES[RUNNING.get(func, func)]


def _result(func: str, name: str | None, table: Table) -> Column:
    """Check that a function can take a column, and say what it makes of it."""
    if func in RANKS or name is None:
        return Column(INT)
    column = table.schema[name]
    if func in SHIFTS:
        return column.from_any_row()
    function, type = _function(func), column.type
    if function.takes in ("numbers", "amounts") and type == STR:
        raise text_used_as_number(name, column)
    is_number = type.is_number or type == BOOL
    fits = {
        "numbers": is_number,
        "amounts": is_number or type.kind == "duration",
        "ordered": type.is_ordered and not (type.is_string and func in RUNNING),
    }
    if not fits.get(function.takes, True):
        raise JobError(f"cannot take the {func} of column {name!r}, which is {type}", hint="Cast it first.")
    if function.takes == "amounts" or func in ("count", "cumcount", "nunique", "std"):
        return Column(function.type(type))
    if func == "join":
        return text_made_from([column])
    return column.from_any_row() if function.type(type) == type else Column(function.type(type))


def _guard_extremes(table: Table, results: Results) -> Table:
    ordered = [each for each in results if each.func in AGGREGATES and AGGREGATES[each.func].takes == "ordered"]
    return guard_order(table, [each.column for each in ordered if each.column is not None])


def _checking_sums(table: Table, results: Results) -> Table:
    for name, type in unchecked_types(results).items():
        table = table.convert(name, type)
    return table
