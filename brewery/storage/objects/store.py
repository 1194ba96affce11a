"""The store for a bucket. Its paths are whole URLs, such as `s3://sales/2024/may.csv`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from brewery.errors import JobError, Place
from brewery.piece import Extent, Fetch, File
from brewery.storage.compression import codec_for
from brewery.storage.inputs import Input
from brewery.storage.objects.bucket import Bucket, ListedObject
from brewery.storage.objects.reading import SMALL_BYTES, ObjectStream, Windows
from brewery.storage.store import Draft, Location, Store, Version

if TYPE_CHECKING:
    from brewery.storage.existing import Existing


class ObjectStore(Store):
    """A bucket as a `Remote` store. Each read names the listed version, and fails once the object has another."""

    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        self.remote = self
        self._windows = Windows(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return ObjectStore, (self.bucket,)

    def list(self, location: Location) -> Sequence[Input]:
        from brewery.storage.objects.patterns import matches

        entries = list(matches(self.bucket, _key(location.path)))
        files = list(map(self.file_of, entries))
        self._windows.expect(files)
        found = [_PinnedInput(file, file.path, codec_for(file.path)) for file in files]
        for each, entry in zip(found, entries, strict=True):
            each.modified_s = entry.modified_s
            each.pattern = None if each.label == location.path else location.table
        return found

    def version(self, path: str) -> Version | None:
        entry = self.bucket.find(_key(path))
        return self.file_of(entry).version if entry else None

    def read_ranges(self, file: File, ranges: Iterable[tuple[int, memoryview]]) -> None:
        wanted = [(start, view) for start, view in ranges if view]
        if len(wanted) == 1 and len(view := wanted[0][1]) <= SMALL_BYTES:
            view[:] = self._windows.read(file, wanted[0][0], len(view))
            return
        fetch = Fetch([Extent(file, start, len(view)) for start, view in wanted])
        for (_, view), data in zip(wanted, fetch.parts(), strict=True):
            assert not isinstance(data, Extent)
            view[:] = data

    def open(self, file: File, start_byte: int, label: str) -> ObjectStream:
        return ObjectStream(self, file, start_byte)

    def inspect(self, path: str, label: str) -> tuple[File | None, Version | None]:
        if path.endswith("/"):
            raise JobError("this is a folder", Place(label), "Name an object in it.")
        entry = self.bucket.find(_key(path), "write")
        file = self.file_of(entry) if entry else File(self, path, 0)
        return file, file.version

    def stage(self, existing: Existing, *, atomic: bool) -> Draft:
        """An object cannot grow in place, so every write is atomic."""
        from brewery.storage.objects.upload import Upload

        return Upload(self.bucket, _key(existing.path), existing)

    def fetch(self, file: File, start: int, stop: int) -> Future[memoryview]:
        if start == stop:
            nothing = Future[memoryview]()
            nothing.set_result(memoryview(b""))
            return nothing
        assert file.version
        return self.bucket.fetch(ListedObject(_key(file.path), file.size, str(file.version.stamp[0])), start, stop)

    def signed(self, file: File, valid_s: float) -> File | None:
        bucket = self.bucket.signed(_key(file.path), valid_s)
        return file._replace(store=ObjectStore(bucket)) if bucket else None

    def file_of(self, entry: ListedObject) -> File:
        url = self.bucket.url(entry.key)
        return File(self, url, entry.size, Version((self.bucket.settings.endpoint, url), (entry.etag, entry.size)))


class _PinnedInput(Input):
    def verify(self) -> None:
        """All that was read is of one version, so there is no need to ask again."""


def _key(url: str) -> str:
    return url.split("/", 3)[3]
