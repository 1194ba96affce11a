"""Keeps runs of a workflow from overlapping when one of them has `BREWERY_HISTORY=off`.

Such a run is in no history, so it shows itself by a lock on an empty file, named after its workflow and its values.
It takes the lock before it reads the history, and a recorded run looks for locks in the transaction that records it.
So of two runs that start together, at least one sees the other.
"""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path

from brewery.workflow.history.database import file_of, is_locked
from brewery.workflow.history.records import RunRecord


@contextmanager
def unrecorded_turn(root: Path, run: RunRecord) -> Iterator[bool]:
    """Try to take the run's lock for the block, and say whether that worked."""
    lock = _lock_of(root, run)
    for folder in (lock.parents[1], lock.parent):
        folder.mkdir(0o700, exist_ok=True)
    while True:
        with lock.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
                return
            if os.fstat(file.fileno()).st_nlink:  # Otherwise the run before has just ended, and deleted this file.
                yield True
                lock.unlink(missing_ok=True)
                return


def has_unrecorded_twin(root: Path, run: RunRecord) -> bool:
    """Whether an unrecorded run has the same workflow, parameters and environment."""
    return is_locked(_lock_of(root, run))


def has_unrecorded_run(root: Path, path: str) -> bool:
    """`path` is a workflow's, as the history has it."""
    return any(map(is_locked, _folder(root).glob(f"{_digest(path)}-*")))


def _lock_of(root: Path, run: RunRecord) -> Path:
    return _folder(root) / f"{_digest(run.path)}-{_digest([run.params, run.env])}"


def _folder(root: Path) -> Path:
    return file_of(root).parent / "running"


def _digest(value: object) -> str:
    return blake2b(json.dumps(value, sort_keys=True, default=str).encode(), digest_size=8).hexdigest()
