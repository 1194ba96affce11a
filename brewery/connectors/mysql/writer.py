"""Loads a MySQL table by INSERT, in one transaction. LOAD DATA LOCAL is often disabled, and makes errors warnings."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import suppress

import msgpack
import pymysql

from brewery.connectors.base import Load
from brewery.connectors.mysql.database import LARGEST, Mysql
from brewery.connectors.sql.encoders import ValueLists
from brewery.connectors.sql.writer import SpoolingWriter
from brewery.errors import BreweryError, DataError, OutsideError
from brewery.schema import Schema

_SESSION = "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
_HARMLESS_WARNINGS = (1287, 1592)  # Deprecated syntax, and advice on replication.
_OVERFLOW = 1690


class MysqlWriter(SpoolingWriter[Mysql]):
    encoder_class = ValueLists

    def __init__(self, database: Mysql, load: Load, schema: Schema) -> None:
        super().__init__(database, load, schema)
        self._lock_name = "brewery_" + hashlib.sha256(self._table.encode()).hexdigest()[:24]
        # CREATE cannot be rolled back, so a new table is filled under another name.
        self._stage = f"{database.quote(database.path(load.table)[0])}.{self._lock_name}"
        self._is_staged = False

    def close(self) -> None:
        if self._is_staged:
            with suppress(BreweryError):
                self._database.execute(f"DROP TABLE IF EXISTS {self._stage}")
        super().close()

    def _had_rows(self) -> bool:
        self._reconnect()
        return super()._had_rows()

    def _reconnect(self) -> None:
        self._database.close()  # The server may have dropped it as idle by now.
        self._database = Mysql(self._database.login)

    def _lock(self) -> None:
        self._reconnect()
        wait_s = self._database.login.timeout_s
        if self._database.run("SELECT GET_LOCK(:name, :s)", {"name": self._lock_name, "s": wait_s}).rows != [(1,)]:
            raise OutsideError(f"another job was still loading the table after {wait_s:g} s", self._place)

    def _fill(self, batches: Iterator[tuple[bytes, int]]) -> None:
        database, plan = self._database, self._plan
        database.execute(_SESSION)
        if not plan.definition:
            self._is_staged = True
            database.execute(f"DROP TABLE IF EXISTS {self._stage}")  # Left by a run that was killed.
            database.execute(f"CREATE TABLE {self._stage} ({plan.layout}) {database.table_options}")
        is_safe = self._is_staged or database.has_transactions(self._load.table)
        if not is_safe and self._load.atomic:
            hint = "Change it to InnoDB, or set load.atomic to false."
            raise OutsideError("the table's engine has no transactions, so a failure would show", self._place, hint)
        database.execute("BEGIN")
        if plan.definition and self._load.mode == "replace":
            database.execute(f"DELETE FROM {self._table}")  # TRUNCATE would commit.

        head = f"INSERT INTO {self._stage if self._is_staged else self._table} ({self._columns}) VALUES ".encode()
        tail = self._on_duplicate().encode()
        done = 0
        for data, _ in batches:
            for rows, values in msgpack.unpackb(data):
                if not is_safe:
                    self._note_progress(done, rows)
                self._insert(head + values + tail, rows, done)
                done += rows
        if not is_safe:
            self._note_progress(done, 0)

    def _publish(self) -> None:
        super()._publish()
        if self._is_staged:
            self._database.execute(f"RENAME TABLE {self._stage} TO {self._table}")
            self._is_staged = False

    def _on_duplicate(self) -> str:
        """MySQL updates the row that any unique index matches, by its collation. Another key is made to overflow."""
        key, others = (list(map(self._database.quote, names)) for names in (self._plan.key, self._plan.others))
        if not key:
            return ""
        same = " AND ".join(f"CAST({name} AS BINARY) <=> CAST(VALUES({name}) AS BINARY)" for name in key)
        guard = f"{key[0]} = IF({LARGEST} + (NOT ({same})), {key[0]}, NULL)"
        return " ON DUPLICATE KEY UPDATE " + ", ".join([guard, *(f"{name} = VALUES({name})" for name in others)])

    def _insert(self, statement: bytes, rows: int, before: int) -> None:
        where = f"among rows {before + 1:,} to {before + rows:,} of the load"
        # The server would hang up, often without a word. A packet also holds the byte of its command.
        if len(statement) + 1 >= (limit := self._database.max_packet_bytes):
            message = f"a statement of {len(statement):,} bytes is needed {where}, but the server's limit is {limit:,}"
            raise OutsideError(message, self._place, "Raise the server's max_allowed_packet.")
        with self._database.driver.cursor() as cursor:
            try:
                cursor.execute(statement)  # type: ignore[call-overload]
            except pymysql.DatabaseError as error:
                if error.args[0] != _OVERFLOW or str(LARGEST) not in error.args[1]:
                    raise OutsideError(f"{error.args[1]} ({where})", self._place) from None
                hint = "The keys may differ only in case, accents or spaces, or another unique index may match."
                raise DataError(f"a row {where} would overwrite one with another key", self._place, hint) from None
            # An update counts twice.
            self._check_count(min(cursor.rowcount, rows) if self._plan.key else cursor.rowcount, rows)
            warnings = self._database.execute("SHOW WARNINGS").rows if cursor.warning_count else ()
        for _, code, message in warnings:
            if code not in _HARMLESS_WARNINGS:
                raise DataError(f"a value would be changed: {message} ({where})", self._place)

    def _note_progress(self, done: int, in_doubt: int) -> None:
        emptied = "the old rows were deleted, and " if self._load.mode == "replace" else ""
        more = f", as may some of the next {in_doubt:,} have been" if in_doubt else ""
        self._left = f"{self._load.table}: {emptied}the first {done:,} row(s) were written{more}."
