"""Reads one snapshot of a table. Its files never change, so later commits do not disturb the run."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING

from brewery.connectors.base import Brew, Reader
from brewery.connectors.delta.log import DataFile, DeltaLog, DeltaSnapshot
from brewery.connectors.delta.pieces import DeltaRows, TableColumn
from brewery.connectors.parquet.file import ColumnScan, ParquetFile
from brewery.connectors.parquet.pieces import SAMPLE_ROWS, SkippedRows
from brewery.connectors.parquet.source import first_texts
from brewery.connectors.partitions.source import fails
from brewery.connectors.sql.stored import WIDTHS
from brewery.errors import DataError, Place
from brewery.piece import Extent, File, Piece
from brewery.schema import STR, Column, Sample, find_column
from brewery.storage.failures import trying_to

if TYPE_CHECKING:
    from brewery.expr.functions.logic import Comparison


class DeltaReader(Reader):
    rereadable = skips_rows = True

    def __init__(self, log: DeltaLog, snapshot: DeltaSnapshot) -> None:
        self._log, self._layout = log, snapshot.layout
        self._files = log.files(snapshot)
        self._open = cache(self._opened)
        self._names: Collection[str] = self._layout.columns
        self._comparisons: Sequence[Comparison] = ()

    def infer_schema(self, brew: Brew) -> None:
        schema = {}
        for name, (type, _, width, _) in self._layout.columns.items():
            column = Column(type, Sample(cache(partial(self._sample, name, brew))) if type == STR else None)
            schema[name] = column.stored_as(WIDTHS, width) if width else column
        self.schema = schema

    def restrict(self, names: Collection[str], comparisons: Sequence[Comparison]) -> None:
        self._names, self._comparisons = names, comparisons
        vars(self).pop("size_bytes", None)

    @cached_property
    def size_bytes(self) -> int:  # type: ignore[override]
        return sum(self._scan(file)[0].weight for file in self._files if not self._is_filtered(file))

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        for file in self._files:
            if self._is_filtered(file):
                yield SkippedRows(parts=[], rows=file.rows or 0, column_groups=[], types={})
                continue
            scan, columns = self._scan(file)
            for piece in scan.pieces(chunk_bytes):
                yield piece if isinstance(piece, SkippedRows) else DeltaRows(**vars(piece), table_columns=columns)

    def _is_filtered(self, file: DataFile) -> bool:
        """Such a file is not even opened, if the log tells how many rows to count for it."""
        own = (each for each in self._comparisons if each.column in file.partition)
        return file.rows is not None and any(fails(file.partition[each.column], each) for each in own)

    def _scan(self, file: DataFile) -> tuple[ColumnScan, Mapping[str, TableColumn]]:
        opened = self._open(file.name, file.size)
        stored = {field.name: field.type for field in opened.fields}
        columns = {
            name: TableColumn(column.type, None, file.partition.get(name))
            if name in self._layout.partition_by
            else TableColumn(column.type, find_column(name, stored))
            for name, column in self._layout.columns.items()
            if name in self._names
        }
        types = {name: stored[name] for _, name, _ in columns.values() if name is not None}
        alike = {name for name, column in columns.items() if types.get(name) == column.type}
        return ColumnScan(opened, types, [each for each in self._comparisons if each.column in alike]), columns

    def _opened(self, name: str, size: int) -> ParquetFile:
        store, path, label = self._log.store, self._log.path(name), f"{self._log.label}/{name}"
        with trying_to("read", label):
            version = store.version(path)
        if not version:
            raise DataError("the table's log names this file, but it is gone", Place(label))
        opened = ParquetFile(label, Extent(File(store, path, size, version), 0, size))
        opened.widen([field.name for field in opened.fields])  # Spark's INT96 times may lie beyond the year 2262.
        return opened

    def _sample(self, name: str, brew: Brew) -> list[str]:
        if name in self._layout.partition_by:
            return list(islice(filter(None, (file.partition.get(name) for file in self._files)), SAMPLE_ROWS))
        files = (self._open(file.name, file.size) for file in self._files)
        having = (file for file in files if (name, STR) in ((field.name, field.type) for field in file.fields))
        return first_texts(having, name, brew)
