"""The Excel destination. XlsxWriter makes a workbook with the header alone, and the brewers' rows are put into it."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from pydantic import Field, field_validator

from brewery.connectors.base import Folders, Writer
from brewery.connectors.excel.encoder import MAX_CHARACTERS, TEXT_FORMAT, EncodedSheetRows, SheetEncoder, number_format
from brewery.connectors.files.outputs import Output, output_for, probe_output
from brewery.connectors.files.source import FileConnection
from brewery.connectors.files.writer import FileDestination, FileLoad, FileWriter
from brewery.errors import DataError, JobError, OutsideError, Place
from brewery.piece import BATCH_BYTES, Extent, cut, read, read_message
from brewery.schema import Schema, title
from brewery.storage.compression import content_suffix
from brewery.storage.existing import Existing
from brewery.storage.spool import Spool

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

MAX_ROWS, MAX_COLUMNS = 1_048_576, 16_384
_WIDTHS = range(8, 61)
_SHEET = "xl/worksheets/sheet1.xml"
_CREATED = datetime(2000, 1, 1)
"""Fixed, so that the same rows give the same bytes."""


class ExcelLoad(FileLoad):
    sheet: str = Field("Sheet1", description="The name of the sheet.")

    @field_validator("sheet")
    @classmethod
    def _is_allowed(cls, name: str) -> str:
        has_odd_end = name.startswith("'") or name.endswith("'")
        if not 0 < len(name) <= 31 or set(name) & set("[]:*?/\\") or has_odd_end or not name.isprintable():
            raise ValueError("a sheet's name has 1 to 31 characters, none of []:*?/\\, and no ' at either end")
        return name

    @field_validator("table")
    @classmethod
    def _is_xlsx(cls, name: str) -> str:
        if content_suffix(name) in (".xls", ".xlsm", ".xlsb", ".ods"):
            raise ValueError("only .xlsx workbooks can be written")
        return name


class ExcelDestination(FileDestination):
    """A workbook of one sheet, with typed cells, a frozen header and fitted widths."""

    file_format = "a workbook"
    connection: FileConnection = Field(default_factory=FileConnection)
    load: ExcelLoad

    def keeps_state(self, folders: Folders) -> bool:
        return False  # A workbook cannot be appended to.

    def open(self, schema: Schema, folders: Folders) -> Writer:
        self.probe(schema, folders)
        load = self.load.model_copy(update={"mode": "replace"})
        output = output_for(load, folders, self.connection)
        try:
            _require_nothing_lost(output.existing, self.load)  # Another run may have written it meanwhile.
            return ExcelWriter(output, self.load.sheet, schema)
        except BaseException:
            output.close()
            raise

    def probe(self, schema: Schema | None, folders: Folders) -> None:
        existing = probe_output(self.load, folders, self.connection)
        _require_nothing_lost(existing, self.load)
        if existing.codec:
            raise JobError("a workbook is compressed within, not as a whole", Place(existing.label))
        if schema and len(schema) > MAX_COLUMNS:
            raise JobError(f"there are {len(schema):,} columns, but a sheet has {MAX_COLUMNS:,}", Place(existing.label))
        if any(len(name) > MAX_CHARACTERS // 2 for name in schema or ()):
            raise JobError("a column's name is too long for a cell", Place(existing.label))


class ExcelWriter(FileWriter):
    def __init__(self, output: Output, sheet: str, schema: Schema) -> None:
        super().__init__(output)
        self._sheet = sheet
        self._names = list(map(title, schema))
        self._formats = [number_format(column.type) for column in schema.values()]
        self._widths = list(map(len, self._names))
        self._rows = 0
        self._spool = Spool()
        self._markup = self._spool.add([])
        self.encoder = SheetEncoder(output.label, self._workbook()[1])

    def write(self, data: memoryview, rows: int) -> None:
        self._rows += rows
        if self._rows >= MAX_ROWS:
            message = f"there are more than the {MAX_ROWS - 1:,} rows that a sheet holds below its header"
            raise DataError(message, Place(self._output.label), "Filter or aggregate them, or write CSV or Parquet.")
        markup, widths = read_message(EncodedSheetRows, data)
        self._widths = list(map(max, self._widths, widths))
        self._markup = self._markup._replace(size=self._markup.size + self._spool.add([markup]).size)

    def close(self) -> None:
        self._spool.close()
        super().close()

    def _end(self) -> None:
        with (
            zipfile.ZipFile(self._workbook()[0]) as empty,
            zipfile.ZipFile(_Stream(self._output), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as full,
        ):
            for name in empty.namelist():
                is_large = name == _SHEET and self._markup.size > zipfile.ZIP64_LIMIT // 2
                with full.open(name, "w", force_zip64=is_large) as member:
                    member.writelines(self._with_rows(empty.read(name)) if name == _SHEET else [empty.read(name)])

    def _with_rows(self, sheet: bytes) -> Iterable[Any]:
        """Put the rows below the header, and correct the size that the sheet states."""
        head = sheet[: sheet.index(b"</row>") + len(b"</row>")]
        yield re.sub(rb'(<dimension ref="A1:[A-Z]+)\d+', rb"\g<1>%d" % (self._rows + 1), head)
        for start in range(0, self._markup.size, BATCH_BYTES):
            yield memoryview(read([cut(self._markup, start, start + BATCH_BYTES)]))
        yield sheet[sheet.index(b"</sheetData>") :]

    def _workbook(self) -> tuple[io.BytesIO, Mapping[str, int]]:
        """A workbook without the rows, and the style that it has for each number format."""
        try:
            from xlsxwriter import Workbook
        except ImportError:
            hint = "Install it with: pip install 'brewery-etl[excel]'"
            raise OutsideError("writing a workbook needs the package XlsxWriter", hint=hint) from None
        with Workbook(file := io.BytesIO(), {"in_memory": True}) as workbook:
            workbook.set_properties({"created": _CREATED})
            formats = {each: workbook.add_format({"num_format": each}) for each in (TEXT_FORMAT, *self._formats)}
            sheet, bold = workbook.add_worksheet(self._sheet), workbook.add_format({"bold": True})
            sheet.freeze_panes(1, 0)
            for index, (name, width) in enumerate(zip(self._names, self._widths, strict=True)):
                sheet.write_string(0, index, name, bold)
                sheet.set_column(index, index, max(_WIDTHS[0], min(width + 2, _WIDTHS[-1])))
            # A style is kept only if a cell has it. The rows will take the place of these.
            for row, style in enumerate(formats.values(), 1):
                sheet.write_blank(row, 0, None, style)
        return file, {each: style.xf_index or 0 for each, style in formats.items()}


class _Stream(io.RawIOBase):
    def __init__(self, output: Output) -> None:
        self._output = output

    def write(self, data: ReadableBuffer) -> int:
        self._output.write(data)
        return memoryview(data).nbytes


def _require_nothing_lost(existing: Existing, load: ExcelLoad) -> None:
    """The whole workbook is written anew, so an old one may hold nothing but the sheet that is being replaced."""
    if not (existing.file and existing.file.size):
        return
    if load.mode == "append":
        hint = "Set `load.mode` to replace, or write to another file."
        raise JobError("rows cannot be appended to a workbook", Place(existing.label), hint)
    if others := [name for name in _sheets(Extent(existing.file, 0, existing.file.size)) if name != load.sheet]:
        message = f"replacing the workbook would lose its sheet {others[0]!r}"
        raise JobError(message, Place(existing.label), "Write to another file, or delete this one first.")


def _sheets(file: Extent) -> Sequence[str]:
    try:
        with zipfile.ZipFile(io.BytesIO(memoryview(read([file])))) as archive:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    except (zipfile.BadZipFile, KeyError, ElementTree.ParseError):
        return []
    return [sheet.get("name", "") for sheet in book.iterfind("{*}sheets/{*}sheet")]
