"""Ops that turn rows into columns, and columns into rows."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial

from brewery.errors import DataError, shorten
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.repeats import row_bytes
from brewery.ops.rows.evaluate import show_values
from brewery.ops.series import as_rows, pick, positions
from brewery.ops.shuffle.blocks import Format
from brewery.ops.shuffle.sort import Order, run_ids
from brewery.ops.work import Work
from brewery.piece import BATCH_BYTES
from brewery.record import record
from brewery.schema import HIDDEN_MARK, INT, STR, Column, casts

MELTED = f"{HIDDEN_MARK}melted"
"""The position, among the melted columns, of the one that a row came from."""
_MELTED_BYTES = 4 * BATCH_BYTES
_BYTES_PER_CELL = 32
_SPREAD_CELLS = 2 << 20


@record
class Melt(Op):
    ids: Sequence[str]
    names: Sequence[str]
    titles: Sequence[str]
    title_name: str
    value_name: str

    def apply(self, batch: Batch, work: Work) -> Iterator[Batch]:
        ids, height = batch.select(self.ids), max(batch.height, 1)
        step = max(_MELTED_BYTES // (int(row_bytes(ids).sum()) + _BYTES_PER_CELL * height), 1)
        for first in range(0, len(self.names), step):
            names = self.names[first : first + step]
            cells = positions(batch.height * len(names))
            columns = cells // height
            titles = pl.Series(self.titles[first : first + step], dtype=pl.String)
            yield (
                ids.take(as_rows(cells - columns * height))
                .with_values(self.title_name, pick(titles, columns), STR)
                .with_values(self.value_name, batch.stacked(names), batch.columns[names[0]].type)
                .with_values(MELTED, columns + first, INT)
            )


@record
class RequireOneValue(Op):
    """Refuse a group whose least and greatest values differ."""

    keeps_rows = True
    keys: Sequence[str]
    least: str
    greatest: str

    @property
    def reads(self) -> Collection[str]:
        return [*self.keys, self.least, self.greatest]

    def apply(self, batch: Batch, work: Work) -> Batch:
        bad = batch.filter(batch[self.least].ne_missing(batch[self.greatest]))
        if bad.height:
            bad = bad.slice(0, 1)
            one, other = (casts.to_text(bad[name], bad.columns[name].type)[0] for name in (self.least, self.greatest))
            message = f"one cell{show_values(bad, list(self.keys))[0]} gets both {shorten(one)} and {shorten(other)}"
            raise DataError(message, hint="Say how to combine them with `aggfunc`, such as sum or first.")
        return batch


@record
class PivotRows(Op):
    """One row for each index and one column for each heading, from at most one row for each pair of them."""

    index: Sequence[str]
    heading: str
    value: str
    headings: Sequence[str]
    """The headings as text, with `''` for the missing one."""
    value_column: Column

    @cached_property
    def _format(self) -> Format:
        """The format of the new columns. A filler comes first, or the scanner would skip a row with no value."""
        return Format.of({HIDDEN_MARK: Column(STR)} | dict.fromkeys(self.headings, self.value_column))

    @cached_property
    def _columns(self) -> pl.Enum:
        return pl.Enum(self.headings)

    def apply(self, batch: Batch, work: Work) -> Iterator[Batch]:
        batch = Order.ascending(self.index).sort(batch)
        rows = run_ids(batch, self.index)
        indexes = batch.select(self.index).filter(rows.ne_missing(rows.shift()))
        headings = casts.to_text(batch[self.heading], batch.columns[self.heading].type).fill_null("")
        width = len(self.headings) + 1
        places = rows.cast(pl.Int64) * width + headings.cast(self._columns).to_physical().cast(pl.Int64) + 1
        texts = Format.of({self.value: self.value_column}).texts(batch, self.value)
        step = max(_SPREAD_CELLS // width, 1)
        for first in range(0, max(indexes.height, 1), step):
            start, stop = (rows.search_sorted(row) for row in (first, first + step))
            index = indexes.slice(first, first + step)
            cells = self._cells(
                texts.slice(start, stop - start), places.slice(start, stop - start) - first * width, index.height
            )
            own = {
                name: LazyColumn(column.type, partial(index.__getitem__, name))
                for name, column in index.columns.items()
            }
            yield cells.with_columns(own | {name: cells.columns[name] for name in self.headings})

    def _cells(self, texts: pl.Series, places: pl.Series, height: int) -> Batch:
        """Write the rows as CSV, and scan that. For many columns, this is far cheaper than a Series for each."""
        starts = positions(height + 1) * (len(self.headings) + 1)
        cells = pl.DataFrame({"place": places, "text": Batch.of({"text": texts}).joined(["text"]), "ends_row": 0})
        rows = pl.DataFrame({"place": starts, "text": "\nx", "ends_row": 1})
        commas = pl.lit("," * (len(self.headings) + 1)).str.head(pl.col("place").diff() - pl.col("ends_row"))
        csv = (
            pl.concat([cells, rows], how="vertical_relaxed")
            .sort("place")
            .select((commas + pl.col("text")).str.join())
            .item()
        )
        return self._format.decode([f"x{csv[:-1]}".encode() if height else b""])


@record
class TransposeRows(Op):
    """Transpose the columns `names`, which have one type, of a whole table."""

    names: Sequence[str]
    titles: Sequence[str]
    title_name: str
    new_names: Sequence[str]

    def apply(self, batch: Batch, work: Work) -> Batch:
        type, width = batch.columns[self.names[0]].type, len(self.names)
        by_row = batch.stacked(self.names, by_row=True)
        columns = {self.title_name: LazyColumn(STR, pl.Series(self.titles, dtype=pl.String))}
        for row, name in enumerate(self.new_names):
            columns[name] = LazyColumn(type, by_row.slice(row * width, width))
        return Batch(columns, width)
