"""Takes Linux's own calls away from each Python that has this folder on its path. `.ci/portable` runs tests so."""

import os
import sys

LINUX_ONLY = (
    "EFD_ MFD_ O_PATH O_TMPFILE O_NOATIME POSIX_FADV_ P_PIDFD copy_file_range eventfd fdatasync getxattr listxattr "
    "memfd_create pidfd_open pipe2 posix_fadvise posix_fallocate removexattr sched_getaffinity sched_setaffinity setns "
    "setxattr splice timerfd_ unshare waitid"
)
LINUX_FOLDERS = ("/proc/", "/sys/", "/dev/shm/")
LINUX_SYMBOLS = ("memfd_create", "renameat2", "prctl", "fallocate", "mallopt", "malloc_trim", "syscall")


class LinuxOnly(BaseException):
    """It is no `Exception`, so that no fallback can hide it."""


def is_linux_only(event, arguments):
    match event, arguments:
        case "open" | "os.listdir" | "os.scandir", (str() | bytes() | os.PathLike() as path, *_):
            return f"{os.fsdecode(path)}/".startswith(LINUX_FOLDERS)
        case "ctypes.dlsym", (_, name):
            return name in LINUX_SYMBOLS
        case "os.fork", _:
            return "polars" in sys.modules
    return False


def is_called_by_brewery(frame):
    """Libraries have their own code for other systems, and tests may look at /proc."""
    while frame:
        package = frame.f_globals.get("__package__") or frame.f_globals.get("__name__", "")
        if (top := package.partition(".")[0]) not in sys.stdlib_module_names:
            return top == "brewery"
        frame = frame.f_back
    return False


def refuse(event, arguments):
    if is_linux_only(event, arguments) and is_called_by_brewery(sys._getframe().f_back):
        raise LinuxOnly(event, *arguments)


for name in [name for name in vars(os) if name.startswith(tuple(LINUX_ONLY.split()))]:
    delattr(os, name)
sys.addaudithook(refuse)
