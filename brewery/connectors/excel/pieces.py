"""Rows of a sheet on their way to a brewer. The coordinator reads the workbook, which cannot be read in parts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from brewery.lazy import pl
from brewery.ops.batch import Batch, Slot
from brewery.ops.work import Fault, Work
from brewery.piece import Piece, Reach
from brewery.record import keyword_record
from brewery.schema import INT, Type


@keyword_record
class SheetRows(Piece):
    columns: Mapping[str, tuple[Type, Sequence[Any]]]
    count: int
    """The rows of the sheet that it covers: good, bad and empty."""
    places: Sequence[int]
    """Which of those the good ones are."""
    faults: Sequence[Fault]
    """Their origins count from the piece's first row."""

    def batches(self, work: Work) -> Iterator[Batch]:
        work.reach = Reach([self.count])
        work.counts["read"] += self.count
        work.counts["skipped"] += self.count - len(self.places) - len(self.faults)
        work.faults += [fault._replace(origin=work.origin + fault.origin) for fault in self.faults]
        slots = {name: Slot(type, pl.Series(values, dtype=type.dtype)) for name, (type, values) in self.columns.items()}
        yield Batch(slots, len(self.places), Slot(INT, pl.Series(self.places, dtype=pl.Int64) + work.origin))
