"""Makes a new file or folder admit whoever another one does."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from pathlib import Path

from brewery.system import system


def take_permissions(new: Path, old: str) -> None:
    """If the old group cannot be kept, the new one gets no more than everybody does."""
    with suppress(FileNotFoundError, PermissionError):
        status = os.stat(old)
        for owner in (status.st_uid, -1):
            with suppress(OSError):
                os.chown(new, owner, status.st_gid)
                break
        system.copy_attributes(old, str(new))
        mode = stat.S_IMODE(status.st_mode)
        new.chmod(mode if new.stat().st_gid == status.st_gid else mode & (~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3))
