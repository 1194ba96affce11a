"""The side of `system` for macOS and other Unix systems. Hints that only Linux takes are left out."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

CAN_FORK_WITH_POLARS = False
"""Importing Polars loads system libraries which, on macOS, may crash in a forked child."""

_RENAME_SWAP = 2
_REMOVE_AT_END_OF_INPUT = 'exec 3<&0; { read -r _ <&3; rm -rf -- "$0"; } &'

_private_folders: dict[str, str] = {}
"""This process's own folder within each temporary folder."""


def usable_cores() -> int:
    """The cores that this process may use, within its container's quota if it has one."""
    return os.cpu_count() or 1


def memory_file(label: str) -> int:
    """Return the descriptor of a new file without a name, for memory that is shared with a child."""
    with tempfile.TemporaryFile(prefix=label) as file:
        return os.dup(file.fileno())


def temporary_file(folder: str | None) -> tuple[IO[bytes], str]:
    """Return a new file, and a path by which this user's processes can open it until it is closed.

    It is removed even after a kill. With no folder it should be in memory, which here means only the disk's cache.
    """
    file = tempfile.NamedTemporaryFile(dir=_private_folder(folder or tempfile.gettempdir()))  # noqa: SIM115
    return file, file.name


def _private_folder(parent: str) -> str:
    with suppress(KeyError, OSError):  # The system clears out old temporary files, and a server may run for longer.
        if os.lstat(known := _private_folders[parent]).st_uid == os.geteuid():
            return known
    folder = tempfile.mkdtemp(prefix="brewery-spools-", dir=parent)
    # A shell waits on a pipe. The other end is never closed, so the shell wakes when this process ends in any way.
    ended, _ = os.pipe()
    with open(ended, "rb") as stdin:
        command, quiet = ["/bin/sh", "-c", _REMOVE_AT_END_OF_INPUT, folder], subprocess.DEVNULL
        subprocess.run(command, stdin=stdin, stdout=quiet, stderr=quiet, start_new_session=True)
    _private_folders[parent] = folder
    return folder


def sync_data(fd: int) -> None:
    """Wait until the file's bytes and its size are on the disk."""
    os.fsync(fd)


def start_write_back(fd: int, start: int, size: int) -> None:
    """Hint that the disk should start on this range now."""


def stop_read_ahead(fd: int) -> None:
    """Hint that no more of the file should be cached than is asked for."""


def copy_in_kernel(source: int, target: int) -> None:
    """Copy as much as the kernel will by itself, and move both offsets past that. The caller copies the rest."""


def copy_attributes(source: str, target: int | str) -> None:
    """Copy extended attributes and the access control list, where Python can reach them, which is only on Linux."""


def exchange(one: str, other: str) -> bool:
    """Swap two paths in one step. Return False where the system or the file system cannot, as NFS cannot."""
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renamex_np", None)
    return bool(rename and not rename(os.fsencode(one), os.fsencode(other), _RENAME_SWAP))


def file_system_of(fd: int) -> str | None:
    """Return the type of the mount through which a file was opened, or None if that is not known."""
    return None


def is_in_memory(folder: str) -> bool:
    """Whether the folder's files are known to take memory instead of disk space."""
    return False


def process_namespace() -> str | None:
    """Name the set of processes among which this one has its id, or return None if that is not known."""
    return None


def end_process_group(leader: int) -> int:
    """Wait for a child that leads a group, kill the rest of that group, and return the child's wait status."""
    _, status = os.waitpid(leader, 0)
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses if only zombies are left.
        os.killpg(leader, signal.SIGKILL)
    return status


def memory_bytes(pids: Iterable[int]) -> int:
    """The memory that these processes hold. Here a page that several share counts for each of them."""
    import psutil

    size = 0
    for pid in pids:
        with suppress(psutil.Error):
            size += psutil.Process(pid).memory_info().rss
    return size
