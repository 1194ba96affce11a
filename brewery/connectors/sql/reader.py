"""Streams the rows of a query, in the form in which the database sends them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

from brewery.connectors.base import Reader
from brewery.connectors.sql.database import Database
from brewery.connectors.sql.pieces import SqlPiece
from brewery.connectors.sql.statements import Statement
from brewery.piece import BATCH_BYTES, Piece, Segment, size_of
from brewery.schema import STR, Sample, distinct_names

SAMPLE_BYTES = 256 << 10


class SqlReader(Reader):
    def __init__(self, database: Database, query: Statement, table: str | None, label: str) -> None:
        self._database = database
        self._label = label
        with database.reporting(label):
            self._selection = database.select(query, table)
        self.notes = [f"{label}: {note}" for note in self._selection.notes]
        columns = dict(zip(distinct_names(self._selection.names), self._selection.columns, strict=True))
        self._types = {name: column.type for name, column in columns.items()}
        self.schema = {
            name: column._replace(sample=Sample(partial(self._sample, index))) if column.type == STR else column
            for index, (name, column) in enumerate(columns.items())
        }

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        piece = self._first
        while piece:
            yield piece
            piece = self._fetch(min(chunk_bytes, BATCH_BYTES))

    def verify(self) -> None:
        # All reading is over, and a lock kept any longer would hold up this job's own load.
        self.close()

    def close(self) -> None:
        self._database.close()

    @cached_property
    def _first(self) -> SqlPiece | None:
        """The first piece is also the sample, so its size must not depend on the chunk size."""
        return self._fetch(SAMPLE_BYTES, first_row=1)

    def _sample(self, index: int) -> list[str]:
        return self._samples.get(index, [])

    @cached_property
    def _samples(self) -> dict[int, list[str]]:
        """All columns are sampled at once, since finding one column's values means reading whole rows."""
        indexes = [index for index, type in enumerate(self._types.values()) if type == STR]
        return dict(zip(indexes, self._first.samples(indexes), strict=True)) if self._first else {}

    def _fetch(self, size_bytes: int, first_row: int | None = None) -> SqlPiece | None:
        with self._database.reporting(self._label):
            piece = self._selection.fetch(size_bytes)
        segments = [Segment(self._label, first_row, "row")]
        return piece and replace(piece, columns=self._types, segments=segments, size_bytes=size_of(piece.parts[0]))
