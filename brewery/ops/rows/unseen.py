"""Keeps the rows that an incremental load has not loaded, and tells the coordinator of the latest ones.

A row's mark is its key and its position. The position is its cursor as an int: a time counts microseconds from 1970.
"""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain
from operator import sub
from typing import NamedTuple

import msgpack

from brewery.errors import shorten
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import pack_message
from brewery.record import record
from brewery.schema import DATE, DATETIME, INT, STR, UTC_DATETIME, Type, casts, times, title

NOWHERE = 2**63 - 1
"""The position of a row that has no cursor value. It never falls behind, so the row is remembered."""
Mark = tuple[int | str, int]


class Sighting(NamedTuple):
    """What one batch held."""

    new_rows: int
    latest: int | None
    """The furthest position of a new row, among those that are not in the future."""
    keys: Sequence[int | str]
    positions: Sequence[int]
    """With `keys`: the new rows within `lag` of `latest`, and all rows that have no cursor value."""


def pack_marks(marks: Iterable[Mark]) -> bytes:
    """Each int is stored as its difference from the one before, so the marks of a bulk load take next to nothing."""
    listed = list(marks)
    are_ints = all(isinstance(key, int) for key, _ in listed)
    listed = sorted(listed) if are_ints else sorted((str(key), position) for key, position in listed)
    keys, positions = [key for key, _ in listed], [position for _, position in listed]
    return zlib.compress(msgpack.packb([_steps(keys) if are_ints else keys, _steps(positions)]))


def unpack_marks(packed: bytes) -> tuple[list[int | str], list[int]]:
    keys, positions = msgpack.unpackb(zlib.decompress(packed))
    return (keys if keys and isinstance(keys[0], str) else _sums(keys)), _sums(positions)


def _steps(numbers: list) -> list[int]:  # type: ignore[type-arg]
    return list(map(_wrapped, map(sub, numbers, chain([0], numbers))))


def _sums(steps: list[int]) -> list:  # type: ignore[type-arg]
    return list(map(_wrapped, accumulate(steps)))


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


@record
class KeepUnseen(Op):
    needs_all_rows = True
    cursor: str
    key: Sequence[str]
    is_time: bool
    floor: int | None
    """Rows before this position are taken to be loaded. From here on, those in `seen` are."""
    seen: bytes
    lag: int
    now: int

    @property
    def reads(self) -> Collection[str]:
        return [self.cursor, *self.key]

    def apply(self, batch: Batch, work: Work) -> Batch:
        positions, bad = self._positions(batch[self.cursor], batch.columns[self.cursor].type)
        if bad is not None and bad.any():
            batch, positions = work.reject(batch, bad, title(self.cursor), self._explain), positions.filter(~bad)
        positions = positions.fill_null(NOWHERE)
        is_new = positions >= (-(2**63) if self.floor is None else self.floor)
        if self._seen.height and (doubtful := is_new & positions.is_in(self._seen["at"].unique().implode())).any():
            marks = pl.DataFrame({"key": self._keys(batch.filter(doubtful)), "at": positions.filter(doubtful)})
            marks = marks.with_columns(pl.col("key").cast(pl.String), row=doubtful.arg_true())
            is_new = is_new.scatter(marks.join(self._seen, on=["key", "at"], how="semi")["row"].sort(), False)

        latest = positions.filter(is_new & (positions <= self.now)).max()
        assert latest is None or isinstance(latest, int)
        is_recent = is_new if latest is None else is_new & (positions >= max(latest - self.lag, -(2**63)))
        is_told = is_recent | (positions == NOWHERE)
        keys, new = self._keys(batch.filter(is_told)).to_list(), batch.filter(is_new)
        work.emit(pack_message(Sighting(new.height, latest, keys, positions.filter(is_told).to_list())), 0)
        work.counts["read"] -= batch.height - new.height
        unplaced = f"note: rows with no {title(self.cursor)}, each of which is loaded once"
        work.counts[unplaced] += int((is_new & (positions == NOWHERE)).sum())
        return new

    @cached_property
    def _seen(self) -> pl.DataFrame:
        keys, positions = unpack_marks(self.seen)
        return pl.DataFrame({"key": pl.Series(keys).cast(pl.String), "at": pl.Series(positions, dtype=pl.Int64)})

    def _keys(self, batch: Batch) -> pl.Series:
        """One int stays an int. Any other key is a record of CSV."""
        if len(self.key) == 1 and batch.columns[self.key[0]].type == INT and not batch[self.key[0]].has_nulls():
            return batch[self.key[0]]
        return batch.joined(self.key) if batch.height else pl.Series([], dtype=pl.String)

    def _positions(self, values: pl.Series, type: Type) -> casts.Converted:
        if not self.is_time:
            return casts.convert(values, type, INT)
        if type != STR:
            return _microseconds(values, type), None
        readings = [(casts.convert(values, STR, each)[0], each) for each in (UTC_DATETIME, DATETIME, DATE)]
        found = pl.select(pl.coalesce(*(_microseconds(*each) for each in readings))).to_series()
        # The source compares this text as text, which is sound only if it starts with the year.
        is_sound = found.is_not_null() & values.str.contains(r"^\d{4}-\d\d-\d\d")
        return found, (~is_sound & (values != "")).fill_null(False)

    def _explain(self, rows: Batch) -> Iterable[tuple[str, str]]:
        wanted = "a time such as 2024-05-31 18:00:00" if self.is_time else "a whole number"
        texts = casts.to_text(rows[self.cursor], rows.columns[self.cursor].type)
        return (
            (f"the cursor {shorten(text)} is not {wanted}", "Mend it, or convert the column in a query.")
            for text in texts
        )


def _microseconds(values: pl.Series, type: Type) -> pl.Series:
    return (values if type == DATE else times.to_utc(values, type)).dt.epoch("us")
