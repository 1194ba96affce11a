"""The op that shows a batch's first rows."""

from __future__ import annotations

from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import casts

SHOWN_CHARACTERS = 200


@record
class Peek(Op):
    rows: int

    def apply(self, batch: Batch, work: Work) -> Batch:
        head = batch.slice(0, self.rows)
        columns = [
            casts.to_text(head[name], column.type).str.head(SHOWN_CHARACTERS) for name, column in head.columns.items()
        ]
        work.emit(b"", head.height, list(zip(*(texts.to_list() for texts in columns), strict=True)))
        return batch
