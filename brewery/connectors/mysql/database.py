"""The dialect of MySQL and MariaDB."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pymysql
from pymysql.constants import CLIENT, FIELD_TYPE, FLAG, SERVER_STATUS

from brewery.connectors.mysql.pieces import MysqlRows
from brewery.connectors.sql.database import Answer, Database, Definition, Selection, answer_of, split_table
from brewery.connectors.sql.fitting import Target, decimal_size, holds_of, target_of
from brewery.connectors.sql.pieces import decimal_type, packing
from brewery.connectors.sql.server import Login
from brewery.connectors.sql.statements import Lexicon, Statement
from brewery.errors import JobError, shorten
from brewery.lazy import pl
from brewery.schema import DATE, DATETIME, FLOAT, INT, STR, Type

_BINARY_CHARSET = 63
_HEADER_BYTES = 4
"""Of a packet: its length in three bytes, and its number in one."""
_END_OR_ERROR = 254
"""Those packets start with this byte or the next."""
_KEY_CHARACTERS = 700
"""InnoDB indexes 3,072 bytes, and a character may take four."""
_IN_UTC = " COMMENT 'UTC'"
"""Marks a DATETIME that holds instants. TIMESTAMP would end in 2038."""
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
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint", "bit"), Target("int")),
    "year": Target("int", changes=r"^\d\d?$"),
    "float": Target("float", single=True, finite=True),
    "double": Target("float", finite=True),
    "decimal": Target("decimal", scale=0),
    "date": Target("date"),
    "datetime": Target("datetime", scale=0),
    "timestamp": Target("datetime", scale=0),
    "time": Target("time", scale=0),
    "varchar": Target("text"),
    "char": Target("text", changes=" $"),
    "binary": Target("bytes"),
    **dict.fromkeys(("tinyblob", "blob", "mediumblob", "longblob"), Target("bytes")),
}
LARGEST = 2**64 - 1
_HERE = "table_schema = :schema AND table_name = :name"


class Mysql(Database):
    name_quote = "`"
    max_columns = 1017
    driver_errors = (pymysql.Error, OSError, UnicodeError, RuntimeError)
    """The last is for a way to log in that needs another package."""

    def __init__(self, login: Login) -> None:
        self.label = f"MySQL at {login.address}"
        self.login = login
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
                write_timeout=login.timeout_s,
            )
        # PyMySQL has one limit for the greeting and for answers, and no public way to raise it afterwards.
        self.driver._read_timeout = login.timeout_s + 1  # type: ignore[attr-defined]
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
        self._is_mariadb = "MariaDB" in version
        # The session keeps the server's zone, on which NOW() depends in queries, defaults and triggers.
        self._is_in_utc = zone in ("UTC", "+00:00")
        self.lexicon = _lexicon(mode)

    @property
    def in_transaction(self) -> bool:
        return bool(self.driver.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)  # type: ignore[attr-defined]

    def close(self) -> None:
        if result := getattr(self.driver, "_result", None):
            result.unbuffered_active = False  # PyMySQL would read an unfinished query to its end.
        with suppress(pymysql.Error):
            self.driver.close()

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
        cursor = self.driver.cursor(pymysql.cursors.SSCursor)
        cursor.execute(query.text("%s"), query.values or None)
        if not cursor.description:
            raise JobError("the query has no columns")
        fields = cursor._result.fields  # type: ignore[attr-defined]  # Only these tell text from bytes.
        notes = [
            f"the server sends six digits of the FLOAT {field.name!r}; a query that casts it to DOUBLE gets them all"
            for field in fields
            if field.type_code == FIELD_TYPE.FLOAT
        ]
        is_bits = [field.type_code == FIELD_TYPE.BIT for field in fields]
        fetch = packing(self._payloads(cursor), partial(MysqlRows, is_bits=is_bits))
        return Selection([field.name for field in fields], list(map(_type, fields)), fetch, notes)

    def _payloads(self, cursor: Any) -> Iterator[bytes]:
        """The rows as they came, for brewers to parse. A cursor that was let go would read them all."""
        while not (packet := cursor.connection._read_packet()).is_eof_packet():
            yield packet.get_all_data()
            yield from _buffered_payloads(cursor.connection)
        cursor._result.unbuffered_active = False

    def definition(self, table: str) -> Definition | None:
        names = self.catalog_names(table)
        columns = f"SELECT column_name, column_type, column_comment FROM information_schema.columns WHERE {_HERE}"
        types = {
            name: type + (_IN_UTC if comment == "UTC" and type.startswith("datetime") else "")
            for name, type, comment in self.run(f"{columns} ORDER BY ordinal_position", names).rows
        }
        if not types:
            return None
        keys: dict[str, set[str]] = {}
        indexed = f"SELECT index_name, column_name FROM information_schema.statistics WHERE {_HERE} AND NOT non_unique"
        for index, name in self.run(indexed, names).rows:
            keys.setdefault(index, set()).add(name or "an expression")
        dependants = """SELECT DISTINCT table_name FROM information_schema.referential_constraints
            WHERE unique_constraint_schema = :schema AND referenced_table_name = :name AND table_name <> :name
            AND delete_rule NOT IN ('RESTRICT', 'NO ACTION')"""
        return Definition(
            types, list(map(frozenset, keys.values())), [row[0] for row in self.run(dependants, names).rows]
        )

    def has_transactions(self, table: str) -> bool:
        engines = "information_schema.tables JOIN information_schema.engines USING (engine)"
        query = f"SELECT transactions FROM {engines} WHERE {_HERE}"
        return ("NO",) not in self.run(query, self.catalog_names(table)).rows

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
        collation = "utf8mb4_nopad_bin" if self._is_mariadb else "utf8mb4_0900_bin"
        return f"ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE {collation}"

    def target(self, column_type: str) -> Target:
        if column_type.startswith("enum("):
            choices = re.findall(r"'((?:[^']|'')*)'", column_type)
            return Target("text", choices=tuple(each.replace("''", "'").replace("\\\\", "\\") for each in choices))
        if column_type == "tinyint(1)":
            return Target("flag")
        if column_type.startswith("varbinary"):
            return Target("bytes")
        if re.match(r"bigint(\(\d+\))? unsigned", column_type):
            return Target("decimal", scale=0)
        target = target_of(column_type.partition(" ")[0], _TARGETS)
        in_utc = column_type.endswith(_IN_UTC) or (column_type.startswith("timestamp") and self._is_in_utc)
        return target._replace(holds="instant") if in_utc else target

    def _execute(self, statement: Statement) -> Answer:
        cursor = self.driver.cursor(pymysql.cursors.SSCursor)
        cursor.execute(statement.text("%s"), statement.values or None)
        try:
            answer = answer_of(cursor)
        except BaseException:
            self.close()  # It is in the middle of an answer.
            raise
        cursor.close()  # A procedure may fail after its first result.
        return answer

    def _explain(self, error: Exception) -> tuple[str, str | None]:
        message = str(error.args[-1]) if isinstance(error, pymysql.Error) and error.args else str(error)
        if hasattr(self, "driver"):
            return message or "the connection is closed", None
        cause = re.sub(r"^Can't connect to MySQL server on '.*?' \((?:\[Errno -?\d+\] )?(.*)\)$", r"\1", message)
        return f"cannot connect: {cause}", self.login.tls_hint(cause)


def _buffered_payloads(connection: Any) -> list[bytes]:
    """Take the whole rows that have arrived, which PyMySQL does slowly. Any other packet is left for it to read."""
    data = connection._rfile.peek()
    payloads, at, size = [], 0, len(data)
    while (start := at + _HEADER_BYTES) < size and data[start] < _END_OR_ERROR:
        end = start + data[at] + (data[at + 1] << 8) + (data[at + 2] << 16)
        if end > size:
            break
        payloads.append(data[start:end])
        at = end
    connection._rfile.read(at)
    connection._next_seq_id = (connection._next_seq_id + len(payloads)) % 256
    return payloads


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
    is_text = field.charsetnr != _BINARY_CHARSET
    return _READ_AS.get(field.type_code) or (STR if is_text else Type("other", foreign=pl.Binary()))
