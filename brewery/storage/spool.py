"""The one spool: bytes that a run sets aside and reads back later, such as a pipe's content or an exchange's blocks.

Even a killed run leaves no spool behind.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cache
from typing import IO, TYPE_CHECKING

from brewery.errors import OutsideError
from brewery.piece import Extent, File
from brewery.storage.inputs import Input
from brewery.storage.local.store import LOCAL
from brewery.storage.streams import write_all
from brewery.system import system

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class Spool(AbstractContextManager["Spool"]):
    """All that is added shares one file, which is made on first use. `piece.read` reads an extent back."""

    def __init__(self, *, in_memory: bool = False) -> None:
        self.size = 0
        self._in_memory = in_memory
        self._handle: IO[bytes] | None = None
        self._path = ""

    def add(self, blocks: Iterable[ReadableBuffer]) -> Extent:
        """Append the blocks, and return where they lie. An error in producing them is passed on as it is."""
        fd, start = self._descriptor(), self.size
        for block in blocks:
            try:
                self.size += write_all(fd, block)
            except OSError as error:
                raise _cannot_write(error) from None
        # Brewers on this host can open this path. The file keeps growing, so its size is given as 0.
        return Extent(File(LOCAL, self._path, 0), start, self.size - start)

    def content_of(self, input: Input) -> Extent:
        """Return an input's content as an extent. It is copied here only if it is piped or compressed."""
        return Extent(input.file, 0, input.file.size) if input.file else self.add(input.blocks())

    def close(self) -> None:
        """Discard the content, which leaves the spool empty."""
        if self._handle:
            self._handle.close()
        self._handle, self.size = None, 0

    def __exit__(self, *_: object) -> None:
        self.close()

    def _descriptor(self) -> int:
        try:
            if not self._handle:
                self._handle, self._path = system.temporary_file(None if self._in_memory else _scratch_folder())
        except OSError as error:
            raise _cannot_write(error) from None
        return self._handle.fileno()


@cache
def _scratch_folder() -> str:
    """Return the usual temporary folder, unless it is held in memory: spools are for what memory cannot hold."""
    for folder in (tempfile.gettempdir(), "/var/tmp"):
        if os.access(folder, os.W_OK) and not system.is_in_memory(folder):
            return folder
    return tempfile.gettempdir()


def _cannot_write(error: OSError) -> OutsideError:
    message = f"cannot write a temporary file in {_scratch_folder()}: {error.strerror}"
    return OutsideError(message, hint="Free some space there, or set TMPDIR to a folder on a larger disk.")
