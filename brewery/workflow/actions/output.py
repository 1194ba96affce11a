"""What a program prints: lines for the log, and its standard output as the step's result."""

from __future__ import annotations

from collections.abc import Callable

from brewery.workflow.actions.base import Result

MAX_OUTPUT_BYTES = 1 << 20
_MAX_LINE_BYTES = 1 << 16


class Lines:
    """Cuts a stream into lines. Of a very long one, only the start is logged."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self._log = log
        self._unfinished = b""
        self._kept: bytearray | None = bytearray()

    def feed(self, data: bytes) -> None:
        if self._kept is not None:
            self._kept += data
            if len(self._kept) > MAX_OUTPUT_BYTES:
                self._kept = None
        lines, newline, rest = (self._unfinished + data).rpartition(b"\n")
        self._unfinished = rest[:_MAX_LINE_BYTES]
        if newline:
            self._log(lines.decode(errors="replace"))

    def close(self) -> None:
        if self._unfinished:
            self._log(self._unfinished.decode(errors="replace"))

    def result(self) -> Result:
        """Output past the limit gives no result at all, because a truncated result would mislead."""
        return {} if self._kept is None else {"output": self._kept.decode(errors="surrogateescape").rstrip("\r\n")}
