"""Numbers the groups of a batch without a hash table, where its keys allow that.

Polars spends 15 to 30 ns a row on finding groups. Whole numbers in a narrow range are their own numbers, and a handful
of other values can be told apart by a perfect hash; either takes a fraction of that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from brewery import native
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.series import pick, repeated, true_rows
from brewery.ops.shuffle.codes import Codes, codes_by_range, few_codes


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
            codes = codes_by_range(batch, key, room) or few_codes(batch, key, memo)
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
