"""Pipes, devices and the standard streams: inputs that can be read once, and outputs that cannot be taken back."""

from __future__ import annotations

import os
import stat
from collections.abc import Hashable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from brewery.cancellation import interruptible
from brewery.errors import JobError, Place
from brewery.storage.compression import MAGIC_BYTES, codec_for, codec_of
from brewery.storage.failures import shared_by_two, trying_to
from brewery.storage.inputs import Input, inputs_on
from brewery.storage.store import Draft, Version
from brewery.storage.streams import Content, Stored, write_all

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from brewery.storage.existing import Existing

_STANDARD_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}

_drafts: dict[Hashable, PipeDraft] = {}
"""The open outputs, by their descriptor or their pipe. They have no staging file that could serve as a lock."""
_begun: dict[Hashable, Content] = {}
"""The inputs whose first bytes `glance` has taken, by their identity. The next `Pipe` on one carries on from that."""


def descriptor_named(path: str) -> int | None:
    """Return the descriptor behind a path such as `/dev/stdout`, which means something else in every process."""
    if path.startswith(("/dev/fd/", "/proc/self/fd/")) and (number := os.path.basename(path)).isdecimal():
        return int(number)
    return _STANDARD_STREAMS.get(path)


def version_of(status: os.stat_result) -> Version:
    """The stamp has the change time, since a tool may put the modification time back.

    A `chmod` or a new hard link also moves it, and counts as a change because it could hide a write. The device is
    left out of the stamp, since a restart may renumber devices.
    """
    stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return Version((status.st_dev, status.st_ino), stamp)


def _open_pipe(source: str | int, flags: int) -> int:
    """Open a path or copy a descriptor. A cancel ends the wait for a named pipe's other end, and any later wait."""
    if isinstance(source, int):
        return os.dup(source)
    if not stat.S_ISFIFO(os.stat(source).st_mode):
        return os.open(source, flags | os.O_NOCTTY)
    other_end = (os.O_WRONLY if flags == os.O_RDONLY else os.O_RDONLY) | os.O_NONBLOCK
    with ExitStack() as on_failure:
        with interruptible(lambda: os.close(os.open(source, other_end))):
            on_failure.callback(os.close, fd := os.open(source, flags))
        os.set_blocking(fd, False)
        on_failure.pop_all()
    return fd


class Pipe(Input):
    """An input that can be read only once. What `head` takes is kept for the stream.

    It may have no name of its own, so its first bytes can show that it is compressed.
    """

    def __init__(self, path: str, label: str) -> None:
        descriptor = descriptor_named(path)
        self._source = path if descriptor is None else descriptor
        with trying_to("read", label):
            status = os.stat(self._source)
        if inputs_on(version_of(status)) and (descriptor is not None or stat.S_ISFIFO(status.st_mode)):
            raise JobError("it can be read only once, but the job reads it twice", Place(label), "Save it to a file.")
        super().__init__(None, label, codec_for(label))
        self._identity = version_of(status).identity
        self._content: Content | None = None

    def head(self, size: int) -> bytes:
        return self._open().peek(size)

    def glance(self, size: int) -> bytes:
        """Return the first bytes and close, leaving all of the content to the job that reads it."""
        try:
            head = self.head(size)
            _begun[self._identity] = self._open()
            self.cleanup.pop_all()
            return head
        finally:
            self.close()

    def _open(self) -> Content:
        if self._streamed:
            raise RuntimeError(f"{self.label} has been streamed already")
        if not self._content:
            begun = _begun.pop(self._identity, None)
            self._content = self.cleanup.enter_context(begun or self._connect())
        return self._content

    def _connect(self) -> Content:
        with trying_to("read", self.label):
            fd = _open_pipe(self._source, os.O_RDONLY)
        with ExitStack() as on_failure:
            try:
                stored = on_failure.enter_context(Stored(fd, self.label))
            finally:
                os.close(fd)
            content = Content(stored, self._codec or codec_of(stored.peek(MAGIC_BYTES)), self.label)
            on_failure.pop_all()
        return content


class PipeDraft(Draft):
    """Bytes go straight to the reader. A standard stream is written as the shell opened it."""

    def __init__(self, existing: Existing) -> None:
        assert existing.version
        descriptor = descriptor_named(existing.path)
        self._key = existing.version.identity if descriptor is None else descriptor
        self._fd = -1
        # Any number of outputs may go to a device such as /dev/null, but in a pipe their rows would mix.
        is_exclusive = descriptor is not None or stat.S_ISFIFO(os.stat(existing.path).st_mode)
        if is_exclusive and _drafts.setdefault(self._key, self) is not self:
            raise shared_by_two(existing.label)
        try:
            self._fd = _open_pipe(existing.path if descriptor is None else descriptor, os.O_WRONLY)
        except BaseException:
            self.close()
            raise

    def write(self, data: ReadableBuffer) -> None:
        self.is_exposed = True
        self.size += write_all(self._fd, data)

    def close(self) -> None:
        if _drafts.get(self._key) is self:
            del _drafts[self._key]
        fd, self._fd = self._fd, -1
        with suppress(OSError):
            os.close(fd)
