"""How brewers add the columns that the folders of a file stand for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate

from brewery.connectors.files.pieces import WrappedRows
from brewery.errors import DataError, Place, shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import pick, repeated
from brewery.ops.work import Work
from brewery.record import keyword_record
from brewery.schema import STR, Type, casts


@keyword_record
class PartitionedRows(WrappedRows):
    columns: Mapping[str, tuple[Type, Sequence[object]]]
    """Each column's type, and its value in each segment."""
    fillers: Mapping[str, tuple[Type, Sequence[str | None]]]
    """The same for columns that some files have, with the text that stands in for a missing value."""

    def batches(self, work: Work) -> Iterator[Batch]:
        for batch in WrappedRows.batches(self, work):
            starts = list(accumulate(work.scan.lines[:-1], initial=work.origin))
            added = {
                name: LazyColumn(type, partial(_spread, values, type, batch, starts))
                for name, (type, values) in self.columns.items()
            }
            for name, (type, texts) in self.fillers.items():
                added[name] = LazyColumn(type, partial(_filled, name, texts, type, batch, starts))
            yield batch.with_columns({**batch.columns, **added})


def _filled(name: str, texts: Sequence[str | None], type: Type, batch: Batch, starts: Sequence[int]) -> pl.Series:
    stored = batch[name] if name in batch.columns else repeated(None, batch.height, type.dtype)
    needed = _spread(texts, STR, batch, starts).set(stored.is_not_null(), None)
    values, bad = casts.convert(needed, STR, type)
    if bad is not None and bad.any():
        message = f"a folder has the value {shorten(needed.filter(bad)[0])}, but other files hold the type {type}"
        raise DataError(message, Place(column=name), "Rename the folder, or read its files separately.")
    return stored.fill_null(values)


def _spread(values: Sequence[object], type: Type, batch: Batch, starts: Sequence[int]) -> pl.Series:
    """Small files share a batch. A row's origin then tells its file, since each file's origins begin at its `start`."""
    if len(set(values)) == 1:
        return repeated(values[0], batch.height, type.dtype)
    assert batch.origins
    segments = pl.Series(starts).search_sorted(batch.origins.values(), side="right") - 1
    return pick(pl.Series(values, dtype=type.dtype), segments)
