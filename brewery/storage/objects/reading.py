"""How the coordinator reads objects without waiting out a request for each small read.

It looks at the start and the end of each file, and at evenly spaced places within one, to sample it or to cut it. A
request takes tens of milliseconds whatever its size. So a small read gets a whole window, and starts to fetch the
windows that are likely to be next: the same edge of the following files, or the next few places at the same stride.

For example, reads at 4, 8 and 12 MB start the windows at 16, 20, … 44 MB, which then arrive side by side.
"""

from __future__ import annotations

import io
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

from brewery.piece import BATCH_BYTES, File
from brewery.storage.store import Remote

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

SMALL_BYTES = 48 << 10
_MARGIN_BYTES = 16 << 10
"""A window starts this far before the place that it is for, since a stride is only roughly even."""
_WINDOW_BYTES = SMALL_BYTES + _MARGIN_BYTES
_WINDOWS_AHEAD = 8
_WINDOWS_KEPT = 64
_HEAD_BYTES = 512 << 10
"""A stream that is read past this is likely to be read to its end."""
_BLOCKS_AHEAD = 4


class _Window(NamedTuple):
    file: File
    start: int
    data: Future[memoryview]


class Windows:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._windows: deque[_Window] = deque(maxlen=_WINDOWS_KEPT)
        self._following: dict[str, Sequence[File]] = {}
        self._latest = self._stride = 0
        self._lock = threading.Lock()

    def expect(self, files: Sequence[File]) -> None:
        """These files will be looked at in this order."""
        self._following = {file.path: files[at : at + _WINDOWS_AHEAD] for at, file in enumerate(files, 1)}

    def read(self, file: File, start: int, size: int) -> memoryview:
        """Return at most `SMALL_BYTES`."""
        with self._lock:
            window = self._window(file, start, size)
            for other in self._following.get(file.path, ()):
                if not start:
                    self._window(other, 0, 1)
                elif start + size == file.size:
                    self._window(other, other.size - 1, 1)
            stride = start - self._latest
            if stride > 0 and abs(stride - self._stride) <= _MARGIN_BYTES // _WINDOWS_AHEAD:
                step = stride * max(SMALL_BYTES // stride, 1)
                for at in range(start + step, file.size - size, step)[:_WINDOWS_AHEAD]:
                    self._window(file, at, size)
            self._latest, self._stride = start, stride
        return window.data.result()[start - window.start :][:size]

    def _window(self, file: File, start: int, size: int) -> _Window:
        for window in self._windows:
            if window.start <= start <= window.start + _WINDOW_BYTES - size and window.file == file:
                return window
        first = max(min(start - _MARGIN_BYTES, file.size - _WINDOW_BYTES), 0)
        window = _Window(file, first, self._remote.fetch(file, first, min(first + _WINDOW_BYTES, file.size)))
        self._windows.append(window)
        return window


class ObjectStream(io.RawIOBase):
    """An object's bytes in order. Its head is fetched as it is asked for, and the rest a few blocks ahead."""

    def __init__(self, remote: Remote, file: File, start_byte: int) -> None:
        self._remote = remote
        self._file = file
        self._start = self._asked_to = start_byte
        self._position = 0
        self._ahead: deque[Future[memoryview]] = deque()
        self._block = memoryview(b"")

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        at = self._start + self._position
        view = memoryview(buffer).cast("B")[: max(self._file.size - at, 0)]
        if self._position < _HEAD_BYTES:
            view = view[: _HEAD_BYTES if self._position else SMALL_BYTES]
            self._file.store.read_ranges(self._file, [(at, view)])
            self._asked_to += len(view)
        elif view:
            self._block = self._block or self._next_block()
            view = view[: len(self._block)]
            view[:], self._block = self._block[: len(view)], self._block[len(view) :]
        self._position += len(view)
        return len(view)

    def close(self) -> None:
        while self._ahead:
            self._ahead.pop().cancel()
        self._block = memoryview(b"")
        super().close()

    def _next_block(self) -> memoryview:
        while len(self._ahead) < _BLOCKS_AHEAD and self._asked_to < self._file.size:
            start, self._asked_to = self._asked_to, min(self._asked_to + BATCH_BYTES, self._file.size)
            self._ahead.append(self._remote.fetch(self._file, start, self._asked_to))
        return self._ahead.popleft().result()
