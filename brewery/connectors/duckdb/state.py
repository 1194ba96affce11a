"""The state of a DuckDB table. Each look lets go of the file again, since any connection keeps writers out."""

from __future__ import annotations

import zlib

from brewery.connectors.duckdb.database import Duckdb
from brewery.connectors.incremental import Feeds
from brewery.connectors.sql.database import Database, split_table
from brewery.connectors.sql.state import SqlState
from brewery.storage.local.turns import turn_at


class DuckdbState(SqlState):
    _database: Duckdb

    def __init__(self, database: Duckdb, table: str) -> None:
        with database:
            super().__init__(lambda: database, table)

    def take_turn(self) -> None:
        table = zlib.crc32(".".join(self._path()).encode())
        self._cleanup.enter_context(turn_at(f"{self._database.file}.{table:x}", self.label))

    def read(self) -> Feeds:
        with self._database:
            self._quoted = self._database.quote_table(self._own)
            return super().read()

    def has_rows(self) -> bool | None:
        with self._database:
            return super().has_rows()

    def write(self, feeds: Feeds) -> None:
        with self._database.writing() as database:
            self._replace(database, feeds)
            database.execute("COMMIT")

    def _path(self) -> list[str]:
        return [name.encode().lower().decode() for name in split_table(self._table, "main")]

    def _replace(self, database: Database, feeds: Feeds) -> None:
        self._quoted = database.quote_table(self._own)  # The catalog has another name once the file exists.
        self._create(database)
        super()._replace(database, feeds)
