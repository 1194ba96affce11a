"""On which file systems several hosts may write parts of one file."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

_ON_ONE_HOST = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay")
SSHFS = "fuse.sshfs"
TAKE_SEVERAL_WRITERS = (*_ON_ONE_HOST, SSHFS)
"""Those with a single cache, and the network file systems on which this is tested. NFS and SMB are not among them."""


def file_system_of(fd: int) -> str | None:
    """Return the type of the mount through which a file was opened, or None if the kernel does not say."""
    with suppress(OSError):
        if mount := re.search(rb"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{fd}").read_bytes()):
            found = re.search(rb"(?m)^%b .*? - (\S+)" % mount[1], Path("/proc/self/mountinfo").read_bytes())
            return found[1].decode() if found else None
    return None
