"""What the readers of file sources have in common, and the one that fills the gaps for `extract.union_columns`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from typing import TYPE_CHECKING, Any, Self

from brewery.cancellation import check
from brewery.connectors.base import AbsentColumn, Brew, Reader, SparseRecords
from brewery.connectors.files.columns import matching
from brewery.piece import Piece
from brewery.schema import STR, Column, Sample, Type

if TYPE_CHECKING:
    from brewery.expr.functions.logic import Comparison
    from brewery.storage.inputs import Input

Form = dict[str, Any]
"""How one file writes its records, as plain JSON. `part`, if set, says which of a column's samples is the file's."""
ColumnsOf = Callable[["Input", Brew], Collection[str] | None]
"""Gives the columns of one file, or None if it has no rows to lack any."""


class FileReader(Reader):
    """A reader that owns its inputs, and closes them along with whatever was needed to open them."""

    cleanup: ExitStack | None = None
    filtered_labels: Collection[str] = ()
    """The files of which the job's filter keeps no row. It is set before `restrict`, and is a hint in the same way."""

    def form_of(self, label: str) -> Form | None:
        """What its source's `RecordFormat` needs to read this file's records again; None if it cannot."""
        return None

    def borrowed(self) -> Self:
        """Return a copy for another run, which leaves the inputs open. Only a reader with `sparse_records` can."""
        reader = copy(self)
        reader.cleanup = None
        return reader

    def verify(self) -> None:
        for each in self.inputs or ():
            each.verify()

    def close(self) -> None:
        if self.cleanup:
            self.cleanup.close()


class WrappingReader(FileReader):
    """Adds columns to the rows of another reader."""

    def __init__(self, files: FileReader, notes: Sequence[str] = ()) -> None:
        self._files, self._notes = files, list(notes)
        self.inputs, self.size_bytes = files.inputs, files.size_bytes
        self.is_columnar = files.is_columnar
        self.rereadable, self.keeps_records, self.skips_rows = files.rereadable, files.keeps_records, files.skips_rows

    def form_of(self, label: str) -> Form | None:
        return self._files.form_of(label)

    def unread_columns(self) -> Collection[str]:
        return self._files.unread_columns()

    def absent_columns(self, brew: Brew) -> Iterable[AbsentColumn]:
        return self._files.absent_columns(brew)

    def sparse_records(self) -> SparseRecords | None:
        return self._files.sparse_records()

    def borrowed(self) -> Self:
        reader = super().borrowed()
        reader._files = self._files.borrowed()
        return reader

    def _catch_up(self) -> None:
        self.notes, self.size_bytes = [*self._notes, *self._files.notes], self._files.size_bytes


class UnitingReader(WrappingReader):
    """`earlier` has the columns of the files that an incremental load has read before. Its steps may name them."""

    def __init__(self, files: FileReader, earlier: Mapping[str, Type], columns_of: ColumnsOf | None = None) -> None:
        super().__init__(files)
        self._earlier, self._columns_of = earlier, columns_of

    def infer_schema(self, brew: Brew) -> None:
        self._files.infer_schema(brew)
        own = self._files.schema
        earlier = zip(matching(self._earlier, own), self._earlier.values(), strict=True)
        self.schema = {
            **{name: Column(type, Sample(list) if type == STR else None, from_cells=True) for name, type in earlier},
            **own,
        }
        self._types = {name: column.type for name, column in self.schema.items()}
        self._catch_up()

    def restrict(self, names: Collection[str], comparisons: Sequence[Comparison]) -> None:
        own = self._files.schema
        self._types = {name: column.type for name, column in self.schema.items() if name in names}
        self._files.restrict(
            [name for name in names if name in own], [each for each in comparisons if each.column in own]
        )
        self._catch_up()

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        yield from map(self._united, self._files.pieces(chunk_bytes))
        self._catch_up()

    def spread_sample(self, count: int) -> Piece | None:
        piece = self._files.spread_sample(count)
        return piece and self._united(piece)

    def unread_columns(self) -> Collection[str]:
        return set(self.schema).difference(matching(self._files.schema, self.schema))

    def absent_columns(self, brew: Brew) -> Iterator[AbsentColumn]:
        seen = set(matching(self._earlier, self._files.schema))
        for label, names in self._columns_by_file(brew):
            own = set(matching(names, self.schema))
            yield from (AbsentColumn(label, name, name in seen) for name in self.schema if name not in own)
            seen |= own

    def _columns_by_file(self, brew: Brew) -> Iterator[tuple[str, Collection[str]]]:
        inputs = self.inputs or ()
        if len(inputs) < 2 or not self._columns_of:
            yield inputs[0].label if inputs else "", self._files.schema
            return
        for each in inputs:
            check()
            if (names := self._columns_of(each, brew)) is not None:
                yield each.label, names

    def _united(self, piece: Piece) -> Piece:
        from brewery.connectors.files.pieces import UnitedRows

        return UnitedRows.around(piece, types=self._types)
