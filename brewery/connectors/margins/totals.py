"""Proves whether a row holds totals, subtotals or a count, by adding up the rows above it.

A label proves nothing, since a firm may be named Total. The marks of the numbers are not known yet, so each column is
added up with a decimal point and with a decimal comma, and either may bear the figure out.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

from brewery.connectors.margins.bottom import (
    TOTALS_ROWS,
    find_bottom,
    has_bare_label,
    has_only_figures,
    has_total_label,
    is_category,
    is_hollow,
    is_period,
    is_ruled,
    is_summary_label,
    is_total_label,
    lacks_date,
    may_lead_with_totals,
    mentions_total,
    refuse_closing_row,
    settle_hint,
    without_rules,
)
from brewery.connectors.margins.labels import READ_ALL
from brewery.connectors.margins.record_types import has_other_codes, is_like_details, is_surely_typed, may_be_trailer
from brewery.connectors.margins.rows import MarginOptions, TextRow, Unclear, kind_of, number_in, plain_number

_FLOAT_ERROR = 1e-12
_ROUNDING_SHARE = 0.002
"""Rounded rows may miss their total by this much of it."""
_SURE_DIGITS = 4
"""Sums of so many digits in all, without the zeros at their ends, are not right by chance."""

Columns = Callable[[Sequence[int]], Iterable[Mapping[int, Sequence[str]]]]
"""Given some columns: their cells in all rows, in batches."""

Others = Callable[[int, Sequence[int]], Iterable[Mapping[int, Sequence[str]]]]
"""Given a position among the last rows and some columns: their cells in all the rows before it, in batches."""

Verdict = Literal["sum", "summary", "rounded", "doubled", "other"]
"""A summary is a count or a mean. A sum is doubled if subtotals stand among the rows."""


def find_end(
    rows: Sequence[TextRow], width: int, options: MarginOptions, last_line: int, others: Others | None
) -> tuple[int, str | None]:
    """Return how many of a table's last rows are data, and what the rest is, if there is any."""
    if rows and may_be_trailer(rows[-1], rows[:-1]) and _is_trailer(rows, others, last_line):
        return len(rows) - 1, "trailer record"
    footer, suspects = find_bottom(rows, width, options, last_line)
    for at in suspects:
        row = rows[at]
        if others is None and has_total_label(row):
            raise _unproved(row, "the rows above it cannot be read again", last_line)
        if others and _is_totals_row(rows[:footer], at, others, last_line):
            if at < footer - 1:
                raise _unproved(row, "more rows follow it", last_line)
            return at - is_ruled(rows[at - 1]), "totals row and footer" if footer < len(rows) else "totals row"
    refuse_closing_row(rows[:footer], last_line)
    refuse_subtotals(rows[:footer])
    return footer, "footer" if footer < len(rows) else None


def refuse_subtotals(rows: Sequence[TextRow]) -> None:
    """Look among a table's first or last rows for one that adds up those since the last such row, or until the next."""
    is_labelled = mentions_total("\n".join(cell for row in rows for cell in row.cells))
    if row := _find_subtotal(rows, is_labelled):
        raise _subtotal(row, "above")
    if is_labelled and (row := _find_subtotal(rows[::-1], is_labelled)) and is_category(rows, rows.index(row)):
        raise _subtotal(row, "below")


def refuse_first_subtotal(rows: Sequence[TextRow], at: int, above: Columns) -> None:
    """Judge a row with a total's label, deep in a table, by all the rows `above`. `rows` are those around it."""
    row, figures = rows[at], _figures(rows[at])
    if not figures or sum(bool(_figures(each)) for each in rows[at + 1 :]) < TOTALS_ROWS:
        return  # The last rows are for `find_end` to judge.
    if at and is_category(rows, at) and not _closes_group(row, rows[:at], rows[at + 1]):
        return
    sums = _Sums(figures)
    for batch in above(list(figures)):
        sums.add(batch)
    verdicts = sums.verdicts(figures)
    if "sum" in verdicts and ("other" not in verdicts or has_bare_label(row) or is_hollow(row, rows)):
        raise _subtotal(row, "above")


def _find_subtotal(rows: Sequence[TextRow], is_labelled: bool) -> TextRow | None:
    marked = [at for at, row in enumerate(rows) if has_only_figures(row) or (is_labelled and has_total_label(row))]
    unlabelled, labelled, misses = [], [], 0
    for before, at in pairwise([-1, *marked]):
        row, group = rows[at], [each for each in rows[before + 1 : at] if each.filled > 1]
        sums = _Sums(figures := _figures(row))
        sums.add({column: [each.cell(column) for each in group] for column in figures})
        if "sum" not in (verdicts := sums.verdicts(figures)):
            misses += before >= 0 and has_total_label(row)  # The first group may be cut short.
            continue
        if len(group) < 2:
            continue
        is_exact = "other" not in verdicts and not any(kind_of(cell) == "date" for cell in row.cells)
        if not has_total_label(row):
            unlabelled += [row] * is_exact
        elif not any(map(_figures, rows[at + 1 :])):
            continue  # The last row is for `find_end` to judge.
        elif is_category(rows, at):
            labelled += [row] * (has_bare_label(row) and _closes_group(row, group, rows[at + 1]))
        elif has_bare_label(row) or is_hollow(row, rows):
            return row
        else:  # With a name such as Dim Sum, one digit is too often right by chance.
            labelled += [row] * (is_exact and any(len(cell) > 1 for cell in figures.values()))
    # One row with no label may be chance, and so may a few of many.
    if len(unlabelled) > 1 and 2 * len(unlabelled) >= len(marked):
        return unlabelled[0]
    return labelled[0] if len(labelled) > misses else None


def _closes_group(row: TextRow, group: Sequence[TextRow], after: TextRow) -> bool:
    """Whether the row ends a run of one key. If a key is a period, the table is a series of statistics."""
    keys = {at: cell for at, cell in enumerate(row.cells) if all(each.cell(at) == cell for each in group)}
    return any(after.cell(at) != cell for at, cell in keys.items()) and not any(map(is_period, keys.values()))


def refuse_leading_totals(rows: Sequence[TextRow], cells: Columns | None) -> None:
    """Check the first of a table's first rows against the sums of all the others. `cells` include its own."""
    if len(rows) < 3 or not may_lead_with_totals((row := rows[0]).cells) or not (figures := _figures(row)):
        return
    is_bare = has_only_figures(row)
    labels = [column for column, cell in enumerate(row.cells) if is_total_label(cell)]
    labels = labels or [0] * (is_bare or is_summary_label(row.cells[0]))
    if all(any(each.cell(column) == row.cells[column] for each in rows[1:]) for column in labels):
        return  # A label that comes again is a category.
    is_odd = has_bare_label(row) or (has_total_label(row) and is_hollow(row, rows))
    if cells is None:
        if is_odd:
            raise Unclear("this may be a totals row, but the rows below it cannot be read twice", row.line, READ_ALL)
        return
    sums, start = _Sums(figures), 1
    for batch in cells(list(figures)):
        sums.add(batch, slice(start, None))
        start = 0 if any(batch.values()) else start
    verdicts = set(sums.verdicts(figures))
    if is_odd:
        is_total = bool(verdicts & {"sum", "rounded"}) or (
            "doubled" in verdicts and any(map(has_total_label, rows[1:]))
        )
    else:
        is_total = "sum" in verdicts and "other" not in verdicts and sums.height > 1 + is_bare
    if is_total:
        raise Unclear("this seems to be a totals row, since it adds up the rows below it", row.line, READ_ALL)


def _subtotal(row: TextRow, side: str) -> Unclear:
    return Unclear(f"this seems to be a subtotal, since it adds up the rows {side} it", row.line, READ_ALL)


def _figures(row: TextRow) -> dict[int, str]:
    return {column: cell for column, cell in enumerate(row.cells) if kind_of(cell) == "number"}


def _is_trailer(rows: Sequence[TextRow], others: Others | None, last_line: int) -> bool:
    """A trailer record counts the details, and perhaps the header and itself as well."""
    *above, row = rows
    if is_like_details(row, above):
        return False
    height = sum(len(batch[0]) for batch in others(len(above), [0])) if others else None
    counts = [int(cell) for cell in row.cells[1:] if cell.isdecimal() and len(cell) < 20]
    if height is None or not any(height - row.cells[0].isdecimal() <= count <= height + 2 for count in counts):
        if not is_surely_typed(row, above):
            return False
        if any(each.cell(0) == row.cells[0] for each in above):
            hint = "Set `connection.skip_footer` to 0. A `filter` step can then keep the details."
            raise Unclear("this seems to be a trailer record, with others among the rows above", row.line, hint)
        cause = "its count cannot be checked" if height is None else f"it does not count the {height:,} rows above it"
    elif not is_surely_typed(row, above) and row.filled < above[-1].filled and has_other_codes(row, above):
        cause = "the rows above have codes that are no record types"
    elif is_surely_typed(row, above) or (not row.cells[0].isdecimal() and row.filled < above[-1].filled):
        return True
    elif row.filled >= above[-1].filled:
        return False
    else:
        cause = "a header record may stand among the rows too"
    raise Unclear(f"this may be a trailer record, but {cause}", row.line, settle_hint(row, last_line))


def _is_totals_row(rows: Sequence[TextRow], at: int, others: Others, last_line: int) -> bool:
    row = rows[at]
    figures = _figures(row)
    labels = [column for column, cell in enumerate(row.cells) if is_total_label(cell)][:1]
    is_summary, is_bare = not labels and is_summary_label(row.cells[0]), has_only_figures(row)
    if not figures:
        raise _unproved(row, "its figures are not plain numbers", last_line)
    if not (labels or is_summary or is_bare):
        return _is_unnamed_total(rows[: at + 1], others, last_line)
    whole, groups = _Sums(figures), _Subtotals(figures)
    watched = [0] if is_bare else [] if is_category(rows, at) else labels
    for batch in others(at, [*figures, *watched]):
        whole.add(batch)
        if watched:
            groups.add(batch, watched[0], is_bare)
    verdicts = whole.verdicts(figures)
    if "sum" in verdicts and set(verdicts) <= {"sum", "summary"} and (labels or is_summary or whole.height > 2):
        is_dated = any(kind_of(cell) == "date" for cell in row.cells)
        is_of_one_row = whole.height < 2 or any(_figures(each) == figures for each in rows[:at])
        may_be_chance = is_dated and whole.height < 3 if has_bare_label(row) else is_dated or is_of_one_row
        if (labels or is_summary) and may_be_chance and not is_hollow(row, rows):
            raise _unproved(row, "it is also just like the rows above", last_line)
        return True
    # In a pivot table, a subtotal has just the name of its group.
    is_telling = row.first.lower().startswith(("grand total", "gesamtergebnis", "total g")) or (
        set(verdicts) == {"doubled"} and sum(map(_digits_in, figures.values())) >= _SURE_DIGITS
    )
    is_doubled = "doubled" in verdicts and (is_telling or any(map(has_total_label, rows[:at])))
    signs = groups.has_subtotals, "sum" not in verdicts and groups.is_summed_by(figures)
    if is_doubled or (all(signs) if is_bare else any(signs)):
        hint = f"{settle_hint(row, last_line)} A `filter` step can then drop the subtotals."
        raise Unclear("this seems to be a total, with subtotals among the rows above", row.line, hint)
    if "sum" in verdicts or (labels and ("rounded" in verdicts or row.after_gap)):
        raise _unproved(row, "its figures do not quite prove it", last_line)
    is_new = any(cell != each.cell(column) for each in rows[:at] for column, cell in figures.items())
    if is_summary and is_new and set(verdicts) in ({"summary"}, {"rounded"}):
        raise _unproved(row, "a mean, a count or a rounded sum does not prove it", last_line)
    return False


def _is_unnamed_total(rows: Sequence[TextRow], others: Others, last_line: int) -> bool:
    """Judge a last row with a label such as `YTD` or `World`. Only one with no date is surely no data."""
    above, row = without_rules(rows[:-1]), rows[-1]
    figures = {column: cell for column, cell in _figures(row).items() if column and re.search("[1-9]", cell)}
    is_undated, sums = lacks_date(row, above), _Sums(figures)
    for batch in others(len(rows) - 1, list(figures)):
        sums.add(batch)
        if not is_undated and not sums.may_reach(figures):
            return False
    verdicts = dict(zip(figures, sums.verdicts(figures), strict=True))

    def digits(*wanted: Verdict) -> int:
        """A figure that a row above has as well may be the sum of just that row."""
        found = (at for at in verdicts if verdicts[at] in wanted)
        return sum(_digits_in(figures[at]) for at in found if all(each.cell(at) != figures[at] for each in above))

    is_exact = set(verdicts.values()) <= {"sum", "summary"}
    is_sure = digits("sum") >= _SURE_DIGITS
    if not is_undated:
        if is_sure and sums.height > 2:
            raise _unproved(row, "only its figures say so", last_line)
        return False
    if is_sure and is_exact and sum(kind_of(cell) == "text" for cell in row.cells) < 2:
        return True
    if digits("sum", "rounded") > (1 if is_exact else 2) or (is_exact and digits("summary") >= _SURE_DIGITS):
        raise _unproved(row, "its figures do not quite prove it", last_line)
    return False


def _digits_in(figure: str) -> int:
    return len(re.sub(r"\D", "", figure).strip("0"))


def _unproved(row: TextRow, cause: str, last_line: int) -> Unclear:
    return Unclear(f"this may be a totals row, but {cause}", row.line, settle_hint(row, last_line))


class _Sums:
    """The sums of some columns."""

    def __init__(self, columns: Iterable[int]) -> None:
        self._sums = {column: _Sum() for column in columns}
        self.height = 0

    def add(self, batch: Mapping[int, Sequence[str]], rows: slice = slice(None)) -> None:
        for column in self._sums.keys() & batch.keys():
            self._sums[column].add(batch[column][rows])
        self.height += len(next(iter(batch.values()), ())[rows])

    def may_reach(self, figures: Mapping[int, str]) -> bool:
        """Whether more rows, with no negative number, could make any figure the sum."""
        return any(self._sums[column].may_reach(figure) for column, figure in figures.items())

    def verdicts(self, figures: Mapping[int, str]) -> list[Verdict]:
        """A figure of zero proves nothing."""
        telling = {column: cell for column, cell in figures.items() if re.search("[1-9]", cell)}
        return [self._sums[column].verdict(figure, self.height) for column, figure in telling.items()]


class _Subtotals:
    """Adds up the rows from each label of a total to the next, to see if those are subtotals."""

    def __init__(self, columns: Iterable[int]) -> None:
        self._columns = list(columns)
        self._group = _Sums(self._columns)
        self.has_subtotals = False

    def add(self, batch: Mapping[int, Sequence[str]], label_column: int, is_bare: bool) -> None:
        """If totals are bare, their label is an empty cell."""
        start, texts = 0, batch.get(label_column, ())
        labels = set(filter(is_total_label, set(texts))) if mentions_total("\n".join(texts)) else set()
        labels = {""} if is_bare else labels
        for at in (at for at, text in enumerate(texts) if text in labels) if labels else ():
            if self.has_subtotals and not is_bare:
                return
            self._group.add(batch, slice(start, at))
            self.has_subtotals = self.is_summed_by({each: batch[each][at] for each in self._columns if each in batch})
            self._group, start = _Sums(self._columns), at + 1
        self._group.add(batch, slice(start, None))

    def is_summed_by(self, figures: Mapping[int, str]) -> bool:
        return self._group.height > 1 and "sum" in self._group.verdicts(figures)


class _Sum:
    """One column's sum, for each decimal mark."""

    def __init__(self) -> None:
        self._sums = dict.fromkeys(".,", 0.0)
        self._count = 0

    def add(self, cells: Sequence[str]) -> None:
        text = "\n".join(filter(None, cells))
        self._count += len(cells) - cells.count("")
        by_point = _add_up(text, ".")
        self._sums["."] += by_point
        self._sums[","] += _add_up(text, ",") if "." in text or "," in text else by_point

    def may_reach(self, written: str) -> bool:
        return any(0 < total <= number_in(written, mark) * (1 + _ROUNDING_SHARE) for mark, total in self._sums.items())

    def verdict(self, written: str, height: int) -> Verdict:
        found: set[Verdict] = set()
        for mark, total in self._sums.items():
            figure = number_in(written, mark)
            fraction = re.search(rf"\{mark}(\d+)", written)
            half_digit = 0.5 * 10.0 ** -(len(fraction[1]) if fraction else 0)
            slack = half_digit + _FLOAT_ERROR * abs(total)
            if not figure:
                continue
            if abs(total - figure) < slack:
                found.add("sum")
            elif figure in (height, self._count) or abs(total / max(self._count, 1) - figure) < slack:
                found.add("summary")
            elif abs(total - 2 * figure) < 2 * slack:
                found.add("doubled")
            elif abs(total - figure) <= min(half_digit * (self._count + 1), _ROUNDING_SHARE * abs(figure)):
                found.add("rounded")
        ranking: tuple[Verdict, ...] = ("sum", "summary", "doubled", "rounded")
        return next((each for each in ranking if each in found), "other")


def _add_up(lines: str, mark: str) -> float:
    try:
        total = math.fsum(map(float, plain_number(lines, mark).split("\n")))
    except (ValueError, OverflowError):
        total = math.nan
    if math.isfinite(total):
        return total
    return sum(number_in(cell, mark) for cell in map(str.strip, lines.split("\n")) if kind_of(cell) == "number")
