"""The XML of a sheet, as a table of what each cell has written in it.

Most cells differ only in their place and their value. So Polars cuts those out, and the XML parser sees each of the
remaining forms once. A sheet that cannot be cut like that goes through the parser whole.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse

import polars as pl

from brewery.connectors.excel.package import MAIN_NS
from brewery.connectors.excel.values import column_number

_ROW, _CELL, _VALUE, _FORMULA, _INLINE, _RUN, _TEXT = (
    f"{{{MAIN_NS}}}{tag}" for tag in ("row", "c", "v", "f", "is", "r", "t")
)
_BLOCK_BYTES = 2 << 20
_BLOCK_CELLS = 50_000
_MAX_THREADS = 4
_ATTRIBUTES = r'(?: (?:[a-w]\w*|x14ac:\w+)="[^"<&]*")* ?'
_INLINE_STARTS = ("<is><t>", '<is><t xml:space="preserve">')
_NOT_LITERAL = r"[&\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]|]]>"
"""Finds text that an XML parser changes or refuses."""
_HOLE = "\U0010fffd"
"""Stands for the value in a form."""


class RawCell(NamedTuple):
    type: str
    style: int
    is_formula: bool
    text: str | None


_WRITTEN = pl.Schema({"type": pl.String, "style": pl.Int32, "is_formula": pl.Boolean, "text": pl.String})
_PLACE = pl.Schema({"element": pl.UInt32, "row": pl.Int64, "column": pl.Int32})
"""`element` tells apart the row elements, of which a damaged sheet may have two with one number."""


class Unusual(Exception):
    """The sheet needs `parsed_blocks`."""


def elements(xml: bytes, name: str) -> Iterator[Element]:
    tag = f"{{{MAIN_NS}}}{name}"
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag == tag:
            yield element
            element.clear()


def rich_text(element: Element) -> str:
    """The text of a string element and of its runs, without their phonetic hints."""
    return element.findtext(_TEXT, "") + "".join([run.findtext(_TEXT, "") for run in element.findall(_RUN)])


def parsed_cells(xml: bytes) -> Iterator[tuple[int, int, int, RawCell]]:
    number = 0
    for index, row in enumerate(elements(xml, "row")):
        number, column = int(float(row.get("r", number + 1))), 0
        for cell in row.findall(_CELL):
            name = cell.get("r")
            column = column_number(name.rstrip("0123456789")) if name else column + 1
            if len(cell):
                yield index, number, column, _written(cell)


def parsed_blocks(xml: bytes) -> Iterator[pl.DataFrame]:
    cells = ((index, row, column, *written) for index, row, column, written in parsed_cells(xml))
    while True:
        yield (block := pl.DataFrame(list(islice(cells, _BLOCK_CELLS)), {**_PLACE, **_WRITTEN}, orient="row"))
        if block.height < _BLOCK_CELLS:
            return


def cut_blocks(xml: bytes) -> Iterator[pl.DataFrame]:
    """The cells that `parsed_blocks` would give, and some empty ones. It may raise `Unusual` at any point."""
    start, end = xml.find(b'<row r="'), xml.rfind(b"</sheetData>")
    declaration = rb"""(?i)(\xef\xbb\xbf)?(<\?xml version=.1\.0.( encoding=.utf-8.)?( standalone=.\w+.)? ?\?>)?\s*<\w"""
    if not 0 < start < end or not re.match(declaration, xml) or xml.find(b"<!", 0, start) >= 0:
        raise Unusual
    starts = [start]
    while (found := xml.find(b'<row r="', starts[-1] + _BLOCK_BYTES, end)) > 0:
        starts.append(found)
    try:
        if [row.text for row in fromstring(xml[:start] + b"<row>.</row>" + xml[end:]).iter(_ROW)] != ["."]:
            raise Unusual
        with ThreadPoolExecutor(min(pl.thread_pool_size(), _MAX_THREADS)) as pool:
            yield from pool.map(lambda at, stop: _cut(xml[at:stop].decode(), at), starts, [*starts[1:], end])
    except (ParseError, ValueError, pl.exceptions.InvalidOperationError):
        raise Unusual from None


def _cut(xml: str, first_element: int) -> pl.DataFrame:
    for start in _INLINE_STARTS * ('"inlineStr"' in xml):
        xml = xml.replace(start, start + "<v>")
    block = pl.Series([xml])
    if "<f" in xml:
        block = block.str.replace_all(f"<f{_ATTRIBUTES}(?:/>|>[^<]*</f>)", "<f/>")
    rows = block.str.split('<row r="')[0].slice(1).str.strip_chars_end(" \t\r\n")
    is_closed = rows.str.ends_with("</row>") & rows.str.contains(f'^[0-9]+"{_ATTRIBUTES}>\\s*(?:<c r="|</row>$)')
    if not (is_closed.all() or rows.filter(~is_closed).str.contains(f'^[0-9]+"{_ATTRIBUTES}/>$').all()):
        raise Unusual
    parts = rows.str.strip_suffix("</row>").str.split('<c r="')
    numbers = _halves(rows, '"')[0].cast(pl.Int64)
    cells = pl.DataFrame({"row": numbers, "xml": parts}).with_row_index("element", first_element).explode("xml")
    cells = cells.filter(pl.col("element").diff() == 0)  # The first part of a row is its own tag.

    names, rest = _halves(cells["xml"], '"')
    heads, rest = _halves(rest, "<v>")
    texts, tails = _halves(rest, "<")
    letters = names.str.strip_chars_end("0123456789")
    columns = {each: column_number(each) for each in letters.unique()}
    if block.str.contains(_NOT_LITERAL)[0]:
        changed = texts.filter(texts.str.contains(_NOT_LITERAL)).unique()
        parsed = fromstring("<all>" + "".join(f"<v>{text}</v>" for text in changed) + "</all>")
        texts = texts.replace(changed, pl.Series([each.text for each in parsed], dtype=pl.String))

    ends = pl.DataFrame({"head": heads, "tail": tails})
    distinct = ends.unique()
    forms = distinct.hstack(pl.DataFrame([_form(*each) for each in distinct.rows()], _WRITTEN, orient="row"))
    written = ends.join(forms, ends.columns, "left", nulls_equal=True, maintain_order="left").select(
        column=pl.lit(letters).replace_strict(columns, return_dtype=pl.Int32),
        type="type",
        style="style",
        is_formula="is_formula",
        text=pl.when(pl.col("text") == _HOLE).then(pl.lit(texts)).otherwise("text"),
    )
    return cells.drop("xml").hstack(written).cast(_PLACE)


def _halves(texts: pl.Series, mark: str) -> list[pl.Series]:
    """What is before and after the first mark. The second half is null where there is none."""
    return texts.str.splitn(mark, 2).struct.unnest().get_columns()


def _form(head: str | None, tail: str | None) -> RawCell:
    """Parse a cell whose place and value were cut out."""
    if head is None or _HOLE in head or re.search("<[!?]", f"{head}<{tail}"):
        raise Unusual
    value = "" if tail is None else f"{'' if head.endswith(_INLINE_STARTS) else '<v>'}{_HOLE}<{tail}"
    written = _written(fromstring(f'<c xmlns="{MAIN_NS}" r=""{head}{value}'))
    if value and written.text != _HOLE:
        raise Unusual
    return written


def _written(cell: Element) -> RawCell:
    type, inline = cell.get("t", "n"), cell.find(_INLINE)
    text = cell.findtext(_VALUE) if type != "inlineStr" else None if inline is None else rich_text(inline)
    return RawCell(type, int(cell.get("s") or 0), inline is None and cell.find(_FORMULA) is not None, text)
