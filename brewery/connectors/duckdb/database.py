"""DuckDB's dialect. A file has either one process that writes it or any number that read it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from time import monotonic
from typing import Any
from weakref import WeakSet

from brewery.cancellation import result_of, sleep
from brewery.connectors.duckdb import types
from brewery.connectors.duckdb.pieces import DuckdbRows
from brewery.connectors.duckdb.types import Export
from brewery.connectors.sql.database import (
    Answer,
    Database,
    Definition,
    Selection,
    join_table,
    require_driver,
    split_table,
    text_note,
)
from brewery.connectors.sql.statements import POSTGRESQL_STRINGS, Lexicon, Statement
from brewery.connectors.sql.stored import WIDTHS
from brewery.connectors.sql.targets import Target
from brewery.connectors.sql.typed import TableType
from brewery.errors import JobError
from brewery.schema import STR, Column
from brewery.storage.spool import Spool

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_NAP_S = 0.1
_GRACE_S = 2
"""How long a connection of this process may take to open or close."""
_FIRST_ROWS = 1024
_BYTES_PER_VALUE = 8
_COPY = "temp.main._brewery_rows"
_IN_TABLE = (
    "database_name = current_database() AND lower(schema_name) = lower(:schema) AND lower(table_name) = lower(:name)"
)
_NAME = r'"(?:[^"]|"")+"|\w+'

_connected: WeakSet[Duckdb] = WeakSet()


class Duckdb(Database):
    """Connects on each first use after `close`, so that a load need not lock the file while its rows are read."""

    lexicon = Lexicon(opaque=POSTGRESQL_STRINGS)
    max_columns = 50_000

    def __init__(self, file: Path, label: str, timeout_s: float, *, writes: bool = False) -> None:
        require_driver("duckdb", "duckdb")
        import duckdb

        self.driver_errors = (duckdb.Error, OSError, UnicodeError)
        self.file, self.label, self.timeout_s = file, label, timeout_s
        self._writes = writes
        self._driver: Any = None

    @property
    def driver(self) -> Any:
        if self._driver is None:
            with self.reporting():
                self._driver = self._connect()
                _connected.add(self)
                self._driver.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        return self._driver

    @property
    def in_transaction(self) -> bool:
        return self._writes

    def close(self) -> None:
        if self._driver is not None:
            self._driver.close()
        self._driver = None
        _connected.discard(self)

    def _stop(self) -> None:
        self._driver.interrupt()

    def writing(self) -> Duckdb:
        """Close this connection, and return one that has the file's lock and has begun a transaction."""
        self.close()
        database = Duckdb(self.file, self.label, self.timeout_s, writes=True)
        database.execute("BEGIN")
        return database

    def path(self, table: str) -> Sequence[str]:
        """Name the catalog too, since a schema may have the same name as the file."""
        return [self.execute("SELECT current_database()").rows[0][0], *split_table(table, "main")]

    def select(self, query: Statement, table: str | None) -> Selection:
        statements = self.driver.extract_statements(query.text("?"))
        if statements[-1].type.name not in ("SELECT", "MULTI"):  # A PIVOT is made of several.
            raise JobError("extract.query must be a SELECT, or another statement that only gives rows")
        source, names = self._stored(query, table)
        described = self.driver.execute(f"SELECT * FROM {source} LIMIT 0").description
        exports, columns, notes = [], [], []
        for name, (stored_name, own, *_) in zip(names, described, strict=True):
            found, held = types.export(value := self.quote(stored_name), own), types.table_type(own)
            column = Column(found.type).stored_as(types.STORE, "VARCHAR" if own.id == "null" else str(own))
            if found.can_fail and not self._holds_all(found, source):
                notes.append(text_note(name, f"a value of type {own} that is no {found.type}"))
                found = Export(f"{value}::VARCHAR", STR)
                column = column._replace(type=STR) if held.type == STR else Column(STR)
            exports.append(found)
            columns.append(column.stored_as(WIDTHS, held.width) if held.width else column)
        return Selection(names, columns, _Scan(self.driver, source, exports).fetch, notes)

    def tables(self) -> list[str]:
        query = "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = current_database()"
        return [join_table(*path[path[0] == "main" :]) for path in self.execute(query).rows]

    def definition(self, table: str) -> Definition | None:
        needs_value = "NOT is_nullable AND column_default IS NULL"
        columns = self._catalog(f"column_name, data_type, {needs_value}", "columns", table, "ORDER BY column_index")
        if not columns:
            return None
        is_key = "AND constraint_type IN ('PRIMARY KEY', 'UNIQUE')"
        keys = self._catalog("constraint_type = 'PRIMARY KEY', constraint_column_names", "constraints", table, is_key)
        for (listed,) in self._catalog("expressions::VARCHAR[]", "indexes", table, "AND is_unique"):
            keys.append((False, [split_table(each, "")[1] if re.fullmatch(_NAME, each) else "?" for each in listed]))
        return Definition(
            {name: type for name, type, _ in columns},
            [frozenset(key) for _, key in keys],
            [name for name, _, is_required in columns if is_required],
            next((key for is_primary, key in keys if is_primary), ()),
        )

    def table_type(self, column_type: str) -> TableType:
        with self.reporting():
            return types.table_type(self.driver.sqltype(column_type))

    def target(self, column_type: str) -> Target:
        return self.table_type(column_type).target

    def _column_type(self, column: Column, key_size: int) -> str:
        with self.reporting():
            return str(self.driver.sqltype(types.column_type(column)))

    def _catalog(self, terms: str, view: str, table: str, rest: str = "") -> list[tuple[Any, ...]]:
        query = f"SELECT {terms} FROM duckdb_{view}() WHERE {_IN_TABLE} {rest}"
        return self.run(query, self.catalog_names(table)).rows

    def _stored(self, query: Statement, table: str | None) -> tuple[str, list[str]]:
        """A table with row ids that holds the rows of a query, and the names that the query gives its columns."""
        if table and query.text("?") == f"SELECT * FROM {self.quote_table(table)}":
            names = list(found.columns) if (found := self.definition(table)) else []
            if self._catalog("1", "tables", table) and "rowid" not in map(str.lower, names):
                return self.quote_table(table), names
        names = self.driver.sql(query.text("?"), params=query.values or None).columns
        aliases = ", ".join(f"c{place}" for place in range(len(names)))
        self.execute(query.within(f"CREATE TEMP TABLE {_COPY} AS SELECT * FROM (", f"\n) AS query({aliases})"))
        return _COPY, names

    def _holds_all(self, export: Export, source: str) -> bool:
        import duckdb

        try:
            self.driver.execute(f"SELECT max(hash({export.sql})) FROM {source}").fetchall()
        except (duckdb.DataError, duckdb.InvalidInputException):
            return False
        return True

    def _connect(self) -> Any:
        """An empty database stands in for a file that does not exist yet."""
        import duckdb

        if not self._writes and not os.path.exists(self.file):
            return duckdb.connect(config=_CONFIG)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        started = ours_at = monotonic()
        while True:
            try:
                # Without the prefix, DuckDB would also open a CSV or SQLite file.
                return duckdb.connect(f"duckdb:{self.file}", read_only=not self._writes, config=_CONFIG)
            except duckdb.Error as error:
                if any(each.file == self.file for each in list(_connected)):
                    ours_at = monotonic()
                may_pass = _is_locked(error) or (_is_open_here(error) and monotonic() - ours_at < _GRACE_S)
                if not may_pass or monotonic() - started > self.timeout_s:
                    raise
            sleep(_NAP_S)

    def _execute(self, statement: Statement) -> Answer:
        """Run a statement in another thread, since DuckDB does not look for Ctrl-C during a long task."""
        with ThreadPoolExecutor(1, "brewery-duckdb") as thread:
            running = thread.submit(_answer, self.driver, statement)
            try:
                return result_of(running)
            finally:
                while not running.done():
                    self._stop()
                    wait([running], _NAP_S)

    def _explain(self, error: Exception) -> tuple[str, str | None]:
        if _is_locked(error):
            hint = "Close the program that has it open. connection.timeout sets the wait."
            return f"the database was still locked after {self.timeout_s:g} s", hint
        if _is_open_here(error):
            return "this program has another connection to the database", "Close that one first."
        message = str(error).partition("\n\nLINE ")[0]
        if re.search(r"INSTALL|Missing Extension", message):
            return message.splitlines()[0], "Brewery does not let DuckDB download or load extensions."
        return message, None


class _Scan:
    """Has DuckDB write one range of row ids after another as Parquet."""

    def __init__(self, driver: Any, source: str, exports: Sequence[Export]) -> None:
        self._driver = driver
        self._select = f"SELECT {', '.join(f'{each.sql} AS c{at}' for at, each in enumerate(exports))} FROM {source}"
        first, last = driver.execute(f"SELECT min(rowid), max(rowid) FROM {source}").fetchone()
        self._start: int = first or 0
        self._stop: int = 0 if last is None else last + 1
        self._least_row_bytes = _BYTES_PER_VALUE * len(exports)
        self._row_bytes = 0

    def fetch(self, size_bytes: int) -> DuckdbRows | None:
        """The first rows show how many make a piece."""
        while self._start < self._stop:
            count = size_bytes // self._row_bytes + 1 if self._row_bytes else _FIRST_ROWS
            query = f"{self._select} WHERE rowid >= {self._start} AND rowid < {self._start + count}"
            self._start += count
            with closing(Spool(in_memory=True)) as spool:
                path = Path(spool.add([]).file.path)
                options = "FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0, USE_TMP_FILE false"
                (rows,) = self._driver.execute(f"COPY ({query}) TO '{path}' ({options})").fetchone()
                if rows:
                    data = path.read_bytes()
                    self._row_bytes = max(len(data) // rows, self._least_row_bytes)
                    return DuckdbRows(parts=[data])
        return None


def _answer(driver: Any, statement: Statement) -> Answer:
    cursor = driver.execute(statement.text("?"), statement.values or None)
    if re.match(r"\s*(?:INSERT|UPDATE|DELETE|MERGE)\b", statement.fragments[0]):
        return Answer([], [], cursor.fetchone()[0])
    return Answer([column[0] for column in cursor.description or ()], cursor.fetchall(), 0)


def _is_locked(error: Exception) -> bool:
    return "Could not set lock" in str(error)


def _is_open_here(error: Exception) -> bool:
    return "different configuration" in str(error) or "file handle conflict" in str(error)
