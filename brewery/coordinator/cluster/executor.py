"""What a run needs of whatever does its tasks: Brewery's own cluster, or another engine's."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Protocol

from brewery.coordinator.cluster.dispatcher import DEPTH, FETCH_DEPTH
from brewery.errors import OutsideError
from brewery.piece import BATCH_BYTES
from brewery.wire.messages import Program, Result, Task

Submit = Callable[[Task], Future[Result]]


class Executor(Protocol):
    """Does the tasks of runs. Several runs may share an executor, each from its own thread."""

    takes_grants: bool
    """Whether its brewers should write their results to the output file themselves, where they can."""

    @property
    def brewers(self) -> int:
        """How many tasks can run at once, as far as is known now."""

    @property
    def waiting_for(self) -> str | None:
        """What to tell the user while no task can start."""

    def stage(self, program: Program) -> AbstractContextManager[Submit]:
        """Take tasks for one program. Leaving the context abandons those that are not done."""

    def close(self) -> None: ...


class NoBrewers(OutsideError):
    """Neither the job nor its data caused this error, so the run's progress is kept for `--resume`."""

    def __init__(self, wanted: str, waited_s: float) -> None:
        super().__init__(f"gave up after waiting {waited_s:g} seconds for {wanted}")


def depth_for(task: Task) -> int:
    """How many such tasks a brewer should hold. Large ones would take too much memory once they are fetched."""
    return FETCH_DEPTH if 0 < task.piece.remote_bytes <= 4 * BATCH_BYTES else DEPTH


def keeps_killing(task: Task, death: str) -> OutsideError:
    message = f"gave up on {task.piece.describe()}: brewers keep dying on it; the last {death}"
    return OutsideError(message, hint="If they run out of memory, try a smaller --chunk-size or fewer --workers.")
