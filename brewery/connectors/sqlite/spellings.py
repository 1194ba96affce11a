"""SQLite keeps times and decimals as text, so a key such as `1.50` does not match a stored `1.500`."""

from __future__ import annotations

from typing import NamedTuple

from brewery.connectors.sql.fitting import Fit
from brewery.connectors.sql.loading import LoadPlan
from brewery.connectors.sql.targets import NUMBERS, TIMES, holds_of
from brewery.connectors.sqlite.database import Sqlite
from brewery.errors import DataError, Place, shorten
from brewery.schema import STR


class _Spelling(NamedTuple):
    """SQL expressions of one column."""

    form: str
    """Two values with the same form are equal only if their texts are."""
    meaning: str
    """The same for all ways to write a value."""


def require_one_spelling(database: Sqlite, plan: LoadPlan, table: str) -> None:
    """Refuse a key in two spellings. The load has then added a row that it should have updated."""
    keys = {database.quote(fit.column): _spelling(fit, database, plan) for fit in plan.fits if fit.is_key}
    spelled = {name: spelling for name, spelling in keys.items() if spelling}
    rows = database.quote_table(table)
    # Looking for two forms takes one scan, and spares most tables the sort.
    forms_differ = " OR ".join(f"min({each.form}) <> max({each.form})" for each in spelled.values())
    if not (spelled and database.execute(f"SELECT {forms_differ} FROM {rows}").rows[0][0]):
        return
    groups = ", ".join(spelling.meaning if spelling else name for name, spelling in keys.items())
    for name in spelled:
        twins = f"SELECT min({name}), max({name}) FROM {rows} GROUP BY {groups} HAVING min({name}) <> max({name})"
        for one, other in database.execute(f"{twins} LIMIT 1").rows:
            message = f"the table would hold one key twice, as {shorten(str(one))} and as {shorten(str(other))}"
            hint = "SQLite compares these as text. Give the key the type or the form that the table has, in a step."
            raise DataError(message, Place(table), hint)


def time_parts(value: str) -> list[str]:
    """SQLite's functions round to milliseconds, so a time is taken as whole seconds and then their fraction."""
    rest = f"substr({value}, 20)"
    offset = f"CASE WHEN {rest} LIKE '.%' THEN ltrim({rest}, '.0123456789') ELSE {rest} END"
    fraction = f"CASE WHEN {rest} LIKE '.%' THEN CAST({rest} AS REAL) ELSE 0 END"
    return [f"julianday(substr({value}, 1, 19) || {offset})", fraction]


def _spelling(fit: Fit, database: Sqlite, plan: LoadPlan) -> _Spelling | None:
    name, declared = database.quote(fit.column), plan.types[fit.column].upper()
    if holds_of(fit.type) in TIMES or (fit.type == STR and declared.startswith(("DATE", "TIMESTAMP"))):
        seconds, fraction = time_parts(name)
        form = f"length({name}) || substr({name}, 11, 1) || substr({name}, 17 + 3 * (substr({name}, 17, 1) = ':'))"
        return _Spelling(form, f"coalesce({seconds}, {name}), {fraction}")
    if fit.type.kind == "decimal" and fit.target.holds not in NUMBERS:
        point = f"instr({name}, '.')"
        meaning = f"CASE WHEN {point} THEN rtrim(rtrim({name}, '0'), '.') ELSE {name} END"
        return _Spelling(f"CASE WHEN {point} THEN length({name}) - {point} ELSE 0 END", meaning)
    return None
