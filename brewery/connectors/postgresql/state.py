"""The state of a PostgreSQL table."""

from __future__ import annotations

from brewery.connectors.postgresql.database import Postgresql
from brewery.connectors.sql.state import SqlState

_SCHEMA = """
    SELECT coalesce(
        (
            SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE pg_class.oid = to_regclass(:table)
        ),
        :schema, current_schema(), 'public'
    )::text
"""


class PostgresqlState(SqlState):
    _database: Postgresql

    def take_turn(self) -> None:
        """The lock is the session's. An open transaction would keep the load from altering its own table."""
        self._database.run(
            "SELECT pg_advisory_lock(hashtext(:own), hashtext(:name))", {"own": self._own, "name": self._name}
        )
        self._database.create_schema(self._table)
        self._create(self._database)

    def _path(self) -> list[str]:
        names = {"table": self._database.quote_table(self._table), **self._database.catalog_names(self._table)}
        ((schema,),) = self._database.run(_SCHEMA, names).rows
        return [schema, self._database.path(self._table)[-1]]
