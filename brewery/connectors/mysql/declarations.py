"""What users declare for MySQL and MariaDB."""

from __future__ import annotations

from typing import Self

from pydantic import model_validator

from brewery.connectors.base import Folders, Writer
from brewery.connectors.incremental import Since, StateStore
from brewery.connectors.sql.database import Database, require_driver
from brewery.connectors.sql.declarations import SqlDestination, SqlSource
from brewery.connectors.sql.server import ServerConnection
from brewery.schema import Schema


class MysqlConnection(ServerConnection):
    schemes = ("mysql", "mariadb")
    default_port = 3306
    url_options = ("charset", "host", "port")  # Text always travels as utf8mb4, which holds every character set.

    @model_validator(mode="after")
    def _names_database(self) -> Self:
        if not self._settled().database:
            raise ValueError("`database` is needed, as a key or in the URL")
        return self

    def connect(self, folders: Folders, *, to_read: bool = False) -> Database:
        require_driver("pymysql", "mysql")
        from brewery.connectors.mysql.database import Mysql

        return Mysql(self.login(folders))


class MysqlSource(SqlSource):
    """A table or query of MySQL or MariaDB."""

    connection: MysqlConnection

    def _condition(self, column: str, since: Since) -> str:
        """An instant is read as one only where the session is in UTC, and MariaDB takes no offset."""
        return super()._condition(column, since._replace(form="datetime") if since.form == "instant" else since)


class MysqlDestination(SqlDestination):
    """A table of MySQL or MariaDB, which is created if need be."""

    connection: MysqlConnection

    def keeps_state(self, folders: Folders) -> bool:
        return True

    def open_state(self, folders: Folders) -> StateStore:
        from brewery.connectors.mysql.state import MysqlState

        return MysqlState(lambda: self._look(folders), self.load.table)

    def _writer(self, database: Database, schema: Schema, folders: Folders) -> Writer:
        from brewery.connectors.mysql.database import Mysql
        from brewery.connectors.mysql.writer import MysqlWriter

        assert isinstance(database, Mysql)
        return MysqlWriter(database, self.load, schema)
