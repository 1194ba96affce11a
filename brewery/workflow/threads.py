"""Threads that never outlive the block that starts them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, Self, TypeVar

T = TypeVar("T")

_POLL_S = 0.1
"""Waits are short, since a signal that reaches another thread, or comes just before a wait, does not end it."""


class Threads(Generic[T]):
    """After an exception or an interrupt, in the block or in a thread, `cancel` tells the others to stop."""

    def __init__(self, cancel: Callable[[], None]) -> None:
        self._cancel = cancel
        self._threads: list[threading.Thread] = []
        self._unreported = 0
        self._ended = SimpleQueue[T | BaseException]()

    def start(self, function: Callable[[], T]) -> None:
        def work() -> None:
            try:
                self._ended.put(function())
            except BaseException as error:
                self._ended.put(error)

        self._threads.append(threading.Thread(target=work, name="brewery-step", daemon=True))
        self._unreported += 1
        self._threads[-1].start()

    def next(self) -> T:
        """Wait for any thread to end, and return or raise as it did."""
        while True:
            with suppress(Empty):
                ending = self._ended.get(timeout=_POLL_S)
                break
        self._unreported -= 1
        if isinstance(ending, BaseException):
            raise ending
        return ending

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            while self._unreported and not kind:
                self.next()
        finally:
            if self._unreported or kind:
                self._cancel()
            # An interrupt can leave the count wrong, so the threads themselves are asked.
            for thread in self._threads:
                while thread.is_alive():
                    thread.join(_POLL_S)
