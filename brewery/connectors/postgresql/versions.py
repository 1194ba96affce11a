"""How PostgreSQL spells `newer_by` and `scd2`."""

from __future__ import annotations

from brewery.connectors.sql.versions import Versions


class PostgresqlVersions(Versions):
    null_safe_equals = "IS NOT DISTINCT FROM"
    overriding = "OVERRIDING SYSTEM VALUE"

    def _exact(self, value: str) -> str:
        return f'CAST({value} AS text) COLLATE "C"'  # Some types, such as json, have no equality of their own.

    def _literal(self, utc_time: str, column_type: str) -> str:
        return f"CAST('{utc_time} UTC' AS {column_type})"

    def _temporary(self, name: str) -> str:
        return f"pg_temp.{name}"
