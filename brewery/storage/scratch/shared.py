"""Scratch space that several hosts share: a run's own folder under the place that `--scratch` names.

Each task's blocks make one file in it. The folder's name is random, so a host that finds it sees the right one.
A folder of the same kind, beside an output, takes the whole files that brewers write for that output.
"""

from __future__ import annotations

import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from queue import SimpleQueue

from brewery.errors import OutsideError
from brewery.piece import File
from brewery.storage.scratch.janitor import janitor
from brewery.storage.scratch.shelves import FileShelf, Shelved

_ABANDONED_S = 7 * 24 * 3600
_NAME = re.compile(r"brewery-scratch-(\d+)-[0-9a-f]{32}")


class Space(ABC):
    """The place that `--scratch` names. Its methods raise `OutsideError`, and `run` is the name of a run's folder."""

    is_bucket = False
    sweeps_s: Sequence[float] = (0,)
    """After a run is cut short, the pause before each removal of its folder."""

    @abstractmethod
    def runs(self) -> Iterable[str]:
        """Return the names of the folders there."""

    @abstractmethod
    def create(self, run: str) -> None: ...

    @abstractmethod
    def shelf(self, run: str, number: int) -> FileShelf | None: ...

    @abstractmethod
    def file(self, run: str, shelved: Shelved) -> File: ...

    @abstractmethod
    def move(self, run: str, number: int, size: int, path: str) -> bool:
        """Put a shelf's file of this size at a path in the same store. Return False if that cannot be done."""

    @abstractmethod
    def discard(self, run: str, numbers: Sequence[int]) -> None: ...

    @abstractmethod
    def remove(self, run: str) -> None: ...


class Scratch:
    """One run's folder, for as long as the context lasts."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._run = f"brewery-scratch-{int(time.time())}-{os.urandom(16).hex()}"
        self._numbers = count()
        self._unwanted: SimpleQueue[Sequence[int] | None] = SimpleQueue()
        self._tidier = threading.Thread(target=self._tidy, name="brewery-scratch", daemon=True)

    def __enter__(self) -> Scratch:
        self._dismiss_janitor = janitor(self._space, self._run)
        try:
            self._space.create(self._run)
        except BaseException:
            self._dismiss_janitor(True)
            raise
        self._tidier.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        is_clean = False
        try:
            self._unwanted.put(None)
            self._tidier.join()
            with suppress(OutsideError):
                self._space.remove(self._run)
                is_clean = not (failure and any(self._space.sweeps_s))  # Brewers may be in the middle of a write.
        finally:
            self._dismiss_janitor(is_clean)

    def lend(self) -> tuple[int, FileShelf | None]:
        number = next(self._numbers)
        return number, self._space.shelf(self._run, number)

    def file(self, shelved: Shelved) -> File:
        return self._space.file(self._run, shelved)

    def move(self, number: int, size: int, path: str) -> bool:
        return self._space.move(self._run, number, size, path)

    def discard(self, numbers: Iterable[int]) -> None:
        """Have these files removed in the background. The garbage collector may call this, in any thread."""
        self._unwanted.put(list(numbers))

    def _tidy(self) -> None:
        with suppress(OutsideError):
            for run in self._space.runs():
                if (name := _NAME.fullmatch(run)) and int(name[1]) < time.time() - _ABANDONED_S:
                    self._space.remove(run)
        for numbers in iter(self._unwanted.get, None):
            with suppress(OutsideError):
                self._space.discard(self._run, numbers)
