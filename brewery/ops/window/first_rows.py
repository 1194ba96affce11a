"""Dropping, within each task, the rows that cannot be among the first few with their key."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from brewery import native
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.keys import detached
from brewery.ops.rows.evaluate import discard
from brewery.ops.shuffle.sort import Order
from brewery.ops.window.functions import ComputeWindow, WindowFunction
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import HIDDEN_MARK, INT, STR

_RANK, _SIZE = f"{HIDDEN_MARK}rank", f"{HIDDEN_MARK}size"
_MIN_LEADERS = 50_000


@dataclass(eq=False, repr=False)
class _Leaders:
    dictionaries: dict[str, native.Dictionary]
    rows: Batch | None = None
    """The keys and order of the task's best rows so far."""
    are_too_many: bool = False
    """Few rows are being dropped, so the rest of the task passes as it is."""


@record
class KeepLeaders(Op):
    """Pass on the rows that rank within `count` among the task's rows so far, and count the others as filtered.

    Every row that ranks within `count` in the whole table is among them. A later op makes the final choice.
    """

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

    @property
    def can_fail(self) -> bool:
        return False

    @cached_property
    def _window(self) -> ComputeWindow:
        size = [WindowFunction(_SIZE, "size", None, INT)] if self.from_end else []
        return ComputeWindow(self.keys, self.order, [WindowFunction(_RANK, self.func, None, INT), *size])

    def apply(self, batch: Batch, work: Work) -> Batch:
        texts = (key for key in self.keys if batch.columns[key].type == STR)
        leaders = work.state(lambda: _Leaders({key: native.Dictionary() for key in texts}))
        if leaders.are_too_many or not batch.height:
            return batch
        own = detached(batch, list(self.reads), leaders.dictionaries)
        rows = Batch.concat([leaders.rows, own]) if leaders.rows else own
        ranked = self._window.apply(rows, work)
        leads = ranked[_SIZE] - ranked[_RANK] < self.count if self.from_end else ranked[_RANK] <= self.count
        leaders.rows = detached(rows.filter(leads), list(self.reads), leaders.dictionaries)
        leaders.are_too_many = leaders.rows.height > max(2 * batch.height, _MIN_LEADERS)
        return discard(batch, batch.filter(leads.tail(batch.height)), work)
