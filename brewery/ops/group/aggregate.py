"""Aggregation in two halves: `Reduce` makes partial states of any share of the rows, and `Finish` merges them.

`expr.aggregates` says which states each function keeps.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from brewery.expr.aggregates import AGGREGATES, STATES, Reduction, StateKind
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.group import sums
from brewery.ops.group.buckets import Buckets
from brewery.ops.series import repeated
from brewery.ops.shuffle.routing import key_frame, without_negative_zero
from brewery.ops.shuffle.sort import Order
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import FLOAT, HIDDEN_MARK, Column, Schema, Type


class Measure(NamedTuple):
    """One result of an aggregation."""

    name: str
    func: str
    column: str | None
    """None for `size`."""
    type: Type
    """The column's."""

    @property
    def states(self) -> list[State]:
        return [State(name, self.column, self.type) for name in AGGREGATES[self.func].states]


class State(NamedTuple):
    """What is kept of one column for each group. Measures that need the same state share it."""

    name: str
    column: str | None
    type: Type
    """The column's."""

    @property
    def kind(self) -> StateKind:
        return STATES[self.name]

    @property
    def is_exact_sum(self) -> bool:
        """Such a sum is held in two columns; see `sums`. A sum of counts cannot overflow, and needs only one."""
        return self.kind.reduce == "sum" or (self.kind.merge == "sum" and self.kind.type(self.type) == FLOAT)

    @property
    def columns(self) -> dict[str, Type]:
        # The column's name comes last, so that no two states' names can be the same whatever columns are called.
        names = [f"{HIDDEN_MARK}{self.name} {self.column}", f"{HIDDEN_MARK}rest of {self.name} {self.column}"]
        return dict.fromkeys(names[: 1 + self.is_exact_sum], self.kind.type(self.type))


def states_of(measures: Sequence[Measure]) -> list[State]:
    return list(dict.fromkeys(state for measure in measures for state in measure.states))


def state_columns(states: Sequence[State]) -> Schema:
    return {name: Column(type) for state in states for name, type in state.columns.items()}


def padded(batch: Batch, types: Mapping[str, Type]) -> Batch:
    """The batch with just these columns. Those that it lacks are missing, which no merge takes notice of."""
    for name, type in types.items():
        batch = batch if name in batch.columns else batch.with_missing(name, type)
    return batch.select(types)


class _Part(NamedTuple):
    """A column that is reduced to one value for each group. An exact sum may need several."""

    name: str
    func: Reduction
    values: pl.Series | None
    """None where rows are only counted."""


_Parts = Mapping[State, Sequence[_Part]]


@record
class Reduce(Op):
    """Make partial states of rows: about one row for each group."""

    keys: Sequence[str]
    states: Sequence[State]

    def apply(self, batch: Batch, work: Work) -> Batch:
        parts = {state: self._parts(batch, index, state) for index, state in enumerate(self.states)}
        only_adds = all(part.func in ("sum", "count", "size") for own in parts.values() for part in own)
        if only_adds and (buckets := Buckets.of(batch, self.keys, work.state(dict[str, Any]))):
            grouped = _add_up(buckets, parts)
            if buckets.left_out is not None:
                rest = _group(key_frame(batch, self.keys), parts, buckets.left_out)
                grouped = pl.concat([grouped, rest], how="vertical_relaxed")
        else:
            grouped = _group(key_frame(batch, self.keys), parts)

        # A sum that two floats cannot hold goes on in further rows, whose other states are missing.
        layers: list[dict[str, LazyColumn]] = [{}]
        for state, own in parts.items():
            results = [grouped[part.name] for part in own]
            (name, type), *others = state.columns.items()
            if not state.is_exact_sum:
                layers[0][name] = LazyColumn(type, results[0].cast(type.dtype))
                continue
            for layer, pair in enumerate(sums.pairs(results)):
                if layer == len(layers):
                    layers.append({})
                layers[layer] |= {name: LazyColumn(type, pair[0]), others[0][0]: LazyColumn(type, pair[1])}
        keys = _key_columns(self.keys, batch, grouped)
        types = {name: column.type for name, column in keys.items()} | self._types
        return Batch.concat([padded(Batch(keys | layer, grouped.height), types) for layer in layers])

    @cached_property
    def _types(self) -> dict[str, Type]:
        return {name: type for state in self.states for name, type in state.columns.items()}

    def _parts(self, batch: Batch, index: int, state: State) -> list[_Part]:
        assert state.kind.reduce
        if state.column is None:
            return _named(index, "size", [None if self.keys else repeated(True, batch.height)])
        values = batch[state.column]
        if state.is_exact_sum:
            return _named(
                index, "sum", sums.addends(values if state.type == FLOAT else values.cast(pl.Int64), state.column)
            )
        return _named(index, state.kind.reduce, [values])


class MergeDerived(Reduce):
    """Make fewer rows of the states that were derived from counts of values."""

    def _parts(self, batch: Batch, index: int, state: State) -> list[_Part]:
        return _merging(batch, index, state)


@record
class Finish(Op):
    """One row for each group, sorted by key. A sum too large for an int comes out as text, for a cast to refuse."""

    keys: Sequence[str]
    measures: Sequence[Measure]

    def apply(self, batch: Batch, work: Work) -> Batch:
        parts = {state: _merging(batch, index, state) for index, state in enumerate(states_of(self.measures))}
        grouped = _group(key_frame(batch, self.keys), parts)
        merged = {}
        for state, own in parts.items():
            results = [grouped[part.name] for part in own]
            merged[state] = sums.total(results) if state.is_exact_sum else results[0]
        columns = _key_columns(self.keys, batch, grouped)
        for measure in self.measures:
            columns[measure.name] = _result(measure, [merged[state] for state in measure.states])
        return Order.ascending(self.keys).sort(Batch(columns, grouped.height))


def _merging(batch: Batch, index: int, state: State) -> list[_Part]:
    columns = [batch[name] for name in state.columns]
    return _named(index, state.kind.merge, sums.addends_of_pair(*columns) if state.is_exact_sum else columns)


def _group(keys: pl.DataFrame, parts: _Parts, rows: pl.Series | None = None) -> pl.DataFrame:
    """The keys of each group, and a column for each part."""
    every = [part for own in parts.values() for part in own]
    frame = pl.DataFrame([*keys, *(part.values.alias(part.name) for part in every if part.values is not None)])
    frame = frame if rows is None else frame.filter(rows)
    results = [_reduction(part.name, part.func) for part in every]
    if not keys.width or (rows is None and _is_one_group(keys)):
        return frame.select(*(pl.first(key) for key in keys.columns), *results)
    return frame.lazy().group_by(keys.columns).agg(results).collect()


def _result(measure: Measure, states: list[pl.Series]) -> LazyColumn:
    function = AGGREGATES[measure.func]
    values = function.finish(*states)
    if values.dtype == pl.Int128:
        return sums.narrowed(values)
    if values.dtype == pl.Float64 and measure.func not in ("first", "last"):
        # Zero and minus zero tie, so which of them is the least would depend on the order.
        values = without_negative_zero(values.fill_nan(None))
    return LazyColumn(function.type(measure.type), values)


def _is_one_group(keys: pl.DataFrame) -> bool:
    """As in the partition of a common key. Its ends tell most other batches at once."""
    return keys.height > 0 and keys.head(1).equals(keys.tail(1)) and all(key.eq_missing(key[:1]).all() for key in keys)


def _key_columns(keys: Sequence[str], batch: Batch, grouped: pl.DataFrame) -> dict[str, LazyColumn]:
    return {key: LazyColumn(batch.columns[key].type, grouped[str(index)]) for index, key in enumerate(keys)}


def _named(state_index: int, func: Reduction, inputs: Sequence[pl.Series | None]) -> list[_Part]:
    return [_Part(f"s{state_index}_{index}", func, values) for index, values in enumerate(inputs)]


def _add_up(buckets: Buckets, parts: _Parts) -> pl.DataFrame:
    """What `_group` would give for sums and counts."""
    columns = {str(index): values for index, values in enumerate(buckets.keys())}
    for own in parts.values():
        for name, func, values in own:
            if values is None or (func == "count" and not values.has_nulls()):
                columns[name] = buckets.sizes
            else:
                columns[name] = buckets.sums(values if func == "sum" else values.is_not_null())
    return pl.DataFrame(columns)


def _reduction(name: str, func: Reduction) -> pl.Expr:
    if func == "size":
        return pl.len().alias(name)
    options = {"ignore_nulls": True} if func in ("first", "last") else {}
    reduction: pl.Expr = getattr(pl.col(name), func)(**options)
    return reduction
