"""The Excel source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial

from pydantic import Field

from brewery.connectors.excel.pieces import SheetRows
from brewery.connectors.excel.table import SheetTable, find_table, from_row
from brewery.connectors.excel.values import BAD_KINDS, converted, settle_type
from brewery.connectors.excel.workbook import MAX_CELLS, read_sheet, require_small, too_many_cells
from brewery.connectors.files.source import FileConnection, FileExtract, FileReader, FileSource, require_same_columns
from brewery.declarations.model import Names
from brewery.lazy import pl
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
            cells = read_sheet(bytes(read([content])), each.label, self.extract.sheet)
            tables.append(find_table(cells, each.label, options.skip_rows, options.header, options.null_values))
            if sum(len(table.columns) * len(table.rows) for table in tables) > MAX_CELLS:
                raise too_many_cells(each.label)
        return ExcelReader(tables)


class ExcelReader(FileReader):
    def __init__(self, tables: Sequence[SheetTable]) -> None:
        self._tables = tables
        for table in tables[1:]:
            require_same_columns(table.label, list(table.columns), tables[0].label, list(tables[0].columns))
        notes = [table.note for table in tables if table.note]
        kinds: dict[str, set[str]] = {name: set() for name in tables[0].columns}
        for table in tables:
            found = dict(table.cells.group_by("column").agg(pl.col("kind").unique()).rows())
            for name, column in table.columns.items():
                kinds[name].update(found.get(column, ()))
        schema = {}
        for name in tables[0].columns:
            type, mixture = settle_type(kinds[name])
            schema[name] = Column(type, Sample(cache(partial(self._sample, name)), None) if type == STR else None, True)
            if mixture:
                notes.append(f"column {title(name)!r} holds {mixture}, so it is read as text")
        self.schema, self.notes = schema, notes
        self._row_bytes = _BYTES_PER_CELL * len(schema)
        self.size_bytes = self._row_bytes * sum(len(table.rows) for table in tables)

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        count = max(chunk_bytes // self._row_bytes, 1)
        for table in self._tables:
            for start in range(0, len(table.rows), count):
                rows = table.rows[start : start + count]
                cells = from_row(table.cells, rows.start)
                cells = cells.head(cells.height - from_row(cells, rows.stop).height)
                yield SheetRows(
                    parts=[cells.write_ipc(None).getvalue()],
                    segments=[Segment(table.label, rows.start, "row")],
                    size_bytes=self._row_bytes * len(rows),
                    types={name: column.type for name, column in self.schema.items()},
                    columns=table.columns,
                    rows=rows,
                )

    def _sample(self, name: str) -> list[str]:
        is_good = ~pl.col("kind").is_in(BAD_KINDS)
        cells = pl.concat(table.cells.filter(is_good, column=table.columns[name]) for table in self._tables)
        return converted(cells.head(_SAMPLE_VALUES), STR).to_list()
