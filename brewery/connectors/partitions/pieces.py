"""How brewers add the columns that the folders of a file stand for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate

from brewery.connectors.files.pieces import WrappedRows
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import pick, repeated
from brewery.ops.work import Work
from brewery.record import keyword_record
from brewery.schema import Type


@keyword_record
class PartitionedRows(WrappedRows):
    columns: Mapping[str, tuple[Type, Sequence[object]]]
    """Each column's type, and its value in each segment."""

    def batches(self, work: Work) -> Iterator[Batch]:
        for batch in WrappedRows.batches(self, work):
            starts = list(accumulate(work.scan.lines[:-1], initial=work.origin))
            added = {
                name: LazyColumn(type, partial(_spread, values, type, batch, starts))
                for name, (type, values) in self.columns.items()
            }
            yield batch.with_columns({**batch.columns, **added})


def _spread(values: Sequence[object], type: Type, batch: Batch, starts: Sequence[int]) -> pl.Series:
    """Small files share a batch. A row's origin then tells its file, since each file's origins begin at its `start`."""
    if len(set(values)) == 1:
        return repeated(values[0], batch.height, type.dtype)
    assert batch.origins
    segments = pl.Series(starts).search_sorted(batch.origins.values(), side="right") - 1
    return pick(pl.Series(values, dtype=type.dtype), segments)
