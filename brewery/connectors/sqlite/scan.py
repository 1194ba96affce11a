"""Reads a table by ranges of rowid. SQLite joins each column's values itself, far quicker than a cursor gives them."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from typing import Any

import msgpack

from brewery.connectors.sqlite.pieces import Form, SqliteRows

_MAX_RUN_ROWS = 4096
_LAST_ROWID = 2**63 - 1
# Joining a text with nothing makes SQLite forget that it came from a JSON function.
_AGGREGATES: Mapping[Form, str] = {
    "integers": "json_group_array({column})",
    "texts": "json_group_array({column} || '')",
    "numbers": "count({keep}({column}))",
    "mixed": "json_group_array(CASE typeof({column}) WHEN 'text' THEN {column} || '' ELSE {keep}({column}) END)",
}


class Scan:
    """The names are quoted already. The caller's transaction must keep the table as it is."""

    def __init__(self, driver: sqlite3.Connection, table: str, forms: Mapping[str, Form]) -> None:
        self._driver = driver
        self._forms = list(forms.values())
        self._kept: list[list[Any]] = [[] for _ in forms]
        columns = []
        for index, (column, form) in enumerate(forms.items()):
            driver.create_function(keep := f"brewery_keep_{index}", 1, self._kept[index].append)
            columns.append(f"{_AGGREGATES[form].format(column=column, keep=keep)} AS {column}")
        self._read = f"SELECT {', '.join(columns)} FROM {table} NOT INDEXED WHERE _rowid_ BETWEEN ? AND ?"
        self._skip = f"SELECT _rowid_ FROM {table} WHERE _rowid_ >= ? ORDER BY _rowid_ LIMIT 1 OFFSET ?"
        self._start = self._rowid_after(~_LAST_ROWID, 0)
        self._count = 1  # The count grows slowly, in case rows are huge.

    def fetch(self, size_bytes: int) -> SqliteRows | None:
        packed = bytearray()
        while len(packed) < size_bytes and self._start is not None:
            packed += (run := self._run(self._start))
            self._count = max(min(self._count * 2, self._count * size_bytes // (4 * len(run)), _MAX_RUN_ROWS), 1)
        return SqliteRows(parts=[bytes(packed)], forms=self._forms) if packed else None

    def _run(self, start: int) -> bytes:
        stop = self._rowid_after(start, self._count)
        for values in self._kept:
            values.clear()
        try:
            (arrays,) = self._driver.execute(self._read, (start, _LAST_ROWID if stop is None else stop - 1))
        except sqlite3.DataError:  # An array is longer than SQLite allows.
            if self._count == 1:
                raise
            self._count = 1
            return self._run(start)
        self._start = stop
        packed: bytes = msgpack.packb(list(zip(arrays, self._kept, strict=True)))
        return packed

    def _rowid_after(self, start: int, rows: int) -> int | None:
        return next((rowid for (rowid,) in self._driver.execute(self._skip, (start, rows)).fetchall()), None)
