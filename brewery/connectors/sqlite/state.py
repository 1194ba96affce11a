"""The state of an SQLite table."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path

from brewery.connectors.incremental import Feeds
from brewery.connectors.sql.database import Database
from brewery.connectors.sql.state import SqlState
from brewery.storage.local.turns import turn_at


class SqliteState(SqlState):
    def __init__(self, connect: Callable[[], Database], table: str, file: Path) -> None:
        super().__init__(connect, table)
        self._file = file

    def take_turn(self) -> None:
        """SQLite's own lock would keep out readers, and the loads of other tables, for the whole run."""
        self._cleanup.enter_context(turn_at(f"{self._file}.{zlib.crc32(self._name.encode()):x}", self.label))
        self._database = self._cleanup.enter_context(self._connect())  # The run before may have made the file.

    def _path(self) -> list[str]:
        return [self._table.encode().lower().decode()]

    def _replace(self, database: Database, feeds: Feeds) -> None:
        self._create(database)
        super()._replace(database, feeds)
