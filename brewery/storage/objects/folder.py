"""An output folder in a bucket, which cannot change several objects at once.

The new files wait until the run has succeeded. They are then uploaded, or copied from the workspace, under new names.
Only after the last are the obsolete ones removed. So a reader may see old and new rows together, but never lacks both.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from brewery.cancellation import detached, for_thread, result_of
from brewery.errors import BreweryError, OutsideError, Place
from brewery.piece import read, read_each
from brewery.storage.folder import FindObsolete, Folder, NewFile
from brewery.storage.objects.store import ObjectStore
from brewery.storage.objects.upload import PART_BYTES

_UPLOADS_AT_ONCE = 8


class ObjectFolder(Folder):
    def __init__(self, store: ObjectStore, path: str, label: str) -> None:
        self.store, self.path, self.label = store, path.removesuffix("/"), label
        self._bucket = store.bucket
        self._prefix = f"{self.path}/".split("/", 3)[3]
        self.name_mark = f"-{os.urandom(8).hex()}"
        self.workspace = f"{self.path}/_brewery"
        self._uploader = ThreadPoolExecutor(_UPLOADS_AT_ONCE, "brewery-upload")
        self._staged: dict[str, NewFile] = {}
        self._sent: list[str] = []
        """The keys of the new objects that may be in the bucket."""
        self._obsolete: list[str] = []
        self._is_whole = self._is_closed = False

    def files(self) -> Sequence[str]:
        """Empty objects are left out, since consoles mark folders with them."""
        entries = self._bucket.entries(self._prefix.removesuffix("/"), deep=True)
        return sorted(entry.key.removeprefix(self._prefix) for entry in entries if entry.size)

    def begin(self) -> None:
        """A bucket has no locks."""

    def add(self, name: str, file: NewFile) -> None:
        self._staged[self._prefix + name] = file

    def prepare(self, old: Sequence[str], find_obsolete: FindObsolete) -> None:
        self._old, self._find_obsolete, obsolete = set(old), find_obsolete, find_obsolete(old)
        self._obsolete = [self._prefix + name for name in old if name in obsolete]

    def publish(self) -> None:
        small = {key: content for key, content in self._staged.items() if content.size <= PART_BYTES}
        for upload in [self._start_upload(key) for key in small]:
            result_of(upload)
        for key in (key for key in self._staged if key not in small):  # Each sends several parts at once.
            result_of(self._start_upload(key))
        self._require_no_rival()
        self._is_whole = True
        self._bucket.remove(self._obsolete)
        self._obsolete = []

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        with suppress(BreweryError):
            detached(partial(self._uploader.shutdown, cancel_futures=True))
            if not self._is_whole:
                self._bucket.remove(self._sent)
                self._sent = []

    def left_behind(self) -> str | None:
        if self._is_whole and self._obsolete:
            return f"{self.label} has all the new files, but may still have old ones too; run the job again"
        if self._is_whole:
            return f"{self.label} was written in full"
        return (
            f"{self.label} may have some new files; remove those with {self.name_mark} in their names"
            if self._sent
            else None
        )

    def _require_no_rival(self) -> None:
        """Each run looks only after its uploads. So of two that replace the same rows, at least one sees the other."""
        others = [name for name in self.files() if name not in self._old and self._prefix + name not in self._staged]
        if not set(others).isdisjoint(self._find_obsolete(others)):
            message = "another program changed the folder during the run, so nothing was written"
            raise OutsideError(message, Place(self.label), "Run the job again.")

    def _start_upload(self, key: str) -> Future[None]:
        return self._uploader.submit(for_thread(partial(self._put, key, self._staged[key])))

    def _put(self, key: str, content: NewFile) -> None:
        self._sent.append(key)
        if content.move_to(self._bucket.url(key)):
            return
        if content.size <= PART_BYTES:
            self._bucket.put(key, memoryview(read(content.parts)), self.name_mark, "overwrite")
        else:
            self._bucket.put_in_parts(key, self._blocks(content), self.name_mark, PART_BYTES)

    def _blocks(self, content: NewFile) -> Iterator[bytes]:
        for block in read_each(content.parts):
            if self._is_closed:
                raise OutsideError("the upload was aborted", Place(self.label))
            yield bytes(block)
