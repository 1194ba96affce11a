"""What a run needs of whatever does its tasks: Brewery's own cluster, or another engine's."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Protocol

from brewery.errors import OutsideError
from brewery.wire.messages import Program, Result, Task

Submit = Callable[[Task], Future[Result]]


class Executor(Protocol):
    """Several runs may share one, each from its own thread."""

    takes_grants: bool
    """Whether its brewers had better write their own results, where they can."""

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
    """The job and its data are not at fault, so what it has done is kept for `--resume`."""

    def __init__(self, wanted: str, waited_s: float) -> None:
        super().__init__(f"gave up after waiting {waited_s:g} seconds for {wanted}")


def keeps_killing(task: Task, death: str) -> OutsideError:
    message = f"gave up on {task.piece.describe()}: brewers keep dying on it; the last {death}"
    return OutsideError(message, hint="If they run out of memory, try a smaller --chunk-size or fewer --workers.")
