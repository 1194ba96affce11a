"""The XML of a sheet, as a table of what each cell has written in it.

Most cells differ only in their place and their value. So Polars cuts those out, and the XML parser sees each of the
remaining forms once. A sheet that cannot be cut like that goes through the parser whole.
"""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse

import polars as pl

from brewery import native
from brewery.connectors.excel.package import MAIN_NS, in_main_namespace
from brewery.connectors.excel.values import column_number

_ROW, _CELL, _VALUE, _FORMULA, _INLINE, _RUN, _TEXT = (
    f"{{{MAIN_NS}}}{tag}" for tag in ("row", "c", "v", "f", "is", "r", "t")
)
_BLOCK_BYTES = 2 << 20
_BLOCK_CELLS = 50_000
_MAX_THREADS = 4
_ATTRIBUTES = r'(?: (?:[a-w]\w*|x14ac:\w+)="[^"<&]*")* ?'
_SPACE = r"[ \t\r\n]*"
_DECLARATION = rb"""(?i)(\xef\xbb\xbf)?(<\?xml version=.1\.0.( encoding=.utf-8.)?( standalone=.\w+.)? ?\?>)?\s*<\w"""
_ROW_START = b'<row r="'
_NEXT_ROW = "<row"
_ROW_HEAD = f"{_ATTRIBUTES}(>{_SPACE}<c|(/>|>{_SPACE}</row>){_SPACE}<row)"
"""What follows the number of a row, up to its first cell or else the next row."""
_INLINE_STARTS = ("<is><t>", '<is><t xml:space="preserve">')
_NOT_LITERAL = r"[&\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]|]]>"
"""Finds text that an XML parser changes or refuses."""
_COLUMN_SUM = r">SU(?:M\(|BTOTAL\((?:10)?9,)\$?([A-Z]+)\$?(\d+):\$?\1\$?(\d+)\)</f>"
_MAX_GAP_ROWS = 2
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


class NeedsXmlParser(Exception):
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


def find_summing_rows(xml: str) -> set[int]:
    """The rows with a formula such as `SUM(B2:B9)` in `B10`. It proves a total even where a filter hides some rows."""
    found = set()
    for formula in re.finditer(_COLUMN_SUM, xml):
        letters, first, last = formula[1], int(formula[2]), int(formula[3])
        cell = re.match(rf'<c r="{letters}(\d+)"', xml[xml.rfind("<c ", 0, formula.start()) : formula.start()])
        if cell and first < last < int(cell[1]) <= last + _MAX_GAP_ROWS + 1:
            found.add(int(cell[1]))
    return found


def cut_blocks(sheet: IO[bytes], summing_rows: set[int]) -> Iterator[pl.DataFrame]:
    """The cells that `parsed_blocks` would give, and some empty ones. It may raise `NeedsXmlParser` at any point.

    It adds to `summing_rows` as it goes.
    """
    threads, waiting, at = min(pl.thread_pool_size(), _MAX_THREADS), deque[Future[pl.DataFrame]](), 0
    try:
        with ThreadPoolExecutor(threads) as pool:
            for rows in _rows(sheet):
                waiting.append(pool.submit(_cut, rows, at, summing_rows))
                at += len(rows)
                if len(waiting) > threads:
                    yield waiting.popleft().result()
            yield from (each.result() for each in waiting)
    except (ParseError, ValueError, pl.exceptions.InvalidOperationError):
        raise NeedsXmlParser from None


def _rows(sheet: IO[bytes]) -> Iterator[str]:
    """Blocks of whole rows. The parser checks what lies around them."""
    parts = _cut_before_rows(sheet)
    before, last = next(parts), next(parts, b"")
    if not re.match(_DECLARATION, before) or b"<!" in before:
        raise NeedsXmlParser
    for part in parts:
        yield last.decode()
        last = part
    rows, end, after = last.rpartition(b"</sheetData>")
    around = fromstring(in_main_namespace(bytes(before + b"<row>.</row>" + end + after)))
    if [row.text for row in around.iter(_ROW)] != ["."]:
        raise NeedsXmlParser
    yield rows.decode()


def _cut_before_rows(sheet: IO[bytes]) -> Iterator[bytearray]:
    """The first part ends before the first row."""
    held = bytearray()
    while data := sheet.read(_BLOCK_BYTES):
        searched = max(len(held) - len(_ROW_START), 1)
        held += data
        if (at := held.find(_ROW_START, searched)) > 0:
            yield held[:at]
            del held[:at]
    yield held


def _cut(xml: str, first_element: int, summing_rows: set[int]) -> pl.DataFrame:
    """Cut before the name of each row and cell. `B2" s="1"><v>7</v></c><c` has a name, a head, a text and a tail."""
    block = pl.Series([xml + _NEXT_ROW])
    for start in _INLINE_STARTS * ('"inlineStr"' in xml):
        block = block.str.replace_all(start, start + "<v>", literal=True)
    if block.str.contains("<f")[0]:
        if block.str.contains(r">SU(?:M|BTOTAL)\(")[0]:
            summing_rows.update(find_summing_rows(xml))
        block = block.str.replace_all(f"<f{_ATTRIBUTES}(?:/>|>[^<]*</f>)", "<f/>")
    names, rest = _halves(block.str.split(' r="')[0].slice(1), '"')
    heads, rest = _halves(rest, "<v>")
    texts, tails = _halves(rest, "<")
    if heads.has_nulls() or tails.null_count() > texts.null_count():
        raise NeedsXmlParser

    codes, letters = _encoded(names.str.strip_chars_end("0123456789"))
    columns = pl.Series([column_number(each) if each else 0 for each in letters], dtype=pl.Int32).gather(codes)
    is_row = columns == 0
    elements = is_row.cum_sum() - 1
    codes, forms = _forms(heads, tails, is_row)
    return pl.DataFrame(
        {
            "element": elements + first_element,
            "row": names.filter(is_row).cast(pl.Int64).gather(elements),
            "column": columns,
            **{each.name: each.gather(codes) for each in forms.drop("text")},
            "text": _parsed(texts).fill_null(forms["text"].gather(codes)),
        }
    )


def _halves(texts: pl.Series, mark: str) -> list[pl.Series]:
    """What is before and after the first mark. The second half is null where there is none."""
    return texts.str.splitn(mark, 2).struct.unnest().get_columns()


def _encoded(values: pl.Series) -> tuple[pl.Series, list[Any]]:
    """A code for each value, and the distinct values that the codes stand for."""
    dictionary = native.Dictionary()
    codes = pl.Series(dictionary.encode(values.rechunk(), len(values)))
    distinct = dictionary.ints() if values.dtype == pl.Int64 else dictionary.decode(pl.Series(range(len(dictionary))))
    return codes, pl.Series(distinct).to_list()


def _parsed(texts: pl.Series) -> pl.Series:
    """The texts as the XML parser gives them."""
    if not texts.str.join("<").str.contains(_NOT_LITERAL)[0]:
        return texts
    changed = texts.filter(texts.str.contains(_NOT_LITERAL)).unique()
    parsed = fromstring("<all>" + "".join(f"<v>{text}</v>" for text in changed) + "</all>")
    return texts.replace(changed, pl.Series([each.text for each in parsed], dtype=pl.String))


def _forms(heads: pl.Series, tails: pl.Series, is_row: pl.Series) -> tuple[pl.Series, pl.DataFrame]:
    """A code for the form of each row and cell, and what each distinct form holds. A row counts as an empty cell."""
    (head_codes, all_heads), (tail_codes, all_tails) = _encoded(heads), _encoded(tails)
    all_tails.append(None)
    count = len(all_tails)
    codes, keys = _encoded((head_codes * count + tail_codes.fill_null(count - 1)) * 2 + is_row)
    forms = [_Form(all_heads[key // 2 // count], all_tails[key // 2 % count], bool(key % 2)) for key in keys]
    codes = codes.cast(pl.UInt32)
    if not pl.Series([form.ends_row for form in forms]).gather(codes).shift(fill_value=True).equals(is_row):
        raise NeedsXmlParser
    return codes, pl.DataFrame([form.parse() for form in forms], _WRITTEN, orient="row")


class _Form(NamedTuple):
    """A cell or the start of a row, without its name and its value. It ends with the start of the next one's tag."""

    head: str
    tail: str | None
    is_row: bool

    @property
    def ends_row(self) -> bool:
        return (self.tail or self.head).endswith(_NEXT_ROW)

    def parse(self) -> RawCell:
        head, tail, is_row = self
        if is_row and tail is None and re.fullmatch(_ROW_HEAD, head):
            return RawCell("n", 0, False, None)
        if is_row or _HOLE in head or re.search("<[!?]", f"{head}<{tail}"):
            raise NeedsXmlParser
        value = "" if tail is None else f"{'' if head.endswith(_INLINE_STARTS) else '<v>'}{_HOLE}<{tail}"
        xml, is_ended = re.subn(rf"(</row>{_SPACE}<row|<c)\Z", "", head + value)
        written = _written(fromstring(f'<c xmlns="{MAIN_NS}" r=""{xml}'))
        if not is_ended or (value and written.text != _HOLE):
            raise NeedsXmlParser
        return written


def _written(cell: Element) -> RawCell:
    type, inline = cell.get("t", "n"), cell.find(_INLINE)
    text = cell.findtext(_VALUE) if type != "inlineStr" else None if inline is None else rich_text(inline)
    return RawCell(type, int(cell.get("s") or 0), inline is None and cell.find(_FORMULA) is not None, text)
