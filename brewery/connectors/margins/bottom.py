"""Finds what stands below a table: notes, and a row that may hold its totals.

Going up from the end, rows are set aside until one is data. Those rows are a footer if the first of them is surely no
data: it comes after a gap and lacks the table's shape, or it starts as notes do. One of the last rows of data is then
offered to `totals`, if it has a totals row's label or stands out from the others.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

from brewery.connectors.margins.record_types import TRAILER_TYPES
from brewery.connectors.margins.rows import (
    CellKind,
    MarginOptions,
    TextRow,
    Unclear,
    column_kinds,
    is_value,
    kind_of,
    number_in,
    shape_of,
)

BOTTOM_ROWS = 80
"""How many rows the rules look at."""
TOTALS_ROWS = 6
"""A totals row is sought among this many last rows, since such rows as a tax or a mean may follow it."""
LABEL_PARTS = ("otal", "OTAL", "umme")
TRIED_LABELS = 3
"""Between the first and the last rows, a subtotal is sought in this many rows that hold one of those parts."""

_SENTENCE_WORDS = 7
_WHOLE_WORDS = (
    "razem|ogółem|celkem|spolu|összesen|ukupno|skupaj|toplam|jumlah|i alt|yhteensä|kokku|kopā|iš viso|σύνολο"
    "|итого|всего|усього|всього|общо|合計|合计|总计|總計|総計|小計|小计|합계|총계|소계|المجموع|tổng cộng"
)
_TOTAL_WORDS = ("tot", "sum", "som", "gesamt", *_WHOLE_WORDS.split("|"))
_TOTAL = (
    r"(?i)(?<![^\W\d])(?:(?:sub)?tot(?:als?|ale|aal|aux|alt|ales)|sum(?:ma|a)?|\w*summe|somme|(?:ins)?gesamt\w*"
    rf"|{_WHOLE_WORDS})(?![^\W\d])"
)
_SUMMARY_WORDS = ("all", "overall", "alle", "tous", "ensemble", "todos", "combined", "average", "avg", "mean", "result")
"""A last row that starts with one of these may sum up the others. They are too common to count anywhere else."""
_PERIOD = r"(?:FY ?|Q\d[- ])?(?:19|20)\d\d(?![\d.,])"
_CLOSING_WORDS = ("balance", "saldo", "solde", "kontostand", "trailer")
_CLOSING = r"(?i)\W*(?:\w+ )?(?:balance|\w*saldo|solde|kontostand)\b|trailer\b"
_DATED = r"(?:\w{1,9}[-/., ]+){0,3}(?:19|20)\d\d(?:[01]\d[0-3]\d)?(?!\d)|\d\d?[-/.]\w{1,3}[-/.]\d\d\b"
_QUANTITY = r"\d+:\d\d(?::\d\d)?|-?\d[\d.,]* [^\W\d]{1,3}"
_SURE_NOTE = (
    r"(?i)\(?\d[\d,]* (?:rows?|records?|lines?)(?: \w+ed| found| in set.*)?\W*$|©|\(c\) |\W*end\W*$"
    r"|(?:data )?(?:sources?|notes?|footnotes?|quelle|hinweis|fuente|fonte|bron|disclaimer|legend) ?:"
    r"|copyright\b.*\d{4}|\W*end of (?:report|file|data|statement|list)\W*$|page \d+ of\b"
    r"|(?:report |file )?(?:generated|exported|printed|downloaded|created|retrieved) (?:on|at|by|from)\b.*\d"
    r"|(?:report|file) (?:creation|run) (?:time|date)\b.*\d"
    r"|(?:total (?:rows|records)|(?:row|record) count|number of (?:rows|records))\b|[-=_*]{4,}$"
)
_NOTE = (
    rf"{_SURE_NOTE}|\(?\d[\d,]* (?:rows?|records?|lines?)\b|\*+ ?\w+ |\[?\*+ ?end|-+ ?end|# |---$"
    r"|no (?:data|records|rows|results|transactions) (?:found|available)\b"
    r"|(?:copyright|end of (?:report|file|data|statement|list))\b"
    r"|(?:report |file )?(?:generated|exported|printed|downloaded|created|retrieved) (?:on|at|by|from)\b"
)
"""Text that starts so may also be a value, such as the title of a book."""


class Bottom(NamedTuple):
    footer: int
    """The position of the first row below the table, or the number of rows."""
    totals: Sequence[int] = ()
    """The positions of rows that are to be checked against the sums of those above them."""


def is_plain(last: Sequence[str], width: int, above: str) -> bool:
    """Whether a table surely ends with this row, under this text and with no gap. This spares most files the rules."""
    if len(last) < width or last[0][:1] in ("", "#") or 2 * last.count("") >= width or (width == 1 and " " in last[0]):
        return False
    if last[0].upper() in TRAILER_TYPES or is_summary_label(last[0]) or re.search("----|====|____", above + last[-1]):
        return False
    text = "".join(last).lower()
    return not any(word in text for word in _TOTAL_WORDS + _CLOSING_WORDS) and not mentions_total(above)


def stands_out(last: Sequence[str], upwards: Iterable[Sequence[str]]) -> bool:
    """Whether a last row with no known label may sum up the rows above it, which are given from the nearest on.

    It may if it lacks their date, or if a figure is as great as all of theirs together. Most files settle this in a row
    or two.
    """
    rows = (cells for cells in upwards if len(cells) == len(last))
    if (previous := next(rows, None)) is None or (last[0].isdecimal() and previous[0].isdecimal()):
        return False
    if re.search(r"\d", previous[0]):
        if shape_of(last[0]) == shape_of(previous[0]):
            return False
        if re.match(_DATED, previous[0]):
            return True
    figures = (column for column, cell in enumerate(last) if column and re.match(r"\W*\d", cell))
    left = {(at, mark): number_in(last[at], mark) * (1 + 1e-9) for at in figures for mark in ".,"}
    height = 0
    for cells in chain([previous], rows):
        taken = ((key, number_in(cells[key[0]], key[1])) for key in left)
        left = {key: left[key] - number for key, number in taken if 0 <= number < left[key]}
        if not left:
            return False
        height += 1
    return height > 2


def lacks_date(row: TextRow, above: Sequence[TextRow]) -> bool:
    """Whether all rows above start with a year or a date, and this one with something else, such as `YTD`."""
    shape = shape_of(row.cells[0])
    return all(re.match(_DATED, each.cells[0]) and shape_of(each.cells[0]) != shape for each in above)


def mentions_total(text: str) -> bool:
    """The pattern is slow, so only the lines that hold one of its words are searched."""
    text = text.lower()
    words = [word for word in _TOTAL_WORDS if word in text]
    return any(re.search(_TOTAL, line) for word in words for line in text.split("\n") if word in line)


def is_total_label(cell: str) -> bool:
    return len(cell) < 60 and bool(re.search(_TOTAL, cell))


def is_summary_label(cell: str) -> bool:
    """Whether it is such as `All`, `All regions` or `Average:`."""
    first, *others = cell.lower().strip("():").split() or [""]
    return first in _SUMMARY_WORDS and len(others) < 2


def may_lead_with_totals(cells: Sequence[str]) -> bool:
    """Whether a table's first row is worth checking against the sums of the others."""
    return not cells[0] or is_summary_label(cells[0]) or mentions_total("\n".join(cells))


def has_only_figures(row: TextRow) -> bool:
    """Whether it has numbers, and no label."""
    return not row.cells[0] and {kind_of(cell) for cell in row.cells} == {"number", "missing"}


def has_bare_label(row: TextRow) -> bool:
    """Whether the label is such as `Grand total:`, and not such as `Total Wine`."""
    return any(is_total_label(cell) and not re.sub(rf"{_TOTAL}|grand|\W", "", cell) for cell in row.cells)


def is_hollow(row: TextRow, rows: Sequence[TextRow]) -> bool:
    """Whether the row lacks a cell that nearly all the others have."""
    if all(row.cells):
        return False
    others = [each for each in rows if each is not row and each.filled > 1 and not has_total_label(each)]
    empty = (column for column, cell in enumerate(row.cells) if not cell)
    return any(5 * sum(bool(each.cell(column)) for each in others) > 4 * len(others) for column in empty)


def is_category(rows: Sequence[TextRow], at: int) -> bool:
    """Whether a total is a row like any other, as statistics have for each year: whole, and with a neighbour's key."""
    row = rows[at]
    if is_hollow(row, rows) or any(cell.lower().startswith("subtotal") for cell in row.cells):
        return False
    if at > 2 and all(map(has_total_label, rows[at - 3 : at])):
        return True  # The rows are sorted by category.
    column = next((column for column, cell in enumerate(row.cells) if is_total_label(cell)), 0)
    kinds = [each.cell(column) for each in rows if each.cell(column) != row.cells[column]]
    if len(rows) - len(kinds) > 1 and len(set(kinds)) == len(kinds):
        return False  # Categories would come again in each group.
    neighbours = [each for each in (*rows[at - 1 : at], *rows[at + 1 : at + 2]) if not has_total_label(each)]
    keys = [(column, cell) for column, cell in enumerate(row.cells) if cell.strip("0.,-")]
    return len(keys) > 2 and any(each.cell(column) == cell for each in neighbours for column, cell in keys)


def is_period(cell: str) -> bool:
    return bool(re.match(_PERIOD, cell)) or kind_of(cell) == "date"


def has_total_label(row: TextRow) -> bool:
    return any(map(is_total_label, row.cells))


def is_ruled(row: TextRow) -> bool:
    """Whether it is a line such as reports draw above and below their totals."""
    return all(re.fullmatch("[-=_]{4,}|", cell) for cell in row.cells)


def without_rules(rows: Sequence[TextRow]) -> list[TextRow]:
    return [row for row in rows if not is_ruled(row)]


def is_prose(text: str) -> bool:
    return len(text.split()) > 2 or bool(re.match(_NOTE, text))


def find_bottom(rows: Sequence[TextRow], width: int, options: MarginOptions, last_line: int) -> Bottom:
    """Judge the last rows of a table that has `width` columns, in a file that ends with `last_line`."""
    full = [row for row in rows if len(row.cells) >= width and row.extent <= width and 2 * row.filled > width]
    kinds = column_kinds(full[:-1] or full, width)
    footer = len(rows)
    while footer and not _is_data(rows[footer - 1], kinds, options):
        footer -= 1
    # Rows that merely lack values are data, until one is set apart or reads as a note.
    while footer < len(rows) and not _starts_footer(rows, footer, kinds, options, last_line):
        footer += 1
    suspects = range(max(footer - TOTALS_ROWS, 1), footer)[::-1] if width > 1 else range(0)
    last = islice((at for at in suspects if _may_be_totals(rows[:footer], at)), 1)
    undated = (at for at in suspects if 1 < at < footer - 1 and _may_be_undated_totals(rows[at], rows[:at]))
    return Bottom(footer, [*last, *islice(undated, 1)])


def refuse_closing_row(rows: Sequence[TextRow], last_line: int) -> None:
    """A closing balance or a trailer record has a figure, but not the date or the number that each row starts with."""
    if len(rows) < 2 or not re.match(_CLOSING, (row := rows[-1]).first):
        return
    if is_value(kind := column_kinds(rows[:-1], 1)[0]) and kind_of(row.cell(0)) != kind:
        raise Unclear("this may be a footer and not data", row.line, settle_hint(row, last_line))


def has_only_quantities(row: TextRow) -> bool:
    """Whether its figures are all such as `21:45` or `20 kg`, which are not added up."""
    figures = [cell for cell in row.cells if re.search(r"\d", cell)]
    return bool(figures) and all(re.fullmatch(_QUANTITY, cell) and kind_of(cell) != "number" for cell in figures)


def settle_hint(row: TextRow, last_line: int) -> str:
    what = "it out" if row.line == last_line else "out all from here on"
    return f"Set `connection.skip_footer` to {last_line - row.line + 1} to leave {what}, or to 0 if it is data."


def _is_data(row: TextRow, kinds: Sequence[CellKind], options: MarginOptions) -> bool:
    width = len(kinds)
    if width == 1:
        return not re.match(_NOTE, row.first) or (kinds[0] == "text" and not row.after_gap)
    if row.extent > width or (len(row.cells) < width and not options.pad_short_rows) or is_ruled(row):
        return False
    own = [kind_of(row.cell(column)) for column in range(width)]
    has_values = any(is_value(kind) and kind == mine for kind, mine in zip(kinds, own, strict=True))
    if has_values and has_total_label(row) and not re.match(_NOTE, row.first):
        return True
    if is_value(kinds[0]):
        return own[0] != "text" or (has_values and 2 * row.filled > width + 1)
    return row.filled > 1 and not (re.match(_NOTE, row.first) and 2 * row.filled <= width)


def _starts_footer(
    rows: Sequence[TextRow], at: int, kinds: Sequence[CellKind], options: MarginOptions, last_line: int
) -> bool:
    row, width = rows[at], len(kinds)
    if at and width > 1 and all(map(is_ruled, rows[at:])):
        # Dashes that also stand far above the totals mean that a value is missing.
        return not any(each.cells == row.cells for each in rows[: max(at - TOTALS_ROWS, 0)])
    if kind_of(row.first) != "text" and not re.match(_NOTE, row.first):
        return False
    is_ragged = row.extent > width or (len(row.cells) < width and not options.pad_short_rows)
    misfits = is_value(kinds[0]) and bool(row.cell(0))
    is_sparse = 2 * row.filled <= max(width, 4)
    is_lone = row.filled == 1 < width and not any(above.filled == 1 for above in rows[:at])
    if re.match(_NOTE, row.first) and (row.after_gap or is_ragged or misfits or is_lone):
        if is_ragged or misfits or (row.after_gap and width > 1) or re.match(_SURE_NOTE, row.first):
            return True
        raise Unclear("this may be a footer and not data", row.line, settle_hint(row, last_line))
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


def _may_be_undated_totals(row: TextRow, above: Sequence[TextRow]) -> bool:
    is_figure = (kind_of(cell) == "number" for cell in row.cells[1:])
    return lacks_date(row, above) and any(is_figure) and not (has_total_label(row) or has_only_figures(row))


def _may_be_totals(rows: Sequence[TextRow], at: int) -> bool:
    row, above, is_last = rows[at], without_rules(rows[:at]), at == len(rows) - 1
    if not any(kind_of(cell) == "number" for cell in row.cells):
        is_new = not any(map(has_total_label, above))
        return is_last and at > 1 and is_new and has_bare_label(row) and has_only_quantities(row)
    if not has_total_label(row):
        if not is_last or len(above) < 2:
            return False
        if is_summary_label(row.cells[0]):
            is_new = all(each.cells[0] != row.cells[0] for each in above)
            return is_new and not any(map(has_total_label, above[-TOTALS_ROWS:]))
        if not has_only_figures(row):
            return stands_out(row.cells, (each.cells for each in reversed(above)))
        has_keys = above[-1].cells[0] and all(each.cells[0] or has_only_figures(each) for each in above)
        return bool(has_keys)
    is_odd = not is_category(rows, at) and (has_bare_label(row) or is_hollow(row, rows))
    labels = [(column, cell) for column, cell in enumerate(row.cells) if is_total_label(cell)]
    recurs = any(sum(each.cell(column) == label for each in above) > 2 for column, label in labels)
    return (is_odd and at > 1) or (is_last and not (recurs and at > BOTTOM_ROWS // 2))
