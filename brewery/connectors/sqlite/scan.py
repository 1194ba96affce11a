"""Reads a table by ranges of rowid. SQLite joins each column's values itself, far quicker than a cursor gives them.

Brewers on the coordinator's host read their own ranges, while the coordinator's transaction keeps the file as it is.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgpack

from brewery.connectors.sqlite.pieces import Form, SqliteRows
from brewery.errors import OutsideError, Place
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import BATCH_BYTES, Extent, File
from brewery.record import keyword_record
from brewery.storage.local.store import LOCAL

_MAX_RUN_ROWS = 4096
_MAX_RANGE_ROWS = 50_000
_LAST_ROWID = 2**63 - 1
_AGGREGATES: Mapping[Form, str] = {
    "integers": "json_group_array({column})",
    "texts": "json_group_array({column})",
    "numbers": "count({keep}({column}))",
    "mixed": "json_group_array(CASE typeof({column}) WHEN 'text' THEN {column} ELSE {keep}({column}) END)",
}


class RowidRange(NamedTuple):
    """The rows of a table from one rowid to another. The names are quoted already."""

    table: str
    forms: Mapping[str, Form]
    first: int = ~_LAST_ROWID
    last: int = _LAST_ROWID


class SharedFile(NamedTuple):
    """A database file that holds all the rows that the coordinator sees."""

    path: str
    inode: int

    def connect(self) -> sqlite3.Connection:
        """It takes no lock, which a writer that waits for the coordinator would deny it."""
        driver = sqlite3.connect(f"{Path(self.path).as_uri()}?immutable=1", uri=True)
        if os.stat(self.path).st_ino != self.inode:
            driver.close()
            raise sqlite3.OperationalError("the file was replaced during the run")
        return driver


class TableScan:
    """A transaction must keep the table as it is."""

    def __init__(self, driver: sqlite3.Connection, rows: RowidRange, file: SharedFile | None = None) -> None:
        self._driver = driver
        self._rows = rows
        self._file = file
        self._forms = list(rows.forms.values())
        self._kept: list[list[Any]] = [[] for _ in rows.forms]
        columns = []
        for index, (column, form) in enumerate(rows.forms.items()):
            driver.create_function(keep := f"brewery_keep_{index}", 1, self._kept[index].append)
            columns.append(f"{_AGGREGATES[form].format(column=column, keep=keep)} AS {column}")
        within = f"FROM {rows.table} NOT INDEXED WHERE _rowid_ BETWEEN ? AND"
        self._read = f"SELECT {', '.join(columns)} {within} ?"
        self._skip = f"SELECT _rowid_ {within} {rows.last} ORDER BY _rowid_ LIMIT 1 OFFSET ?"
        self._start = self._rowid_after(rows.first, 0)
        ((last,),) = driver.execute(f"SELECT min(ifnull(max(_rowid_), 0), {rows.last}) FROM {rows.table}")
        self._rowids = max(last - (self._start or 0), 0)
        self._file_bytes = os.stat(file.path).st_size if file else 0
        self._count = 1  # The count grows slowly, in case rows are huge.
        self._row_bytes = 0

    def fetch(self, size_bytes: int) -> SqliteRows | None:
        """The first rows are read here, and show how many make a piece."""
        if self._file and self._row_bytes and self._start is not None:
            rows = self._next(self._start, min(size_bytes // self._row_bytes + 1, _MAX_RANGE_ROWS))
            self._start = self._after(rows)
            on_this_host = Extent(File(LOCAL, self._file.path, 0), 0, 0)
            return RowRange(parts=[on_this_host], forms=self._forms, rows=rows, file=self._file)
        packed = bytearray()
        while len(packed) < size_bytes and self._start is not None:
            packed += (run := self._run(self._start))
            self._row_bytes = len(run) // self._count + 1
            self._count = max(min(self._count * 2, size_bytes // (4 * self._row_bytes), _MAX_RUN_ROWS), 1)
        return SqliteRows(parts=[bytes(packed)], forms=self._forms) if packed else None

    def _run(self, start: int) -> bytes:
        rows = self._next(start, self._count)
        for values in self._kept:
            values.clear()
        try:
            (arrays,) = self._driver.execute(self._read, (rows.first, rows.last))
        except sqlite3.DataError:  # An array is longer than SQLite allows.
            if self._count == 1:
                raise
            self._count = 1
            return self._run(start)
        self._start = self._after(rows)
        packed: bytes = msgpack.packb(list(zip(arrays, self._kept, strict=True)))
        return packed

    def _next(self, start: int, count: int) -> RowidRange:
        if self._rowids < _MAX_RANGE_ROWS or 0 < self._rowids * self._row_bytes <= 2 * self._file_bytes:
            # The rowids are few, or lie close together. So a seek will do for a count.
            stop = self._rowid_after(start + count, 0) if start + count <= self._rows.last else None
        else:
            stop = self._rowid_after(start, count)
        return self._rows._replace(first=start, last=self._rows.last if stop is None else stop - 1)

    def _after(self, rows: RowidRange) -> int | None:
        return None if rows.last == self._rows.last else rows.last + 1

    def _rowid_after(self, start: int, rows: int) -> int | None:
        return next((rowid for (rowid,) in self._driver.execute(self._skip, (start, rows)).fetchall()), None)


@keyword_record
class RowRange(SqliteRows):
    """Rows that are yet to be read. A brewer on another host gets them read."""

    rows: RowidRange
    file: SharedFile | None

    def batches(self, work: Work) -> Iterator[Batch]:
        if not self.file:
            yield from super().batches(work)
        for data in self._read():
            yield from self._holding(data).batches(work)

    def shipped(self) -> Self:
        return self._holding(b"".join(self._read())) if self.file else self

    def _holding(self, data: bytes) -> Self:
        return replace(self, parts=[data], file=None)

    def _read(self) -> Iterator[bytes]:
        if not self.file:
            return
        try:
            with closing(self.file.connect()) as driver:
                yield from (
                    piece.data for piece in iter(partial(TableScan(driver, self.rows).fetch, BATCH_BYTES), None)
                )
        except (sqlite3.Error, OSError) as error:
            raise OutsideError(" ".join(str(error).split()), Place(self.describe())) from None
