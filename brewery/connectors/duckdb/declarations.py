"""What users declare for DuckDB."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import AliasChoices, Field, model_validator

from brewery.connectors.base import Folders, Writer
from brewery.connectors.files.extensions import require_fitting_name
from brewery.connectors.incremental import StateStore
from brewery.connectors.sql.database import Database
from brewery.connectors.sql.declarations import Connection, SqlDestination, SqlSource
from brewery.errors import OutsideError, Place
from brewery.schema import Schema

if TYPE_CHECKING:
    from brewery.connectors.duckdb.database import Duckdb


class DuckdbConnection(Connection):
    path: str = Field(
        min_length=1,
        pattern=r"^[^\x00]*$",
        validation_alias=AliasChoices("path", "database"),
        description="The database file, from the job folder.",
    )
    timeout: float = Field(60, gt=0, le=2e6, description="The longest wait for another program's lock, in seconds.")

    def connect(self, folders: Folders, *, to_read: bool = False) -> Duckdb:
        from brewery.connectors.duckdb.database import Duckdb

        file = self.file(folders)
        if to_read and not os.path.exists(file):
            raise OutsideError("no such file", Place(self.path), f"It was looked for at {file}.")
        return Duckdb(file, self.path, self.timeout)

    def file(self, folders: Folders) -> Path:
        return Path(os.path.realpath(folders.resolve(self.path)))


class DuckdbSource(SqlSource):
    """A table or query of a DuckDB file."""

    connection: DuckdbConnection


class DuckdbDestination(SqlDestination):
    """A table of a DuckDB file. Both are created if need be."""

    connection: DuckdbConnection

    @model_validator(mode="after")
    def _name_fits_format(self) -> Self:
        if not self.connection.path.endswith(".db"):  # DuckDB's users name their files so, too.
            require_fitting_name(self.connection.path, "DuckDB", "`connection.path` or `type`")
        return self

    def keeps_state(self, folders: Folders) -> bool:
        return True

    def open_state(self, folders: Folders) -> StateStore:
        from brewery.connectors.duckdb.state import DuckdbState

        return DuckdbState(self.connection.connect(folders), self.load.table)

    def _writer(self, database: Database, schema: Schema, folders: Folders) -> Writer:
        from brewery.connectors.duckdb.database import Duckdb
        from brewery.connectors.duckdb.writer import DuckdbWriter

        assert isinstance(database, Duckdb)
        return DuckdbWriter(database, self.load, schema)
