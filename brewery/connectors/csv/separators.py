"""What the first rows show of a CSV file's separator, before it is known which of them is the header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from brewery.connectors.csv.head import FileHead, HeadRows, NeedMore
from brewery.connectors.margins.rows import TextRow, Unclear, column_kinds, is_value, kind_of
from brewery.connectors.margins.top import TOP_ROWS
from brewery.native import Dialect

UNIT_SEPARATOR = "\x1f"
"""Stands for the delimiter of a file with one column."""
NUMBER = re.compile(r" *[-+]?\d[\d.]*(,\d+)? *")
_DOUBTFUL_SEPARATORS = ":!#*¦§¬þ，；"


def first_rows(head: FileHead, at: int, separators: str, quoting: Dialect) -> HeadRows:
    """Split the first rows at the separator that splits most of them, and most evenly."""
    outlines, end = list[str](), at
    with suppress(NeedMore):
        while len(outlines) < TOP_ROWS and not head.is_end(end):
            outline, end = head.outline(end, separators, quoting)
            outlines.append(outline)
    marks = [mark for mark in reversed(separators) if any(mark in outline for outline in outlines)]
    if len(separators) > 1 and all(NUMBER.fullmatch(outline) for outline in outlines if "," in outline):
        marks = [mark for mark in marks if mark != ","]  # These are decimal commas.
    return max(
        (head.rows(at, quoting._replace(delimiter=mark), TOP_ROWS) for mark in marks or UNIT_SEPARATOR), key=_evenness
    )


def _evenness(found: HeadRows) -> int:
    widths = Counter(len(row.cells) for row in found.rows if len(row.cells) > 1)
    return widths.total() + max(widths.values(), default=0)


def has_decimal_commas(cells: Sequence[str]) -> bool:
    """Whether all commas in a row stand within numbers. `7,1;2;3` is not enough, since it may be an id and a list."""
    marked = [cell for cell in cells if "," in cell]
    if not marked or any(kind_of(cell) != "number" for cell in marked):
        return False
    return len(marked) > 1 or any(kind_of(cell) in ("date", "text") for cell in cells)


def refuse_other_separator(rows: Sequence[TextRow]) -> None:
    """Lines that all split alike at another mark, or at spaces, are most likely not one column."""
    lines = [row.first for row in rows if row.first.strip("-= ")]
    if len(lines) < 2 or any(is_value(kind_of(line)) for line in lines[:2]):
        return
    for usual in ",;\t":
        count = 0 if f"{usual} " in lines[0] else lines[0].count(usual)
        if count > 1 and all(line.count(usual) >= count for line in lines):
            hint = "Export the table again, or set `connection.delimiter` to a comma if this is one column."
            raise Unclear("each line seems to be a whole row within one pair of quotes", rows[0].line, hint)
    for mark in (*_DOUBTFUL_SEPARATORS, None):
        names, *split = (line.split(mark) for line in lines)
        if len(names) < 2 or 5 * sum(len(cells) == len(names) for cells in split) < 4 * len(split):
            continue
        typed = sum(map(is_value, column_kinds([TextRow(0, cells) for cells in split], len(names))))
        if mark or "  " in lines[0] or typed > 1 or (typed and len(names) > 2):
            message = f"the cells seem to be separated by {repr(mark) if mark else 'spaces'}"
            hint = "Set `connection.delimiter` to that character, or to a comma if this is one column."
            if mark and not mark.isascii():
                hint = "Replace that character with a tab, or set `connection.delimiter` to a comma for one column."
            hint += "" if mark else " For columns that are lined up, set the source's `type` to fixed."
            raise Unclear(message, rows[0].line, hint)
