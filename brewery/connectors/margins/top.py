"""Finds the header: what stands above it, whether there is one, and how many rows it has.

The evidence is contrast. A header has text above columns of numbers or dates, and a first row of data has values like
those below it. Lines above the table are narrower than its header, or set apart by an empty row. For example, in

    Account,12345678
    Date,Text,Amount
    2031-03-14,rent,-400.00

only line 2 has text above the date and the amount, and line 1 is narrower, so it is skipped.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from brewery.connectors.margins.bottom import is_period
from brewery.connectors.margins.names import (
    carries_on_header,
    fits,
    has_only_names,
    has_usual_names,
    is_above_values,
    is_data,
    is_rule,
    outdoes_as_header,
    underlines,
)
from brewery.connectors.margins.record_types import HEADER_TYPES, are_details, is_header_record
from brewery.connectors.margins.rows import (
    CellKind,
    MarginOptions,
    TextRow,
    Unclear,
    column_kinds,
    is_value,
    kind_of,
    span,
)

TOP_ROWS = 150
"""How many rows the rules look at."""
_EVIDENCE_ROWS = 12
_MAX_PREAMBLE_ROWS = 40
_ABOUT = (
    r"(?i)(?:\w+ )?(title|source|dataset|series|units?|notes?|release|released|published|updated|frequency"
    r"|licen[cs]e)(?: \w+){0,2}:?"
)
"""The labels of lines that describe a table."""


class Top(NamedTuple):
    start: int
    """The position among the rows of the table's first."""
    header_rows: int
    """How many rows give names. If none do, the table starts with data."""
    is_underlined: bool = False

    @property
    def body(self) -> int:
        """The position of the first row of data."""
        return self.start + self.header_rows + self.is_underlined


def is_plain(first: Sequence[str], second: Sequence[str], later: Sequence[str]) -> bool:
    """Whether these rows are of an ordinary table, given that those between have no gap and as many cells.

    This is quick, and spares most files the rules.
    """
    if not all(name[:1].isalpha() and not re.search(r"[@:]|\d[-/, ]", name) for name in first):
        return False
    if first[0].upper() in HEADER_TYPES:
        return False
    has_number = any(cell.lstrip("-").replace(".", "", 1).isdecimal() for cell in second)
    return has_number and second[0][:1].isalpha() == later[0][:1].isalpha()


def find_start(rows: Sequence[TextRow], options: MarginOptions) -> int:
    """Return the position of the table's first row."""
    if options.skip_rows is not None:
        return 0
    if rows and not options.header_rows and is_header_record(rows[0], rows[1:_EVIDENCE_ROWS]):
        return _after_header_record(rows, options)
    start, doubt = 0, None
    for at in range(1, len(rows)):
        if (options.header_rows or 1) > 1 and not rows[at].after_gap:
            continue
        try:
            if _starts_table(rows, start, at, options):
                start, doubt = at, None
        except Unclear as unclear:  # A header further down may yet settle it.
            doubt = unclear
    if doubt:
        raise doubt
    if not options.header_rows:
        _refuse_description(rows[start:], options)
        _refuse_labelled_lines(rows[start:], options)
        _refuse_title_above_text(rows[start:], options)
    return start


def find_header(rows: Sequence[TextRow], start: int, options: MarginOptions) -> Top:
    """Settle how many rows, from the one at `start`, are not data."""
    first, count = rows[start], options.header_rows or 1
    if options.header is False:
        return Top(start, 0)
    if start + count > len(rows):
        raise Unclear(f"the table has fewer than {count} rows", first.line, "Check `connection.header_rows`.")
    below = rows[start + count :]
    if options.header_rows != 1 and below and underlines(below[0], rows[start + count - 1]):
        return Top(start, count, is_underlined=True)
    if options.header_rows is None:
        is_detail = bool(below) and first.cell(0).isupper() and are_details([first, *below[:_EVIDENCE_ROWS]])
        is_detail = is_detail and first.cell(0) == below[0].cell(0)
        if options.header is None and (is_detail or is_data(first, _table_below(rows, start))):
            return Top(start, 0)
        if below and carries_on_header(first, below[0], _table_below(rows, start + 1)):
            hint = (
                "Set `connection.header_rows` to the number of rows that give names, or to 1 if this one is data. "
                f"If it is the only header, set `connection.skip_rows` to {below[0].line - 1}."
            )
            raise Unclear("this {unit} may be part of the header, since it has names above values", below[0].line, hint)
    return Top(start, count)


def find_declared_header(rows: Sequence[TextRow], names: Sequence[str], options: MarginOptions) -> Top:
    """As above, where the job names the columns. A table then has no header, unless something shows one."""
    if not rows or options.header is False:
        return Top(0, 0)
    if options.header or options.header_rows:
        return find_header(rows, find_start(rows, options), options._replace(header=True))
    wanted = list(map(_letters, names))
    for at, row in enumerate(rows[: _MAX_PREAMBLE_ROWS if options.skip_rows is None else 1]):
        below = _table_below(rows, at)
        kinds = column_kinds(below, len(row.cells))
        if any(is_value(kind) and kind == kind_of(cell) for cell, kind in zip(row.cells, kinds, strict=True)):
            break
        is_underlined = at + 1 < len(rows) and underlines(rows[at + 1], row) and row.filled > 1
        named = sum(is_value(kind) and kind_of(cell) == "text" for cell, kind in zip(row.cells, kinds, strict=True))
        is_whole = row.filled == len(names)
        is_header = list(map(_letters, row.cells)) == wanted or (is_whole and (is_underlined or named > 1))
        if is_header and (row.after_gap or all(each.filled < row.filled for each in rows[:at])):
            return Top(at, 1, is_underlined)
        if is_whole and named:
            hint = f"Set `connection.skip_rows` to {row.line} if so, or `connection.header` to false if it is data."
            raise Unclear("this {unit} may be a header, since it has text above values", row.line, hint)
    return Top(0, 0)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def joined_names(header: Sequence[TextRow], width: int) -> list[str]:
    """Join the rows of a header with spaces. If the last repeats names, a name above spans the empty cells after it."""
    *upper, last = ([row.cell(column) for column in range(width)] for row in header)
    named = list(filter(None, last))
    if len(set(named)) < len(named):
        for names in upper:
            for column in range(1, width):
                names[column] = names[column] or (names[column - 1] if last[column] else "")
    return [" ".join(filter(None, parts)) for parts in zip(*upper, last, strict=True)]


# What stands above the table.


def _after_header_record(rows: Sequence[TextRow], options: MarginOptions) -> int:
    first, second, *_ = rows
    may_name = fits(first, second) and first.filled >= second.filled and has_only_names(first)
    if options.header is False or not (may_name or options.header):
        return 1
    if options.header or has_usual_names(first) or not first.cell(0).isupper():
        return 0
    hint = "Set `connection.header` to false to leave it out, or to true if it names the columns."
    raise Unclear("this {unit} may be a header record that describes the file, and not its columns", first.line, hint)


def _starts_table(rows: Sequence[TextRow], start: int, at: int, options: MarginOptions) -> bool:
    """Whether the table starts at `at`, and not at `start`."""
    row, first, previous = rows[at], rows[start], rows[at - 1]
    is_commented = previous.first.startswith("#") and first.first.startswith("#") and not row.first.startswith("#")
    is_wider = row.filled > first.filled and row.extent > first.extent
    differs = not fits(first, row) and not (options.pad_short_rows and len(row.cells) < len(first.cells))
    has_holes = first.filled < row.filled and first.filled == 1 and len(row.cells) > 2
    if not (is_wider or differs or has_holes or row.after_gap or is_commented) or is_rule(row):
        return False

    above, below = rows[start:at], _table_below(rows, at)
    heads_nothing = at + 1 < len(rows) and not below and not options.pad_short_rows
    if heads_nothing or row.filled < min(2, max(len(row.cells), len(first.cells))):
        return False
    kinds = column_kinds(below, len(row.cells))
    names_values = is_above_values(row, below, kinds)
    is_named = options.header is not False and (names_values or has_only_names(row))

    if is_commented and names_values and len(above) > 1:
        return True
    if all(each.filled < row.filled for each in above) and (is_wider or has_holes):
        is_title = all(each.filled == 1 for each in above)
        if not (row.after_gap or is_title or differs or is_commented or _names_values_alone(row, above, names_values)):
            return False
        heads_rows = options.pad_short_rows or (bool(below) and below[0] is rows[at + 1] and not below[0].after_gap)
        stands_out = row.after_gap or (has_usual_names(row) and not any(map(has_usual_names, [first, *below])))
        is_shown = names_values or is_commented or (is_title and stands_out and heads_rows)
        if is_named and is_shown and _is_preamble(above, row, is_title):
            return True
        if differs:  # One longer row is damage. Several, and no more like the first, are a table.
            is_table = len(below) >= (1 if row.after_gap else len(above)) and not _any_fits(first, rows[at + 1 :])
        else:
            is_table = 2 * sum(each.extent > first.extent for each in below) > len(below)
            is_table = is_table and (is_title or is_named or len(above) == 1)
        if is_table or (names_values and row.after_gap):
            raise _may_be_title(first, row, f"the rows from {{unit}} {row.line} on have more cells", options)
    elif names_values and not _continues(above, row, kinds):
        # Some line above is as wide as the table, or wider.
        if len(row.cells) == 1 and (len(above) > 2 or not row.first.replace(" ", "").isalpha()):
            return False  # In one column, a gap is most often a missing value.
        if is_commented or (row.after_gap and len(above) == 1 and differs):
            return True
        if row.after_gap or is_wider or len(below) > len(above):
            raise _may_be_title(first, row, f"another header seems to stand on {{unit}} {row.line}", options)
    return False


def _refuse_description(rows: Sequence[TextRow], options: MarginOptions) -> None:
    """Lines such as `Title,…` and `Source,…` have the shape of a table of two columns, but text in place of figures."""
    if len(rows) < 4 or len(rows[0].cells) != 2 or not re.fullmatch(_ABOUT, rows[0].cell(0)):
        return
    labelled = [at for at, row in enumerate(rows[:_MAX_PREAMBLE_ROWS]) if re.fullmatch(_ABOUT, row.cell(0))]
    above, below = rows[1 : labelled[-1] + 1], rows[labelled[-1] + 1 :][:_EVIDENCE_ROWS]
    has_text = any(kind_of(row.cell(1)) == "text" for row in above)
    subjects = {found[1].lower() for row in rows[: len(above) + 1] if (found := re.fullmatch(_ABOUT, row.cell(0)))}
    if has_text and len(subjects) > 1 and 2 * len(labelled) > len(above) and column_kinds(below[1:], 2)[1] == "number":
        raise _may_be_title(rows[0], below[0], f"the labels up to {{unit}} {above[-1].line} describe a table", options)


def _refuse_labelled_lines(rows: Sequence[TextRow], options: MarginOptions) -> None:
    """Instruments write names and settings that are as wide as the table, and with no gap. Only values then follow."""
    keys = (row.cell(0) for row in rows[:_MAX_PREAMBLE_ROWS])
    at = next((at for at, key in enumerate(keys) if kind_of(key) != "text" or is_period(key)), 0)
    if at < 3 or len(below := rows[at : at + _EVIDENCE_ROWS]) < 3:
        return
    kinds = column_kinds(below, len(rows[at].cells))
    if all(is_period(row.cell(0)) for row in below):
        kinds[0] = "date"
    if all(map(is_value, kinds)) and len(kinds) > 1 and "text" in column_kinds(rows[1:at], len(kinds))[1:]:
        start = rows[at - 1] if rows[at - 1].filled == len(kinds) else rows[at]
        raise _may_be_title(rows[0], start, f"the values start only on {{unit}} {rows[at].line}", options)


def _refuse_title_above_text(rows: Sequence[TextRow], options: MarginOptions) -> None:
    if len(rows) < 3 or options.header is not None or not outdoes_as_header(rows[1], rows[0]):
        return
    if not any(is_value(kind_of(cell)) for row in rows[1:_EVIDENCE_ROWS] for cell in row.cells):
        raise _may_be_title(rows[0], rows[1], f"{{unit}} {rows[1].line} has the usual names of columns", options)


def _names_values_alone(row: TextRow, above: Sequence[TextRow], names_values: bool) -> bool:
    """Whether the row is a header under pairs of a name and a value, which a spreadsheet has padded."""
    return names_values and row.filled > 2 and all(each.extent <= 2 and each.cell(0) for each in above)


def _is_preamble(above: Sequence[TextRow], header: TextRow, is_title: bool) -> bool:
    """Whether narrower rows are surely neither a table of their own, nor the upper part of the header."""
    if all(row.first.startswith("#") for row in above):
        return True
    if len(above) > _MAX_PREAMBLE_ROWS or (is_title and not header.after_gap and _spans(above[-1], header)):
        return False
    for at, row in enumerate(above):
        below = _table_below(above, at)
        kinds = column_kinds(below, len(row.cells))
        has_text = any(kind_of(each.cell(1)) == "text" for each in below)
        is_pairs = row.first.endswith(":") or (row.filled <= 2 and (len(below) < 2 or has_text))
        if not is_pairs and is_above_values(row, below, kinds):
            return False
    return True


def _spans(upper: TextRow, header: TextRow) -> bool:
    """Whether a lone cell may name a group of columns, which a title in the first cell does not."""
    return upper.extent > 1 and len(upper.cells) == len(header.cells)


def _continues(above: Sequence[TextRow], row: TextRow, kinds: Sequence[CellKind]) -> bool:
    """Whether the rows above are the start of the very table that goes on below `row`."""
    first, *others = above
    if not fits(first, row):
        return False
    if list(first.cells) == list(row.cells):
        return True
    own = column_kinds(others, len(kinds))
    is_alike = all(mine in (theirs, "missing") for mine, theirs in zip(own, kinds, strict=True) if is_value(theirs))
    return bool(others) and is_alike and has_only_names(first)


def _may_be_title(first: TextRow, row: TextRow, cause: str, options: MarginOptions) -> Unclear:
    hint = f"Set `connection.skip_rows` to {row.line - 1} if the table starts there, or to {first.line - 1} if here."
    if options.header is not False and not options.header_rows and not row.after_gap and fits(first, row):
        hint += " If the header has several rows, also set `connection.header_rows`."
    return Unclear(f"this {{unit}} may be a title and not the header, since {cause}", first.line, hint)


def _table_below(rows: Sequence[TextRow], at: int) -> list[TextRow]:
    """The next rows that fit under this one, up to a gap. Lone cells among wider rows are headings or notes."""
    header, found = rows[at], list[TextRow]()
    for row in rows[at + 1 : at + 1 + _EVIDENCE_ROWS]:
        if row.after_gap and found:
            break
        if fits(header, row) and (row.filled > 1 or header.filled < 2) and not is_rule(row):
            found.append(row)
        elif len(row.cells) > len(header.cells) and row.extent > header.extent:
            break
    return found


def _any_fits(row: TextRow, others: Sequence[TextRow]) -> bool:
    return any(fits(row, other) for other in others[:_EVIDENCE_ROWS])


def notes_on(rows: Sequence[TextRow], top: Top, options: MarginOptions, unit: str) -> list[str]:
    """What the rules have found, for the run's summary."""
    notes = []
    if top.start:
        notes.append(f"title on {span(rows[0].line, rows[top.start - 1].line, unit)} skipped")
    if not top.header_rows and options.header is None:
        notes.append("no header found, so the columns are column_1, column_2, …")
    if top.is_underlined:
        notes.append(f"dashes on {unit} {rows[top.body - 1].line} skipped")
    return notes
