"""Bytes to and from descriptors, with compression undone and failures put in the user's terms."""

from __future__ import annotations

import io
import os
from typing import TYPE_CHECKING

from brewery.cancellation import check
from brewery.errors import DataError, Place
from brewery.storage.compression import Codec
from brewery.storage.failures import trying_to

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_POLL_MS = 100


class Stored(io.RawIOBase):
    """The bytes behind a path or a descriptor, counted as they are read. It closes itself on reaching their end."""

    def __init__(self, source: str | int, label: str, start_byte: int = 0) -> None:
        self._position = 0
        self._ahead = b""
        self._fd: int | None = None
        self._label = label
        with trying_to("read", label):
            self._fd = os.dup(source) if isinstance(source, int) else os.open(source, os.O_RDONLY)
            if start_byte:
                os.lseek(self._fd, start_byte, os.SEEK_SET)

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def peek(self, size: int) -> bytes:
        """The next few bytes, which will be read again."""
        block = bytearray(size)
        while len(self._ahead) < size and (count := self._fetch(block)):
            self._ahead += block[:count]
        return self._ahead[:size]

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        if not self._ahead:
            return self._fetch(buffer)
        view = memoryview(buffer).cast("B")
        taken, self._ahead = self._ahead[: len(view)], self._ahead[len(view) :]
        view[: len(taken)] = taken
        return len(taken)

    def _fetch(self, buffer: WriteableBuffer) -> int:
        with trying_to("read", self._label):
            while self._fd is not None and memoryview(buffer).nbytes:
                try:
                    count = os.readv(self._fd, [buffer])
                except BlockingIOError:
                    _wait_for(self._fd, writing=False)
                    continue
                self._position += count
                if count:
                    return count
                self._release()
        return 0

    def close(self) -> None:
        self._release()
        super().close()

    def _release(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)


class Content(io.RawIOBase):
    """What stored bytes hold, once decompressed."""

    def __init__(self, stored: io.RawIOBase, codec: Codec | None, label: str) -> None:
        self.stored = stored
        self._source: io.RawIOBase | io.BufferedIOBase = stored
        self._damage: tuple[type[Exception], ...] = ()
        if codec:
            self._source, self._damage = codec.open(stored)
        self._codec = codec
        self._label = label
        self._ahead = memoryview(b"")

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        """The next bytes, which will be read again. Fewer than `size` means that the content ends there."""
        ahead = bytearray(self._ahead)
        block = memoryview(bytearray(min(size, 1 << 16)))
        while len(ahead) < size and (count := self._fetch(block)):
            ahead += block[:count]
        self._ahead = memoryview(ahead)
        return bytes(self._ahead[:size])

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        if not self._ahead:
            return self._fetch(buffer)
        view = memoryview(buffer).cast("B")
        count = min(len(view), len(self._ahead))
        view[:count] = self._ahead[:count]
        self._ahead = self._ahead[count:] or memoryview(b"")
        return count

    def close(self) -> None:
        self._source.close()
        self.stored.close()
        super().close()

    def _fetch(self, buffer: WriteableBuffer) -> int:
        try:
            return self._source.readinto(buffer) or 0
        except self._damage as error:
            assert self._codec
            fault = "is cut short" if isinstance(error, EOFError) else f"is damaged, or of another kind: {error}"
            raise DataError(f"the {self._codec.name} file {fault}", Place(self._label)) from None


def write_all(fd: int, data: ReadableBuffer) -> int:
    """Write without copying, however little the kernel takes at a time, and return the count."""
    with memoryview(data) as view:
        done = 0
        while done < view.nbytes:
            try:
                done += os.write(fd, view[done:])
            except BlockingIOError:  # A named pipe, or one that another program has made non-blocking.
                _wait_for(fd, writing=True)
        return done


def _wait_for(fd: int, *, writing: bool) -> None:
    import select

    poll = select.poll()
    poll.register(fd, select.POLLOUT if writing else select.POLLIN)
    while not poll.poll(_POLL_MS):
        check()
