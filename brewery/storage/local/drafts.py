"""The two ways to write a regular file: into a staging file that then replaces it, or onto its end."""

from __future__ import annotations

import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from brewery.storage.existing import Existing
from brewery.storage.failures import trying_to
from brewery.storage.inputs import inputs_on
from brewery.storage.local.staging import Staging
from brewery.storage.store import Draft
from brewery.storage.streams import write_all
from brewery.system import system

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

WRITE_BACK_BYTES = 8 << 20
"""The disk is set to work each time this much has been written, so that little is left for the final sync."""
_SEAL_BYTES = 64 << 10


def stage_file(existing: Existing, atomic: bool) -> Draft:
    assert existing.file
    staging = Staging(Path(existing.file.path), existing.label)
    try:
        staging.acquire()
        existing.refresh()  # Another run may have gone first.
        # A file that is also an input must not grow while it is read, so it is staged all the same.
        in_place = existing.append and not atomic and existing.version and not inputs_on(existing.version)
        return (_AppendDraft if in_place else StagedDraft)(staging, existing)
    except BaseException:
        staging.release()
        raise


class _FileDraft(Draft):
    def __init__(self, staging: Staging, existing: Existing) -> None:
        self._staging = staging
        self._existing = existing
        self._written_back = 0
        self._is_synced = False

    def status(self) -> os.stat_result:
        return os.fstat(self._staging.fd)

    def _write(self, fd: int, data: ReadableBuffer) -> None:
        self._is_synced = False
        self.size += write_all(fd, data)
        if self.size - self._written_back >= WRITE_BACK_BYTES:
            system.start_write_back(fd, self._written_back, self.size - self._written_back)
            self._written_back = self.size

    def _sync(self, fd: int) -> None:
        if not self._is_synced:
            os.fsync(fd)
            self._is_synced = True


class _AppendDraft(_FileDraft):
    """Bytes go to the end of the file itself. The staging file serves only as the lock."""

    def __init__(self, staging: Staging, existing: Existing) -> None:
        super().__init__(staging, existing)
        staging.drop_inherited()
        self._fd = os.open(staging.target, os.O_WRONLY | os.O_APPEND)
        self.size = self._written_back = existing.kept_bytes

    def write(self, data: ReadableBuffer) -> None:
        self.is_exposed = True
        self._write(self._fd, data)

    def prepare(self) -> None:
        self._sync(self._fd)

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        with suppress(OSError):
            if self.is_exposed and not self.is_published:
                os.ftruncate(fd, self._existing.kept_bytes)
                self.is_exposed = False
        with suppress(OSError):
            os.close(fd)
        self._staging.release()


class StagedDraft(_FileDraft):
    """Bytes go to the staging file, and a rename publishes it. It is `Shareable` and `Resumable`."""

    def __init__(self, staging: Staging, existing: Existing) -> None:
        super().__init__(staging, existing)
        self.resumable = self
        self.shareable = self
        self.journal = staging.journal

    def write(self, data: ReadableBuffer) -> None:
        self._write(self._ready_fd(), data)

    def prepare(self) -> None:
        self._sync(self._ready_fd())
        if self._existing.append:
            self._existing.require_unchanged()

    def publish(self) -> None:
        self._staging.publish()

    def close(self) -> None:
        self._staging.release()
        self.is_published = self._staging.published

    def restrict_to(self, other: os.stat_result | None) -> None:
        if other or not self._existing.version:
            self._staging.drop_inherited()
            self._staging.restrict_to(other)

    def share(self) -> tuple[str, int] | None:
        with trying_to("write", self._existing.label):
            self._staging.drop_inherited()  # Whether to carry on has been decided by now.
        return self._staging.share()

    def file_system(self) -> str | None:
        return system.file_system_of(self._staging.fd)

    def offset(self) -> int:
        with trying_to("write", self._existing.label):
            self._ready_fd()
        return self.size

    def skip(self, size: int) -> None:
        with trying_to("write", self._existing.label):
            self.size = os.lseek(self._ready_fd(), size, os.SEEK_CUR)

    @property
    def is_inherited(self) -> bool:
        return self._staging.is_kept

    def sync(self) -> None:
        with trying_to("write", self._existing.label):
            system.sync_data(self._staging.fd)

    def seal(self, size: int) -> list[int]:
        with trying_to("read", self._existing.label):
            tail = os.pread(self._staging.fd, min(size, _SEAL_BYTES), max(size - _SEAL_BYTES, 0))
            return [self.status().st_ino, len(tail), zlib.crc32(tail)]

    def carry_on(self, size: int) -> None:
        with trying_to("write", self._existing.label):
            os.ftruncate(self._staging.fd, size)
            self.size = self._written_back = os.lseek(self._staging.fd, size, os.SEEK_SET)
        self._staging.is_kept = False

    def keep(self) -> bool:
        self._staging.is_kept = self.journal.is_ours()
        return self._staging.is_kept

    def _ready_fd(self) -> int:
        """Return where the next bytes go. Old content is copied only now, so a job refused at once costs nothing."""
        self._staging.drop_inherited()
        if self.size < self._existing.kept_bytes:
            self.size = _copy(self._staging.target, self._staging.fd)
            self._existing.require_unchanged()
        return self._staging.fd


def _copy(source: Path, fd: int) -> int:
    """Have the kernel copy a file, which takes no time or space where the file system can share blocks."""
    with open(source, "rb", buffering=0) as old:
        system.copy_in_kernel(old.fileno(), fd)
        while block := old.read(1 << 20):  # Whatever the kernel would not copy.
            write_all(fd, block)
        return old.tell()
