"""Scratch space in a bucket. Brewers write and read each object by a signed URL, and so never get the keys.

obstore would need a client, and a connection, for each such URL. A task reads dozens, so these requests use urllib3.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from brewery.errors import OutsideError, Place
from brewery.piece import File
from brewery.storage.objects.bucket import Bucket, ListedObject
from brewery.storage.objects.settings import BucketSettings
from brewery.storage.objects.store import ObjectStore
from brewery.storage.objects.upload import MAX_REQUEST_BYTES, PART_BYTES
from brewery.storage.requests import REQUESTS_AT_ONCE, in_background
from brewery.storage.scratch.shared import Space
from brewery.storage.scratch.shelves import Shelved

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse, PoolManager

_WRITABLE_S = 600
"""A brewer that comes later than this sends its blocks to the coordinator."""
_CREATE = {"If-None-Match": "*"}
_CREATE_ON_AZURE = _CREATE | {"x-ms-blob-type": "BlockBlob"}
_TAKEN = (409, 412)


class BucketSpace(Space):
    is_bucket = True
    sweeps_s = (0, 3, 30)  # Unlike a folder that is gone, a bucket still takes a write that was under way.

    def __init__(self, settings: BucketSettings, folder: str) -> None:
        self._bucket, self._folder = Bucket(settings), folder.strip("/")
        self._store = _ScratchStore(self._bucket)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the janitor gets this pickle, which holds the keys."""
        return BucketSpace, (self._bucket.settings, self._folder)

    def runs(self) -> Iterable[str]:
        return [folder.rpartition("/")[2] for folder in self._bucket.folders(self._folder)]

    def create(self, run: str) -> None:
        """A bucket needs no folder, but this shows at once whether the keys may write and remove."""
        self._bucket.put(self._key(run, "probe"), memoryview(b""), run, "overwrite")
        self._bucket.remove([self._key(run, "probe")])

    def shelf(self, run: str, number: int) -> _ObjectShelf | None:
        link = self._bucket.link("PUT", self._key(run, number), _WRITABLE_S)
        headers = _CREATE_ON_AZURE if self._bucket.settings.scheme == "az" else _CREATE
        return _ObjectShelf(number, link, headers) if link else None

    def file(self, run: str, shelved: Shelved) -> File:
        return self._store.file_of(ListedObject(self._key(run, shelved.number), shelved.file_bytes, shelved.etag))

    def move(self, run: str, number: int, size: int, path: str) -> bool:
        with suppress(OutsideError):
            self._bucket.copy(self._key(run, number), path.removeprefix(self._bucket.url("")), size)
            return True
        return False

    def discard(self, run: str, numbers: Sequence[int]) -> None:
        self._bucket.remove([self._key(run, number) for number in numbers])

    def remove(self, run: str) -> None:
        self._bucket.remove([entry.key for entry in self._bucket.entries(self._key(run, ""), deep=True)])

    def _key(self, run: str, name: int | str) -> str:
        return f"{self._folder}/{run}/{name}".strip("/")


class _ObjectShelf(NamedTuple):
    number: int
    link: str
    headers: Mapping[str, str]

    def put(self, blocks: Sequence[memoryview]) -> Shelved | None:
        body = b"".join(blocks)
        return self._shelved(_request("PUT", self.link, self.headers, body), len(body))

    def stream(self, blocks: Iterable[memoryview], size: int) -> Shelved | None:
        """Blocks that are not kept cannot be sent again, so a large object gets only one try."""
        if size <= PART_BYTES:
            return self.put(list(blocks))
        if size > MAX_REQUEST_BYTES:
            return None
        headers = {**self.headers, "Content-Length": str(size)}
        return self._shelved(_request("PUT", self.link, headers, blocks, retries=False), size)

    def _shelved(self, answer: BaseHTTPResponse, size: int) -> Shelved | None:
        if answer.status in _TAKEN:
            return None
        if answer.status >= 300 or "ETag" not in answer.headers:
            raise OSError(f"the store answered {answer.status}")
        return Shelved(self.number, 0, size, answer.headers["ETag"].strip('"'))


class _ScratchStore(ObjectStore):
    def signed(self, file: File, valid_s: float) -> File | None:
        link = self.bucket.link("GET", file.path.removeprefix(self.bucket.url("")), valid_s)
        return file._replace(store=_LinkedObject(link)) if link else None


class _LinkedObject(ObjectStore):
    """One object, which can only be fetched. It gives up soon, since the coordinator can then send the bytes."""

    def __init__(self, link: str) -> None:
        self.remote = self
        self._link = link

    def __reduce__(self) -> tuple[Any, ...]:
        return _LinkedObject, (self._link,)

    def fetch(self, file: File, start: int, stop: int) -> Future[memoryview]:
        def get() -> memoryview:
            assert file.version
            try:
                answer = _request("GET", self._link, {"Range": f"bytes={start}-{stop - 1}"})
            except OSError as error:
                raise OutsideError(f"cannot read: {error}", Place(file.path)) from None
            found = answer.status, answer.headers.get("ETag", "").strip('"'), len(answer.data)
            if found != (206, file.version.stamp[0], stop - start):
                raise OutsideError("cannot read the version that was written", Place(file.path))
            return memoryview(answer.data)

        return in_background(get)


def _request(method: str, link: str, headers: Mapping[str, str], body: Any = None, **options: Any) -> BaseHTTPResponse:
    from urllib3.exceptions import HTTPError

    try:
        return _connections(os.getpid()).request(method, link, body=body, headers=headers, redirect=False, **options)
    except HTTPError:  # Its message would hold the link.
        raise OSError("no answer from the store") from None


@cache
def _connections(pid: int) -> PoolManager:
    from urllib3 import PoolManager, Retry, Timeout

    retries = Retry(4, connect=1, backoff_factor=0.1, status_forcelist=(408, 429, 500, 502, 503, 504))
    return PoolManager(maxsize=REQUESTS_AT_ONCE, retries=retries, timeout=Timeout(connect=5, read=30))
