"""Window functions, over rows that are sorted by partition and order.

Usually a batch holds whole partitions. Where one is too large for that, `in_turns` supplies the rows around a
batch, and the results that the row before it had.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from brewery.expr.aggregates import AGGREGATES, RUNNING
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.group.aggregate import Finish, Measure, Reduce, states_of
from brewery.ops.group.sums import cannot_overflow, narrowed
from brewery.ops.keys import GroupKeys, key_values
from brewery.ops.series import from_physical, inverse, pick, positions, true_rows
from brewery.ops.shuffle.sort import Order, run_ids
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import FLOAT, HIDDEN_MARK, INT, STR, Type, casts

RANKS = ("index", "row_number", "rank", "dense_rank")
SHIFTS = ("lag", "lead")
_GROUP = f"{HIDDEN_MARK}group"
_NUMBER = f"{HIDDEN_MARK}number"


class WindowFunction(NamedTuple):
    name: str
    func: str
    column: str | None
    type: Type
    """The type of `column`."""
    offset: int = 1
    default: str | None = None
    """What `lag` and `lead` give where there is no such row, as text."""
    repeats: bool = True
    """A row whose value is missing repeats the running value, rather than having none."""

    @property
    def looks_back(self) -> int:
        """How many rows earlier its value lies; negative if later."""
        return {"lag": self.offset, "lead": -self.offset}.get(self.func, 0)


@record
class ComputeWindow(Op):
    """The rows keep their order. As in `Finish`, a sum too large for its type comes out as text."""

    partition: Sequence[str]
    order: Order
    functions: Sequence[WindowFunction]

    @property
    def full_order(self) -> Order:
        directions = dict.fromkeys(self.partition, False)
        for key, descending in zip(*self.order, strict=True):
            directions.setdefault(key, descending)
        return Order(list(directions), list(directions.values()))

    @property
    def totals(self) -> list[Measure]:
        return [Measure(*each[:4]) for each in self.functions if each.func not in (*RANKS, *RUNNING, *SHIFTS)]

    @property
    def measures(self) -> list[Measure]:
        return [total._replace(name=total_name(total.name)) for total in self.totals]

    def apply(self, batch: Batch, work: Work) -> Batch:
        if not self.full_order.keys:
            return batch.with_columns({**batch.columns, **SortedRows(self, batch).results(work)})
        window, rows = self, batch
        if self.partition:  # the partitions need only lie together, and one int sorts faster than their keys
            window = replace(self, partition=[_GROUP])
            rows = batch.with_values(_GROUP, GroupKeys(batch, self.partition).as_ints(), INT)
        order = window.full_order.positions(rows)
        results, back = SortedRows(window, rows.take(order)).results(work), inverse(order, batch.height)
        return batch.with_columns({**batch.columns, **{name: column.picked(back) for name, column in results.items()}})


class SortedRows:
    def __init__(
        self, window: ComputeWindow, batch: Batch, seeded_row: int = -1, seeds: Mapping[str, Any] | None = None
    ):
        """`seeds` are the previous batch's `running` values for the row that is at `seeded_row` in this batch."""
        self._window = window
        self._batch = batch
        self._seeded_row = seeded_row
        self._seeds = seeds or {}
        self._position = positions(batch.height)
        self.group = run_ids(batch, window.partition)
        self.running: dict[str, pl.Series] = {}
        """Each result that builds on the previous row's, before it takes its final form."""

    def results(self, work: Work) -> dict[str, LazyColumn]:
        results: dict[str, LazyColumn] = {}
        for function in self._window.functions:
            if function.func in SHIFTS:
                results[function.name] = LazyColumn(function.type, self._shift(function))
            elif function.func in RANKS or (function.func == "cumcount" and function.column is None):
                results[function.name] = LazyColumn(INT, self._rank(function))
            elif function.func in RUNNING:
                results[function.name] = self._run(function)
        if totals := self._window.totals:
            # Sorted by key, the groups come out in the order of the partitions.
            keys = self._window.partition
            measures = self._window.measures
            groups = Finish(keys, measures).apply(Reduce(keys, states_of(measures)).apply(self._batch, work), work)
            results |= {total.name: groups.columns[total_name(total.name)].picked(self.group) for total in totals}
        return results

    def _rank(self, function: WindowFunction) -> pl.Series:
        if function.func not in ("rank", "dense_rank"):
            return self._number - int(function.func == "index")
        peers = run_ids(self._batch, self._window.full_order.keys)
        if function.func == "dense_rank":
            return self._counting_on(function.name, (peers - pick(peers, self._first)).cast(pl.Int64) + 1, self.group)
        return self._counting_on(function.name, pick(self._number, _starts(peers)), peers)

    def _counting_on(self, name: str, counts: pl.Series, runs: pl.Series) -> pl.Series:
        """Shift the counts in the seeded row's run, so that they continue from the previous batch."""
        if name in self._seeds:
            row = self._seeded_row
            counts += (runs == runs[row]).cast(pl.Int64) * (int(self._seeds[name]) - counts[row])
        self.running[name] = counts
        return counts

    def _shift(self, function: WindowFunction) -> pl.Series:
        assert function.column is not None
        offset = max(-self._batch.height, min(function.looks_back, self._batch.height))
        within = (self.group.shift(offset) == self.group).fill_null(False)
        default = pl.Series([None], dtype=function.type.dtype)
        if function.default is not None:
            default, _ = casts.convert(pl.Series([function.default]), STR, function.type)
        return self._batch[function.column].shift(offset).zip_with(within, default.new_from_index(0, len(within)))

    def _run(self, function: WindowFunction) -> LazyColumn:
        assert function.column is not None
        values = key_values(self._batch, function.column)
        known = values.is_not_null()
        if function.func == "cumcount":
            return LazyColumn(INT, self._counting_on(function.name, self._total(known.cast(pl.Int64)), self.group))

        is_whole_sum = function.func == "cumsum" and function.type != FLOAT
        if is_whole_sum:
            values = values.to_physical()
            values = values.cast(pl.Int64) if values.dtype == pl.Boolean else values
            values = values.cast(pl.Int64 if cannot_overflow(values) and not self._seeds else pl.Int128)
        values = self._seeded(function.name, values)
        if is_whole_sum and not values.has_nulls():
            result = self._total(values)
        else:
            column = pl.col("x")
            running = {"cumsum": column.cum_sum, "cummin": column.cum_min, "cummax": column.cum_max}[function.func]
            frame = pl.DataFrame({"x": values, "group": self.group})
            result = frame.select(running().forward_fill().over("group")).to_series()

        self.running[function.name] = result
        if not function.repeats:
            result = result.zip_with(known, result.clear(len(result)))
        if is_whole_sum:
            return narrowed(result, AGGREGATES["sum"].type(function.type))
        return LazyColumn(function.type, result.fill_nan(None) if function.type == FLOAT else result)

    def _seeded(self, name: str, values: pl.Series) -> pl.Series:
        """Put the seed in place of all values up to the seeded row."""
        if name not in self._seeds:
            return values
        seed = pl.Series([self._seeds[name]])
        seed = (seed.cast(pl.Int128) if seed.dtype == pl.String else seed).cast(values.to_physical().dtype)
        parts = values.clear(self._seeded_row), from_physical(seed, values.dtype), values.slice(self._seeded_row + 1)
        return pl.concat([part.alias("") for part in parts])

    @cached_property
    def _first(self) -> pl.Series:
        return _starts(self.group)

    @cached_property
    def _number(self) -> pl.Series:
        return self._counting_on(_NUMBER, self._position - self._first + 1, self.group)

    def _total(self, values: pl.Series) -> pl.Series:
        totals = values.cum_sum()
        return totals - pick(totals - values, self._first)


def total_name(name: str) -> str:
    """A total may be named like a partition key, so it travels under another name."""
    return f"{HIDDEN_MARK}total {name}"


def _starts(runs: pl.Series) -> pl.Series:
    """For each row, the position of the first row of its run."""
    return pick(true_rows(runs.ne_missing(runs.shift())), runs).cast(pl.Int64)
