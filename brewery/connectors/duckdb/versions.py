"""How DuckDB spells `newer_by` and `scd2`."""

from __future__ import annotations

from brewery.connectors.sql.versions import Versions


class DuckdbVersions(Versions):
    null_safe_equals = "IS NOT DISTINCT FROM"

    def _exact(self, value: str) -> str:
        return f"encode(CAST({value} AS VARCHAR))"

    def _literal(self, utc_time: str, column_type: str) -> str:
        return f"CAST('{utc_time}' AS {column_type})"  # The session is in UTC.

    def _temporary(self, name: str) -> str:
        return f"temp.main.{name}"
