"""The interface of an output that is a folder of files. Nothing here knows what the files mean."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from brewery.piece import Part, size_of
from brewery.storage.store import Store

FindObsolete = Callable[[Sequence[str]], Collection[str]]
"""Given the names of some files, returns those that the new files take the place of."""


class NewFile(NamedTuple):
    """The content of a file, as parts that lie end to end."""

    parts: Sequence[Part]
    move_to: Callable[[str], bool] = lambda _path: False
    """If a brewer has written it in the same store, this puts it at a path. After False, the parts must be copied."""

    @property
    def size(self) -> int:
        return sum(map(size_of, self.parts))


class Folder(ABC):
    """Files go by their paths within it. Making one changes nothing. Its methods may raise OSError."""

    store: Store
    path: str
    label: str
    workspace: str
    """A place in the same store that readers pass over, where brewers may write the new files."""
    name_mark = ""
    """Goes into each new file's name, where no lock keeps two runs from choosing the same one."""

    @abstractmethod
    def files(self) -> Sequence[str]:
        """Return all that it holds now, hidden files too, in order."""

    @abstractmethod
    def begin(self) -> None:
        """Start on its next version. That may mean waiting for another run."""

    @abstractmethod
    def add(self, name: str, file: NewFile) -> None:
        """Stage a new file. Its parts, and the workspace, must last until it is published."""

    @abstractmethod
    def prepare(self, old: Sequence[str], find_obsolete: FindObsolete) -> None:
        """Do all that can fail before publishing. Of the `old` files, publishing will remove the obsolete."""

    @abstractmethod
    def publish(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Release everything, and take back what was not published, where that can be done."""

    @abstractmethod
    def left_behind(self) -> str | None:
        """Once it is closed after a failure: what readers can see of this run."""
