"""Files that live in memory and have no path. The pool needs one at start-up, so this imports next to nothing."""

from __future__ import annotations

import os

_CLOSE_ON_EXEC = 1


def memory_file(label: str) -> int:
    """Return a new file's descriptor."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create(label)
    # A Python that was built for old systems, as conda-forge's is, lacks the call although the C library has it.
    import ctypes

    fd: int = ctypes.CDLL(None, use_errno=True).memfd_create(label.encode(), _CLOSE_ON_EXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd
