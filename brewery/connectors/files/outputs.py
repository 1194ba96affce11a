"""A file being written, which its readers see whole or not at all. Nothing here knows a format."""

from __future__ import annotations

import errno
import os
import stat
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from brewery.connectors.files.existing import Existing
from brewery.connectors.files.inputs import inputs_on, is_being_read
from brewery.connectors.files.paths import Labels, cannot, locate, trying_to
from brewery.connectors.files.staging import Staging, shared_by_two
from brewery.connectors.files.streams import write_all
from brewery.errors import JobError, PipeClosed, Place

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from brewery.connectors.base import Folders, Load
    from brewery.connectors.files.journal import Journal

WRITE_BACK_BYTES = 8 << 20
"""The disk is set to work each time this much has been written, so that little is left for the final sync."""
_SEAL_BYTES = 64 << 10

_streams: dict[int | tuple[int, int], Output] = {}
"""The open outputs that have no staging file to lock, by their descriptor or their pipe."""


def output_for(load: Load, folders: Folders, base_path: str | None) -> Output:
    path, label = _path_and_label(load.table, folders, base_path)
    return Output(path, append=load.mode == "append", atomic=load.atomic, label=label)


def probe_output(load: Load, folders: Folders, base_path: str | None) -> Existing:
    """Raise what `output_for` would, as far as looking can tell, and return what is there now."""
    path, label = _path_and_label(load.table, folders, base_path)
    existing = Existing(path, append=load.mode == "append", label=label)
    _require_unmatched(existing)
    return existing


class Output:
    """Writes to `path`, or to standard output if that is None. If another run is writing there, it waits its turn.

    Bytes go one of three ways: to a staging file that then replaces the target; to the end of the target, for an
    append that need not be atomic; or straight to a pipe or a device.
    """

    def __init__(self, path: Path | None, *, append: bool, atomic: bool = True, label: str) -> None:
        self.label = label
        self.existing = Existing(path, append=append, label=label)
        _require_unmatched(self.existing)
        self.compress = self.existing.codec.compress if self.existing.codec else None
        """What the file's name asks for. Callers apply it to all that they write, best in a brewer."""
        self._append = append
        self._staging: Staging | None = None
        self._direct_fd: int | None = None
        self._size = self._written_back = 0
        self._prepared = self._committed = False
        self._exposed = False
        """Whether bytes have gone where readers can see them."""
        try:
            with trying_to("write", label):
                if self.existing.is_file:
                    self._open_file(path, atomic)
                else:
                    self._open_stream()
        except BaseException:
            self.close()
            raise

    @property
    def has_begun(self) -> bool:
        """Whether it holds new bytes, from this run or from one that it carries on."""
        return self._size > self.existing.kept_bytes

    def write(self, data: ReadableBuffer) -> None:
        try:
            fd = self._ready_fd()
            self._exposed, self._prepared = fd == self._direct_fd, False
            self._size += write_all(fd, data)
        except BrokenPipeError:
            raise PipeClosed("the program reading it has stopped", Place(self.label)) from None
        except OSError as error:
            raise cannot("write", error, self.label) from None
        if self._staging and self._size - self._written_back >= WRITE_BACK_BYTES:
            _start_write_back(fd, self._written_back, self._size)
            self._written_back = self._size

    def status(self) -> os.stat_result | None:
        """That of the file as it will be published. None for a pipe or a device."""
        return os.fstat(self._staging.fd) if self._staging else None

    def restrict_to(self, other: os.stat_result | None) -> None:
        """Let nobody at this file who is kept from the other. Without another, a new file is for its owner only."""
        if self._staging and (other or not self.existing.status):
            with trying_to("write", self.label):
                self._drop_inherited()
                self._staging.restrict_to(other)

    def prepare(self) -> None:
        """Get everything onto the disk."""
        if self.compress and not self._size and not self.existing.kept_bytes:
            self.write(self.compress(b""))  # A file of no bytes is not a valid archive.
        with trying_to("write", self.label):
            if self._staging and not self._prepared:
                os.fsync(self._ready_fd())
                self._prepared = True
            if self._append and self._direct_fd is None:
                self.existing.require_unchanged()

    def commit(self) -> None:
        self.prepare()
        if self._staging and self._direct_fd is None:
            with trying_to("publish", self.label):
                self._staging.publish()
        self._committed = True

    def close(self) -> None:
        """Release everything, and take back what was not committed, where that can be done."""
        for key, output in list(_streams.items()):
            if output is self:
                del _streams[key]
        fd, self._direct_fd = self._direct_fd, None
        if fd is not None:
            with suppress(OSError):
                if self._staging and self._exposed and not self._committed:
                    os.ftruncate(fd, self.existing.kept_bytes)
                    self._exposed = False
            with suppress(OSError):
                os.close(fd)
        if self._staging:
            self._staging.release()

    def left_behind(self) -> str | None:
        """After a failure: what readers can see of this run, if anything. Only closing settles that, so it closes."""
        self.close()
        if self._committed or (self._staging and self._staging.published):
            return f"{self.label} was written in full"
        if not self._exposed:
            return None
        if not self._staging:
            return f"part of the output had already gone to {self.label}"
        return f"part of the output was appended to {self.label}, after its first {self.existing.kept_bytes:,} bytes"

    # What brewers need, to write their own parts.

    def share(self) -> tuple[str, int] | None:
        """A path that leads to the staging file for this run only, and its inode number."""
        # Hosts need not compress alike, so a part that is done again might not fit.
        if not self._staging or self._direct_fd is not None or self.compress:
            return None
        with trying_to("write", self.label):
            self._drop_inherited()  # Whether to carry on has been decided by now.
        return self._staging.share()

    def skip(self, size: int) -> None:
        """Pass over bytes that a brewer has written."""
        with trying_to("write", self.label):
            self._size = os.lseek(self._ready_fd(), size, os.SEEK_CUR)

    # What checkpoints need. Only an output that has a journal offers the rest.

    @property
    def journal(self) -> Journal | None:
        return self._staging.journal if self._staging and self._direct_fd is None else None

    @property
    def is_inherited(self) -> bool:
        """Whether an interrupted run's bytes are still there. The first write drops them."""
        return bool(self._staging and self._staging.is_kept)

    def size(self) -> int:
        with trying_to("write", self.label):
            self._ready_fd()
        return self._size

    def sync(self) -> None:
        """May be called from another thread, during writes."""
        assert self._staging
        with trying_to("write", self.label):
            os.fdatasync(self._staging.fd)

    def seal(self, size: int) -> list[int]:
        """What shows that this is the same file, and that it has its first `size` bytes still."""
        assert self._staging
        with trying_to("read", self.label):
            tail = os.pread(self._staging.fd, min(size, _SEAL_BYTES), max(size - _SEAL_BYTES, 0))
            return [os.fstat(self._staging.fd).st_ino, len(tail), zlib.crc32(tail)]

    def carry_on(self, size: int) -> None:
        """Write after this many of the inherited bytes."""
        assert self._staging
        with trying_to("write", self.label):
            os.ftruncate(self._staging.fd, size)
            self._size = self._written_back = os.lseek(self._staging.fd, size, os.SEEK_SET)
        self._staging.is_kept = False

    def keep(self) -> bool:
        """Have `close` leave the bytes and the journal for a later run. False if it is too late."""
        assert self._staging
        self._staging.is_kept = self._staging.journal.is_ours()
        return self._staging.is_kept

    def _drop_inherited(self) -> None:
        """Start on a new file, since a late brewer of the interrupted run may still write to the old one."""
        while self._staging and self._staging.is_kept:
            self._staging.is_kept = False
            self._staging.release()
            self._staging.acquire()
            if self.existing.status:
                self._staging.take_permissions(self.existing.status)

    def _open_file(self, path: Path | None, atomic: bool) -> None:
        self._staging = Staging(self.existing.target, self.label)
        self._staging.acquire()
        self.existing = Existing(path, append=self._append, label=self.label)  # Another run may have gone first.
        if old := self.existing.status:
            self._staging.take_permissions(old)
            # A file that is also an input must not grow while it is read, so it is staged all the same.
            if self._append and not atomic and not is_being_read(old):
                self._drop_inherited()
                self._direct_fd = os.open(self.existing.target, os.O_WRONLY | os.O_APPEND)
                self._size = self._written_back = old.st_size

    def _open_stream(self) -> None:
        descriptor, status = self.existing.descriptor, self.existing.status
        assert status
        # Any number of outputs may go to a device such as /dev/null, but in a pipe their rows would mix.
        if descriptor is not None or stat.S_ISFIFO(status.st_mode):
            key = (status.st_dev, status.st_ino) if descriptor is None else descriptor
            if _streams.setdefault(key, self) is not self:
                raise shared_by_two(self.label)
        if descriptor is None:
            self._direct_fd = os.open(self.existing.path, os.O_WRONLY | os.O_NOCTTY)
        else:
            self._direct_fd = os.dup(descriptor)

    def _ready_fd(self) -> int:
        """Where the next bytes go. Old content is copied only now, so that a job refused at once costs nothing."""
        if self._direct_fd is not None:
            return self._direct_fd
        assert self._staging
        self._drop_inherited()
        if self._size < self.existing.kept_bytes:
            self._size = _copy(self.existing.target, self._staging.fd)
            self.existing.require_unchanged()
        return self._staging.fd


def _require_unmatched(existing: Existing) -> None:
    """Reading an earlier result repeats its rows, and passing over a file that is then replaced could lose some."""
    for each in inputs_on(existing.status) if existing.status else ():
        if each.pattern:
            message = f"the job writes this file, but would also read it, since it matches {each.pattern!r}"
            raise JobError(message, Place(existing.label), "Write to another folder, or narrow the pattern.")


def _path_and_label(table: str, folders: Folders, base_path: str | None) -> tuple[Path | None, str]:
    if table == "-":
        return None, "standard output"
    path = os.path.join(*locate(table, folders, base_path))
    label = Labels(folders).of(path)
    if path.endswith("/"):
        raise JobError("this is a folder", Place(label), "Name a file in it.")
    return Path(path), label


def _copy(source: Path, fd: int) -> int:
    """Have the kernel copy a file, which takes no time or space where the file system can share blocks."""
    with open(source, "rb", buffering=0) as old:
        try:
            while hasattr(os, "copy_file_range") and os.copy_file_range(old.fileno(), fd, 1 << 30):
                pass
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.EXDEV, errno.EINVAL, errno.ENOTSUP, errno.EPERM):
                raise
        while block := old.read(1 << 20):  # Whatever the kernel would not copy.
            write_all(fd, block)
        return old.tell()


def _start_write_back(fd: int, start: int, stop: int) -> None:
    # Linux answers this advice by starting to write the range, without waiting for it. On tmpfs it does nothing.
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):
            os.posix_fadvise(fd, start, stop - start, os.POSIX_FADV_DONTNEED)
