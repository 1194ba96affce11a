"""The peak memory of this process and the descendants that it has now. It is sampled, so a spike can go unseen."""

from __future__ import annotations

import os
import re
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Self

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
            self.peak_bytes = max(self.peak_bytes, sum(map(_own_bytes, self._pids)) + _memory_file_bytes())
        self.busy_s = time.thread_time()


def family() -> list[int]:
    """This process, then its children, then theirs."""
    children = defaultdict(list)
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):  # A process may go at any moment.
            parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(pid))
    members = [os.getpid()]
    for member in members:
        members += children[member]
    return members


def _own_bytes(pid: int) -> int:
    """A process's proportional share of the pages that it maps, without those of memory files."""
    with suppress(OSError):
        sizes = dict(re.findall(r"\n(Pss\w*): +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text()))
        return (int(sizes.get("Pss", 0)) - int(sizes.get("Pss_Shmem", 0))) << 10
    return 0


def _memory_file_bytes() -> int:
    """The size of this process's memory files, which hold results and the shuffle store, mapped or not."""
    sizes = {}
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if os.readlink(link).startswith("/memfd:"):
                status = link.stat()
                sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())
