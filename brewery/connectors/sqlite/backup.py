"""Undoes the load of an SQLite table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from hashlib import blake2b

from brewery.connectors.sql.backup import TableBackup
from brewery.connectors.sql.database import Database
from brewery.connectors.sql.writer import SqlWriter
from brewery.connectors.sqlite.database import Sqlite
from brewery.connectors.sqlite.declarations import SqliteDestination
from brewery.connectors.sqlite.writer import SqliteWriter

_COLUMNS_IN_A_CALL = 100
"""SQLite limits the number of a function's arguments."""


class SqliteBackup(TableBackup):
    _destination: SqliteDestination

    def discard(self) -> None:
        if self._destination.connection.file(self._folders).exists():  # Connecting would create it.
            super().discard()

    def _prepare_and_save(
        self, writer: SqlWriter[Database], database: Database, key: Sequence[str]
    ) -> tuple[str | None, Sequence[str]]:
        """A load locks out every other connection, so the rows are saved first, in its own transaction."""
        assert isinstance(writer, SqliteWriter)
        saved = self._save(writer.locked(), key)
        writer.prepare()
        return saved

    def _layout(self, database: Database, types: Mapping[str, str]) -> str:
        """CREATE TABLE … AS would not keep the declared types, which decide what a column may be given."""
        return f"({', '.join(f'{database.quote(name)} {type}' for name, type in types.items())})"

    def _lock(self, database: Database, *, is_dropping: bool) -> None:
        database.execute("BEGIN IMMEDIATE")

    def _stored_columns(self, database: Database, *, to_update: bool) -> Sequence[str]:
        return [
            name for (name,) in database.run("SELECT name FROM pragma_table_info(:table)", {"table": self._table}).rows
        ]

    def _delete(self, database: Database, condition: str) -> None:
        database.execute(f"DELETE FROM {database.quote(self._table)} WHERE {condition}")

    def _checksum(self, database: Database, columns: Sequence[str]) -> str:
        assert isinstance(database, Sqlite)
        database.driver.create_function("brewery_hash", -1, _hash, deterministic=True)
        row = "0"
        for start in range(0, len(columns), _COLUMNS_IN_A_CALL):
            row = f"brewery_hash({row}, {database.quote_all(columns[start : start + _COLUMNS_IN_A_CALL])})"
        return f"sum({row})"


def _hash(*values: object) -> int:
    """Hash values to 32 bits, so that SQLite can sum the hashes of billions of rows."""
    return int.from_bytes(blake2b(repr(values).encode(), digest_size=4).digest(), signed=True)
