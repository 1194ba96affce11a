"""Loads an SQLite table in one transaction."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import msgpack

from brewery.connectors.base import Load
from brewery.connectors.sql.encoders import PackedValues
from brewery.connectors.sql.loading import on_conflict
from brewery.connectors.sql.writer import SpoolingWriter
from brewery.connectors.sqlite.database import Sqlite
from brewery.schema import Schema

_locked: dict[tuple[int, Path], Sqlite] = {}
"""By thread and file. A job that loads two tables of one file shares the transaction, or it would wait for itself."""


class SqliteWriter(SpoolingWriter[Sqlite]):
    encoder_class = PackedValues

    def __init__(self, database: Sqlite, load: Load, schema: Schema, file: Path) -> None:
        super().__init__(database, load, schema)
        self._file = file
        self._holder = threading.get_ident(), file

    def file_status(self) -> os.stat_result | None:
        return self._file.stat() if self._file.exists() else None

    def close(self) -> None:
        _locked.pop(self._holder, None)
        super().close()

    def _lock(self) -> None:
        self._database.close()
        if shared := _locked.get(self._holder):
            self._database = shared
            return
        self._database = _locked[self._holder] = Sqlite(self._file, self._database.label, self._database.timeout_s)
        self._database.execute("BEGIN EXCLUSIVE")  # Waiting for readers now means that the commit need not.

    def _fill(self, batches: Iterator[tuple[bytes, int]]) -> None:
        plan, database = self._plan, self._database
        if not plan.definition:
            database.execute(f"CREATE TABLE {self._table} ({plan.layout})")
        elif self._load.mode == "replace":
            database.execute(f"DELETE FROM {self._table}")
        loaded = sum(
            database.driver.executemany(self._insert(size), values).rowcount
            for data, _ in batches
            for size, values in groupby(msgpack.unpackb(data), len)
        )
        if plan.others:  # Otherwise a row that is there already is rightly left alone.
            self._check_count(loaded, self._sent)

    def _insert(self, value_count: int) -> str:
        """OR ABORT overrides a table's own ON CONFLICT IGNORE or REPLACE, which would drop rows."""
        width = len(self._plan.fits)
        rows = ", ".join([f"({', '.join('?' * width)})"] * (value_count // width))
        ending = on_conflict(self._database, self._plan)
        return f"INSERT OR ABORT INTO {self._table} ({self._columns}) VALUES {rows}{ending}"

    def _publish(self) -> None:
        if _locked.pop(self._holder, None):
            super()._publish()
