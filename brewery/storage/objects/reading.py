"""How the coordinator reads objects without waiting out a request for each small read.

It looks at the start and the end of each file, and at many places within one, to sample it, to cut it or to find its
pages. A request takes tens of milliseconds whatever its size. So a small read gets a whole window, and starts to fetch
the windows that are likely to be next:

- after a read at the edge of a file, the same edge of the following files;
- after even strides, the next few places at that stride. Reads at 4, 8 and 12 MB start those at 16, 20, … 44 MB;
- after short and uneven strides, all the bytes ahead, for as far as such strides have come already.
"""

from __future__ import annotations

import io
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

from brewery.cancellation import result_of
from brewery.piece import BATCH_BYTES, File
from brewery.storage.store import Remote

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

SMALL_BYTES = 48 << 10
_MARGIN_BYTES = 16 << 10
"""A window starts this far before the place that it is for, since a stride is only roughly even."""
_WINDOW_BYTES = SMALL_BYTES + _MARGIN_BYTES
_WINDOWS_AHEAD = 8
_MAX_SHORT_STRIDE_BYTES = 2 << 20
_MAX_REACH_BYTES = 8 << 20
_MAX_WINDOWS, _MAX_KEPT_BYTES = 64, 24 << 20
_HEAD_BYTES = 512 << 10
"""A stream that is read past this is likely to be read to its end."""
_BLOCKS_AHEAD = 4


class _Window(NamedTuple):
    file: File
    start: int
    stop: int
    data: Future[memoryview]


class Windows:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._windows: deque[_Window] = deque()
        self._following: dict[str, Sequence[File]] = {}
        self._path, self._latest, self._stride = "", 0, 0
        self._reach = self._covered_to = 0
        """How far the latest short and uneven strides have come, and where the windows fetched for them end."""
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
                elif start + size == file.size and other.size:
                    self._window(other, other.size - 1, 1)
            if (file.path, start) != (self._path, self._latest):
                self._follow_stride(file, start, size)
        return result_of(window.data)[start - window.start :][:size]

    def _follow_stride(self, file: File, start: int, size: int) -> None:
        stride = start - self._latest if file.path == self._path else 0
        if stride > 0 and abs(stride - self._stride) <= _MARGIN_BYTES // _WINDOWS_AHEAD:
            step = stride * max(SMALL_BYTES // stride, 1)
            for at in range(start + step, file.size - size, step)[:_WINDOWS_AHEAD]:
                if at + size > self._covered_to:
                    self._window(file, at, size)
        elif 0 < stride <= _MAX_SHORT_STRIDE_BYTES:
            self._reach = min(self._reach + stride, _MAX_REACH_BYTES)
            while self._reach > _WINDOW_BYTES and self._covered_to < min(start + self._reach // 2, file.size):
                first = max(self._covered_to - SMALL_BYTES, start)  # They overlap, so that any small read fits one.
                self._covered_to = self._open(file, first, first + min(self._reach, BATCH_BYTES)).stop
        else:
            self._reach = self._covered_to = 0
        self._path, self._latest, self._stride = file.path, start, stride

    def _window(self, file: File, start: int, size: int) -> _Window:
        for window in self._windows:
            if window.start <= start and min(start + size, file.size) <= window.stop and window.file == file:
                return window
        first = max(min(start - _MARGIN_BYTES, file.size - _WINDOW_BYTES), 0)
        return self._open(file, first, first + _WINDOW_BYTES)

    def _open(self, file: File, start: int, stop: int) -> _Window:
        stop, windows = min(stop, file.size), self._windows
        while len(windows) >= _MAX_WINDOWS or sum(each.stop - each.start for each in windows) > _MAX_KEPT_BYTES:
            windows.popleft()
        windows.append(_Window(file, start, stop, self._remote.fetch(file, start, stop)))
        return windows[-1]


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
        return result_of(self._ahead.popleft())
