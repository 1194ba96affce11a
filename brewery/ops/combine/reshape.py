"""Ops that turn rows into columns, and columns into rows."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.errors import DataError, shorten
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.order.sort import Order, run_ids
from brewery.ops.rows.evaluate import show_values
from brewery.ops.series import as_rows, inverse, pick, positions
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import HIDDEN_MARK, INT, STR, casts

MELTED = f"{HIDDEN_MARK}melted"
"""The position, among the melted columns, of the one that a row came from."""


@record
class Melt(Op):
    ids: Sequence[str]
    names: Sequence[str]
    titles: Sequence[str]
    title_name: str
    value_name: str

    def apply(self, batch: Batch, work: Work) -> Batch:
        cells, height = positions(batch.height * len(self.names)), max(batch.height, 1)
        columns = cells // height
        return (
            batch.select(self.ids)
            .take(as_rows(cells - columns * height))
            .with_values(self.title_name, pick(pl.Series(self.titles, dtype=pl.String), columns), STR)
            .with_values(self.value_name, batch.stacked(self.names), batch.columns[self.names[0]].type)
            .with_values(MELTED, columns, INT)
        )


@record
class RequireOneValue(Op):
    """Refuse a group whose least and greatest values differ."""

    keys: Sequence[str]
    least: str
    greatest: str

    def apply(self, batch: Batch, work: Work) -> Batch:
        torn = batch.filter(batch[self.least].ne_missing(batch[self.greatest]))
        if torn.height:
            torn = torn.slice(0, 1)
            one, other = (casts.to_text(torn[name], torn.columns[name].type)[0] for name in (self.least, self.greatest))
            message = f"one cell{show_values(torn, list(self.keys))[0]} gets both {shorten(one)} and {shorten(other)}"
            raise DataError(message, hint="Say how to combine them with `aggfunc`, such as sum or first.")
        return batch


@record
class Spread(Op):
    """One row for each index and one column for each heading, from at most one row for each pair of them."""

    index: Sequence[str]
    heading: str
    value: str
    headings: Sequence[str]
    """As text, with `''` for the missing one."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        batch = Order.ascending(self.index).sort(batch)
        rows = run_ids(batch, self.index)
        result = batch.select(self.index).filter(rows.ne_missing(rows.shift()))
        texts = casts.to_text(batch[self.heading], batch.columns[self.heading].type).fill_null("")
        columns = texts.cast(pl.Enum(self.headings)).to_physical().cast(pl.Int64)
        sources = inverse(columns * result.height + rows, result.height * len(self.headings))
        values = LazyColumn(batch.columns[self.value].type, batch[self.value])
        spread = {
            name: values.picked(sources.slice(column * result.height, result.height))
            for column, name in enumerate(self.headings)
        }
        return result.with_columns({**result.columns, **spread})


@record
class Flip(Op):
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
