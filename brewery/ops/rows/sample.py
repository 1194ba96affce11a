"""The op that keeps a random share of the rows."""

from __future__ import annotations

from collections.abc import Collection

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.rows.evaluate import discard
from brewery.ops.work import Work
from brewery.record import record


@record
class KeepShare(Op):
    """Whether a row stays depends only on the seed and on its number in the table, which no cut of the input changes.

    Its values would not do, since equal rows must be drawn independently.
    """

    can_fail = False
    replays = True
    number: str
    """The column that numbers the rows."""
    fraction: float
    seed: int

    @property
    def reads(self) -> Collection[str]:
        return [self.number]

    def apply(self, batch: Batch, work: Work) -> Batch:
        start = _scrambled(_unsigned(self.seed % 2**64))
        draws = _scrambled(batch[self.number].reinterpret(signed=False) * _unsigned(0x9E3779B97F4A7C15) + start)
        return discard(batch, batch.filter(draws < _unsigned(int(self.fraction * 2**64))), work)


def _scrambled(bits: pl.Series) -> pl.Series:
    """The output function of SplitMix64. Polars' own hash may change between its versions."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits // _unsigned(2**shift))) * _unsigned(factor)
    return bits ^ (bits // _unsigned(2**31))


def _unsigned(number: int) -> pl.Series:
    return pl.Series([number], dtype=pl.UInt64)
