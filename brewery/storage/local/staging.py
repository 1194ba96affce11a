"""The staging file: where a destination's next version is written, and also the lock on that destination.

Each destination has one staging name, beside it. A run owns the destination while it holds `flock` on the file that
bears that name. Publishing renames the file and giving up removes it, so no lock file outlives a run. The kernel
drops the locks of a killed run, so a staging file that can be locked and still bears the name is left over, and
whoever locked it removes it. The exception is one with a journal, from which `--resume` can carry on: the next run
for the same destination inherits that.

For example, a run that writes `out.csv` creates and locks `.out.csv.brewery-staging`. A second run finds that file, and
waits for its lock. The first renames it to `out.csv` and lets go. The second gets the lock, sees that the file no
longer bears the staging name, and creates a new one.

Brewers that write their own parts open the file by a second, random name, which lasts only as long as the run.
"""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from brewery.cancellation import sleep
from brewery.storage.failures import shared_by_two
from brewery.storage.local.journal import STAGING_SUFFIX, Journal
from brewery.system import system

_POLL_S = 0.05
_MAX_NAME_BYTES = 255
_MAX_VANISHINGS = 1000

_holders: dict[tuple[int, int], int] = {}
"""The thread that holds each staging file, by device and inode. A thread that waited for itself would never wake."""
_made_folders: set[Path] = set()
"""Folders made for outputs not yet published. Outputs may share one, and the last to give up removes it."""


class Staging:
    def __init__(self, target: Path, label: str) -> None:
        self.target = target
        self.path = target.with_name(_staging_name(target.name))
        self.journal = Journal(self.path)
        self.fd = -1
        self.is_kept = False
        """Whether the file and its journal are to outlive this run."""
        self.published = False
        self._label = label
        self._alias: Path | None = None
        self._renaming = False
        self._vanishings = 0

    def acquire(self) -> None:
        """Once no other run is writing to the target, create the file, or inherit it and set `is_kept`."""
        while not self.is_kept and not self._try_to_create():
            with suppress(FileNotFoundError), _leftover(self.path, waiter=self._label) as fd:
                if fd is not None and self.journal.is_ours() and os.access(self.path, os.W_OK):
                    self.fd, self.is_kept = os.dup(fd), True
                elif fd is not None:
                    _remove(self.path)
        if not self.is_kept:
            self.journal.remove()
        _holders[_identity(self.fd)] = threading.get_ident()
        self._sweep()
        with suppress(FileNotFoundError):
            self._take_permissions(self.target.stat())

    def drop_inherited(self) -> None:
        """Start on a new file, since a late brewer of the interrupted run may still write to the inherited one."""
        while self.is_kept:
            self.is_kept = False
            self.release()
            self.acquire()

    def _take_permissions(self, old: os.stat_result) -> None:
        """Give the new version the old one's owner and permissions, or narrower ones where that is not allowed."""
        for owner in (old.st_uid, -1):
            with suppress(OSError):
                os.fchown(self.fd, owner, old.st_gid)
                break
        system.copy_attributes(str(self.target), self.fd)
        self._set_mode(self._mode_like(old))

    def restrict_to(self, other: os.stat_result | None) -> None:
        """Take from the group and others what `other` does not give them, or everything if it is None."""
        allowed = stat.S_IRWXU | (self._mode_like(other) if other else 0)
        self._set_mode(stat.S_IMODE(os.fstat(self.fd).st_mode) & allowed)

    def _mode_like(self, other: os.stat_result) -> int:
        """Return the mode of `other`. If this file's group is another one, it gets no more than everybody does."""
        mode = stat.S_IMODE(other.st_mode)
        if os.fstat(self.fd).st_gid != other.st_gid:
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
        return mode

    def _set_mode(self, mode: int) -> None:
        with suppress(PermissionError):  # Some file systems have no modes to set.
            os.fchmod(self.fd, mode)

    def share(self) -> tuple[str, int] | None:
        """Return the second name and the inode number, or None where the file system has no hard links."""
        if not self._alias:
            self._alias = self.path.with_name(f".{os.urandom(16).hex()}{STAGING_SUFFIX}")
            try:
                os.link(self.path, self._alias)
                system.stop_read_ahead(self.fd)  # Reading ahead would cache others' gaps.
            except OSError:
                self._unshare()
                return None
        return os.path.abspath(self._alias), os.fstat(self.fd).st_ino

    def publish(self) -> None:
        """Put the file, already synced, in the target's place."""
        if not _bears_name(self.fd, self.path):
            raise FileNotFoundError(errno.ENOENT, f"{self.path.name} was removed during the run")
        self._unshare()
        self.journal.remove()
        self._renaming = True
        os.replace(self.path, self.target)
        self.published = True
        for folder in self.target.parents:
            sync_path(folder)
            if folder not in _made_folders:
                break
            _made_folders.discard(folder)

    def release(self) -> None:
        """Let go of the target. Unless it was published or is kept, remove the file and the folders made for it."""
        self._unshare()
        if self.fd >= 0:
            # An interrupt can fall between the rename and setting `published`.
            self.published |= self._renaming and _bears_name(self.fd, self.target)
            with suppress(OSError):
                if not self.is_kept and _bears_name(self.fd, self.path):
                    _remove(self.path)
            _holders.pop(_identity(self.fd), None)
            self._close()
        elif not self.published:
            with suppress(OSError):  # An interrupt can fall between creating the file and storing `fd`.
                _clear(self.path)
        for folder in self.target.parents:
            if folder in _made_folders:
                with suppress(OSError):
                    folder.rmdir()
                    _made_folders.discard(folder)

    def _unshare(self) -> None:
        if self._alias:
            with suppress(OSError):
                self._alias.unlink()
            self._alias = None

    def _try_to_create(self) -> bool:
        mode = 0o600 if self.target.exists() else 0o666
        try:
            _make_folders(self.path.parent)
            self.fd = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        except FileExistsError:
            return False
        except FileNotFoundError:
            # Most likely another run has given up, and removed a folder that it had made.
            self._vanishings += 1
            if self._vanishings > _MAX_VANISHINGS:
                raise
            return False
        fcntl.flock(self.fd, fcntl.LOCK_EX)
        if _bears_name(self.fd, self.path):
            return True
        self._close()  # Before it was locked, another run took it for a leftover.
        return False

    def _close(self) -> None:
        fd, self.fd = self.fd, -1
        with suppress(OSError):
            fcntl.flock(fd, fcntl.LOCK_UN)  # Closing is not enough if a forked child has the descriptor too.
        with suppress(OSError):
            os.close(fd)

    def _sweep(self) -> None:
        """Remove what dead runs left in this folder. An output with a date in its name may never be written again."""
        with suppress(OSError):
            for name in os.listdir(self.path.parent):
                if name.endswith(STAGING_SUFFIX) and name.startswith(".") and name != self.path.name:
                    path = self.path.with_name(name)
                    with suppress(OSError):
                        if _bears_name(self.fd, path):  # The interrupted run's second name for it.
                            path.unlink()
                        else:
                            _clear(path)


def _clear(path: Path) -> None:
    with _leftover(path, waiter=None) as fd:
        if fd is not None and not Journal(path).is_recent():
            _remove(path)


def _remove(path: Path) -> None:
    Journal(path).remove()  # First, while the staging file is still the lock.
    os.unlink(path)


@contextmanager
def _leftover(path: Path, *, waiter: str | None) -> Iterator[int | None]:
    """Lock a staging file if its run is dead. A waiter, named by its label, waits for a live run to end."""
    access = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY  # NFS locks only what is open for writing.
    fd = os.open(path, access | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        yield fd if _lock(fd, waiter) and _bears_name(fd, path) else None
    finally:
        os.close(fd)


def _lock(fd: int, waiter: str | None) -> bool:
    if _try_to_lock(fd):
        return True
    if waiter is None:
        return False
    if _holders.get(_identity(fd)) == threading.get_ident():
        raise shared_by_two(waiter)
    import logging

    from brewery.declarations.secrets import masked

    logging.getLogger("brewery").warning("Waiting for another run to finish writing %s", masked(waiter))
    while not _try_to_lock(fd):  # A cancel could not end a wait inside `flock`.
        sleep(_POLL_S)
    return True


def _try_to_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _staging_name(name: str) -> str:
    room = _MAX_NAME_BYTES - len(f".{STAGING_SUFFIX}")
    if len(os.fsencode(name)) > room:
        import hashlib

        name = hashlib.sha256(os.fsencode(name)).hexdigest()
    return f".{name}{STAGING_SUFFIX}"


def _identity(fd: int) -> tuple[int, int]:
    status = os.fstat(fd)
    return status.st_dev, status.st_ino


def _bears_name(fd: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(fd), os.lstat(path))
    except OSError:
        return False


def _make_folders(folder: Path) -> None:
    for each in (*reversed(folder.parents), folder):
        if not os.path.lexists(each):
            _made_folders.add(each)
            with suppress(FileExistsError):
                each.mkdir()


def sync_path(path: Path) -> None:
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)
    except OSError as error:
        # A drop box cannot be opened, and some file systems cannot sync a folder.
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise
