"""Changes a column's declared type, which SQLite's ALTER TABLE cannot do.

A column of reals stores a whole number just as one of integers does, so only the table's CREATE statement changes. This
is the shorter procedure of https://sqlite.org/lang_altertable.html#otheralter, and keeps indexes, triggers and views.
"""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing, suppress

from brewery.connectors.evolution import Change
from brewery.connectors.sqlite.database import Sqlite
from brewery.errors import OutsideError, Place

_ITS_ROW = "type = 'table' AND name = :table COLLATE NOCASE"


def retype(database: Sqlite, table: str, change: Change) -> None:
    """The caller has begun a transaction."""
    for (creation,) in database.run(f"SELECT sql FROM sqlite_master WHERE {_ITS_ROW}", {"table": table}).rows:
        if changed := _retyped(creation, table, change):
            ((version,),) = database.execute("PRAGMA schema_version").rows
            database.execute("PRAGMA writable_schema = ON")
            database.run(f"UPDATE sqlite_master SET sql = :sql WHERE {_ITS_ROW}", {"sql": changed, "table": table})
            database.execute(f"PRAGMA schema_version = {version + 1}")
            database.execute("PRAGMA writable_schema = RESET")
            return
    place = Place(f"{database.label}, {table}", column=change.column)
    raise OutsideError(f"cannot change its type to {change.type}", place, "Change the column, or round the values.")


def _retyped(creation: str, table: str, change: Change) -> str | None:
    """The old type's name may stand in several places. SQLite itself tells which one is this column's."""
    if not (types := _declared_types(creation, table)):
        return None
    for found in re.finditer(re.escape(change.was or ""), creation, re.IGNORECASE):
        changed = creation[: found.start()] + change.type + creation[found.end() :]
        if _declared_types(changed, table) == types | {change.column: change.type}:
            return changed
    return None


def _declared_types(creation: str, table: str) -> dict[str, str]:
    with closing(sqlite3.connect(":memory:")) as trial, suppress(sqlite3.Error):
        if creation.startswith("CREATE TABLE"):
            trial.execute(creation)
            return dict(trial.execute("SELECT name, type FROM pragma_table_info(?)", [table]))
    return {}
