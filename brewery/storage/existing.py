"""What lies at an output's path before the run, looked at without changing it."""

from __future__ import annotations

import io
from typing import BinaryIO

from brewery.errors import JobError, OutsideError, Place
from brewery.storage.compression import codec_for
from brewery.storage.failures import trying_to
from brewery.storage.inputs import inputs_on
from brewery.storage.store import Store
from brewery.storage.streams import Content


class Existing:
    """Making one raises if the path plainly cannot be written."""

    def __init__(self, store: Store, path: str, *, append: bool, label: str) -> None:
        self.path = path
        self.append = append
        self.is_extended = append
        """Whether the new content builds on the old, and so must replace no other version. Set it before writing."""
        self.label = label
        self.codec = codec_for(path)
        self._store = store
        self.refresh()
        # Reading an earlier result would repeat its rows, and passing over a file that is replaced could lose some.
        for each in inputs_on(self.version):
            if each.pattern:
                message = f"the job writes this file, but would also read it, since it matches {each.pattern!r}"
                raise JobError(message, Place(label), "Write to another folder, or narrow the pattern.")

    def refresh(self) -> None:
        with trying_to("write", self.label):
            self.file, self.version = self._store.inspect(self.path, self.label)

    @property
    def kept_bytes(self) -> int:
        """How much of the old file stays at the start of the output."""
        return self.file.size if self.append and self.file else 0

    def open(self, start_byte: int = 0) -> BinaryIO:
        """Return the old content, decompressed."""
        assert self.file
        return io.BufferedReader(Content(self._store.open(self.file, start_byte, self.label), self.codec, self.label))

    def head(self, size: int) -> bytes:
        """Return the start of the content that stays."""
        if not self.kept_bytes:
            return b""
        with self.open() as content:
            return content.read(size)

    def tail(self, size: int) -> bytes:
        """Return the end of the content that stays. A compressed file is read through, which shows that it is whole."""
        if not self.kept_bytes:
            return b""
        tail = b""
        with self.open(0 if self.codec else max(0, self.kept_bytes - size)) as content:
            while block := content.read(1 << 20):
                tail = (tail + block[-size:])[-size:]
        return tail

    def require_unchanged(self) -> None:
        """Runs take turns, but other programs do not wait for theirs, and what they added would be lost."""
        with trying_to("write", self.label):
            if self._store.version(self.path) != self.version:
                raise self.changed()

    def changed(self) -> OutsideError:
        message = "another program changed the file during the run, so nothing was appended"
        return OutsideError(message, Place(self.label), "Run the job again.")
