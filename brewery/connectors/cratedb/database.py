"""CrateDB's dialect, and its `/_sql` endpoint. No request is sent twice, since that could duplicate rows."""

from __future__ import annotations

import http
import json
import os
import re
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

from brewery.cancellation import STOP_S
from brewery.connectors.cratedb.nested import BITS, UNTYPED_OBJECT
from brewery.connectors.cratedb.pieces import CratedbRows
from brewery.connectors.sql.database import (
    MAX_ANSWER_BYTES,
    Answer,
    AnswerTooLarge,
    Database,
    Definition,
    Selection,
    gather,
    join_table,
    split_table,
)
from brewery.connectors.sql.pieces import SqlPiece, decimal_type
from brewery.connectors.sql.server import Login
from brewery.connectors.sql.statements import POSTGRESQL_STRINGS, Lexicon, Statement
from brewery.connectors.sql.stored import WIDTHS, standard_type
from brewery.connectors.sql.targets import Target, holds_of, target_of
from brewery.errors import JobError, shorten
from brewery.schema import BOOL, DATE, DATETIME, FLOAT, INT, JSON, STR, UTC_DATETIME, Column
from brewery.storage.http import HttpClient, HttpFailure, basic_login, read_at_most

_OBJECT, _NUMERIC = 12, 22
_READ_AS = {
    2: INT,
    3: BOOL,
    6: FLOAT,
    7: FLOAT,
    8: INT,
    9: INT,
    10: INT,
    11: UTC_DATETIME,
    12: JSON,
    15: DATETIME,
    24: DATE,
}
"""The type that a column is read as, by its id in an answer's `col_types`."""
_WIDTHS = {2: "Int8", 7: "Float32", 8: "Int16", 9: "Int32"}
_MAX_FETCH_ROWS = 100_000
_COLUMN_TYPES = {
    "int": "bigint",
    "float": "double precision",
    "bool": "boolean",
    "date": "timestamp without time zone",
    "datetime": "timestamp without time zone",
    "instant": "timestamp with time zone",
}
_JSON = Target("json", unique_keys=True)
_TARGETS = {
    **dict.fromkeys(("byte", "smallint", "integer", "bigint"), Target("int")),
    "real": Target("float", single=True),
    "double precision": Target("float"),
    "numeric": Target("decimal"),
    "boolean": Target("bool"),
    "date": Target("date"),
    "timestamp without time zone": Target("datetime", scale=3),
    "timestamp with time zone": Target("instant", scale=3),
    "text": Target("text"),
    "character varying": Target("text"),
    "character": Target("text", padded=True),
    **dict.fromkeys(("object", "float_vector"), _JSON),
    **dict.fromkeys(("geo_point", "geo_shape"), Target("any")),
}
_SYSTEM_SCHEMAS = ("sys", "information_schema", "pg_catalog", "blob")
_HERE = "table_schema = :schema AND table_name = :name"
_DECLARATION = re.compile(r'(?m)^( +)"((?:[^"]|"")+)" (?:ARRAY\()*(\w+(?: ?\([\w, ]+\))?)')
"""A column or member in SHOW CREATE TABLE: its indentation, its name, and its type or that of its items."""


class StatementFailed(Exception):
    """The server's answer to a statement that failed."""


class Cratedb(Database):
    lexicon = Lexicon(opaque=POSTGRESQL_STRINGS)
    begin = None
    max_columns = 1000
    widens_columns = False
    driver_errors = (StatementFailed, HttpFailure, UnicodeError, json.JSONDecodeError)

    def __init__(self, login: Login) -> None:
        self.label = f"CrateDB at {login.address}"
        self._login = login
        self._schema = login.database or "doc"
        self._was_reached = False
        self._tag = f"/* brewery {os.urandom(8).hex()} */ "
        """Starts each statement, so that `_stop` can find it among the server's jobs."""
        self._row_bytes = 256.0
        """The size of a row in the last answer to a FETCH."""
        self._headers = {"Content-Type": "application/json", "Default-Schema": self._schema}
        if login.user:
            self._headers["Authorization"] = basic_login(f"{login.user}:{login.password or ''}".encode())
        if not self._schema.isprintable():
            raise JobError(f"{shorten(self._schema)} cannot be the name of a schema")
        self._url = f"{'https' if login.tls else 'http'}://{login.address}/_sql?types"
        self._http = HttpClient(login.connect_s, ca_file=login.ca_file)
        with self.reporting():
            self._post(b'{"stmt":"SELECT 1"}')
        self._http.timeout_s = login.timeout_s
        self._was_reached = True

    @property
    def in_transaction(self) -> bool:
        return False

    def close(self) -> None:
        """Close the connection. A later statement opens it again."""
        self._http.close()

    def path(self, table: str) -> Sequence[str]:
        schema, name = split_table(table, self._schema)
        if found := re.search(r'[\\/*?"<>|\s,#.]', name):
            raise JobError(f"CrateDB does not allow {found[0]!r} in the name of a table")
        return schema, name

    def check_name(self, name: str) -> None:
        if re.search(r"[.\[]|^_[a-z]+(_[a-z]+)*$", name):
            hint = "A name holds no `.` or `[`, and those like `_id` are the system's. Rename it in a step."
            raise JobError(f"CrateDB cannot name a column {shorten(name)}", hint=hint)

    def select(self, query: Statement, table: str | None) -> Selection:
        empty = self._ask(query.within("SELECT * FROM (", ") AS query LIMIT 0"))
        names, type_ids = empty["cols"], empty["col_types"]
        declared = self.catalog_types(table) if table and _NUMERIC in type_ids else {}
        if _NUMERIC in type_ids:  # As a JSON number it could lose digits.
            columns = (
                f"CAST({name} AS TEXT) AS {name}" if type_id == _NUMERIC else name
                for name, type_id in zip(map(self.quote, names), type_ids, strict=True)
            )
            query = query.within(f"SELECT {', '.join(columns)} FROM (", ") AS query")
        # The cursor lasts as long as the connection.
        self._ask(query.within("DECLARE brewery NO SCROLL CURSOR WITH HOLD FOR "))
        found = [_column(type_id, declared.get(name, "")) for name, type_id in zip(names, type_ids, strict=True)]
        has_nested_numerics = any(each != _NUMERIC and _item_id(each) in (_OBJECT, _NUMERIC) for each in type_ids)
        return Selection(names, found, partial(self._fetch, has_nested_numerics))

    def definition(self, table: str) -> Definition | None:
        names = self.catalog_names(table)
        types = {name: type for name, type in self.catalog_types(table).items() if "['" not in name}
        if not types:
            return None
        in_key = f"SELECT column_name FROM information_schema.key_column_usage WHERE {_HERE} ORDER BY ordinal_position"
        key = [name for (name,) in self.run(in_key, names).rows if name in types]
        return Definition(types, [frozenset(key)] if key else [], primary_key=key)

    def tables(self) -> list[str]:
        query = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE'"
        return [
            name if schema == self._schema else join_table(schema, name)
            for schema, name in self.execute(query).rows
            if schema not in _SYSTEM_SCHEMAS and not name.startswith("brewery_stage_")
        ]

    def has_rows(self, table: str) -> bool:
        if self.definition(table):
            self.execute(f"REFRESH TABLE {self.quote_table(table)}")
        return super().has_rows(table)

    def catalog_types(self, table: str) -> dict[str, str]:
        """The type of each column, and of each member of an object, which is named as in `a['b']`."""
        columns = f"""SELECT column_name, data_type, character_maximum_length
            FROM information_schema.columns WHERE {_HERE} ORDER BY ordinal_position"""
        rows = self.run(columns, self.catalog_names(table)).rows
        types = {name: f"{type}({length})" if length else type for name, type, length in rows}
        if not any(re.match("numeric|object|(text|character).*_array", type) for type in types.values()):
            return types
        # The catalog gives no scale, and no size for the items of an array.
        declared = _declared_types(self.creation(table))
        for path, type in types.items():
            item, arrays = declared.get(path, ""), "_array" * type.count("_array")
            if item.startswith(("numeric(", "varchar(", "character(", UNTYPED_OBJECT)):
                types[path] = item.replace("varchar", "text") + arrays
            elif type.startswith("numeric"):
                raise JobError(f"cannot find the precision and scale of {path}")
        return types

    def creation(self, table: str) -> str:
        """The statement that would create the table."""
        return str(self.execute(f"SHOW CREATE TABLE {self.quote_table(table)}").rows[0][0])

    def _column_type(self, column: Column, key_size: int) -> str:
        type, holds = column.type, holds_of(column.type)
        if holds == "bytes":
            raise JobError("CrateDB has no type for bytes", hint="Cast them to str, which gives hexadecimal.")
        if holds == "decimal":
            return f"numeric({type.precision},{type.scale})"
        return (type != STR and standard_type(column)) or _COLUMN_TYPES.get(holds, "text")

    def target(self, column_type: str) -> Target:
        if size := re.fullmatch(r"numeric\((\d+),(\d+)\)", column_type):
            return Target("decimal", precision=int(size[1]), scale=int(size[2]))
        if "_array" in column_type or column_type == UNTYPED_OBJECT:
            return _JSON
        if column_type.startswith("bit"):
            return Target("text", shape=BITS, description="bits, such as 0101")
        return target_of(column_type, _TARGETS)

    def bulk(self, statement: str, arguments: bytes) -> list[dict[str, Any]]:
        """Run a statement for each of some JSON arrays, and return their results. The caller reports errors."""
        body = b'{"stmt":%b,"bulk_args":[%b]}' % (json.dumps(statement).encode(), arguments)
        answer = json.loads(self._post(body))
        if "error" in answer or "results" not in answer:
            raise _refusal(200, answer)
        results: list[dict[str, Any]] = answer["results"]
        return results

    def _execute(self, statement: Statement) -> Answer:
        answer = self._ask(statement)
        if answer["cols"]:
            return Answer(answer["cols"], gather(map(tuple, answer["rows"])), 0)
        changes_rows = re.match(r"(?i)INSERT|UPDATE|DELETE|COPY|WITH", statement.fragments[0])
        return Answer([], [], max(answer["rowcount"], 0) if changes_rows else 0)

    def _ask(self, statement: Statement) -> Any:
        body = {"stmt": self._tag + statement.text("?"), "args": list(statement.values)}
        return json.loads(self._post(json.dumps(body, default=str).encode(), max_bytes=MAX_ANSWER_BYTES))

    def _fetch(self, has_nested_numerics: bool, size_bytes: int) -> SqlPiece | None:
        wanted = min(int(size_bytes / self._row_bytes) + 1, _MAX_FETCH_ROWS)
        answer = self._post(b'{"stmt":"FETCH FORWARD %d FROM brewery"}' % wanted)
        # Brewers parse the rows. Their count is near the end.
        count = re.match(rb'"rowcount": ?(\d+)', answer[answer.rfind(b'"rowcount"') :])
        rows = int(count[1]) if count else len(json.loads(answer)["rows"])
        if not rows:
            return None
        self._row_bytes = len(answer) / rows
        return CratedbRows(has_nested_numerics=has_nested_numerics, parts=[answer])

    def _post(self, body: bytes, max_bytes: int | None = None) -> bytes:
        with self._http.request("POST", self._url, body, self._headers) as response:
            answer = response.read() if max_bytes is None else read_at_most(response, max_bytes + 1)
        if max_bytes is not None and len(answer) > max_bytes:
            raise AnswerTooLarge
        is_json = answer.lstrip().startswith(b"{") and "json" in response.headers.get("Content-Type", "")
        if response.status != 200 or not is_json:
            raise _refusal(response.status, json.loads(answer) if is_json else {})
        return answer

    def _stop(self) -> None:
        """A statement outlives its connection, which the HTTP client ends. Users may kill their own jobs."""
        if self._was_reached:
            with closing(Cratedb(self._login._replace(timeout_s=STOP_S))) as other:
                for (job,) in other.run("SELECT id FROM sys.jobs WHERE stmt LIKE :tag", {"tag": f"{self._tag}%"}).rows:
                    other.run("KILL :job", {"job": job})

    def _explain(self, error: Exception) -> tuple[str, str | None]:
        if isinstance(error, StatementFailed):
            return str(error), None
        kind, cause = (error.kind, error.reason) if isinstance(error, HttpFailure) else ("closed", "")
        if kind == "timeout":
            return "no answer in time", "connection.timeout sets the wait."
        if kind == "untrusted":
            cause = f"certificate verify failed: {cause}"
        cause = cause or "the connection was closed, or does not speak HTTP"
        if self._was_reached:
            return f"the request failed: {cause}", None
        return f"cannot connect: {cause}", self._login.tls_hint(cause)


def _column(type_id: Any, declared: str) -> Column:
    """Only a table tells the digits of a numeric, so that of a query is text."""
    if isinstance(type_id, list):
        return Column(JSON)
    if size := re.fullmatch(r"numeric\((\d+),(\d+)\)", declared):
        return Column(decimal_type(int(size[1]), int(size[2])) or STR)
    column = Column(_READ_AS.get(type_id, STR))
    return column.stored_as(WIDTHS, _WIDTHS[type_id]) if type_id in _WIDTHS else column


def _item_id(type_id: Any) -> Any:
    """The type of an array is given as a pair, whose second part is the type of its items."""
    return _item_id(type_id[1]) if isinstance(type_id, list) else type_id


def _declared_types(creation: str) -> dict[str, str]:
    """The types in a CREATE TABLE by path. CrateDB indents each level of members by three more spaces."""
    types: dict[str, str] = {}
    names: list[str] = []
    for indent, name, type in _DECLARATION.findall(creation):
        names[len(indent) // 3 - 1 :] = [name.replace('""', '"')]
        types[names[0] + "".join(f"['{member}']" for member in names[1:])] = type.lower().replace(" ", "")
    return types


def _refusal(status: int, answer: dict[str, Any]) -> StatementFailed:
    error = answer.get("error")
    if isinstance(error, dict) and "message" in error:
        return StatementFailed(error["message"])
    if status == http.HTTPStatus.UNAUTHORIZED:
        return StatementFailed("cannot connect: the user or password was refused")
    if status == http.HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return StatementFailed("the request is too large for the server's http.max_content_length, or for a proxy")
    return StatementFailed(f"the answer, with HTTP status {status}, is not CrateDB's")
