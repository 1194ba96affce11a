"""The peak memory of this process and the descendants that it has now. It is sampled, so a spike can go unseen."""

from __future__ import annotations

import threading
import time
from typing import Self

import psutil

from brewery.system import system

_INTERVAL_S = 0.05


class PeakMemory:
    def __init__(self) -> None:
        self.peak_bytes = 0
        self.busy_s = 0.0
        """The processor time that sampling has taken."""
        self._pids = family()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="brewery-memory", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._done.wait(_INTERVAL_S)
            self.peak_bytes = max(self.peak_bytes, system.memory_bytes(self._pids))
        self.busy_s = time.thread_time()


def family() -> list[int]:
    """This process, and then its descendants."""
    own = psutil.Process()
    return [member.pid for member in (own, *own.children(recursive=True))]
