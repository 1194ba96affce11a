"""Pieces that add columns to the rows of a file format."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, Self

from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import pick, repeated
from brewery.ops.work import Work
from brewery.piece import Piece, ScanResult
from brewery.record import keyword_record
from brewery.schema import INT, STR, Type

FILE, LINE = "_file", "_line"


class RecordOrigin(NamedTuple):
    """Where a record came from that is read again, as part of a file of such records."""

    first_line: int
    """In that file."""
    file: str
    line: int


@keyword_record
class WrappedRows(Piece):
    """The piece of a file format, whose parts it holds in its place."""

    rows: Piece

    @classmethod
    def around(cls, piece: Piece, **fields: Any) -> Self:
        rows = piece.with_parts(())
        return cls(parts=piece.parts, segments=piece.segments, size_bytes=piece.size_bytes, rows=rows, **fields)

    def batches(self, work: Work) -> Iterator[Batch]:
        return self.rows.with_parts(self.parts).batches(work)

    def mend(self, previous: ScanResult, scan: ScanResult) -> Piece | None:
        mended = self.rows.with_parts(self.parts).mend(previous, scan)
        return mended and replace(self, parts=mended.parts, rows=mended.with_parts(()))

    def describe(self) -> str:
        return self.rows.describe()


@keyword_record
class UnitedRows(WrappedRows):
    """Gives the rows these columns, in this order. One that their file lacks is missing."""

    types: Mapping[str, Type]

    def batches(self, work: Work) -> Iterator[Batch]:
        for batch in WrappedRows.batches(self, work):
            yield batch.with_columns(
                {
                    name: batch.columns.get(name) or LazyColumn(type, partial(repeated, None, batch.height, type.dtype))
                    for name, type in self.types.items()
                }
            )


@keyword_record
class OriginRows(WrappedRows):
    """Adds `_file` and `_line`, if they are among `names`."""

    names: Collection[str]
    first_lines: Sequence[int]
    """For each segment."""
    records: Sequence[RecordOrigin]

    def batches(self, work: Work) -> Iterator[Batch]:
        for batch in WrappedRows.batches(self, work):
            starts = list(accumulate(work.scan.lines[:-1], initial=work.origin))
            added = {
                name: LazyColumn(STR if name == FILE else INT, partial(self._column, name, batch, starts))
                for name in self.names
            }
            yield batch.with_columns({**batch.columns, **added})

    def _column(self, name: str, batch: Batch, starts: Sequence[int]) -> pl.Series:
        assert batch.origins
        origins = batch.origins.values()
        files, places = [each.label for each in self.segments], _last_reached(starts, origins)
        lines = origins + pick(pl.Series([a - b for a, b in zip(self.first_lines, starts, strict=False)]), places)
        if self.records:
            first_lines, own_files, own_lines = zip(*self.records, strict=True)
            files, places = list(own_files), _last_reached(first_lines, lines)
            lines = pick(pl.Series(own_lines), places)
        if name == LINE:
            return lines
        return pick(pl.Series([each.encode(errors="backslashreplace").decode() for each in files]), places)


def _last_reached(starts: Sequence[int], values: pl.Series) -> pl.Series:
    return pl.Series(starts).search_sorted(values, side="right") - 1
