"""The interface of an op."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import ClassVar, NamedTuple

from brewery.ops.batch import Batch
from brewery.ops.work import Tally, Work
from brewery.record import record


class Objection(NamedTuple):
    """Why a stage's rows, taken together, must stop the run."""

    reason: str
    hint: str
    column: str | None
    origin: int | None


class Op(ABC):
    """What a brewer does to each batch. It is pickled and sent once for a stage, so state goes in `work.state`.

    Only `apply` is required. The rest tells the planner what it may assume, and by default it assumes nothing.
    """

    replays: ClassVar[bool] = False
    """The op is cheap and always gives the same rows, so it is run again instead of having its result stored."""
    runs_user_code: ClassVar[bool] = False
    """The op calls users' code, so it may give other rows each time."""
    needs_all_rows: ClassVar[bool] = False
    """The op judges the table as a whole, so a later `limit` may not stop the reading early."""
    prefers_large_tasks: ClassVar[bool] = False
    """The op passes on a smaller share of a task's rows if the task is larger."""

    @property
    def reads(self) -> Collection[str] | None:
        """The columns whose values it looks at, or None if it may look at any."""
        return None

    @property
    def can_fail(self) -> bool:
        """Whether it can find a row bad, or stop the run."""
        return True

    @property
    def keeps_rows(self) -> bool:
        """Whether it passes on every row once and in its place, apart from bad ones."""
        return False

    @abstractmethod
    def apply(self, batch: Batch, work: Work) -> Batch | Iterator[Batch] | None:
        """Return the batch for the next op, or None to pass nothing on.

        An op that multiplies rows or columns yields several batches instead, each of a bounded size.
        """

    def flush(self, work: Work) -> Batch | None:
        """Return what was held back, once the task has no more batches."""
        return None

    def conclude(self, tallies: Mapping[str, Tally]) -> Objection | None:
        """In the coordinator, after the stage: judge what `work.tally` counted in all its tasks, by kind."""
        return None


@record
class ColumnOp(Op):
    """An op that replaces the values of one column, each by itself."""

    replays = True
    name: str

    @property
    def reads(self) -> Collection[str]:
        return [self.name]

    @property
    def can_fail(self) -> bool:
        return False

    @property
    def keeps_rows(self) -> bool:
        return True
