"""Telling the first row with each key from its repeats."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from hashlib import sha256

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.keys import GroupKeys, key_frame
from brewery.ops.series import repeated, true_rows
from brewery.ops.shuffle.routing import hash_of
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import BOOL, HIDDEN_MARK, INT, STR

DIGEST = f"{HIDDEN_MARK}digest"
LONG_BYTES = 512
_DIGESTS = 10**15
_PROBE_ROWS = 2048


@record
class Digest(Op):
    """Add `DIGEST`, a hash of the keys. Keys are then compared only for rows with equal hashes."""

    replays = True
    keys: Sequence[str]

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.with_values(DIGEST, partial(self._digests, batch), INT)

    def _digests(self, batch: Batch) -> pl.Series:
        texts = [key for key in self.keys if batch.columns[key].type == STR]
        others = key_frame(batch, [key for key in self.keys if key not in texts])
        return (hash_of(pl.DataFrame([*others, batch.joined(texts)]) if texts else others) % _DIGESTS).cast(pl.Int64)


@record
class Abridge(Op):
    """Cut each long text short, and end it with its SHA-256. The result is longer than any text that is not cut."""

    names: Sequence[str]

    def apply(self, batch: Batch, work: Work) -> Batch:
        for name in self.names:
            texts = batch[name]
            if (is_long := texts.str.len_bytes() > LONG_BYTES).any():
                long = texts.filter(is_long)
                digests = pl.Series([sha256(text).hexdigest() for text in long.cast(pl.Binary).to_list()])
                texts = texts.clone().scatter(true_rows(is_long), long.str.head(LONG_BYTES) + digests)
                batch = batch.with_values(name, texts, STR)
        return batch


@record
class _Distinct(Op):
    keys: Sequence[str]
    keep_last: bool = False
    missing_differ: bool = False
    """A row with a missing key repeats no other."""

    def _survivors(self, batch: Batch) -> pl.Series:
        if DIGEST not in batch.columns:
            return self._by_keys(batch)
        rows, survivors = true_rows(batch[DIGEST].is_duplicated()), repeated(True, batch.height)
        return survivors.scatter(rows, self._by_keys(batch.take(rows))) if len(rows) else survivors

    def _by_keys(self, batch: Batch) -> pl.Series:
        keys = GroupKeys(batch, self.keys).frame if len(self.keys) > 1 else key_frame(batch, self.keys)
        key = pl.struct(keys.columns) if keys.width > 1 else pl.col("0")
        survives = keys.select(key.is_last_distinct() if self.keep_last else key.is_first_distinct()).to_series()
        for name in self.keys if self.missing_differ else ():
            survives |= batch[name].is_null()
        return survives


class DropRepeats(_Distinct):
    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.filter(self._survivors(batch))


class ThinRepeats(_Distinct):
    """Drop a batch's repeats early if its first rows have many, so that no key makes one partition too large."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        probe = batch.slice(0, _PROBE_ROWS)
        return batch if self._survivors(probe).sum() > 0.9 * probe.height else batch.filter(self._survivors(batch))


@record
class FindRepeats(_Distinct):
    """Keep only the repeats, with `flag` set."""

    flag: str = ""

    def apply(self, batch: Batch, work: Work) -> Batch:
        repeats = batch.filter(~self._survivors(batch))
        return repeats.with_values(self.flag, repeated(True, repeats.height), BOOL)
