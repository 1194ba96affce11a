"""The side of `system` for macOS and other Unix systems. Hints that only Linux takes are left out."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import IO

CAN_FORK_WITH_POLARS = False
"""Importing Polars loads system libraries which, on macOS, may crash in a forked child."""

_RENAME_SWAP = 2
_REMOVE_AT_END_OF_INPUT = 'exec 3<&0; { read -r _ <&3; rm -f -- "$0"*; } &'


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
    folder = folder or tempfile.gettempdir()
    file = tempfile.NamedTemporaryFile(prefix=_watched_prefix(folder), dir=folder)  # noqa: SIM115
    return file, file.name


@cache
def _watched_prefix(folder: str) -> str:
    """Make up a start for file names, and have a shell remove such files once this process has ended in any way.

    The shell reads from a pipe whose other end this process never closes.
    """
    prefix = f"brewery-spool-{os.urandom(8).hex()}-"
    command, quiet = ["/bin/sh", "-c", _REMOVE_AT_END_OF_INPUT, os.path.join(folder, prefix)], subprocess.DEVNULL
    with open(os.pipe()[0], "rb") as lifeline:
        subprocess.run(command, stdin=lifeline, stdout=quiet, stderr=quiet, start_new_session=True)
    return prefix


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
