"""Rows of a sheet on their way to a brewer. The coordinator reads the workbook, which cannot be read in parts."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Mapping
from functools import partial

from brewery.connectors.excel.values import BAD_KINDS, converted, explain
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.work import BadRow, Work
from brewery.piece import Piece, ScanResult
from brewery.record import keyword_record
from brewery.schema import INT, STR, Type, title


@keyword_record
class SheetRows(Piece):
    """Rows of a sheet. The piece's only part is a table of cells, as Arrow IPC."""

    types: Mapping[str, Type]
    columns: Mapping[str, int]
    """The sheet's number for each column, in the order that the sheet has them."""
    rows: range
    skipped_above: int
    """Rows above the table, which are counted along with this piece."""
    decimals: Mapping[str, str]
    """The decimal mark for the numbers in a column of text, where it may not be a point."""

    def batches(self, work: Work) -> Iterator[Batch]:
        (data,) = self.parts
        assert isinstance(data, bytes)
        cells = pl.read_ipc(data)
        rows = cells["row"].unique(maintain_order=True)
        work.scan = ScanResult([len(self.rows)])
        work.counts["read"] += self.skipped_above + len(self.rows)
        work.counts["skipped"] += self.skipped_above + len(self.rows) - len(rows)
        offset = work.origin - self.rows.start

        bad = cells.filter(pl.col("kind").is_in(BAD_KINDS)).unique("row", keep="first", maintain_order=True)
        if bad.height:
            is_bad = pl.col("row").is_in(bad["row"].implode())
            work.bad_rows += self._bad_rows(bad, cells.filter(is_bad), offset)
            cells = cells.filter(~is_bad)
            rows = cells["row"].unique(maintain_order=True)
        column = partial(self._column, cells.partition_by("column", as_dict=True), rows)
        columns = {name: LazyColumn(type, partial(column, name, type)) for name, type in self.types.items()}
        yield Batch(columns, len(rows), LazyColumn(INT, rows + offset))

    def _column(self, cells: Mapping[tuple[int], pl.DataFrame], rows: pl.Series, name: str, type: Type) -> pl.Series:
        own = cells.get((self.columns[name],))
        if own is None:
            return pl.repeat(None, len(rows), dtype=type.dtype, eager=True)
        if own.height < len(rows):
            own = rows.to_frame().join(own, "row", "left", maintain_order="left")
        return converted(own, type, self.decimals.get(name, ".")).rechunk()

    def _bad_rows(self, bad: pl.DataFrame, cells: pl.DataFrame, offset: int) -> Iterator[BadRow]:
        names = {column: name for name, column in self.columns.items()}
        texts = dict(zip(cells.select("row", "column").rows(), converted(cells, STR), strict=True))
        for kind, text, row, column in bad.select("kind", "text", "row", "column").rows():
            record = io.StringIO()
            csv.writer(record).writerow(texts.get((row, each)) or "" for each in names)
            reason, hint = explain(kind, text, row, column)
            yield BadRow(
                offset + row, reason, hint, title(names[column]), record=record.getvalue().removesuffix("\r\n")
            )
