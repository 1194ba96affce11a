"""What users declare for CrateDB."""

from __future__ import annotations

from pydantic import AliasChoices, Field

from brewery.connectors.base import Folders, Writer
from brewery.connectors.cratedb.database import Cratedb
from brewery.connectors.sql.database import Database
from brewery.connectors.sql.declarations import SqlDestination, SqlSource
from brewery.connectors.sql.load import UnversionedLoad
from brewery.connectors.sql.server import ServerConnection
from brewery.schema import Schema


class CratedbConnection(ServerConnection):
    schemes = ("https", "http", "crate", "cratedb")
    default_port = 4200

    database: str | None = Field(
        None, validation_alias=AliasChoices("schema", "database"), description="For names that give none; `doc`."
    )

    def connect(self, folders: Folders, *, to_read: bool = False) -> Database:
        return Cratedb(self.login(folders))


class CratedbSource(SqlSource):
    """A table or query of CrateDB."""

    connection: CratedbConnection = Field(default_factory=CratedbConnection)


class CratedbDestination(SqlDestination):
    """A table of CrateDB, which is created if need be."""

    connection: CratedbConnection = Field(default_factory=CratedbConnection)
    load: UnversionedLoad

    def _writer(self, database: Database, schema: Schema, folders: Folders) -> Writer:
        from brewery.connectors.cratedb.writer import DirectWriter, StagingWriter

        assert isinstance(database, Cratedb)
        return (StagingWriter if self.load.atomic else DirectWriter)(database, self.load, schema)
