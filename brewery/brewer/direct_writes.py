"""Results that a brewer keeps until it is granted their place in the output file, and then writes there itself.

It writes whole blocks only, and leaves the ragged ends to the coordinator. So no two hosts write to one page, which
a network file system may send whole, with stale bytes in the other's half.
"""

from __future__ import annotations

import os
from dataclasses import replace
from typing import NamedTuple

from brewery.ops.work import Emitted
from brewery.wire.messages import Grant, Result, SharedOutput, Task

BLOCK_BYTES = 64 << 10
MIN_BLOCKS = 4
"""A smaller result is not worth the second round trip."""


class _HeldResult(NamedTuple):
    position: int
    result: Result


class HeldResults:
    """For one stage."""

    def __init__(self, shared_output: SharedOutput, *, is_remote: bool) -> None:
        self._shared_output = shared_output
        self._flags = os.O_WRONLY | os.O_NOFOLLOW | (os.O_DSYNC if is_remote else 0)
        """The coordinator's sync reaches only what its own host wrote."""
        self._entries: dict[int, _HeldResult] = {}
        self._can_write = self._try_to_write([])

    def offer(self, task_id: int, task: Task, result: Result) -> Result:
        """Return the first answer to a task: its result, or only the size of what is kept."""
        if task.keep_from is None or task.part or result.has_more:
            return result
        self._entries = {key: entry for key, entry in self._entries.items() if entry.position >= task.keep_from}
        size = result.bytes_for(self._shared_output.channel)
        if not self._can_write or result.error or size < MIN_BLOCKS * BLOCK_BYTES:
            return result
        self._entries[task_id] = _HeldResult(task.position, result)
        return Result(result.scan, kept_bytes=size)

    def place(self, grant: Grant) -> Result:
        """Return the result without the bytes that were written."""
        result = self._entries.pop(grant.task_id).result
        blocks, rest = self._cut(result, grant.offset)
        self._can_write = self._try_to_write(blocks)
        # If the disk is full, the coordinator will find that out too, and say so.
        return replace(result, outputs=rest) if self._can_write else result

    def _cut(self, result: Result, offset: int) -> tuple[list[tuple[memoryview, int]], list[Emitted]]:
        """The whole blocks, each with its offset; and the outputs without them."""
        blocks, rest = [], []
        for output in result.outputs:
            if output.channel != self._shared_output.channel:
                rest.append(output)
                continue
            data = memoryview(output.data)
            start = -offset % BLOCK_BYTES
            stop = start + max(data.nbytes - start, 0) // BLOCK_BYTES * BLOCK_BYTES
            blocks.append((data[start:stop], offset + start))
            rest.append(output._replace(data=data[:start], placed_bytes=stop - start))
            rest.append(output._replace(data=data[stop:], rows=0))
            offset += data.nbytes
        return blocks, rest

    def _try_to_write(self, blocks: list[tuple[memoryview, int]]) -> bool:
        """The file is opened anew each time, so that taking its name away shuts out a brewer that is late."""
        try:
            with open(os.open(self._shared_output.path, self._flags), "wb", buffering=0) as file:
                return os.fstat(file.fileno()).st_ino == self._shared_output.inode and all(
                    os.pwrite(file.fileno(), data, offset) == data.nbytes for data, offset in blocks
                )
        except OSError:
            return False
