"""A batch of rows, whose columns are built only when something asks for them.

A column that is still a run of CSV cells costs nothing to filter, reorder or write: the batch only keeps track of
which rows are left, and the encoder copies their bytes.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from brewery import native
from brewery.lazy import pl
from brewery.ops.series import as_rows, pick, positions, repeated, true_rows
from brewery.schema import HIDDEN_MARK, INT, STR, Type, casts, title
from brewery.schema.overlay import updated

if TYPE_CHECKING:
    from brewery.ops.lookups import Lookup

_PROBE_ROWS = 256

Make = Callable[[], "pl.Series"]
Field = int | tuple["pl.Series", int | None]


class LazyColumn:
    """One column. If `cell` is set, that column of the batch's cells holds the values as Brewery prints them."""

    __slots__ = ("_picks", "_values", "cell", "coded", "lookup", "type")

    def __init__(self, type: Type, values: pl.Series | Make | None = None, cell: int | None = None) -> None:
        self.type = type
        self.cell = cell
        self.coded: tuple[LazyColumn, native.Dictionary] | None = None
        """For text that has been given codes: those, and what they stand for."""
        self.lookup: Lookup | None = None
        """For a column that a join has brought over: where its values come from."""
        self._values = values
        self._picks: tuple[pl.Series, ...] = ()

    @classmethod
    def of_codes(cls, codes: pl.Series, dictionary: native.Dictionary) -> LazyColumn:
        return cls(STR)._with_codes(cls(INT, codes), dictionary)

    def _with_codes(self, codes: LazyColumn, dictionary: native.Dictionary) -> LazyColumn:
        self.coded = codes, dictionary
        if self.cell is None:
            self._values, self._picks = lambda: pl.Series(dictionary.decode(codes.values().rechunk())), ()
        return self

    @property
    def is_built(self) -> bool:
        return self._values is not None

    def values(self) -> pl.Series:
        assert self._values is not None
        values = self._values() if callable(self._values) else self._values
        for rows in self._picks:
            values = values.filter(rows) if rows.dtype == pl.Boolean else pick(values, rows)
        self._values, self._picks = values, ()
        return values

    def picked(self, rows: pl.Series) -> LazyColumn:
        if self.lookup:
            return self.lookup._replace(rows=self.lookup.rows.picked(rows)).column()
        column = LazyColumn(self.type, self._values, self.cell)
        if self._values is not None:
            column._picks = (*self._picks, rows)
        return column._with_codes(self.coded[0].picked(rows), self.coded[1]) if self.coded else column


class Batch:
    """Never changed once made: every method returns a new batch."""

    __slots__ = ("_rows", "cells", "columns", "height", "origins", "records")

    def __init__(
        self,
        columns: Mapping[str, LazyColumn],
        height: int,
        origins: LazyColumn | None = None,
        cells: native.Cells | None = None,
        rows: LazyColumn | None = None,
        records: LazyColumn | None = None,
    ) -> None:
        self.columns = columns
        self.height = height
        self.origins = origins
        """Where each row came from; see `Work.origin`."""
        self.cells = cells
        self._rows = rows
        self.records = records
        """Each row as its source wrote it, for the rejects file."""

    @classmethod
    def of(cls, columns: Mapping[str, pl.Series]) -> Batch:
        """A batch of values that are already in the form of some `Type`."""
        lazy_columns = {name: LazyColumn(casts.type_of(values.dtype), values) for name, values in columns.items()}
        return cls(lazy_columns, len(next(iter(columns.values()))))

    @classmethod
    def concat(cls, batches: Sequence[Batch]) -> Batch:
        first = batches[0]
        if len(batches) == 1:
            return first

        def stack(name: str) -> pl.Series:
            return pl.concat([batch[name].alias("") for batch in batches])

        def stack_origins() -> pl.Series:
            return pl.concat([batch.origins.values() for batch in batches if batch.origins])

        def stacked(name: str, column: LazyColumn) -> LazyColumn:
            coded = [each for batch in batches if (each := batch.columns[name].coded)] if column.coded else []
            if len(coded) == len(batches) and all(dictionary is coded[0][1] for _, dictionary in coded):
                return LazyColumn.of_codes(pl.concat([codes.values().alias("") for codes, _ in coded]), coded[0][1])
            return LazyColumn(column.type, partial(stack, name))

        columns = {name: stacked(name, column) for name, column in first.columns.items()}
        return cls(columns, sum(batch.height for batch in batches), first.origins and LazyColumn(INT, stack_origins))

    def __getitem__(self, name: str) -> pl.Series:
        column = self.columns[name]
        if not column.is_built:
            assert column.cell is not None and self.cells is not None
            if (rows := self._shuffled_rows(self.cells.height // 2 + 1)) is not None:
                # The cells of rows that were set aside need not be valid.
                values, bad = casts.unpack(self.cells.read(column.cell, None, casts.notation_of(column.type).native()))
                values, bad = pick(values, rows), None if bad is None else pick(bad, rows)
            else:
                values, bad = casts.unpack(self.parse(column.cell, casts.notation_of(column.type)))
            if bad is not None and bad.any():
                texts = pl.Series(self.parse(column.cell, casts.notation_of(STR)).values)
                values = casts.with_far_years(texts, column.type)
            column._values = values
        return column.values()

    @property
    def rows(self) -> pl.Series | None:
        """Which rows of the cells these are, or None for all of them."""
        return self._rows.values().rechunk() if self._rows else None

    def _shuffled_rows(self, least: int) -> pl.Series | None:
        """Return `rows` if there are at least this many, and they are out of order.

        It is then quicker to read all the cells in their own order, and to pick afterwards.
        """
        rows = self.rows
        return rows if rows is not None and len(rows) >= least and not rows.head(_PROBE_ROWS).is_sorted() else None

    def parse(self, cell: int, notation: native.Notation) -> native.Cast:
        assert self.cells is not None
        return self.cells.read(cell, self.rows, notation.native())

    def parse_text(self, name: str, notation: native.Notation) -> native.Cast:
        """Read a text column. One that is still cells need not be built first."""
        cell = self.columns[name].cell
        return (
            native.parse_column(self[name].rechunk(), notation.native()) if cell is None else self.parse(cell, notation)
        )

    def codes(self, name: str, dictionary: native.Dictionary, most: int = sys.maxsize) -> pl.Series | None:
        """A text column's codes in a dictionary; see `Dictionary.encode`. Cells need not be built for that."""
        column = self.columns[name]
        if column.coded and column.coded[1] is dictionary:
            return column.coded[0].values()
        if column.cell is None or self.cells is None or column.is_built:
            codes = dictionary.encode(self[name].rechunk(), most)
        elif (rows := self._shuffled_rows(self.cells.height)) is None:
            codes = dictionary.read(self.cells, column.cell, self.rows, most)
        else:
            codes = dictionary.read(self.cells, column.cell, None, most)
            return None if codes is None else pick(pl.Series(codes), rows)
        return None if codes is None else pl.Series(codes)

    def stacked(self, names: Sequence[str], *, by_row: bool = False) -> pl.Series:
        """The values of columns of one type: one column after another, or one row after another."""
        columns = [self.columns[name] for name in names]
        cells = [column.cell for column in columns if column.cell is not None and column.type == STR]
        if self.cells and len(cells) == len(columns):
            return pl.Series(self.cells.stacked(cells, self.rows, by_row))
        stack = pl.concat([self[name].alias("") for name in names])
        if not by_row:
            return stack
        places = positions(len(stack))
        return pick(stack, places % len(names) * self.height + places // len(names)).rechunk()

    def with_columns(self, columns: Mapping[str, LazyColumn]) -> Batch:
        """The same rows, with these columns and no others."""
        return Batch(columns, self.height, self.origins, self.cells, self._rows, self.records)

    def with_origins(self, origins: LazyColumn | None) -> Batch:
        return Batch(self.columns, self.height, origins, self.cells, self._rows, self.records)

    def with_values(self, name: str, values: pl.Series | Make, type: Type, cell: int | None = None) -> Batch:
        """Replace a column where it stands, or add it last."""
        return self.with_columns(updated(self.columns, {name: LazyColumn(type, values, cell)}))

    def with_missing(self, name: str, type: Type) -> Batch:
        return self.with_values(name, repeated(None, self.height, type.dtype), type)

    def select(self, names: Iterable[str]) -> Batch:
        return self.with_columns({name: self.columns[name] for name in names})

    def beside(self, other: Batch, names: Iterable[str], rows: pl.Series | None = None) -> Batch:
        """Add columns of another batch, from its `rows`; a null there gives missing values."""
        added = {name: LazyColumn(other.columns[name].type, partial(other.__getitem__, name)) for name in names}
        if rows is not None:
            added = {name: column.picked(rows) for name, column in added.items()}
        return self.with_columns({**self.columns, **added})

    def filter(self, keep: pl.Series) -> Batch:
        """Keep the rows where `keep` is true."""
        height = int(keep.sum())
        return self if height == self.height else self._picked(keep, height, partial(true_rows, keep))

    def take(self, rows: pl.Series) -> Batch:
        """Keep the rows at these UInt32 positions, in their order."""
        return self._picked(rows, len(rows), rows)

    def slice(self, start: int, stop: int) -> Batch:
        stop = min(stop, self.height)
        return self if stop - start == self.height else self.take(as_rows(positions(stop - start, start)))

    def _picked(self, chosen: pl.Series, height: int, numbers: pl.Series | Make) -> Batch:
        columns = {name: column.picked(chosen) for name, column in self.columns.items()}
        rows = self._rows.picked(chosen) if self._rows else LazyColumn(INT, numbers)
        origins, records = (column and column.picked(chosen) for column in (self.origins, self.records))
        return Batch(columns, height, origins, self.cells, rows, records)

    def to_polars(self) -> pl.DataFrame:
        """The rows as the world outside expects them."""
        columns = [casts.to_polars(self[name], column.type).alias(title(name)) for name, column in self.columns.items()]
        return pl.DataFrame(columns)

    def to_csv(self, style: native.Style, names: Sequence[str] | None = None) -> native.Bytes:
        fields = [self.field(name, style) for name in (self.columns if names is None else names)]
        return native.encode(self.cells, self.rows, self.height, fields, style.native())

    def as_records(self) -> pl.Series:
        """Each row as it was read or, if no text stands behind it, as it is now."""
        if self.records:
            return self.records.values()
        names = [name for name in self.columns if not name.startswith(HIDDEN_MARK)]
        return self.joined(names) if names else repeated(None, self.height, pl.String)

    def joined(self, names: Sequence[str]) -> pl.Series:
        """These columns of each row, as a record of CSV. Cells that are only copied need not be built."""
        style = native.Style()
        fields = [self.field(name, style) for name in names]
        return pl.Series(native.encode_records(self.cells, self.rows, self.height, fields, style.native()))

    def field(self, name: str, style: native.Style) -> Field:
        """A column as the encoder takes it."""
        column = self.columns[name]
        # The encoder takes any cell for text, so a style that treats numbers apart needs their values.
        as_text = column.type.is_string or not (style.quote_text or style.decimal != ".")
        if column.cell is not None and as_text:
            return column.cell
        if casts.is_native(column.type):
            return self[name].rechunk(), column.type.offset_min
        return casts.to_text(self[name], column.type).rechunk(), None
