"""A cancel ends a slow statement, on the server too, and nothing that it did is kept. CrateDB is a fake."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from brewery.connectors.duckdb import database as duckdb_database
from brewery.connectors.mysql.writer import MysqlWriter
from brewery.connectors.sqlite import database as sqlite_database
from tests.connectors.stores.documents import MongoDB, OpenSearch
from tests.connectors.stores.duckdb import Duckdb
from tests.connectors.stores.sql import Cratedb, Mysql, Postgresql, Sqlite

ENDLESS = "WITH RECURSIVE n(a) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT a + 1 FROM n) SELECT max(a) AS a FROM n"
SLOW = {Postgresql: "(SELECT 2 FROM pg_sleep(600))", Mysql: "(2 + SLEEP(600))"}
RUNNING = {
    Postgresql: """SELECT query FROM pg_stat_activity
        WHERE wait_event = 'PgSleep' OR wait_event_type = 'Lock'""",
    Mysql: "SELECT info FROM information_schema.processlist WHERE id <> connection_id() AND time_ms > 300",
}


def is_running(store):
    return any(store.table in (text or "") for (text,) in store.sql(RUNNING[type(store)]))


def on(store, **params):
    return {"type": store.type, "connection": store.connection, **params}


def querying(store, query):
    return store.source() | {"extract": {"query": query}}


@pytest.fixture(params=SLOW)
def server(request, store_of):
    store = store_of(request.param)
    store.sql("CREATE TABLE $t (a int); INSERT INTO $t VALUES (1)")
    return store


@pytest.mark.parametrize("use", ["source", "sql", "sql_check"])
def test_a_slow_statement(server, use, flow, cancel, job_step):
    query = f"SELECT {SLOW[type(server)]} AS a FROM {server.table}"
    steps = {
        "source": job_step(querying(server, query)),
        "sql": {"sql": on(server, statement=f"UPDATE {server.table} SET a = {SLOW[type(server)]}")},
        "sql_check": {"sql_check": on(server, query=query, rules={"not_null": ["a"]})},
    }
    cancel(steps[use], lambda: is_running(server))
    flow.wait_until(lambda: not is_running(server))
    assert server.sql("SELECT a FROM $t") == [(1,)]


def test_a_destination_that_waits_for_a_lock(server, flow, cancel, job_step):
    with server.open() as holder:
        holder.execute("BEGIN")
        holder.execute(f"UPDATE {server.table} SET a = 5")
        cancel(job_step(destination=server.destination(mode="replace")), lambda: is_running(server))
        flow.wait_until(lambda: not is_running(server))
        holder.execute("COMMIT")
    assert server.sql("SELECT a FROM $t") == [(5,)]


@pytest.mark.parametrize("command", ["workflow", "job"])
def test_a_signal(server, flow, job_step, command):
    job_step(querying(server, f"SELECT {SLOW[type(server)]} AS a FROM {server.table}"))
    flow.write({"only": {"sql": on(server, statement=f"UPDATE {server.table} SET a = {SLOW[type(server)]}")}})
    with flow.start(*(["run", "job"] if command == "job" else ["workflow", "run", flow.file])) as process:
        flow.wait_until(lambda: is_running(server))
        process.terminate()
        process.communicate(timeout=90)
    assert process.returncode == 130
    flow.wait_until(lambda: not is_running(server))
    assert server.sql("SELECT a FROM $t") == [(1,)]


def test_the_time_limit_of_a_run(server, flow):
    flow.write({"only": {"sql": on(server, statement=f"UPDATE {server.table} SET a = {SLOW[type(server)]}")}})
    assert flow.begin().run(timeout_s=1).run.error == "timed out after 1 s"
    flow.wait_until(lambda: not is_running(server))
    assert server.sql("SELECT a FROM $t") == [(1,)]


def test_mysql_drops_the_table_that_it_was_filling(store_of, cancel, job_step, monkeypatch):
    (store := store_of(Mysql)).isolate()
    fill, sleep = MysqlWriter._fill, f"SELECT SLEEP(600) AS {urlsplit(store.connection['url']).path[1:]}"

    def fill_slowly(writer, batches):
        fill(writer, batches)
        writer.database.execute(sleep)

    monkeypatch.setattr(MysqlWriter, "_fill", fill_slowly)
    cancel(job_step(destination=store.destination()), lambda: (sleep,) in store.sql(RUNNING[Mysql]))
    assert store.sql("SHOW TABLES") == []


@pytest.fixture
def statements(monkeypatch):
    """The statements that have been given to SQLite or DuckDB."""
    seen = []
    for kind, name in ((sqlite_database.Sqlite, "_cursor"), (duckdb_database.Duckdb, "_execute")):

        def spy(self, statement, run=getattr(kind, name)):  # noqa: B008
            seen.append(statement.text("?"))
            return run(self, statement)

        monkeypatch.setattr(kind, name, spy)
    return seen


@pytest.mark.parametrize("kind", [Sqlite, Duckdb])
def test_a_slow_query_of_a_file(kind, store_of, cancel, job_step, statements):
    (store := store_of(kind)).sql("CREATE TABLE $t (a int)")
    cancel(
        job_step(querying(store, ENDLESS)), lambda: statements and statements[-1].startswith(("WITH", "CREATE TEMP TA"))
    )


def test_a_slow_update_of_a_file(store_of, cancel, statements):
    (store := store_of(Sqlite)).sql("CREATE TABLE $t (a int); INSERT INTO $t VALUES (1), (2)")
    update = f"UPDATE {store.table} SET a = CASE a WHEN 1 THEN 7 ELSE ({ENDLESS}) END"
    cancel({"sql": on(store, statement=update)}, lambda: update in statements)
    assert store.sql("SELECT a FROM $t") == [(1,), (2,)]


def test_a_locked_sqlite_file(store_of, cancel, job_step, statements):
    (store := store_of(Sqlite)).sql("CREATE TABLE $t (a int)")
    with closing(sqlite3.connect(store.connection["path"])) as holder:
        holder.execute("BEGIN IMMEDIATE")
        cancel(job_step(destination=store.destination(mode="append")), lambda: "BEGIN EXCLUSIVE" in statements)
    assert store.sql("SELECT a FROM $t") == []


def test_a_locked_duckdb_file(store_of, cancel, job_step, statements):
    (store := store_of(Duckdb)).sql("CREATE TABLE $t (a int)")
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", hold, store.connection["path"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        cancel(job_step(destination=store.destination(mode="append")), lambda: "BEGIN" in statements)
    assert store.sql("SELECT a FROM $t") == []


@pytest.mark.parametrize("kind", [Sqlite, Duckdb])
def test_ctrl_c_in_a_program(kind, store_of):
    (store := store_of(kind)).sql("CREATE TABLE $t (a int)")
    program = f"""if True:
        import os, signal, threading
        from brewery import Brewery, Fill, Pot, Pour
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pot = Pot().add_source(Fill.{store.type}({store.connection["path"]!r}, query={ENDLESS!r}))
        with Brewery(1) as brewery:
            Pot().add_source(Fill.{store.type}({store.connection["path"]!r}, query="SELECT 1 AS a")).add_ingredient(
                Pour.csv(os.devnull)
            ).brew(brewery)
            try:
                threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
                pot.add_ingredient(Pour.csv(os.devnull)).brew(brewery)
            except KeyboardInterrupt:
                print("interrupted")
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=90)
    assert done.stdout == "interrupted\n", done.stderr


@pytest.mark.parametrize("use", ["source", "sql", "destination"])
def test_cratedb_kills_its_job(use, store_of, flow, cancel, job_step):
    if not (store := store_of(Cratedb)).fake:
        pytest.skip("only the fake can make a statement slow")
    store.sql("CREATE TABLE $t (a bigint)")
    store.fake.is_slow = lambda text: any(word in text for word in ("DECLARE", "DELETE", "count(*)"))
    steps = {
        "source": lambda: job_step(store.source()),
        "sql": lambda: {"sql": on(store, statement=f"DELETE FROM {store.table}")},
        "destination": lambda: job_step(destination=store.destination(mode="append")),
    }
    cancel(steps[use](), lambda: store.fake.jobs)
    flow.wait_until(lambda: not store.fake.jobs)
    assert [name for _, name in store.fake.tables] == [store.table]


def test_mongodb_kills_its_operation(store_of, flow, cancel, job_step):
    (store := store_of(MongoDB)).seed([{"a": 1}] * 20)
    finding = [{"$currentOp": {}}, {"$match": {"command.find": store.table}}]

    def is_finding():
        return bool(list(store.database.client.admin.aggregate(finding)))

    extract = {"table": store.table, "filter": {"$where": "sleep(30000) || true"}}
    cancel(job_step(store.source() | {"extract": extract}), is_finding)
    flow.wait_until(lambda: not is_finding())


@pytest.mark.parametrize("when", ["at once", "reading", "writing"])
@pytest.mark.parametrize("kind", [Postgresql, Mysql, Cratedb, MongoDB, OpenSearch])
def test_a_server_that_falls_silent(kind, when, store_of, relay, cancel, job_step):
    store = store_of(kind)
    store.seed([{"a": 1}]) if hasattr(store, "seed") else store.sql("CREATE TABLE $t (a bigint, b text)")
    key = "uri" if kind is MongoDB else "url"
    markers = {"at once": b"", "reading": store.table.encode(), "writing": b"last-words"}
    silent = relay(store.connection[key], markers[when])
    options = {Postgresql: "sslmode=disable", MongoDB: "directConnection=true"}  # Nothing may hide from the relay.
    url = urlsplit(silent.url)._replace(query=options.get(kind, "")).geturl()
    through = {"connection": store.connection | {key: url}}
    if when == "writing":
        steps = [{"calculate": {"column": "b", "expr": "'last-words'"}}]
        record = cancel(job_step(None, store.destination(mode="append") | through, steps), silent.is_silent.is_set)
        assert ("perhaps written" in record.error) == hasattr(store, "seed")
    else:
        cancel(job_step(store.source() | through), silent.is_silent.is_set)
