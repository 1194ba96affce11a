"""The Linux side of `system`; `portable` says what each name is for. It loads at start-up, so it imports little.

A Python that was built for old systems, as conda-forge's is, lacks some calls although the kernel has them.
"""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

assert sys.platform == "linux"

CAN_FORK_WITH_POLARS = True

_ACL = "system.posix_acl_access"
_MFD_CLOEXEC = 1
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = map(int, _read("/sys/fs/cgroup/cpu.max").split())
    except ValueError:
        return cores
    return min(cores, -(-quota // period))


def memory_file(label: str) -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(label)
    import ctypes

    fd: int = ctypes.CDLL(None, use_errno=True).memfd_create(label.encode(), _MFD_CLOEXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def temporary_file(folder: str | None) -> tuple[IO[bytes], str]:
    """The file has no name, so the kernel frees it however this process ends."""
    from tempfile import TemporaryFile

    file = TemporaryFile(dir=folder) if folder else open(memory_file("brewery-spool"), "wb")  # noqa: SIM115
    return file, f"/proc/{os.getpid()}/fd/{file.fileno()}"


def sync_data(fd: int) -> None:
    os.fdatasync(fd)


def start_write_back(fd: int, start: int, size: int) -> None:
    with suppress(OSError):  # Linux answers this advice by starting to write the range. On tmpfs it does nothing.
        os.posix_fadvise(fd, start, size, os.POSIX_FADV_DONTNEED)


def stop_read_ahead(fd: int) -> None:
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)


def copy_in_kernel(source: int, target: int) -> None:
    try:
        while hasattr(os, "copy_file_range") and os.copy_file_range(source, target, 1 << 30):
            pass
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.EXDEV, errno.EINVAL, errno.ENOTSUP, errno.EPERM):
            raise


def copy_attributes(source: str, target: int | str) -> None:
    with suppress(OSError):
        os.removexattr(target, _ACL)  # It came from the folder, and the source may not have it.
    with suppress(OSError):
        for name in os.listxattr(source):
            with suppress(OSError):
                os.setxattr(target, name, os.getxattr(source, name))


def exchange(one: str, other: str) -> bool:
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(rename and not rename(_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE))


def file_system_of(fd: int) -> str | None:
    mount = _fields(f"/proc/self/fdinfo/{fd}").get(b"mnt_id")
    return next((type for number, _, type in _mounts() if number == mount), None)


def is_in_memory(folder: str) -> bool:
    device = os.stat(folder).st_dev
    return (b"%d:%d" % (os.major(device), os.minor(device)), "tmpfs") in (mount[1:] for mount in _mounts())


def process_namespace() -> str | None:
    with suppress(OSError):
        if boot := _read("/proc/sys/kernel/random/boot_id").decode().strip():
            return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    return None


def end_process_group(leader: int) -> int:
    import signal

    os.waitid(os.P_PID, leader, os.WEXITED | os.WNOWAIT)  # Until it is reaped, no other group can get its id.
    os.killpg(leader, signal.SIGKILL)
    return os.waitpid(leader, 0)[1]


def memory_bytes(pids: Iterable[int]) -> int:
    """Each process counts its share of the pages that it maps. This one's memory files count once, mapped or not."""
    mapped_kb = 0
    for pid in pids:
        sizes = _fields(f"/proc/{pid}/smaps_rollup")
        mapped_kb += int(sizes.get(b"Pss", 0)) - int(sizes.get(b"Pss_Shmem", 0))
    files = {}
    for fd in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            if os.readlink(link := f"/proc/self/fd/{fd}").startswith("/memfd:"):
                status = os.stat(link)
                files[status.st_ino] = status.st_blocks * 512
    return (mapped_kb << 10) + sum(files.values())


def _read(path: str) -> bytes:
    """Return nothing if the file is not there, as when its process has gone."""
    with suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def _fields(path: str) -> dict[bytes, bytes]:
    """Read lines such as `Pss: 12 kB`, as each name and the word after it."""
    lines = map(bytes.split, _read(path).splitlines())
    return {words[0].removesuffix(b":"): words[1] for words in lines if len(words) > 1}


def _mounts() -> list[tuple[bytes, bytes, str]]:
    """Each mount's number, device and type."""
    lines = map(bytes.split, _read("/proc/self/mountinfo").splitlines())
    return [(words[0], words[2], os.fsdecode(words[words.index(b"-", 6) + 1])) for words in lines]
