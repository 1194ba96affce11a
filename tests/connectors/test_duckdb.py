"""What test_contract.py does not cover of DuckDB: its own types, its casts, its locks and its extensions."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pytest

from brewery import Fill, Pot, Pour
from brewery.errors import BreweryError, DataError, JobError, OutsideError
from tests.connectors.stores.duckdb import Duckdb

VALUES = {
    "HUGEINT": f"{10**38 - 1}",
    "UHUGEINT": f"{2**128 - 1}",
    "BIGNUM": f"'{10**50}'",
    "UBIGINT": f"{2**64 - 1}",
    "TINYINT": "-128",
    "UINTEGER": f"{2**32 - 1}",
    "FLOAT": "0.1",
    "DECIMAL(38,10)": "'1234567890123456789012345678.0123456789'",
    "DECIMAL(4,1)": "-1.5",
    "BLOB": r"'\x00\xFF'",
    "UUID": "'00000000-0000-4000-8000-00000000000a'",
    "JSON": """'{"a": [1.10]}'""",
    "DATE": "'infinity'",
    "TIME": "'24:00:00'",
    "TIME_NS": "'01:02:03.000000004'",
    "TIMETZ": "'01:02:03+05:30'",
    "TIMESTAMP_S": "'1960-01-02 03:04:05'",
    "TIMESTAMP_NS": "'2024-01-02 03:04:05.000000006'",
    "TIMESTAMPTZ": "'2024-01-02 03:04:05.000006+02'",
    "TIMESTAMPTZ_NS": "'2024-01-02 03:04:05.000000006+02'",
    "INTERVAL": "'1 month 2 days 3 microseconds'",
    "INTERVAL[]": "['-2 days -3 microseconds', NULL]",
    "BIT": "'0101'",
    "ENUM('it''s', 'b')": "'it''s'",
    "INTEGER[2]": "[1, NULL]",
    "MAP(VARCHAR, HUGEINT[])": f"MAP {{'a': [{10**30 + 1}]}}",
    'STRUCT("a b" UUID, c STRUCT(d DATE)[])': "{'a b': NULL, 'c': [{'d': '2024-01-02'}, NULL]}",
}


@pytest.fixture
def store(tmp_path):
    return Duckdb(tmp_path)


def load(job, store, text, steps=(), mode="append", **keys):
    return job.write(text, steps, destination=store.destination(mode=mode, **keys)).run()


def query(store, sql):
    return {"type": "duckdb", "connection": store.connection, "extract": {"query": sql}}


def test_a_copy_keeps_every_type_and_value(job, store):
    columns = ", ".join(f"c{place} {type}" for place, type in enumerate(VALUES))
    values = ", ".join(f"({value})::{type}" for type, value in VALUES.items())
    store.sql(f"CREATE TABLE $t ({columns}); INSERT INTO $t VALUES ({values}); INSERT INTO $t DEFAULT VALUES")
    report = job.write(source=store.source(), destination=store.destination(table="other.copy")).run()
    shown = "SELECT COLUMNS(*)::VARCHAR FROM"
    assert store.sql(f"{shown} other.copy") == store.sql(f"{shown} $t")
    pairs = zip(store.sql("DESCRIBE $t"), store.sql("DESCRIBE other.copy"), strict=True)
    assert {own[1]: new[1] for own, new in pairs if own != new} == {"DATE": "VARCHAR", "TIME": "VARCHAR"}
    assert sum("is read as text" in note for note in report.notes) == 5


def test_our_types_come_back(store):
    frame = pl.DataFrame(
        {
            "decimal": pl.Series([Decimal("1" * 36 + ".01"), None], dtype=pl.Decimal(38, 2)),
            "time": [time(1, 2, 3, 4), None],
            "duration": [-timedelta(days=400, microseconds=1), None],
            "bytes": [b"\0\xff", b""],
            "instant": [datetime(2024, 1, 2, 3, tzinfo=UTC), None],
            "nanoseconds": pl.Series([1, None]).cast(pl.Datetime("ns")),
            "nested": [[{"a": timedelta(hours=36), "b": [1.5]}], []],
        }
    )
    path, back = store.connection["path"], Pour.frame()
    Pot().add_source(Fill.frame(frame)).add_ingredient(Pour.duckdb(path, "t")).brew()
    Pot().add_source(Fill.duckdb(path, "t")).add_ingredient(back).brew()
    assert (back.result.schema, back.result.rows()) == (frame.schema, frame.rows())


@pytest.mark.parametrize(
    ("type", "text", "cast"),
    [
        ("INTEGER", "1.5", None),
        ("INTEGER", "2.5", "float"),
        ("TINYINT", "128", "int"),
        ("HUGEINT", "0.5", None),
        ("BIGNUM", "0.5", None),
        ("DECIMAL(5,2)", "1.005", None),
        ("DECIMAL(5,2)", "1.005", "decimal"),
        ("FLOAT", "16777217", None),
        ("DOUBLE", "9007199254740993", "int"),
        ("BOOLEAN", "2", "int"),
        ("DATE", "2024-01-02 03:04:05", None),
        ("TIMESTAMP", "2024-01-02 03:04:05+02:00", None),
        ("TIMESTAMP_MS", "2024-01-02 03:04:05.0005", "datetime"),
        ("TIME", "01:02:03.0000005", "time"),
        ("TIME", "01:02:03+02", None),
        ("INTERVAL", "00:00:00.0000005", None),
        ("ENUM('a')", "b", None),
    ],
)
def test_a_value_that_duckdb_would_change_is_refused_with_its_line(job, store, type, text, cast):
    store.sql(f"CREATE TABLE $t (id INT, v {type})")
    with pytest.raises(DataError) as caught:
        load(job, store, f"id,v\n1,\n2,{text}\n", [{"cast": {"mapping": {"v": cast}}}] if cast else [])
    assert caught.value.place.line == 3
    assert store.sql("FROM $t") == []


def test_a_query_may_compute_and_repeat_names(job, store):
    store.sql("CREATE TABLE $t AS SELECT range AS rowid FROM range(5000)")
    sql = f"SELECT sum(rowid * {10**15}) AS a, 1 AS a FROM {store.table} -- all"
    assert job.write(source=query(store, sql)).result() == f"a,a\n{12497500 * 10**15},1\n"
    store.sql("DELETE FROM $t WHERE rowid BETWEEN 1 AND 4998")
    assert job.write(source=store.source()).result() == "rowid\n0\n4999\n"


def test_deleted_rows_leave_gaps(job, store):
    store.sql("CREATE TABLE $t AS SELECT range AS n FROM range(5000); DELETE FROM $t WHERE n BETWEEN 1 AND 4998")
    assert job.write(source=store.source()).result(chunk_bytes=2000) == "n\n0\n4999\n"


def test_an_upsert_keeps_other_columns_and_other_spellings_of_a_key(job, store):
    store.sql("CREATE TABLE $t (k TEXT COLLATE NOCASE, v INT, kept INT NOT NULL); CREATE UNIQUE INDEX i ON $t (k)")
    store.sql("INSERT INTO $t VALUES ('a', 1, 7)")
    load(job, store, "k,v\na,2\n", mode="upsert", key="k")
    with pytest.raises(BreweryError):
        load(job, store, "k,v\nA,3\n", mode="upsert", key="k")
    assert store.sql("FROM $t") == [("a", 2, 7)]


def test_two_tables_of_a_file_land_together_or_not_at_all(job, store):
    store.sql("CREATE TABLE $t (id INT PRIMARY KEY); INSERT INTO $t VALUES (9)")
    side = [{"pour": {"to": store.destination(table="side")}}]
    with pytest.raises(OutsideError, match=r"(?i)duplicate key"):
        load(job, store, "id\n1\n1\n", side, "replace")
    assert (store.sql("SHOW TABLES"), store.sql("FROM $t")) == ([(store.table,)], [(9,)])
    load(job, store, "id\n9\n", side, "replace")
    assert store.sql("FROM side") == [("9",)]


@pytest.mark.parametrize("sql", ["INSTALL inet", "DROP TABLE t"])
def test_a_query_only_reads(job, store, sql):
    store.sql("CREATE TABLE t (id INT)")
    with pytest.raises(JobError, match="SELECT"):
        job.write(source=query(store, sql)).run()


def test_extensions_are_never_fetched(job, store):
    store.sql("SELECT 1")
    sql = "SELECT current_setting('autoinstall_known_extensions') a, current_setting('autoload_known_extensions') b"
    assert job.write(source=query(store, sql)).result() == "a,b\nFalse,False\n"


def test_another_kind_of_file_is_refused(job, store):
    with closing(sqlite3.connect(store.connection["path"])) as driver:
        driver.execute("CREATE TABLE t (a)")
    with pytest.raises(OutsideError, match="not a valid DuckDB"):
        job.write(source=store.source()).run()


def test_a_lock_is_waited_for_and_then_named(job, store):
    hold = f"import duckdb; held = duckdb.connect({store.connection['path']!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        store.connection["timeout"] = 0.2
        with pytest.raises(OutsideError, match="still locked"):
            load(job, store, "id\n1\n")
        holder.communicate(b"\n")
    with duckdb.connect(store.connection["path"]), pytest.raises(OutsideError, match="another connection"):
        load(job, store, "id\n1\n")


def test_durations_in_a_file_are_intervals(job, store):
    store.sql("CREATE TABLE $t (v INTERVAL)")
    load(job, store, "v\n-P1DT12H0.5S\n2 months\n")
    assert store.sql("SELECT v::VARCHAR FROM $t") == [("-1 day -12:00:00.5",), ("2 months",)]


def test_each_row_is_loaded_once(job, store):
    store.sql("CREATE TABLE $t (id INT PRIMARY KEY, day DATE)")
    source = store.source()
    source["extract"]["incremental"] = {"cursor": "day"}
    copy = Duckdb(job.path)
    job.write(source=source, destination=copy.destination())
    for id in (1, 2):
        store.sql(f"INSERT INTO $t VALUES ({id}, '2031-01-0{id}')")
        assert [job.run().rows_written, job.run().rows_written] == [1, 0]
    assert job.command("state", "--reset").returncode == 0
    assert job.run().rows_written == 2
    assert copy.sql("SELECT id FROM $t") == [(1,), (2,), (1,), (2,)]
