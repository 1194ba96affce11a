"""Puts results in input order, and redoes any piece that guessed wrongly where its first record starts."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from itertools import islice
from queue import Empty, SimpleQueue

from brewery.coordinator.cluster.executor import Submit
from brewery.piece import ScanResult
from brewery.wire.messages import Result, Task

_POLL_S = 0.1


def result_of(future: Future[Result], while_waiting: Callable[[], None]) -> Result:
    while not future.done() and not wait([future], _POLL_S).done:
        while_waiting()
    return future.result()


def in_order(
    tasks: Iterator[Task],
    submit: Submit,
    credits: Callable[[], int],
    while_waiting: Callable[[], None],
    after: ScanResult | None = None,
) -> Iterator[tuple[Task, Result]]:
    """Yield each task as it was finally done, with its result. At most `credits()` tasks run ahead of the caller.

    In a resumed run, `after` says where the piece before the first task ended.
    """
    ahead: deque[tuple[Task, Future[Result]]] = deque()
    previous = after or ScanResult()
    unreadable: Exception | None = None

    while True:
        try:
            while not unreadable and len(ahead) < credits() and (task := next(tasks, None)):
                ahead.append((task, submit(task)))
        except Exception as error:  # Raised later, since the rows before it come first.
            unreadable = error
        if not ahead:
            break
        task, future = ahead.popleft()
        while True:
            result = result_of(future, while_waiting)
            # A piece that was never read has no lines, and no guess to mend.
            while result.scan.lines and (mended := task.piece.mend(previous, result.scan)):
                task = task._replace(piece=mended)
                result = result_of(submit(task), while_waiting)
            if not result.has_more:
                break
            future = submit(task._replace(part=task.part + 1))
            yield task, result
            task = task._replace(part=task.part + 1)
        previous = result.scan
        yield task, result
        del future, result  # Frees its slot before the next task needs one.
    if unreadable:
        raise unreadable


def as_done(
    tasks: Iterator[Task], submit: Submit, credits: Callable[[], int], while_waiting: Callable[[], None]
) -> Iterator[tuple[Task, Result]]:
    """Yield results as they finish, for tasks that guess nothing and need no order. A slow one holds up no others."""
    running: dict[Future[Result], Task] = {}
    finished: SimpleQueue[Future[Result]] = SimpleQueue()

    def start(task: Task) -> None:
        running[future := submit(task)] = task
        future.add_done_callback(finished.put)

    while True:
        for task in islice(tasks, max(credits() - len(running), 0)):
            start(task)
        if not running:
            return
        try:
            future = finished.get(timeout=_POLL_S)
        except Empty:
            while_waiting()
            continue
        task = running.pop(future)
        if future.result().has_more:
            start(task._replace(part=task.part + 1))
        yield task, future.result()
        del future
