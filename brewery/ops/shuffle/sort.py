"""Stable sorting across brewers: pick splitters from a glimpse, route rows by them, and sort each partition."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.series import as_rows, pick, positions, repeated
from brewery.ops.shuffle.blocks import Block
from brewery.ops.shuffle.codes import few_codes
from brewery.ops.shuffle.routing import Router, key_frame
from brewery.ops.work import Work
from brewery.record import record


class Order(NamedTuple):
    """Missing values come last in either direction."""

    keys: Sequence[str]
    descending: Sequence[bool]

    @classmethod
    def ascending(cls, keys: Sequence[str]) -> Order:
        return cls(keys, [False] * len(keys))

    def arg_sort(self, keys: pl.DataFrame) -> pl.Series:
        if (packed := _packed(keys, self.descending)) is not None:
            return as_rows(packed.sort() & ((1 << keys.height.bit_length()) - 1))
        by = pl.arg_sort_by(keys.columns, descending=self.descending, nulls_last=True, maintain_order=True)
        return keys.select(by).to_series()

    def sort(self, batch: Batch) -> Batch:
        return batch.take(self.arg_sort(key_frame(batch, self.keys))) if self.keys else batch


@record
class SortBatch(Op):
    order: Order

    def apply(self, batch: Batch, work: Work) -> Batch:
        return self.order.sort(batch)


@record
class PickSplitters(Op):
    order: Order
    count: int

    def apply(self, batch: Batch, work: Work) -> Batch:
        if not batch.height:
            return batch
        quantiles = positions(self.count - 1, 1) * batch.height // self.count
        return self.order.sort(batch).take(as_rows(quantiles))


@record
class ByRange(Router):
    order: Order
    splitters: Block
    spread_ties: bool
    """Rows with one key may go to neighbouring partitions, in input order, so that no key makes one too large."""

    @cached_property
    def _bounds(self) -> pl.DataFrame:
        return key_frame(self.splitters.batch, self.order.keys)

    @cached_property
    def _first_key_decides(self) -> bool:
        first = self._bounds.to_series()
        is_unique = not first.has_nulls() and first.n_unique() == len(first)
        return first.dtype != pl.Boolean and (is_unique or self._bounds.width == 1)

    @cached_property
    def _has_few_texts(self) -> bool:
        """Texts are slow to compare, so it then pays to search for each only once."""
        first = self._bounds.to_series()
        return first.dtype == pl.String and first.n_unique() <= len(first) // 2

    @cached_property
    def _turns(self) -> pl.Series:
        """For each splitter, the share of the input after which rows that tie with it go above it."""
        keys = self._bounds.columns
        return self._bounds.select(pl.int_range(1, pl.len() + 1).over(keys) / (pl.len().over(keys) + 1)).to_series()

    def route(self, batch: Batch, count: int, work: Work) -> pl.Series:
        """A row's partition is the number of splitters before it. In a tie, the early ones come first."""
        early, bounds = self._bounds.clear(), self._bounds
        if self.spread_ties and self._turns.n_unique() > 1:
            is_early = self._turns <= work.fraction
            early, bounds = bounds.filter(is_early), bounds.filter(~is_early)
        if not self._first_key_decides:
            return self._count_off(batch, early, bounds)
        memo = work.state(dict[str, Any])
        codes = few_codes(batch, self.order.keys[0], memo) if self._has_few_texts else None
        if codes and codes.fits is None:
            return pick(self._search(codes.values, early, bounds), codes.codes)
        return self._search(key_frame(batch, self.order.keys[:1]).to_series(), early, bounds)

    def _search(self, values: pl.Series, early: pl.DataFrame, bounds: pl.DataFrame) -> pl.Series:
        descending = self.order.descending[0]
        late = bounds.to_series().drop_nulls()
        groups = late.search_sorted(values, "left", descending=descending)
        if early.height:
            groups += early.to_series().drop_nulls().search_sorted(values, "right", descending=descending)
        return groups.set(values.is_null(), early.height + len(late)) if values.has_nulls() else groups

    def _count_off(self, batch: Batch, early: pl.DataFrame, bounds: pl.DataFrame) -> pl.Series:
        """Sort the splitters in among the rows."""
        ranked = self.order.arg_sort(pl.concat([early, key_frame(batch, self.order.keys), bounds], rechunk=True))
        is_bound = (ranked < early.height) | (ranked >= early.height + batch.height)
        groups = is_bound.cum_sum()
        return groups.clone().scatter(ranked, groups).slice(early.height, batch.height)


def _packed(keys: pl.DataFrame, descending: Sequence[bool]) -> pl.Series | None:
    """Whole-number keys and the row's position in one int, if they fit. Sorting those is several times as fast."""
    packed, bits = positions(keys.height), keys.height.bit_length()
    in_input_order = True
    for key, down in zip(reversed(keys.get_columns()), reversed(descending), strict=True):
        if not (key.dtype in (pl.Int64, pl.Boolean, pl.Date) or key.dtype == pl.Datetime):
            return None
        values = key.to_physical().cast(pl.Int64)
        if in_input_order and not values.has_nulls() and values.is_sorted(descending=down):
            continue  # The position says as much.
        in_input_order = False
        low, high = values.min(), values.max()
        if not (isinstance(low, int) and isinstance(high, int)) or bits + (high - low + 1).bit_length() > 63:
            return None
        ranks = high - values if down else values - low
        packed += (ranks.fill_null(high - low + 1) if values.has_nulls() else ranks) * (1 << bits)
        bits += (high - low + 1).bit_length()
    return packed


def run_ids(batch: Batch, keys: Sequence[str]) -> pl.Series:
    """Number the runs of rows with equal keys, from 0."""
    changes = repeated(False, batch.height)
    for values in key_frame(batch, keys):
        changes |= values.ne_missing(values.shift())
    return (changes & (positions(batch.height) > 0)).cum_sum()
