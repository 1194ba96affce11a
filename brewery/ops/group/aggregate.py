"""Aggregation in two halves: `Reduce` makes partial states of any share of the rows, and `Finish` merges them.

Every state merges exactly, so the result cannot depend on how the rows were shared out. The states of `median`,
`std` and `nunique` do not merge at all, so for those the plan brings each group together first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.group import sums
from brewery.ops.group.buckets import Buckets
from brewery.ops.order.sort import Order
from brewery.ops.series import repeated
from brewery.ops.shuffle.routing import key_frame, key_values, without_negative_zero
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import FLOAT, HIDDEN_MARK, INT, STR, Column, Schema, Type, casts

HOLISTIC = frozenset({"median", "std", "nunique"})


class Measure(NamedTuple):
    name: str
    func: str
    column: str | None
    """None for `size`."""
    type: Type
    """The column's."""

    @property
    def states(self) -> list[State]:
        kinds = _STATES.get(self.func, [self.func])
        return [State(kind, self.column, self.type) for kind in kinds]


class State(NamedTuple):
    """What is kept of one column for each group. Measures that need the same state share it."""

    kind: str
    column: str | None
    type: Type

    @property
    def is_sum(self) -> bool:
        """A sum is held in two columns; see `sums`."""
        return self.kind in ("sum", "shifted", "squares")

    @property
    def merger(self) -> str:
        """The function that makes one of a group's partial states. Of a middle there is only ever one."""
        return "sum" if self.is_sum or self.kind in _COUNTS else "first" if self.kind in _MIDDLES else self.kind

    @property
    def columns(self) -> dict[str, Type]:
        # The column's name comes last, so that no two states' names can be the same whatever columns are called.
        name, rest = f"{HIDDEN_MARK}{self.kind} {self.column}", f"{HIDDEN_MARK}rest of {self.kind} {self.column}"
        if self.is_sum:
            return dict.fromkeys([name, rest], INT if self.kind == "sum" and self.type != FLOAT else FLOAT)
        return {name: INT if self.kind in _COUNTS else FLOAT if self.kind in _MIDDLES else self.type}


class _Part(NamedTuple):
    """A column that is boiled down to one value for each group. A sum may need several."""

    name: str
    func: str
    values: pl.Series | None
    """None where rows are only counted."""


_Parts = Mapping[State, Sequence[_Part]]


_STATES = {"mean": ["sum", "count"], "median": ["lower", "higher"], "std": ["shifted", "squares", "count"]}
_COUNTS = ("count", "size", "nunique")
_MIDDLES = ("lower", "higher")


@record
class _Aggregation(Op):
    keys: Sequence[str]
    measures: Sequence[Measure]

    @property
    def states(self) -> list[State]:
        return list(dict.fromkeys(state for measure in self.measures for state in measure.states))

    def _group(self, keys: pl.DataFrame, parts: _Parts, rows: pl.Series | None = None) -> pl.DataFrame:
        """The keys, and a column for each part."""
        every = [part for own in parts.values() for part in own]
        frame = pl.DataFrame([*keys, *(part.values.alias(part.name) for part in every if part.values is not None)])
        frame = frame if rows is None else frame.filter(rows)
        results = [_reduction(part.name, part.func) for part in every]
        if not self.keys or (rows is None and _is_one_group(keys)):
            return frame.select(*(pl.first(key) for key in keys.columns), *results)
        return frame.lazy().group_by(keys.columns).agg(results).collect()


class Reduce(_Aggregation):
    def schema(self, rows: Schema) -> Schema:
        states = {name: Column(type) for state in self.states for name, type in state.columns.items()}
        return {key: rows[key] for key in self.keys} | states

    def apply(self, batch: Batch, work: Work) -> Batch:
        parts = {
            state: _parts(index, "sum" if state.is_sum else state.kind, self._inputs(batch, state))
            for index, state in enumerate(self.states)
        }
        only_adds = all(state.is_sum or state.kind in ("count", "size") for state in parts)
        if only_adds and (buckets := Buckets.of(batch, self.keys, work.held.setdefault(work.channel, {}))):
            grouped = _add_up(buckets, parts)
            if buckets.left_out is not None:
                rest = self._group(key_frame(batch, self.keys), parts, buckets.left_out)
                grouped = pl.concat([grouped, rest], how="vertical_relaxed")
        else:
            grouped = self._group(key_frame(batch, self.keys), parts)

        columns = _key_columns(self.keys, batch, grouped)
        layers: list[dict[str, LazyColumn]] = [{}]
        for state, own in parts.items():
            results = [grouped[part.name] for part in own]
            (name, type), *others = state.columns.items()
            if not state.is_sum:
                layers[0][name] = LazyColumn(type, results[0].cast(type.dtype))
                continue
            for layer, pair in enumerate(sums.pairs(results)):
                if layer == len(layers):
                    layers.append({})
                layers[layer] |= {name: LazyColumn(type, pair[0]), others[0][0]: LazyColumn(type, pair[1])}
        return Batch.concat([self._layer(columns | layer, grouped.height) for layer in layers])

    def _layer(self, columns: dict[str, LazyColumn], height: int) -> Batch:
        """A sum that two floats cannot hold goes on in further rows, whose other states are missing."""
        batch = Batch(columns, height)
        for state in self.states:
            for name, type in state.columns.items():
                batch = batch if name in columns else batch.with_missing(name, type)
        return batch

    def _inputs(self, batch: Batch, state: State) -> Sequence[pl.Series | None]:
        if state.column is None:
            return [None if self.keys else repeated(True, batch.height)]
        if state.is_sum:
            return sums.addends(self._summed(batch, state), state.column)
        if state.kind == "nunique":
            return [key_values(batch, state.column)]
        return [batch[state.column].cast(pl.Float64) if state.kind in _MIDDLES else batch[state.column]]

    def _summed(self, batch: Batch, state: State) -> pl.Series:
        assert state.column is not None
        values = batch[state.column]
        if state.kind == "sum":
            return values if state.type == FLOAT else values.cast(pl.Int64)
        # Measured from the median, the sum of squares cannot cancel badly against the square of the sum.
        keys = key_frame(batch, self.keys)
        x = pl.col("x")
        if state.type == INT and casts.may_be_rounded(values.cast(pl.Float64)):
            middle = x.sort(nulls_last=True).get((x.count().cast(pl.Int64) - 1) // 2)
            values = values.cast(pl.Int128)
        else:
            middle, values = _reduction("x", "lower"), values.cast(pl.Float64)
        frame = pl.DataFrame([*keys, values.alias("x")])
        shifted = frame.select(x - (middle.over(keys.columns) if self.keys else middle)).to_series().cast(pl.Float64)
        return shifted if state.kind == "shifted" else shifted * shifted


class Finish(_Aggregation):
    """One row for each group, sorted by key. A sum too large for an int comes out as text, for a cast to refuse."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        parts = {}
        for index, state in enumerate(self.states):
            columns = [batch[name] for name in state.columns]
            parts[state] = _parts(index, state.merger, sums.addends_of_pair(*columns) if state.is_sum else columns)
        grouped = self._group(key_frame(batch, self.keys), parts)

        merged = {}
        for state, own in parts.items():
            results = [grouped[part.name] for part in own]
            merged[state] = sums.total(results) if state.is_sum else results[0]
        lazy_columns = _key_columns(self.keys, batch, grouped)
        for measure in self.measures:
            lazy_columns[measure.name] = _result(measure, [merged[state] for state in measure.states])
        return Order.ascending(self.keys).sort(Batch(lazy_columns, grouped.height))


def _result(measure: Measure, states: list[pl.Series]) -> LazyColumn:
    values = states[0]
    if measure.func == "mean":
        values = values.cast(pl.Float64) / states[1].cast(pl.Float64)
    elif measure.func == "median":
        middle = (values + states[1]) * 0.5  # Halving first would lose the tiniest floats, so only the largest are.
        values = middle.zip_with(middle.is_finite().fill_null(True), values * 0.5 + states[1] * 0.5)
    elif measure.func == "std":
        count = states[2].cast(pl.Float64)
        values = ((states[1] - values * values / count) / (count - 1).clip(0)).sqrt()
    if values.dtype == pl.Int128:
        return narrowed(values)
    if values.dtype == pl.Float64:
        # Zero and minus zero tie, so which of them is the least would depend on the order.
        is_chosen = measure.func in ("first", "last")
        return LazyColumn(FLOAT, values if is_chosen else without_negative_zero(values.fill_nan(None)))
    return LazyColumn(INT if measure.func in _COUNTS else measure.type, values)


def narrowed(values: pl.Series) -> LazyColumn:
    """Wide integers as an int column if all of them fit, and otherwise as text."""
    narrow = values.cast(pl.Int64, strict=False)
    return (
        LazyColumn(INT, narrow)
        if narrow.null_count() == values.null_count()
        else LazyColumn(STR, values.cast(pl.String))
    )


def _is_one_group(keys: pl.DataFrame) -> bool:
    """As in the partition of a common key. Its ends tell most other batches at once."""
    return keys.height > 0 and keys.head(1).equals(keys.tail(1)) and all(key.eq_missing(key[:1]).all() for key in keys)


def _key_columns(keys: Sequence[str], batch: Batch, grouped: pl.DataFrame) -> dict[str, LazyColumn]:
    return {key: LazyColumn(batch.columns[key].type, grouped[str(index)]) for index, key in enumerate(keys)}


def _parts(state_index: int, func: str, inputs: Sequence[pl.Series | None]) -> list[_Part]:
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


def _reduction(name: str, func: str) -> pl.Expr:
    column = pl.col(name)
    match func:
        case "size":
            return pl.len().alias(name)
        case "sum":
            return column.sum()
        case "count":
            return column.count()
        case "nunique":
            return column.drop_nulls().n_unique()
        case "lower" | "higher":
            return column.quantile(0.5, func)
        case "min":
            return column.min()
        case "max":
            return column.max()
    return column.last(ignore_nulls=True) if func == "last" else column.first(ignore_nulls=True)
