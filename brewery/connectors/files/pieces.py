"""Pieces that add columns to the rows of a file format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import repeated
from brewery.ops.work import Work
from brewery.piece import Piece, ScanResult
from brewery.record import keyword_record
from brewery.schema import Type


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
