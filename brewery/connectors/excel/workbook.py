"""Opens a workbook and chooses its sheet. openpyxl reads all but the cells."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from brewery.connectors.excel.values import letters
from brewery.errors import BreweryError, DataError, JobError, OutsideError, Place, did_you_mean
from brewery.lazy import pl

if TYPE_CHECKING:
    from brewery.connectors.excel.cells import CellReader, Shown

MAX_UNPACKED_BYTES = 512 << 20
MAX_CELLS = 10_000_000
_MAX_ROWS = 1 << 20
_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
_EAST_ASIAN_DATES = {*range(27, 37), *range(50, 59)}
"""Built-in formats of dates and times that openpyxl does not know, so it would give their day numbers."""
_AS_CSV = "Save the sheet as CSV, which has no limit."


def require_small(size: int, label: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise DataError(f"a workbook may unpack to {MAX_UNPACKED_BYTES >> 20} MB at most", Place(label), _AS_CSV)


def too_many_cells(label: str) -> DataError:
    return DataError(f"a source may have {MAX_CELLS:,} cells at most, empty ones included", Place(label), _AS_CSV)


def read_sheet(data: bytes, label: str, sheet: str | None) -> pl.DataFrame:
    """The cells that are not empty, as `values` describes them."""
    if data.startswith(_OLD_OR_LOCKED):
        hint = "Save it as .xlsx, without a password."
        raise DataError("this is an .xls file, or a workbook with a password", Place(label), hint)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            require_small(sum(member.file_size for member in archive.infolist()), label)
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles and the like.
            book, cells = _open(data)
        with closing(book):
            return _cells(book[_choose(book, cells, label, sheet)], cells, label)
    except ImportError:
        raise OutsideError("reading Excel files needs openpyxl", hint="pip install 'brewery-etl[excel]'") from None
    except (BreweryError, MemoryError):
        raise
    except Exception as error:  # openpyxl can raise any exception for a damaged file.
        raise DataError(f"this is not an .xlsx workbook, or it is damaged: {error}", Place(label)) from None


def _open(data: bytes) -> tuple[Any, CellReader]:
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS

    from brewery.connectors.excel.cells import CellReader, is_calculated, shared_strings

    reader: Any = ExcelReader(io.BytesIO(data), read_only=True, keep_links=False)
    reader.read_strings = lambda: None  # openpyxl would delete every `x005F_` in the strings.
    reader.read()
    part = reader.package.find(SHARED_STRINGS)
    strings = shared_strings(reader.archive.open(part.PartName[1:]) if part else None)
    book = reader.wb
    times = {style: shown for style in range(len(book._cell_styles)) if (shown := _shown(book, style))}
    return book, CellReader(
        strings, times, book.epoch, is_calculated(reader.archive.open(reader.parser.workbook_part_name))
    )


def _shown(book: Any, style: int) -> Shown | None:
    """What a number in this style stands for, if it is a time."""
    from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE

    code = book._cell_styles[style].numFmtId
    if style not in book._date_formats and code not in _EAST_ASIAN_DATES:
        return None
    if style in book._timedelta_formats:
        return "duration"
    own = code - BUILTIN_FORMATS_MAX_SIZE
    layout = book._number_formats[own] if own >= 0 else BUILTIN_FORMATS.get(code, "")
    return "datetime" if re.search("[hs]", re.sub(r'"[^"]*"|\[[^\]]*\]|\\.', "", layout.lower())) else "date"


def _cells(sheet: Any, reader: CellReader, label: str) -> pl.DataFrame:
    from brewery.connectors.excel.markup import Unusual, cut_blocks, parsed_blocks

    def read(blocks: Iterator[pl.DataFrame]) -> pl.DataFrame:
        found = []
        for block in blocks:
            found.append(reader.values(block))
            if (block["row"] > _MAX_ROWS).any() or sum(map(len, found)) > MAX_CELLS:
                raise too_many_cells(label)
        return pl.concat(found)

    try:
        return _in_order(read(cut_blocks(sheet._get_source().read())))
    except Unusual:
        return _in_order(read(parsed_blocks(sheet._get_source())))


def _in_order(cells: pl.DataFrame) -> pl.DataFrame:
    """The cells of a row may be written in any order, but the rows may not."""
    is_same_row = pl.col("element").diff() == 0
    is_early = is_same_row.not_().fill_null(True) & (pl.col("row") <= pl.col("row").shift(fill_value=0))
    for row in cells.filter(is_early)["row"]:
        raise ValueError(f"row {row} is out of order")
    is_misplaced = is_same_row & (pl.col("column").diff() <= 0)
    if cells.select(is_misplaced.any()).item():
        cells = cells.sort("row", "column")
        for row, column in cells.filter(is_misplaced).select("row", "column").iter_rows():
            raise ValueError(f"cell {letters(column)}{row} has two values")
    return cells.drop("element")


def _choose(book: Any, cells: CellReader, label: str, wanted: str | None) -> str:
    names: list[str] = [sheet.title for sheet in book.worksheets]
    if not names:
        hint = "If it is a Strict Open XML Spreadsheet, save it as an Excel Workbook."
        raise DataError("the workbook has no sheet that can be read", Place(label), hint)
    if wanted is not None:
        if found := [name for name in names if name.casefold() == wanted.casefold()]:
            return found[0]
        raise JobError(f"there is no sheet {wanted!r}", Place(label), did_you_mean(wanted, names))
    visible = [name for name in names if book[name].sheet_state == "visible"] or names
    if len(visible) > 1:
        visible = [name for name in visible if cells.has_values(book[name]._get_source())] or visible[:1]
    if len(visible) > 1:
        hint = f"Set `extract.sheet` to one of {', '.join(map(repr, visible))}."
        raise JobError(f"{len(visible)} sheets have data", Place(label), hint)
    return visible[0]
