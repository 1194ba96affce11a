"""Lets a brewer write its results straight into the output file, so that the bytes do not pass the coordinator.

A result's offset depends on the sizes of all earlier results, so it takes two round trips. The brewer first holds the
result and answers with only its size. When the earlier sizes are known, the coordinator sends a `Grant` with the offset
(see `coordinator/run/grants.py`). The brewer then writes, and sends back whatever it did not write.

A brewer writes only whole, aligned blocks, and leaves both ends to the coordinator. A network file system may write
back a whole page, so two hosts that shared a page could overwrite each other's bytes.

For example, a result of 300 KB is granted the offset 100 KB. With blocks of 64 KB, the brewer writes the bytes from 128
KB to 384 KB, and sends back the first 28 KB and the last 16 KB.
"""

from __future__ import annotations

import os
from dataclasses import replace
from typing import NamedTuple

from brewery.ops.work import Emitted
from brewery.storage.local.mounts import SSHFS, TAKE_SEVERAL_WRITERS
from brewery.system import system
from brewery.wire.messages import Grant, Result, SharedOutput, Task

BLOCK_BYTES = 64 << 10
MIN_BLOCKS = 4
"""A smaller result is not worth the second round trip."""


class _HeldResult(NamedTuple):
    position: int
    result: Result
    parts: list[Emitted]
    """Its outputs for the shared file, as they will lie there."""


class HeldResults:
    """The results of one stage that this brewer holds while it waits for their grants."""

    def __init__(self, shared_output: SharedOutput, *, is_remote: bool) -> None:
        self._shared_output = shared_output
        self._flags = os.O_WRONLY | os.O_NOFOLLOW | (os.O_DSYNC if is_remote else 0)
        """A remote brewer syncs its own writes, because the coordinator's sync covers only its own host."""
        self._is_remote = is_remote
        self._file_system: str | None = None
        self._entries: dict[int, _HeldResult] = {}
        self._can_write = self._try_to_write([])

    def offer(self, task_id: int, task: Task, result: Result) -> Result:
        """Return the first answer to a task: the whole result, or only its size if the result is now held."""
        if task.hold_from is None or task.part or result.has_more:
            return result
        self._entries = {key: entry for key, entry in self._entries.items() if entry.position >= task.hold_from}
        parts = self._shared_output.parts(result.outputs) if self._can_write and not result.error else None
        if not parts or (size := sum(part.size_bytes for part in parts)) < MIN_BLOCKS * BLOCK_BYTES:
            return result
        self._entries[task_id] = _HeldResult(task.position, result, parts)
        return Result(result.scan, held_bytes=size, held_checksum=self._shared_output.checksum(parts))

    def place(self, grant: Grant) -> Result:
        """Write a held result at its granted offset, and return it without the bytes that were written."""
        _, result, parts = self._entries.pop(grant.task_id)
        if grant.offset is None:
            return result
        blocks, ends = _cut(parts, grant.offset)
        self._can_write = self._try_to_write(blocks)
        others = [output for output in result.outputs if output.channel != self._shared_output.channel]
        # After a failed write, the coordinator gets all the bytes. If the disk is full, it will report that itself.
        return replace(result, outputs=[*others, *ends]) if self._can_write else result

    def _try_to_write(self, blocks: list[tuple[memoryview, int]]) -> bool:
        """Open the file anew for each write, so that the coordinator can shut out a late brewer by unlinking it."""
        try:
            with open(os.open(self._shared_output.path, self._flags), "wb", buffering=0) as file:
                return self._is_safe(file.fileno()) and all(
                    os.pwrite(file.fileno(), data, offset) == data.nbytes for data, offset in blocks
                )
        except OSError:
            return False

    def _is_safe(self, fd: int) -> bool:
        """Whether this is the coordinator's own file, on file systems that are known to take several writers."""
        is_same = os.fstat(fd).st_ino == self._shared_output.inode
        if not self._is_remote:
            return is_same
        self._file_system = self._file_system or system.file_system_of(fd)
        if not self._shared_output.is_for_other_hosts or self._file_system not in TAKE_SEVERAL_WRITERS:
            return False
        return is_same or self._file_system == SSHFS  # Each of its mounts makes up inode numbers of its own.


def _cut(parts: list[Emitted], offset: int) -> tuple[list[tuple[memoryview, int]], list[Emitted]]:
    """Split outputs into their whole blocks, each with its offset, and the ends that are left.

    The last byte is always left. Otherwise the coordinator's host might go on believing that the file is shorter.
    """
    blocks, ends = [], []
    for part in parts:
        data = memoryview(part.data)
        start = -offset % BLOCK_BYTES
        stop = start + max(data.nbytes - start - 1, 0) // BLOCK_BYTES * BLOCK_BYTES
        blocks.append((data[start:stop], offset + start))
        ends.append(part._replace(data=data[:start], placed_bytes=stop - start))
        ends.append(part._replace(data=data[stop:], rows=0, description=part.description and b""))
        offset += data.nbytes
    return blocks, ends
