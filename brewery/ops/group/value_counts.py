"""The aggregate states that need all of a group's values: those of `median`, `std` and `nunique`.

Tasks send each value with how often it occurs, in the same stream as their other partial states. For the median of `v`
by `k`, the rows (a, 5), (a, 5), (a, 7), (a, 9) travel as:

    k   size   value of v   count
    a   4
    a          5            2
    a          7            1
    a          9            1

Ranking the values shows that 5 and 7 are the middle ones, and the states are derived from that. Usually a batch holds
whole groups, and `DeriveStates` ranks them by itself. Where a group is too large for that, the plan ranks the values
with a window, and `DeriveFromRanks` works on any share of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.group import sums
from brewery.ops.group.aggregate import Reduce, State, padded, state_columns
from brewery.ops.series import pick, repeated
from brewery.ops.shuffle.routing import key_frame, key_type, key_values
from brewery.ops.shuffle.sort import Order
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import HIDDEN_MARK, INT, Column, Schema, Type

COUNT = f"{HIDDEN_MARK}count"
UP_TO, TOTAL, MIDDLE = (f"{HIDDEN_MARK}{name}" for name in ("up to", "total", "middle"))
"""Within a value's group: how many values are no greater, how many there are, and the lower middle one."""
_PROBE_ROWS = 4096
_SIZE = State("size", None, INT)


def value_name(column: str) -> str:
    return f"{HIDDEN_MARK}value of {column}"


@record
class _WithValueCounts(Op):
    keys: Sequence[str]
    states: Sequence[State]

    @cached_property
    def reduced(self) -> list[State]:
        """There is always one, so that a group with only missing values is not lost."""
        return [state for state in self.states if state.kind.reduce] or [_SIZE]

    @cached_property
    def derived(self) -> dict[str, list[State]]:
        """By column."""
        by_column: dict[str, list[State]] = {}
        for state in self.states:
            if state.kind.derive and state.column is not None:
                by_column.setdefault(state.column, []).append(state)
        return by_column

    def _types(self, batch: Batch, columns: Schema) -> dict[str, Type]:
        keys = {key: batch.columns[key].type for key in self.keys}
        return keys | {name: column.type for name, column in columns.items()}


class CountValues(_WithValueCounts):
    """Make the partial states that a share of the rows has, and count the values that the others need."""

    @property
    def columns(self) -> Schema:
        """Those after the keys."""
        values = {value_name(name): Column(key_type(states[0].type)) for name, states in self.derived.items()}
        return {**state_columns(self.reduced), **values, COUNT: Column(INT)}

    def apply(self, batch: Batch, work: Work) -> Batch:
        types = self._types(batch, self.columns)
        parts = [Reduce(self.keys, self.reduced).apply(batch, work)]
        for name in self.derived:
            values = key_values(batch, name)
            rows = batch.select(self.keys).with_values(value_name(name), values, types[value_name(name)])
            rows = rows.with_values(COUNT, repeated(1, batch.height, pl.Int64), INT).filter(values.is_not_null())
            keys = [*self.keys, value_name(name)]
            probe = key_frame(rows.slice(0, _PROBE_ROWS), keys)
            parts.append(_merged(rows, keys) if probe.n_unique() < probe.height else rows)
        return Batch.concat([padded(part, types) for part in parts])


class DeriveStates(_WithValueCounts):
    """Turn the counts of values of whole groups into partial states, for `Finish`."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        types = self._types(batch, state_columns([*self.states, *self.reduced]))
        parts = [batch.filter(batch[COUNT].is_null())]
        for column, states in self.derived.items():
            name, needs = value_name(column), {state.kind.needs for state in states}
            rows = batch.select([*self.keys, name, COUNT]).filter(batch[name].is_not_null())
            if "distinct values" in needs:
                rows = _merged(rows, [*self.keys, name])
            if needs != {"distinct values"}:
                rows = self._ranked(rows, name)
            parts.append(DeriveFromRanks(column, states).apply(rows, work))
        return Batch.concat([padded(part, types) for part in parts])

    def _ranked(self, rows: Batch, name: str) -> Batch:
        keys = key_frame(rows, self.keys)
        first_row = pl.first("row").cast(pl.Int64).over(keys.columns)
        groups = (
            keys.with_row_index("row").select(first_row).to_series()
            if self.keys
            else repeated(0, rows.height, pl.Int64)
        )
        order = Order.ascending(["0", "1"]).arg_sort(pl.DataFrame({"0": groups, "1": rows[name]}))
        rows, groups = rows.take(order), pick(groups, order)
        is_first, so_far = groups.ne_missing(groups.shift()), rows[COUNT].cum_sum()
        groups = is_first.cum_sum().cast(pl.Int64) - 1
        before = (so_far - rows[COUNT]).filter(is_first)
        totals = so_far.filter(is_first.shift(-1, fill_value=True)) - before
        rows = rows.with_values(UP_TO, so_far - pick(before, groups), INT).with_values(TOTAL, pick(totals, groups), INT)
        middles = rows[name].filter(_Ranked(rows, name).is_middle(higher=False))
        return rows.with_values(MIDDLE, lambda: pick(middles, groups), rows.columns[name].type)


@record
class KeepPresent(Op):
    """Pick one kind of row from the stream: those with a value in this column, or those without."""

    replays = True
    name: str
    is_present: bool = True

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.filter(batch[self.name].is_not_null() == self.is_present)


@record
class MarkMiddle(Op):
    """Add `MIDDLE` to the row that has its group's lower middle value, for a window to give to the others."""

    column: str

    def apply(self, batch: Batch, work: Work) -> Batch:
        name = value_name(self.column)
        middles = batch[name].set(~_Ranked(batch, name).is_middle(higher=False), None)
        return batch.with_values(MIDDLE, middles, batch.columns[name].type)


@record
class DeriveFromRanks(Op):
    """Add each value's part in the states of its column."""

    column: str
    states: Sequence[State]

    def apply(self, batch: Batch, work: Work) -> Batch:
        ranked = _Ranked(batch, value_name(self.column))
        for state in self.states:
            assert state.kind.derive
            values = state.kind.derive(ranked)
            parts = sums.multiples(values, ranked.counts, self.column) if state.is_exact_sum else [values]
            for (name, type), part in zip(state.columns.items(), parts, strict=True):
                batch = batch.with_values(name, part, type)
        return batch


class _Ranked:
    def __init__(self, rows: Batch, name: str) -> None:
        self._rows = rows
        self._name = name
        self.counts = rows[COUNT]

    def is_middle(self, *, higher: bool) -> pl.Series:
        rank, up_to = (self._rows[TOTAL] - int(not higher)) // 2, self._rows[UP_TO]
        return (up_to - self.counts <= rank) & (rank < up_to)

    def middle(self, *, higher: bool) -> pl.Series:
        return self._rows[self._name].cast(pl.Float64).set(~self.is_middle(higher=higher), None)

    @cached_property
    def deviations(self) -> pl.Series:
        values, middles = self._rows[self._name], self._rows[MIDDLE]
        wide = pl.Float64 if values.dtype == pl.Float64 else pl.Int128  # As floats, long ints would lose digits.
        return (values.cast(wide) - middles.cast(wide)).cast(pl.Float64)


def _merged(rows: Batch, keys: Sequence[str]) -> Batch:
    """One row for each distinct value of a group."""
    frame = key_frame(rows, keys)
    merged = frame.with_columns(count=rows[COUNT]).lazy().group_by(frame.columns).agg(pl.sum("count")).collect()
    columns = {key: LazyColumn(rows.columns[key].type, merged[str(index)]) for index, key in enumerate(keys)}
    return Batch(columns | {COUNT: LazyColumn(INT, merged["count"])}, merged.height)
