"""The errors that all stores share. Each names the file."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from brewery.errors import JobError, OutsideError, Place


class IsFolder(JobError):
    """An input is a folder, where a file or a pattern was expected."""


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


def shared_by_two(label: str) -> JobError:
    return JobError("two outputs write here at once", Place(label), "Give each its own file.")


class NoMatch(JobError):
    """A pattern matches no file."""
