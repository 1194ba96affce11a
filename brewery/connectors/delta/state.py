"""The state of a Delta table.

The log lets a commit carry one number for each application. Brewery's number names a file in `_brewery_state`, which is
written first, so the state changes exactly when the rows do. Of two commits that start from one number, only one lands.

A `RESTORE` takes back rows, but not that number. So each commit also shows its number in the table's history, which
tells which state goes with the restored rows. The files of the last few states are kept for this.
"""

from __future__ import annotations

import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from typing import Any

from deltalake import DeltaTable

from brewery.cancellation import detached
from brewery.connectors.base import Writer
from brewery.connectors.delta.log import DeltaLog, DeltaSnapshot
from brewery.connectors.delta.writer import APPLICATION, STATE_MARK, DeltaWriter, commit_properties
from brewery.connectors.files.outputs import Output
from brewery.connectors.incremental import STATE_TABLE, Feeds, StateStore, UnknownState
from brewery.errors import JobError, Place
from brewery.storage.existing import Existing
from brewery.storage.local.turns import turn_at

_EXPIRY = "delta.setTransactionRetentionDuration"
KEPT_STATES = 10


class DeltaState(StateStore):
    def __init__(self, log: DeltaLog) -> None:
        self._log, self.label = log, log.label
        self._cleanup = ExitStack()
        self._number: int | None = None
        self._kept: list[int] = []
        """The numbers of the files that are there, the latest first."""

    def take_turn(self) -> None:
        """A bucket has no locks, so there the second of two runs fails."""
        if not self._log.store.remote:
            self._cleanup.enter_context(turn_at(self._log.root, self.label))

    def read(self) -> Feeds:
        snapshot = self._log.snapshot()
        if snapshot and _EXPIRY in snapshot.table.metadata().configuration:
            message = f"the table's property {_EXPIRY} would make it forget what has been loaded"
            raise JobError(message, Place(self.label), "Take that property off the table.")
        self._number = self._number_in(snapshot)
        if not snapshot or self._number is None:
            return {}
        self._kept = [self._number]
        document = self._document(self._number, f"{_name(self._number)} is missing")
        self._kept += document.get("earlier", [])
        with self._log.reporting():
            number = self._number_of_rows(snapshot)
        if number is None:
            return {}
        if number != self._number:
            document = self._document(number, f"it was restored to a version more than {KEPT_STATES - 1} loads ago")
        feeds: Feeds = document["feeds"]
        return feeds

    def has_rows(self) -> bool | None:
        return self._log.has_rows()

    def stage(self, feeds: Feeds, writer: Writer) -> None:
        assert isinstance(writer, DeltaWriter)
        writer.state_number = self._saved(feeds, writer.snapshot)

    def confirm(self, feeds: Feeds) -> None:
        """A load that changed no row has made no commit."""
        if self._number_in(self._log.snapshot()) == self._number:
            self.write(feeds)
        self._forget_old()

    def write(self, feeds: Feeds) -> None:
        if snapshot := self._log.snapshot("append"):
            table, properties = snapshot.table, commit_properties(self._saved(feeds, snapshot))
            with self._log.reporting():
                keys = list(snapshot.layout.partition_by)
                commit = partial(table.create_write_transaction, commit_properties=properties)
                detached(lambda: commit([], "append", table.schema(), keys))
            self._forget_old()

    def close(self) -> None:
        self._cleanup.close()

    def _number_in(self, snapshot: DeltaSnapshot | None) -> int | None:
        with self._log.reporting():
            return snapshot.table.transaction_version(APPLICATION) if snapshot else None

    def _document(self, number: int, why_missing: str) -> dict[str, Any]:
        file = Existing(self._log.store, self._log.path(_name(number)), append=True, label=self.label)
        if not file.version:
            raise UnknownState(why_missing, self.label)
        with file.open() as content:
            return self._decode(content.read())

    def _number_of_rows(self, snapshot: DeltaSnapshot) -> int | None:
        """The number of the last load that no `RESTORE` has taken back."""
        latest = version = snapshot.table.version()
        for commit in snapshot.table.history():
            if commit["version"] > version:
                continue
            if STATE_MARK in commit:
                return int(commit[STATE_MARK])
            if commit.get("operation") == "RESTORE":
                version = self._restored_version(commit.get("operationParameters") or {})
        return self._number if version == latest else self._table_at(version).transaction_version(APPLICATION)

    def _restored_version(self, parameters: dict[str, Any]) -> int:
        if (version := parameters.get("version")) is not None:
            return int(version)
        if time_ms := parameters.get("datetime"):
            return self._table_at(datetime.fromtimestamp(int(time_ms) / 1000, UTC)).version()
        raise UnknownState("it was restored, and its history does not say to which version", self.label)

    def _table_at(self, version: int | datetime) -> DeltaTable:
        table = DeltaTable(self._log.root, storage_options=self._log.options)
        table.load_as_version(version)
        return table

    def _saved(self, feeds: Feeds, snapshot: DeltaSnapshot | None) -> int:
        """Write the file for a commit on this snapshot, and return its number."""
        if self._number_in(snapshot) != self._number:
            raise self._overtaken()
        number = max(time.time_ns(), (self._number or 0) + 1)
        path = self._log.path(_name(number))
        with closing(Output(path, append=True, label=self.label, store=self._log.store)) as output:
            output.write(self._encode(feeds, earlier=self._kept[: KEPT_STATES - 1]).encode())
            output.commit()
        return number

    def _forget_old(self) -> None:
        for number in self._kept[KEPT_STATES - 1 :]:
            self._log.remove(_name(number))


def _name(number: int) -> str:
    return f"{STATE_TABLE}/{number}.json"
