"""The dialect of MySQL and MariaDB."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import compress
from typing import Any

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE, FLAG, SERVER_STATUS

from brewery.connectors.mysql import side_effects
from brewery.connectors.mysql.pieces import MysqlRows
from brewery.connectors.mysql.session import BINARY_CHARSET, Session
from brewery.connectors.mysql.side_effects import HERE
from brewery.connectors.sql.database import Answer, Database, Definition, Selection, gather, split_table
from brewery.connectors.sql.fitting import Target, decimal_size, holds_of, integer, target_of
from brewery.connectors.sql.pieces import decimal_type
from brewery.connectors.sql.server import Login
from brewery.connectors.sql.statements import Lexicon, Statement
from brewery.errors import JobError, OutsideError, shorten
from brewery.lazy import pl
from brewery.schema import BYTES, DATE, DATETIME, FLOAT, INT, STR, Type

_KEY_CHARACTERS = 700
"""InnoDB indexes 3,072 bytes, and a character may take four."""
_IN_UTC = " COMMENT 'UTC'"
"""Marks a DATETIME that holds instants. TIMESTAMP would end in 2038."""
_NOT_NULL = " NOT NULL"
"""Marks a TIMESTAMP that would store the current time in place of a missing value."""
_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_GEOMETRIES = ("geometry", "point", "linestring", "polygon", "geometrycollection", "geomcollection")
_READ_AS = {
    **dict.fromkeys((FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG), INT),
    **dict.fromkeys((FIELD_TYPE.YEAR, FIELD_TYPE.BIT), INT),
    **dict.fromkeys((FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE), FLOAT),
    **dict.fromkeys((FIELD_TYPE.TIME, FIELD_TYPE.JSON, FIELD_TYPE.NULL), STR),
    FIELD_TYPE.DATE: DATE,
    FIELD_TYPE.DATETIME: DATETIME,
    FIELD_TYPE.TIMESTAMP: DATETIME,
}
_COLUMN_TYPES = {
    "int": "bigint",
    "float": "double",
    "bool": "tinyint(1)",
    "date": "date",
    "datetime": "datetime(6)",
    "instant": "datetime(6)" + _IN_UTC,
    "time": "time(6)",
    "bytes": "longblob",
}
_TARGETS = {
    "year": Target("int", changes=r"^[1-9]\d?$", description="full years, such as 2024"),
    "float": Target("float", single=True, finite=True),
    "double": Target("float", finite=True),
    "decimal": Target("decimal", scale=0),
    "date": Target("date"),
    "datetime": Target("datetime", scale=0),
    "timestamp": Target("datetime", scale=0),
    "time": Target("time", scale=0, shape=r"^\s*-?(\d\d? )?\d{1,3}:\d\d(:\d\d(\.\d+)?)?\s*$"),
    "json": Target("text", unique_keys=True),
    "varchar": Target("text"),
    "char": Target("text", changes=" $"),
    "binary": Target("bytes"),
    **dict.fromkeys(("tinyblob", "blob", "mediumblob", "longblob", "vector"), Target("bytes")),
    **dict.fromkeys((*_GEOMETRIES, "multipoint", "multilinestring", "multipolygon"), Target("bytes")),
}
LARGEST = 2**64 - 1


class Mysql(Database):
    name_quote = "`"
    max_columns = 1017
    driver_errors = (pymysql.Error, OSError, UnicodeError, RuntimeError)
    """PyMySQL raises the last of these if a login method needs another package."""

    def __init__(self, login: Login) -> None:
        self.label = f"MySQL at {login.address}"
        self.login = login
        self._connect()

    def _connect(self) -> None:
        login = self.login
        with self.reporting():
            self.driver = pymysql.connect(
                host=login.host,
                port=login.port,
                unix_socket=login.host if login.host.startswith("/") else None,
                user=login.user,
                password=(login.password or "").encode(),
                database=login.database,
                charset="utf8mb4",
                autocommit=True,
                client_flag=CLIENT.FOUND_ROWS,
                ssl=login.tls_context() if login.tls else None,
                ssl_disabled=not login.tls,
                connect_timeout=login.connect_s,
                read_timeout=login.connect_s,
                write_timeout=login.connect_s,
            )
        self.session = Session(self.driver, login.timeout_s + 1)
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
        return bool(self.driver.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)  # type: ignore[attr-defined]

    def close(self) -> None:
        self.session.close()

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
            self.execute(f"SHOW CREATE DATABASE {self.quote(self.path(table)[0])}")
            statements = [f"CREATE TABLE {name} (a int)"]
        else:
            column = self.quote(next(iter(definition.columns)))
            more = {"replace": [f"DELETE FROM {name}"], "upsert": [f"UPDATE {name} SET {column} = NULL"]}
            statements = [f"INSERT INTO {name} () VALUES ()", *more.get(mode, [])]
        for statement in statements:
            self.run("PREPARE brewery_probe FROM :statement", {"statement": statement})

    def select(self, query: Statement) -> Selection:
        self.execute("SET SESSION TRANSACTION READ ONLY")
        fields = self._stream(query)
        types = list(map(_type, fields))
        singles = [field.type_code == FIELD_TYPE.FLOAT for field in fields]
        wide = [index for index, field in enumerate(fields) if _may_pass_63_bits(field)]
        if (wide or any(singles)) and re.match(r"(?i)SELECT\b|WITH\b|\(", query.fragments[0]):
            self.close()  # The connection is in the middle of an answer.
            self._connect()
            self.execute("SET SESSION TRANSACTION READ ONLY")
            for index in self._past_63_bits(query, len(fields), wide) if wide else ():
                types[index] = Type("other", foreign=pl.UInt64())
            # The server prints only six digits of a FLOAT, but all those of a DOUBLE.
            columns = ", ".join(f"c{index}{' + 0e0' * is_single}" for index, is_single in enumerate(singles))
            self._stream(_select_from(_keeping_order(query), len(fields), columns) if any(singles) else query)
        is_bits = [field.type_code == FIELD_TYPE.BIT for field in fields]

        def fetch(size_bytes: int) -> MysqlRows | None:
            packets, ends = self.session.packets(size_bytes)
            return MysqlRows(parts=[packets], ends=ends, is_bits=is_bits, is_single=singles) if ends else None

        return Selection([field.name for field in fields], types, fetch)

    def _past_63_bits(self, query: Statement, width: int, indexes: Sequence[int]) -> list[int]:
        tests = ", ".join(f"max(c{index}) > {LARGEST // 2}" for index in indexes)
        try:
            (answers,) = self.execute(_select_from(query, width, tests)).rows
        except OutsideError:  # Not every query can be a subquery. A value that is too large is then a bad row.
            return []
        return list(compress(indexes, answers))

    def _stream(self, query: Statement) -> list[Any]:
        self.session.start(query)
        if not self.session.fields:
            raise JobError("the query has no columns")
        return self.session.fields

    def definition(self, table: str) -> Definition | None:
        names = self.catalog_names(table)
        query = f"""SELECT column_name, column_type, column_comment, is_nullable, column_default, extra
            FROM information_schema.columns WHERE {HERE} ORDER BY ordinal_position"""
        columns = self.run(query, names).rows
        types = {
            name: type
            + _IN_UTC * (comment == "UTC" and type.startswith("datetime"))
            + _NOT_NULL * (is_nullable == "NO" and type.startswith("timestamp"))
            for name, type, comment, is_nullable, *_ in columns
        }
        if not types:
            return None
        keys: dict[str, set[str]] = {}
        indexed = f"SELECT index_name, column_name FROM information_schema.statistics WHERE {HERE} AND NOT non_unique"
        for index, name in self.run(indexed, names).rows:
            keys.setdefault(index, set()).add(name or "an expression")
        required = [
            name
            for name, _, _, is_nullable, default, extra in columns
            if is_nullable == "NO" and default is None and not re.search("(?i)auto_increment|generated", extra)
        ]
        return Definition(types, list(map(frozenset, keys.values())), required)

    def check_replace(self, table: str) -> None:
        side_effects.check_catalogue(self, table)

    def column_type(self, type: Type, key_size: int) -> str:
        holds = holds_of(type)
        if holds == "decimal":
            return f"decimal{decimal_size(type)}"
        if key_size and holds in ("text", "json", "bytes"):
            return f"{'varbinary' if holds == 'bytes' else 'varchar'}({_KEY_CHARACTERS // key_size})"
        return _COLUMN_TYPES.get(holds, "longtext")

    @property
    def table_options(self) -> str:
        """The default collation would take `a`, `A` and `a ` for one key."""
        collation = "utf8mb4_nopad_bin" if self.is_mariadb else "utf8mb4_0900_bin"
        return f"ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE {collation}"

    def target(self, column_type: str) -> Target:
        if column_type.startswith(("enum(", "set(")):
            found = re.findall(r"'((?:[^']|'')*)'", column_type)
            choices = tuple(each.replace("''", "'").replace("\\\\", "\\") for each in found)
            return Target("text", choices=choices) if column_type.startswith("enum") else _set_of(choices)
        if column_type == "tinyint(1)":
            return Target("flag")
        if column_type.startswith("varbinary"):
            return Target("bytes")
        name, size = re.findall(r"(\w+)(?:\((\d+))?", column_type)[0]
        if name in _INTEGER_BITS:
            return integer(_INTEGER_BITS[name], signed="unsigned" not in column_type)
        if name == "bit":
            return integer(int(size), signed=False)
        target = target_of(column_type.partition(" ")[0], _TARGETS)._replace(required=column_type.endswith(_NOT_NULL))
        in_utc = column_type.endswith(_IN_UTC) or (name == "timestamp" and self._is_in_utc)
        return target._replace(holds="instant") if in_utc else target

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


def _set_of(choices: Sequence[str]) -> Target:
    """A SET takes a number for the bits of its members, and any spelling that its collation finds equal."""
    member = "|".join("".join(rf"\x{{{ord(character):x}}}" for character in choice) for choice in choices)
    description = f"any of {', '.join(map(repr, choices[:20]))}, with commas between"
    return Target("text", shape=f"^(({member})(,({member}))*)?$", description=description)


def _may_pass_63_bits(field: Any) -> bool:
    """Such a column is read as an int, which steps can work with, unless it has a value that is too large."""
    if field.type_code == FIELD_TYPE.BIT:
        return bool(field.length == 64)
    return field.type_code == FIELD_TYPE.LONGLONG and bool(field.flags & FLAG.UNSIGNED and field.org_name)


def _select_from(query: Statement, width: int, columns: str) -> Statement:
    """A SELECT from the rows of a query, whose columns it calls `c0`, `c1` and so on."""
    names = ", ".join(f"c{index}" for index in range(width))
    return query.within(f"WITH brewery_rows ({names}) AS (", f") SELECT {columns} FROM brewery_rows")


def _keeping_order(query: Statement) -> Statement:
    """MariaDB ignores the ORDER BY of a subquery that has no limit."""
    sql = query.text("?")
    has_limit = re.search(r"(?i)\b(LIMIT[\s\d?,]+(OFFSET[\s\d?]+)?|ROWS?(\s+ONLY|\s+WITH\s+TIES)?\s*)$", sql)
    return (
        query.within("", f" LIMIT {LARGEST}")
        if re.search(r"(?i)\b(ORDER|GROUP)\s+BY\b", sql) and not has_limit
        else query
    )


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


def _type(field: Any) -> Type:
    is_unsigned = bool(field.flags & FLAG.UNSIGNED)
    if field.type_code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):  # Its length counts a point and a sign.
        return decimal_type(field.length - (field.scale > 0) - (not is_unsigned), field.scale)
    is_text = field.charsetnr != BINARY_CHARSET
    return _READ_AS.get(field.type_code) or (STR if is_text else BYTES)
