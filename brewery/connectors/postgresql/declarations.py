"""What users declare for PostgreSQL."""

from __future__ import annotations

from typing import Self

from pydantic import Field, model_validator

from brewery.connectors.base import Folders, Writer
from brewery.connectors.incremental import StateStore
from brewery.connectors.sql.database import Database, require_driver
from brewery.connectors.sql.declarations import SqlDestination, SqlSource
from brewery.connectors.sql.server import ServerConnection
from brewery.schema import Schema


class PostgresqlConnection(ServerConnection):
    schemes = ("postgresql", "postgres")
    default_port = 5432
    url_options = None

    default_schema: str | None = Field(
        None, alias="schema", min_length=1, description="For names that give none. By default, the search path."
    )

    @model_validator(mode="after")
    def _has_one_tls_setting(self) -> Self:
        if self.tls is not None and "sslmode" in self._settled().options:
            raise ValueError("give either `tls`, or `sslmode` in the URL")
        return self

    def connect(self, folders: Folders, *, to_read: bool = False) -> Database:
        require_driver("psycopg", "postgresql")
        from brewery.connectors.postgresql.database import Postgresql

        return Postgresql(self.login(folders), self.default_schema)


class PostgresqlSource(SqlSource):
    """A table or query of PostgreSQL."""

    connection: PostgresqlConnection


class PostgresqlDestination(SqlDestination):
    """A table of PostgreSQL, which is created if need be."""

    connection: PostgresqlConnection

    def keeps_state(self, folders: Folders) -> bool:
        return True

    def open_state(self, folders: Folders) -> StateStore:
        from brewery.connectors.postgresql.state import PostgresqlState

        return PostgresqlState(lambda: self._look(folders), self.load.table)

    def _writer(self, database: Database, schema: Schema, folders: Folders) -> Writer:
        from brewery.connectors.postgresql.database import Postgresql
        from brewery.connectors.postgresql.writer import PostgresqlWriter

        assert isinstance(database, Postgresql)
        return PostgresqlWriter(database, self.load, schema)
