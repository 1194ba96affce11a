"""Loads a table in one commit.

An append or an upsert commits on top of whatever other writers have committed meanwhile, as long as the table's columns
are the same. A replace commits on the snapshot that it began with, so it fails rather than drop rows it has never seen.
"""

from __future__ import annotations

import json
import time
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake
from deltalake import Schema as DeltaSchema
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, create_table_with_add_actions

from brewery.connectors.base import Brew, Writer
from brewery.connectors.delta.encoder import DataEncoder, MergeEncoder, read_rows
from brewery.connectors.delta.files import DataFiles
from brewery.connectors.delta.loading import design, notes_of, plan_load
from brewery.connectors.delta.log import Log
from brewery.connectors.parquet.encoder import Compression, Rows
from brewery.connectors.parquet.scratch import ScratchFile
from brewery.connectors.sql.targets import NUMBERS, TIMES
from brewery.connectors.sql.typed import parquet_encoder
from brewery.errors import OutsideError, Place
from brewery.lazy import pl
from brewery.piece import read_message
from brewery.schema import STR, Schema

if TYPE_CHECKING:
    from brewery.connectors.delta.declarations import DeltaLoad

APPLICATION = "brewery"


def commit_properties(state_number: int | None, *, creates: bool = False) -> CommitProperties:
    """A commit that creates the table must not be tried again as a later version."""
    marks = None if state_number is None else [Transaction(APPLICATION, state_number)]
    return CommitProperties(max_commit_retries=0 if creates else None, app_transactions=marks)


class DeltaWriter(Writer):
    state_number: int | None = None
    """For an incremental load, what the commit records; see `state`."""

    def __init__(self, log: Log, load: DeltaLoad, schema: Schema) -> None:
        self._log, self._load, self._schema = log, load, schema
        self.snapshot = log.snapshot(load.mode)
        with log.reporting():
            self._loading = plan_load(log.label, load, schema, self.snapshot and self.snapshot.layout)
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

    def _has_landed(self) -> bool:
        """If the store's answer to a commit is lost, deltalake takes that commit for another writer's."""
        return False

    def _create(self, actions: list[AddAction]) -> None:
        create_table_with_add_actions(
            self._log.root,
            DeltaSchema.from_json(json.dumps(design(self._schema))),
            actions,
            partition_by=list(self._loading.partition_by),
            storage_options=self._log.options,
            commit_properties=self._properties,
        )

    def _conflict(self) -> OutsideError:
        message = "another writer changed the table during the run, so nothing was loaded"
        return OutsideError(message, Place(self._log.label), "Run the job again.")


class FilesWriter(DeltaWriter):
    """For `append` and `replace`: brewers encode the data files, and the commit names them."""

    def __init__(self, log: Log, load: DeltaLoad, schema: Schema, compression: Compression) -> None:
        super().__init__(log, load, schema)
        columns, partition_by = self._loading.columns, self._loading.partition_by
        fields = [type.field(name) for name, type in columns.items() if name not in partition_by]
        self.encoder = DataEncoder(self._loading, parquet := parquet_encoder(log.label, compression, fields))
        self._files = DataFiles(log, parquet, partition_by)

    def write(self, data: memoryview, rows: int) -> None:
        self.extra_bytes -= len(data)
        self._files.add(*read_rows(data))

    def finish(self, brew: Brew) -> None:
        self._files.finish(brew)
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
            table.create_write_transaction(
                [*actions], mode, table.schema(), list(keys), commit_properties=self._properties
            )

    def _has_landed(self) -> bool:
        snapshot, own = self._log.snapshot(), {file.name for file in self._files.written}
        return snapshot is not None and any(file.name in own for file in self._log.files(snapshot))


class MergeWriter(DeltaWriter):
    """For `upsert`: the rows are set aside, and deltalake merges the last of each key into the table."""

    def __init__(self, log: Log, load: DeltaLoad, schema: Schema) -> None:
        super().__init__(log, load, schema)
        self._places = {fit.column: f"c{place}" for place, fit in enumerate(self._loading.fits)}
        self._key = [fit.column for fit in self._loading.fits if fit.is_key]
        fields = [self._loading.columns[name].field(place) for name, place in self._places.items()]
        self.encoder = MergeEncoder(self._loading, parquet_encoder(log.label, "lz4", fields))
        self._rows = ScratchFile(fields)

    def write(self, data: memoryview, rows: int) -> None:
        self._rows.add(read_message(Rows, data))

    def close(self) -> None:
        self._rows.close()

    def _publish(self) -> None:
        if self.snapshot and self._rows.rows:
            self._merge(self.snapshot.table, self._last_rows().collect_batches())
        elif self._rows.rows:
            rows: Any = (
                self._last_rows().rename({place: name for name, place in self._places.items()}).collect_batches()
            )
            write_deltalake(
                self._log.root,
                rows,
                partition_by=list(self._loading.partition_by),
                storage_options=self._log.options,
                commit_properties=self._properties,
            )
        elif not self.snapshot:
            self._create([])

    def _last_rows(self) -> pl.LazyFrame:
        rows = pl.scan_parquet(self._rows.finish(), row_index_name="row")
        last = rows.group_by(self._places[name] for name in self._key).agg(pl.col("row").max()).collect()["row"]
        return (rows if len(last) == self._rows.rows else rows.filter(pl.col("row").is_in(last.implode()))).drop("row")

    def _merge(self, table: DeltaTable, rows: Any) -> None:
        given = {_quoted(name): f"given.{place}" for name, place in self._places.items()}
        key = list(map(_quoted, self._key))
        same = " AND ".join(f"stored.{name} = {given[name]}" for name in key)
        merge = table.merge(rows, same, "given", "stored", commit_properties=self._properties)
        if updates := {name: value for name, value in given.items() if name not in key}:
            merge = merge.when_matched_update(updates)
        merge.when_not_matched_insert(given).execute()


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
