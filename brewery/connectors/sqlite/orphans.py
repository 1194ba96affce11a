"""Finds the rows that a `replace` leaves without a parent. SQLite does not, since loads turn foreign keys off."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from brewery.connectors.sqlite.database import Sqlite

_FOREIGN_KEYS = """
    SELECT child.name, list.id, list."from", coalesce(list."to", parent.name)
    FROM sqlite_master child JOIN pragma_foreign_key_list(child.name) list
    LEFT JOIN pragma_table_info(:table) parent ON parent.pk = list.seq + 1
    WHERE child.type = 'table' AND child.sql NOT LIKE 'CREATE VIRTUAL%' AND list."table" = :table COLLATE NOCASE
    ORDER BY 1, 2, list.seq"""


class Orphan(NamedTuple):
    table: str
    key: tuple[Any, ...]


def orphans_of(database: Sqlite, parent: str) -> Iterator[Orphan]:
    """Yield each key that rows of another table refer to, and that the parent lacks."""
    if not (definition := database.definition(parent)):
        return
    quote, known = database.quote, {name.lower() for name in definition.columns}
    for (child, _), rows in groupby(database.run(_FOREIGN_KEYS, {"table": parent}).rows, itemgetter(0, 1)):
        pairs = [(own, theirs or "") for _, _, own, theirs in rows]
        if child.lower() == parent.lower() or not known.issuperset(theirs.lower() for _, theirs in pairs):
            continue
        columns = [f"child.{quote(own)}" for own, _ in pairs]
        same = " AND ".join(f"parent.{quote(theirs)} = child.{quote(own)}" for own, theirs in pairs)
        is_set = " AND ".join(f"{name} IS NOT NULL" for name in columns)
        query = f"""SELECT DISTINCT {", ".join(columns)} FROM {quote(child)} child
            LEFT JOIN {quote(parent)} parent ON {same} WHERE parent.{quote(pairs[0][1])} IS NULL AND {is_set}"""
        yield from (Orphan(child, key) for key in database.driver.execute(query))
