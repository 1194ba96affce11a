"""Finds the header and the columns in a sheet's cells, and refuses a sheet in which that would take a guess."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from brewery.connectors.excel.values import BAD_KINDS, converted, explain, letters
from brewery.connectors.excel.workbook import MAX_CELLS, too_many_cells
from brewery.errors import DataError, Place
from brewery.lazy import pl
from brewery.schema import STR, distinct_names

_SKIP = "To say where the header is, set `connection.skip_rows` to the number of rows above it."


class SheetTable(NamedTuple):
    label: str
    rows: range
    """The sheet's numbers for the rows below the header."""
    columns: dict[str, int]
    """The sheet's number for each column."""
    cells: pl.DataFrame
    """Those below the header."""
    note: str | None


def find_table(
    cells: pl.DataFrame, label: str, skip_rows: int | None, header: bool, nulls: Collection[str]
) -> SheetTable:
    cells = from_row(cells, (skip_rows or 0) + 1)
    if cells.is_empty():
        raise DataError("the sheet is empty" if not skip_rows else "no rows are left after `skip_rows`", Place(label))
    note = None
    if header and skip_rows is None and _has_title(cells, label):
        cells = cells.slice(1)
        note = f"{label}: the title above row {cells['row'][0]} was skipped"
    first, last = cells["row"][0], cells["row"][-1]
    if header:
        top = _first_row(cells)
        for cell in top.filter(kind="uncalculated").select("kind", "text", "row", "column").rows():
            reason, hint = explain(*cell)
            raise DataError(reason, Place(label, first, unit="row"), hint)
        names = dict(zip(top["column"], map(str.strip, converted(top, STR)), strict=True))
        cells = cells.slice(top.height)
    else:
        names = {column: f"column_{column}" for column in range(1, max(cells["column"].unique()) + 1)}
    if len(names) * (last - first + 1) > MAX_CELLS:
        raise too_many_cells(label)

    for row, column in cells.filter(~pl.col("column").is_in(list(names))).select("row", "column").head(1).rows():
        message = f"column {letters(column)} has a value, but no name in row {first}"
        raise DataError(message, Place(label, row, unit="row"), f"Name the column. {_SKIP}")
    if nulls:
        is_missing = pl.col("kind").is_in(["str", *BAD_KINDS]) & pl.col("text").is_in(list(nulls))
        cells = cells.with_columns(pl.when(~is_missing).then(pl.col("kind", "text")))
    columns = dict(zip(distinct_names(list(names.values())), names, strict=True))
    return SheetTable(label, range(first + header, last + 1), columns, cells, note)


def from_row(cells: pl.DataFrame, row: int) -> pl.DataFrame:
    return cells.slice(cells["row"].search_sorted(row, "left"))


def _first_row(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.head(cells["row"].search_sorted(cells["row"][0], "right"))


def _has_title(cells: pl.DataFrame, label: str) -> bool:
    """A title is a row of one cell, then an empty row, and then a wider one."""
    if cells.height < 2 or cells["row"][1] - cells["row"][0] < 2:
        return False
    if _first_row(cells.slice(1)).height == 1:
        raise DataError("this could be a title or the header", Place(label, cells["row"][0], unit="row"), _SKIP)
    return True
