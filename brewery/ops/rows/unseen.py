"""Keeps the rows that an incremental load has not loaded, and tells the coordinator of the latest ones.

A row's mark is its key and its position. The position is its cursor as an int: a time counts microseconds from 1970.
"""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain
from operator import sub
from typing import Any, NamedTuple

import msgpack

from brewery.errors import shorten
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import pack_message
from brewery.record import record
from brewery.schema import DATE, DATETIME, INT, STR, UTC_DATETIME, Type, casts, times, title

FIRST = -(2**63)
NOWHERE = 2**63 - 1
"""The position of a row that has no cursor value. It never falls behind, so the row is remembered."""


class BatchCursors(NamedTuple):
    """What one batch held."""

    new_rows: int
    latest: int | None
    """The furthest position of a new row, among those that are not in the future."""
    keys: Sequence[int | str]
    positions: Sequence[int]
    """With `keys`: the new rows within `lag` of `latest`, and all rows that have no cursor value."""


def pack_marks(keys: Sequence[Any], positions: Sequence[int]) -> bytes:
    """Each int is stored as its difference from the one before, so the marks of a bulk load take next to nothing."""
    are_ints = str not in set(map(type, keys))
    keys = keys if are_ints else list(map(str, keys))
    order = sorted(range(len(keys)), key=keys.__getitem__)
    keys, positions = list(map(keys.__getitem__, order)), list(map(positions.__getitem__, order))
    return zlib.compress(msgpack.packb([_steps(keys) if are_ints else keys, _steps(positions)]))


def unpack_marks(packed: bytes) -> tuple[list[Any], list[int]]:
    keys, positions = msgpack.unpackb(zlib.decompress(packed))
    return keys if keys and isinstance(keys[0], str) else _in_64_bits(accumulate(keys)), _in_64_bits(
        accumulate(positions)
    )


def _steps(numbers: Sequence[int]) -> list[int]:
    return _in_64_bits(map(sub, numbers, chain([0], numbers)))


def _in_64_bits(numbers: Iterable[int]) -> list[int]:
    listed = list(numbers)
    fits = not listed or (min(listed) >= FIRST and max(listed) <= NOWHERE)
    return listed if fits else [(number - FIRST) % 2**64 + FIRST for number in listed]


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
        is_new = positions >= (FIRST if self.floor is None else self.floor)
        if self._seen.height:
            doubtful = is_new & ((positions <= self._furthest_seen) | (positions == NOWHERE))
            is_new = is_new.scatter(self._rows_seen(batch, positions, doubtful), False) if doubtful.any() else is_new

        latest = positions.filter(is_new & (positions <= self.now)).max()
        assert latest is None or isinstance(latest, int)
        is_recent = is_new if latest is None else is_new & (positions >= max(latest - self.lag, FIRST))
        is_told = is_recent | (positions == NOWHERE)
        keys, new = self._keys(batch.filter(is_told)).to_list(), batch.filter(is_new)
        work.emit(pack_message(BatchCursors(new.height, latest, keys, positions.filter(is_told).to_list())), 0)
        work.counts["read"] -= batch.height - new.height
        unplaced = f"note: rows with no {title(self.cursor)}, each of which is loaded once"
        work.counts[unplaced] += int((is_new & (positions == NOWHERE)).sum())
        return new

    @cached_property
    def _seen(self) -> pl.DataFrame:
        keys, positions = unpack_marks(self.seen)
        return pl.DataFrame({"key": keys, "at": pl.Series(positions, dtype=pl.Int64)})

    @cached_property
    def _furthest_seen(self) -> int:
        return int(self._seen.select(pl.col("at").replace(NOWHERE, FIRST).max()).item())

    def _rows_seen(self, batch: Batch, positions: pl.Series, among: pl.Series) -> pl.Series:
        keys, seen = self._keys(batch.filter(among)), self._seen
        if keys.dtype != seen["key"].dtype:
            keys, seen = keys.cast(pl.String), seen.cast({"key": pl.String})
        marks = pl.DataFrame({"key": keys, "at": positions.filter(among), "row": among.arg_true()})
        return marks.join(seen, on=["key", "at"])["row"].unique().sort()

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
