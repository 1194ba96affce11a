"""The Excel source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial

from pydantic import Field

from brewery.connectors.excel.pieces import SheetRows
from brewery.connectors.excel.table import SheetTable, before_row, find_table, from_row
from brewery.connectors.excel.values import BAD_KINDS, converted, settle_type
from brewery.connectors.excel.workbook import MAX_CELLS, read_sheet, require_small, too_many_cells
from brewery.connectors.files.columns import SourceColumns
from brewery.connectors.files.readers import FileReader
from brewery.connectors.files.source import FileExtract, FileSource, TableConnection
from brewery.declarations.model import Names
from brewery.errors import Place
from brewery.lazy import pl
from brewery.piece import Piece, Segment, read
from brewery.schema import STR, Column, Sample, mix, title
from brewery.schema.notations import marks_of
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool

_BYTES_PER_CELL = 16
_SAMPLE_VALUES = 5000


class ExcelConnection(TableConnection):
    null_values: Names = Field([], description="Values or errors that count as missing, such as `#N/A`.")


class ExcelExtract(FileExtract):
    sheet: str | None = Field(None, description="The sheet's name. It is needed if several visible sheets have data.")


class ExcelSource(FileSource):
    """One sheet of an .xlsx workbook. Values keep their types, and formulas give their saved results."""

    connection: ExcelConnection = Field(default_factory=ExcelConnection.model_construct)
    extract: ExcelExtract

    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader:
        spool, options = cleanup.enter_context(Spool()), self.connection
        columns = SourceColumns(unites=self.extract.union_columns, guesses_headers=options.margins.guesses_header)
        tables = []
        for each in inputs:
            content = spool.content_of(each)
            require_small(content.size, each.label)
            sheet = read_sheet(bytes(read([content])), each.label, self.extract.sheet)
            table = find_table(sheet, each.label, options.margins, options.null_values)
            names = columns.add(table.columns, Place(table.label))
            tables.append(table._replace(columns=dict(zip(names, table.columns.values(), strict=True))))
            if sum(len(table.columns) * len(table.rows) for table in tables) > MAX_CELLS:
                raise too_many_cells(each.label)
        return ExcelReader(tables, options)


class ExcelReader(FileReader):
    def __init__(self, tables: Sequence[SheetTable], options: TableConnection) -> None:
        self._options = options
        self._decimals: dict[str, str] = {}
        self._tables = tables
        notes = [f"{table.label}: {note}" for table in tables for note in table.notes]
        kinds: dict[str, set[str]] = {name: set() for table in tables for name in table.columns}
        for table in tables:
            found = dict(table.cells.group_by("column").agg(pl.col("kind").unique()).rows())
            for name, column in table.columns.items():
                kinds[name].update(found.get(column, ()))
        schema = {}
        for name in kinds:
            type, mixture = settle_type(kinds[name])
            schema[name] = Column(type, self._sample(name, kinds[name]) if type == STR else None, True)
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
                cells = before_row(from_row(table.cells, rows.start), rows.stop)
                yield SheetRows(
                    parts=[cells.write_ipc(None).getvalue()],
                    segments=[Segment(table.label, rows.start, "row")],
                    size_bytes=self._row_bytes * len(rows),
                    types={name: column.type for name, column in self.schema.items() if name in table.columns},
                    columns=table.columns,
                    rows=rows,
                    skipped_above=0 if start else table.skipped_above,
                    decimals=self._decimals,
                )

    def _sample(self, name: str, kinds: set[str]) -> Sample:
        """A typed cell among text becomes text too, and a cast must read it back as it was.

        So a number is written with the decimal mark of the text around it, as Excel itself shows it, and has no say in
        what that mark is. A date is written in ISO form, and is sampled apart from the text.
        """
        texts = cache(partial(self._values, name, ["str"]))
        sample = Sample(texts, self._options.decimal_mark, self._options.thousands)
        typed = sorted(kinds - {"str", *BAD_KINDS})
        if "float" in kinds:
            marks = [pair for pair in map(marks_of, texts()) if any(pair)]
            votes = Counter(decimal or {".": ",", ",": "."}.get(group) for decimal, group in marks if decimal != group)
            if not marks:
                sample = sample._replace(decimal=sample.decimal or ".")
            self._decimals[name] = sample.decimal or ("," if votes[","] > votes["."] else ".")
        if not typed:
            return sample
        own = cache(partial(self._values, name, typed))
        if {"date", "datetime"} & kinds and texts():
            return mix([sample._replace(origin=0), sample._replace(values=own, origin=1)])
        has_fractions = "float" in kinds and not sample.decimal
        return sample if has_fractions else sample._replace(values=lambda: texts() + own())

    def _values(self, name: str, kinds: list[str]) -> list[str]:
        is_wanted = pl.col("kind").is_in(kinds)
        tables = (table for table in self._tables if name in table.columns)
        cells = pl.concat(table.cells.filter(is_wanted, column=table.columns[name]) for table in tables)
        return converted(cells.head(_SAMPLE_VALUES), STR, self._decimals.get(name, ".")).to_list()
