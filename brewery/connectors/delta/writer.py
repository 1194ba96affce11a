"""Loads a table in one commit.

An append or an upsert commits on top of whatever other writers have committed meanwhile, as long as the table's columns
are the same. A replace commits on the snapshot that it began with, so it fails rather than drop rows it has never seen.
"""

from __future__ import annotations

import json
import time
from abc import abstractmethod
from functools import partial
from typing import TYPE_CHECKING

from deltalake import CommitProperties, Transaction
from deltalake import Schema as DeltaSchema
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, create_table_with_add_actions

from brewery.cancellation import detached
from brewery.connectors.base import BlockWriter, Brewers, Writer
from brewery.connectors.delta.encoder import DataEncoder, Loading
from brewery.connectors.delta.files import DataFiles
from brewery.connectors.delta.loading import design, notes_of, plan_load
from brewery.connectors.delta.log import DeltaLog, DeltaSnapshot
from brewery.connectors.parquet.encoder import Compression
from brewery.connectors.sql.targets import NUMBERS, TIMES
from brewery.connectors.sql.typed import parquet_encoder
from brewery.errors import OutsideError, Place
from brewery.piece import Part
from brewery.schema import STR, UTC_DATETIME, Column, Schema

if TYPE_CHECKING:
    from brewery.connectors.delta.declarations import DeltaLoad

APPLICATION = "brewery"
STATE_MARK = "brewery.state"


def commit_properties(state_number: int | None, *, creates: bool = False) -> CommitProperties:
    """A commit that creates the table must not be tried again as a later version."""
    retries = 0 if creates else None
    if state_number is None:
        return CommitProperties(max_commit_retries=retries)
    marks = [Transaction(APPLICATION, state_number)]
    return CommitProperties({STATE_MARK: str(state_number)}, max_commit_retries=retries, app_transactions=marks)


class DeltaWriter(Writer):
    state_number: int | None = None
    """For an incremental load, what the commit records; see `state`."""

    def __init__(
        self, log: DeltaLog, load: DeltaLoad, schema: Schema, snapshot: DeltaSnapshot | None, loading: Loading
    ) -> None:
        self._log, self._load, self._schema, self._loading = log, load, schema, loading
        self.snapshot = snapshot
        self._left: str | None = None
        """Set once the commit may have landed."""
        self.notes = list(notes_of(self._loading))
        self.parses = {
            fit.name: "number" if fit.target.holds in NUMBERS else "time"
            for fit in self._loading.fits
            if fit.type == STR and fit.target.holds in NUMBERS + TIMES
        }

    def replaces_rows(self) -> bool:
        return self._load.mode == "replace" and bool(self._log.has_rows())

    def prepare(self) -> None:
        if self._load.mode != "replace":
            self.snapshot = self._log.snapshot(self._load.mode)
            layout = self.snapshot and self.snapshot.layout
            with self._log.reporting():
                if plan_load(self._log.label, self._load, self._schema, layout) != self._loading:
                    raise self._conflict()

    def commit(self) -> None:
        label = self._log.label
        self._left = f"{label}: the commit was not confirmed, so it holds either all of this load or none."
        with self._log.reporting():
            try:
                self._publish()
            except KeyboardInterrupt:
                if self._is_untouched():
                    self._left = None
                raise
            except Exception as error:
                if not isinstance(error, CommitFailedError) and "already exists" not in str(error):
                    raise
                if not self._has_landed():
                    self._left = None
                    raise self._conflict() from None
        self._left = f"{label}: all rows were loaded."

    def left_behind(self) -> str | None:
        return self._left

    @property
    def _properties(self) -> CommitProperties:
        return commit_properties(self.state_number, creates=not self.snapshot)

    @abstractmethod
    def _publish(self) -> None: ...

    def _is_untouched(self) -> bool:
        """After a cancel: whether the commit is known not to have landed, and never to land."""
        return False

    def _has_landed(self) -> bool:
        """If the store's answer to a commit is lost, deltalake takes that commit for another writer's."""
        return False

    def _create(self, actions: list[AddAction]) -> None:
        period = dict.fromkeys(self._loading.period, Column(UTC_DATETIME))
        create = partial(
            create_table_with_add_actions,
            self._log.root,
            DeltaSchema.from_json(json.dumps(design({**self._schema, **period}))),
            actions,
            partition_by=list(self._loading.partition_by),
            storage_options=self._log.options,
            commit_properties=self._properties,
        )
        detached(create)

    def _conflict(self) -> OutsideError:
        message = "another writer changed the table during the run, so nothing was loaded"
        return OutsideError(message, Place(self._log.label), "Run the job again.")


class FilesWriter(DeltaWriter, BlockWriter):
    """For `append` and `replace`: brewers encode the data files, and the commit names them."""

    def __init__(
        self,
        log: DeltaLog,
        load: DeltaLoad,
        schema: Schema,
        snapshot: DeltaSnapshot | None,
        loading: Loading,
        compression: Compression,
    ) -> None:
        super().__init__(log, load, schema, snapshot, loading)
        columns, partition_by = self._loading.columns, self._loading.partition_by
        fields = [type.field(name) for name, type in columns.items() if name not in partition_by]
        self.encoder = DataEncoder(self._loading, parquet := parquet_encoder(log.label, compression, fields))
        self._files = DataFiles(log, parquet, partition_by)
        self.can_stream = not partition_by

    def add_block(self, description: bytes, block: Part) -> None:
        self._files.add(description, block)

    def make_files(self, brewers: Brewers) -> None:
        self._files.finish(brewers)
        self.extra_bytes += sum(file.size for file in self._files.written)

    def close(self) -> None:
        self._files.close(keeps_files=self._left is not None)

    def _publish(self) -> None:
        now_ms, keys = time.time_ns() // 10**6, self._loading.partition_by
        actions = [
            AddAction(name, size, dict(zip(keys, partition, strict=True)), now_ms, True, statistics)
            for name, size, partition, statistics in self._files.written
        ]
        if not self.snapshot:
            self._create(actions)
        elif actions or self._load.mode == "replace":
            table, mode = self.snapshot.table, "overwrite" if self._load.mode == "replace" else "append"
            commit = partial(table.create_write_transaction, commit_properties=self._properties)
            detached(lambda: commit([*actions], mode, table.schema(), list(keys)))

    def _has_landed(self) -> bool:
        snapshot, own = self._log.snapshot(), {file.name for file in self._files.written}
        return snapshot is not None and any(file.name in own for file in self._log.files(snapshot))
