"""Plans what is computed over groups of rows: aggregates and repeats."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.errors import JobError
from brewery.ops.group.aggregate import HOLISTIC, Finish, Measure, Reduce
from brewery.ops.group.distinct import DIGEST, Abridge, Digest, DropRepeats, ThinRepeats
from brewery.ops.order.sort import Order
from brewery.ops.order.window import WindowFunction
from brewery.ops.shuffle.flow import Collect
from brewery.piece import BATCH_BYTES
from brewery.plan.exchange import ask, by_range, renumbered, stored
from brewery.plan.guards import guard_order
from brewery.plan.table import Table
from brewery.schema import (
    BOOL,
    FLOAT,
    INT,
    STR,
    Column,
    Schema,
    require_groupable,
    text_used_as_number,
)

_ARITHMETIC = ("sum", "cumsum", "mean", "median", "std")
_COUNTING = ("count", "size", "nunique", "cumcount", "index", "row_number", "rank", "dense_rank")
_MAX_REDUCING_SCALE = 16
_MIN_DIGESTED_KEYS = 8
"""Fewer are as quick to read again as their digest is."""


def result_of(func: str, name: str | None, table: Table) -> Column:
    """Check that a function can take a column, and say what it makes of it."""
    if func in _COUNTING or name is None:
        return Column(INT)
    column = table.schema[name]
    if func in _ARITHMETIC:
        if column.type == STR:
            raise text_used_as_number(name, column)
        if not (column.type.is_number or column.type == BOOL):
            raise JobError(f"cannot take the {func} of column {name!r}, which is {column.type}", hint="Cast it first.")
        return Column(INT if func.endswith("sum") and column.type != FLOAT else FLOAT)
    if func.endswith(("min", "max")):
        require_groupable(name, column)
        if func.startswith("cum") and column.type.kind in ("str", "other"):
            raise JobError(f"cannot take the {func} of column {name!r}, which is {column.type}", hint="Cast it first.")
    return column.from_any_row()


def aggregate(table: Table, keys: Sequence[str], measures: Sequence[Measure]) -> Table:
    """One row for each group, sorted by key. With no keys there is one row, even of no input."""
    return checking_sums(aggregate_unchecked(guard_extremes(table, measures), keys, measures), measures)


def aggregate_unchecked(table: Table, keys: Sequence[str], measures: Sequence[Measure]) -> Table:
    for key in keys:
        require_groupable(key, table.schema[key])
    results = {measure.name: result_of(measure.func, measure.column, table) for measure in measures}
    needed = list(dict.fromkeys([*keys, *(measure.column for measure in measures if measure.column is not None)]))
    table = table.select(needed or list(table.schema)[:1])
    reduce, order = Reduce(keys, measures), Order.ascending(keys)

    if any(measure.func in HOLISTIC for measure in measures):
        table = by_range(table, order, spread_ties=False, origins=False).then(reduce)
    else:
        # The more rows a task reduces at once, the fewer partial states of each group there are to merge.
        scale = max(1, min(table.engine.budget.total_bytes // (32 * BATCH_BYTES), _MAX_REDUCING_SCALE))
        table = table.scaled(scale).then(Collect(needed, keys)).then(reduce, reduce.schema(table.schema))
        table = by_range(stored(table, origins=False), order, spread_ties=False, origins=False)
    schema = {key: table.schema[key] for key in keys} | results
    return renumbered(table.then(Finish(keys, measures), {**schema, **sums_as_text(measures)}))


def distinct(table: Table, keys: Sequence[str], *, keep_last: bool = False, missing_differ: bool = False) -> Table:
    settings = keys, keep_last, missing_differ
    question, thin = [DropRepeats(*settings)], ThinRepeats(*settings)
    if len(keys) < _MIN_DIGESTED_KEYS:
        abridge = Abridge([key for key in keys if table.schema[key].type == STR])
        return ask(table, keys, [], question, {}, before=[abridge, thin])
    digested = table.adding(Digest(keys), {DIGEST: Column(INT)})
    return ask(digested, [DIGEST], keys, question, {}, before=[thin]).without([DIGEST])


def guard_extremes(table: Table, columns: Sequence[Measure | WindowFunction]) -> Table:
    return guard_order(table, [each.column for each in columns if each.column and each.func in ("min", "max")])


def sums_as_text(columns: Sequence[Measure | WindowFunction]) -> Schema:
    """An int sum travels as text, which is the same bytes, so that one too large can be refused at its own row."""
    names = [column.name for column in columns if column.func.endswith("sum") and column.type != FLOAT]
    return dict.fromkeys(names, Column(STR, from_cells=True))


def checking_sums(table: Table, columns: Sequence[Measure | WindowFunction]) -> Table:
    for name in sums_as_text(columns):
        table = table.convert(name, INT)
    return table
