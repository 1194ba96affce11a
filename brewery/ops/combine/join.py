"""Matching rows by key. A missing key matches nothing, and matches keep the order of both sides."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Literal

from brewery.lazy import pl
from brewery.ops.base import ColumnOp, Op
from brewery.ops.batch import Batch
from brewery.ops.combine.join_index import JoinIndex, widest_row
from brewery.ops.repeats import bounded_spans, repeat_rows
from brewery.ops.series import pick, repeated
from brewery.ops.shuffle.blocks import Block
from brewery.ops.work import Work
from brewery.piece import BATCH_BYTES
from brewery.record import record
from brewery.schema import Type, casts

How = Literal["inner", "left", "semi", "anti", "unmatched"]
"""`unmatched` is `anti` for the second half of an outer join: the rows that it drops do not count as filtered."""
_MAX_ADDED_BYTES = 4 * BATCH_BYTES


@record
class _JoinOp(Op):
    how: How
    keys: Sequence[str]
    other_keys: Sequence[str]
    names: Sequence[str]
    """The columns to bring over."""

    @property
    def reads(self) -> Collection[str]:
        return self.keys

    def _join(self, batch: Batch, index: JoinIndex, matches: pl.Series) -> Batch | Iterator[Batch]:
        """`matches` has, for each row, the first row of the other side with its key, or null."""
        if self.how in ("semi", "anti", "unmatched"):
            return batch.filter(matches.is_not_null() if self.how == "semi" else matches.is_null())
        if self.how == "inner" and matches.has_nulls():
            has_match = matches.is_not_null()
            batch, matches = batch.filter(has_match), matches.filter(has_match)
        if index.is_unique:
            whole = self._beside(batch, index, matches)
            return self._in_parts(whole, index, matches) if self._is_too_wide(index, matches) else whole
        return self._repeated(batch, index, matches)

    def _repeated(self, batch: Batch, index: JoinIndex, matches: pl.Series) -> Iterator[Batch]:
        order, starts, counts = index.groups
        parts = repeat_rows(batch, pick(starts, matches), pick(counts, matches).fill_null(1), lambda: index.widest_row)
        for part, places in parts:
            whole = self._beside(part, index, rows := pick(order, places))
            yield from self._in_parts(whole, index, rows) if self._is_too_wide(index, rows) else [whole]

    def _is_too_wide(self, index: JoinIndex, rows: pl.Series) -> bool:
        """Many short rows may each match a long one."""
        may_be = bool(self.names) and index.most_varying_bytes * len(rows) > _MAX_ADDED_BYTES
        return may_be and pick(index.varying_bytes, rows).sum() > _MAX_ADDED_BYTES

    def _in_parts(self, joined: Batch, index: JoinIndex, rows: pl.Series) -> Iterator[Batch]:
        sizes = pick(index.varying_bytes, rows).fill_null(0)
        return (joined.slice(*span) for span in bounded_spans(sizes))

    def _beside(self, batch: Batch, index: JoinIndex, rows: pl.Series) -> Batch:
        return batch.with_columns({**batch.columns, **index.table.columns(self.names, rows)})


class JoinPartition(_JoinOp):
    """Join a partition to the same partition of the other side."""

    def apply(self, batch: Batch, work: Work) -> Batch | Iterator[Batch]:
        assert work.side_input
        index = JoinIndex(work.side_input, self.other_keys)
        return self._join(batch, index, index.find(batch, self.keys))


@record
class JoinBlock(_JoinOp):
    """Join to a small table, which each brewer indexes once."""

    replays = True
    other: Block
    missing_match: bool = False

    @cached_property
    def index(self) -> JoinIndex:
        return JoinIndex(self.other.batch, self.other_keys, missing_match=self.missing_match)

    @property
    def repeats_rows(self) -> bool:
        return self.how in ("inner", "left") and not self.index.is_unique

    def apply(self, batch: Batch, work: Work) -> Batch | Iterator[Batch]:
        matches = self.index.find(batch, self.keys)
        if self.how in ("inner", "semi", "anti"):
            work.counts["filtered"] += matches.count() if self.how == "anti" else matches.null_count()
        return self._join(batch, self.index, matches)


class KeepMatches(JoinBlock):
    """Drop the rows of a join's right side whose keys the left side lacks. They would come to nothing anyway."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.filter(self.index.find(batch, self.keys).is_not_null())


@record
class MatchKey(ColumnOp):
    """Give a key the type of the other side's. A value that this type lacks goes missing, and so matches nothing."""

    target: Type

    def apply(self, batch: Batch, work: Work) -> Batch:
        values, _ = casts.convert(batch[self.name], batch.columns[self.name].type, self.target, exact=True)
        return batch.with_values(self.name, values, self.target)


@record
class CrossJoin(Op):
    other: Block

    @cached_property
    def widest_row(self) -> int:
        return widest_row(self.other.batch)

    def apply(self, batch: Batch, work: Work) -> Iterator[Batch]:
        other = self.other.batch
        batch = batch if other.height else batch.slice(0, 0)
        starts, counts = (repeated(value, batch.height, pl.Int64) for value in (0, other.height))
        for part, rows in repeat_rows(batch, starts, counts, lambda: self.widest_row):
            yield part.beside(other, other.columns, rows)
