"""Scratch space in a folder that every host has at the same path.

A file is written once, by one brewer, and closed before any other host learns its name. That is all the consistency
that a network file system need give.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from brewery import native
from brewery.piece import File
from brewery.storage.failures import trying_to
from brewery.storage.local.permissions import take_permissions
from brewery.storage.local.store import LocalStore
from brewery.storage.requests import in_background
from brewery.storage.scratch.shared import Space
from brewery.storage.scratch.shelves import Shelved
from brewery.storage.streams import write_all

_REMOVALS = 5
"""A brewer may add a file while the folder is being emptied."""


class FolderSpace(Space):
    def __init__(self, path: str) -> None:
        self._path = path

    def runs(self) -> Iterable[str]:
        with trying_to("read", self._path):
            return os.listdir(self._path)

    def create(self, run: str) -> None:
        with trying_to("write", self._path):
            os.makedirs(os.path.join(self._path, run), 0o700)

    def shelf(self, run: str, number: int) -> _FileShelf:
        return _FileShelf(number, self._path_of(run, number))

    def file(self, run: str, shelved: Shelved) -> File:
        return File(SHARED, self._path_of(run, shelved.number), shelved.file_bytes)

    def move(self, run: str, number: int, size: int, path: str) -> bool:
        """The file gets the owner and permissions that one made at `path` would have. If it cannot, it stays put."""
        shelved = Path(self._path_of(run, number))
        with suppress(OSError):
            Path(path).touch()
            take_permissions(shelved, path)
            found, wanted = shelved.stat(), os.stat(path)
            if (found.st_size, found.st_uid, found.st_mode) == (size, wanted.st_uid, wanted.st_mode):
                shelved.replace(path)
                return True
        return False

    def discard(self, run: str, numbers: Sequence[int]) -> None:
        for number in numbers:
            with suppress(OSError):
                os.unlink(self._path_of(run, number))

    def remove(self, run: str) -> None:
        folder = os.path.join(self._path, run)
        for _ in range(_REMOVALS):
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.lexists(folder):
                return
        with trying_to("remove", folder):
            shutil.rmtree(folder)

    def _path_of(self, run: str, number: int) -> str:
        return f"{self._path}/{run}/{number}"


class _FileShelf(NamedTuple):
    number: int
    path: str

    def put(self, blocks: Sequence[memoryview]) -> Shelved | None:
        return self.stream(blocks, sum(block.nbytes for block in blocks))

    def stream(self, blocks: Iterable[memoryview], size: int) -> Shelved | None:
        try:
            fd = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            return None
        try:
            return Shelved(self.number, 0, sum(write_all(fd, block) for block in blocks))
        finally:
            os.close(fd)  # This is when a network file system sends the bytes, or reports that it cannot.


class _SharedStore(LocalStore):
    """It is `Remote`: any host may try to read its files, and is sent the bytes if it cannot."""

    def __init__(self) -> None:
        self.remote = self

    def __reduce__(self) -> str:
        return "SHARED"

    def fetch(self, file: File, start: int, stop: int) -> Future[memoryview]:
        def read() -> memoryview:
            view = memoryview(native.Bytes(stop - start))
            self.read_ranges(file, [(start, view)])
            return view

        return in_background(read)

    def signed(self, file: File, valid_s: float) -> File:
        return file


SHARED = _SharedStore()
