"""Part of a filter, done ahead of the joins and casts that the job has before it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from brewery.expr import Expression
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.combine.join import JoinBlock
from brewery.ops.rows.convert import Parse
from brewery.ops.rows.evaluate import discard, evaluate
from brewery.ops.work import Work
from brewery.record import record


class TableCast(NamedTuple):
    """A cast of a column that a join has brought over."""

    join: JoinBlock
    source: str
    """The column's name in the join's table."""
    op: Parse

    @property
    def result(self) -> str | None:
        """The name of the cast column in that table, or None if any row there is bad."""
        return self.join.index.table.derive(self.op.read_all, {self.op.name: self.source})


@record
class Prefilter(Op):
    """Drop rows that a later filter would drop, if nothing on the way there could tell the difference.

    That is so if no join repeats a row, which would count as filtered more than once, and no cast finds a bad row. The
    joined tables alone show both, so all brewers come to the same answer.
    """

    can_fail = False
    replays = True
    condition: Expression
    sources: Mapping[str, str]
    """For each column of the condition, its name here."""
    joins: Sequence[JoinBlock]
    """Those between this op and the filter."""
    casts: Sequence[TableCast]
    """Likewise."""
    own_casts: Mapping[str, TableCast]
    """Those of them that make a column of the condition."""

    @property
    def reads(self) -> Collection[str]:
        return self.sources.values()

    @cached_property
    def _is_safe(self) -> bool:
        return not any(join.repeats_rows for join in self.joins) and all(cast.result for cast in self.casts)

    def apply(self, batch: Batch, work: Work) -> Batch:
        if not self._is_safe:
            return batch
        columns = {name: self._column(batch, name) for name in self.sources}
        _, keep = evaluate(self.condition, batch.with_columns(columns), work)
        return discard(batch, batch.filter(keep), work)

    def _column(self, batch: Batch, name: str) -> LazyColumn:
        column = batch.columns[self.sources[name]]
        if not (cast := self.own_casts.get(name)):
            return column
        assert column.lookup and cast.result
        return column.lookup._replace(name=cast.result).column()
