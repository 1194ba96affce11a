"""The cells of one sheet, as Python values. Only this module knows openpyxl.

The quicker libraries give an error cell, or a formula that was never calculated, as an empty cell.
"""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import datetime, time
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from brewery.errors import BreweryError, DataError, JobError, OutsideError, Place, did_you_mean

MAX_UNPACKED_BYTES = 512 << 20
MAX_CELLS = 10_000_000
_MAX_ROWS = 1 << 20
_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
_ESCAPE = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff])_")
"""A control character, or an underscore that would otherwise start such an escape."""
_EAST_ASIAN_DATES = {*range(27, 37), *range(50, 59)}
"""Built-in formats of dates and times that openpyxl does not know, so it would give their day numbers."""
_AS_CSV = "Save the sheet as CSV, which has no limit."


class Flawed(NamedTuple):
    """A cell that has no value to give."""

    text: str
    reason: str
    hint: str


def require_small(size: int, label: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise DataError(f"a workbook may unpack to {MAX_UNPACKED_BYTES >> 20} MB at most", Place(label), _AS_CSV)


def read_sheet(data: bytes, label: str, sheet: str | None) -> list[list[Any]]:
    """Every row from the first, without its trailing empty cells."""
    if data.startswith(_OLD_OR_LOCKED):
        hint = "Save it as .xlsx, without a password."
        raise DataError("this is an .xls file, or a workbook with a password", Place(label), hint)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            require_small(sum(member.file_size for member in archive.infolist()), label)
        with ExitStack() as cleanup:
            cleanup.enter_context(warnings.catch_warnings(action="ignore"))  # They are about styles and the like.
            return list(_rows(data, label, sheet, cleanup))
    except (BreweryError, MemoryError):
        raise
    except Exception as error:  # openpyxl reports damage by whatever exception it leads to.
        raise DataError(f"this is not an .xlsx workbook, or it is damaged: {error}", Place(label)) from None


def _rows(data: bytes, label: str, sheet: str | None, cleanup: ExitStack) -> Iterator[list[Any]]:
    book = _open(data, cleanup, results=False)
    name = _choose(book, label, sheet)
    results: Iterator[Any] | None = None
    """A second reading, for what the formulas came to. It starts only once one is found."""
    cells = 0
    for index, row in enumerate(_cells(book[name])):
        if index >= _MAX_ROWS or (cells := cells + len(row)) > MAX_CELLS:
            raise too_many_cells(label)
        if results is None and any(cell.data_type == "f" for cell in row):
            results = islice(_cells(_open(data, cleanup, results=True)[name]), index, None)
        values = list(map(_value, row, next(results) if results else row))
        while values and values[-1] is None:
            values.pop()
        yield values


def too_many_cells(label: str) -> DataError:
    return DataError(f"a source may have {MAX_CELLS:,} cells at most, empty ones included", Place(label), _AS_CSV)


def _open(data: bytes, cleanup: ExitStack, *, results: bool) -> Any:
    try:
        from openpyxl.reader.excel import ExcelReader
    except ImportError:
        raise OutsideError("reading Excel files needs openpyxl", hint="pip install 'brewery-etl[excel]'") from None
    reader: Any = ExcelReader(io.BytesIO(data), read_only=True, data_only=results, keep_links=False)
    reader.read_strings = partial(_read_strings, reader)
    reader.read()
    book = reader.wb
    book._date_formats = {
        *book._date_formats,
        *(index for index, style in enumerate(book._cell_styles) if style.numFmtId in _EAST_ASIAN_DATES),
    }
    return cleanup.enter_context(closing(book))


def _read_strings(reader: Any) -> None:
    """In place of openpyxl's own, which deletes `x005F_` wherever it stands."""
    from openpyxl.cell.text import Text
    from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

    if part := reader.package.find(SHARED_STRINGS):
        with reader.archive.open(part.PartName[1:]) as source:
            for _, node in iterparse(source):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    text: Any = Text.from_tree(node)
                    reader.shared_strings.append(text.content)
                    node.clear()


def _cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some writers state too small a size, and openpyxl would stop there.
    rows: Iterator[Any] = sheet.iter_rows()
    return rows


def _choose(book: Any, label: str, wanted: str | None) -> str:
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
        visible = [name for name in visible if _has_values(book[name])] or visible[:1]
    if len(visible) > 1:
        hint = f"Set `extract.sheet` to one of {', '.join(map(repr, visible))}."
        raise JobError(f"{len(visible)} sheets have data", Place(label), hint)
    return visible[0]


def _has_values(sheet: Any) -> bool:
    return any(cell.value is not None for row in islice(_cells(sheet), _MAX_ROWS) for cell in row)


def _value(written: Any, cell: Any) -> Any:
    """`written` may be a formula, and `cell` is then its result."""
    value = cell.value
    if cell.data_type == "e" and value is not None:
        hint = f"To read it as missing, add {value!r} to `connection.null_values`."
        return Flawed(value, f"cell {cell.coordinate} holds the error {value}", hint)
    if value is None and written.data_type == "f" and cell.data_type == "n":
        hint = "Open the workbook in a spreadsheet program, and save it."
        return Flawed("=", f"the formula in cell {cell.coordinate} was never calculated", hint)
    if isinstance(value, str):
        return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value) or None
    if isinstance(value, datetime) and value.time() == time() and _shows_date_alone(cell.number_format):
        return value.date()
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def _shows_date_alone(number_format: str) -> bool:
    return not re.search("[hs]", re.sub(r'"[^"]*"|\[[^\]]*\]|\\.', "", number_format.lower()))
