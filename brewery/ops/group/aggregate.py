"""Aggregation in two halves: `Reduce` makes partial states of any share of the rows, and `Finish` merges them.

`expr.aggregates` says which states each function keeps.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from brewery import native
from brewery.expr.aggregates import AGGREGATES, STATES, Option, Reduction, StateKind, may_overflow
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.group import sums
from brewery.ops.keys import GroupKeys, without_negative_zero
from brewery.ops.series import as_rows, repeated
from brewery.ops.shuffle.sort import Order
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import FLOAT, HIDDEN_MARK, Column, Schema, Type, casts


class Measure(NamedTuple):
    """One result of an aggregation."""

    name: str
    func: str
    column: str | None
    """None for `size`."""
    type: Type
    """The column's."""
    given_option: Option = None

    @property
    def option(self) -> Option:
        return AGGREGATES[self.func].option if self.given_option is None else self.given_option

    @property
    def states(self) -> list[State]:
        names = AGGREGATES[self.func].states
        return [State(name, self.column, self.type, self.option if STATES[name].has_option else None) for name in names]


class State(NamedTuple):
    """What is kept of one column for each group. Measures that need the same state share it."""

    name: str
    column: str | None
    type: Type
    """The column's."""
    option: Option = None

    @property
    def kind(self) -> StateKind:
        return STATES[self.name]

    @property
    def is_exact_sum(self) -> bool:
        """Such a sum is held in pairs of columns; see `sums`. A sum of counts cannot overflow, and needs just one."""
        return self.kind.reduce == "sum" or (self.kind.merge == "sum" and self.kind.type(self.type) == FLOAT)

    @property
    def columns(self) -> dict[str, Type]:
        # The column's name comes last, so that no two states have one name whatever columns are called.
        count = 1 if not self.is_exact_sum else 4 if self.name == "sum" and self.type.kind == "decimal" else 2
        names = (f"{HIDDEN_MARK}{part} of {self.name} {self.option!r} {self.column}" for part in range(count))
        return dict.fromkeys(names, self.kind.type(self.type))


def states_of(measures: Sequence[Measure]) -> list[State]:
    return list(dict.fromkeys(state for measure in measures for state in measure.states))


def state_columns(states: Sequence[State]) -> Schema:
    return {name: Column(type) for state in states for name, type in state.columns.items()}


def padded(batch: Batch, types: Mapping[str, Type]) -> Batch:
    """The batch with just these columns. Those that it lacks are missing, which no merge takes notice of."""
    for name, type in types.items():
        batch = batch if name in batch.columns else batch.with_missing(name, type)
    return batch.select(types)


class Reducible(NamedTuple):
    """A column that is to be reduced to one value for each group, or to several that add up to an exact sum."""

    func: Reduction
    values: pl.Series | None
    """None where rows are only counted."""
    name: str | None = None
    """Set if the values must first be split into addends, for a message that they cannot be."""
    option: Option = None


def reduce_groups(
    batch: Batch, keys: Sequence[str], columns: Sequence[Reducible]
) -> tuple[Batch, list[list[pl.Series]]]:
    """The keys of each group, in no particular order, and each column's results. Without keys there is always one."""
    grouping = GroupKeys(batch, keys)
    if grouping.size is not None and all(
        func == "size" or func == "count" or _adds_natively(func, values) for func, values, *_ in columns
    ):
        grouped, results = _add_up(grouping, columns, keeps_empty=not keys)
    else:
        grouped, results = _group_by(grouping, columns, has_keys=bool(keys))
    return Batch(grouping.columns(grouped) if keys else {}, grouped.height), results


@record
class Reduce(Op):
    """Make partial states of rows: about one row for each group."""

    keys: Sequence[str]
    states: Sequence[State]

    def apply(self, batch: Batch, work: Work) -> Batch:
        groups, reduced = _reduce_states(batch, self.keys, [self._columns(batch, state) for state in self.states])
        # A sum that two floats cannot hold goes on in further rows, whose other states are missing.
        layers: list[dict[str, LazyColumn]] = [{}]
        for state, results in zip(self.states, reduced, strict=True):
            for layer, parts in enumerate(sums.layers(results) if state.is_exact_sum else [results]):
                if layer == len(layers):
                    layers.append({})
                for (name, type), part in zip(state.columns.items(), parts, strict=False):
                    layers[layer][name] = LazyColumn(type, part if part.dtype == type.dtype else part.cast(type.dtype))
        types = {name: column.type for name, column in groups.columns.items()} | self._types
        return Batch.concat([padded(groups.with_columns({**groups.columns, **layer}), types) for layer in layers])

    @cached_property
    def _types(self) -> dict[str, Type]:
        return {name: type for state in self.states for name, type in state.columns.items()}

    def _columns(self, batch: Batch, state: State) -> list[Reducible]:
        assert state.kind.reduce
        if state.column is None:
            return [Reducible("size", None)]
        values = batch[state.column]
        if state.is_exact_sum:
            return [Reducible("sum", values, state.column)]
        values = casts.to_text(values, state.type) if state.kind.reduce == "join" else values
        return [Reducible(state.kind.reduce, values, option=state.option)]


class MergeDerived(Reduce):
    """Make fewer rows of the states that were derived from counts of values."""

    def _columns(self, batch: Batch, state: State) -> list[Reducible]:
        return _merging(batch, state)


@record
class Finish(Op):
    """One row for each group, sorted by key. A result too large for its type is text, for a cast to refuse."""

    keys: Sequence[str]
    measures: Sequence[Measure]

    def apply(self, batch: Batch, work: Work) -> Batch:
        states = states_of(self.measures)
        groups, reduced = _reduce_states(batch, self.keys, [_merging(batch, state) for state in states])
        merged = {
            state: sums.total(results) if state.is_exact_sum else results[0]
            for state, results in zip(states, reduced, strict=True)
        }
        columns = {each.name: _result(each, [merged[state] for state in each.states]) for each in self.measures}
        return Order.ascending(self.keys).sort(groups.with_columns({**groups.columns, **columns}))


def _merging(batch: Batch, state: State) -> list[Reducible]:
    columns = [batch[name] for name in state.columns]
    if state.is_exact_sum:
        columns = [
            each for pair in zip(columns[::2], columns[1::2], strict=True) for each in sums.addends_of_pair(*pair)
        ]
    return [Reducible(state.kind.merge, each, option=state.option) for each in columns]


def _reduce_states(
    batch: Batch, keys: Sequence[str], states: Sequence[Sequence[Reducible]]
) -> tuple[Batch, list[list[pl.Series]]]:
    """As `reduce_groups`, with all the results of each state's columns in one list."""
    groups, results = reduce_groups(batch, keys, [column for columns in states for column in columns])
    rest = iter(results)
    return groups, [[result for _ in columns for result in next(rest)] for columns in states]


def _result(measure: Measure, states: list[pl.Series]) -> LazyColumn:
    function = AGGREGATES[measure.func]
    values = function.finish(measure.type, measure.option, *states)
    if may_overflow(measure.func, measure.type):
        return sums.narrowed(values, function.type(measure.type))
    if values.dtype == pl.Float64 and measure.func not in ("first", "last"):
        # Zero and minus zero tie, so which of them is the least would depend on the order.
        values = without_negative_zero(values.fill_nan(None))
    type = function.type(measure.type)
    return LazyColumn(type, values if values.dtype == type.dtype else values.cast(type.dtype))


def _adds_natively(func: Reduction, values: pl.Series | None) -> bool:
    return func == "sum" and values is not None and values.dtype != pl.Int128


def _add_up(
    grouping: GroupKeys, columns: Sequence[Reducible], *, keeps_empty: bool
) -> tuple[pl.DataFrame, list[list[pl.Series]]]:
    """Sums and counts, in arrays that have a place for the number of each key."""
    numbers, keys = grouping.numbered()
    ids, count = as_rows(numbers).rechunk(), len(keys)

    def total(addends: pl.Series) -> pl.Series:
        return pl.Series(native.sum_groups(addends.rechunk(), ids, count))

    def totals(func: Reduction, values: pl.Series | None, name: str | None) -> list[pl.Series]:
        if values is None or func == "count":
            return [total(values.is_not_null()) if values is not None and values.has_nulls() else sizes]
        if (
            name is not None
            and values.dtype == pl.Float64
            and (levels := native.sum_levels(values.rechunk(), ids, count))
        ):
            return list(map(pl.Series, levels))
        return list(map(total, [values] if name is None else sums.addends(values, name)))

    sizes = total(repeated(True, len(ids)))
    results = [totals(column.func, column.values, column.name) for column in columns]
    if keeps_empty or sizes.min() != 0:
        return keys.to_frame("0"), results
    is_used = sizes > 0
    return keys.filter(is_used).to_frame("0"), [[each.filter(is_used) for each in own] for own in results]


def _group_by(
    grouping: GroupKeys, columns: Sequence[Reducible], *, has_keys: bool
) -> tuple[pl.DataFrame, list[list[pl.Series]]]:
    inputs, names, reductions = grouping.frame.get_columns(), [], []
    for index, (func, values, name, option) in enumerate(columns):
        parts = [values] if name is None or values is None else sums.addends(values, name)
        names.append([f"part {number} of {index}" for number in range(len(parts))])
        inputs += [part.alias(own) for own, part in zip(names[-1], parts, strict=True) if part is not None]
        reductions += [_reduction(own, func, option) for own in names[-1]]
    frame = pl.DataFrame(inputs)
    if not has_keys or (grouping.size == 1 and frame.height):
        grouped = frame.select(pl.first("0"), *reductions)
    else:
        grouped = frame.lazy().group_by(grouping.frame.columns).agg(reductions).collect()
    return grouped, [[grouped[name] for name in own] for own in names]


def _reduction(name: str, func: Reduction, option: Option) -> pl.Expr:
    column = pl.col(name)
    match func:
        case "size":
            return pl.len().alias(name)
        case "list":
            return column.drop_nulls().implode()
        case "concat":
            return column.list.explode(empty_as_null=False, keep_nulls=False).implode()
        case "join":
            return pl.when(column.count() > 0).then(column.str.join(str(option)))
    options = {"ignore_nulls": True} if func in ("first", "last") else {}
    reduction: pl.Expr = getattr(column, func)(**options)
    return reduction
