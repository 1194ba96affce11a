"""A temporary copy of an input that cannot be read where it lies."""

from __future__ import annotations

import os
from typing import Protocol

from brewery.connectors.files.paths import trying_to
from brewery.connectors.files.streams import write_all
from brewery.piece import File
from brewery.storage.scratch import as_file, disk_file, scratch_folder

_BLOCK_BYTES = 1 << 20


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Scratch:
    """A copy of the input that `label` names."""

    def __init__(self, label: str) -> None:
        self._failure = f"keep a temporary copy in {scratch_folder()} (TMPDIR chooses the folder)", label
        self._file = disk_file()

    def fill(self, source: Readable) -> File:
        """Replace the content. What `source` raises is passed on as it is."""
        fd = self._file.fileno()
        with trying_to(*self._failure):
            os.ftruncate(fd, 0)
            os.lseek(fd, 0, os.SEEK_SET)
        while block := source.read(_BLOCK_BYTES):
            with trying_to(*self._failure):
                write_all(fd, block)
        return as_file(fd, os.fstat(fd).st_size)

    def close(self) -> None:
        self._file.close()
