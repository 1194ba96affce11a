"""The Parquet source."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING

from brewery.connectors.base import Brew
from brewery.connectors.files.source import FileReader, FileSource, require_same_columns
from brewery.connectors.parquet.file import ParquetFile
from brewery.connectors.parquet.pieces import (
    SAMPLE_ROWS,
    FarColumns,
    FarTimestamps,
    FirstTexts,
    FoundTexts,
    FoundTypes,
    ParquetRows,
)
from brewery.errors import DataError, Place
from brewery.piece import BATCH_BYTES, Part, read_message
from brewery.schema import DATETIME, STR, Column, Kind, Sample, Type, casts
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool

if TYPE_CHECKING:
    from brewery.expr.functions.logic import Comparison


_SAMPLE_BYTES = 256 << 10


class ParquetSource(FileSource):
    """Types come from the file. Only the columns that the job uses are read."""

    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader:
        spool = cleanup.enter_context(Spool())
        return ParquetReader([ParquetFile(each.label, spool.content_of(each)) for each in inputs])


class ParquetReader(FileReader):
    rereadable = skips_rows = True

    def __init__(self, files: Sequence[ParquetFile]) -> None:
        self._files = self._scanned = files
        self.size_bytes = sum(file.weight for file in files)  # Plans budget memory by this, so it is the decoded size.

    def infer_schema(self, brew: Brew) -> None:
        if any(file.int96_columns for file in self._files):
            far = {name for scan in brew(self._searches()) for name in read_message(FarColumns, scan.findings).names}
            for file in self._files:
                file.expect_far_timestamps(far)
        unlike: dict[Part, ParquetFile] = {}
        for file in self._files:
            unlike.setdefault(file.schema_only.parts[0], file)
        scans = zip(unlike.values(), brew(file.schema_only for file in unlike.values()), strict=True)
        found = {file: read_message(FoundTypes, scan.findings) for file, scan in scans}
        first = self._files[0]
        for file, types in found.items():
            require_same_columns(file.label, types.by_column, first.label, found[first].by_column)
        self._types = {name: _common_type(name, found) for name in found[first].by_column}
        self.schema = {
            name: Column(type, Sample(cache(partial(self._first_values, name, brew))) if type == STR else None)
            for name, type in self._types.items()
        }

    def restrict(self, names: Collection[str], comparisons: Sequence[Comparison]) -> None:
        self._types = {name: type for name, type in self._types.items() if name in names}
        self._scanned = [file.restricted(names, comparisons) for file in self._files]
        self.size_bytes = sum(file.weight for file in self._scanned)

    def pieces(self, chunk_bytes: int) -> Iterator[ParquetRows]:
        for file in self._scanned:
            yield from file.pieces(chunk_bytes, self._types)

    def _searches(self) -> Iterator[FarTimestamps]:
        """INT96 holds any year to the nanosecond, and no type here does, so only the values can settle the unit."""
        for file in self._files:
            if types := dict.fromkeys(file.int96_columns, DATETIME):
                yield from (FarTimestamps(**vars(each)) for each in file.restricted(types).pieces(BATCH_BYTES, types))

    def _first_values(self, name: str, brew: Brew) -> list[str]:
        """A brewer decodes them, since Polars would take the coordinator long to import."""
        pieces = (piece for file in self._files for piece in file.restricted([name]).pieces(_SAMPLE_BYTES, {}))
        scans = (scan for piece in pieces for scan in list(brew([FirstTexts(**vars(piece))])))
        values = (value for scan in scans for value in read_message(FoundTexts, scan.findings).values)
        return list(filter(None, islice(values, SAMPLE_ROWS)))


def _type_in(file: ParquetFile, name: str, kind: Kind, offset_min: int | None) -> Type:
    """A foreign type cannot travel in a message, so the coordinator loads Polars to find it."""
    return found if (found := Type(kind, offset_min)).is_basic else casts.type_of(file.dtypes[name])


def _common_type(name: str, found: Mapping[ParquetFile, FoundTypes]) -> Type:
    """A file in which the column is all missing may not have given it a type."""
    typed = [
        (_type_in(file, name, *kind), file.label) for file, types in found.items() if (kind := types.by_column[name])
    ]
    for type, label in typed:
        if type != typed[0][0]:
            hint = "Read such files as a second source, cast the column, and add them with a `union` step."
            raise DataError(f"it is {type} here, but {typed[0][0]} in {typed[0][1]}", Place(label, column=name), hint)
    return typed[0][0] if typed else STR
