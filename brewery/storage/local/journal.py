"""The journal beside a staging file: records of how far a run had come. Nothing here knows what a record means.

Only the run that has locked the staging file may touch it.
"""

from __future__ import annotations

import os
import stat
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from brewery.system import system

STAGING_SUFFIX = ".brewery-staging"
JOURNAL_SUFFIX = ".brewery-journal"
KEPT_S = 7 * 24 * 3600
"""How long an interrupted run's work is kept. After that, any run that writes in the folder removes it."""
_FRAME = struct.Struct("<QI")
"""A record's size and checksum, which show whether a crash cut it short."""


class Journal:
    def __init__(self, staging: Path) -> None:
        self.path = staging.with_suffix(JOURNAL_SUFFIX)
        self._end = 0

    def is_ours(self) -> bool:
        """Whether it exists, and no other user can have written it."""
        with suppress(OSError):
            status = os.lstat(self.path)
            return stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o022
        return False

    def is_recent(self) -> bool:
        with suppress(OSError):
            return time.time() - os.lstat(self.path).st_mtime < KEPT_S
        return False

    def records(self) -> Iterator[bytes]:
        """Yield the records that are whole. Once all have been read, `append` writes after them."""
        end = 0
        with open(self.path, "rb") as file:
            file_size = os.fstat(file.fileno()).st_size
            while len(frame := file.read(_FRAME.size)) == _FRAME.size:
                size, checksum = _FRAME.unpack(frame)
                if not 0 < size <= file_size or zlib.crc32(record := file.read(size)) != checksum:
                    break
                end = file.tell()
                yield record
        self._end = max(self._end, end)

    def append(self, record: bytes) -> None:
        creating = 0 if self._end else os.O_CREAT | os.O_EXCL
        # It may quote rejected rows, so it is private.
        with open(os.open(self.path, os.O_WRONLY | os.O_NOFOLLOW | creating, 0o600), "wb") as file:
            file.truncate(file.seek(self._end))
            file.writelines([_FRAME.pack(len(record), zlib.crc32(record)), record])
            file.flush()
            system.sync_data(file.fileno())
            self._end = file.tell()

    def remove(self) -> None:
        self._end = 0
        with suppress(FileNotFoundError, PermissionError):  # Another user's journal may stay, since it is never read.
            os.unlink(self.path)
