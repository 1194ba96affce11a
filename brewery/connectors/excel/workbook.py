"""Opens a workbook and chooses its sheet. openpyxl reads all but the cells."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Any

from brewery.errors import BreweryError, DataError, JobError, OutsideError, Place, did_you_mean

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


def read_sheet(data: bytes, label: str, sheet: str | None) -> list[list[Any]]:
    """Every row from the first, without its trailing empty cells."""
    if data.startswith(_OLD_OR_LOCKED):
        hint = "Save it as .xlsx, without a password."
        raise DataError("this is an .xls file, or a workbook with a password", Place(label), hint)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            require_small(sum(member.file_size for member in archive.infolist()), label)
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles and the like.
            book, cells = _open(data)
        with closing(book):
            return _rows(book[_choose(book, cells, label, sheet)], cells, label)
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
    strings = list(shared_strings(reader.archive.open(part.PartName[1:]))) if part else []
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


def _rows(sheet: Any, cells: CellReader, label: str) -> list[list[Any]]:
    rows: list[list[Any]] = []
    count = 0
    for number, values in cells.rows(sheet._get_source()):
        if number > _MAX_ROWS or (count := count + len(values)) > MAX_CELLS:
            raise too_many_cells(label)
        if values:
            if number <= len(rows):
                raise ValueError(f"row {number} is out of order")
            rows += [[]] * (number - len(rows) - 1)
            rows.append(values)
    return rows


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
        visible = [name for name in visible if _has_values(book[name], cells)] or visible[:1]
    if len(visible) > 1:
        hint = f"Set `extract.sheet` to one of {', '.join(map(repr, visible))}."
        raise JobError(f"{len(visible)} sheets have data", Place(label), hint)
    return visible[0]


def _has_values(sheet: Any, cells: CellReader) -> bool:
    return any(values for _, values in islice(cells.rows(sheet._get_source()), _MAX_ROWS))
