"""Finds the table among a sheet's cells, by the rules of `margins`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from brewery.connectors.excel.values import converted, explain, letters
from brewery.connectors.excel.workbook import MAX_CELLS, Sheet, too_many_cells
from brewery.connectors.margins import top
from brewery.connectors.margins.bottom import (
    BOTTOM_ROWS,
    LABEL_PARTS,
    TOTALS_ROWS,
    TRIED_LABELS,
    has_total_label,
    settle_hint,
)
from brewery.connectors.margins.labels import (
    LABEL_STARTS,
    NO_RECORD,
    READ_ALL,
    full_columns,
    is_no_record,
    without_labels,
)
from brewery.connectors.margins.rows import MarginOptions, TextRow, Unclear, span, with_gaps
from brewery.connectors.margins.sections import SECOND_TABLE, VALUE_ROWS, is_second_header, naming_words, value_columns
from brewery.connectors.margins.totals import find_end, refuse_first_subtotal, refuse_leading_totals, refuse_subtotals
from brewery.errors import DataError, Place
from brewery.lazy import pl
from brewery.schema import STR, distinct_names
from brewery.schema.notations import numbers_among

_SKIP = "To say where the header is, set `connection.skip_rows` to the number of rows above it."


class SheetTable(NamedTuple):
    label: str
    rows: range
    """The sheet's numbers for the rows below the header, a footer included."""
    skipped_above: int
    columns: dict[str, int]
    """The sheet's number for each column."""
    cells: pl.DataFrame
    """Those that are data."""
    notes: list[str]


def find_table(sheet: Sheet, label: str, options: MarginOptions, nulls: Collection[str]) -> SheetTable:
    cells = from_row(sheet.cells, (options.skip_rows or 0) + 1)
    if cells.is_empty():
        cause = "no rows are left after `skip_rows`" if options.skip_rows else "the sheet is empty"
        raise DataError(cause, Place(label))
    try:
        table = _below_header(cells, label, options)
        table = _above_footer(table, options, sheet.totals_rows)
        if options.skip_footer is None and table.cells.height:
            columns = sorted(table.columns.values())
            first_rows = _rows(before_row(table.cells, table.cells["row"][0] + top.TOP_ROWS), columns)
            refuse_leading_totals(first_rows, partial(_texts, table.cells, columns))
            refuse_subtotals(first_rows)
            _refuse_late_subtotal(table.cells, columns)
            _refuse_summing_rows(table, sheet.summing_rows)
            records = without_labels(first_rows[:VALUE_ROWS])
            _refuse_second_table(table, telling := value_columns(records, options))
            _refuse_labelled_rows(table.cells, columns, telling, full_columns(records, len(columns)))
    except Unclear as unclear:
        raise unclear.error(label, "row") from None

    cells = table.cells
    known = list(table.columns.values())
    for row, column in cells.filter(~pl.col("column").is_in(known)).select("row", "column").head(1).rows():
        message = f"column {letters(column)} has a value, but no name in row {table.skipped_above + 1}"
        raise DataError(message, Place(label, row, unit="row"), f"Name the column. {_SKIP}")
    if nulls:
        numbers = [float(each) for each in numbers_among(nulls)]
        is_missing = pl.col("text").is_in(list(nulls)) | pl.col("number").is_in(numbers)
        cells = cells.with_columns(pl.when(~is_missing.fill_null(False)).then(pl.col("kind", "number", "text")))
    return table._replace(cells=cells)


def from_row(cells: pl.DataFrame, row: int) -> pl.DataFrame:
    return cells.slice(cells["row"].search_sorted(row, "left"))


def before_row(cells: pl.DataFrame, row: int) -> pl.DataFrame:
    return cells.head(cells["row"].search_sorted(row, "left"))


def _below_header(cells: pl.DataFrame, label: str, options: MarginOptions) -> SheetTable:
    last = cells["row"][-1]
    first_cells = before_row(cells, cells["row"][0] + top.TOP_ROWS)
    columns = sorted(first_cells["column"].unique())
    rows = _rows(first_cells, columns)
    if not rows:
        raise DataError("the first rows hold nothing but spaces", Place(label), _SKIP)
    found = top.find_header(rows, top.find_start(rows, options), options)
    notes = top.notes_on(rows, found, options, "row")
    header, start = rows[found.start : found.start + found.header_rows], rows[found.start].line
    body = rows[found.body - 1].line + 1 if header else start
    for cell in before_row(from_row(cells, start), body).filter(kind="uncalculated").head(1).iter_rows(named=True):
        reason, hint = explain(cell["kind"], cell["text"], cell["row"], cell["column"])
        raise DataError(reason, Place(label, cell["row"], unit="row"), hint)

    cells = from_row(cells, body)
    if header:
        named = dict(zip(columns, top.joined_names(header, len(columns)), strict=True))
        # A column with no name is kept if it has values and lies before a named one, as pandas writes its index.
        used, end = set(cells["column"].unique()), max(column for column, name in named.items() if name)
        names = {column: name for column, name in named.items() if name or (column in used and column < end)}
        cells = _without_repeats(cells, header, columns, notes)
    else:
        names = {column: f"column_{column}" for column in range(1, max(cells["column"].unique()) + 1)}
    if len(names) * (last - start + 1) > MAX_CELLS:
        raise too_many_cells(label)
    by_name = dict(zip(distinct_names(list(names.values())), names, strict=True))
    return SheetTable(label, range(body, last + 1), body - 1 - len(header), by_name, cells, notes)


def _without_repeats(
    cells: pl.DataFrame, header: Sequence[TextRow], columns: list[int], notes: list[str]
) -> pl.DataFrame:
    """Drop the rows that repeat the header, as reports do on each page."""
    telling = [row for row in header if row.filled > 1]
    starts = [spell(row.first) for row in telling for spell in (str, str.lower, str.upper, str.title, str.capitalize)]
    suspects = cells.filter(pl.col("text").is_in(starts))["row"].implode()
    rows = _rows(cells.filter(pl.col("row").is_in(suspects)), columns)

    def names_in(row: TextRow) -> Sequence[str]:
        """Case counts if all names are single letters, since `A,B` may well be data below `a,b`."""
        return [cell.lower() for cell in row.cells] if max(map(len, row.cells)) > 1 else row.cells

    if repeats := [row.line for row in rows if names_in(row) in map(names_in, telling)]:
        notes.append(f"repeated header rows skipped: {len(repeats):,}")
        return cells.filter(~pl.col("row").is_in(repeats))
    return cells


def _above_footer(table: SheetTable, options: MarginOptions, totals_rows: Collection[int]) -> SheetTable:
    cells, last = table.cells, table.rows.stop - 1
    if options.skip_footer is not None:
        if options.skip_footer > len(table.rows):
            message = f"the sheet has fewer than {options.skip_footer:,} rows below its header"
            raise DataError(message, Place(table.label), "Check `connection.skip_footer`.")
        end, what = last + 1 - options.skip_footer, "footer"
    else:
        end, what = _find_end(cells, sorted(table.columns.values()), last, options, totals_rows)
    if end > last:
        return table
    note = f"{what} on {span(end, last, 'row')} skipped"
    return table._replace(cells=before_row(cells, end), notes=[*table.notes, note])


def _refuse_late_subtotal(cells: pl.DataFrame, columns: Sequence[int]) -> None:
    later = from_row(cells, cells["row"][0] + top.TOP_ROWS - 1)
    labelled = later.filter(pl.col("text").str.contains_any(list(LABEL_PARTS)))["row"]
    for number in labelled.unique(maintain_order=True).head(TRIED_LABELS):
        above = before_row(cells, number)
        rows = _rows(before_row(from_row(cells, above["row"][-1]), number + BOTTOM_ROWS), columns)
        for at in (at for at, row in enumerate(rows) if row.line == number and has_total_label(row)):
            refuse_first_subtotal(rows, at, partial(_texts, above, columns))


def _refuse_summing_rows(table: SheetTable, summing_rows: Collection[int]) -> None:
    last = table.cells["row"][-1]
    if found := [row for row in summing_rows if table.rows.start < row <= last]:
        hint = settle_hint(TextRow(last, ()), table.rows.stop - 1) if found == [last] else READ_ALL
        raise Unclear("this seems to be a total, since its formula adds up the rows above it", min(found), hint)


def _refuse_second_table(table: SheetTable, telling: Sequence[int]) -> None:
    if not telling:
        return
    cells, columns, words = table.cells, sorted(table.columns.values()), naming_words(table.columns)
    numbers = cells["row"]
    after_gaps = set(numbers.filter(numbers.diff() > 1))
    worded = cells.filter(pl.col("column").is_in([columns[each] for each in telling]), kind="str")
    suspects = cells.filter(pl.col("row").is_in(worded.filter(~pl.col("text").str.contains(r"\d"))["row"].implode()))
    for row in _rows(suspects.filter((pl.col("kind") == "str").all().over("row")), columns):
        if is_second_header(row.cells, telling, words, after_gap=row.line in after_gaps):
            raise Unclear(SECOND_TABLE[0], row.line, SECOND_TABLE[1])


def _refuse_labelled_rows(
    cells: pl.DataFrame, columns: Sequence[int], telling: Sequence[int], full: Sequence[int]
) -> None:
    """A total among the last rows has been judged by its sums."""
    if not telling:
        return
    labelled = cells.filter(pl.col("text").str.contains(rf"(?i)^\W*(?:{'|'.join(LABEL_STARTS)})"))["row"]
    for row in _rows(cells.filter(pl.col("row").is_in(labelled.implode())), columns):
        if is_no_record(row, telling, full) and not (
            has_total_label(row) and row.line > cells["row"][-1] - TOTALS_ROWS
        ):
            raise Unclear(NO_RECORD[0], row.line, NO_RECORD[1])


def _find_end(
    cells: pl.DataFrame, columns: list[int], last: int, options: MarginOptions, totals_rows: Collection[int]
) -> tuple[int, str]:
    last_cells = from_row(cells, last - BOTTOM_ROWS)
    rows = _rows(last_cells, columns + sorted(set(last_cells["column"].unique()) - set(columns)))
    for at, row in enumerate(rows):
        if row.line in totals_rows and all(below.filled == 1 for below in rows[at + 1 :]):
            return row.line, "totals row"

    def others(at: int, wanted: Sequence[int]) -> Iterator[dict[int, list[str]]]:
        return _texts(before_row(cells, rows[at].line), columns, wanted)

    kept, what = find_end(rows, len(columns), options, last, others)
    return (rows[kept].line, what) if what else (last + 1, "")


def _texts(cells: pl.DataFrame, columns: Sequence[int], wanted: Sequence[int]) -> Iterator[dict[int, list[str]]]:
    numbers, found = cells["row"].unique(maintain_order=True).to_list(), {}
    for each in wanted:
        own = cells.filter(column=columns[each])
        texts = dict(zip(own["row"].to_list(), converted(own, STR).to_list(), strict=True))
        found[each] = [texts.get(number, "") for number in numbers]
    yield found


def _rows(cells: pl.DataFrame, columns: Sequence[int]) -> list[TextRow]:
    places = {column: at for at, column in enumerate(columns)}
    found = defaultdict[int, list[str]](lambda: [""] * len(columns))
    for (row, column), text in zip(cells.select("row", "column").rows(), converted(cells, STR), strict=True):
        if column in places:
            found[row][places[column]] = text.strip()
    return with_gaps([(row, row, texts) for row, texts in found.items() if any(texts)])
