"""Ops that choose and add columns."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from brewery.errors import DataError
from brewery.lazy import pl
from brewery.ops.base import ColumnOp, Op
from brewery.ops.batch import Batch
from brewery.ops.series import repeated
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import INT, Type, casts

if TYPE_CHECKING:
    from brewery.ops.shuffle.blocks import Block


@record
class Projection(Op):
    replays = True
    sources: Mapping[str, str]
    """Maps each column of the result to the input column that it is taken from."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.with_columns({name: batch.columns[source] for name, source in self.sources.items()})


def columns_used_by(ops: Sequence[Op]) -> Collection[str] | None:
    """The columns of its input that a pipeline may need. None stands for all."""
    used: set[str] | None = None
    for op in reversed(ops):
        if isinstance(op, Projection):
            used = {source for name, source in op.sources.items() if used is None or name in used}
        elif used is None or (reads := op.reads) is None:
            used = None
        else:
            used.update(reads)
    return used


@record
class AddConstant(Op):
    can_fail = False
    keeps_rows = True
    replays = True
    name: str
    type: Type
    value: Any = None

    @property
    def reads(self) -> Collection[str]:
        return ()

    def apply(self, batch: Batch, work: Work) -> Batch:
        def repeat() -> pl.Series:
            return repeated(self.value, batch.height, self.type.dtype)

        return batch.with_values(self.name, repeat, self.type)


@record
class NarrowTotal(ColumnOp):
    """Give the sum of a whole column its type. No one row is to blame if it overflows, so that stops the run."""

    can_fail = True
    type: Type

    def apply(self, batch: Batch, work: Work) -> Batch:
        values, bad = casts.convert(batch[self.name], batch.columns[self.name].type, self.type)
        if bad is not None:
            message = "integer overflow: the sum does not fit in 64 bits"
            message = message if self.type == INT else f"overflow: the total does not fit in {self.type}"
            raise DataError(message, hint="Cast the column to float.")
        return batch.with_values(self.name, values, self.type)


@record
class Broadcast(Op):
    """Give every row the columns of a table of one row."""

    replays = True
    row: Block

    def apply(self, batch: Batch, work: Work) -> Batch:
        for name, column in self.row.batch.columns.items():
            batch = batch.with_values(name, self.row.batch[name].new_from_index(0, batch.height), column.type)
        return batch
