"""How brewers add the columns that the folders of a file stand for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import pick, repeated
from brewery.ops.work import Work
from brewery.piece import Piece, ScanResult
from brewery.record import keyword_record
from brewery.schema import Type


@keyword_record
class PartitionedRows(Piece):
    """The piece of a file format, whose parts it holds in its place."""

    rows: Piece
    columns: Mapping[str, tuple[Type, Sequence[object]]]
    """Each column's type, and its value in each segment."""

    def batches(self, work: Work) -> Iterator[Batch]:
        for batch in self.rows.with_parts(self.parts).batches(work):
            starts = list(accumulate(work.scan.lines[:-1], initial=work.origin))
            added = {
                name: LazyColumn(type, partial(_spread, values, type, batch, starts))
                for name, (type, values) in self.columns.items()
            }
            yield batch.with_columns({**batch.columns, **added})

    def mend(self, previous: ScanResult, scan: ScanResult) -> Piece | None:
        mended = self.rows.with_parts(self.parts).mend(previous, scan)
        return mended and replace(self, parts=mended.parts, rows=mended.with_parts(()))

    def describe(self) -> str:
        return self.rows.describe()


def _spread(values: Sequence[object], type: Type, batch: Batch, starts: Sequence[int]) -> pl.Series:
    """Small files share a batch. A row's origin then tells its file, since each file's origins begin at its `start`."""
    if len(set(values)) == 1:
        return repeated(values[0], batch.height, type.dtype)
    assert batch.origins
    segments = pl.Series(starts).search_sorted(batch.origins.values(), side="right") - 1
    return pick(pl.Series(values, dtype=type.dtype), segments)
