"""The interface of a store: a place that holds files, such as this host's disks, a bucket or a web server.

To read, the coordinator calls `list`. A connector cuts each `File` that it found into extents, and brewers fetch those
with `read_ranges`. At the end `version` shows whether the file changed meanwhile. To write, the coordinator calls
`stage`, writes to the `Draft` that it gets, and publishes that. A draft may also be `Shareable` and `Resumable`,
and a store may be `Remote`.

For example, a job from `in/*.csv` to `out.csv` lists `in/a.csv` and `in/b.csv`, and stages `out.csv` as a hidden file
beside it. Brewers read the inputs 4 MB at a time. If neither version has changed, a rename publishes the hidden file.

A new kind of store implements `Store` and `Draft`, and gets a line in `connectors.files.paths.resolve`.
"""

from __future__ import annotations

import io
import os
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from concurrent.futures import Future

    from _typeshed import ReadableBuffer

    from brewery.piece import File
    from brewery.storage.existing import Existing
    from brewery.storage.inputs import Input
    from brewery.storage.local.journal import Journal


class Location(NamedTuple):
    """Where a `table` points within its store. Only `name` may be a pattern."""

    table: str
    """As the user wrote it."""
    folder: str
    name: str
    label_of: Callable[[str], str]
    """Turns a path into the name that messages show."""

    @property
    def path(self) -> str:
        return os.path.join(self.folder, self.name)


class Version(NamedTuple):
    identity: Hashable
    """Tells which file this is, whatever name leads to it. It holds for one run."""
    stamp: tuple[object, ...]
    """Differs once the file has been written to or replaced. It can be compared between runs."""


class Store(Protocol):
    """A store travels to brewers inside each `File`, so its pickle must hold no secret."""

    remote: Remote | None = None

    def list(self, location: Location) -> Sequence[Input]:
        """Return the inputs that a name or a pattern matches, in order. Raise if there are none."""

    def version(self, path: str) -> Version | None:
        """Return the present version of a file, or None if there is no such file."""

    def read_ranges(self, file: File, ranges: Iterable[tuple[int, memoryview]]) -> None:
        """Fill each buffer with the bytes that start at its offset."""

    def open(self, file: File, start_byte: int, label: str) -> io.RawIOBase:
        """Return a stream of the bytes from this offset on. Its `tell` counts those that have been read."""

    def inspect(self, path: str, label: str) -> tuple[File | None, Version | None]:
        """Look at an output's path without changing it, and raise if it plainly cannot be written.

        The file is None for a pipe or a device. The version is None if nothing is there yet.
        """

    def stage(self, existing: Existing, *, atomic: bool) -> Draft:
        """Start on an output's next version. If that means waiting for another run, refresh `existing` afterwards."""


class Remote(Protocol):
    """The ability of a store to serve any host. Each request takes a while, so its files are fetched ahead of need."""

    def fetch(self, file: File, start: int, stop: int) -> Future[memoryview]:
        """Start to get a range, in one request."""

    def signed(self, file: File, valid_s: float) -> File | None:
        """Return the file as a host without keys can read it for a while, or None if that cannot be arranged."""


class Draft(Protocol):
    """The next version of an output. It begins with the old bytes that are kept. Its methods may raise OSError."""

    size: int = 0
    is_published: bool = False
    is_exposed: bool = False
    """Whether readers can see some of the new bytes already."""
    shareable: Shareable | None = None
    resumable: Resumable | None = None

    @abstractmethod
    def write(self, data: ReadableBuffer) -> None: ...

    def prepare(self) -> None:
        """Make the bytes durable, and do all else that can fail before publishing."""
        return

    def publish(self) -> None:
        """Show the prepared bytes to readers."""
        self.is_published = True

    @abstractmethod
    def close(self) -> None:
        """Release everything, and take back what was not published, where that can be done."""

    def status(self) -> os.stat_result | None:
        """Return the owner and permissions that the file will have, if it has any."""
        return None

    def restrict_to(self, other: os.stat_result | None) -> None:
        """Admit nobody who is kept from the other file. Without another, a new file is for its owner only."""
        return


class Shareable(Protocol):
    """The ability of a draft to let brewers write their own parts of it."""

    def share(self) -> tuple[str, int] | None:
        """Return a path that leads to the draft during this run only, and its inode number."""

    def file_system(self) -> str | None:
        """Return the type of the file system that it lies on."""

    def offset(self) -> int:
        """Return where the next bytes go."""

    def skip(self, size: int) -> None:
        """Pass over bytes that a brewer has written."""


class Resumable(Protocol):
    """The ability of a draft to outlive an interrupted run, so that a later run can carry on with it."""

    @property
    def journal(self) -> Journal: ...

    @property
    def is_inherited(self) -> bool:
        """Whether an interrupted run's bytes are still there. The first write drops them."""

    def offset(self) -> int:
        """Return where the next bytes go."""

    def sync(self) -> None:
        """Make the bytes so far durable. Another thread may call this during writes."""

    def seal(self, size: int) -> list[int]:
        """Return numbers that show that this is the same draft, and that it still has its first `size` bytes."""

    def carry_on(self, size: int) -> None:
        """Write after this many of the inherited bytes."""

    def keep(self) -> bool:
        """Have `close` leave the bytes and the journal for a later run. Return False if it is too late."""
