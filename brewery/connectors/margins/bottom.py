"""Finds what stands below a table: notes, and a row that may hold its totals.

Going up from the end, rows are set aside until one is data. Those rows are a footer if the first of them is surely no
data: it comes after a gap and lacks the table's shape, or it starts as notes do. The last row of data is then offered
to `totals`, if it has a totals row's label.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from brewery.connectors.margins.rows import CellKind, MarginOptions, Row, Unclear, column_kinds, is_value, kind_of

BOTTOM_ROWS = 80
"""How many rows the rules look at."""

_SENTENCE_WORDS = 7
_TOTAL_WORDS = (
    "tot",
    "sum",
    "som",
    "gesamt",
    "insgesamt",
    "razem",
    "итог",
    "всего",
    "合計",
    "合计",
    "总计",
    "yhteensä",
)
_TOTAL = (
    r"(?i)(?<![^\W\d])(?:(?:sub)?tot(?:als?|ale|aal|aux|alt|ales)|sum(?:m[ea]|a)?|somme|(?:ins)?gesamt\w*|razem"
    r"|итого|всего|合計|合计|总计|yhteensä)(?![^\W\d])"
)
_NOTE = (
    r"(?i)\(?\d[\d,]* (?:rows?|records?|lines?)\b|©|\(c\) |\*+ ?\w+ |\[?\*+ ?end|-+ ?end|# "
    r"|(?:data )?(?:sources?|notes?|footnotes?|quelle|hinweis|fuente|fonte|bron|disclaimer|legend) ?:"
    r"|(?:copyright|end of (?:report|file|data|statement|list)|page \d+ of)\b"
    r"|(?:report |file )?(?:generated|exported|printed|downloaded|created|retrieved) (?:on|at|by|from)\b"
    r"|(?:total (?:rows|records)|(?:row|record) count|number of (?:rows|records))\b|[-=_*]{4,}$"
)


class Bottom(NamedTuple):
    footer: int
    """The position of the first row below the table, or the number of rows."""
    may_be_totals: bool = False
    """Whether the row before that one is to be checked against the sums of the others."""


def is_plain(last: Sequence[str], width: int) -> bool:
    """Whether a table surely ends with this row, given no gap near it. This spares most files the rules."""
    if len(last) < width or not last[0] or 2 * last.count("") >= width or (width == 1 and " " in last[0]):
        return False
    text = "".join(last).lower()
    return not any(word in text for word in _TOTAL_WORDS)


def has_total_label(row: Row) -> bool:
    return any(len(cell) < 60 and re.search(_TOTAL, cell) for cell in row.cells)


def is_prose(text: str) -> bool:
    return len(text.split()) > 2 or bool(re.match(_NOTE, text))


def find_bottom(rows: Sequence[Row], width: int, options: MarginOptions, last_line: int) -> Bottom:
    """Judge the last rows of a table that has `width` columns, in a file that ends with `last_line`."""
    full = [row for row in rows if len(row.cells) >= width and row.extent <= width and 2 * row.filled > width]
    kinds = column_kinds(full[:-1] or full, width)
    footer = len(rows)
    while footer and not _is_data(rows[footer - 1], kinds, options):
        footer -= 1
    # Rows that merely lack values are data, until one is set apart or reads as a note.
    while footer < len(rows) and not _starts_footer(rows, footer, kinds, options, last_line):
        footer += 1
    return Bottom(footer, footer > 1 and _may_be_totals(rows[footer - 1], rows[: footer - 1], width))


def settle_hint(row: Row, last_line: int) -> str:
    return f"Set `connection.skip_footer` to {last_line - row.line + 1} to leave it out, or to 0 if it is data."


def _is_data(row: Row, kinds: Sequence[CellKind], options: MarginOptions) -> bool:
    width = len(kinds)
    if width == 1:
        return not re.match(_NOTE, row.first) or (kinds[0] == "text" and not row.after_gap)
    if row.extent > width or (len(row.cells) < width and not options.pad_short_rows):
        return False
    own = [kind_of(row.cell(column)) for column in range(width)]
    has_values = any(is_value(kind) and kind == mine for kind, mine in zip(kinds, own, strict=True))
    if has_values and has_total_label(row) and not re.match(_NOTE, row.first):
        return True
    if is_value(kinds[0]):
        return own[0] != "text" or (has_values and 2 * row.filled > width + 1)
    return row.filled > 1 and not (re.match(_NOTE, row.first) and 2 * row.filled <= width)


def _starts_footer(
    rows: Sequence[Row], at: int, kinds: Sequence[CellKind], options: MarginOptions, last_line: int
) -> bool:
    row, width = rows[at], len(kinds)
    if kind_of(row.first) != "text" and not re.match(_NOTE, row.first):
        return False
    is_ragged = row.extent > width or (len(row.cells) < width and not options.pad_short_rows)
    misfits = is_value(kinds[0]) and bool(row.cell(0))
    is_sparse = 2 * row.filled <= max(width, 4)
    is_lone = row.filled == 1 < width and not any(above.filled == 1 for above in rows[:at])
    if re.match(_NOTE, row.first) and (row.after_gap or is_ragged or misfits or is_lone):
        return True
    if not at:
        return False
    is_label = is_prose(row.first) or row.first.replace(" ", "").rstrip(":").isalpha()
    is_remark = is_lone and (len(row.first.split()) >= _SENTENCE_WORDS or has_total_label(rows[at - 1]))
    is_unlike = (misfits and is_label) or (is_ragged and (row.filled == 1 or is_prose(row.first))) or is_remark
    data_follows = is_value(kinds[0]) and any(kind_of(below.cell(0)) == kinds[0] for below in rows[at:])
    if row.after_gap and is_sparse and is_unlike and not data_follows:
        return True
    if row.after_gap:
        may_be_note = misfits or (not is_ragged and is_lone and (is_prose(row.first) or width > 2))
    else:
        may_be_note = misfits and not is_ragged and row.filled == 1 and is_prose(row.first)
    if may_be_note:
        hint = settle_hint(row, last_line)
        if has_total_label(rows[at - 1]):
            hint += f" To leave out the totals above it too, set it to {last_line - rows[at - 1].line + 1}."
        raise Unclear("this may be a footer and not data", row.line, hint)
    return False


def _may_be_totals(row: Row, above: Sequence[Row], width: int) -> bool:
    if width < 2 or not any(kind_of(cell) == "number" for cell in row.cells):
        return False
    labels = [(column, cell) for column, cell in enumerate(row.cells) if has_total_label(Row(0, [cell]))]
    if len(above) > BOTTOM_ROWS // 2 and any(sum(each.cell(at) == label for each in above) > 2 for at, label in labels):
        return False  # In a long table it is a category like any other, as statistics have for each year.
    is_unlabelled = not row.cells[0] and all(each.cells[0] for each in above) and len(above) > 1
    return bool(labels) or (is_unlabelled and all(kind_of(cell) in ("number", "missing") for cell in row.cells))
