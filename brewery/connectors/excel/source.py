"""The Excel source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain, islice
from typing import Any

from pydantic import Field

from brewery.connectors.excel.pieces import SheetRows
from brewery.connectors.excel.table import SheetTable, find_table
from brewery.connectors.excel.values import BadSheet, settle_type, text_of
from brewery.connectors.excel.workbook import MAX_CELLS, read_sheet, require_small, too_many_cells
from brewery.connectors.files.source import FileConnection, FileExtract, FileReader, FileSource, require_same_columns
from brewery.declarations.model import Names
from brewery.piece import Piece, Segment, read
from brewery.schema import STR, Column, Sample, title
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool

_BYTES_PER_CELL = 16
_SAMPLE_VALUES = 5000


class ExcelConnection(FileConnection):
    skip_rows: int | None = Field(
        None, ge=0, description="The rows above the header. Any value, even 0, ends the search for a title."
    )
    header: bool = Field(True, description="Whether the first row names the columns. If not, they are `column_1`, …")
    null_values: Names = Field([], description="Text or errors that count as missing, such as `#N/A`.")


class ExcelExtract(FileExtract):
    sheet: str | None = Field(None, description="The sheet's name. It is needed if several visible sheets have data.")


class ExcelSource(FileSource):
    """One sheet of an .xlsx workbook. Values keep their types, and formulas give their saved results."""

    connection: ExcelConnection = Field(default_factory=ExcelConnection.model_construct)
    extract: ExcelExtract

    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader:
        spool, options = cleanup.enter_context(Spool()), self.connection
        tables = []
        for each in inputs:
            content = spool.content_of(each)
            require_small(content.size, each.label)
            rows = read_sheet(bytes(read([content])), each.label, self.extract.sheet)
            tables.append(find_table(rows, each.label, options.skip_rows, options.header, options.null_values))
            if sum(len(table.columns) * len(table.is_filled) for table in tables) > MAX_CELLS:
                raise too_many_cells(each.label)
        return ExcelReader(tables)


class ExcelReader(FileReader):
    def __init__(self, tables: Sequence[SheetTable]) -> None:
        self._tables = tables
        for table in tables[1:]:
            require_same_columns(table.label, list(table.columns), tables[0].label, list(tables[0].columns))
        notes = [table.note for table in tables if table.note]
        schema = {}
        for name in tables[0].columns:
            type, mixture = settle_type(list(self._values(name)))
            schema[name] = Column(type, Sample(cache(partial(self._sample, name)), None) if type == STR else None, True)
            if mixture:
                notes.append(f"column {title(name)!r} holds {mixture}, so it is read as text")
        self.schema, self.notes = schema, notes
        self._row_bytes = _BYTES_PER_CELL * len(schema)
        self.size_bytes = self._row_bytes * sum(len(table.is_filled) for table in tables)

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        count = max(chunk_bytes // self._row_bytes, 1)
        for table in self._tables:
            for start in range(0, len(table.is_filled), count):
                is_filled = table.is_filled[start : start + count]
                yield SheetRows(
                    segments=[Segment(table.label, table.first_row + start, "row")],
                    size_bytes=self._row_bytes * len(is_filled),
                    types={name: column.type for name, column in self.schema.items()},
                    columns={name: cells[start : start + count] for name, cells in table.columns.items()},
                    is_filled=is_filled,
                )

    def _values(self, name: str) -> Iterator[Any]:
        return chain.from_iterable(table.columns[name] for table in self._tables)

    def _sample(self, name: str) -> list[str]:
        values = (value for value in self._values(name) if value is not None and not isinstance(value, BadSheet))
        return list(map(text_of, islice(values, _SAMPLE_VALUES)))
