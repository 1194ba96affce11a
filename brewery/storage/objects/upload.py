"""The draft of an object. Readers see nothing of it until its last request, and then all of it.

The first bytes wait in a spool, and a small object goes from there in one request. A larger one becomes a multipart
upload, whose parts leave while the run goes on.

An append must replace only the version that it began with. obstore can put that condition on a single request, but not
on a multipart upload. So an append stays in the spool to the end, for as long as one request can carry it.
"""

from __future__ import annotations

import mmap
import os
import queue
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from brewery.cancellation import check, for_thread, result_of, wait_for
from brewery.errors import OutsideError, Place
from brewery.piece import BATCH_BYTES
from brewery.storage.existing import Existing
from brewery.storage.failures import shared_by_two
from brewery.storage.objects.bucket import Bucket
from brewery.storage.spool import Spool
from brewery.storage.store import Draft

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from obstore import PutMode

MAX_REQUEST_BYTES = 5 * 10**9
PART_BYTES = 16 << 20
_MAX_PARTS = 10_000
_POLL_S = 0.05

_staged: set[tuple[int, str | None, str]] = set()
"""The thread, endpoint and URL of each open draft. One run keeps to one thread."""


class Upload(Draft):
    def __init__(self, bucket: Bucket, key: str, existing: Existing) -> None:
        self._claim = threading.get_ident(), bucket.settings.endpoint, existing.path
        if self._claim in _staged:
            raise shared_by_two(existing.label)
        _staged.add(self._claim)
        self._bucket, self._key, self._existing = bucket, key, existing
        self._mark = os.urandom(16).hex()
        self._spool = Spool()
        self._sender = ThreadPoolExecutor(1, "brewery-upload")
        self._sending: Future[None] | None = None
        self._blocks: queue.Queue[bytes | None] = queue.Queue(2)
        """For a multipart upload. None completes it."""
        self._is_closed = False

    def write(self, data: ReadableBuffer) -> None:
        self._copy_kept_bytes()
        self._add(data)

    def prepare(self) -> None:
        self._copy_kept_bytes()
        if self._sending and self._sending.done():
            self._sending.result()
        if self._existing.is_extended:
            self._existing.require_unchanged()

    def publish(self) -> None:
        if self._sending:
            self._hand_over(None)
            result_of(self._sending)
        else:
            self._put_whole()
        self.is_published = True

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        _staged.remove(self._claim)
        with suppress(queue.Full):
            self._blocks.put_nowait(b"")  # This wakes the sender, which then aborts.
        # A run that was interrupted while it published learns here whether that went through.
        if self._sending:
            with suppress(OutsideError):
                wait_for(self._sending)
            self.is_published = self._sending.done() and self._sending.exception() is None
        self._sender.shutdown(wait=False)
        self._spool.close()

    def _copy_kept_bytes(self) -> None:
        """This waits for the first write, so that a job that is refused at once costs nothing."""
        if self.size < self._existing.kept_bytes:
            old = self._existing.file
            assert old
            self._require_room(old.size)
            with old.store.open(old, 0, self._existing.label) as stream:
                while block := stream.read(BATCH_BYTES):
                    self._add(block)

    def _add(self, data: ReadableBuffer) -> None:
        self.size += memoryview(data).nbytes
        self._require_room(self.size)
        if not self._sending and self.size > (MAX_REQUEST_BYTES if self._existing.is_extended else PART_BYTES):
            self._start_parts()
        if self._sending:
            self._hand_over(bytes(data))
        else:
            self._spool.add([data])

    def _require_room(self, size: int) -> None:
        place = Place(self._existing.label)
        if self._existing.is_extended and self._existing.version and size > MAX_REQUEST_BYTES:
            message = f"cannot append safely: the object would be larger than {MAX_REQUEST_BYTES // 10**9} GB"
            raise OutsideError(message, place, "Write the new rows to an object of their own.")
        if size > (most := _MAX_PARTS * PART_BYTES):
            message = f"cannot write: the object would be larger than {most // 10**9} GB"
            raise OutsideError(message, place, "Compress it, or write several.")

    def _start_parts(self) -> None:
        self._sending = self._sender.submit(
            self._bucket.put_in_parts, self._key, self._handed_over(), self._mark, PART_BYTES
        )
        with open(self._spool.add([]).file.path, "rb") as spooled:
            while block := spooled.read(BATCH_BYTES):
                self._hand_over(block)
        self._spool.close()

    def _hand_over(self, block: bytes | None) -> None:
        """Wait while the sender is behind, and raise if it has failed."""
        assert self._sending
        while not self._sending.done():
            with suppress(queue.Full):
                self._blocks.put(block, timeout=_POLL_S)
                return
            check()
        self._sending.result()

    def _handed_over(self) -> Iterator[bytes]:
        while (block := self._blocks.get()) is not None and not self._is_closed:
            yield block
        if self._is_closed:
            raise OutsideError("the upload was aborted", Place(self._existing.label))

    def _put_whole(self) -> None:
        """The spool is mapped, not read, and its pages are let go as they are sent. So memory stays bounded."""
        with open(self._spool.add([]).file.path, "rb") as spooled:
            mapped = mmap.mmap(spooled.fileno(), 0, access=mmap.ACCESS_READ) if self.size else None
        self._sending = self._sender.submit(for_thread(partial(self._put, memoryview(mapped or b""))))
        wait_for(self._sending, lambda: mapped.madvise(mmap.MADV_DONTNEED) if mapped else None)
        self._sending.result()

    def _put(self, data: memoryview) -> None:
        if not self._bucket.put(self._key, data, self._mark, self._condition()):
            raise self._existing.changed()

    def _condition(self) -> PutMode:
        old = self._existing.version
        if not (self._existing.is_extended and old):
            return "create" if self._existing.is_extended else "overwrite"
        now = self._bucket.find(self._key, "write")
        if not now or now.etag != old.stamp[0]:
            raise self._existing.changed()
        return {"e_tag": f'"{now.etag}"', "version": now.generation} if now.generation else {"e_tag": f'"{now.etag}"'}
