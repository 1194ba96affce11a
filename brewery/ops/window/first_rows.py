"""Dropping, within each task, the rows that cannot be among the first few with their key."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from brewery import native
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.combine.join_index import JoinIndex
from brewery.ops.keys import detached, key_values
from brewery.ops.rows.evaluate import discard
from brewery.ops.series import pick
from brewery.ops.shuffle.sort import Order
from brewery.ops.window.functions import ComputeWindow, WindowFunction
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import HIDDEN_MARK, INT, STR

_RANK, _SIZE = f"{HIDDEN_MARK}rank", f"{HIDDEN_MARK}size"
_MAX_LEADERS = 300_000


@dataclass(eq=False, repr=False)
class _Leaders:
    dictionaries: dict[str, native.Dictionary]
    batches: list[Batch] = field(default_factory=list)
    """The keys and order of the task's best rows when they were last ranked, and of those that have passed since."""
    last_places: JoinIndex | None = None
    """The ranked rows that only just made it. A row that comes after the one with its key cannot."""
    are_too_many: bool = False
    """So many rows lead that few can be dropped, and the rest of the task passes as it is."""


@record
class KeepLeaders(Op):
    """Pass on the rows that rank within `count` among the task's rows so far, and count the others as filtered.

    Every row that ranks within `count` in the whole table is among them. A later op makes the final choice.
    """

    can_fail = False
    prefers_large_tasks = True
    keys: Sequence[str]
    order: Order
    count: int
    func: str = "row_number"
    from_end: bool = False
    """Row numbers count from the last row instead."""

    @property
    def reads(self) -> Collection[str]:
        return list(dict.fromkeys([*self.keys, *self.order.keys]))

    @cached_property
    def _window(self) -> ComputeWindow:
        size = [WindowFunction(_SIZE, "size", None, INT)] if self.from_end else []
        return ComputeWindow(self.keys, self.order, [WindowFunction(_RANK, self.func, None, INT), *size])

    def apply(self, batch: Batch, work: Work) -> Batch:
        texts = (key for key in self.keys if batch.columns[key].type == STR)
        leaders = work.state(lambda: _Leaders({key: native.Dictionary() for key in texts}))
        if leaders.are_too_many or not batch.height:
            return batch
        if leaders.last_places:
            batch = discard(batch, batch.filter(self._may_lead(batch, leaders.last_places)), work)
        leaders.batches.append(detached(batch, list(self.reads), leaders.dictionaries))
        if sum(each.height for each in leaders.batches) < 2 * leaders.batches[0].height and leaders.last_places:
            return batch  # Ranking all the leaders again would cost more than these few rows do.

        rows = Batch.concat(leaders.batches)
        ranked = self._window.apply(rows, work)
        ranks = ranked[_SIZE] - ranked[_RANK] + 1 if self.from_end else ranked[_RANK]
        leads = ranks <= self.count
        leaders.batches = [detached(rows.filter(leads), list(self.reads), leaders.dictionaries)]
        leaders.last_places = JoinIndex(rows.filter(ranks == self.count), self.keys)
        leaders.are_too_many = leaders.batches[0].height > _MAX_LEADERS
        return discard(batch, batch.filter(leads.tail(batch.height)), work)

    def _may_lead(self, batch: Batch, last_places: JoinIndex) -> pl.Series:
        """Find the rows that may be among the first. Only the first sort key counts, and only where it has a value."""
        key, descending = self.order.keys[0], self.order.descending[0]
        values, bounds = key_values(batch, key), key_values(last_places.rows, key)
        bounds = pick(bounds, last_places.find(batch, self.keys))
        return (values >= bounds if descending != self.from_end else values <= bounds).fill_null(True)
