"""Finds out which tables a load into a MySQL table would touch.

The catalogue hides what the user has no rights on, and InnoDB counts no rows that a foreign key deletes. So the
catalogue is believed only where it shows everything, and otherwise the server is asked.
"""

from __future__ import annotations

import re

from brewery.connectors.sql.database import Database, ReachesOtherTables
from brewery.errors import JobError

HERE = "table_schema = :schema AND table_name = :name"
_ENGINE = f"""
    SELECT table_type, engine, transactions
    FROM information_schema.tables LEFT JOIN information_schema.engines USING (engine) WHERE {HERE}
"""
_VIEW = f"SELECT view_definition FROM information_schema.views WHERE {HERE}"
_IN_VIEW = r"(?:\bfrom|join) \(*`((?:[^`]|``)+)`\.`((?:[^`]|``)+)`"
_CASCADES = """
    SELECT constraint_schema, table_name FROM information_schema.referential_constraints
    WHERE unique_constraint_schema = :schema AND referenced_table_name = :name
        AND delete_rule NOT IN ('RESTRICT', 'NO ACTION')
        AND NOT (CAST(constraint_schema AS BINARY) = CAST(unique_constraint_schema AS BINARY)
            AND CAST(table_name AS BINARY) = CAST(referenced_table_name AS BINARY))
"""
_TRIGGERS = """
    SELECT trigger_name, action_statement FROM information_schema.triggers
    WHERE event_object_schema = :schema AND event_object_table = :name AND event_manipulation <> 'UPDATE'
"""
_CALLED = """
    SELECT routine_name, routine_definition FROM information_schema.routines WHERE routine_name IN (:words)
        AND routine_schema IN (:words, :schema)
    UNION ALL
    SELECT trigger_name, action_statement FROM information_schema.triggers WHERE event_object_table IN (:words)
        AND event_object_schema IN (:words, :schema) AND event_manipulation = 'INSERT'
"""
"""The routines, and the triggers of the tables, that some code names."""
_CHANGES_ROWS = r"(?i)(?<![.@])\b(DELETE|UPDATE|REPLACE(?!\s*\())\b"


def has_transactions(database: Database, schema: str, name: str) -> bool:
    """Whether a table, or every table behind a view, is known to have transactions."""
    names = {"schema": schema, "name": name}
    for kind, _, transactions in database.run(_ENGINE, names).rows:
        if kind != "VIEW":
            return bool(transactions == "YES")
        tables = [table for (sql,) in database.run(_VIEW, names).rows for table in re.findall(_IN_VIEW, sql or "")]
        return bool(tables) and all(
            has_transactions(database, *(part.replace("``", "`") for part in table)) for table in tables
        )
    return False


def check_catalogue(database: Database, table: str) -> None:
    """Refuse to replace a table if the catalogue shows that this reaches another."""
    names = database.catalog_names(table)
    for kind, engine, _ in database.run(_ENGINE, names).rows:
        if kind == "VIEW" or str(engine).upper() == "MRG_MYISAM":
            hint = "Give the table itself as load.table, or set load.mode to upsert."
            raise JobError("replacing its rows would delete those of the tables behind it", hint=hint)
    others = [".".join(row) for row in database.run(_CASCADES, names).rows]
    # A trigger's changes are also counted during the load, but a table without transactions would keep them.
    others += [
        f"a table that the trigger {trigger} writes"
        for trigger, body in database.run(_TRIGGERS, names).rows
        if _changes_rows(database, body, names["schema"], {trigger})
    ]
    if others:
        raise ReachesOtherTables(others)


def _changes_rows(database: Database, body: str | None, schema: str | None, seen: set[str]) -> bool:
    """Whether the body of a trigger or routine, or one that it calls, deletes or updates. A hidden body counts."""
    if not body:
        return True
    code = re.sub(f"(?s){database.lexicon.comment}|{database.lexicon.text}", " ", body)
    if re.search(_CHANGES_ROWS, re.sub(database.lexicon.name, " ", code)):
        return True
    words = re.findall(r"[\w$]+", code) or [""]
    called = [row for row in database.run(_CALLED, {"words": words, "schema": schema}).rows if row[0] not in seen]
    return any(_changes_rows(database, inner, schema, seen | {name}) for name, inner in called)


def sees_everything(database: Database) -> bool:
    """Whether the catalogue shows this user the foreign keys of every table."""
    grants = "\n".join(grant for (grant,) in database.execute("SHOW GRANTS").rows)
    is_global = re.search(r"(?m)^GRANT [A-Z_, ]*\b(ALL PRIVILEGES|REFERENCES)\b[A-Z_, ]* ON \*\.\* ", grants)
    return bool(is_global) and not re.search(r"(?m)^REVOKE ", grants)


def opens_other_tables(database: Database, table: str) -> bool | None:
    """For MariaDB, which opens every table that a DELETE could change before it looks for rows. None if unknown."""
    opened = []
    for _ in range(2):  # The first use of a table also opens those with its statistics.
        before = _count(database, "Table_open_cache_hits", "Table_open_cache_misses")
        database.execute(f"DELETE FROM {database.quote_table(table)} WHERE FALSE")
        opened.append(_count(database, "Table_open_cache_hits", "Table_open_cache_misses") - before)
    return min(opened) > 1 if min(opened) else None


def rows_changed(database: Database) -> int:
    """The rows that this session and its triggers have deleted or updated so far, in any table."""
    return _count(database, "Handler_delete", "Handler_update")


def _count(database: Database, *counters: str) -> int:
    rows = database.run("SHOW SESSION STATUS WHERE Variable_name IN (:names)", {"names": counters}).rows
    return sum(int(value) for _, value in rows)
