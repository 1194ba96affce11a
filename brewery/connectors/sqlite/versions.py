"""How SQLite spells `newer_by` and `scd2`. It keeps times as text, whose own order is not that of the times."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.connectors.sql.fitting import Fit
from brewery.connectors.sql.targets import TIMES, holds_of
from brewery.connectors.sql.versions import Versions
from brewery.connectors.sqlite.spellings import time_parts
from brewery.errors import DataError, Place, shorten


class SqliteVersions(Versions):
    null_safe_equals = "IS"
    on_failure = "OR ABORT"

    def check_stored(self) -> None:
        """Any column may hold any value, so refuse one of `newer_by` that has no place in the order."""
        if not (fit := self._plan.newer_by):
            return
        name = self._database.quote(fit.column)
        kind, is_odd = "a number", f"typeof({name}) NOT IN ('integer', 'real')"
        if holds_of(fit.type) in TIMES:
            kind, is_odd = "a time in ISO 8601", f"typeof({name}) <> 'text' OR julianday({name}) IS NULL"
        odd_values = f"SELECT {name} FROM {self._table} WHERE {name} IS NOT NULL AND ({is_odd}) LIMIT 1"
        for (value,) in self._database.execute(odd_values).rows:
            message = f"the table holds {shorten(str(value))}, which is not {kind}, so `newer_by` cannot compare it"
            raise DataError(message, Place(self._label, column=fit.column))

    def _exact(self, value: str) -> str:
        return f"{value} COLLATE BINARY"

    def _time(self, value: str) -> str:
        return f"julianday({value})"

    def _order(self, value: str, fit: Fit) -> Sequence[str]:
        return time_parts(value) if holds_of(fit.type) in TIMES else [value]
