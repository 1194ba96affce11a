"""PostgreSQL's dialect."""

from __future__ import annotations

import re
import select
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import psycopg
from psycopg import generators, pq

from brewery.connectors.postgresql.pieces import ROW_LEAD, CopyText
from brewery.connectors.sql.database import Answer, Database, Definition, Selection, gather, split_table
from brewery.connectors.sql.fitting import Target, decimal_size, holds_of, target_of
from brewery.connectors.sql.pieces import INSTANT, SqlPiece, decimal_type
from brewery.connectors.sql.server import Login
from brewery.connectors.sql.statements import POSTGRESQL_STRINGS, Lexicon, Statement
from brewery.errors import JobError, OutsideError, Place, shorten
from brewery.lazy import pl
from brewery.schema import BOOL, DATE, DATETIME, FLOAT, INT, STR, Type

_MAX_NAME_BYTES = 63
_READ_AS = {
    **dict.fromkeys(("int2", "int4", "int8"), INT),
    **dict.fromkeys(("float4", "float8"), FLOAT),
    "bool": BOOL,
    "date": DATE,
    "timestamp": DATETIME,
    "timestamptz": INSTANT,
}
_COLUMN_TYPES = {
    "int": "bigint",
    "float": "double precision",
    "bool": "boolean",
    "date": "date",
    "datetime": "timestamp without time zone",
    "instant": "timestamp with time zone",
    "time": "time without time zone",
    "text": "text",
    "json": "json",
    "bytes": "bytea",
}
_TARGETS = {
    **dict.fromkeys(("smallint", "integer", "bigint"), Target("int")),
    "real": Target("float", single=True),
    "double precision": Target("float"),
    "numeric": Target("decimal"),
    "money": Target("decimal", scale=2),
    "boolean": Target("bool"),
    "date": Target("date"),
    "timestamp without time zone": Target("datetime"),
    "timestamp with time zone": Target("instant"),
    "time without time zone": Target("time", scale=6, changes=r"[-+Z]"),
    "time with time zone": Target("time", scale=6),
    "character varying": Target("text"),
    "character": Target("text", changes=" $"),
    "name": Target("text", length=_MAX_NAME_BYTES),
    '"char"': Target("text", length=1),
    "bytea": Target("bytes"),
}
_COLUMNS = """
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, atttypid AS type, atttypmod AS size FROM pg_attribute
        WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, typbasetype, typtypmod FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT attname, format_type(type, size) FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum
"""
_UNIQUE_KEYS = """
    SELECT array(
        SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
    )
    FROM pg_index WHERE indrelid = to_regclass(:table) AND indisunique AND indpred IS NULL AND indexprs IS NULL
"""
_DEPENDANTS = """
    SELECT DISTINCT conrelid::regclass::text FROM pg_constraint
    WHERE confrelid = to_regclass(:table) AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')
"""


class Postgresql(Database):
    lexicon = Lexicon(comment=r"--[^\n\r]*|/\*(?:/\*.*?\*/|.)*?\*/", opaque=POSTGRESQL_STRINGS)
    max_columns = 1600
    driver_errors = (psycopg.Error, OSError, UnicodeError)

    def __init__(self, login: Login, schema: str | None) -> None:
        self.label = f"PostgreSQL at {login.address}"
        self._login = login
        self._schema = schema
        self._copy_out = ""
        """The COPY of a selection, until its last row has been read."""
        with self.reporting():
            self.driver = psycopg.connect(_conninfo(login), autocommit=True, cursor_factory=psycopg.ClientCursor)
        try:
            if self.driver.info.parameter_status("crate_version"):
                hint = "Use `type: cratedb`, with its HTTP port, which is usually 4200."
                raise JobError("this server is CrateDB, which has no COPY and no transactions", Place(self.label), hint)
            lock_ms = f"{max(login.timeout_s * 1000, 1):.0f}"
            self._set(standard_conforming_strings="on", lock_timeout=lock_ms, idle_in_transaction_session_timeout="0")
            if schema:  # Extensions usually keep their functions in public.
                self._set(search_path=f"{self.quote(schema)}, public")
        except BaseException:
            self.close()
            raise

    @property
    def in_transaction(self) -> bool:
        return self.driver.info.transaction_status != pq.TransactionStatus.IDLE

    def close(self) -> None:
        self.driver.close()

    def path(self, table: str) -> Sequence[str]:
        schema, name = split_table(table, self._schema or "")
        self.check_name(schema)
        self.check_name(name)
        return [schema, name] if schema else [name]

    def check_name(self, name: str) -> None:
        if len(name.encode()) > _MAX_NAME_BYTES:
            raise JobError(f"PostgreSQL would cut the name {shorten(name)} to {_MAX_NAME_BYTES} bytes")

    def check_access(self, table: str, mode: str) -> None:
        names = {"table": self.quote_table(table), **self.catalog_names(table)}
        ((exists,),) = self.run("SELECT to_regclass(:table) IS NOT NULL", names).rows
        checks = {
            "INSERT": "has_any_column_privilege(:table, 'INSERT')",
            **({"DELETE": "has_table_privilege(:table, 'DELETE')"} if mode == "replace" else {}),
            **({"UPDATE": "has_any_column_privilege(:table, 'UPDATE')"} if mode == "upsert" else {}),
        }
        creation = {"CREATE": "has_schema_privilege(coalesce(:schema, current_schema()), 'CREATE')"}
        for privilege, check in (checks if exists else creation).items():
            if self.run(f"SELECT {check}", names).rows != [(True,)]:
                raise OutsideError(f"this user lacks the privilege {privilege}", Place(f"{self.label}, {table}"))

    def select(self, query: Statement) -> Selection:
        self.execute("BEGIN READ ONLY")
        # With synchronized scans, a large table is read from wherever the last scan stopped.
        self._set(datestyle="ISO", extra_float_digits="3", bytea_output="hex", synchronize_seqscans="off")
        sql = self._bound(query)
        columns = self.driver.execute(f"SELECT * FROM ({sql}) AS query LIMIT 0").description
        if not columns:
            raise JobError("the query has no columns")
        types = list(map(_type, columns))
        if INSTANT in types and self.driver.info.parameter_status("TimeZone") not in ("UTC", "Etc/UTC"):
            sql = _in_utc(sql, types)
        self._copy_out = f"COPY ({sql}) TO STDOUT"
        return Selection([column.name for column in columns], types, self._fetch)

    def definition(self, table: str) -> Definition | None:
        names = {"table": self.quote_table(table)}
        if not (columns := dict(self.run(_COLUMNS, names).rows)):
            return None
        unique_keys = [frozenset(key) for (key,) in self.run(_UNIQUE_KEYS, names).rows]
        return Definition(columns, unique_keys, [name for (name,) in self.run(_DEPENDANTS, names).rows])

    def column_type(self, type: Type, key_size: int) -> str:
        return _COLUMN_TYPES.get(holds_of(type)) or f"numeric{decimal_size(type)}"

    def target(self, column_type: str) -> Target:
        return target_of(column_type, _TARGETS)

    def _set(self, **settings: str) -> None:
        calls = ", ".join(f"set_config('{name}', :{name}, false)" for name in settings)
        self.run(f"SELECT {calls}", settings)

    def _bound(self, statement: Statement) -> str:
        return psycopg.ClientCursor(self.driver).mogrify(statement.text("%s"), statement.values or None)

    def _execute(self, statement: Statement) -> Answer:
        """Row by row. psycopg's `execute` holds an answer of any size, and its `stream` takes only queries."""
        connection, loader = self.driver.pgconn, psycopg.adapt.Transformer(self.driver)
        connection.send_query(self._bound(statement).encode())
        connection.set_single_row_mode()
        self.driver.wait(generators.send(connection))
        ends: list[pq.abc.PGresult] = []

        def rows() -> Iterator[tuple[Any, ...]]:
            while result := self.driver.wait(generators.fetch(connection)):
                if result.status == pq.ExecStatus.SINGLE_TUPLE:
                    loader.set_pgresult(result)
                    yield from loader.load_rows(0, 1, tuple)
                elif result.status in (pq.ExecStatus.COPY_IN, pq.ExecStatus.COPY_OUT):
                    raise JobError("SQL cannot COPY from STDIN or to STDOUT", hint="Move the rows with a job.")
                else:
                    ends.append(result)

        try:
            kept = gather(rows())
        except BaseException:
            self.close()  # It is in the middle of an answer.
            raise
        end = ends[-1]
        if end.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(end)
        names = [(end.fname(index) or b"").decode() for index in range(end.nfields)]
        return Answer(names, kept, 0 if names else end.command_tuples or 0)

    @cached_property
    def _copying(self) -> pq.abc.PGconn:
        """Starts the COPY. It is driven through libpq, since psycopg's own loop costs several times more a row."""
        connection = self.driver.pgconn
        connection.send_query(self._copy_out.encode())
        while connection.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        self._await_result()
        return connection

    def _fetch(self, size_bytes: int) -> SqlPiece | None:
        get_row, rows = self._copying.get_copy_data, bytearray()
        while self._copy_out and len(rows) < size_bytes:
            size, row = get_row(1)
            if size > 0:
                rows += ROW_LEAD
                rows += row
            elif size == 0:
                self._wait(select.POLLIN)
            else:
                self._await_result()  # A query can fail after any number of rows.
                self._copy_out = ""
        return CopyText(parts=[bytes(rows)]) if rows else None

    def _await_result(self) -> None:
        while self.driver.pgconn.is_busy():
            self._wait(select.POLLIN)
        result = self.driver.pgconn.get_result()
        if result and result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)

    def _wait(self, events: int) -> None:
        poller = select.poll()
        poller.register(self.driver.pgconn.socket, events)
        if not poller.poll(self._login.timeout_s * 1000):
            raise TimeoutError(f"no answer in {self._login.timeout_s:g} s; connection.timeout sets the wait")
        self.driver.pgconn.consume_input()

    def _explain(self, error: Exception) -> tuple[str, str | None]:
        if isinstance(error, psycopg.Error) and (found := error.diag).message_primary:
            message = found.message_primary
            if where := re.search(r"(?m)^COPY .*?, line (\d+)(, column [^:\n]*)?", found.context or ""):
                message += f" (line {where[1]} of the load{where[2] or ''})"
            return f"{message}: {found.message_detail[:300]}" if found.message_detail else message, found.message_hint
        cause = re.sub(r"^(connection [^:]*: )?(connection to server .*? failed: )?(FATAL: )?", "", str(error))
        cause = cause.partition("\n")[0]
        return cause if hasattr(self, "driver") else f"cannot connect: {cause}", self._login.tls_hint(cause)


def _conninfo(login: Login) -> str:
    settings: dict[str, Any] = {
        "host": login.host,
        "port": login.port,
        "user": login.user,
        "password": login.password,
        "dbname": login.database,
        "connect_timeout": max(int(login.connect_s), 2),
        "keepalives_idle": 60,
        "application_name": "brewery",
        "sslmode": "verify-full" if login.tls else "prefer",
        "sslrootcert": login.ca_file,
        **login.options,
        "client_encoding": "UTF8",
    }
    if settings["sslmode"].startswith("verify") and not settings["sslrootcert"]:
        import ssl

        # The libpq that comes with psycopg does not know where this system keeps its certificates.
        settings["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    return psycopg.conninfo.make_conninfo(**settings)


def _in_utc(sql: str, types: Sequence[Type]) -> str:
    """Old times have offsets such as +00:19:32. The session keeps its zone, on which the query itself may depend."""
    names = [f"c{index}" for index in range(len(types))]
    columns = (
        f"({name} AT TIME ZONE 'UTC') || '+00'" if type == INSTANT else name
        for name, type in zip(names, types, strict=True)
    )
    return f"SELECT {', '.join(columns)} FROM ({sql}) AS query ({', '.join(names)})"


def _type(column: psycopg.Column) -> Type:
    known = psycopg.postgres.types.get(column.type_code)
    name = known.name if known and known.oid == column.type_code else ""  # Arrays share their item's entry.
    if name == "numeric" and column.precision and column.scale is not None:
        return decimal_type(column.precision, column.scale)
    return Type("other", foreign=pl.Binary()) if name == "bytea" else _READ_AS.get(name, STR)
