"""What users declare for SQLite."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, Field, model_validator

from brewery.connectors.base import Folders, Writer
from brewery.connectors.files.extensions import require_fitting_name
from brewery.connectors.incremental import Since, StateStore
from brewery.connectors.sql.database import Database
from brewery.connectors.sql.declarations import Connection, SqlDestination, SqlSource
from brewery.connectors.sql.statements import parse
from brewery.connectors.sqlite.database import Sqlite
from brewery.errors import OutsideError, Place
from brewery.schema import Schema

_SETS_UP = r"(?is)(CREATE|DROP)\b|PRAGMA\b.*="
"""The statements that make sense in a database that does not exist yet."""


class SqliteConnection(Connection):
    path: str = Field(
        min_length=1,
        pattern=r"^[^\x00]*$",
        validation_alias=AliasChoices("path", "database"),
        description="The database file, from the job folder.",
    )

    def connect(self, folders: Folders, *, to_read: bool = False) -> Sqlite:
        file = self.file(folders)
        if to_read and not os.path.exists(file):
            raise OutsideError("no such file", Place(self.path), f"It was looked for at {file}.")
        return Sqlite(file, self.path, self.timeout)

    def connect_for(self, sql: str, parameters: Mapping[str, Any], folders: Folders) -> Sqlite:
        sets_up = any(re.match(_SETS_UP, each.fragments[0]) for each in parse(sql, parameters, Sqlite.lexicon))
        return self.connect(folders, to_read=not sets_up)

    def file(self, folders: Folders) -> Path:
        return Path(os.path.realpath(folders.resolve(self.path)))


class SqliteSource(SqlSource):
    """A table or query of an SQLite file."""

    connection: SqliteConnection

    def _condition(self, column: str, since: Since) -> str:
        """Whatever type it declares, a column of times holds text."""
        return super()._condition(column, since if since.form == "int" else since._replace(form="text"))


class SqliteDestination(SqlDestination):
    """A table of an SQLite file. Both are created if need be."""

    connection: SqliteConnection

    @model_validator(mode="after")
    def _name_fits_format(self) -> Self:
        require_fitting_name(self.connection.path, "SQLite", "`connection.path` or `type`")
        return self

    def _look(self, folders: Folders) -> Database:
        file = self.connection.file(folders)
        nearest = next(path for path in (file, *file.parents) if os.path.exists(path))
        if os.path.isdir(nearest) == (nearest == file) or not os.access(nearest, os.W_OK):
            raise OutsideError(f"cannot write a database at {file}", Place(self.connection.path))
        return Sqlite(file if nearest == file else None, self.connection.path, self.connection.timeout)

    def keeps_state(self, folders: Folders) -> bool:
        return True

    def open_state(self, folders: Folders) -> StateStore:
        from brewery.connectors.sqlite.state import SqliteState

        return SqliteState(lambda: self._look(folders), self.load.table, self.connection.file(folders))

    def _writer(self, database: Database, schema: Schema, folders: Folders) -> Writer:
        from brewery.connectors.sqlite.writer import SqliteWriter

        assert isinstance(database, Sqlite)
        return SqliteWriter(database, self.load, schema, self.connection.file(folders))
