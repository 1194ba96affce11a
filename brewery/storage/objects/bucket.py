"""The requests to one bucket, with their retries. This is the only module that calls obstore.

obstore's threads do not survive a fork, so a client is made by the first request of the process that uses it. Requests
run in a pool of threads, which lets several overlap, and lets a cancel end a wait for one.
"""

from __future__ import annotations

import os
import random
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from brewery.cancellation import result_of, sleep
from brewery.errors import BreweryError, OutsideError
from brewery.storage.objects.failures import RequestFailure, changed
from brewery.storage.objects.settings import BucketSettings
from brewery.storage.requests import in_background

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode
    from obstore.store import AzureStore, GCSStore, S3Store

    Client = S3Store | GCSStore | AzureStore

T = TypeVar("T")

PATIENCE_S = 60.0
"""How long a request is tried again while the store is busy or connections break."""
FIRST_CONTACT_S = 1.0
"""The same, while a store that has never answered cannot be reached. Its address is most likely wrong."""
_PARTS_AT_ONCE = 4
_SILENCE_S = 30
_UPLOAD_UNIT_BYTES, _UPLOAD_UNIT_S = 64 << 20, 600
"""An upload is silent until it ends, so it gets this much time for each such amount."""
_MARK = "brewery"
"""The name of the metadata by which a writer knows its own object."""


class ListedObject(NamedTuple):
    key: str
    size: int
    etag: str
    """Without quotes, which some listings have and others lack."""
    generation: str | None = None
    """Google's store wants this for a conditional write."""
    modified_s: float = 0


class Bucket:
    def __init__(self, settings: BucketSettings) -> None:
        self.settings = settings
        self._has_answered = False
        self._clients: dict[tuple[bool, int | None], Client] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Whoever loads this pickle logs in with its own credentials."""
        return _shared_bucket, (self.settings.without_secrets(), False)

    def reduce_for_this_host(self) -> tuple[Any, ...]:
        return _shared_bucket, (self.settings, self._has_answered)

    def url(self, key: str) -> str:
        return f"{self.settings.url}/{key}"

    def find(self, key: str, action: str = "read") -> ListedObject | None:
        """Return None if the bucket has no such object."""

        def look(client: Client) -> ListedObject | None:
            try:
                return _entry(client.head(key))
            except Exception as error:
                if RequestFailure(error).may_pass:
                    raise
            # The answer to HEAD has no body, so it takes a GET to tell a missing object from a missing bucket.
            return _entry(client.get(key).meta)

        return result_of(self._start(action, key, look, if_missing=lambda: None))

    def entries(self, folder: str, *, deep: bool) -> list[ListedObject]:
        """Return the objects in a folder, and with `deep` those in all folders below it."""

        def listing(client: Client) -> list[ListedObject]:
            prefix = folder or None
            found = (
                client.list(prefix, chunk_size=1000).collect()
                if deep
                else client.list_with_delimiter(prefix)["objects"]
            )
            return list(map(_entry, found))

        return result_of(self._start("list", folder, listing))

    def folders(self, folder: str) -> Sequence[str]:
        listing = self._start("list", folder, lambda client: client.list_with_delimiter(folder or None))
        return result_of(listing)["common_prefixes"]

    def remove(self, keys: Sequence[str]) -> None:
        """Remove objects. One that is gone already is no error."""
        size = 1000 if self.settings.scheme == "s3" else 1  # The others would give up on a batch at a missing object.
        batches = (list(keys[at : at + size]) for at in range(0, len(keys), size))
        for request in [self._start("delete", each[0], methodcaller("delete", each), lambda: None) for each in batches]:
            result_of(request)

    def has_folder(self, folder: str) -> bool:
        return result_of(self._start("list", folder, lambda client: any(client.list(folder, chunk_size=1))))

    def fetch(self, entry: ListedObject, start: int, stop: int) -> Future[memoryview]:
        """Start to get a range of just this version."""

        def get(client: Client) -> memoryview:
            answer = client.get(self._path(entry.key), options={"range": (start, stop), "if_match": f'"{entry.etag}"'})
            if _entry(answer.meta)[1:3] != entry[1:3]:  # Not every store honours the condition.
                raise changed(self.url(entry.key), is_gone=False)
            return memoryview(answer.bytes())

        def gone() -> memoryview:
            raise changed(self.url(entry.key), is_gone=True)

        return self._start("read", entry.key, get, if_missing=gone)

    def put(self, key: str, data: memoryview, mark: str, mode: PutMode) -> bool:
        """Write an object in one request, in this thread. Return False if the condition in `mode` does not hold."""

        def put(client: Client) -> None:
            client.put(key, data, attributes={_MARK: mark}, mode=mode, use_multipart=False)

        try:
            self._persist(put, upload_units=1 + data.nbytes // _UPLOAD_UNIT_BYTES)
        except RequestFailure as failure:
            if self._bears(key, mark):
                return True
            if failure.is_conflict or (failure.is_missing and mode != "overwrite"):
                return False
            raise self._not_written(failure, key) from None
        return True

    def put_in_parts(self, key: str, blocks: Iterable[bytes], mark: str, part_bytes: int) -> None:
        """Write an object as its blocks come, in this thread. If taking a block raises, the upload is aborted."""
        client = self._client(retries=True, upload_units=1)
        try:
            client.put(key, blocks, attributes={_MARK: mark}, chunk_size=part_bytes, max_concurrency=_PARTS_AT_ONCE)
        except BreweryError:
            raise
        except Exception as error:
            if not self._bears(key, mark):
                raise self._not_written(RequestFailure(error), key) from None

    def copy(self, source: str, key: str, size: int) -> None:
        """Have the store copy one of its objects, and wait for that in this thread."""
        try:
            self._persist(lambda client: client.copy(source, key), upload_units=1 + size // _UPLOAD_UNIT_BYTES)
        except RequestFailure as failure:
            raise self._explained(failure, "write", key) from None

    def signed(self, key: str, valid_s: float) -> Bucket | None:
        """Return a bucket that holds no key and can read just this object, or None if this login cannot sign."""
        if self.settings.is_anonymous:
            return self
        link = self.link("GET", key, valid_s)
        return _SignedObject(self.settings.without_secrets(), link) if link else None

    def link(self, method: Literal["GET", "PUT"], key: str, valid_s: float) -> str | None:
        """Return a signed URL for one kind of request, or None if this login cannot sign."""
        import obstore

        if not self.settings.is_anonymous:
            with suppress(Exception):
                return obstore.sign(self._client(), method, key, timedelta(seconds=valid_s))
        return None

    def _bears(self, key: str, mark: str) -> bool:
        """A write whose answer was lost may have succeeded, and its retry then fails."""
        with suppress(Exception):
            return self._client(retries=True).get(key, options={"head": True}).attributes.get(_MARK) == mark
        return False

    def _not_written(self, failure: RequestFailure, key: str) -> OutsideError:
        error = self._explained(failure, "write", key)
        if failure.may_pass and failure.status is None:
            error.hint = "The store may have taken the whole object all the same. Look before you append again."
        return error

    def _start(
        self, action: str, key: str, request: Callable[[Client], T], if_missing: Callable[[], T] | None = None
    ) -> Future[T]:
        def perform() -> T:
            try:
                return self._persist(request)
            except RequestFailure as failure:
                if failure.is_missing and if_missing:
                    return if_missing()
                if failure.is_conflict:
                    raise changed(self.url(key), is_gone=False) from None
                raise self._explained(failure, action, key) from None

        return in_background(perform)

    def _persist(self, request: Callable[[Client], T], upload_units: int | None = None) -> T:
        """Try a request until it works, or raise `RequestFailure`.

        obstore's own retries cannot tell a wrong address from a busy store, so the first try goes without them. Later
        ones use them, because they carry on from the page of a listing or the byte of a body at which it broke.
        """
        started, pause_s, retries = time.monotonic(), 0.05, False
        while True:
            client = self._client(retries=retries, upload_units=upload_units)
            try:
                result = request(client)
            except BreweryError:
                raise
            except Exception as error:
                failure = RequestFailure(error)
            else:
                self._has_answered = True
                return result
            retries = self._has_answered = self._has_answered or not failure.is_unreachable
            if not failure.may_pass or time.monotonic() - started > (
                self._patience_s() if retries else FIRST_CONTACT_S
            ):
                raise failure
            sleep(random.uniform(pause_s / 2, pause_s))
            pause_s = min(2 * pause_s, 5)

    def _explained(self, failure: RequestFailure, action: str, key: str) -> OutsideError:
        return failure.explained(action, self.url(key), self.settings.endpoint)

    def _client(self, *, retries: bool = False, upload_units: int | None = None) -> Client:
        if (retries, upload_units) not in self._clients:
            limits = {"timeout": upload_units * _UPLOAD_UNIT_S} if upload_units else {"read_timeout": _SILENCE_S}
            seconds = {"timeout": 3600, "connect_timeout": 5} | limits
            options: dict[str, Any] = {name: timedelta(seconds=value) for name, value in seconds.items()}
            retry = {"max_retries": 30 * retries, "retry_timeout": timedelta(seconds=self._patience_s())}
            try:
                self._clients[retries, upload_units] = self._connect(options, retry)
            except ImportError:
                hint = "Run: pip install 'brewery-etl[objects]'"
                raise OutsideError(f"{self.settings.scheme}:// needs the package obstore", hint=hint) from None
            except Exception as error:
                raise self._explained(RequestFailure(error), "connect", "") from None
        return self._clients[retries, upload_units]

    def _connect(self, client_options: Any, retry_config: Any) -> Any:
        from obstore import store

        scheme, name, _ = self.settings
        options: dict[str, Any] = dict(self.settings.options)
        if (self.settings.endpoint or "").startswith("http://"):
            client_options["allow_http"] = True
        # obstore also reads AWS's variables, two of which would override or spoil these options.
        if scheme == "s3" and "endpoint" in options and "AWS_ENDPOINT_URL_S3" in os.environ:
            options["aws_endpoint_url_s3"] = options["endpoint"]
        if "access_key_id" in options and "session_token" not in options and "AWS_SESSION_TOKEN" in os.environ:
            keys = {key: options[key] for key in ("access_key_id", "secret_access_key") if key in options}
            options["credential_provider"] = lambda: keys | {"expires_at": None}
        kind = {"s3": store.S3Store, "gs": store.GCSStore, "az": store.AzureStore}[scheme]
        return kind(name, client_options=client_options, retry_config=retry_config, **options)

    def _path(self, key: str) -> str:
        return key

    def _patience_s(self) -> float:
        return PATIENCE_S


class _SignedObject(Bucket):
    """One object behind a signed URL. It gives up soon, since the coordinator can then send the bytes."""

    def __init__(self, settings: BucketSettings, link: str) -> None:
        super().__init__(settings)
        self._link = link

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_signed_object, (self.settings, self._link)

    def _connect(self, client_options: Any, retry_config: Any) -> Any:
        from obstore.store import HTTPStore

        client_options["allow_http"] = self._link.startswith("http://")
        return HTTPStore(self._link, client_options=client_options, retry_config=retry_config)

    def _path(self, key: str) -> str:
        return ""

    def _patience_s(self) -> float:
        return PATIENCE_S / 6


# Each task brings its own pickle of the bucket. These two let a brewer keep its connections from one to the next.


@lru_cache(16)
def _shared_bucket(settings: BucketSettings, has_answered: bool) -> Bucket:
    bucket = Bucket(settings)
    bucket._has_answered = has_answered
    return bucket


@lru_cache(16)
def _shared_signed_object(settings: BucketSettings, link: str) -> Bucket:
    return _SignedObject(settings, link)


def _entry(meta: ObjectMeta) -> ListedObject:
    return ListedObject(
        meta["path"], meta["size"], (meta["e_tag"] or "").strip('"'), meta["version"], meta["last_modified"].timestamp()
    )
