"""Undoes the load of a MySQL table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from brewery.connectors.mysql.side_effects import HERE
from brewery.connectors.mysql.writer import MysqlWriter
from brewery.connectors.sql.backup import ReferredTo, TableBackup
from brewery.connectors.sql.database import Database
from brewery.connectors.sql.writer import SqlWriter

_SQL_MODE = "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"
"""Whatever the table holds must be copied as it is, such as an id of 0 or a date of zeros."""
_STORED_COLUMNS = f"""
    SELECT column_name FROM information_schema.columns WHERE {HERE} AND coalesce(generation_expression, '') = ''
"""
_REFERENCES = """
    SELECT table_schema, table_name, constraint_name, column_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE referenced_table_schema = :schema AND referenced_table_name = :name
        AND NOT (table_schema = :schema AND table_name = :name)
"""


class MysqlBackup(TableBackup):
    row_lock = " FOR UPDATE"

    def _connect(self) -> Database:
        database = super()._connect()
        database.execute(_SQL_MODE)
        return database

    def _save(self, database: Database, key: Sequence[str]) -> tuple[str | None, Sequence[str]]:
        # At a stricter level, INSERT … SELECT would wait for the rows that the load has locked.
        database.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        return super()._save(database, key)

    def _created_table(self, writer: SqlWriter[Database]) -> str:
        assert isinstance(writer, MysqlWriter)
        return writer.stage

    def _lock(self, database: Database, *, is_dropping: bool) -> None:
        # DROP would commit, and so release the locks on rows, before it took its own.
        database.execute(f"LOCK TABLES {database.quote_table(self._table)} WRITE" if is_dropping else "BEGIN")

    def _stored_columns(self, database: Database, *, to_update: bool) -> Sequence[str]:
        return [name for (name,) in database.run(_STORED_COLUMNS, database.catalog_names(self._table)).rows]

    def _delete(self, database: Database, condition: str) -> None:
        table = database.quote_table(self._table)
        references = defaultdict(list)
        for schema, other, constraint, *pair in database.run(_REFERENCES, database.catalog_names(self._table)).rows:
            references[schema, other, constraint].append(pair)
        for (schema, other, _), pairs in references.items():
            theirs, ours = map(database.quote_all, zip(*pairs, strict=True))
            referring = f"SELECT 1 FROM {database.quote(schema)}.{database.quote(other)} WHERE ({theirs})"
            if database.execute(f"{referring} IN (SELECT {ours} FROM {table} WHERE {condition}) LIMIT 1").rows:
                raise ReferredTo(self._table, [other])
        # Only in the form for several tables does a DELETE run its subquery as a join.
        database.execute(f"DELETE {table} FROM {table} WHERE {condition}")

    def _update(self, table: str, old: str, columns: Sequence[str], same: str) -> str:
        return (
            f"UPDATE {old} JOIN {table} ON {same} SET {', '.join(f'loaded.{name} = saved.{name}' for name in columns)}"
        )

    def _checksum(self, database: Database, columns: Sequence[str]) -> str:
        cells = ", ".join(f"coalesce(sha2(CAST({name} AS BINARY), 224), '')" for name in map(database.quote, columns))
        return f"sum(CAST(conv(left(sha2(concat_ws(',', {cells}), 224), 16), 16, 10) AS UNSIGNED))"
