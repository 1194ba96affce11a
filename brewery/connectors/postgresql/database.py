"""PostgreSQL's dialect."""

from __future__ import annotations

import os
import re
import select
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import psycopg
from psycopg import generators, pq

from brewery.cancellation import STOP_S, detached, hang_up
from brewery.connectors.postgresql import targets, types
from brewery.connectors.postgresql.pieces import ROW_LEAD, CopyText
from brewery.connectors.sql.database import (
    Answer,
    Database,
    Definition,
    ReachesOtherTables,
    Selection,
    gather,
    join_table,
    split_table,
    text_note,
)
from brewery.connectors.sql.pieces import SqlPiece
from brewery.connectors.sql.server import Login
from brewery.connectors.sql.statements import POSTGRESQL_STRINGS, Lexicon, Statement
from brewery.connectors.sql.targets import Target
from brewery.errors import JobError, OutsideError, Place, shorten
from brewery.schema import Column

_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod),
        attnotnull AND NOT atthasdef AND attidentity = '' AND typdefault IS NULL
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_UNIQUE_KEYS = """
    SELECT array(
        SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
    )
    FROM pg_index WHERE indrelid = to_regclass(:table) AND indisunique AND indpred IS NULL AND indexprs IS NULL
"""
_PRIMARY_KEY = """
    SELECT attname::text FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
    WHERE conrelid = to_regclass(:table) AND contype = 'p' ORDER BY array_position(conkey, attnum)
"""
_TABLES = """
    SELECT nspname::text, relname::text, nspname = current_schema()
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$|_timescaledb_)'
        AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = pg_class.oid AND deptype = 'e')
"""
"""Those of extensions are left out."""
_SCHEMA = "SELECT 1 FROM pg_namespace WHERE nspname = :schema"
_OWN = """
    WITH RECURSIVE own(id) AS (
        SELECT CAST(to_regclass(:table) AS oid)
        UNION SELECT inhrelid FROM own JOIN pg_inherits ON inhparent = id JOIN pg_class ON oid = inhrelid
        WHERE relispartition OR relnamespace::regnamespace::text = '_timescaledb_internal'
    )
"""
"""A table and its partitions, which TimescaleDB makes by inheritance."""
_DEPENDANTS = f"""{_OWN}
    SELECT other::regclass::text FROM (
        SELECT conrelid FROM own JOIN pg_constraint ON confrelid = id WHERE confdeltype IN ('c', 'n', 'd')
        UNION SELECT inhrelid FROM own JOIN pg_inherits ON inhparent = id
    ) AS reached (other) WHERE other NOT IN (SELECT id FROM own)
"""
_CHANGED = f"""{_OWN}
    SELECT DISTINCT relation::regclass::text FROM pg_locks JOIN pg_class ON oid = relation
    WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
        AND relkind IN ('r', 'f') AND relpersistence <> 't' AND relnamespace <> 'pg_catalog'::regnamespace
        AND relation NOT IN (SELECT id FROM own)
        AND (
            pg_stat_get_xact_tuples_deleted(relation) + pg_stat_get_xact_tuples_updated(relation) > 0
            OR mode = 'AccessExclusiveLock' OR relkind = 'f' OR NOT current_setting('track_counts')::boolean
        )
"""
"""The server counts no rows for TRUNCATE, foreign tables or without `track_counts`. There, a lock shows the change."""
_MAY_KEEP_ROWS = f"""{_OWN}
    SELECT 1 FROM own JOIN pg_class ON oid = id
    WHERE relhasrules OR relrowsecurity OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = id AND NOT tgisinternal)
"""
_LOOSE_COLUMNS = """
    SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(:table) AND attcollation <> 0 AND (
        (SELECT typsend::text ~ 'citext' FROM pg_type WHERE oid = atttypid) OR
        (SELECT to_jsonb(pg_collation) ->> 'collisdeterministic' = 'false' FROM pg_collation WHERE oid = attcollation)
    )
"""
"""With joins, the server may test every type with every collation, which takes seconds."""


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
            connect = partial(psycopg.connect, _conninfo(login), autocommit=True, cursor_factory=psycopg.ClientCursor)
            self.driver = detached(connect, psycopg.Connection.close)
        try:
            if self.driver.info.parameter_status("crate_version"):
                hint = (
                    f"Write `type: cratedb`, and in `connection` write `host: {login.host}` and `port: 4200` (its HTTP "
                    "port) in place of any `url`. Keep `user` and `password`. Name any schema in `schema`."
                )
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
        if self.driver.info.transaction_status == pq.TransactionStatus.ACTIVE:
            self._stop()  # The server would notice a closed connection only once it had something to send.
        self.driver.close()

    def _stop(self) -> None:
        with suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(self.driver.fileno())) as connection:
            with suppress(psycopg.Error):
                self.driver.cancel_safe(timeout=STOP_S)
            hang_up(connection)

    def path(self, table: str) -> Sequence[str]:
        schema, name = split_table(table, self._schema or "")
        self.check_name(schema)
        self.check_name(name)
        return [schema, name] if schema else [name]

    def check_name(self, name: str) -> None:
        if len(name.encode()) > targets.MAX_NAME_BYTES:
            raise JobError(f"PostgreSQL would cut the name {shorten(name)} to {targets.MAX_NAME_BYTES} bytes")

    def check_access(self, table: str, mode: str) -> None:
        names = {"table": self.quote_table(table), **self.catalog_names(table)}
        ((exists,),) = self.run("SELECT to_regclass(:table) IS NOT NULL", names).rows
        checks = {
            "INSERT": "has_any_column_privilege(:table, 'INSERT')",
            **({"DELETE": "has_table_privilege(:table, 'DELETE')"} if mode == "replace" else {}),
            **({"UPDATE": "has_any_column_privilege(:table, 'UPDATE')"} if mode in ("upsert", "scd2") else {}),
        }
        creation = {"CREATE": "has_schema_privilege(coalesce(:schema, current_schema()), 'CREATE')"}
        if names["schema"] and not self.run(_SCHEMA, names).rows:
            creation = {"CREATE": "has_database_privilege(current_database(), 'CREATE')"}
        for privilege, check in (checks if exists else creation).items():
            if self.run(f"SELECT {check}", names).rows != [(True,)]:
                raise OutsideError(f"this user lacks the privilege {privilege}", Place(f"{self.label}, {table}"))

    def select(self, query: Statement, table: str | None) -> Selection:
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")  # All passes see the same rows.
        # With synchronized scans, a large table is read from wherever the last scan stopped.
        self._set(datestyle="ISO", extra_float_digits="3", bytea_output="hex", synchronize_seqscans="off")
        self._set(intervalstyle="postgres")
        sql = self._bound(query)
        empty = self.driver.execute(f"SELECT * FROM ({sql}) AS query LIMIT 0").pgresult
        if not (empty and empty.nfields):
            raise JobError("the query has no columns")
        places = range(empty.nfields)
        names = [(empty.fname(place) or b"").decode() for place in places]
        found = types.server_types(self, list(map(empty.ftype, places)), list(map(empty.fmod, places)))
        aliases = {f"c{place}": type for place, type in enumerate(found)}
        rows = f"({sql}) AS query ({', '.join(aliases)})"
        measured = self._measure([term for alias, type in aliases.items() for term in type.measures(alias)], rows)
        columns, reasons = zip(*(type.settle(measured) for type in found), strict=True)

        # Old times have offsets such as +00:19:32. The session keeps its zone, on which the query itself may depend.
        is_in_utc = self.driver.info.parameter_status("TimeZone") in ("UTC", "Etc/UTC")
        forms = {"money": "CAST({} AS numeric)"} | (
            {} if is_in_utc else {"timestamptz": "({} AT TIME ZONE 'UTC') || '+00'"}
        )
        if any(type.name in forms for type in found):
            printed = (forms.get(type.name, "{}").format(alias) for alias, type in aliases.items())
            sql = f"SELECT {', '.join(printed)} FROM {rows}"
        self._copy_out = f"COPY ({sql}) TO STDOUT"
        notes = [text_note(name, reason) for name, reason in zip(names, reasons, strict=True) if reason]
        return Selection(names, columns, self._fetch, notes)

    def _measure(self, aggregates: Sequence[str], rows: str) -> Iterator[Any]:
        for start in range(0, len(aggregates), self.max_columns):
            self._send(f"SELECT {', '.join(aggregates[start : start + self.max_columns])} FROM {rows}")
            loader = psycopg.adapt.Transformer(self.driver)
            loader.set_pgresult(self._await_result())
            self._await_result()  # Only now can the connection take another statement.
            yield from loader.load_rows(0, 1, tuple)[0]

    def tables(self) -> list[str]:
        found = self.execute(_TABLES).rows
        return [join_table(name) if is_here else join_table(schema, name) for schema, name, is_here in found]

    def create_schema(self, table: str) -> None:
        """Create the table's schema if it is missing. It commits at once, since another output may need it too."""
        names = self.catalog_names(table)
        if names["schema"] and not self.run(_SCHEMA, names).rows:  # Even `IF NOT EXISTS` needs the right to create.
            self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            self.run("SELECT pg_advisory_xact_lock(hashtext(:schema))", names)
            if not self.run(_SCHEMA, names).rows:
                self.execute(f"CREATE SCHEMA {self.quote(names['schema'])}")
            self.execute("COMMIT")

    def definition(self, table: str) -> Definition | None:
        names = {"table": self.quote_table(table)}
        if not (columns := self.run(_COLUMNS, names).rows):
            return None
        unique_keys = [frozenset(key) for (key,) in self.run(_UNIQUE_KEYS, names).rows]
        required = [name for name, _, is_required in columns if is_required]
        return Definition(
            {name: type for name, type, _ in columns}, unique_keys, required, self._ask_about(table, _PRIMARY_KEY)
        )

    def check_replace(self, table: str) -> None:
        if others := self._ask_about(table, _DEPENDANTS):
            raise ReachesOtherTables(others)

    def changed_beside(self, table: str) -> list[str]:
        """The other tables in which this transaction has deleted or updated rows, by whatever means."""
        return self._ask_about(table, _CHANGED)

    def may_keep_rows(self, table: str) -> bool:
        """Whether a DELETE could leave some rows of the table alone."""
        return bool(self._ask_about(table, _MAY_KEEP_ROWS))

    def loose_columns(self, table: str) -> list[str]:
        """The columns that take different texts, such as `a` and `A`, for equal."""
        return self._ask_about(table, _LOOSE_COLUMNS)

    def _column_type(self, column: Column, key_size: int) -> str:
        return types.column_type(self, column, is_key=key_size > 0)

    def target(self, column_type: str) -> Target:
        return targets.target(self, column_type)

    def _ask_about(self, table: str, query: str) -> list[Any]:
        return [value for (value,) in self.run(query, {"table": self.quote_table(table)}).rows]

    def _set(self, **settings: str) -> None:
        calls = ", ".join(f"set_config('{name}', :{name}, false)" for name in settings)
        self.run(f"SELECT {calls}", settings)

    def _bound(self, statement: Statement) -> str:
        return psycopg.ClientCursor(self.driver).mogrify(statement.text("%s"), statement.values or None)

    def _execute(self, statement: Statement) -> Answer:
        """Read row by row, since psycopg's `execute` holds an answer of any size, and `stream` takes only queries."""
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
            self.close()  # The connection is in the middle of an answer.
            raise
        end = ends[-1]
        if end.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(end)
        names = [(end.fname(index) or b"").decode() for index in range(end.nfields)]
        return Answer(names, kept, 0 if names else end.command_tuples or 0)

    @cached_property
    def _copying(self) -> pq.abc.PGconn:
        """Starts the COPY. It is driven through libpq, since psycopg's own loop costs several times more a row."""
        self._send(self._copy_out)
        self._await_result()
        return self.driver.pgconn

    def _send(self, sql: str) -> None:
        self.driver.pgconn.send_query(sql.encode())
        while self.driver.pgconn.flush():
            self._wait(select.POLLIN | select.POLLOUT)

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

    def _await_result(self) -> pq.abc.PGresult | None:
        while self.driver.pgconn.is_busy():
            self._wait(select.POLLIN)
        result = self.driver.pgconn.get_result()
        if result and result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
        return result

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
