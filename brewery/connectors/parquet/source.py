"""The Parquet source."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING

from brewery.connectors.base import Brew
from brewery.connectors.evolution import wider_type
from brewery.connectors.files.columns import UNION_HINT, SourceColumns
from brewery.connectors.files.readers import FileReader
from brewery.connectors.parquet.fields import STORE, Field
from brewery.connectors.parquet.file import ColumnScan, ParquetFile
from brewery.connectors.parquet.file_schema import may_need_widening
from brewery.connectors.parquet.new_schema import NARROW_TYPES, writable
from brewery.connectors.parquet.pieces import SAMPLE_ROWS, FirstTexts, FoundTexts, ParquetRows, WideColumns, WideValues
from brewery.connectors.partitions.source import FolderSource
from brewery.errors import DataError, Place
from brewery.piece import BATCH_BYTES, read_message
from brewery.schema import STR, Column, Sample, Type, common_type, title
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool

if TYPE_CHECKING:
    from brewery.expr.functions.logic import Comparison


_SAMPLE_BYTES = 256 << 10


class ParquetSource(FolderSource):
    """Types come from the file. Only the columns that the job uses are read."""

    file_format = "Parquet"

    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader:
        spool = cleanup.enter_context(Spool())
        files = [ParquetFile(each.label, spool.content_of(each)) for each in inputs]
        return ParquetReader(files, unites=self.extract.union_columns)


class ParquetReader(FileReader):
    rereadable = skips_rows = is_columnar = True

    def __init__(self, files: Sequence[ParquetFile], *, unites: bool) -> None:
        self._files, self._unites = files, unites
        columns = SourceColumns(unites=unites)
        for file in files:
            file.rename(columns.add([field.name for field in file.fields], Place(file.label)))
        self._scans: Sequence[ColumnScan] = ()
        self.size_bytes = sum(file.weight for file in files)  # Plans budget memory by this, so it is the decoded size.

    def infer_schema(self, brew: Brew) -> None:
        if searches := list(self._searches()):
            wide = {name for scan in brew(searches) for name in read_message(WideColumns, scan.findings).names}
            for file in self._files:
                file.widen(wide)
        found: dict[str, dict[Field, str]] = {}
        for file in self._files:
            for field in file.fields:
                found.setdefault(field.name, {}).setdefault(field, file.label)
        self.schema = {name: self._column(name, fields, brew) for name, fields in found.items()}

    def restrict(self, names: Collection[str], comparisons: Sequence[Comparison]) -> None:
        types = {name: column.type for name, column in self.schema.items() if name in names}
        self._scans = [
            ColumnScan(file, types, comparisons, is_filtered=file.label in self.filtered_labels) for file in self._files
        ]
        self.size_bytes = sum(scan.weight for scan in self._scans)

    def pieces(self, chunk_bytes: int) -> Iterator[ParquetRows]:
        if not self._scans:
            self.restrict(self.schema, ())
        for scan in self._scans:
            yield from scan.pieces(chunk_bytes)

    def _column(self, name: str, labels: dict[Field, str], brew: Brew) -> Column:
        """`labels` has the first file for each way of storing it. Where it is all missing, it may have no type."""
        first, *others = [field for field in labels if field.kind != "NULL"] or labels
        type = first.type
        for field in others:
            united = _united(type, field.type)
            if not united or not (self._unites or (field.type.kind == type.kind and common_type([type, field.type]))):
                message = f"it is {field.type} here, but {first.type} in {labels[first]}"
                hint = "Read such files as a second source, cast the column, and add them with a `union` step."
                raise DataError(message, Place(labels[field], column=title(name)), UNION_HINT if united else hint)
            type = united
        if len({field.type.kind for field in (first, *others)}) > 1 or (type == STR and first.type != STR):
            self.notes = [*self.notes, f"column {title(name)!r} has several types in the files, and is read as {type}"]
        column = Column(type, Sample(cache(partial(first_texts, self._files, name, brew))) if type == STR else None)
        if any(writable(field) != writable(first) for field in others):
            return column
        for width, narrow in NARROW_TYPES.items():
            if (narrow.kind, narrow.bits) == (first.kind, first.bits):
                column = column.stored_as("polars", width)
        return column.stored_as(STORE, first.pack())

    def _searches(self) -> Iterator[WideValues]:
        for file in self._files:
            if types := {
                field.name: field.type for field in file.fields if any(map(may_need_widening, field.leaves()))
            }:
                yield from (WideValues(**vars(piece)) for piece in ColumnScan(file, types).pieces(BATCH_BYTES))


def _united(one: Type, other: Type) -> Type | None:
    """The type that holds the values of both. That is text for single values that have nothing else in common."""
    if common := common_type([one, other]) or wider_type(one, other) or wider_type(other, one):
        return common
    return None if one.is_nested or other.is_nested else STR


def first_texts(files: Iterable[ParquetFile], name: str, brew: Brew) -> list[str]:
    """The sample of a text column. A brewer decodes it, since Polars would take the coordinator long to import."""
    files = (file for file in files if any(field.name == name for field in file.fields))
    pieces = (piece for file in files for piece in ColumnScan(file, {name: STR}).pieces(_SAMPLE_BYTES))
    scans = (scan for piece in pieces for scan in list(brew([FirstTexts(**vars(piece))])))
    values = (value for scan in scans for value in read_message(FoundTexts, scan.findings).values)
    return list(filter(None, islice(values, SAMPLE_ROWS)))
