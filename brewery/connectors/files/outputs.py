"""A file being written, which its readers see whole or not at all. Nothing here knows a format or a kind of store."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from brewery.connectors.files.paths import Base, resolve
from brewery.errors import PipeClosed, Place
from brewery.storage.existing import Existing
from brewery.storage.failures import cannot, trying_to
from brewery.storage.local.store import LOCAL
from brewery.storage.store import Store

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from brewery.connectors.base import Folders, Load


def output_for(load: Load, folders: Folders, base: Base) -> Output:
    store, path, label = _target(load, folders, base)
    return Output(path, append=load.mode == "append", atomic=load.atomic, label=label, store=store)


def probe_output(load: Load, folders: Folders, base: Base) -> Existing:
    """Raise what `output_for` would, as far as looking can tell, and return what is there now."""
    store, path, label = _target(load, folders, base)
    return Existing(store, path, append=load.mode == "append", label=label)


class Output:
    """Writes to `path` through a draft of its store. If another run is writing there, it waits its turn."""

    def __init__(
        self, path: str | os.PathLike[str], *, append: bool, atomic: bool = True, label: str, store: Store = LOCAL
    ) -> None:
        self.label = label
        self.existing = Existing(store, os.fspath(path), append=append, label=label)
        self.compress = self.existing.codec.compress if self.existing.codec else None
        """What the file's name asks for. Callers apply it to all that they write, best in a brewer."""
        with trying_to("write", label):
            self.draft = store.stage(self.existing, atomic=atomic)

    @property
    def has_begun(self) -> bool:
        """Whether it holds new bytes, from this run or from one that it carries on."""
        return self.draft.size > self.existing.kept_bytes

    def write(self, data: ReadableBuffer) -> None:
        try:
            self.draft.write(data)
        except BrokenPipeError:
            raise PipeClosed("the program reading it has stopped", Place(self.label)) from None
        except OSError as error:
            raise cannot("write", error, self.label) from None

    def prepare(self) -> None:
        """Do all that can fail before publishing."""
        if self.compress and not self.draft.size and not self.existing.kept_bytes:
            self.write(self.compress(b""))  # A file of no bytes is not a valid archive.
        with trying_to("write", self.label):
            self.draft.prepare()

    def commit(self) -> None:
        self.prepare()
        with trying_to("publish", self.label):
            self.draft.publish()

    def close(self) -> None:
        """Release everything, and take back what was not committed, where that can be done."""
        self.draft.close()

    def left_behind(self) -> str | None:
        """After a failure, say what readers can see of this run. That is known only once it is closed, so it closes."""
        self.close()
        if self.draft.is_published:
            return f"{self.label} was written in full"
        if not self.draft.is_exposed:
            return None
        if not self.existing.file:
            return f"part of the output had already gone to {self.label}"
        return f"part of the output was appended to {self.label}, after its first {self.existing.kept_bytes:,} bytes"


def _target(load: Load, folders: Folders, base: Base) -> tuple[Store, str, str]:
    if load.table == "-":
        return LOCAL, "/dev/stdout", "standard output"
    store, location = resolve(load.table, folders, base)
    return store, location.path, location.label_of(location.path)
