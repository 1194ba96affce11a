"""Loading a store that has no transactions, as nearly all or nothing as it allows.

A `replace` fills a staging copy, which takes the old one's place in one step. Other modes keep the encoded rows on
disk until the job has made them all, so only the store itself can fail them part of the way. An `append` then
deletes what it wrote. Whatever stays is accounted for row by row.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from brewery.cancellation import for_thread, wait_for
from brewery.connectors.base import Load, ParsedAs, Writer
from brewery.errors import BreweryError, OutsideError
from brewery.ops.emit import Encoder
from brewery.piece import Extent, packed, read
from brewery.storage.spool import Spool

REQUEST_ROWS = 10_000
REQUEST_BYTES = 8 << 20
STAGING_MARK = "_brewery_"
"""It has no hyphen, or the copy of `logs` would match Elasticsearch's own template for `logs-*-*`."""
_SHOWN_SPANS = 20


class BulkOutcome(NamedTuple):
    """What became of one request. Rows are named by their positions in it."""

    written: Sequence[int] = ()
    in_doubt: Sequence[int] = ()
    """Sent, but the answer was lost."""
    error: BreweryError | None = None


class DocumentTarget(ABC):
    """An index or a collection that is being loaded. Its rows are the byte strings that `split` makes."""

    label: str
    encoder: Encoder
    notes: list[str]
    parses: Mapping[str, ParsedAs] = {}
    lanes = 1
    """How many requests may be under way at once."""
    was_created = False
    """Readers can see a new index or collection, whether or not it holds rows."""

    @abstractmethod
    def has_documents(self) -> bool: ...

    @abstractmethod
    def begin(self) -> None:
        """Make what the rows will go into. This is the first change to the store."""

    @abstractmethod
    def split(self, data: bytes) -> list[bytes]:
        """Cut what the encoder made into rows."""

    @abstractmethod
    def send(self, rows: Sequence[bytes], first: int) -> BulkOutcome:
        """Write rows, of which the first has this number in the output. Runs in a thread."""

    @abstractmethod
    def take_back(self, rows: Sequence[bytes]) -> BulkOutcome:
        """Delete rows that were appended. Those that are gone count as `written`."""

    @abstractmethod
    def finish(self, rows: int) -> None:
        """All rows are sent: check the staging copy, and make it ready for readers."""

    @abstractmethod
    def swap(self) -> None:
        """Put the staging copy in the old one's place."""

    @abstractmethod
    def close(self) -> None:
        """Drop a staging copy that was not swapped in, and disconnect."""


class DocumentWriter(Writer):
    is_settled_later = False
    """Whether the destination's state has taken on the rows that a failure leaves."""

    def __init__(self, target: DocumentTarget, load: Load) -> None:
        self.encoder = target.encoder
        self.notes = target.notes
        self.parses = target.parses
        self._target = target
        self._mode = load.mode
        self._spool = Spool() if load.atomic and load.mode != "replace" else None
        self._batches: list[Extent] = []
        self._threads = ThreadPoolExecutor(target.lanes)
        self._pending: deque[tuple[int, Future[BulkOutcome]]] = deque()
        self._has_begun = False
        self._swap_note: str | None = None
        self._sent = 0
        self._written = _Rows()
        self._in_doubt = _Rows()

    def write(self, data: memoryview, rows: int) -> None:
        if self._spool:
            self._batches.append(self._spool.add([data]))
        else:
            self._send([bytes(data)])

    def replaces_rows(self) -> bool:
        return self._mode == "replace" and self._target.has_documents()

    def appended(self) -> Iterator[list[bytes]]:
        """Before `prepare`: the rows that an atomic append is about to send."""
        return self._requests(self._spooled() if self._mode == "append" else ())

    def prepare(self) -> None:
        try:
            self._send(self._spooled())
            self._settle(0)
            self._target.finish(self._sent)
        except BaseException:
            self._drain()
            if self._spool and self._mode == "append" and self._written:
                self._take_back()
            raise

    def commit(self) -> None:
        if self._mode == "replace":
            label = self._target.label
            self._swap_note = f"{label} holds either all of its old rows or all of the new ones."
            self._target.swap()
            self._swap_note = f"{label} was replaced, and now holds {self._sent:,} rows."

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        if self._spool:
            self._spool.close()
        self._target.close()

    def left_behind(self) -> str | None:
        label = self._target.label
        if self._mode == "replace":
            return self._swap_note
        self._drain()
        if self.is_settled_later:
            return f"Running again is safe: it leaves each row in {label} once."
        facts = [f"{label} was created."] if self._target.was_created else []
        if self._written:
            facts.append(f"Written to {label}: {self._written}.")
        if self._in_doubt:
            facts.append(f"Sent to {label} with no answer, so perhaps written: {self._in_doubt}.")
        if self._written or self._in_doubt:
            facts.append("Running again is safe." if self._mode == "upsert" else "Running again adds them again.")
        return " ".join(facts) or None

    def _send(self, batches: Iterable[bytes]) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._target.begin()
        for rows in self._requests(batches):
            self._settle(self._target.lanes - 1)
            first = self._sent + 1
            self._pending.append((first, self._threads.submit(for_thread(partial(self._request, rows, first)))))
            self._sent += len(rows)

    def _request(self, rows: list[bytes], first: int) -> BulkOutcome:
        try:
            return self._target.send(rows, first)
        except KeyboardInterrupt:  # The run was cancelled between two attempts.
            return BulkOutcome(in_doubt=range(len(rows)), error=OutsideError("the load was cancelled"))

    def _requests(self, batches: Iterable[bytes]) -> Iterator[list[bytes]]:
        for data in batches:
            yield from packed(self._target.split(data), len, REQUEST_BYTES, REQUEST_ROWS)

    def _spooled(self) -> Iterator[bytes]:
        return (bytes(read([extent])) for extent in self._batches)

    def _settle(self, allowed: int) -> None:
        """Wait until no more than so many requests are under way."""
        while len(self._pending) > allowed:
            first, future = self._pending[0]
            wait_for(future)  # An interrupt here leaves the request pending, to be accounted for later.
            self._pending.popleft()
            outcome = future.result()
            self._written.add(first, outcome.written)
            self._in_doubt.add(first, outcome.in_doubt)
            if outcome.error:
                raise outcome.error

    def _drain(self) -> None:
        while self._pending:
            with suppress(BreweryError):  # The run has failed already, and its first error says why.
                self._settle(0)

    def _take_back(self) -> None:
        first = 1
        for rows in self._requests(self._spooled()):
            if first > self._sent:
                return
            if positions := self._written.among(first):
                outcome = self._target.take_back([rows[position] for position in positions])
                self._written.remove(first, [positions[index] for index in outcome.written])
                if outcome.error:
                    return
            first += len(rows)


def staging_name(name: str) -> str:
    import secrets

    return f"{name}{STAGING_MARK}{secrets.token_hex(6)}"


def is_staging(candidate: str, name: str | None = None) -> bool:
    """Whether it names a staging copy of `name`, or else of any. Stores may still hold some named with hyphens."""
    return bool(re.fullmatch((re.escape(name) if name else ".+") + "[-_]brewery[-_][0-9a-f]{12}", candidate))


class _Rows:
    """Numbers of rows, as their positions in each request. A request that went well costs one `range`."""

    def __init__(self) -> None:
        self._by_first: dict[int, Sequence[int]] = {}

    def __bool__(self) -> bool:
        return any(self._by_first.values())

    def add(self, first: int, positions: Sequence[int]) -> None:
        self._by_first[first] = positions

    def among(self, first: int) -> Sequence[int]:
        return self._by_first.get(first, ())

    def remove(self, first: int, positions: Iterable[int]) -> None:
        self._by_first[first] = sorted(set(self._by_first[first]).difference(positions))

    def __str__(self) -> str:
        spans: list[list[int]] = []
        for first, positions in self._by_first.items():
            for position in positions:
                if spans and spans[-1][1] == first + position - 1:
                    spans[-1][1] += 1
                else:
                    spans.append([first + position] * 2)
        count = sum(map(len, self._by_first.values()))
        shown = [str(low) if low == high else f"{low} to {high}" for low, high in spans[:_SHOWN_SPANS]]
        if len(spans) > _SHOWN_SPANS:
            shown.append(f"and others up to {spans[-1][1]}")
        return f"{count:,} {'row' if count == 1 else 'rows'} of the output ({', '.join(shown)})"
