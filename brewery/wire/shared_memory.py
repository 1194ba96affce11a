"""Shared memory in which local brewers find their tasks and leave their results, which is cheaper than a socket."""

from __future__ import annotations

import mmap
import os
import resource
from collections.abc import Sequence

SLOT_BYTES = 24 << 20
"""Only the pages that results touch take memory. A result that does not fit goes through the socket."""


def affordable_slots(wanted: int) -> int:
    """How many slots fit under the process's limit on file size, which applies to memory files too."""
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return wanted if limit == resource.RLIM_INFINITY else min(wanted, limit // SLOT_BYTES)


class Arena:
    """Equal slots of one memory file. The coordinator lends a slot with each task."""

    def __init__(self, fd: int, slots: int) -> None:
        self._view = memoryview(b"")
        if slots:
            os.ftruncate(fd, slots * SLOT_BYTES)
            self._view = memoryview(mmap.mmap(fd, slots * SLOT_BYTES))

    def put(self, slot: int, parts: Sequence[memoryview]) -> bool:
        sizes = [part.nbytes for part in parts]
        if sum(sizes) > SLOT_BYTES:
            return False
        for view, part in zip(self.get(slot, sizes), parts, strict=True):
            view[:] = part
        return True

    def get(self, slot: int, sizes: Sequence[int]) -> list[memoryview]:
        views, at = [], slot * SLOT_BYTES
        for size in sizes:
            views.append(self._view[at : at + size])
            at += size
        return views
