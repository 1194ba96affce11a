"""Matching rows by key. A missing key matches nothing, and matches keep the order of both sides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from brewery import native
from brewery.lazy import pl
from brewery.ops.base import ColumnOp, Op
from brewery.ops.batch import Batch
from brewery.ops.keys import key_type, key_values
from brewery.ops.repeats import repeat_rows, row_bytes
from brewery.ops.series import as_rows, pick, positions, repeated
from brewery.ops.shuffle.blocks import Block
from brewery.ops.shuffle.sort import Order
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import FLOAT, INT, STR, casts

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

    def _join(self, batch: Batch, index: _JoinIndex, matches: pl.Series) -> Batch | Iterator[Batch]:
        """`matches` has, for each row, the first row of the other side with its key, or null."""
        if self.how == "anti":
            return batch.filter(matches.is_null())
        if self.how == "inner" and matches.has_nulls():
            batch, matches = batch.filter(matches.is_not_null()), matches.drop_nulls()
        if index.is_unique:
            return batch.beside(index.rows, self.names, matches)
        order, starts, counts = index.groups
        parts = repeat_rows(batch, pick(starts, matches), pick(counts, matches).fill_null(1), lambda: index.widest_row)
        return (part.beside(index.rows, self.names, pick(order, places)) for part, places in parts)


class JoinPartition(_JoinOp):
    """Join a partition to the same partition of the other side."""

    def apply(self, batch: Batch, work: Work) -> Batch | Iterator[Batch]:
        assert work.side_input
        index = _JoinIndex(work.side_input, self.other_keys)
        return self._join(batch, index, index.find(batch, self.keys))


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
        return self._join(batch, self._index, matches)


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


class _JoinIndex:
    """Finds the first row with each key. Polars' own join would hash the whole table again for every batch.

    Each key has a code: an int in a narrow range is its own, and any other key gets one from a dictionary of its text.
    """

    def __init__(self, rows: Batch, keys: Sequence[str]) -> None:
        self.rows = rows
        self._dictionary: native.Dictionary | None = None
        values = rows[keys[0]] if len(keys) == 1 and rows.columns[keys[0]].type == INT else None
        low, high = (None, None) if values is None else (values.min(), values.max())
        if (
            isinstance(low, int)
            and isinstance(high, int)
            and high - low < _DENSE_SLOTS + _DENSE_SLOTS_PER_ROW * rows.height
        ):
            self._range, size = (low, high), high - low + 1
        else:
            self._dictionary = native.Dictionary()
        self._codes = codes = self._codes_of(rows, keys, most=rows.height + 1)
        numbers = as_rows(positions(rows.height))
        if codes.has_nulls():
            codes, numbers = codes.drop_nulls(), numbers.filter(codes.is_not_null())
        size = size if self._dictionary is None else len(self._dictionary)
        # Of the rows with one code, the one that is written last stays.
        self._firsts = repeated(None, size, pl.UInt32).scatter(as_rows(codes).reverse(), numbers.reverse())
        self.is_unique = self._firsts.count() == len(codes)

    def find(self, batch: Batch, keys: Sequence[str]) -> pl.Series:
        return pick(self._firsts, self._codes_of(batch, keys, most=0))

    @cached_property
    def groups(self) -> tuple[pl.Series, pl.Series, pl.Series]:
        """All rows in groups by key; and for the first row of each group, where that starts and how long it is."""
        firsts = pick(self._firsts, self._codes).cast(pl.Int64).fill_null(self.rows.height)
        ones, ids = repeated(True, self.rows.height), as_rows(firsts).rechunk()
        counts = pl.Series(native.sum_groups(ones, ids, self.rows.height + 1))
        return Order.ascending(["first"]).arg_sort([firsts]), counts.cum_sum() - counts, counts

    @cached_property
    def widest_row(self) -> int:
        return _widest_row(self.rows)

    def _codes_of(self, batch: Batch, keys: Sequence[str], most: int) -> pl.Series:
        """Null where a key is missing or, if `most` is 0, unknown."""
        if self._dictionary is None:
            values, (low, high) = batch[keys[0]], self._range
            within = values.is_between(low, high)
            return (values if within.all() else values.zip_with(within, values.clear(1))) - low
        if len(keys) > 1 or batch.columns[keys[0]].type != STR:
            batch, keys = Batch.of({"key": _as_text(batch, keys)}), ["key"]
        if (codes := batch.codes(keys[0], self._dictionary, most)) is None:
            raise MemoryError
        return codes


def _widest_row(batch: Batch) -> int:
    widest = row_bytes(batch).max()
    return widest if isinstance(widest, int) else 0


def _as_text(batch: Batch, keys: Sequence[str]) -> pl.Series:
    """A text that is equal exactly where all keys are, and missing where any is."""
    for key in keys:
        if (type := batch.columns[key].type).kind in ("float", "other"):
            values = key_values(batch, key)
            batch = batch.with_values(key, values if key_type(type) == STR else casts.to_text(values, type), STR)
    texts = batch.joined(keys)
    for values in map(batch.__getitem__, keys):
        texts = texts.set(values.is_null(), None) if values.has_nulls() else texts
    return texts
