"""Grants brewers the offsets at which to write their own results, so that the bytes need not pass through here.

A brewer that sees the output file first answers with only the size of its result. Once that result and all before
it are proved, its offset is known. If the brewer is lost by then, another does the task again and sends the bytes.
If the lost brewer does write after all, it writes the same bytes to the same place.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

from brewery.coordinator.cluster.executor import Submit
from brewery.coordinator.run.ordering import in_order, result_of
from brewery.errors import OutsideError
from brewery.piece import ScanResult
from brewery.wire.messages import Result, Task


class _Placed(NamedTuple):
    task: Task
    size: int
    result: Future[Result]


class Grants:
    """The grants of one stage. `written` gives the file's size, including every result that `in_order` has yielded."""

    def __init__(self, channel: int, written: Callable[[], int]) -> None:
        self._channel = channel
        self._written = written
        self._placed: deque[_Placed] = deque()
        self._offset = self._position = 0
        """The file offset and the task position of the next result."""

    def in_order(
        self,
        tasks: Iterator[Task],
        submit: Submit,
        credits: Callable[[], int],
        while_waiting: Callable[[], None],
        after: ScanResult | None = None,
    ) -> Iterator[tuple[Task, Result]]:
        """As `ordering.in_order`, but each result comes only once its brewer has written what it kept."""
        offers = (task._replace(hold_from=self._position) for task in tasks)
        try:
            for task, result in in_order(offers, submit, credits, while_waiting, after):
                self._grant(task, result)
                del result
                while self._placed and (len(self._placed) > credits() or self._placed[0].result.done()):
                    yield self._take(while_waiting)
        except Exception:  # The rows before the error come first.
            while self._placed:
                yield self._take(while_waiting)
            raise
        while self._placed:
            yield self._take(while_waiting)

    def _grant(self, task: Task, result: Result) -> None:
        future: Future[Result] = Future()
        if result.claim:
            if not self._placed:
                self._offset = self._written()
            future = result.claim(self._offset)
        else:
            future.set_result(result)
        size = result.held_bytes or result.bytes_for(self._channel)
        self._placed.append(_Placed(task, size, future))
        self._offset += size
        self._position = task.position + 1

    def _take(self, while_waiting: Callable[[], None]) -> tuple[Task, Result]:
        placed, self._placed = self._placed, deque()  # After an exception here, no later result may be yielded.
        task, size, future = placed.popleft()
        result = result_of(future, while_waiting)
        if not result.error and result.bytes_for(self._channel) != size:
            raise OutsideError(f"{task.piece.describe()} had to be done again, and gave other bytes the second time")
        self._placed = placed
        return task, result
