"""Lets runs take turns at a path, for longer than it takes to write one file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from brewery.storage.failures import trying_to
from brewery.storage.local.staging import Staging


@contextmanager
def turn_at(path: str, label: str) -> Iterator[None]:
    """The lock is a staging file that is never published, so none outlives the next run."""
    lock = Staging(Path(f"{path}.turn"), label)
    try:
        with trying_to("write", label):
            lock.acquire()
        yield
    finally:
        lock.release()
