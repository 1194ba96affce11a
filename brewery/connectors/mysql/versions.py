"""How MySQL spells `newer_by` and `scd2`."""

from __future__ import annotations

from brewery.connectors.sql.versions import Versions


class MysqlVersions(Versions):
    null_safe_equals = "<=>"

    def _exact(self, value: str) -> str:
        return f"CAST({value} AS BINARY)"

    def _literal(self, utc_time: str, column_type: str) -> str:
        is_local = column_type.startswith("timestamp")  # Such a column reads a time in the session's zone.
        return f"CONVERT_TZ('{utc_time}', '+00:00', @@time_zone)" if is_local else f"'{utc_time}'"

    def _temporary(self, name: str) -> str:
        return f"{self._database.quote(self._database.path(self._label)[0])}.{name}"

    def _dropping(self, temporary: str) -> str:
        return f"DROP TEMPORARY TABLE {temporary}"  # Without TEMPORARY, a DROP commits.

    def _ending(self, changes: str, valid_to: str, end: str) -> str:
        rows = f"{self._table} AS old JOIN {changes} AS new ON {self._has_same_key()}"
        return f"UPDATE {rows} SET old.{valid_to} = {end} WHERE old.{valid_to} IS NULL"
