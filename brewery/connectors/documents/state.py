"""The state of a collection or an index, which has no transactions and no locks.

One small document, the head, is only ever replaced on the condition that nobody else has changed it. It says whose turn
it is, and which of two slots holds the state. A run fills the other slot, and commits by naming that in the head.

An append first lists its documents' ids in a journal. If the head still names a journal when the next turn begins,
those documents are deleted. An upsert needs none, since it is safe to repeat.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from brewery.cancellation import sleep
from brewery.connectors.base import Writer
from brewery.connectors.documents.loading import DocumentWriter
from brewery.connectors.incremental import Feeds, StateStore, UnknownState
from brewery.declarations.secrets import masked
from brewery.errors import BreweryError, OutsideError, Place
from brewery.system import system

LEASE_S = 60.0
"""A run whose head has not changed for this long is taken to be dead."""
_POLL_S = 0.2
_PART_SIZE = 4 << 20


class DocumentState(StateStore):
    def __init__(self, label: str) -> None:
        self.label = label
        self._head: dict[str, Any] = {"slot": 0, "parts": 0, "journal": 0, "holder": None, "beat": ""}
        self._revision: Any = None
        self._lock = threading.Lock()
        self._is_ending = threading.Event()
        self._heart: threading.Thread | None = None

    def take_turn(self) -> None:
        since, has_said = time.monotonic(), False
        while True:
            before = self._revision
            self._read_head()
            since = since if self._revision == before else time.monotonic()
            holder = self._head["holder"]
            if not holder or _has_died(holder) or time.monotonic() - since > LEASE_S:
                if self._try_to_change(holder=[system.process_namespace(), os.getpid()]):
                    break
            elif not has_said:
                logging.getLogger("brewery").warning("Waiting for another run to finish writing %s", masked(self.label))
                has_said = True
            sleep(_POLL_S)
        self._heart = threading.Thread(target=self._beat, name="brewery-turn", daemon=True)
        self._heart.start()
        self._settle_journal()

    def read(self) -> Feeds:
        if not self._heart:
            self._read_head()
        text = "".join(self._part(self._head["slot"], part) for part in range(self._head["parts"]))
        feeds: Feeds = self._decode(text)["feeds"] if text else {}
        return feeds

    def announce(self, writer: Writer) -> None:
        assert isinstance(writer, DocumentWriter)
        writer.is_settled_later = True
        parts = 0
        for rows in writer.appended():
            self._put_part("journal", parts, self._new_ids(rows))
            parts += 1
        self._change(journal=parts)

    def stage(self, feeds: Feeds, writer: Writer) -> None:
        self._fill_slot(feeds)

    def confirm(self, feeds: Feeds) -> None:
        self._end_journal(**self._filled)

    def write(self, feeds: Feeds) -> None:
        self._fill_slot(feeds)
        self._change(**self._filled)

    def close(self) -> None:
        if self._heart:
            with suppress(BreweryError):  # The next run does what this one cannot.
                self._settle_journal()
            self._is_ending.set()
            self._heart.join()
            with suppress(BreweryError):
                self._try_to_change(holder=None)

    @abstractmethod
    def _get(self, name: str) -> tuple[str, Any] | None:
        """A text, and its revision."""

    @abstractmethod
    def _put(self, name: str, text: str, revision: Any) -> Any:
        """Store a text if it still has this revision, or is absent for None. Return the new one, or else None."""

    @abstractmethod
    def _remove(self, name: str) -> None: ...

    @abstractmethod
    def _new_ids(self, rows: Sequence[bytes]) -> str:
        """The ids of these encoded rows, as text, without those that the destination has already."""

    @abstractmethod
    def _delete(self, ids: str) -> None: ...

    def _read_head(self) -> None:
        if found := self._get(self.label):
            self._head, self._revision = self._decode(found[0])["head"], found[1]

    def _try_to_change(self, **changes: Any) -> bool:
        with self._lock:
            head = {**self._head, **changes, "beat": os.urandom(8).hex()}
            text = self._encode({}, head=head)
            revision = self._put(self.label, text, self._revision)
            if revision is None:  # The driver may have repeated a request that had landed.
                found = self._get(self.label)
                revision = found[1] if found and found[0] == text else None
            if revision is not None:
                self._head, self._revision = head, revision
            return revision is not None

    def _change(self, **changes: Any) -> None:
        if not self._try_to_change(**changes):
            raise OutsideError("this run lost its turn to another", Place(self.label), "Run the job again.")

    def _beat(self) -> None:
        while not self._is_ending.wait(LEASE_S / 12):
            with suppress(BreweryError):
                self._try_to_change()

    def _part(self, slot: object, part: int) -> str:
        if not (found := self._get(f"{self.label}${slot}${part}")):
            raise UnknownState("a part of its state is missing", self.label)
        return found[0]

    def _put_part(self, slot: object, part: int, text: str) -> None:
        self._change()  # A run that has lost its turn must not write over the next one's parts.
        old = self._get(name := f"{self.label}${slot}${part}")
        if self._put(name, text, old and old[1]) is None and self._part(slot, part) != text:
            raise self._overtaken()

    def _fill_slot(self, feeds: Feeds) -> None:
        text, slot = self._encode(feeds), 1 - self._head["slot"]
        starts = range(0, len(text), _PART_SIZE)
        for part, start in enumerate(starts):
            self._put_part(slot, part, text[start : start + _PART_SIZE])
        self._filled = {"slot": slot, "parts": len(starts)}

    def _settle_journal(self) -> None:
        for part in range(self._head["journal"]):
            self._change()  # This also fails if a commit has landed whose answer was lost.
            self._delete(self._part("journal", part))
        if self._head["journal"]:
            self._end_journal()

    def _end_journal(self, **changes: Any) -> None:
        parts = self._head["journal"]
        self._change(journal=0, **changes)
        with suppress(BreweryError):  # The next journal would write over them.
            for part in range(parts):
                self._remove(f"{self.label}$journal${part}")


def _has_died(holder: Sequence[Any]) -> bool:
    """On its own host, there is no need to wait for the lease to end."""
    host, pid = holder
    return host is not None and host == system.process_namespace() and not _is_running(pid)


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # This sends no signal.
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
