"""A shelf: the place that the coordinator lends with a task, for the blocks that it makes.

Two brewers may do the same task, and a function of the user's may give them different rows. So bytes on a shelf are
never overwritten: a second brewer either gets a range of its own, or finds the shelf taken and sends its blocks.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from brewery.storage.spool import Spool

_TOKEN_BYTES = 16


class Shelved(NamedTuple):
    """Where a brewer has put a block."""

    number: int
    """Names the file."""
    start: int
    file_bytes: int = 0
    etag: str = ""
    """The size of an object and its version, which every read of it names."""


class Shelf(Protocol):
    """It is pickled and sent, so it must hold no key."""

    def put(self, blocks: Sequence[memoryview]) -> Shelved | None:
        """Store the blocks end to end. Return None if the shelf is taken, and raise OSError if it is out of reach."""


class FileShelf(Shelf, Protocol):
    """A shelf that is a file of its own."""

    def stream(self, blocks: Iterable[memoryview], size: int) -> Shelved | None:
        """As `put`, for `size` bytes that need not all be in memory at once."""


class Lane(NamedTuple):
    """One of the coordinator's spools, to which several brewers on its host append."""

    number: int
    path: str
    token: bytes
    """The file starts with this. Once the spool is closed, its path may lead to another file."""
    max_bytes: int | None = None

    @classmethod
    def open(cls, number: int, spool: Spool) -> Lane:
        token = os.urandom(_TOKEN_BYTES)
        return cls(number, spool.add([token]).file.path, token)

    def put(self, blocks: Sequence[memoryview]) -> Shelved | None:
        size = sum(block.nbytes for block in blocks)
        fd = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            has_room = self.max_bytes is None or os.fstat(fd).st_size + size <= self.max_bytes
            # The kernel keeps the bytes of one call together, so a short write cannot be carried on.
            if has_room and os.pread(fd, _TOKEN_BYTES, 0) == self.token and os.writev(fd, blocks) == size:
                return Shelved(self.number, os.lseek(fd, 0, os.SEEK_CUR) - size)
            return None
        finally:
            os.close(fd)


class LocalShelf(NamedTuple):
    """For brewers on the coordinator's host: the first of these lanes that has room."""

    lanes: Sequence[Lane]

    def put(self, blocks: Sequence[memoryview]) -> Shelved | None:
        for lane in self.lanes:
            with suppress(OSError):
                if shelved := lane.put(blocks):
                    return shelved
        return None
