"""Grants brewers the offsets at which to write their own results, so that the bytes need not pass through here.

A brewer that sees the output file first answers with only the size of its result. Once that result and all before
it are proved, its offset is known. If the brewer is lost by then, another does the task again and sends the bytes.
If the lost brewer does write after all, it writes the same bytes to the same place.

Rows that are too few for a Parquet row group wait for others, so their size is not known. From the first such result
on, nothing more is granted.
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
from brewery.wire.messages import Result, SharedOutput, Task


class _Placed(NamedTuple):
    task: Task
    promised: tuple[int, int] | None
    """The size and the checksum of the bytes that have been granted a place."""
    result: Future[Result]


class Grants:
    """The grants of one stage. `written` gives the file's size, including every result that `in_order` has yielded."""

    def __init__(self, output: SharedOutput, written: Callable[[], int]) -> None:
        self._output = output
        self._has_stopped = False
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
        offers = (task._replace(hold_from=None if self._has_stopped else self._position) for task in tasks)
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
        promised = None
        if result.claim and self._has_stopped:
            future = result.claim(None)
        elif result.claim:
            if not self._placed:
                self._offset = self._written()
            future, promised = result.claim(self._offset), (result.held_bytes, result.held_checksum)
            self._offset += result.held_bytes
        else:
            future.set_result(result)
            parts = None if self._has_stopped else self._output.parts(result.outputs)
            self._has_stopped = parts is None
            self._offset += sum(part.size_bytes for part in parts or ())
        self._placed.append(_Placed(task, promised, future))
        self._position = task.position + 1

    def _take(self, while_waiting: Callable[[], None]) -> tuple[Task, Result]:
        placed, self._placed = self._placed, deque()  # After an exception here, no later result may be yielded.
        task, promised, future = placed.popleft()
        result = result_of(future, while_waiting)
        if promised and not result.error and not self._fits(result, *promised):
            raise OutsideError(f"{task.piece.describe()} had to be done again, and gave other bytes the second time")
        self._placed = placed
        return task, result

    def _fits(self, result: Result, size: int, checksum: int) -> bool:
        """A result that comes whole may be another brewer's, and the first may yet write its own bytes over it."""
        parts = self._output.parts(result.outputs)
        if parts is None or sum(part.size_bytes for part in parts) != size:
            return False
        return any(part.placed_bytes for part in parts) or self._output.checksum(parts) == checksum
