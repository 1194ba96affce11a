"""Loads an SQLite table in one transaction."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import msgpack

from brewery.connectors.evolution import Change
from brewery.connectors.sql.encoders import PackedValues
from brewery.connectors.sql.load import SqlLoad
from brewery.connectors.sql.versions import ORDER
from brewery.connectors.sql.writer import SpoolingWriter
from brewery.connectors.sqlite.database import Sqlite
from brewery.connectors.sqlite.orphans import Orphan, orphans_of
from brewery.connectors.sqlite.retyping import retype
from brewery.connectors.sqlite.spellings import require_one_spelling
from brewery.connectors.sqlite.versions import SqliteVersions
from brewery.errors import DataError, shorten
from brewery.schema import Schema

_STAGE = "temp.brewery_stage"
_locked: dict[tuple[int, Path], Sqlite] = {}
"""Open transactions, by thread and file. Two loads into one file share one, or the job would wait for itself."""
_writers: dict[tuple[int, Path], list[SqliteWriter]] = {}
"""The loads that share a transaction. Foreign keys must hold only once all of them have put their rows in."""


class SqliteWriter(SpoolingWriter[Sqlite]):
    encoder_class = PackedValues

    def __init__(self, database: Sqlite, load: SqlLoad, schema: Schema, file: Path) -> None:
        super().__init__(database, load, schema)
        self._file = file
        self._holder = threading.get_ident(), file
        self._clash: DataError | None = None
        self._is_filled = False
        self._old_orphans: set[Orphan] = set()
        self._sharers = _writers.setdefault(self._holder, [])
        self._sharers.append(self)

    def file_status(self) -> os.stat_result | None:
        return self._file.stat() if self._file.exists() else None

    def prepare(self) -> None:
        super().prepare()
        self._is_filled = True
        if all(each._is_filled for each in self._sharers):
            for each in self._sharers:
                each._refuse_orphans()

    def close(self) -> None:
        _locked.pop(self._holder, None)
        _writers.pop(self._holder, None)
        super().close()

    def locked(self) -> Sqlite:
        """Start the load's transaction ahead of `prepare`, and return its connection."""
        self._lock()
        return self._database

    def _lock(self) -> None:
        if _locked.get(self._holder) is self._database:
            return
        self._database.close()
        if shared := _locked.get(self._holder):
            self._database = shared
            return
        self._database = _locked[self._holder] = Sqlite(self._file, self._database.label, self._database.timeout_s)
        self._database.execute("BEGIN EXCLUSIVE")  # Waiting for readers now means that the commit need not.
        for each in self._sharers:
            each._old_orphans = set(each._orphans(self._database))

    def _orphans(self, database: Sqlite) -> Iterator[Orphan]:
        with database.reporting(self._load.table):
            yield from orphans_of(database, self._load.table) if self._load.mode == "replace" else ()

    def _refuse_orphans(self) -> None:
        if orphan := next((each for each in self._orphans(self._database) if each not in self._old_orphans), None):
            key = ", ".join(shorten(str(value)) for value in orphan.key)
            message = f"the new rows lack the key {key}, to which a foreign key of {orphan.table} refers"
            hint = "Set load.mode to upsert. Or delete those rows first, or replace both tables in one job."
            raise DataError(message, self._place, hint)

    def _fill(self, batches: Iterator[tuple[bytes, int]]) -> None:
        self._evolve()
        plan, database = self._plan, self._database
        if not plan.definition:
            database.execute(f"CREATE TABLE {self._table} ({plan.layout})")
        elif self._load.mode == "replace":
            database.execute(f"DELETE FROM {self._table}")
            self._check_is_empty()
        self._versions.check_stored()
        if plan.period:
            database.execute(f"CREATE TABLE {_STAGE} AS SELECT {self._columns} FROM {self._table} LIMIT 0")
        database.driver.create_function("brewery_clash", 2, self._stop_at_clash)
        try:
            loaded = sum(
                database.driver.executemany(self._insert(size), values).rowcount
                for data, _ in batches
                for size, values in groupby(msgpack.unpackb(data), len)
            )
        except sqlite3.OperationalError as error:
            raise self._clash or error from None
        if plan.period:
            numbered = f"(SELECT *, _rowid_ AS {ORDER} FROM {_STAGE})"
            self.notes = [*self.notes, *self._versions.merge(numbered, loaded)]
            database.execute(f"DROP TABLE {_STAGE}")
        elif plan.others and not plan.newer_by:  # A row that is left alone is not counted.
            self._check_count(loaded, self._sent)
        require_one_spelling(database, plan, self._load.table)

    def _alter(self, changes: Sequence[Change]) -> None:
        super()._alter([change for change in changes if change.was is None])
        for change in changes:
            if change.was is not None:
                retype(self._database, self._load.table, change)

    @property
    def _versions(self) -> SqliteVersions:
        return SqliteVersions(self._database, self._plan, self._load.table, self._table)

    def _stop_at_clash(self, given: object, stored: object) -> None:
        """The driver discards an exception that an SQL function raises, so the error is also kept here."""
        self._clash = self._other_key(given, stored)
        raise self._clash

    def _insert(self, value_count: int) -> str:
        """OR ABORT overrides a table's own ON CONFLICT IGNORE or REPLACE, which would drop rows."""
        plan, quote = self._plan, self._database.quote
        width = len(plan.fits)
        rows = "VALUES " + ", ".join([f"({', '.join('?' * width)})"] * (value_count // width))
        if plan.period:
            return f"INSERT INTO {_STAGE} {rows}"
        if plan.carried:
            same = " AND ".join(f"old.{quote(name)} = new.column{plan.columns.index(name) + 1}" for name in plan.key)
            stored = ", ".join(f"old.{quote(name)}" for name in plan.carried)
            rows = f"SELECT new.*, {stored} FROM ({rows}) new LEFT JOIN {self._table} old ON {same} WHERE true"
        columns = self._database.quote_all([*plan.columns, *plan.carried])
        return f"INSERT OR ABORT INTO {self._table} ({columns}) {rows}{self._on_conflict()}"

    def _on_conflict(self) -> str:
        """A collation such as NOCASE also matches keys that differ, and their rows must not be overwritten."""
        key, others = (list(map(self._database.quote, names)) for names in (self._plan.key, self._plan.others))
        if not key:
            return ""
        updates = ", ".join(f"{name} = excluded.{name}" for name in others or key)
        clashes = (
            f"WHEN {name} <> excluded.{name} COLLATE BINARY THEN brewery_clash(excluded.{name}, {name})" for name in key
        )
        is_updated = self._versions.is_not_older("excluded.{}", "{}") if self._plan.newer_by else bool(others)
        condition = f"CASE {' '.join(clashes)} ELSE {is_updated} END"
        return f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {updates} WHERE {condition}"

    def _publish(self) -> None:
        if _locked.pop(self._holder, None):
            super()._publish()
