"""Loads a PostgreSQL table in one transaction, with one COPY that runs for as long as batches come."""

from __future__ import annotations

from contextlib import ExitStack, suppress

import psycopg

from brewery.connectors.base import Load
from brewery.connectors.postgresql.database import Postgresql
from brewery.connectors.sql.encoders import CopyCsv
from brewery.connectors.sql.loading import on_conflict
from brewery.connectors.sql.writer import SqlWriter
from brewery.schema import Schema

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
        if self._plan.key:
            columns = f"SELECT {self._columns} FROM {self._table} WITH NO DATA"
            database.execute(f"CREATE TEMP TABLE {_STAGE} ON COMMIT DROP AS {columns}")
            database.execute(f"ALTER TABLE {_STAGE} ADD {_ORDER} bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)")

        self._cursor = database.driver.cursor()
        self._copying = ExitStack()
        copy = f"COPY {_STAGE if self._plan.key else self._table} ({self._columns}) FROM STDIN (FORMAT csv)"
        with database.reporting(load.table):
            self._copy = self._copying.enter_context(self._cursor.copy(copy))

    def write(self, data: memoryview, rows: int) -> None:
        with self._database.reporting(self._load.table):
            self._copy.write(data)
        self._sent += rows

    def prepare(self) -> None:
        with self._database.reporting(self._load.table):
            self._copying.close()
            self._check_count(self._cursor.rowcount, self._sent)
            if self._plan.key:
                self._merge()
            self._cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")

    def close(self) -> None:
        super().close()  # First, so that nothing waits for a server that is stuck. It then rolls back.
        with suppress(psycopg.Error):
            self._copying.close()

    def _had_rows(self) -> bool:
        return self._deleted > 0

    def _lock(self) -> None:
        """Jobs take turns wherever they could clash. Appends to an existing table need not."""
        lock = "SELECT pg_advisory_xact_lock(hashtext(coalesce(:schema, current_schema())), hashtext(:name))"
        self._database.run(lock, self._database.catalog_names(self._load.table))

    def _merge(self) -> None:
        self._lock()
        key = self._database.quote_all(self._plan.key)
        # One statement may not touch a row twice, so only the last row of each key takes part.
        self._cursor.execute(f"""
            WITH latest AS (SELECT DISTINCT ON ({key}) {self._columns} FROM {_STAGE} ORDER BY {key}, {_ORDER} DESC),
            merged AS (
                INSERT INTO {self._table} ({self._columns}) OVERRIDING SYSTEM VALUE SELECT * FROM latest
                {on_conflict(self._database, self._plan)} RETURNING 1
            )
            SELECT (SELECT count(*) FROM merged), (SELECT count(*) FROM latest)
        """)
        ((loaded, sent),) = self._cursor.fetchall()
        if self._plan.others:  # Otherwise a row that is there already is rightly left alone.
            self._check_count(loaded, sent)
