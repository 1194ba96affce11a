"""What a load saves so that it can be undone, and the rule for when it may be.

A backup takes two fingerprints of its target: before the load and after it. They are handed to `on_saved` before the
load commits, so they outlive a crash. To undo the load, the target's present fingerprint is compared with both.

| It equals | Meaning | Action |
|---|---|---|
| `after` | The load committed, and nothing has changed since | Restore |
| `before` | The load never committed, or has been undone already | None |
| neither | Someone else has written | Refuse |
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from brewery.connectors.base import Destination, Folders, Writer
from brewery.errors import OutsideError, Place
from brewery.schema import Schema


class Saved(NamedTuple):
    """What an undo must know of a load. It holds no row and no secret."""

    before: str | None
    """None if the load created its target."""
    after: str
    key: Sequence[str] = ()
    """For a table: the columns that find the load's rows. Without them, the fingerprints cover all rows."""
    is_upsert: bool = False
    kept_bytes: int | None = None
    """For a file that was only added to: its earlier length."""


class Backup(ABC):
    """`name` is unique to one load. A backup that needs files keeps them in `folder`."""

    def __init__(
        self, destination: Destination, folders: Folders, folder: Path, name: str, on_saved: Callable[[Saved], None]
    ) -> None:
        self._destination, self._folders = destination, folders
        self._folder, self._name, self._on_saved = folder, name, on_saved
        self._label = destination.describe()

    @abstractmethod
    def begin(self, schema: Schema, cleanup: ExitStack) -> None:
        """Called before the destination is opened, and again if the job starts over."""

    def write(self, data: memoryview, rows: int) -> None:  # noqa: B027
        """See a batch that the writer takes."""

    @abstractmethod
    def prepare(self, writer: Writer) -> None:
        """Prepare the writer, save what its commit would overwrite, and call `on_saved`."""

    @abstractmethod
    def restore(self, saved: Saved) -> str:
        """Undo the load, whole or not at all, and say what was done. It may be repeated."""

    @abstractmethod
    def discard(self) -> None:
        """Delete whatever has been saved."""

    def _needs_restoring(self, fingerprint: str | None, saved: Saved) -> bool:
        if fingerprint not in (saved.before, saved.after):
            raise OutsideError("it has been changed since the load, so it is left alone", Place(self._label))
        return fingerprint != saved.before
