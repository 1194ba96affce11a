"""The dialect of MySQL and MariaDB."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import pymysql
from pymysql.constants import CLIENT, SERVER_STATUS

from brewery.connectors.mysql import side_effects, types
from brewery.connectors.mysql.pieces import MysqlRows
from brewery.connectors.mysql.session import Session
from brewery.connectors.mysql.side_effects import HERE
from brewery.connectors.sql.database import (
    Answer,
    Database,
    Definition,
    Selection,
    gather,
    join_table,
    split_table,
    text_note,
)
from brewery.connectors.sql.server import Login
from brewery.connectors.sql.statements import Lexicon, Statement
from brewery.connectors.sql.targets import Target
from brewery.errors import JobError, OutsideError, shorten
from brewery.schema import Column, Schema

LARGEST = 2**64 - 1
_STAGE = "brewery_[0-9a-f]{24}"
_COLUMNS = f"""
    SELECT column_name, column_type, column_comment, is_nullable, column_default, extra
    FROM information_schema.columns WHERE {HERE} ORDER BY ordinal_position
"""
_SCHEMA = "SELECT 1 FROM information_schema.schemata WHERE schema_name = :schema"
_CHECKS = """
    SELECT check_clause FROM information_schema.check_constraints
    WHERE constraint_schema = :schema AND table_name = :name
"""


class Mysql(Database):
    name_quote = "`"
    max_columns = 1017
    driver_errors = (pymysql.Error, OSError, UnicodeError, RuntimeError)
    """PyMySQL raises the last of these if a login method needs another package."""

    def __init__(self, login: Login) -> None:
        self.label = f"MySQL at {login.address}"
        self.login = login
        with self.reporting():
            self.session = Session(partial(_connect, login), login.connect_s, login.timeout_s + 1)
        self.driver = self.session.driver
        try:
            waits = ("innodb_lock_wait_timeout", "lock_wait_timeout", "net_write_timeout")
            settings = ", ".join(f"{name} = {max(login.timeout_s, 1):.0f}" for name in waits)
            # A server's own defaults may cut answers short, or hide the note that a value was changed.
            self.execute(f"SET {settings}, sql_select_limit = {LARGEST}, sql_notes = 1")
            zone = "IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)"
            facts = f"SELECT @@sql_mode, version(), {zone}, @@max_allowed_packet"
            ((mode, version, zone, self.max_packet_bytes),) = self.execute(facts).rows
        except BaseException:
            self.close()
            raise
        self.is_mariadb = "MariaDB" in version
        # The session keeps the server's zone, on which NOW() depends in queries, defaults and triggers.
        self._is_in_utc = zone in ("UTC", "+00:00")
        self.lexicon = _lexicon(mode)

    @property
    def in_transaction(self) -> bool:
        return bool(self.driver.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)

    def close(self) -> None:
        self.session.close()

    def _stop(self) -> None:
        self.session.stop()

    def path(self, table: str) -> Sequence[str]:
        schema, name = split_table(table, self.login.database or "")
        self.check_name(name)
        return schema, name

    def check_name(self, name: str) -> None:
        if name != name.strip(" ") or len(name) > 64 or max(name) > "\uffff":
            hint = "A name has at most 64 characters, no emoji, and no space at either end."
            raise JobError(f"MySQL does not allow the name {shorten(name)}", hint=hint)

    def check_access(self, table: str, mode: str) -> None:
        """Preparing a statement checks its privileges."""
        name = self.quote_table(table)
        if not (definition := self.definition(table)):
            statements = [f"CREATE TABLE {name} (a int)"]
        else:
            column = self.quote(next(iter(definition.columns)))
            update = [f"UPDATE {name} SET {column} = NULL"]
            more = {"replace": [f"DELETE FROM {name}"], "upsert": update, "scd2": update}
            statements = [f"INSERT INTO {name} () VALUES ()", *more.get(mode, [])]
        for statement in statements:
            self.run("PREPARE brewery_probe FROM :statement", {"statement": statement})

    def create_schema(self, table: str) -> None:
        """Create the table's database if it is missing. Even `IF NOT EXISTS` needs the right to create."""
        schema = self.path(table)[0]
        if not self.run(_SCHEMA, {"schema": schema}).rows:
            self.execute(f"CREATE DATABASE IF NOT EXISTS {self.quote(schema)} CHARACTER SET utf8mb4")

    def select(self, query: Statement, table: str | None) -> Selection:
        self.execute("SET SESSION TRANSACTION READ ONLY")
        self.execute("START TRANSACTION")  # At the usual level of isolation, all passes see the same rows.
        id, fields = self.session.prepare(query), self.session.fields
        declared, measured = self._declared(fields), self._measure(query, fields)
        self.session.start_prepared(id)
        if not (fields := self.session.fields):
            raise JobError("the query has no columns")
        names, encodings = [field.name for field in fields], list(map(types.encoding, fields))
        found = (types.read_as(field, declared.get(at), measured.get(at, ())) for at, field in enumerate(fields))
        columns, reasons = zip(*found, strict=True)

        def fetch(size_bytes: int) -> MysqlRows | None:
            packets, lengths = self.session.packets(size_bytes)
            return MysqlRows(parts=[packets], lengths=lengths, encodings=encodings) if lengths else None

        notes = [text_note(name, reason) for name, reason in zip(names, reasons, strict=True) if reason]
        return Selection(names, columns, fetch, notes)

    def _declared(self, fields: Sequence[Any]) -> dict[int, str]:
        """The types of the fields that are columns of tables, by position."""

        @cache
        def types_in(schema: bytes, table: str) -> dict[str, str]:
            names = {"schema": schema.decode(), "name": table}
            found = _column_types(self.run(_COLUMNS, names).rows)
            if self.is_mariadb and "longtext" in found.values():  # MariaDB's json is a longtext with a check.
                checks = self.run(_CHECKS, names).rows
                found |= {name: "json" for name in found if (f"json_valid({self.quote(name)})",) in checks}
            return found

        found = (field.db and types_in(field.db, field.org_table).get(field.org_name) for field in fields)
        return {position: type for position, type in enumerate(found) if type}

    def _measure(self, query: Statement, fields: Sequence[Any]) -> dict[int, Sequence[Any]]:
        """Make a first pass over the rows, if the type of a column depends on them."""
        terms = {at: term for at, field in enumerate(fields) if (term := types.measure(field, f"c{at}"))}
        if not terms:
            return {}
        names, aggregates = ", ".join(f"c{at}" for at in range(len(fields))), ", ".join(terms.values())
        first_pass = query.within(f"WITH brewery_rows ({names}) AS (", f") SELECT {aggregates} FROM brewery_rows")
        try:
            (row,) = self.execute(first_pass).rows
        except OutsideError:  # Not every query can be a subquery.
            return {}
        return {at: [value] for at, value in zip(terms, row, strict=True)}

    def tables(self) -> list[str]:
        query = """SELECT table_name FROM information_schema.tables
            WHERE table_schema = database() AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"""
        return [join_table(name) for (name,) in self.execute(query).rows if not re.fullmatch(_STAGE, name)]

    def definition(self, table: str) -> Definition | None:
        names = self.catalog_names(table)
        if not (columns := self.run(_COLUMNS, names).rows):
            return None
        keys: dict[str, list[str]] = {}
        indexed = f"SELECT index_name, column_name FROM information_schema.statistics WHERE {HERE} AND NOT non_unique"
        for index, name in self.run(f"{indexed} ORDER BY seq_in_index", names).rows:
            keys.setdefault(index, []).append(name or "an expression")
        required = [
            name
            for name, _, _, is_nullable, default, extra in columns
            if is_nullable == "NO" and default is None and not re.search("(?i)auto_increment|generated", extra)
        ]
        return Definition(
            _column_types(columns), list(map(frozenset, keys.values())), required, keys.get("PRIMARY", ())
        )

    def check_replace(self, table: str) -> None:
        side_effects.check_catalogue(self, table)

    def column_types(self, schema: Schema, key: Sequence[str]) -> list[str]:
        closest = [types.closest_type(column, len(key) * (name in key)) for name, column in schema.items()]
        has_type = cache(self._has_type)
        pairs = zip(types.within_row_limits(closest), super().column_types(schema, key), strict=True)
        return [type if type and has_type(type) else usual for type, usual in pairs]

    def _column_type(self, column: Column, key_size: int) -> str:
        return types.usual_type(column.type, key_size, is_mariadb=self.is_mariadb)

    def _has_type(self, type: str) -> bool:
        """Whether this server has a type. Only those that some servers lack are tried."""
        if not type.startswith(("uuid", "inet", "vector", "xml")):
            return True
        try:
            self.execute(f"SELECT CAST(NULL AS {type})")
        except OutsideError:
            return False
        return True

    @property
    def exact_collation(self) -> str:
        """The default one would take `a`, `A` and `a ` for one key."""
        return "utf8mb4_nopad_bin" if self.is_mariadb else "utf8mb4_0900_bin"

    @property
    def table_options(self) -> str:
        return f"ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE {self.exact_collation}"

    def target(self, column_type: str) -> Target:
        if column_type == "json" and self.is_mariadb:
            column_type = "longtext"
        return types.target(column_type, is_in_utc=self._is_in_utc)

    def _execute(self, statement: Statement) -> Answer:
        session = self.session
        session.start(statement)
        try:
            names = [field.name for field in session.fields]
            answer = Answer(names, gather(session.rows()), 0 if names else session.rowcount)
        except BaseException:
            self.close()  # The connection is in the middle of an answer.
            raise
        session.finish()
        return answer

    def _explain(self, error: Exception) -> tuple[str, str | None]:
        message = str(error.args[-1]) if isinstance(error, pymysql.Error) and error.args else str(error)
        if hasattr(self, "driver"):
            return message or "the connection is closed", None
        cause = re.sub(r"^Can't connect to MySQL server on '.*?' \((?:\[Errno -?\d+\] )?(.*)\)$", r"\1", message)
        return f"cannot connect: {cause}", self.login.tls_hint(cause)


def _connect(login: Login, wait_s: float) -> Any:
    return pymysql.connect(
        host=login.host,
        port=login.port,
        unix_socket=login.host if login.host.startswith("/") else None,
        user=login.user,
        password=(login.password or "").encode(),
        database=login.database,
        charset="utf8mb4",
        autocommit=True,
        client_flag=CLIENT.FOUND_ROWS | CLIENT.PS_MULTI_RESULTS,
        ssl=login.tls_context() if login.tls else None,
        ssl_disabled=not login.tls,
        connect_timeout=wait_s,
        read_timeout=wait_s,
        write_timeout=wait_s,
    )


def _column_types(columns: Sequence[Sequence[Any]]) -> dict[str, str]:
    """The type of each row of `_COLUMNS`, with what else changes the values that it holds."""
    return {
        name: type
        + types.IN_UTC * (comment == "UTC" and type.startswith("datetime"))
        + types.NOT_NULL * (is_nullable == "NO" and type.startswith("timestamp"))
        for name, type, comment, is_nullable, *_ in columns
    }


def _lexicon(sql_mode: str) -> Lexicon:
    backslashes = "NO_BACKSLASH_ESCAPES" not in sql_mode
    texts, names = ("'", '`"') if "ANSI_QUOTES" in sql_mode else ("'\"", "`")
    escape = r"\\.|" if backslashes else ""
    return Lexicon(
        text="|".join(f"{quote}(?:{escape}[^{quote}]|{quote * 2})*+{quote}" for quote in texts),
        name="|".join(f"{quote}(?:[^{quote}]|{quote * 2})*+{quote}" for quote in names),
        comment=r"(?:--(?=\s|\Z)|#)[^\n]*|/\*.*?\*/",
        backslashes=backslashes,
    )
