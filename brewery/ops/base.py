"""The interface of an op."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from brewery.ops.batch import Batch
from brewery.ops.work import Tally, Work


class Objection(NamedTuple):
    """Why a stage's rows, taken together, must stop the run."""

    reason: str
    hint: str
    column: str | None
    origin: int | None


class Op(ABC):
    """Pickled and sent to each brewer once for a stage. Whatever belongs to one task goes in `work.held`."""

    replays: ClassVar[bool] = False
    """It is cheap and always gives the same rows, so doing it again beats storing its result."""
    runs_user_code: ClassVar[bool] = False
    """It may give other rows each time."""

    @abstractmethod
    def apply(self, batch: Batch, work: Work) -> Batch | None:
        """Return the batch for the next op, or None to pass nothing on."""

    def flush(self, work: Work) -> Batch | None:
        """Return what was held back, once the task has no more batches."""
        return None

    def conclude(self, tallies: Mapping[str, Tally]) -> Objection | None:
        """In the coordinator, after the stage: judge what `work.tally` counted in all its tasks, by kind."""
        return None
