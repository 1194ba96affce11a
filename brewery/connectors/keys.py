"""The op that tells the coordinator which keys an upsert's rows have."""

from __future__ import annotations

import io
from collections.abc import Collection, Mapping, Sequence

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Emitted, Work
from brewery.record import record
from brewery.schema import casts

ORIGIN = "origin"


@record
class ReportKeys(Op):
    """Emits a frame of each row's origin, and of its key in the columns `0`, `1`, and so on.

    Keys that a store might take for equal are given the same text, such as `07` and `7.0`, or `a` and `A`.
    """

    keeps_rows = True
    key: Sequence[str]
    filled: Sequence[str] | None = None
    """Only the rows that have a value in one of these columns."""
    marked: Mapping[str, str | None] | None = None
    """More columns of the frame. Each says whether the row has a value in this column, if there is such a one."""

    @property
    def reads(self) -> Collection[str]:
        return (*self.key, *(self.filled or ()), *filter(None, (self.marked or {}).values()))

    def apply(self, batch: Batch, work: Work) -> Batch:
        texts = (casts.to_text(batch[name], batch.columns[name].type) for name in self.key)
        frame = pl.DataFrame({str(number): _loose(text) for number, text in enumerate(texts)})
        frame = frame.with_columns(pl.lit(batch.origins and batch.origins.values(), pl.Int64).alias(ORIGIN))
        marks = (self.marked or {}).items()
        frame = frame.with_columns(
            pl.lit(batch[name].is_not_null() if name else False).alias(mark) for mark, name in marks
        )
        if self.filled is not None:
            frame = frame.filter(pl.any_horizontal(False, *(batch[name].is_not_null() for name in self.filled)))
        frame.write_ipc(data := io.BytesIO())
        work.emit(data.getvalue(), frame.height)
        return batch

    @staticmethod
    def read(emitted: Emitted) -> pl.DataFrame:
        return pl.read_ipc(io.BytesIO(emitted.data))


def _loose(text: pl.Series) -> pl.Series:
    text = text.fill_null("").str.strip_chars().str.to_lowercase()
    return text.str.replace(r"^\+?(-?)0*(\d+)(?:(\.\d*[1-9])0*|\.0*)?$", "${1}${2}${3}")
