"""The state of a partitioned output, in a hidden file beside its folder.

Before the new files are published, the state gains a journal: their names and sizes, and what the state will be once
they are all there. Whoever finds a journal looks at the folder to tell which state holds.

On a disk, the files appear all at once. In a bucket they appear one by one, so a killed run can leave some. The next
run lists their name as abandoned, and removes them. The name stays listed, because that run may only have been slow. It
then finds itself in the list when it is done, and every later run removes whatever it has left.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from brewery.connectors.base import Writer
from brewery.connectors.files.hidden_state import HiddenFileState
from brewery.connectors.incremental import Feeds, UnknownState
from brewery.connectors.partitions.names import is_hidden
from brewery.connectors.partitions.writer import PartitionWriter
from brewery.errors import OutsideError, Place
from brewery.storage.failures import trying_to
from brewery.storage.folder import Folder
from brewery.storage.objects.store import ObjectStore


class FolderState(HiddenFileState):
    def __init__(self, folder: Folder) -> None:
        super().__init__(folder.store, folder.path, folder.label)
        self._folder = folder
        self._cleanup.callback(folder.close)
        self._has_turn = False
        self._feeds: Feeds = {}
        self._files: set[str] = set()
        self._abandoned: set[str] = set()
        """In a bucket: the names of the files of runs that did not commit. All files of one run have the same name."""
        self._staged: set[str] = set()
        """The name of this run's files."""

    def take_turn(self) -> None:
        super().take_turn()
        self._has_turn = True
        # A run that was killed between two renames has left the folder absent. Beginning a version puts it back.
        with closing(self._folder), trying_to("write", self.label):
            self._folder.begin()

    def read(self) -> Feeds:
        document = self._look()
        self._feeds = dict(document["feeds"])
        if journal := document.get("journal"):
            found = sum(self._holds(name, size) for name, size in journal["files"].items())
            if found and found == len(journal["files"]):
                self._feeds = journal["after"]
                if self._has_turn:  # At once, since those files may be compacted or deleted before the next load.
                    self._save(self._feeds)
            elif self._store.remote:
                self._abandoned |= _names(journal["files"])
            elif found:
                reason = "a run was killed as it committed, and the folder has been changed since"
                raise UnknownState(reason, self.label, [self._feeds, journal["after"]])
        return self._feeds

    def has_rows(self) -> bool:
        return any(posixpath.basename(name) not in self._abandoned for name in self._files)

    def stage(self, feeds: Feeds, writer: Writer) -> None:
        assert isinstance(writer, PartitionWriter)
        self._staged = _names(writer.new_files)
        before = {} if self.is_void(self._feeds) else self._feeds
        self._save(before, journal={"files": writer.new_files, "after": feeds})

    def confirm(self, feeds: Feeds) -> None:
        try:
            self.write(feeds)
        except OutsideError:
            if self._store.version(self._path) == self._own.version:
                raise
            # Another run has settled the journal: for this run if it saw all its files, and otherwise against it.
            self._look()
            if self._staged & self._abandoned:
                message = "another run took over meanwhile, so the files of this one were removed again"
                raise OutsideError(message, Place(self.label), "Run the job again.") from None

    def write(self, feeds: Feeds) -> None:
        self._save(feeds)

    def _save(self, feeds: Feeds, **more: object) -> None:
        """Files are removed only once the state says so, since their run could otherwise still commit."""
        nearest = next(filter(os.path.isdir, (self._target, os.path.dirname(self._target))), None)
        self._put(feeds, os.stat(nearest) if nearest else None, abandoned=sorted(self._abandoned), **more)
        self._remove_abandoned()

    def _look(self) -> dict[str, Any]:
        """Return the state's document, and list the folder after it."""
        document = self._get()
        self._abandoned = set(document.get("abandoned", ()))
        with trying_to("list", self.label):
            self._files = {name for name in self._folder.files() if not is_hidden(name.split("/"))}
        if self._has_turn:
            self._remove_abandoned()
        return document

    def _holds(self, name: str, size: int) -> bool:
        """On a disk, another job may have chosen the same name since."""
        return name in self._files and (bool(self._store.remote) or os.path.getsize(f"{self._target}/{name}") == size)

    def _remove_abandoned(self) -> None:
        if names := {name for name in self._files if posixpath.basename(name) in self._abandoned}:
            assert isinstance(self._store, ObjectStore)
            bucket = self._store.bucket
            bucket.remove([f"{self._target}/{name}".removeprefix(bucket.url("")) for name in sorted(names)])
            self._files -= names


def _names(files: Mapping[str, int]) -> set[str]:
    return set(map(posixpath.basename, files))
