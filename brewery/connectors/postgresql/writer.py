"""Loads a PostgreSQL table in one transaction, with one COPY that runs for as long as batches come."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress

import msgpack
import psycopg

from brewery.connectors.base import Load
from brewery.connectors.postgresql.database import Postgresql
from brewery.connectors.postgresql.encoder import CopyCsv
from brewery.connectors.postgresql.targets import changes_query, is_respelled
from brewery.connectors.sql.encoders import Doubt
from brewery.connectors.sql.loading import on_conflict
from brewery.connectors.sql.writer import SqlWriter
from brewery.errors import DataError, shorten
from brewery.piece import Extent, read
from brewery.schema import Schema
from brewery.storage.spool import Spool

_STAGE = "pg_temp.brewery_stage"
_ORDER = "brewery_input_order"


class PostgresqlWriter(SqlWriter[Postgresql]):
    encoder_class = CopyCsv

    def __init__(self, database: Postgresql, load: Load, schema: Schema) -> None:
        super().__init__(database, load, schema)
        database.execute("BEGIN ISOLATION LEVEL READ COMMITTED")  # It must see what jobs that it waits for commit.
        if not self._plan.definition or load.mode == "replace":
            self._lock()
            self._look_again()
        self._deleted = 0
        if not self._plan.definition:
            database.execute(f"CREATE TABLE {self._table} ({self._plan.layout})")
        elif load.mode == "replace":
            # TRUNCATE would block readers, this job's own source among them, and show some an empty table.
            self._deleted = database.execute(f"DELETE FROM {self._table}").rowcount
            self._check_reach()
            if database.may_keep_rows(load.table):
                self._check_is_empty()
        if self._plan.key:
            columns = f"SELECT {self._columns} FROM {self._table} WITH NO DATA"
            database.execute(f"CREATE TEMP TABLE {_STAGE} ON COMMIT DROP AS {columns}")
            database.execute(f"ALTER TABLE {_STAGE} ADD {_ORDER} bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)")

        self._spool = Spool()
        self._doubts: list[Extent] = []
        """They wait on disk, because the connection can do nothing else until the COPY ends."""
        self._cursor = database.driver.cursor()
        self._copying = ExitStack()
        copy = f"COPY {_STAGE if self._plan.key else self._table} ({self._columns}) FROM STDIN (FORMAT csv)"
        with database.reporting(load.table):
            self._copy = self._copying.enter_context(self._cursor.copy(copy))

    def prepare(self) -> None:
        with self._database.reporting(self._load.table):
            self._copying.close()
            self._check_count(self._cursor.rowcount, self._sent)
            for extent in self._doubts:
                self._settle(Doubt(*msgpack.unpackb(read([extent]))))
            if self._plan.key:
                self._merge()
            self._cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        if self._plan.definition and self._load.mode == "replace":
            self._check_reach()  # The new rows, and triggers that were deferred, may have reached further.

    def close(self) -> None:
        super().close()  # First, so that nothing waits for a server that is stuck. It then rolls back.
        with suppress(psycopg.Error):
            self._copying.close()
        self._spool.close()

    def _take(self, data: memoryview, rows: int, doubts: Sequence[Doubt]) -> None:
        with self._database.reporting(self._load.table):
            self._copy.write(data)
        self._doubts += [self._spool.add([msgpack.packb(doubt)]) for doubt in doubts]

    def _settle(self, doubt: Doubt) -> None:
        for given, stored in self._cursor.execute(changes_query(doubt.server_type), [doubt.texts]):
            if not is_respelled(doubt.server_type, given, stored):
                message = (
                    f"{shorten(given)} would not be stored as it is: as {doubt.server_type} it is {shorten(stored)}"
                )
                hint = "If that is the same value, write it that way in a step. Otherwise, change the column."
                raise DataError(message, self._place._replace(column=doubt.column), hint)

    def _check_reach(self) -> None:
        if others := self._database.changed_beside(self._load.table):
            raise self._reaches(others)

    def _had_rows(self) -> bool:
        return self._deleted > 0

    def _lock(self) -> None:
        """Jobs take turns wherever they could clash. Appends to an existing table need not."""
        lock = "SELECT pg_advisory_xact_lock(hashtext(coalesce(:schema, current_schema())), hashtext(:name))"
        self._database.run(lock, self._database.catalog_names(self._load.table))

    def _check_keys(self, key: str) -> None:
        """A loose column also matches keys that differ, and their rows must not be overwritten."""
        for name in self._database.loose_columns(self._load.table):
            if name in self._plan.key:
                text = f'CAST({self._database.quote(name)} AS text) COLLATE "C"'
                stored = f"SELECT {key} FROM {self._table} WHERE ({key}) IN (SELECT {key} FROM {_STAGE})"
                rows = f"(SELECT {key} FROM {_STAGE} UNION ALL {stored}) AS keys"
                clashes = (
                    f"SELECT min({text}), max({text}) FROM {rows} GROUP BY {key} HAVING min({text}) <> max({text})"
                )
                for one, other in self._database.execute(f"{clashes} LIMIT 1").rows:
                    raise self._other_key(one, other)

    def _merge(self) -> None:
        self._lock()
        key = self._database.quote_all(self._plan.key)
        self._check_keys(key)
        carried = [f"old.{self._database.quote(name)}" for name in self._plan.carried]
        rows = f"latest LEFT JOIN {self._table} AS old USING ({key})" if carried else "latest"
        columns = self._database.quote_all([*self._plan.columns, *self._plan.carried])
        # One statement may not touch a row twice, so only the last row of each key takes part.
        self._cursor.execute(f"""
            WITH latest AS (SELECT DISTINCT ON ({key}) {self._columns} FROM {_STAGE} ORDER BY {key}, {_ORDER} DESC),
            merged AS (
                INSERT INTO {self._table} ({columns}) OVERRIDING SYSTEM VALUE
                SELECT {", ".join(["latest.*", *carried])} FROM {rows}
                {on_conflict(self._database, self._plan)} RETURNING 1
            )
            SELECT (SELECT count(*) FROM merged), (SELECT count(*) FROM latest)
        """)
        ((loaded, sent),) = self._cursor.fetchall()
        if self._plan.others:  # Otherwise a row that is there already is rightly left alone.
            self._check_count(loaded, sent)
