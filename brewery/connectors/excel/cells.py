"""The XML of a sheet, as rows of Python values.

openpyxl's own reader takes nearly twice as long, and drops cells that are out of order. The libraries that are quicker
still give an error cell, or a formula that was never calculated, as an empty cell.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time
from typing import IO, Any, Literal, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.utils.datetime import from_excel, from_ISO8601
from openpyxl.xml.constants import SHEET_MAIN_NS

from brewery.connectors.excel.values import BadSheet

_ROW, _CELL, _VALUE, _FORMULA, _INLINE, _SHARED, _RUN, _TEXT = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "c", "v", "f", "is", "si", "r", "t")
)
_ESCAPES = re.compile("(?:_x[0-9A-Fa-f]{4}_)+")
"""An escape stands for a UTF-16 code unit. An underscore that would look like the start of one is escaped too."""
_EXACT_IN_FLOAT = 2**53

Shown = Literal["date", "datetime", "duration"]


def shared_strings(xml: IO[bytes]) -> Iterator[str | None]:
    return map(_rich_text, _elements(xml, _SHARED))


def is_calculated(workbook_xml: IO[bytes]) -> bool:
    """This is read from the XML, because openpyxl takes an absent `fullCalcOnLoad` to be true."""
    for settings in _elements(workbook_xml, f"{{{SHEET_MAIN_NS}}}calcPr"):
        # Without `calcOnSave`, the saved results may also be stale, or be placeholders.
        return settings.get("fullCalcOnLoad") not in ("1", "true") and settings.get("calcOnSave") not in ("0", "false")
    return True


class CellReader(NamedTuple):
    """What all sheets of a workbook share."""

    strings: Sequence[str | None]
    times: Mapping[int, Shown]
    """The cell styles in which a number stands for a date, time or duration."""
    epoch: datetime
    is_calculated: bool
    """False if the workbook says that its formulas have yet to be calculated, as one from a library does."""

    def rows(self, xml: IO[bytes]) -> Iterator[tuple[int, list[Any]]]:
        """Each row that is written, with its number, and without its trailing empty cells."""
        number = 0
        for row in _elements(xml, _ROW):
            number = int(float(row.get("r", number + 1)))
            values: list[Any] = []
            column = 0
            for cell in row.findall(_CELL):
                name = cell.get("r")
                column = column_index_from_string(name.rstrip("0123456789")) if name else column + 1
                if (value := self._value(cell, column, number)) is None:
                    continue
                if column == len(values) + 1:
                    values.append(value)
                    continue
                values += [None] * (column - len(values))
                if values[column - 1] is not None:
                    raise ValueError(f"cell {get_column_letter(column)}{number} has two values")
                values[column - 1] = value
            yield number, values

    def _value(self, cell: Element, column: int, row: int) -> Any:
        kind, text = cell.get("t", "n"), cell.findtext(_VALUE)
        if (not text or (text == "0" and not self.is_calculated)) and self._lacks_result(cell, kind, text):
            reason = f"the formula in cell {get_column_letter(column)}{row} was never calculated"
            return BadSheet("=", reason, "Open the workbook in a spreadsheet program, recalculate it, and save it.")
        if kind == "n" and text:
            number = int(text) if text.isdigit() else _number(text)
            if not (shown := self._shown(cell)):
                return number
            try:
                return _time(from_excel(number, self.epoch, timedelta=shown == "duration"), shown)
            except (OverflowError, ValueError):
                kind, text = "e", "#VALUE!"
        if kind == "inlineStr":
            return None if (inline := cell.find(_INLINE)) is None else _rich_text(inline)
        if not text:
            return None
        match kind:
            case "s":
                return self.strings[int(text)]
            case "b":
                return bool(int(text))
            case "d":
                return _time(from_ISO8601(text), self._shown(cell) or "date")
            case "e":
                hint = f"To read it as missing, add {text!r} to `connection.null_values`."
                return BadSheet(text, f"cell {get_column_letter(column)}{row} holds the error {text}", hint)
        return _unescaped(text)

    def _lacks_result(self, cell: Element, kind: str, text: str | None) -> bool:
        """Whether a cell that is absent, empty or 0 is a formula that was never calculated."""
        if cell.find(_FORMULA) is None or cell.find(_INLINE) is not None:
            return False
        gave_empty_text = kind == "str" and text == ""
        return not (gave_empty_text and self.is_calculated)

    def _shown(self, cell: Element) -> Shown | None:
        return self.times.get(int(cell.get("s") or 0)) if self.times else None


def _elements(xml: IO[bytes], tag: str) -> Iterator[Element]:
    for _, element in iterparse(xml):
        if element.tag == tag:
            yield element
            element.clear()


def _number(text: str) -> int | float:
    if "." not in text and "e" not in text.lower():
        return int(text)
    number = float(text)
    return int(number) if number.is_integer() and abs(number) <= _EXACT_IN_FLOAT else number


def _time(value: Any, shown: Shown) -> Any:
    return value.date() if shown == "date" and isinstance(value, datetime) and value.time() == time() else value


def _rich_text(element: Element) -> str | None:
    """The text of a string element and of its runs, without their phonetic hints."""
    return _unescaped("".join(part.findtext(_TEXT, "") for part in (element, *element.findall(_RUN))))


def _unescaped(text: str) -> str | None:
    return _ESCAPES.sub(_decoded, text) or None


def _decoded(escapes: re.Match[str]) -> str:
    try:
        return bytes.fromhex(escapes[0].replace("_x", "").replace("_", "")).decode("utf-16-be")
    except UnicodeDecodeError:  # Half of a surrogate pair is no character, so it stays as it is written.
        return escapes[0]
