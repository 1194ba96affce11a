"""Opens a workbook, chooses its sheet, and reads that sheet's cells."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

from brewery.connectors.excel.cells import CellReader, shared_strings
from brewery.connectors.excel.markup import NeedsXmlParser, cut_blocks, find_summing_rows, parsed_blocks
from brewery.connectors.excel.package import Package
from brewery.connectors.excel.times import EPOCH_1900, EPOCH_1904, time_styles
from brewery.connectors.excel.values import letters
from brewery.errors import BreweryError, DataError, JobError, Place, did_you_mean
from brewery.lazy import pl

MAX_UNPACKED_BYTES = 512 << 20
MAX_CELLS = 10_000_000
_MAX_ROWS = 1 << 20
_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
_TRUE = ("1", "true")
_AS_CSV = "Save the sheet as CSV, which has no limit."


class Sheet(NamedTuple):
    cells: pl.DataFrame
    """Those that are not empty, as `values` describes them."""
    totals_rows: set[int]
    """The rows that Excel's own tables declare to be their totals."""
    summing_rows: set[int]
    """The rows with a formula that adds up the cells above it."""


def require_small(size: int, label: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise DataError(f"a workbook may unpack to {MAX_UNPACKED_BYTES >> 20} MB at most", Place(label), _AS_CSV)


def too_many_cells(label: str) -> DataError:
    return DataError(f"a source may have {MAX_CELLS:,} cells at most, empty ones included", Place(label), _AS_CSV)


def read_sheet(data: bytes, label: str, sheet: str | None) -> Sheet:
    if data.startswith(_OLD_OR_LOCKED):
        hint = "Save it as .xlsx, without a password."
        raise DataError("this is an .xls file, or a workbook with a password", Place(label), hint)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            require_small(sum(member.file_size for member in archive.infolist()), label)
            return _read(Package(archive), label, sheet)
    except (BreweryError, MemoryError):
        raise
    except Exception as error:  # Damage can show as nearly any exception of the archive, the parser or Polars.
        raise DataError(f"this is not an .xlsx workbook, or it is damaged: {error}", Place(label)) from None


def _read(package: Package, label: str, wanted: str | None) -> Sheet:
    main = next(iter(package.linked("", "officeDocument")), "xl/workbook.xml")
    book = package.tree(main)
    strings, styles = package.linked(main, "sharedStrings"), package.linked(main, "styles")
    calculation = _settings(book, "calcPr")
    reader = CellReader(
        shared_strings(package.read(strings[0]) if strings else None),
        time_styles(package.tree(styles[0])) if styles else {},
        EPOCH_1904 if _settings(book, "workbookPr").get("date1904") in _TRUE else EPOCH_1900,
        # Without `calcOnSave`, the saved results may also be stale, or be placeholders.
        calculation.get("fullCalcOnLoad") not in _TRUE and calculation.get("calcOnSave", "1") in _TRUE,
    )
    worksheets = {link.id: link.part for link in package.links(main) if link.kind == "worksheet"}
    parts, visible = {}, []
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        if part := next((worksheets.get(link) for key, link in sheet.items() if key.endswith("}id")), None):
            parts[name := sheet.get("name", "")] = part
            visible += [name] * (sheet.get("state", "visible") == "visible")
    if not parts:
        raise DataError("the workbook has no sheet of cells", Place(label))
    if wanted is None:
        visible = visible or list(parts)
        if len(visible) > 1:
            visible = [name for name in visible if reader.has_values(package.read(parts[name]))] or visible[:1]
    part = parts[_choose(list(parts), visible, label, wanted)]
    tables = map(package.tree, package.linked(part, "table"))
    totals = (re.sub(r".*\D", "", table.get("ref", "0")) for table in tables if table.get("totalsRowCount") == "1")
    cells, summing_rows = _cells(package, part, reader, label)
    return Sheet(cells, set(map(int, totals)), summing_rows)


def _settings(book: Element, tag: str) -> Mapping[str, str]:
    return next((element.attrib for element in book.iterfind(f"{{*}}{tag}")), {})


def _cells(package: Package, part: str, reader: CellReader, label: str) -> tuple[pl.DataFrame, set[int]]:
    summing_rows = set[int]()

    def read(blocks: Iterator[pl.DataFrame]) -> pl.DataFrame:
        found = []
        for block in blocks:
            found.append(reader.values(block))
            if (block["row"] > _MAX_ROWS).any() or sum(map(len, found)) > MAX_CELLS:
                raise too_many_cells(label)
        return pl.concat(found)

    try:
        with package.open(part) as sheet:
            return _in_order(read(cut_blocks(sheet, summing_rows))), summing_rows
    except NeedsXmlParser:
        xml = package.read(part)
        return _in_order(read(parsed_blocks(xml))), find_summing_rows(xml.decode(errors="replace"))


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


def _choose(names: list[str], visible: list[str], label: str, wanted: str | None) -> str:
    if wanted is not None:
        if found := [name for name in names if name.casefold() == wanted.casefold()]:
            return found[0]
        raise JobError(f"there is no sheet {wanted!r}", Place(label), did_you_mean(wanted, names))
    if len(visible) > 1:
        hint = f"Set `extract.sheet` to one of {', '.join(map(repr, visible))}."
        raise JobError(f"{len(visible)} sheets have data", Place(label), hint)
    return visible[0]
