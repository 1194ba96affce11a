"""An input: one file's worth of bytes that a source reads, from any store. Nothing here knows a format."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import BinaryIO
from weakref import WeakSet

from brewery.errors import DataError, Place
from brewery.piece import File
from brewery.storage.compression import Codec, content_suffix
from brewery.storage.failures import trying_to
from brewery.storage.store import Version
from brewery.storage.streams import Content

_open_inputs: WeakSet[Input] = WeakSet()


def inputs_on(version: Version | None) -> list[Input]:
    """Return the inputs that this process has open on a file or a pipe."""
    return [each for each in list(_open_inputs) if version and each._identity == version.identity]


def pattern_reading(folder: str) -> str | None:
    """Return a pattern by which this process has open a file within a folder, which is a real path or a URL."""
    for each in list(_open_inputs):
        if each.pattern and (file := each.stored):
            path = file.path if file.store.remote else os.path.realpath(file.path)
            if path.startswith(f"{folder}/"):
                return each.pattern
    return None


class Input:
    """A file or pipe to read, with any compression undone. `stored` is None only for a pipe."""

    modified_s: float = 0
    """When a stored file was last written, in seconds from 1970."""
    pattern: str | None = None
    """The glob that found it, if it was not asked for by name."""
    subpath: Sequence[str] = ()
    """The names in its path, from where that glob starts."""

    def __init__(self, stored: File | None, label: str, codec: Codec | None) -> None:
        version = stored.version if stored else None
        self.label = label
        self.file = None if codec else stored
        """Set if ranges of the content can be read straight from a file."""
        self.size_bytes = stored.size if stored else None
        self.version = (label, *version.stamp) if version else None
        """Set if a later run can tell by this that the input is unchanged."""
        self.is_pipe = stored is None
        self.stored = stored
        self._codec = codec
        self._identity = version.identity if version else None
        self._streamed: Content | None = None
        _open_inputs.add(self)

    # These two wait until they are needed, since most of the files that an incremental load lists are never read.
    @cached_property
    def suffix(self) -> str:
        return content_suffix(self.label)

    @cached_property
    def cleanup(self) -> ExitStack:
        return ExitStack()

    @property
    def container(self) -> File | None:
        """The file that holds it, which for a member is the archive. A pipe has none."""
        return self.stored

    def head(self, size: int) -> bytes:
        """Return the first bytes of the content; fewer than `size` only if that is all of it."""
        with io.BufferedReader(self._open()) as content:
            return content.read(size)

    def stream(self) -> BinaryIO:
        """Return the content from its first byte. A pipe gives it only once."""
        self._streamed = self.cleanup.enter_context(self._open())
        return io.BufferedReader(self._streamed)

    def blocks(self, size: int = 1 << 20) -> Iterator[bytes]:
        with self.stream() as stream:
            yield from iter(lambda: stream.read(size), b"")

    def position(self) -> int:
        """Return how many stored bytes the latest stream has consumed."""
        return self._streamed.stored.tell() if self._streamed else 0

    def verify(self) -> None:
        """Raise if the file has been changed or replaced since it was found."""
        if not (self.stored and self.stored.version):
            return
        with trying_to("read", self.label):
            now = self.stored.store.version(self.stored.path)
        if now != self.stored.version:
            hint = "Run the job again once nothing is writing to the file, or changing its permissions or links."
            raise DataError(f"the file {'changed' if now else 'was removed'} during the run", Place(self.label), hint)

    def close(self) -> None:
        _open_inputs.discard(self)
        self.cleanup.close()

    def _open(self) -> Content:
        assert self.stored
        return Content(self.stored.store.open(self.stored, 0, self.label), self._codec, self.label)
