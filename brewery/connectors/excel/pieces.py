"""Rows of a sheet on their way to a brewer. The coordinator reads the workbook, which cannot be read in parts."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from brewery.connectors.excel.values import BadSheet, converted, text_of
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.work import BadRow, Work
from brewery.piece import Piece, ScanResult
from brewery.record import keyword_record
from brewery.schema import INT, Type, title


@keyword_record
class SheetRows(Piece):
    types: Mapping[str, Type]
    columns: Mapping[str, Sequence[Any]]
    """The columns, in the order that the sheet has them."""
    is_filled: Sequence[bool]

    def batches(self, work: Work) -> Iterator[Batch]:
        bad_rows: dict[int, BadRow] = {}
        for name, cells in self.columns.items():
            for row, cell in enumerate(cells):
                if isinstance(cell, BadSheet) and row not in bad_rows:
                    bad_rows[row] = BadRow(
                        work.origin + row, cell.reason, cell.hint, title(name), record=self._record(row)
                    )
        good = [row for row, is_filled in enumerate(self.is_filled) if is_filled and row not in bad_rows]

        work.scan = ScanResult([len(self.is_filled)])
        work.counts["read"] += len(self.is_filled)
        work.counts["skipped"] += self.is_filled.count(False)
        work.bad_rows += [bad_rows[row] for row in sorted(bad_rows)]
        columns = {name: self._column(self.columns[name], good, type) for name, type in self.types.items()}
        yield Batch(columns, len(good), LazyColumn(INT, pl.Series(good, dtype=pl.Int64) + work.origin))

    def _column(self, cells: Sequence[Any], rows: Sequence[int], type: Type) -> LazyColumn:
        return LazyColumn(type, lambda: pl.Series([converted(cells[row], type) for row in rows], dtype=type.dtype))

    def _record(self, row: int) -> str:
        record = io.StringIO()
        csv.writer(record).writerow(text_of(cells[row]) for cells in self.columns.values())
        return record.getvalue().removesuffix("\r\n")
