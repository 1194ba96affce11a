"""Loads a PostgreSQL table in one transaction, with one COPY that runs for as long as batches come.

If the columns may have to change, the batches wait on disk until the last has come. ALTER TABLE keeps out every reader
until the commit, and this job's own source may be one.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress

import msgpack
import psycopg

from brewery.connectors.postgresql.database import Postgresql
from brewery.connectors.postgresql.encoder import CopyBinary, CopyCsv, copy_encoder
from brewery.connectors.postgresql.targets import changes_query, is_respelled
from brewery.connectors.postgresql.versions import PostgresqlVersions
from brewery.connectors.sql.encoders import ServerCheck
from brewery.connectors.sql.load import SqlLoad
from brewery.connectors.sql.loading import on_conflict
from brewery.connectors.sql.versions import ORDER
from brewery.connectors.sql.writer import SqlWriter
from brewery.errors import DataError, OutsideError, shorten
from brewery.piece import Extent, read
from brewery.schema import Schema
from brewery.storage.spool import Spool

_STAGE = "pg_temp.brewery_stage"


class PostgresqlWriter(SqlWriter[Postgresql]):
    encoder: CopyCsv

    def __init__(self, database: Postgresql, load: SqlLoad, schema: Schema) -> None:
        super().__init__(database, load, schema)
        self._spool = Spool()
        self._server_checks: list[Extent] = []
        """The checks wait on disk, because the connection can do nothing else until the COPY ends."""
        self._waiting: list[Extent] | None = [] if self._plan.changes else None
        self._copying = ExitStack()
        self._deleted = 0
        if self._waiting is None:
            self._start()

    def _start(self) -> None:
        database, load = self._database, self._load
        if not self._plan.definition:
            database.create_schema(load.table)
        database.execute("BEGIN ISOLATION LEVEL READ COMMITTED")  # A load must see what the jobs before it commit.
        if not self._plan.definition or load.mode == "replace" or self._changes:
            self._lock()
            self._look_again()
        if self._changes:
            database.execute(f"LOCK TABLE {self._table}")  # No value may arrive between its check and the change.
            self._evolve()
        if not self._plan.definition:
            database.execute(f"CREATE TABLE {self._table} ({self._plan.layout})")
        elif load.mode == "replace":
            # TRUNCATE would block readers, this job's own source among them, and show some an empty table.
            self._deleted = database.execute(f"DELETE FROM {self._table}").rowcount
            self._check_other_tables()
            if database.may_keep_rows(load.table):
                self._check_is_empty()
        if self._plan.key:
            columns = f"SELECT {self._columns} FROM {self._table} WITH NO DATA"
            database.execute(f"CREATE TEMP TABLE {_STAGE} ON COMMIT DROP AS {columns}")
            database.execute(f"ALTER TABLE {_STAGE} ADD {ORDER} bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)")
        self._cursor = database.driver.cursor()
        target = _STAGE if self._plan.key else self._table
        copy = f"COPY {target} ({self._columns}) FROM STDIN (FORMAT {self.encoder.format})"
        with database.reporting(load.table):
            self._copy = self._copying.enter_context(self._cursor.copy(copy))
            self._copy.write(self.encoder.header)

    def prepare(self) -> None:
        with self._database.reporting(self._load.table):
            if self._waiting is not None:
                self._start()
                for extent in self._waiting:
                    self._copy.write(memoryview(read([extent])))
            self._copy.write(self.encoder.trailer)
            self._copying.close()
            self._check_count(self._cursor.rowcount, self._sent)
            if self._plan.definition and isinstance(self.encoder, CopyBinary):
                self._check_types()
            for extent in self._server_checks:
                self._settle(ServerCheck(*msgpack.unpackb(read([extent]))))
            if self._plan.key:
                self._merge()
            self._cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        if self._plan.definition and self._load.mode == "replace":
            self._check_other_tables()  # The new rows, and triggers that were deferred, may have reached further.

    def close(self) -> None:
        super().close()  # Close first, so that nothing waits for a stuck server, which then rolls back.
        with suppress(psycopg.Error):
            self._copying.close()
        self._spool.close()

    def _new_encoder(self) -> CopyCsv:
        plan = self._plan
        self._types = {name: plan.types[name] for name in plan.columns}
        return copy_encoder(self._load.table, plan.fits, list(self._types.values()))

    def _check_types(self) -> None:
        """Binary values do not name their types, so a column that changed before the COPY would have misread them."""
        definition = self._database.definition(self._load.table)
        if not (definition and self._types.items() <= definition.columns.items()):
            raise OutsideError("the table was created or changed during the run", self._place, "Run the job again.")

    def _take(self, data: memoryview, rows: int, server_checks: Sequence[ServerCheck]) -> None:
        if self._waiting is not None:
            self._waiting.append(self._spool.add([data]))
        else:
            with self._database.reporting(self._load.table):
                self._copy.write(data)
        self._server_checks += [self._spool.add([msgpack.packb(check)]) for check in server_checks]

    def _settle(self, check: ServerCheck) -> None:
        for given, stored in self._cursor.execute(changes_query(check.server_type), [check.texts]):
            if not is_respelled(check.server_type, given, stored):
                message = (
                    f"{shorten(given)} would not be stored as it is: as {check.server_type} it is {shorten(stored)}"
                )
                hint = "If that is the same value, write it that way in a step. Otherwise, change the column."
                raise DataError(message, self._place._replace(column=check.column), hint)

    def _check_other_tables(self) -> None:
        if others := self._database.changed_beside(self._load.table):
            raise self._reaches(others)

    def _had_rows(self) -> bool:
        return self._deleted > 0 or (not self._database.in_transaction and super()._had_rows())

    def _lock(self) -> None:
        """Lock out other jobs that could clash with this one. Appends to an existing table cannot clash."""
        lock = "SELECT pg_advisory_xact_lock(hashtext(coalesce(:schema, current_schema())), hashtext(:name))"
        self._database.run(lock, self._database.catalog_names(self._load.table))

    def _check_keys(self, key: str) -> None:
        """Refuse to overwrite a row whose key differs from the new one, but is equal under the column's collation."""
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
        versions = PostgresqlVersions(self._database, self._plan, self._load.table, self._table)
        if self._plan.period:
            self.notes = [*self.notes, *versions.merge(_STAGE, self._sent)]
            return
        condition = f"WHERE {versions.is_not_older('excluded.{}', 'stored.{}')}" if self._plan.newer_by else ""
        carried = [f"old.{self._database.quote(name)}" for name in self._plan.carried]
        rows = f"latest LEFT JOIN {self._table} AS old USING ({key})" if carried else "latest"
        columns = self._database.quote_all([*self._plan.columns, *self._plan.carried])
        # One statement may not touch a row twice, so only the last row of each key takes part.
        self._cursor.execute(f"""
            WITH latest AS (
                SELECT DISTINCT ON ({key}) {self._columns} FROM {_STAGE} ORDER BY {key}, {versions.newest_first()}
            ),
            merged AS (
                INSERT INTO {self._table} AS stored ({columns}) OVERRIDING SYSTEM VALUE
                SELECT {", ".join(["latest.*", *carried])} FROM {rows}
                {on_conflict(self._database, self._plan)} {condition} RETURNING 1
            )
            SELECT (SELECT count(*) FROM merged), (SELECT count(*) FROM latest)
        """)
        ((loaded, sent),) = self._cursor.fetchall()
        if self._plan.others and not condition:  # A row that is left alone is not counted.
            self._check_count(loaded, sent)
