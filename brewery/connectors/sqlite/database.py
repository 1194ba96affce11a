"""SQLite's dialect. Any column may hold any value, so the types of a query are settled by its data."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

from brewery.cancellation import check, is_cancelled
from brewery.connectors.sql.database import Answer, Database, Definition, ReachesOtherTables, Selection, answer_of
from brewery.connectors.sql.statements import Lexicon, Statement
from brewery.connectors.sql.targets import Target, holds_of
from brewery.connectors.sqlite.scan import RowidRange, SharedFile, TableScan
from brewery.connectors.sqlite.survey import STEPS_PER_PAUSE, TableSurvey, form_of, mentions, type_of
from brewery.errors import OutsideError, Place
from brewery.schema import Column

_NAP_S = 0.25
"""SQLite waits for a lock no longer than this at a time, since Ctrl-C cannot reach it meanwhile."""
_COPY = "_brewery_rows"
_COLUMN_TYPES = {
    "int": "INTEGER",
    "float": "REAL",
    "bool": "BOOLEAN",
    "date": "DATE",
    "datetime": "DATETIME",
    "instant": "DATETIME",
    "bytes": "BLOB",
}
_RESPELLED_NUMBER = (
    r"^\s*[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+|0\d+|\d{19,})\s*$"
    r"|^(\s+[-+]?|\+)\d+\s*$|^-?\d+\s+$|^-0$"
)
"""Finds text that a column would change, if the column turns text into numbers wherever it can."""
_REPLACES = r"(?i)\b(OR|CONFLICT)\s+REPLACE\b|\bREPLACE\s+INTO\b"
"""Makes an INSERT delete the rows that are in its way."""


class Sqlite(Database):
    lexicon = Lexicon(name=r'"(?:[^"]|"")*+"|`(?:[^`]|``)*+`|\[[^\]]*\]', comment=r"--[^\n]*|/\*.*?(?:\*/|\Z)")
    begin = "BEGIN IMMEDIATE"
    max_columns = 2000
    driver_errors = (sqlite3.Error, OSError, OverflowError, UnicodeError)

    def __init__(self, file: Path | None, label: str, timeout_s: float) -> None:
        """Without a file, an empty database stands in for the one that does not exist yet."""
        self.label = label
        self.timeout_s = timeout_s
        self._file = file
        with self.reporting():
            if file:
                file.parent.mkdir(parents=True, exist_ok=True)
            self.driver = sqlite3.connect(
                file or ":memory:", timeout=_NAP_S, isolation_level=None, check_same_thread=False
            )
            self.driver.set_progress_handler(lambda: None, STEPS_PER_PAUSE)
            self._inode = file.stat().st_ino if file else 0
            # The default depends on the build. With foreign keys on, mode replace would cascade to other tables.
            self.driver.execute("PRAGMA foreign_keys = OFF")

    @property
    def in_transaction(self) -> bool:
        return self.driver.in_transaction

    def close(self) -> None:
        self.driver.close()

    @contextmanager
    def reporting(self, subject: str | None = None) -> Iterator[None]:
        with super().reporting(subject):
            try:
                yield
            except sqlite3.OperationalError as error:
                # The driver discards the KeyboardInterrupt that Ctrl-C raises in the progress handler.
                if getattr(error, "sqlite_errorname", None) == "SQLITE_INTERRUPT" and not is_cancelled():
                    raise KeyboardInterrupt from None
                raise

    def _stop(self) -> None:
        self.driver.interrupt()

    def select(self, query: Statement, table: str | None) -> Selection:
        self._cursor(Statement(["PRAGMA temp_store = FILE"]))
        self._cursor(Statement(["BEGIN"]))  # All passes see the same rows.
        # Only a view tells the declared types of a query. It also refuses all but a SELECT.
        self._cursor(Statement([f"CREATE TEMP VIEW _brewery_query AS {query.text('(NULL)')}"]))
        declared = [row[2].upper() for row in self._cursor(Statement(["PRAGMA temp.table_info(_brewery_query)"]))]
        with closing(self._cursor(query)) as cursor:
            names = [column[0] for column in cursor.description]
        table, columns = self._stored(query, names)
        file = None if table == _COPY else self._shared_file()
        seen = TableSurvey(self.driver, table, file).kinds(dict(zip(columns, declared, strict=True)), table != _COPY)
        scan = TableScan(self.driver, RowidRange(table, dict(zip(columns, map(form_of, seen), strict=True))), file)
        return Selection(names, [Column(type) for type in map(type_of, seen, declared)], scan.fetch)

    def _shared_file(self) -> SharedFile | None:
        """None if some rows may be in the write-ahead log. Otherwise no writer changes the file during a read."""
        if not self._file or (os.path.exists(log := f"{self._file}-wal") and os.path.getsize(log)):
            return None
        return SharedFile(str(self._file), self._inode)

    def _stored(self, query: Statement, names: Sequence[str]) -> tuple[str, list[str]]:
        """A table with rowids that holds the rows of a query, and its columns. If there is none, one is filled.

        A generated column is copied too, or its text could pass for JSON.
        """
        whole = re.fullmatch(r'(?i)SELECT\s+\*\s+FROM\s+("((?:[^"]|"")*)"|\w+)\s*', query.text("?"))
        creation = self._creation("table", (whole[2] or whole[1]).replace('""', '"')) if whole else ""
        if whole and re.match(r"(?is)CREATE TABLE (?!.*(WITHOUT|_rowid_|\bAS\s*\())", creation):
            return whole[1], list(map(self.quote, names))
        columns = [f"c{number}" for number in range(1, len(names) + 1)]
        self._cursor(Statement([f"CREATE TEMP TABLE {_COPY} ({', '.join(columns)})"]))
        self._cursor(query.within(f"INSERT INTO {_COPY} "))
        return _COPY, columns

    def tables(self) -> list[str]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table'"
        if sqlite3.sqlite_version_info >= (3, 37):  # This one leaves out the parts of virtual tables.
            query = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type IN ('table', 'virtual')"
        return [name for (name,) in self.execute(query).rows if not name.startswith("sqlite_")]

    def definition(self, table: str) -> Definition | None:
        query = 'SELECT name, type, pk, "notnull" AND dflt_value IS NULL FROM pragma_table_info(:table)'
        columns = self.run(query, {"table": table}).rows
        if not columns:
            return None
        keys: dict[str, set[str]] = {"": {name for name, _, in_key, _ in columns if in_key}}
        indexed = """SELECT list.name, info.name FROM pragma_index_list(:table) list, pragma_index_info(list.name) info
                     WHERE list."unique" AND NOT list.partial"""
        for index, name in self.run(indexed, {"table": table}).rows:
            keys.setdefault(index, set()).add(name or "an expression")
        unique_keys = list({frozenset(key): None for key in keys.values() if key})
        # Only in a strict table does ANY keep every value as it is, like a column without a type.
        is_strict = re.search(r"(?i)\)[^)]*\bSTRICT\b[^)]*$", self._creation("table", table))
        types = {name: "" if is_strict and type.upper() == "ANY" else type for name, type, *_ in columns}
        primary_key = [name for _, name in sorted((place, name) for name, _, place, _ in columns if place)]
        return Definition(types, unique_keys, [name for name, *_, is_required in columns if is_required], primary_key)

    def check_replace(self, table: str) -> None:
        """SQLite names every change to an authorizer while it compiles a statement, those of triggers included."""
        changes: list[tuple[int, str, str]] = []

        def record(action: int, name: str | None, _column: object, _schema: object, trigger: str | None) -> int:
            if trigger and name and action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE):
                changes.append((action, name, trigger))
            return sqlite3.SQLITE_OK

        self.driver.set_authorizer(record)
        try:
            self.execute(f"EXPLAIN DELETE FROM {self.quote(table)}")
            self.execute(f"EXPLAIN INSERT INTO {self.quote(table)} DEFAULT VALUES")
        finally:
            self.driver.set_authorizer(None)
        others = [
            name
            for action, name, trigger in changes
            if name.encode().lower() != table.encode().lower()
            and (
                action != sqlite3.SQLITE_INSERT
                or re.search(_REPLACES, self._creation("trigger", trigger) + self._creation("table", name))
            )
        ]
        if others:
            raise ReachesOtherTables(others)

    def _creation(self, kind: str, name: str) -> str:
        query = "SELECT sql FROM sqlite_master WHERE type = :kind AND name = :name COLLATE NOCASE"
        return "".join(sql for (sql,) in self.run(query, {"kind": kind, "name": name}).rows)

    def _column_type(self, column: Column, key_size: int) -> str:
        return _COLUMN_TYPES.get(holds_of(column.type), "TEXT")  # A DECIMAL column would hold floats.

    def target(self, column_type: str) -> Target:
        """The first four cases are SQLite's own rules of affinity."""
        name = column_type.upper()
        if "INT" in name:
            return Target("int")
        if mentions(name, "CHAR", "CLOB", "TEXT"):
            return Target("text")
        if "BLOB" in name or not name:
            return Target("any", text_is_hex=bool(name))
        if mentions(name, "REAL", "FLOA", "DOUB", "NUM", "DEC"):
            return Target("float")
        return Target("bool") if "BOOL" in name else Target("any", changes=_RESPELLED_NUMBER)

    def _execute(self, statement: Statement) -> Answer:
        with closing(self._cursor(statement)) as cursor:
            return answer_of(cursor)

    def _cursor(self, statement: Statement) -> sqlite3.Cursor:
        values = [_bindable(value) for value in statement.values]
        deadline = monotonic() + self.timeout_s
        while True:
            started = monotonic()
            try:
                return self.driver.execute(statement.text("?"), values)
            except sqlite3.OperationalError as error:
                if not _is_busy(error) or monotonic() > deadline:
                    raise
                # SQLite does not wait for a writer that may itself be waiting for this transaction's read lock.
                if self.in_transaction and monotonic() - started < _NAP_S / 2:
                    hint = "Start a transaction that reads and then writes with BEGIN IMMEDIATE."
                    raise OutsideError("another connection is writing", Place(self.label), hint) from None
            check()

    def _explain(self, error: Exception) -> tuple[str, str | None]:
        if _is_busy(error):
            return f"the database was still locked after {self.timeout_s:g} s", "connection.timeout sets the wait."
        return str(error), None


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", None) in ("SQLITE_BUSY", "SQLITE_BUSY_RECOVERY")


def _bindable(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float | bytes) else str(value)
