"""Finds the header and the columns in a sheet's rows, and refuses a sheet in which that would take a guess."""

from __future__ import annotations

from collections.abc import Collection
from itertools import count
from typing import Any, NamedTuple

from brewery.connectors.excel.values import BadSheet, text_of
from brewery.connectors.excel.workbook import MAX_CELLS, too_many_cells
from brewery.errors import DataError, Place
from brewery.schema import distinct_names

_SKIP = "To say where the header is, set `connection.skip_rows` to the number of rows above it."


class SheetTable(NamedTuple):
    label: str
    first_row: int
    """The sheet's row number for the first row below the header."""
    is_filled: list[bool]
    """This has an item for each row below the header."""
    columns: dict[str, list[Any]]
    """Each column has a cell for each row below the header."""
    note: str | None


def find_table(
    rows: list[list[Any]], label: str, skip_rows: int | None, header: bool, nulls: Collection[str]
) -> SheetTable:
    filled = [index for index in range(skip_rows or 0, len(rows)) if rows[index]]
    if not filled:
        raise DataError("the sheet is empty" if not skip_rows else "no rows are left after `skip_rows`", Place(label))
    top = int(header and skip_rows is None and _has_title(rows, filled, label))
    note = f"{label}: the title above row {filled[top] + 1} was skipped" if top else None
    first = filled[top]
    if header:
        for cell in rows[first]:
            if isinstance(cell, BadSheet) and cell.text == "=":
                raise DataError(cell.reason, Place(label, first + 1, unit="row"), cell.hint)
        places = {place: text.strip() for place, cell in enumerate(rows[first]) if (text := text_of(cell))}
    else:
        places = {place: f"column_{place + 1}" for place in range(max(len(rows[index]) for index in filled))}
    if len(places) * (len(rows) - first) > MAX_CELLS:
        raise too_many_cells(label)

    body = rows[first + header :]
    named_width = next(place for place in count() if place not in places)
    for number, row in enumerate(body, first + header + 1):
        for place in range(named_width, len(row)):
            if row[place] is not None and place not in places:
                message = f"column {_letters(place)} has a value, but no name in row {first + 1}"
                raise DataError(message, Place(label, number, unit="row"), f"Name the column. {_SKIP}")
    names = distinct_names(list(places.values()))
    columns = {name: _column(body, place, nulls) for name, place in zip(names, places, strict=True)}
    return SheetTable(label, first + header + 1, list(map(bool, body)), columns, note)


def _column(rows: list[list[Any]], place: int, nulls: Collection[str]) -> list[Any]:
    cells = [row[place] if place < len(row) else None for row in rows]
    if not nulls:
        return cells
    return [None if isinstance(cell, str | BadSheet) and text_of(cell) in nulls else cell for cell in cells]


def _has_title(rows: list[list[Any]], filled: list[int], label: str) -> bool:
    """A title is a row of one cell, then an empty row, and then a wider one."""
    widths = [sum(cell is not None for cell in rows[index]) for index in filled[:2]]
    if len(widths) < 2 or widths[0] > 1 or filled[1] == filled[0] + 1:
        return False
    if widths[1] == 1:
        raise DataError("this could be a title or the header", Place(label, filled[0] + 1, unit="row"), _SKIP)
    return True


def _letters(place: int) -> str:
    return (_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)
