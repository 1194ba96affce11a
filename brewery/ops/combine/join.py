"""Matching rows by key. A missing key matches nothing, and matches keep the order of both sides."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.series import as_rows, inverse, pick, positions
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

    def _combine(self, batch: Batch, rows: pl.Series | None, other: Batch, matches: pl.Series) -> Batch:
        """`matches` has a row of `other`, or null, for each of `rows`. No `rows` means each row once."""
        if rows is not None:
            batch = batch.take(rows)
        if self.how == "anti":
            return batch.filter(matches.is_null())
        if self.how == "inner" and matches.has_nulls():
            batch, matches = batch.filter(matches.is_not_null()), matches.drop_nulls()
        return batch.beside(other, self.names, matches)


class JoinPartner(_JoinOp):
    """Join a partition to the other side's."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        assert work.partner
        own, others = key_frame(batch, self.keys), key_frame(work.partner, self.other_keys)
        on = own.columns
        others = others.unique() if self.how == "anti" else others
        pairs = own.with_row_index("row").join(
            others.with_row_index("match"), on, how="left", maintain_order="left_right"
        )
        return self._combine(batch, pairs["row"] if pairs.height > batch.height else None, work.partner, pairs["match"])


@record
class JoinBlock(_JoinOp):
    """Join to a small table, which each brewer indexes once."""

    replays = True
    other: Block

    @cached_property
    def _index(self) -> _JoinIndex:
        return _JoinIndex(self.other.batch, self.other_keys, any_row=self.how == "anti")

    def apply(self, batch: Batch, work: Work) -> Batch:
        matches = self._index.find(batch, self.keys)
        if self.how == "inner":
            work.counts["filtered"] += matches.null_count()
        rows = None
        if self._index.all_rows is not None:
            found = pl.DataFrame({"match": pick(self._index.all_rows, matches)}).with_row_index("row")
            rows, matches = found.explode("match", keep_nulls=True)
        return self._combine(batch, rows, self.other.batch, matches)


@record
class FloatKey(Op):
    """Make floats of an int key. One that no float equals goes missing, and so matches nothing."""

    replays = True
    name: str

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.with_values(self.name, casts.convert(batch[self.name], INT, FLOAT, exact=True)[0], FLOAT)


@record
class CrossJoin(Op):
    other: Block

    def apply(self, batch: Batch, work: Work) -> Batch:
        other = self.other.batch
        pairs = positions(batch.height * other.height)
        rows, matches = pairs // max(other.height, 1), pairs % max(other.height, 1)
        return batch.take(as_rows(rows)).beside(other, other.columns, as_rows(matches))


class _JoinIndex:
    """Finds the first row with each key. Polars' own join would hash the whole table again for every batch."""

    def __init__(self, table: Batch, keys: Sequence[str], *, any_row: bool) -> None:
        values = _single_key(table, keys)
        rows = pl.DataFrame({"key": values}).with_row_index("row").drop_nulls()
        self.all_rows: pl.Series | None = None
        """If any key repeats: for the first row with each key, all rows with it."""
        if not any_row and rows["key"].n_unique() < len(rows):
            groups = rows.group_by("key").agg(pl.col("row").first(), all=pl.col("row"))
            self.all_rows = pick(groups["all"], inverse(groups["row"], table.height))
            rows = groups.drop("all")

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
            rows = rows.unique("key") if any_row else rows
            self._categories = pl.Enum(_as_text(rows["key"]))
            self._rows = rows["row"]

    def find(self, batch: Batch, keys: Sequence[str]) -> pl.Series:
        values = _single_key(batch, keys)
        if self._categories is not None:
            return pick(self._rows, _as_text(values).cast(self._categories, strict=False).to_physical())
        within = values.is_between(self._low, self._high)
        return pick(self._rows, (values if within.all() else values.zip_with(within, values.clear(1))) - self._low)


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
