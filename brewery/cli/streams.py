"""Makes standard output and standard error ignore a closed pipe when they carry messages.

If `head` or a pager quits, the command still runs to its end, so its exit code tells how it really went. A job's rows
do not pass through these streams; if their reader quits, the job raises `PipeClosed`.
"""

from __future__ import annotations

import io
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Messages(io.FileIO):
    def write(self, data: ReadableBuffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


def ignore_closed_pipes() -> None:
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            buffer = io.BufferedWriter(_Messages(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True))
