"""Loads a MySQL table by INSERT, in one transaction. LOAD DATA LOCAL is often disabled, and makes errors warnings."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgpack
import pymysql

from brewery.connectors.evolution import Change
from brewery.connectors.mysql import side_effects
from brewery.connectors.mysql.database import LARGEST, Mysql
from brewery.connectors.mysql.versions import MysqlVersions
from brewery.connectors.sql.encoders import ValueLists
from brewery.connectors.sql.load import SqlLoad
from brewery.connectors.sql.versions import ORDER
from brewery.connectors.sql.writer import SpoolingWriter
from brewery.errors import BreweryError, DataError, JobError, OutsideError
from brewery.schema import Schema

_SESSION = "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
_HARMLESS_WARNINGS = (1287, 1592)  # Deprecated syntax, and advice on replication.
_OVERFLOW = 1690


class MysqlWriter(SpoolingWriter[Mysql]):
    encoder_class = ValueLists
    undoes_changes = False

    def __init__(self, database: Mysql, load: SqlLoad, schema: Schema) -> None:
        super().__init__(database, load, schema)
        self._lock_name = "brewery_" + hashlib.sha256(self._table.encode()).hexdigest()[:24]
        # CREATE cannot be rolled back, so a new table is filled under another name.
        self._stage = f"{database.quote(database.path(load.table)[0])}.{self._lock_name}"
        self._is_staged = False

    @property
    def stage(self) -> str:
        """The quoted name that a new table has until the commit."""
        return self._stage

    def close(self) -> None:
        if self._is_staged:
            with suppress(BreweryError):
                if not self._database.session.is_open:  # A cancel has ended the session, and with it the lock.
                    self._lock()
                self._database.execute(f"DROP TABLE IF EXISTS {self._stage}")
        super().close()

    def _had_rows(self) -> bool:
        self._reconnect()
        return super()._had_rows()

    def _reconnect(self) -> None:
        self._database.close()  # The server may have dropped the connection as idle by now.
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
            database.create_schema(self._load.table)
            self._is_staged = True
            database.execute(f"DROP TABLE IF EXISTS {self._stage}")  # A killed run may have left it.
            database.execute(f"CREATE TABLE {self._stage} ({plan.layout}) {database.table_options}")
        is_safe = self._is_staged or side_effects.has_transactions(database, *database.path(self._load.table))
        if not is_safe and self._load.atomic:
            message = "the table's engine is not known to have transactions, so a failure would show"
            hint = "Change it to InnoDB, or set load.atomic to false. For a view, the user must see its tables."
            raise OutsideError(message, self._place, hint)
        self._evolve()
        database.execute("BEGIN")
        changed = None
        if plan.definition and self._load.mode == "replace":
            changed = self._empty(is_safe)
        table = self._stage if self._is_staged else self._table
        target, is_merged = table, bool(plan.carried or plan.period)
        if is_merged:
            table = f"{self._stage}_rows"
            columns = f"SELECT {self._columns} FROM {target} LIMIT 0"
            database.execute(f"CREATE TEMPORARY TABLE {table} ({ORDER} SERIAL PRIMARY KEY) ENGINE = InnoDB {columns}")

        head = f"INSERT INTO {table} ({self._columns}) VALUES ".encode()
        tail = b"" if is_merged else self._on_duplicate(target).encode()
        done = 0
        for data, _ in batches:
            for rows, values in msgpack.unpackb(data):
                if not is_safe and not is_merged:
                    self._note_progress(done, rows)
                count = self._insert(head + values + tail, f"among rows {done + 1:,} to {done + rows:,} of the load")
                self._check_count(min(count, rows) if plan.key else count, rows)  # An update counts twice.
                done += rows
        if is_merged:
            if not is_safe:
                self._note_progress(0, done)
            if plan.period:
                database.execute("SET max_sort_length = 4096")  # A window sees no more of a key than this.
                self.notes = [*self.notes, *self._versions(target).merge(table, done)]
            else:
                self._merge(table)
        if not is_safe:
            self._note_progress(done, 0)
        if changed is not None:
            self._check_triggers(changed)

    def _alter(self, changes: Sequence[Change]) -> None:
        """Change all columns or none. MySQL commits each ALTER at once, so there must be only one."""
        self._database.execute(f"ALTER TABLE {self._table} {', '.join(map(self._alteration, changes))}")

    def _alteration(self, change: Change) -> str:
        database, name = self._database, self._database.quote(change.column)
        if change.was is None:  # The table's own character set may lack some characters.
            is_text = change.type.startswith(("longtext", "varchar"))
            return f"ADD COLUMN {name} {change.type}{f' COLLATE {database.exact_collation}' * is_text}"
        # MODIFY drops whatever it does not repeat, such as NOT NULL, a default or a comment.
        database.execute("SET sql_quote_show_create = 1")
        creation = database.execute(f"SHOW CREATE TABLE {self._table}").rows[0][1]
        _, found, rest = creation.partition(f"\n  {name} {change.was}")
        if not found:
            raise OutsideError("cannot find the column's definition", self._place._replace(column=change.column))
        attributes = rest.partition("\n")[0].removesuffix(",")
        return f"MODIFY {name} {change.type}{attributes}"

    def _empty(self, is_safe: bool) -> int:
        """Delete the old rows and no others. Returns what `rows_changed` must stay at."""
        database, delete = self._database, f"DELETE FROM {self._table}"  # TRUNCATE would commit.
        may_cascade: bool | None = False
        if not side_effects.sees_everything(database):
            may_cascade = side_effects.opens_other_tables(database, self._load.table) if database.is_mariadb else None
        if may_cascade:
            message = "a foreign key or a trigger links it to a table that this user may not be able to see"
            hint = "Set load.mode to upsert, or grant REFERENCES ON *.* so that every foreign key can be checked."
            raise JobError(f"replacing its rows could change another table: {message}", self._place, hint)
        if may_cascade is None and is_safe:
            # With foreign key checks off, nothing cascades. A first try with them on lets a restricting key refuse.
            for statement in ("SAVEPOINT trial", delete, "ROLLBACK TO trial", "SET foreign_key_checks = 0"):
                database.execute(statement)
        if not is_safe:
            self._left = f"{self._load.table}: the old rows may have been deleted."
        changed = side_effects.rows_changed(database) + database.execute(delete).rowcount
        if may_cascade is None:
            database.execute("SET foreign_key_checks = 1")
        self._check_triggers(changed)
        return min(changed, side_effects.rows_changed(database))  # Some engines drop all rows without counting them.

    def _check_triggers(self, changed: int) -> None:
        if side_effects.rows_changed(self._database) > changed:
            self._database.execute("ROLLBACK")
            if not self._left and self._database.execute("SHOW WARNINGS").rows:
                self._left = f"{self._load.table}: a table without transactions has kept what a trigger did to it."
            raise self._reaches(["a table that one of its triggers writes"])

    def _versions(self, target: str) -> MysqlVersions:
        return MysqlVersions(self._database, self._plan, self._load.table, target)

    def _merge(self, stage: str) -> None:
        """Upsert the rows of the temporary table: first those whose key is stored, and then the new ones."""
        plan, quote = self._plan, self._database.quote
        same = " AND ".join(f"old.{name} = new.{name}" for name in map(quote, plan.key))
        for carried, test in ((plan.carried, "IS NOT NULL"), ([], "IS NULL")):
            values = [*(f"new.{quote(name)}" for name in plan.columns), *(f"old.{quote(name)}" for name in carried)]
            # Under names of their own, these cannot be mistaken for the table's columns in the update.
            named = ", ".join(f"{value} AS brewery_{index}" for index, value in enumerate(values))
            rows = f"""SELECT {named} FROM {stage} AS new LEFT JOIN {self._table} AS old ON {same}
                WHERE old.{quote(plan.key[0])} {test} ORDER BY new.{ORDER} LIMIT {LARGEST}"""
            if not self._database.execute(f"SELECT 1 FROM ({rows}) AS loaded LIMIT 1").rows:
                continue  # The server refuses an INSERT that lacks a required column, even if it has no rows.
            head = f"INSERT INTO {self._table} ({self._database.quote_all([*plan.columns, *carried])})"
            tail = self._on_duplicate(self._table)
            self._insert(f"{head} SELECT * FROM ({rows}) AS loaded{tail}".encode(), "in the load")

    def _publish(self) -> None:
        super()._publish()
        if self._is_staged:
            self._database.execute(f"RENAME TABLE {self._stage} TO {self._table}")
            self._is_staged = False

    def _on_duplicate(self, target: str) -> str:
        """MySQL updates the row that any unique index matches, by its collation. A different key forces an overflow."""
        key, others = (list(map(self._database.quote, names)) for names in (self._plan.key, self._plan.others))
        if not key:
            return ""
        same = " AND ".join(f"CAST({name} AS BINARY) <=> CAST(VALUES({name}) AS BINARY)" for name in key)
        guard = f"{key[0]} = IF({LARGEST} + (NOT ({same})), {key[0]}, NULL)"
        updates = [f"{name} = VALUES({name})" for name in others]
        if self._plan.newer_by:
            # An assignment sees those before it. The condition stays as it was, whether its column is set or not.
            condition = self._versions(target).is_not_older("VALUES({})", "{}")
            updates = [f"{name} = IF({condition}, VALUES({name}), {name})" for name in others]
        return " ON DUPLICATE KEY UPDATE " + ", ".join([guard, *updates])

    def _insert(self, statement: bytes, where: str) -> int:
        """Returns the server's count of rows."""
        # The server would hang up, often without a word. A packet also holds the byte of its command.
        if len(statement) + 1 >= (limit := self._database.max_packet_bytes):
            message = f"a statement of {len(statement):,} bytes is needed {where}, but the server's limit is {limit:,}"
            raise OutsideError(message, self._place, "Raise the server's max_allowed_packet.")
        session = self._database.session
        try:
            session.start(statement)
        except pymysql.DatabaseError as error:
            if error.args[0] != _OVERFLOW or str(LARGEST) not in error.args[1]:
                raise OutsideError(f"{error.args[1]} ({where})", self._place) from None
            hint = "The keys may differ only in case, accents or spaces, or another unique index may match."
            raise DataError(f"a row {where} would overwrite one with another key", self._place, hint) from None
        count, warning_count = session.rowcount, session.warning_count
        warnings = self._database.execute("SHOW WARNINGS").rows if warning_count else ()
        for _, code, message in warnings:
            if code not in _HARMLESS_WARNINGS:
                raise DataError(f"a value would be changed: {message} ({where})", self._place)
        if len(warnings) < warning_count:
            hint = "Raise the server's max_error_count to see them."
            raise DataError(f"a value may be changed: the server hides some warnings ({where})", self._place, hint)
        return count

    def _note_progress(self, done: int, in_doubt: int) -> None:
        emptied = "the old rows were deleted, and " if self._load.mode == "replace" else ""
        more = f", as may some of the next {in_doubt:,} have been" if in_doubt else ""
        self._left = f"{self._load.table}: {emptied}the first {done:,} row(s) were written{more}."
