"""What users declare for a Delta table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from brewery.connectors.base import Destination, Extract, Folders, Reader, Source, Writer
from brewery.connectors.files.source import FileConnection
from brewery.connectors.incremental import StateStore
from brewery.connectors.sql.load import VersionedLoad
from brewery.declarations.model import Names
from brewery.errors import JobError, Place
from brewery.schema import Schema, Type

if TYPE_CHECKING:
    from brewery.connectors.delta.log import DeltaLog


class DeltaExtract(Extract):
    table: str = Field(description="The table's folder, on this host or at an s3, gs or az URL.")


class DeltaSource(Source):
    """The latest version of a Delta table."""

    connection: FileConnection = Field(default_factory=FileConnection.model_construct)
    extract: DeltaExtract

    def open(self, folders: Folders) -> Reader:
        from brewery.connectors.delta.reader import DeltaReader

        log = _log(self.extract.table, folders, self.connection)
        if not (snapshot := log.snapshot()):
            raise JobError("there is no Delta table here", Place(log.label), f"Looked for {log.path('_delta_log')}.")
        return DeltaReader(log, snapshot)

    def describe(self) -> str:
        return self.extract.table


class DeltaWriteOptions(FileConnection):
    compression: Literal["snappy", "zstd", "gzip", "uncompressed"] = Field(
        "snappy", description="How the files of an append or a replace are compressed."
    )


class DeltaLoad(VersionedLoad):
    partition_by: Names = Field([], description="The partition columns of a table that the load creates.")


class DeltaDestination(Destination):
    """A Delta table, which is created if need be. Each load is one commit."""

    connection: DeltaWriteOptions = Field(default_factory=DeltaWriteOptions)
    load: DeltaLoad

    def open(self, schema: Schema, folders: Folders) -> Writer:
        log = self._log(folders)
        from brewery.connectors.delta.loading import plan_load
        from brewery.connectors.delta.merging import MergeWriter
        from brewery.connectors.delta.writer import FilesWriter

        snapshot = log.snapshot(self.load.mode)
        with log.reporting():
            loading = plan_load(log.label, self.load, schema, snapshot and snapshot.layout)
        if loading.key or loading.changes:
            return MergeWriter(log, self.load, schema, snapshot, loading)
        return FilesWriter(log, self.load, schema, snapshot, loading, self.connection.compression)

    def probe(self, schema: Schema | None, folders: Folders) -> None:
        from brewery.connectors.delta.loading import plan_load

        log = self._log(folders)
        snapshot = log.snapshot(self.load.mode)
        with log.reporting():
            log.store.inspect(log.path("_delta_log/_last_checkpoint"), log.label)
            if schema is not None:
                plan_load(log.label, self.load, schema, snapshot and snapshot.layout)

    def is_atomic(self, folders: Folders) -> bool:
        return True

    def has_rows(self, folders: Folders) -> bool:
        return bool(self._log(folders).has_rows())

    def keeps_state(self, folders: Folders) -> bool:
        return True

    def open_state(self, folders: Folders) -> StateStore:
        log = self._log(folders)
        from brewery.connectors.delta.state import DeltaState

        return DeltaState(log)

    def column_names(self, folders: Folders) -> list[str]:
        return list(self.column_types(folders))

    def column_types(self, folders: Folders) -> dict[str, Type]:
        snapshot = self._log(folders).snapshot()
        return {name: column.type for name, column in snapshot.layout.columns.items()} if snapshot else {}

    def _log(self, folders: Folders) -> DeltaLog:
        return _log(self.load.table, folders, self.connection)


def _log(table: str, folders: Folders, connection: FileConnection) -> DeltaLog:
    from brewery.connectors.delta.log import DeltaLog

    return DeltaLog(table, folders, connection)
