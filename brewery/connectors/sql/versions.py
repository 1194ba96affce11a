"""The SQL that chooses between versions of a row: `newer_by`, and the mode `scd2`.

For `scd2`, a writer first puts the load's rows in a temporary table, numbered in their order. `Versions.merge` takes
the last row of each key, and keeps those that differ from the key's current version. It then ends those versions and
adds the new ones, all at one moment. Each database has a subclass, for what it spells differently.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import ClassVar

from brewery.connectors.sql.database import Database
from brewery.connectors.sql.fitting import Fit
from brewery.connectors.sql.loading import LoadPlan
from brewery.connectors.sql.targets import NUMBERS, TIMES
from brewery.errors import OutsideError, Place

ORDER = "brewery_input_order"
"""The column of a temporary table that numbers its rows."""
_CHANGES = "brewery_changes"


def version_notes(label: str, added: int, ended: int, repeats: int) -> list[str]:
    notes = [f"{label}: {added:,} version(s) were added, and {ended:,} ended"]
    return notes + [f"{label}: {repeats:,} row(s) gave way to a later one with their key"] * (repeats > 0)


def starts_later(label: str, column: str) -> OutsideError:
    message = f"a current row has a {column} that is later than now"
    return OutsideError(message, Place(label), "Check this host's clock. These times are in UTC.")


class Versions(ABC):
    """`old` and `new` are the names under which a statement knows the stored row and the loaded one."""

    null_safe_equals: ClassVar[str]
    on_failure: ClassVar[str] = ""
    """What follows INSERT and UPDATE, so that a broken constraint is an error."""
    overriding: ClassVar[str] = ""
    """What lets an INSERT give a value to an identity column."""

    def __init__(self, database: Database, plan: LoadPlan, label: str, table: str) -> None:
        """`label` is the table as the manifest names it, and `table` the quoted name under which it is loaded."""
        self._database = database
        self._plan = plan
        self._label = label
        self._table = table
        self._key = [fit for fit in plan.fits if fit.is_key]

    def is_not_older(self, new: str, old: str) -> str:
        """The condition of `newer_by`. In `new` and `old`, `{}` stands for the column's name."""
        fit = self._plan.newer_by
        assert fit
        new, old = (each.format(self._database.quote(fit.column)) for each in (new, old))
        ordered_new, ordered_old = (", ".join(self._order(each, fit)) for each in (new, old))
        return f"({old} IS NULL OR ({ordered_new}) >= ({ordered_old}))"

    def newest_first(self) -> str:
        """The terms of an ORDER BY that put first, among the loaded rows of a key, the one that counts."""
        fit = self._plan.newer_by
        terms = self._order(self._database.quote(fit.column), fit) if fit else []
        return ", ".join(f"{term} DESC" for term in (*terms, ORDER))

    def merge(self, stage: str, rows: int) -> list[str]:
        """Do `scd2` with the rows of a temporary table, and return notes."""
        execute, quote, plan = self._database.execute, self._database.quote, self._plan
        valid_from, valid_to = map(quote, plan.period)
        now = datetime.now(UTC)
        start, end = (self._moment(now, column) for column in plan.period)
        current = f"SELECT 1 FROM {self._table} WHERE {valid_to} IS NULL"
        if execute(f"{current} AND {self._time(valid_from)} > {self._time(start)} LIMIT 1").rows:
            raise starts_later(self._label, plan.period[0])

        columns, key = self._database.quote_all(plan.columns), ", ".join(self._key_terms(""))
        rank = f"row_number() OVER (PARTITION BY {key} ORDER BY {self.newest_first()}) AS brewery_rank"
        stays = " AND ".join(self._is_same(fit) for fit in plan.fits if not fit.is_key) or "1 = 1"
        if plan.newer_by:
            stays = f"({stays}) OR NOT {self.is_not_older('new.{}', 'old.{}')}"
        changes = self._temporary(_CHANGES)
        execute(f"""
            CREATE TEMPORARY TABLE {changes} AS
            SELECT new.*, old.{quote(plan.key[0])} IS NULL AS brewery_differs
            FROM (SELECT {columns}, {ORDER}, {rank} FROM {stage}) AS new
            LEFT JOIN {self._table} AS old ON {self._has_same_key()} AND old.{valid_to} IS NULL AND ({stays})
            WHERE brewery_rank = 1
        """)
        ((keys,),) = execute(f"SELECT count(DISTINCT {ORDER}) FROM {changes}").rows
        execute(f"DELETE FROM {changes} WHERE NOT brewery_differs")
        ((wanted,),) = execute(f"SELECT count(*) FROM {changes}").rows
        ended = execute(self._ending(changes, valid_to, end)).rowcount
        added = execute(f"""
            INSERT {self.on_failure} INTO {self._table} ({columns}, {valid_from}, {valid_to}) {self.overriding}
            SELECT {columns}, {start}, NULL FROM {changes} ORDER BY {ORDER}
        """).rowcount
        if added != int(wanted):
            raise OutsideError(
                f"{int(wanted):,} version(s) were sent, but the database took {added:,}", Place(self._label)
            )
        execute(self._dropping(changes))
        return version_notes(self._label, added, ended, rows - int(keys))

    def _key_terms(self, prefix: str) -> list[str]:
        """A collation may take different keys for equal, so text is also compared exactly."""
        names = [(prefix + self._database.quote(fit.column), fit) for fit in self._key]
        return list(dict.fromkeys(term for name, fit in names for term in (name, self._compared(name, fit))))

    def _has_same_key(self) -> str:
        return " AND ".join(map("{} = {}".format, self._key_terms("old."), self._key_terms("new.")))

    def _is_same(self, fit: Fit) -> str:
        old, new = (self._compared(f"{row}.{self._database.quote(fit.column)}", fit) for row in ("old", "new"))
        return f"{old} {self.null_safe_equals} {new}"

    def _compared(self, value: str, fit: Fit) -> str:
        return value if fit.target.holds in NUMBERS + TIMES else self._exact(value)

    def _moment(self, now: datetime, column: str) -> str:
        """The time as a literal, cut to what the column holds. A server would round it, perhaps into the future."""
        target = self._database.target(self._plan.types[column])
        digits = 6 if target.scale is None else target.scale
        length = len("2024-01-31") if target.holds == "date" else len("2024-01-31 12:00:00.") + digits
        return self._literal(f"{now:%Y-%m-%d %H:%M:%S.%f}"[:length].rstrip("."), self._plan.types[column])

    def _literal(self, utc_time: str, column_type: str) -> str:
        return f"'{utc_time}'"

    def _time(self, value: str) -> str:
        return value

    def _order(self, value: str, fit: Fit) -> Sequence[str]:
        """The terms by which values of `newer_by` are put in order."""
        return [value]

    def _temporary(self, name: str) -> str:
        return name

    def _dropping(self, temporary: str) -> str:
        return f"DROP TABLE {temporary}"

    def _ending(self, changes: str, valid_to: str, end: str) -> str:
        """The UPDATE that ends the current version of each changed key."""
        key = ", ".join(self._key_terms(""))
        is_changed = f"({key}) IN (SELECT {key} FROM {changes})"
        return (
            f"UPDATE {self.on_failure} {self._table} SET {valid_to} = {end} WHERE {valid_to} IS NULL AND {is_changed}"
        )

    @abstractmethod
    def _exact(self, value: str) -> str:
        """A value in a form that equals only the very same value."""
