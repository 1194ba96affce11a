"""The op that shows a batch's first rows."""

from __future__ import annotations

import json

from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Emitted, Work
from brewery.record import record
from brewery.schema import casts

SHOWN_CHARACTERS = 200
"""A longer value is cut to this many, and gets an ellipsis."""


@record
class Peek(Op):
    rows: int

    def apply(self, batch: Batch, work: Work) -> Batch:
        head = batch.slice(0, self.rows)
        columns = [
            casts.to_text(head[name], column.type).str.head(SHOWN_CHARACTERS + 1)
            for name, column in head.columns.items()
        ]
        work.emit(json.dumps(list(zip(*(texts.to_list() for texts in columns), strict=True))).encode(), head.height)
        return batch

    @staticmethod
    def read(emitted: Emitted) -> list[list[str | None]]:
        rows: list[list[str | None]] = json.loads(bytes(emitted.data))
        return [[value and _marked_if_cut(value) for value in row] for row in rows]


def _marked_if_cut(value: str) -> str:
    return value if len(value) <= SHOWN_CHARACTERS else value[:SHOWN_CHARACTERS] + "…"
