"""Undoes the load of a PostgreSQL table."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.connectors.postgresql.database import Postgresql
from brewery.connectors.sql.backup import ReferredTo, TableBackup
from brewery.connectors.sql.database import Database

_STORED_COLUMNS = """
    SELECT attname::text FROM pg_attribute
    WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
        AND NOT (:to_update AND attidentity = 'a')
"""


class PostgresqlBackup(TableBackup):
    insert_options = "OVERRIDING SYSTEM VALUE"

    def _lock(self, database: Database, *, is_dropping: bool) -> None:
        database.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        database.execute(f"LOCK TABLE {database.quote_table(self._table)} IN SHARE ROW EXCLUSIVE MODE")

    def _stored_columns(self, database: Database, *, to_update: bool) -> Sequence[str]:
        given = {"table": database.quote_table(self._table), "to_update": to_update}
        return [name for (name,) in database.run(_STORED_COLUMNS, given).rows]

    def _delete(self, database: Database, condition: str) -> None:
        assert isinstance(database, Postgresql)
        database.execute(f"DELETE FROM {database.quote_table(self._table)} WHERE {condition}")
        if others := database.changed_beside(self._table):
            raise ReferredTo(self._table, others)

    def _checksum(self, database: Database, columns: Sequence[str]) -> str:
        database.execute("SET extra_float_digits = 3")  # A server's default may hide a float's last digits.
        text = f'CAST(ROW({database.quote_all(columns)}) AS text) COLLATE "C"'
        return f"sum(hashtextextended({text}, 0))"
