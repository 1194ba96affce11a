"""Matching rows by key. A missing key matches nothing, and matches keep the order of both sides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from brewery.lazy import pl
from brewery.ops.base import ColumnOp, Op
from brewery.ops.batch import Batch
from brewery.ops.repeats import repeat_rows, row_bytes
from brewery.ops.series import inverse, pick, repeated
from brewery.ops.shuffle.blocks import Block
from brewery.ops.shuffle.routing import key_frame, key_values
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import FLOAT, INT, casts

How = Literal["inner", "left", "anti"]
_DENSE_SLOTS_PER_ROW = 16
_DENSE_SLOTS = 1 << 20


@record
class _JoinOp(Op):
    how: How
    keys: Sequence[str]
    other_keys: Sequence[str]
    names: Sequence[str]
    """The columns to bring over."""

    def _combine(self, batch: Batch, other: _BuildSide, matches: pl.Series) -> Batch | Iterator[Batch]:
        """`matches` has, for each row, the first row of `other` with its key, or null."""
        if self.how == "anti":
            return batch.filter(matches.is_null())
        if self.how == "inner" and matches.has_nulls():
            batch, matches = batch.filter(matches.is_not_null()), matches.drop_nulls()
        if other.groups is None:
            return batch.beside(other.rows, self.names, matches)
        order, starts, counts = other.groups
        parts = repeat_rows(batch, pick(starts, matches), pick(counts, matches).fill_null(1), lambda: other.widest_row)
        return (part.beside(other.rows, self.names, pick(order, places)) for part, places in parts)


class JoinPartition(_JoinOp):
    """Join a partition to the same partition of the other side."""

    def apply(self, batch: Batch, work: Work) -> Batch | Iterator[Batch]:
        assert work.side_input
        keys, other = (
            key_frame(batch, self.keys),
            _BuildSide(work.side_input, key_frame(work.side_input, self.other_keys)),
        )
        return self._combine(batch, other, keys.join(other.firsts, keys.columns, "left", maintain_order="left")["row"])


@record
class JoinBlock(_JoinOp):
    """Join to a small table, which each brewer indexes once."""

    replays = True
    other: Block

    @cached_property
    def _index(self) -> _JoinIndex:
        return _JoinIndex(self.other.batch, self.other_keys)

    def apply(self, batch: Batch, work: Work) -> Batch | Iterator[Batch]:
        matches = self._index.find(batch, self.keys)
        if self.how == "inner":
            work.counts["filtered"] += matches.null_count()
        return self._combine(batch, self._index, matches)


class FloatKey(ColumnOp):
    """Make floats of an int key. One that no float equals goes missing, and so matches nothing."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.with_values(self.name, casts.convert(batch[self.name], INT, FLOAT, exact=True)[0], FLOAT)


@record
class CrossJoin(Op):
    other: Block

    @cached_property
    def _widest_row(self) -> int:
        return _widest_row(self.other.batch)

    def apply(self, batch: Batch, work: Work) -> Iterator[Batch]:
        other = self.other.batch
        batch = batch if other.height else batch.slice(0, 0)
        starts, counts = (repeated(value, batch.height, pl.Int64) for value in (0, other.height))
        for part, rows in repeat_rows(batch, starts, counts, lambda: self._widest_row):
            yield part.beside(other, other.columns, rows)


class _BuildSide:
    """The rows that a join looks keys up in."""

    def __init__(self, rows: Batch, keys: pl.DataFrame) -> None:
        self.rows = rows
        self.firsts = keys.with_row_index("row").drop_nulls()
        """Each key, and the first row that has it."""
        self.groups: tuple[pl.Series, pl.Series, pl.Series] | None = None
        """If any key repeats: all rows in groups by key; and for each first row, its group's start and length."""
        if self.firsts.drop("row").n_unique() < self.firsts.height:
            groups = self.firsts.group_by(keys.columns).agg(pl.col("row").first(), all=pl.col("row"))
            counts, places = groups["all"].list.len().cast(pl.Int64), inverse(groups["row"], rows.height)
            self.groups = groups["all"].explode(), pick(counts.cum_sum() - counts, places), pick(counts, places)
            self.firsts = groups.drop("all")

    @cached_property
    def widest_row(self) -> int:
        return _widest_row(self.rows)


class _JoinIndex(_BuildSide):
    """Finds the first row with each key. Polars' own join would hash the whole table again for every batch."""

    def __init__(self, table: Batch, keys: Sequence[str]) -> None:
        super().__init__(table, pl.DataFrame({"key": _single_key(table, keys)}))
        rows = self.firsts
        self._low = low = rows["key"].min()
        self._high = high = rows["key"].max()
        self._categories: pl.Enum | None = None
        if (
            isinstance(low, int)
            and isinstance(high, int)
            and high - low < _DENSE_SLOTS + _DENSE_SLOTS_PER_ROW * len(rows)
        ):
            self._rows = rows["row"].clear(high - low + 1).scatter(rows["key"] - low, rows["row"])
        else:
            self._categories = pl.Enum(_as_text(rows["key"]))
            self._rows = rows["row"]

    def find(self, batch: Batch, keys: Sequence[str]) -> pl.Series:
        values = _single_key(batch, keys)
        if self._categories is not None:
            return pick(self._rows, _as_text(values).cast(self._categories, strict=False).to_physical())
        within = values.is_between(self._low, self._high)
        return pick(self._rows, (values if within.all() else values.zip_with(within, values.clear(1))) - self._low)


def _widest_row(batch: Batch) -> int:
    widest = row_bytes(batch).max()
    return widest if isinstance(widest, int) else 0


def _single_key(batch: Batch, keys: Sequence[str]) -> pl.Series:
    """An int or a text that is equal exactly where all keys are, and missing where any is."""
    if len(keys) == 1 and batch.columns[keys[0]].type == INT:
        return batch[keys[0]]
    texts = [_as_text(key_values(batch, key)).alias(str(index)) for index, key in enumerate(keys)]
    if len(texts) == 1:
        return texts[0]
    lengths = [text.str.len_bytes().alias(f"length {text.name}") for text in texts[1:]]
    return pl.DataFrame(lengths + texts).select(pl.concat_str(pl.all(), separator=",")).to_series()


def _as_text(values: pl.Series) -> pl.Series:
    return casts.to_text(values, casts.type_of(values.dtype))
