"""Tells which rows of a batch share the values that name a partition of an output."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.keys import GroupKeys, key_values
from brewery.ops.series import as_rows, inverse, pick
from brewery.schema import BOOL, casts

_NUMBER = "\x1epartition"


class Partitions(NamedTuple):
    numbers: pl.Series
    """For each row, the number of its partition. They count from 0."""
    examples: Batch
    """The key columns, with one row for each partition."""

    @classmethod
    def of(cls, batch: Batch, keys: Sequence[str]) -> Partitions:
        """The batch must have rows."""
        ints = GroupKeys(batch, keys).as_ints()
        some_row = inverse(ints, 2 * batch.height)
        used = some_row.drop_nulls()
        numbers = pick(inverse(pick(ints, used), 2 * batch.height), ints)
        return cls(as_rows(numbers).rechunk(), batch.select(keys).take(used))

    def texts(self) -> list[tuple[str | None, ...]]:
        """Each partition's values, as a CSV file would hold them, but with `true` and `false` in lower case."""
        columns = []
        for key, column in self.examples.columns.items():
            values = key_values(self.examples, key)
            columns.append(values.cast(pl.String) if column.type == BOOL else casts.to_text(values, column.type))
        return list(zip(*(texts.to_list() for texts in columns), strict=True))

    def sizes(self) -> list[int]:
        """How many rows each partition has."""
        return self.numbers.alias("number").value_counts().sort("number")["count"].to_list()

    def order(self) -> pl.Series:
        """The positions of the rows, partition after partition."""
        rows = self.numbers.to_frame(_NUMBER).with_row_index("row")
        return rows.sort(_NUMBER, maintain_order=True)["row"]

    def split(self, frame: pl.DataFrame) -> list[pl.DataFrame]:
        """Share out a frame that has a row for each of the batch's. Rows keep their order."""
        if self.examples.height == 1:
            return [frame]
        shares = frame.hstack([self.numbers.alias(_NUMBER)]).partition_by(_NUMBER, include_key=False, as_dict=True)
        return [shares[number,] for number in range(self.examples.height)]
