"""What the `table` of a file connector names, and how messages name it."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from brewery.errors import JobError, OutsideError, Place, shorten

if TYPE_CHECKING:
    from brewery.connectors.base import Folders

STAGING_SUFFIX = ".brewery-staging"
JOURNAL_SUFFIX = ".brewery-journal"
_STANDARD_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}


def is_url(table: str) -> bool:
    return table[:8].lower().startswith(("http://", "https://"))


def public_name(table: str) -> str:
    """The table as messages may show it: a URL loses its credentials and its query."""
    if not is_url(table):
        return table
    scheme, _, rest = table.partition("://")
    # A colon that no port follows starts a password, in which `/`, `?` and `#` may have been left unescaped.
    rest = re.sub(r"^([^/?#]*|[^/?#:\[]*:(?!\d*([/?#]|$)).*)@", "", rest)
    return f"{scheme}://{re.split('[?#]', rest)[0]}"


def locate(table: str, folders: Folders, base_path: str | None) -> tuple[str, str]:
    """Return an absolute folder, and the path from there, which alone may be a pattern."""
    if not table or "\0" in table + (base_path or ""):
        raise JobError(f"{shorten(table)} is not a file name")
    if "://" in table:
        raise JobError(f"{table.partition('://')[0]}:// addresses cannot be used here", hint="Name a local file.")
    first, slash, rest = table.partition("/")
    if (home := os.path.expanduser(first)) != first:
        return home, rest
    if slash and not first:
        return "/", rest.lstrip("/")
    return str(folders.resolve(".", base_path).absolute()), table


class Labels:
    """Names files as the user would: from the job's folder or the project's, where they lie within."""

    def __init__(self, folders: Folders) -> None:
        self._roots = [os.path.join(folder.absolute(), "") for folder in folders if folder]

    def of(self, path: str) -> str:
        root = next((root for root in self._roots if path.startswith(root)), "")
        return os.path.normpath(path.removeprefix(root))


def descriptor_named(path: str) -> int | None:
    """The descriptor behind a path such as `/dev/stdout`, which means something else in every process."""
    if path.startswith(("/dev/fd/", "/proc/self/fd/")) and (number := os.path.basename(path)).isdecimal():
        return int(number)
    return _STANDARD_STREAMS.get(path)


def is_standard_output(table: str) -> bool:
    return table == "-" or descriptor_named(table) == 1


def version_of(status: os.stat_result) -> tuple[int, ...]:
    """What differs once a file has been written to or replaced.

    A tool may put the modification time back, but not the change time. That also moves with a `chmod` or a new hard
    link, and since either could hide a write, they count as changes too.
    """
    return status.st_dev, *lasting_version_of(status)


def lasting_version_of(status: os.stat_result) -> tuple[int, ...]:
    """Likewise between runs, when a restart may have renumbered devices."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def cannot(action: str, error: OSError, label: str) -> OutsideError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        full = "the disk is full" if error.errno == errno.ENOSPC else "the disk quota is used up"
        return OutsideError(f"cannot {action}: {full}", Place(label), "Free some space, and run the job again.")
    return OutsideError(f"cannot {action}: {error.strerror or error}", Place(label))


@contextmanager
def trying_to(action: str, label: str) -> Iterator[None]:
    """Report a failed system call as the environment's fault."""
    try:
        yield
    except OSError as error:
        raise cannot(action, error, label) from None
