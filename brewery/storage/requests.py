"""The threads in which requests to remote stores wait, so that several overlap."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from brewery.cancellation import for_thread

T = TypeVar("T")

REQUESTS_AT_ONCE = 16


def in_background(request: Callable[[], T]) -> Future[T]:
    return _threads(os.getpid()).submit(for_thread(request))


@cache
def _threads(pid: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(REQUESTS_AT_ONCE, "brewery-requests")
