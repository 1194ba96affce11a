"""SQLite's dialect. Any column may hold any value, so the types of a query are settled by its data."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from enum import IntFlag, auto
from pathlib import Path
from time import monotonic
from typing import Any

from brewery.connectors.sql.database import Answer, Database, Definition, ReachesOtherTables, Selection, answer_of
from brewery.connectors.sql.fitting import Target, holds_of
from brewery.connectors.sql.pieces import INSTANT
from brewery.connectors.sql.statements import Lexicon, Statement
from brewery.connectors.sqlite.pieces import Form
from brewery.connectors.sqlite.scan import Scan
from brewery.errors import OutsideError, Place
from brewery.schema import BOOL, BYTES, DATE, DATETIME, FLOAT, INT, STR, Type

_NAP_S = 0.25
"""SQLite waits for a lock no longer than this at a time, since Ctrl-C cannot reach it meanwhile."""
_FIRST_ROWS = 16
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


class _Seen(IntFlag):
    """The kinds of value in a column."""

    FLAG = auto()
    INT = auto()
    LONG_INT = auto()
    REAL = auto()
    DATE = auto()
    DATETIME = auto()
    INSTANT = auto()
    TEXT = auto()
    BLOB = auto()


class Sqlite(Database):
    lexicon = Lexicon(name=r'"(?:[^"]|"")*+"|`(?:[^`]|``)*+`|\[[^\]]*\]', comment=r"--[^\n]*|/\*.*?(?:\*/|\Z)")
    begin = "BEGIN IMMEDIATE"
    max_columns = 2000
    driver_errors = (sqlite3.Error, OSError, OverflowError, UnicodeError)

    def __init__(self, file: Path | None, label: str, timeout_s: float) -> None:
        """Without a file, an empty database stands in for the one that does not exist yet."""
        self.label = label
        self.timeout_s = timeout_s
        with self.reporting():
            if file:
                file.parent.mkdir(parents=True, exist_ok=True)
            self.driver = sqlite3.connect(
                file or ":memory:", timeout=_NAP_S, isolation_level=None, check_same_thread=False
            )
            # The default depends on the build. With foreign keys on, mode replace would cascade to other tables.
            self.driver.execute("PRAGMA foreign_keys = OFF")

    @property
    def in_transaction(self) -> bool:
        return self.driver.in_transaction

    def close(self) -> None:
        self.driver.close()

    def select(self, query: Statement) -> Selection:
        self._cursor(Statement(["PRAGMA temp_store = FILE"]))
        self._cursor(Statement(["BEGIN"]))  # All passes see the same rows.
        # Only a view tells the declared types of a query. It also refuses all but a SELECT.
        self._cursor(Statement([f"CREATE TEMP VIEW _brewery_query AS {query.text('(NULL)')}"]))
        declared = [row[2].upper() for row in self._cursor(Statement(["PRAGMA temp.table_info(_brewery_query)"]))]
        with closing(self._cursor(query)) as cursor:
            names = [column[0] for column in cursor.description]
        table, columns = self._stored(query, names)
        first = self._cursor(Statement([f"SELECT * FROM {table} LIMIT {_FIRST_ROWS}"])).fetchall()
        kinds = ", ".join(
            _kinds(column, declared[index], [row[index] for row in first]) for index, column in enumerate(columns)
        )
        seen = list(map(_Seen, self._cursor(Statement([f"SELECT {kinds} FROM {table}"])).fetchall()[0]))
        scan = Scan(self.driver, table, dict(zip(columns, map(_form, seen), strict=True)))
        return Selection(names, list(map(_type, seen, declared)), scan.fetch)

    def _stored(self, query: Statement, names: Sequence[str]) -> tuple[str, list[str]]:
        """A table with rowids that holds the rows of a query, and its columns. If there is none, one is filled."""
        whole = re.fullmatch(r'SELECT \* FROM ("((?:[^"]|"")*)")', query.text("?"))
        creation = self._creation("table", whole[2].replace('""', '"')) if whole else ""
        if whole and re.match(r"(?is)CREATE TABLE (?!.*(WITHOUT|_rowid_))", creation):
            return whole[1], list(map(self.quote, names))
        columns = [f"c{number}" for number in range(1, len(names) + 1)]
        self._cursor(Statement([f"CREATE TEMP TABLE _brewery_rows ({', '.join(columns)})"]))
        self._cursor(query.within("INSERT INTO _brewery_rows "))
        return "_brewery_rows", columns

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
        return Definition(types, unique_keys, [name for name, *_, is_required in columns if is_required])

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

    def column_type(self, type: Type, key_size: int) -> str:
        return _COLUMN_TYPES.get(holds_of(type), "TEXT")  # A DECIMAL column would hold floats.

    def target(self, column_type: str) -> Target:
        """The first four cases are SQLite's own rules of affinity."""
        name = column_type.upper()
        if "INT" in name:
            return Target("int")
        if _has(name, "CHAR", "CLOB", "TEXT"):
            return Target("text")
        if "BLOB" in name or not name:
            return Target("any", text_is_hex=bool(name))
        if _has(name, "REAL", "FLOA", "DOUB", "NUM", "DEC"):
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

    def _explain(self, error: Exception) -> tuple[str, str | None]:
        if _is_busy(error):
            return f"the database was still locked after {self.timeout_s:g} s", "connection.timeout sets the wait."
        return str(error), None


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", None) in ("SQLITE_BUSY", "SQLITE_BUSY_RECOVERY")


def _bindable(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float | bytes) else str(value)


def _has(name: str, *words: str) -> bool:
    return any(word in name for word in words)


def _kinds(column: str, declared: str, first: Sequence[Any]) -> str:
    """SQL for the `_Seen` of a column. It takes only a glance at values like one of the `first`, which is quicker."""
    usual, is_other = _Seen(0), ""
    for value in first if sqlite3.sqlite_version_info >= (3, 30) else ():  # Older versions lack FILTER.
        if isinstance(value, float):
            usual, is_other = _Seen.REAL, f"typeof({column}) <> 'real'"
        elif isinstance(value, int) and 1 < abs(value) <= 2**53:
            usual, is_other = _Seen.INT, f"typeof({column}) <> 'integer' OR {column} NOT BETWEEN {-(2**53)} AND {2**53}"
        elif isinstance(value, str) and not _has(declared, "DATE", "TIMESTAMP"):
            usual, is_other = _Seen.TEXT, f"typeof({column}) <> 'text'"
    others = f"FILTER (WHERE {is_other})" if usual else ""
    return f"{usual.value} | ifnull(sum(DISTINCT {_kind(column, declared)}) {others}, 0)"


def _kind(column: str, declared: str) -> str:
    """SQL for the `_Seen` of one value. Text is a date or time only in a column that is declared as one."""
    text = str(_Seen.TEXT.value)
    if _has(declared, "DATE", "TIMESTAMP"):
        shapes: Sequence[tuple[_Seen, str]] = (
            (_Seen.DATE, f"length({column}) = 10"),
            (_Seen.INSTANT, f"({column} GLOB '*:??*[-+]??:??' OR {column} GLOB '*:??*Z') AND length({column}) <= 32"),
            (_Seen.DATETIME, f"{column} GLOB '*:*[0-9]' AND length({column}) <= 26"),
        )
        is_time = f"date(substr({column}, 1, 10), '+0 days') = substr({column}, 1, 10) AND julianday({column})"
        cases = " ".join(f"WHEN {shape} THEN {kind.value}" for kind, shape in shapes)
        text = f"CASE WHEN {is_time} THEN CASE {cases} ELSE {text} END ELSE {text} END"
    return f"""CASE typeof({column}) WHEN 'text' THEN {text} WHEN 'real' THEN {_Seen.REAL.value}
        WHEN 'integer' THEN CASE WHEN {column} BETWEEN 0 AND 1 THEN {_Seen.FLAG.value}
            WHEN {column} BETWEEN {-(2**53)} AND {2**53} THEN {_Seen.INT.value} ELSE {_Seen.LONG_INT.value} END
        WHEN 'blob' THEN {_Seen.BLOB.value} END"""


def _form(seen: _Seen) -> Form:
    if seen and seen in _Seen.FLAG | _Seen.INT | _Seen.LONG_INT:
        return "integers"
    if seen in _Seen.FLAG | _Seen.INT | _Seen.LONG_INT | _Seen.REAL:
        return "numbers"
    return "texts" if seen in _Seen.TEXT | _Seen.DATE | _Seen.DATETIME | _Seen.INSTANT else "mixed"


def _type(seen: _Seen, declared: str) -> Type:
    """The first type that holds every value that was seen. Without values, the declared type decides."""
    if _Seen.BLOB in seen or (not seen and "BLOB" in declared):
        return BYTES
    for type, holds, is_candidate in (
        (BOOL, _Seen.FLAG, "BOOL" in declared),
        (INT, _Seen.FLAG | _Seen.INT | _Seen.LONG_INT, seen or "INT" in declared),
        (FLOAT, _Seen.FLAG | _Seen.INT | _Seen.REAL, seen or _has(declared, "REAL", "FLOA", "DOUB", "NUM", "DEC")),
        (DATE, _Seen.DATE, declared == "DATE"),
        (DATETIME, _Seen.DATE | _Seen.DATETIME, _has(declared, "DATE", "TIMESTAMP")),
        (INSTANT, _Seen.INSTANT, seen),
    ):
        if is_candidate and seen in holds:
            return type
    return STR
