"""The aggregate states that need all of a group's values: those of `median`, `quantile`, `std` and `nunique`.

Tasks send each value with how often it occurs, in the same stream as their other partial states. For the median of `v`
by `k`, the rows (a, 5), (a, 5), (a, 7), (a, 9) travel as:

    k   size   value of v   count
    a   4
    a          5            2
    a          7            1
    a          9            1

Ranking the values shows that 5 and 7 are the middle ones, and the states are derived from that.

Usually a task has whole groups. If one is too large for that, the stream is cut into ranges of keys and then of values,
so that a group may span several tasks. These first report how many values of such a group each has (`CountEdges`),
which tells every task the ranks of its values. For `std`, the task that has the middle value then reports that
too (`FindMiddles`).
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property

from brewery.expr.aggregates import HALF
from brewery.expr.integers import wide
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.group import sums
from brewery.ops.group.aggregate import MergeDerived, Reduce, Reducible, State, padded, reduce_groups, state_columns
from brewery.ops.keys import GroupKeys, counts_of, key_frame, key_type, key_values
from brewery.ops.series import inverse, pick, positions, repeated
from brewery.ops.shuffle.blocks import Block
from brewery.ops.shuffle.sort import Order
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import HIDDEN_MARK, INT, STR, Column, Schema, Type

COUNT = f"{HIDDEN_MARK}count"
_TASK = f"{HIDDEN_MARK}task"
_GROUP = f"{HIDDEN_MARK}group"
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
        """The states that each task reduces. There is at least one, so that a group of missing values is not lost."""
        return [state for state in self.states if state.kind.reduce] or [_SIZE]

    @cached_property
    def derived(self) -> dict[str, list[State]]:
        """The states that are derived from counts of values, by column."""
        by_column: dict[str, list[State]] = {}
        for state in self.states:
            if state.kind.derive and state.column is not None:
                by_column.setdefault(state.column, []).append(state)
        return by_column

    def _values(self, batch: Batch, column: str) -> Batch:
        """The rows of the stream that count the values of one column."""
        name = value_name(column)
        return batch.select([*self.keys, name, COUNT]).filter(batch[name].is_not_null())


class CountValues(_WithValueCounts):
    """Make the partial states that a share of the rows has, and count the values that the others need."""

    @property
    def columns(self) -> Schema:
        """Those after the keys."""
        values = {value_name(name): Column(key_type(states[0].type)) for name, states in self.derived.items()}
        return {**state_columns(self.reduced), **values, COUNT: Column(INT)}

    def apply(self, batch: Batch, work: Work) -> Batch:
        types = _types(batch, self.keys) | _types_of(self.columns)
        parts = [Reduce(self.keys, self.reduced).apply(batch, work)]
        for name in self.derived:
            column, keys = batch.columns[name], [*self.keys, value_name(name)]
            rows = batch.with_columns({key: batch.columns[key] for key in self.keys} | {value_name(name): column})
            if key_type(column.type) != column.type:
                rows = rows.with_values(value_name(name), key_values(batch, name), STR)
            probe = key_frame(rows.slice(0, _PROBE_ROWS), keys)
            rows = rows.with_values(COUNT, repeated(1, batch.height, pl.Int64), INT)
            rows = _merged(rows, keys) if probe.n_unique() < probe.height else rows
            parts.append(rows.filter(rows[value_name(name)].is_not_null()))
        return _stacked(parts, types)


class CountEdges(_WithValueCounts):
    """For the first and the last group of each column: a row with one of the task's values, and how many it has."""

    def columns(self, counted: Schema) -> Schema:
        return {name: counted[name] for name in [*self.keys, *map(value_name, self.derived), COUNT]} | {
            _TASK: Column(INT)
        }

    def apply(self, batch: Batch, work: Work) -> Batch:
        parts = []
        for column in self.derived:
            groups = _Groups(self._values(batch, column), self.keys, value_name(column))
            edges = Order.ascending(self.keys).sort(groups.members.with_values(COUNT, groups.counts, INT))
            edges = edges.filter(positions(edges.height).is_in([0, edges.height - 1]))
            parts.append(edges.with_values(_TASK, repeated(work.index, edges.height, pl.Int64), INT))
        return _stacked(parts, _types(batch, [*self.keys, *map(value_name, self.derived), COUNT]) | {_TASK: INT})


@record
class FindMiddles(_WithValueCounts):
    """For each group that spans tasks, and has its lower middle value in this one: a row with that value."""

    edges: Block

    def apply(self, batch: Batch, work: Work) -> Batch:
        parts = []
        for column in self.derived:
            name = value_name(column)
            groups = _Groups(self._values(batch, column), self.keys, name, self.edges.batch, work.index)
            lower = groups.around(HALF)[0]
            found = groups.members.with_values(name, lower, batch.columns[name].type)
            parts.append(found.filter(lower.is_not_null() & (groups.totals > groups.counts)))
        return _stacked(parts, _types(batch, [*self.keys, *map(value_name, self.derived)]))


@record
class DeriveStates(_WithValueCounts):
    """Turn counts of values into partial states, for `Finish`."""

    edges: Block | None = None
    middles: Block | None = None

    def apply(self, batch: Batch, work: Work) -> Batch:
        parts = [batch.filter(batch[COUNT].is_null())]
        for column, states in self.derived.items():
            name, rows = value_name(column), self._values(batch, column)
            if any(state.kind.needs == "distinct values" for state in states):
                rows = _merged(rows, [*self.keys, name])
            groups = _Groups(rows, self.keys, name, self.edges.batch if self.edges else None, work.index)
            ranked = _Ranked(rows[name], rows[COUNT], groups, self.middles.batch if self.middles else None)
            if of_groups := [state for state in states if state.kind.needs == "ranks"]:
                parts.append(_with_derived(groups.members, of_groups, ranked))
            if of_values := [state for state in states if state not in of_groups]:
                rows = _with_derived(rows.with_values(_GROUP, groups.ids, INT), of_values, ranked)
                merged = MergeDerived([_GROUP], of_values).apply(rows, work)
                parts.append(merged.beside(groups.members, self.keys, merged[_GROUP]))
        return _stacked(parts, _types(batch, self.keys) | _types_of(self.columns))

    @property
    def columns(self) -> Schema:
        """Those after the keys."""
        return state_columns([*self.states, *self.reduced])


class _Groups:
    """The groups among one column's counted values. Each property has a row for each group, apart from `ids`."""

    def __init__(self, rows: Batch, keys: Sequence[str], name: str, edges: Batch | None = None, task: int = 0) -> None:
        self._rows = rows
        self._keys = keys
        self._name = name
        self._edges = edges
        self._task = task
        self._around: dict[Fraction, list[pl.Series]] = {}
        self.ids, count = GroupKeys(rows, keys).consecutive()
        """Each row's group."""
        self.members = rows.take(inverse(self.ids, count))
        """One of each group's rows."""

    @cached_property
    def counts(self) -> pl.Series:
        """How many values each group has in this task."""
        return counts_of(self.ids, self.members.height, self._rows[COUNT])

    @cached_property
    def totals(self) -> pl.Series:
        return self.counts + self._elsewhere(operator.ne)

    def around(self, fraction: Fraction) -> list[pl.Series]:
        """The values just below and just above this fraction of the ranks, each missing if another task has it."""
        if fraction not in self._around:
            before, (top, bottom) = self._elsewhere(operator.lt), fraction.as_integer_ratio()
            place = (self.totals - 1) * top
            ranks = [place // bottom - before, (place + bottom - 1) // bottom - before]
            self._around[fraction] = list(map(self._at_ranks, ranks))
        return self._around[fraction]

    def _at_ranks(self, ranks: pl.Series) -> pl.Series:
        values, is_here = self._rows[self._name], (ranks >= 0) & (ranks < self.counts)
        if not is_here.any():  # So it is in most tasks of a large group, which then need no sort.
            return values.clear(len(ranks))
        order, so_far = self._sorted
        places = so_far.search_sorted(self.counts.cum_sum() - self.counts + ranks, "right")
        return pick(values, pick(order, places.set(~is_here, None)))

    @cached_property
    def _sorted(self) -> tuple[pl.Series, pl.Series]:
        """The order of the rows by group and value, and the count of values up to each."""
        order = Order.ascending(["0", "1"]).arg_sort([self.ids, self._rows[self._name]])
        return order, pick(self._rows[COUNT], order).cum_sum()

    def looked_up(self, others: Batch, result: pl.Expr, values: pl.Series) -> pl.Series:
        """For each group, aggregate with `result` the `values` of its rows in `others` that count this column."""
        own, theirs = (key_frame(each, self._keys) for each in (self.members, others))
        found = pl.DataFrame([*theirs, values.alias("x")]).filter(others[self._name].is_not_null())
        if not self._keys:
            return found.select(result).to_series().new_from_index(0, self.members.height)
        found = found.group_by(own.columns).agg(result)
        return own.join(found, own.columns, "left", nulls_equal=True, maintain_order="left")["x"]

    def _elsewhere(self, chooses: Callable[[pl.Series, int], pl.Series]) -> pl.Series:
        """How many values each group has in the tasks for which `chooses(their number, this task's number)` holds."""
        if self._edges is None:
            return self.counts * 0
        edges = self._edges.filter(chooses(self._edges[_TASK], self._task))
        return self.looked_up(edges, pl.sum("x"), edges[COUNT]).fill_null(0)

    def lower_middles(self, found: Batch | None) -> pl.Series:
        """Each group's lower middle value. For groups that span tasks, it is looked up in `found`."""
        own = self.around(HALF)[0]
        return own if found is None else own.fill_null(self.looked_up(found, pl.first("x"), found[self._name]))


@record
class _Ranked:
    """The `RankedValues` of `expr.aggregates`."""

    values: pl.Series
    counts: pl.Series
    groups: _Groups
    found_middles: Batch | None

    def at(self, fraction: Fraction, *, higher: bool) -> pl.Series:
        return self.groups.around(fraction)[higher]

    @cached_property
    def deviations(self) -> pl.Series:
        middles = pick(self.groups.lower_middles(self.found_middles), self.groups.ids)
        if self.values.dtype == pl.Float64:
            return self.values - middles
        # As floats, long numbers would lose digits. Halves of decimals' digits cannot overflow when subtracted.
        values, middles = (each.to_physical().cast(pl.Int128) for each in (self.values, middles))
        if not isinstance(self.values.dtype, pl.Decimal):
            return (values - middles).cast(pl.Float64)
        two = wide(2)
        distances = (values // two - middles // two).cast(pl.Float64) * 2 + (values % two - middles % two).cast(
            pl.Float64
        )
        return distances / 10.0**self.values.dtype.scale


def _with_derived(rows: Batch, states: Sequence[State], ranked: _Ranked) -> Batch:
    for state in states:
        assert state.kind.derive and state.column is not None
        values = state.kind.derive(ranked, state.option)
        parts = sums.multiples(values, ranked.counts, state.column) if state.is_exact_sum else [values]
        for (name, type), part in zip(state.columns.items(), parts, strict=True):
            rows = rows.with_values(name, part.cast(type.dtype), type)
    return rows


def _types(batch: Batch, names: Sequence[str]) -> dict[str, Type]:
    return {name: batch.columns[name].type for name in names}


def _types_of(schema: Schema) -> dict[str, Type]:
    return {name: column.type for name, column in schema.items()}


def _stacked(parts: Sequence[Batch], types: Mapping[str, Type]) -> Batch:
    return Batch.concat([padded(part, types) for part in parts])


def _merged(rows: Batch, keys: Sequence[str]) -> Batch:
    """One row for each distinct value of a group."""
    groups, ((counts,),) = reduce_groups(rows, keys, [Reducible("sum", rows[COUNT])])
    return groups.with_values(COUNT, counts, INT)
