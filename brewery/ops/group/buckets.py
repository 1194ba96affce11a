"""Numbers the groups of a batch without a hash table, where its keys allow that.

Polars spends 15 to 30 ns a row on finding groups. Whole numbers in a narrow range are their own numbers, and a handful
of other values can be told apart by a perfect hash; either takes a fraction of that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from brewery import native
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.series import as_rows, pick, positions, repeated, true_rows
from brewery.ops.shuffle.routing import key_values
from brewery.schema import DATE, INT, STR

_SAMPLED_ROWS = 512
_FEW_VALUES = 128
_HASH_SLOTS = 1 << 14


class Codes(NamedTuple):
    codes: pl.Series
    values: pl.Series
    """What each code stands for."""
    fits: pl.Series | None = None
    """False for rows whose value has no code."""


class Buckets:
    """Every combination of the keys' codes has a bucket, used or not."""

    def __init__(self, keys: Sequence[Codes]) -> None:
        self._keys = keys
        self._ids, self._count = keys[0].codes, len(keys[0].values)
        for key in keys[1:]:
            self._ids, self._count = self._ids * len(key.values) + key.codes, self._count * len(key.values)
        self.left_out: pl.Series | None = None
        """True for rows that are in no bucket."""
        for key in keys:
            if key.fits is not None:
                self.left_out = ~key.fits if self.left_out is None else self.left_out | ~key.fits
        if self.left_out is not None:
            self._ids = self._ids.set(self.left_out, self._count)
        self._ids = self._ids.rechunk()
        sizes = self._add_up(repeated(True, len(self._ids)))
        self._used = true_rows(sizes > 0)
        self.sizes = pick(sizes, self._used)

    @classmethod
    def of(cls, batch: Batch, keys: Sequence[str], memo: dict[str, Any]) -> Buckets | None:
        """None if there would be many more buckets than rows. `memo` keeps what helps with the next batch."""
        coded, room = [], 2 * batch.height
        for key in keys:
            codes = _by_range(batch, key, room) or few_codes(batch, key, memo)
            if codes is None or not 0 < len(codes.values) <= room:
                return None
            coded.append(codes)
            room //= len(codes.values)
        return cls(coded) if coded else None

    def keys(self) -> list[pl.Series]:
        """Those of the buckets that are used, as with all results here."""
        rest, found = self._used, []
        for key in reversed(self._keys[1:]):
            found.append(pick(key.values, rest % len(key.values)))
            rest = rest // len(key.values)
        return [pick(self._keys[0].values, rest), *reversed(found)]

    def sums(self, addends: pl.Series) -> pl.Series:
        return pick(self._add_up(addends), self._used)

    def _add_up(self, addends: pl.Series) -> pl.Series:
        return pl.Series(native.sum_groups(addends.rechunk(), self._ids, self._count + 1)).head(self._count)


def few_codes(batch: Batch, key: str, memo: dict[str, Any]) -> Codes | None:
    """None unless the key has few distinct values. Text that is still cells need not be built."""
    column = batch.columns[key]
    if column.type != STR or column.cell is None or batch.cells is None:
        return _by_sample(key_values(batch, key).alias(""), key, memo)
    coded = batch.cells.coded(column.cell, batch.rows)
    return coded and Codes(*map(pl.Series, coded))


def _by_range(batch: Batch, key: str, room: int) -> Codes | None:
    if batch.columns[key].type not in (INT, DATE):
        return None
    values = batch[key]
    numbers = values.cast(pl.Int64)
    low, high = numbers.min(), numbers.max()
    if not (isinstance(low, int) and isinstance(high, int)) or high - low >= room:
        return None
    codes, known = as_rows(numbers - low), (positions(high - low + 1) + low).cast(values.dtype)
    if values.has_nulls():
        codes, known = codes.fill_null(len(known)), known.extend_constant(None, 1)
    return Codes(codes, known)


def _by_sample(values: pl.Series, key: str, memo: dict[str, Any]) -> Codes | None:
    if key not in memo:
        rows = positions(_SAMPLED_ROWS) * len(values) // _SAMPLED_ROWS
        known = pick(values, rows).unique() if len(values) else values
        if not 0 < len(known) <= _FEW_VALUES:
            return None
        table = repeated(0, _HASH_SLOTS, pl.UInt32).scatter(_slots(known), as_rows(positions(len(known))))
        memo[key] = known, table
    known, table = memo[key]
    codes = pick(table, _slots(values))
    decoded = pick(known, codes)
    fits = decoded.eq_missing(values) if values.has_nulls() or known.has_nulls() else decoded == values
    if fits.all():
        return Codes(codes, known)
    del memo[key]
    return Codes(codes, known, fits)


def _slots(values: pl.Series) -> pl.Series:
    return as_rows(values.to_frame().hash_rows()) % _HASH_SLOTS
