"""A stand-in for CrateDB's HTTP endpoint, written from its documentation and source.

SQLite holds the rows and answers queries. The fake is strict where CrateDB is: no transactions, writes unseen until a
REFRESH, bad rows that fail alone and without an HTTP error, privileges, and cursors tied to a connection. Other
statements are refused. Types and casts are in `fake_cratedb_types.py`.
"""

import base64
import json
import re
import sqlite3
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice

from tests.connectors.sql.fake_cratedb_types import (
    NAME,
    Refusal,
    dump,
    quote,
    read_columns,
    require,
    spell_columns,
    unquote,
)

TABLE = rf"(?:{NAME}\.)?{NAME}"
NAMES = rf"{NAME}(?:, {NAME})*"
UPSERT = rf"(?: ON CONFLICT \(({NAMES})\) DO (?:NOTHING|UPDATE SET ((?:{NAME} = excluded\.{NAME}(?:, )?)+)))?"


_LIKE = str.maketrans({"%": ".*", "_": ".", "*": r"\*"})


def _uncommented(statement):
    return re.sub(r"^/\*.*?\*/ *", "", statement)


def unquote_all(names):
    return [unquote(name) for name in re.findall(NAME, names or "")]


@dataclass
class Table:
    columns: dict
    key: list
    settings: dict
    rows: dict = field(default_factory=dict)
    """All that were written, by key. Queries see only those that a refresh has copied to SQLite."""
    privileges: list = field(default_factory=list)


class FakeCratedb:
    """Use it in a `with`. `before` is called with each statement, and may raise a `Refusal` or a ConnectionError."""

    def __init__(self, login=None, tls_context=None):
        self.login = login
        self.tables = {}
        self.rights = None
        """What the user may do, as pairs such as `("DQL", "doc")`, on a schema, a table or `cluster`. None is all."""
        self.max_request_bytes = 100 << 20
        self.before = lambda statement: None
        self.is_slow = lambda statement: False
        """Such a statement stays in `jobs` until it is killed."""
        self.jobs = {}
        self._ids = count()
        self._lock = threading.RLock()
        self._sqlite = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        for schema in ("doc", "other", "sys", "information_schema"):
            self._sqlite.execute(f"ATTACH ':memory:' AS {schema}")
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        if tls_context:
            self._server.socket = tls_context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls_context else ''}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request, cursors):
        require(request.keys() <= {"stmt", "args", "bulk_args"}, 4000, "Unknown element in the request")
        statement, arguments = request["stmt"].strip(), request.get("args", [])
        require(len(statement) <= 262_144, 4000, "Statement exceeds `statement_max_length`")
        if found := re.fullmatch(r"SELECT id FROM sys.jobs WHERE stmt LIKE \?|(KILL \?)", _uncommented(statement)):
            return self._kill(*arguments) if found[1] else self._jobs_like(*arguments)
        if self.is_slow(statement):
            self.jobs[job := str(uuid.uuid4())] = statement, (killed := threading.Event())
            killed.wait(600)
            del self.jobs[job]
            raise Refusal(5030, "JobKilledException[Job killed]")
        statement = _uncommented(statement)
        with self._lock:
            self.before(statement)
            if found := re.fullmatch(rf"INSERT INTO ({TABLE}) \(({NAMES})\) VALUES \(([?, ]+)\){UPSERT}", statement):
                return self._insert_values(*found.groups(), request)
            require("bulk_args" not in request, 4000, "Bulk operations are for INSERT, UPDATE and DELETE")
            if found := re.fullmatch(r"(?s)DECLARE (\w+) NO SCROLL CURSOR WITH HOLD FOR (SELECT .*)", statement):
                result = self._select(found[2], arguments)
                cursors[found[1]] = result, iter(result["rows"])
                return _counted(0)
            if found := re.fullmatch(r"FETCH FORWARD (\d+) FROM (\w+)", statement):
                require(found[2] in cursors, 4000, f"No cursor named `{found[2]}` available")
                result, rows = cursors[found[2]]
                rows = list(islice(rows, int(found[1])))
                return result | {"rows": rows, "rowcount": len(rows)}
            if statement.startswith("SELECT "):
                return self._select(statement, arguments)
            for pattern, run in self._statements():
                if found := re.fullmatch(pattern, statement, re.DOTALL):
                    return run(*found.groups()) or _counted(1)
            raise Refusal(4000, f"SQLParseException[no viable alternative at input {statement[:40]!r}]")

    def _jobs_like(self, pattern):
        rows = [[job] for job, (text, _) in self.jobs.copy().items() if re.match(pattern.translate(_LIKE), text)]
        return {"cols": ["id"], "col_types": [4], "rows": rows, "rowcount": len(rows)}

    def _kill(self, job):
        if found := self.jobs.get(job):
            found[1].set()
        return _counted(int(bool(found)))

    def _statements(self):
        return [
            (rf"CREATE TABLE (IF NOT EXISTS )?({TABLE}) \((.*?)\)(?:\s+WITH \(([^()]*)\))?", self._create),
            (rf"DROP TABLE (IF EXISTS )?({TABLE})", self._drop),
            (rf"SHOW CREATE TABLE ({TABLE})", self._show),
            (rf"REFRESH TABLE ({TABLE})", lambda name: self._refresh(self._need("DQL", *self._path(name)))),
            (rf"DELETE FROM ({TABLE})", self._delete),
            (rf"INSERT INTO ({TABLE}) \(({NAMES})\) SELECT ({NAMES}) FROM ({TABLE}){UPSERT}", self._insert_select),
            (rf"ALTER TABLE ({TABLE}) RESET \(({NAMES})\)", self._reset),
            (rf"ALTER TABLE ({TABLE}) ADD COLUMN (.*)", self._add_column),
            (rf"ALTER TABLE ({TABLE}) RENAME TO ({NAME})", self._rename),
            (rf"ALTER CLUSTER SWAP TABLE ({TABLE}) TO ({TABLE}) WITH \(drop_source = true\)", self._swap),
            (rf"(GRANT|DENY) (DQL|DML|DDL|AL) ON TABLE ({TABLE}) TO ({NAME})", self._grant),
        ]

    def _path(self, name, must_exist=True):
        path = tuple(["doc", *unquote_all(name)][-2:])
        require(path in self.tables or not must_exist, 4041, f"RelationUnknown[Relation '{'.'.join(path)}' unknown]")
        return path

    def _need(self, privilege, *path):
        scopes = ["cluster", *(".".join(path[:length]) for length in (1, 2))]
        allowed = self.rights is None or any((privilege, scope) in self.rights for scope in scopes)
        require(allowed, 4011, f"MissingPrivilegeException[Missing '{privilege}' privilege for user 'me']")
        return path

    # Tables.

    def _create(self, if_missing, name, layout, settings):
        path = self._path(name, must_exist=False)
        self._need("DDL", path[0])
        if path in self.tables:
            require(if_missing, 4093, f"RelationAlreadyExists[Relation '{name}' already exists.]")
            return
        require(not re.search(r'[\\/*?"<>|\s,#.]', path[1]), 4002, f"InvalidRelationName[{name}]")
        columns, key = read_columns(layout)
        self.tables[path] = Table(columns, key, dict(re.findall(r"(\w+) = ([^,]+)", settings or "")))
        self._refresh(path)

    def _drop(self, if_exists, name):
        path = self._path(name, must_exist=not if_exists)
        self._remove(self._need("DDL", *path))

    def _remove(self, path):
        self.tables.pop(path, None)
        self._sqlite.execute(f"DROP TABLE IF EXISTS {_spelled(path)}")

    def _show(self, name):
        table = self.tables[path := self._need("DQL", *self._path(name))]
        settings = ", ".join(f"{key} = {value}" for key, value in {"codec": "'default'", **table.settings}.items())
        key = [f"PRIMARY KEY ({', '.join(map(quote, table.key))})"] if table.key else []
        text = f"CREATE TABLE IF NOT EXISTS {_spelled(path)} {spell_columns(table.columns, 0, key)}\nWITH ({settings})"
        return {"cols": [f"SHOW CREATE TABLE {'.'.join(path)}"], "col_types": [4], "rows": [[text]], "rowcount": 1}

    def _reset(self, name, settings):
        for setting in unquote_all(settings):
            self.tables[self._need("DDL", *self._path(name))].settings.pop(setting, None)

    def _add_column(self, name, layout):
        table = self.tables[path := self._need("DDL", *self._path(name))]
        table.columns |= read_columns(layout)[0]
        table.rows = {key: (*row, None) for key, row in table.rows.items()}
        self._refresh(path)

    def _rename(self, name, new_name):
        target = self._need("DDL", *self._path(name))[0], unquote(new_name)
        require(target not in self.tables, 4093, f"RelationAlreadyExists[Relation '{new_name}' already exists.]")
        self._move(name, target)

    def _swap(self, source, target):
        if ("AL", "cluster") not in (self.rights or ()):
            self._need("DDL", *self._path(source))
            self._need("DDL", *self._path(target))
        self._move(source, self._path(target))

    def _move(self, name, target):
        """Privileges go with the table, and rows that were not refreshed stay unseen."""
        seen = self._sqlite.execute(f"SELECT * FROM {_spelled(self._path(name))}").fetchall()
        self.tables[target] = self.tables[self._path(name)]
        self._remove(self._path(name))
        self._refresh(target, seen)

    def _grant(self, state, privilege, name, grantee):
        self._need("AL")
        self._need(privilege, *self._path(name))  # Nobody can give what they lack.
        self.tables[self._path(name)].privileges.append((state, privilege, unquote(grantee)))

    # Rows.

    def _refresh(self, path, rows=None):
        table = self.tables[path]
        # A declared type carries CrateDB's type id into results, and BLOB keeps SQLite from converting anything.
        columns = [f"{quote(name)} BLOB{column.id}" for name, column in table.columns.items()]
        self._fill(_spelled(path), ", ".join(columns), list(table.rows.values()) if rows is None else rows)

    def _fill(self, name, columns, rows):
        self._sqlite.execute(f"DROP TABLE IF EXISTS {name}")
        self._sqlite.execute(f"CREATE TABLE {name} ({columns})")
        if rows:
            self._sqlite.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})", rows)

    def _delete(self, name):
        table = self.tables[path := self._need("DML", *self._path(name))]
        seen = set(self._sqlite.execute(f"SELECT * FROM {_spelled(path)}"))
        table.rows = {key: row for key, row in table.rows.items() if row not in seen}
        return _counted(len(seen))

    def _inserter(self, name, names, conflict, updates):
        table, names = self.tables[self._need("DML", *self._path(name))], unquote_all(names)
        for column in names:
            require(column in table.columns, 4043, f"ColumnUnknownException[Column {column} unknown]")
        require(not conflict or set(unquote_all(conflict)) == set(table.key), 4000, "Conflict target is not the key")
        updated = unquote_all(updates)[::3]
        require(not set(updated) & set(table.key), 4000, "Updating a primary key is not supported")

        def insert(values):
            given = dict(zip(names, values, strict=True))
            for name, column in table.columns.items():
                if column.expression:
                    inputs = ", ".join(f"? AS {quote(each)}" for each in names)
                    query = f"SELECT {column.expression} FROM (SELECT {inputs})"
                    (value,) = self._sqlite.execute(query, values).fetchone()
                    require(given.setdefault(name, value) == value, 4000, "does not match the generated expression")
            row = {name: column.store(given.get(name)) for name, column in table.columns.items()}
            key = tuple(row[name] for name in table.key) or next(self._ids)
            if key in table.rows:
                require(conflict, 4091, "DuplicateKeyException[A document with the same primary key exists already]")
                if not updated:
                    return 0
                row = dict(zip(row, table.rows[key], strict=True)) | {name: row[name] for name in updated}
            table.rows[key] = tuple(row.values())
            return 1

        return insert

    def _insert_values(self, name, names, markers, conflict, updates, request):
        insert = self._inserter(name, names, conflict, updates)
        rows = request.get("bulk_args", [request.get("args")])
        require(all(len(row) == markers.count("?") for row in rows), 4000, "wrong number of arguments")
        if "bulk_args" not in request:
            return _counted(insert(rows[0]))
        results, errors = [], count()
        for row in rows:
            try:
                results.append({"rowcount": insert(row)})
            except Refusal as refusal:
                results.append({"rowcount": -2} | ({"error": refusal.error} if next(errors) < 10 else {}))
        return {"cols": [], "results": results}

    def _insert_select(self, name, names, selected, source, conflict, updates):
        insert, written = self._inserter(name, names, conflict, updates), 0
        columns = self.tables[self._need("DQL", *self._path(source))].columns
        is_json = [columns[name].is_json for name in unquote_all(selected)]
        for row in self._sqlite.execute(f"SELECT {selected} FROM {_spelled(self._path(source))}").fetchall():
            with suppress(Refusal):  # Bad rows are skipped without a word.
                written += insert(
                    [
                        json.loads(x, parse_float=Decimal) if x and parse else x
                        for x, parse in zip(row, is_json, strict=True)
                    ]
                )
        return _counted(written)

    def _select(self, query, arguments):
        for table in re.findall(rf"(?:FROM|JOIN) ({TABLE})", query):
            if (path := self._path(table, must_exist=False))[0] != "information_schema":
                self._need("DQL", *path)
        self._fill_catalog()
        try:
            view = re.sub(r"""('[^']*'|"[^"]*")|\?""", lambda found: found[1] or "NULL", query)
            self._sqlite.execute("DROP VIEW IF EXISTS temp.typed")
            self._sqlite.execute(f"CREATE TEMP VIEW typed AS {view}")
            declared = [row[2] for row in self._sqlite.execute("PRAGMA temp.table_info(typed)")]
            cursor = self._sqlite.execute(query, arguments)
            rows = cursor.fetchall()
        except sqlite3.Error as error:
            raise Refusal(4041 if "no such table" in str(error) else 4000, f"SQLParseException[{error}]") from None
        ids = [int(type[4:]) if re.fullmatch(r"BLOB\d+", type) else 4 for type in declared]
        shown = {
            3: bool,
            22: Decimal,
            25: lambda bits: f"B'{bits}'",
            **dict.fromkeys((6, 7), lambda x: x if x - x == 0 else json.dumps(x)),
            **dict.fromkeys((12, 13, 14, 28, *range(100, 130)), lambda text: json.loads(text, parse_float=Decimal)),
        }
        rows = [
            [shown[id](x) if id in shown and x is not None else x for id, x in zip(ids, row, strict=True)]
            for row in rows
        ]
        ids = [[100, id - 100] if id >= 100 else id for id in ids]
        return {"cols": [each[0] for each in cursor.description], "col_types": ids, "rows": rows, "rowcount": len(rows)}

    def _fill_catalog(self):
        columns, keys, privileges = [], [], []
        for path, table in self.tables.items():
            entries = (entry for name, column in table.columns.items() for entry in column.catalog(name))
            columns += [(*path, position, *entry) for position, entry in enumerate(entries)]
            keys += [(*path, name, position) for position, name in enumerate(table.key)]
            privileges += [("TABLE", ".".join(path), *privilege) for privilege in table.privileges]
        about = "ordinal_position, column_name, data_type, character_maximum_length"
        self._fill("information_schema.columns", f"table_schema, table_name, {about}", columns)
        self._fill(
            "information_schema.key_column_usage", "table_schema, table_name, column_name, ordinal_position", keys
        )
        tables = [(*path, "BASE TABLE") for path in self.tables]
        self._fill("information_schema.tables", "table_schema, table_name, table_type", tables)
        self._fill("sys.privileges", "class, ident, state, type, grantee", privileges)


def _spelled(path):
    return ".".join(map(quote, path))


def _counted(rows):
    return {"cols": [], "col_types": [], "rows": [[]], "rowcount": rows}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.cursors = {}

    def do_POST(self):
        fake, size = self.server.fake, int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        if fake.login and self.headers["Authorization"] != "Basic " + base64.b64encode(fake.login.encode()).decode():
            return self._send(401, "password authentication failed", "text/plain")
        if self.path != "/_sql?types" or size > fake.max_request_bytes:
            return self._send(413 if size > fake.max_request_bytes else 404, "", "text/plain")
        try:
            request = json.loads(body, parse_constant=lambda word: require(False, 4000, f"Non-standard token {word}"))
            return self._send(200, dump(fake.answer(request, self.cursors) | {"duration": 0.1}))
        except Refusal as refusal:
            return self._send(int(str(refusal.error["code"])[:3]), json.dumps({"error": refusal.error}))
        except ConnectionError:
            self.close_connection = True

    def _send(self, status, text, content_type="application/json; charset=UTF-8"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass
