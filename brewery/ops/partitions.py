"""Tells which rows of a batch share the values that name a partition of an output."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.keys import GroupKeys, key_values
from brewery.ops.series import as_rows, inverse, pick
from brewery.schema import BOOL, casts


class Partitions(NamedTuple):
    """They are numbered from 0, in the order of their first rows."""

    examples: Batch
    """The key columns, with one row for each partition."""
    keys: pl.Series
    """For each row, a number that stands for its values. It is less than twice the height."""
    order: pl.Series
    """The positions of the rows, partition after partition."""
    sizes: list[int]
    """How many rows each partition has."""

    @classmethod
    def of(cls, batch: Batch, keys: Sequence[str]) -> Partitions:
        """The batch must have rows."""
        ints = as_rows(GroupKeys(batch, keys).as_ints())
        rows = ints.to_frame("key").with_row_index("row").group_by("key", maintain_order=True).agg("row")["row"]
        return cls(batch.select(keys).take(rows.list.first()), ints, rows.explode(), rows.list.len().to_list())

    def texts(self) -> list[tuple[str | None, ...]]:
        """Each partition's values, as a CSV file would hold them, but with `true` and `false` in lower case."""
        columns = []
        for key, column in self.examples.columns.items():
            values = key_values(self.examples, key)
            columns.append(values.cast(pl.String) if column.type == BOOL else casts.to_text(values, column.type))
        return list(zip(*(texts.to_list() for texts in columns), strict=True))

    def numbers(self) -> pl.Series:
        """For each row, the number of its partition."""
        first_rows = pick(self.order, pl.Series(accumulate(self.sizes[:-1], initial=0)))
        return pick(inverse(pick(self.keys, first_rows), 2 * len(self.keys)), self.keys).rechunk()

    def split(self, frame: pl.DataFrame) -> list[pl.DataFrame]:
        """Share out a frame that has a row for each of the batch's. Rows keep their order."""
        if len(self.sizes) == 1:
            return [frame]
        return list(map(frame[self.order].slice, accumulate(self.sizes, initial=0), self.sizes))
