"""Stable sorting across brewers: pick splitters from a sample, route rows by them, and sort each partition."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.keys import MAX_PACKED, Digit, coded, key_frame, sortable
from brewery.ops.repeats import row_bytes
from brewery.ops.series import as_rows, pick, positions, repeated
from brewery.ops.shuffle.blocks import Block
from brewery.ops.shuffle.routing import Router
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import FLOAT, HIDDEN_MARK

_SAMPLE_STEP = 251
TURN = f"{HIDDEN_MARK}turn"
"""For each splitter, the share of the input after which rows that tie with it go above it."""


class Order(NamedTuple):
    """Missing values come last in either direction."""

    keys: Sequence[str]
    descending: Sequence[bool]

    @classmethod
    def ascending(cls, keys: Sequence[str]) -> Order:
        return cls(keys, [False] * len(keys))

    def arg_sort(self, keys: Sequence[pl.Series]) -> pl.Series:
        """The rows' positions in sorted order. Ties keep theirs.

        Each pass is a stable sort by some of the keys, from the last to the first. As many as fit are packed into one
        int with the row's position, since a plain sort of ints is several times as fast as any sort that gives
        positions.
        """
        pending, order = list(zip(keys, self.descending, strict=True)), None
        while pending:
            this_pass = _sort_last_keys(pending, order)
            order = this_pass if order is None else pick(order, this_pass)
        assert order is not None
        return order

    def positions(self, batch: Batch) -> pl.Series:
        return self.arg_sort([sortable(batch, key) for key in self.keys])

    def sort(self, batch: Batch) -> Batch:
        return batch.take(self.positions(batch)) if self.keys else batch


@record
class SortBatch(Op):
    order: Order

    def apply(self, batch: Batch, work: Work) -> Batch:
        return self.order.sort(batch)


class ThinOut(Op):
    """Pass on a sample of the rows. The step is a prime, so that it seldom fits a pattern in them."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.take(as_rows(positions(-(-batch.height // _SAMPLE_STEP)) * _SAMPLE_STEP))


@record
class ThinOutBySize(Op):
    """Pass on the row at about every `step_bytes` of their text. So a long row may come several times."""

    step_bytes: int

    def apply(self, batch: Batch, work: Work) -> Batch:
        ends = (row_bytes(batch) + 1).cum_sum()
        total = ends[-1] if batch.height else 0
        count = -(-total // self.step_bytes)
        return batch.take(ends.search_sorted((2 * positions(count) + 1) * total // (2 * count), "right"))


@record
class PickSplitters(Op):
    """The sample is in input order, so a splitter's place in it is its turn. That suits sorted input too."""

    order: Order
    count: int

    def apply(self, batch: Batch, work: Work) -> Batch:
        batch = batch.with_values(TURN, positions(batch.height) / batch.height, FLOAT)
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
        """The splitters, in just as many of the leading keys as tell them apart. Routing looks at no others."""
        bounds = key_frame(self.splitters.batch, self.order.keys)
        prefixes = (bounds.select(bounds.columns[:width]) for width in range(1, bounds.width))
        return next((prefix for prefix in prefixes if prefix.n_unique() == bounds.height), bounds)

    @cached_property
    def _has_few_texts(self) -> bool:
        """Texts are slow to compare, so it then pays to search for each only once."""
        first = self._bounds.to_series()
        return first.dtype == pl.String and first.n_unique() <= len(first) // 2

    @cached_property
    def _has_ties(self) -> bool:
        return self._bounds.n_unique() < self._bounds.height

    def route(self, batch: Batch, count: int, work: Work) -> pl.Series:
        """A row's partition is the number of splitters before it. In a tie, the early ones come first."""
        early, bounds = self._bounds.clear(), self._bounds
        if self.spread_ties and self._has_ties:
            is_early = self.splitters.batch[TURN] <= work.fraction
            early, bounds = bounds.filter(is_early), bounds.filter(~is_early)
        if bounds.width > 1 or bounds.dtypes[0] == pl.Boolean:
            return self._route_by_sorting(batch, early, bounds)
        if self._has_few_texts and (found := coded(batch, self.order.keys[0], batch.height // 4 + 1)):
            codes, dictionary = found
            texts = pl.Series(dictionary.decode(positions(len(dictionary)).extend_constant(None, 1).rechunk()))
            return pick(self._search(texts, early, bounds), codes.fill_null(len(dictionary)))
        return self._search(key_frame(batch, self.order.keys[:1]).to_series(), early, bounds)

    def _search(self, values: pl.Series, early: pl.DataFrame, bounds: pl.DataFrame) -> pl.Series:
        descending = self.order.descending[0]
        late = bounds.to_series().drop_nulls()
        groups = late.search_sorted(values, "left", descending=descending)
        if early.height:
            groups += early.to_series().drop_nulls().search_sorted(values, "right", descending=descending)
        return groups.set(values.is_null(), early.height + len(late)) if values.has_nulls() else groups

    def _route_by_sorting(self, batch: Batch, early: pl.DataFrame, bounds: pl.DataFrame) -> pl.Series:
        """Count the splitters before each row, by sorting them together with the rows."""
        both = pl.concat([early, key_frame(batch, self.order.keys[: bounds.width]), bounds], rechunk=True)
        ranked = Order(both.columns, self.order.descending[: bounds.width]).positions(Batch.of(both.to_dict()))
        is_bound = (ranked < early.height) | (ranked >= early.height + batch.height)
        groups = is_bound.cum_sum()
        return groups.clone().scatter(ranked, groups).slice(early.height, batch.height)


def _sort_last_keys(pending: list[tuple[pl.Series, bool]], order: pl.Series | None) -> pl.Series:
    """Take one key or more off the end of `pending`, and sort by them the rows as they stand in `order`."""
    height = len(pending[0][0])
    packed, bits = positions(height), height.bit_length()
    size, is_untouched = 1 << bits, True
    while pending:
        key, descending = pending[-1]
        key = key if order is None else pick(key, order)
        if is_untouched and not key.has_nulls() and key.is_sorted(descending=descending):
            pending.pop()  # The rows are already in this key's order.
            continue
        digit = Digit.of(key, descending)
        if digit is None or digit.size * size >= MAX_PACKED:
            if not is_untouched:
                break
            pending.pop()
            if key.dtype == pl.Float64 and (found := _sort_floats(key, descending)) is not None:
                return found
            by = pl.arg_sort_by("key", descending=descending, nulls_last=True, maintain_order=True)
            return key.to_frame("key").select(by).to_series()
        packed, size, is_untouched = packed + digit.values * size, size * digit.size, False
        pending.pop()
    return as_rows(packed if is_untouched else packed.sort() & ((1 << bits) - 1))


def _sort_floats(key: pl.Series, descending: bool) -> pl.Series | None:
    """Sort by where each value lies on a fine scale of ints. Return None if that was too coarse to tell two apart."""
    low, high, marks = key.min(), key.max(), MAX_PACKED >> (len(key).bit_length() + 1)
    if not (isinstance(low, float) and isinstance(high, float) and 1e-200 < high - low < 1e200):
        return None
    order = _sort_last_keys([(((key - low) * (marks / (high - low))).cast(pl.Int64), descending)], None)
    return order if pick(key, order).drop_nulls().is_sorted(descending=descending) else None


def run_ids(batch: Batch, keys: Sequence[str]) -> pl.Series:
    """Number the runs of rows with equal keys, from 0."""
    changes = repeated(False, batch.height)
    for values in key_frame(batch, keys):
        changes |= values.ne_missing(values.shift())
    return (changes & (positions(batch.height) > 0)).cum_sum()
