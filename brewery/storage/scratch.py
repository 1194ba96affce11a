"""Temporary files that have no name, so that even a killed run leaves none."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress
from functools import cache
from typing import IO

from brewery.errors import OutsideError
from brewery.piece import File


@cache
def scratch_folder() -> str:
    """The usual temporary folder, unless that is held in memory: these files are for what memory cannot hold."""
    in_memory = set()
    with suppress(OSError), open("/proc/self/mountinfo") as mounts:
        in_memory = {line.split()[2] for line in mounts if " - tmpfs " in line}
    for folder in (tempfile.gettempdir(), "/var/tmp"):
        if os.access(folder, os.W_OK):
            device = os.stat(folder).st_dev
            if f"{os.major(device)}:{os.minor(device)}" not in in_memory:
                return folder
    return tempfile.gettempdir()


def disk_file() -> IO[bytes]:
    try:
        return tempfile.TemporaryFile(dir=scratch_folder())
    except OSError as error:
        raise scratch_failed(error) from None


def scratch_failed(error: OSError) -> OutsideError:
    message = f"cannot write a temporary file in {scratch_folder()}: {error.strerror}"
    return OutsideError(message, hint="Free some space there, or set TMPDIR to a folder on a larger disk.")


def as_file(fd: int, size: int) -> File:
    """The name by which this host's brewers can open it."""
    return File(f"/proc/{os.getpid()}/fd/{fd}", size, None)
