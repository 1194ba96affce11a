"""`brewery copy`, between files and real databases."""

import gzip
import io
import sqlite3
import zipfile
from contextlib import closing, nullcontext

import polars as pl
import pytest

from brewery.connectors.addresses import connector_for
from brewery.coordinator.run.job import run_job
from brewery.errors import BreweryError, JobError
from brewery.manifest import load_job
from brewery.manifest.addresses import Endpoint, setting_value
from brewery.manifest.copies import CopyRequest
from brewery.manifest.saving import save_copy
from tests.connectors.stores.documents import MongoDB
from tests.connectors.stores.sql import Mysql, Postgresql, Sqlite

DATA = "id,land,price\n1,NA,4.50\n2,DE,NA\n"


@pytest.fixture
def copy(tmp_path, cluster, monkeypatch):
    """Copy in a folder that holds in.csv, and return the copies that were made."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(DATA)

    def run(*addresses, **flags):
        copies = CopyRequest(*addresses, **flags).copies()
        for each in copies:
            run_job(each.job, cluster)
        return copies

    return run


def address_of(store):
    if store.type == "mongodb":
        return f"{store.connection['uri']}/brewery"
    return store.connection.get("url") or store.connection["path"]


@pytest.mark.parametrize(
    ("address", "type"),
    [
        ("-", "csv"),
        ("export", "csv"),
        ("logs/*.JSONL.gz", "json"),
        ("may.zip/*.json", "json"),
        ("https://example.com/a.parquet?b=c.csv", "parquet"),
        ("s3://bucket/a.xlsx", "excel"),
        ("sqlite:///shop", "sqlite"),
        ("postgresql+psycopg://host/a.csv", "postgresql"),
        ("mariadb://host/shop", "mysql"),
        ("mongodb+srv://host/shop", "mongodb"),
    ],
)
def test_an_address_names_its_type(address, type):
    assert connector_for(address, "source").type == type


def parquet_of(**columns):
    pl.DataFrame(columns).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "data",
    [b"n\n" + b"7\n" * 3000, b'{"n": 7}\n' * 3000, b"[" + b'{"n":7},' * 2999 + b'{"n":7}]', parquet_of(n=[7] * 3000)],
    ids=["csv", "lines", "array", "parquet"],
)
def test_a_pipe_shows_its_own_format(job, data, pack):
    done = job.command("copy", "-", "-", input=pack(data), text=False)
    assert done.stdout == b"n\n" + b"7\n" * 3000, done.stderr


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("connection.delimiter", ";", ";"),
        ("connection.header", "false", False),
        ("connection.null_values", "[NULL, 0]", ["NULL", "0"]),
        ("connection.password", "[null]", "[null]"),
        ("extract.filter", "{kegs: 1}", {"kegs": 1}),
    ],
)
def test_a_value_that_is_set(key, text, value):
    assert setting_value(key, text) == value


def test_a_parquet_file_with_no_rows_needs_no_mode(copy, tmp_path):
    copy("in.csv", "out.parquet", where="price > 1000000")
    copy("in.csv", "out.parquet")
    assert pl.read_parquet("out.parquet").height == DATA.count("\n") - 1
    (tmp_path / "other.parquet").write_text("not Parquet")
    for name in ("out.parquet", "other.parquet"):
        with pytest.raises(JobError, match="has rows already"):
            copy("in.csv", name)


def test_a_key_can_be_set_as_a_hint_names_it(copy, tmp_path):
    copy("in.csv", "out.xlsx", select=["land"], overrides={"load.sheet": "Lands"})
    copy("out.xlsx", "out.csv", overrides={"extract.sheet": "Lands"})
    assert (tmp_path / "out.csv").read_text().startswith("land\nNA\n")
    with pytest.raises(JobError, match=r"Write source\.connection\.encoding or destination"):
        copy("in.csv", "other.csv", overrides={"connection.encoding": "cp1252"})


def test_a_file_that_has_rows_needs_a_mode(copy, tmp_path):
    copy("in.csv", "out.csv", where="price > 1", select=["land"])
    with pytest.raises(JobError, match="has rows already"):
        copy("in.csv", "out.csv")
    copy("in.csv", "out.csv", mode="append", select=["land"])
    assert (tmp_path / "out.csv").read_text() == "land\nNA\nNA\nDE\n"
    copy("in.csv", "out.csv", mode="replace", keeps_text=True, overrides={"destination.connection.delimiter": ";"})
    assert (tmp_path / "out.csv").read_text() == DATA.replace(",", ";")


@pytest.mark.parametrize("kind", [Sqlite, Postgresql, Mysql, MongoDB])
def test_a_database_gets_each_row_once_after_a_restart(copy, tmp_path, kind):
    (tmp_path / "in.csv").write_text("id,n,pad\n" + "".join(f"{n},1,{'x' * 900}\n" for n in range(1500)) + "-1,2.5,y\n")
    store = kind(tmp_path)
    with store.cleanup:
        copy("in.csv", address_of(store), table=store.table, key=["id"])
        with pytest.raises(JobError, match="has rows already"):
            copy("in.csv", address_of(store), table=store.table)
        copy("in.csv", address_of(store), table=store.table, mode="upsert", key=["id"])
        copy(address_of(store), "out.parquet", table=store.table, select=["id", "n"])
    rows = pl.read_parquet("out.parquet")
    assert (rows.dtypes, rows.height, rows["n"].sum()) == ([pl.Int64, pl.Float64], 1501, 1502.5)


@pytest.mark.parametrize("name", ["out.db", "out.parquet"])
def test_a_column_that_the_destination_holds_as_text_is_not_respelled(copy, tmp_path, name):
    table = "t" if name == "out.db" else None
    for code, mode in (("x", None), ("NA", "append"), ("1.50", "append")):
        (tmp_path / "in.csv").write_text(f"code;day;price\n{code};30.01.2031;4,50\n2;NA;0,10\n")
        copy("in.csv", name, table=table, mode=mode)
    copy(name, "out.csv")
    zero = "" if table else "0"
    rows = [f"{code},2031-01-30,4.5{zero}\n2,,0.1{zero}\n" for code in ("x", "NA", "1.50")]
    assert (tmp_path / "out.csv").read_text() == "code,day,price\n" + "".join(rows)


def test_tables_keep_their_schema_between_duckdb_and_postgresql(copy, tmp_path):
    store = Postgresql(tmp_path)
    with store.cleanup:
        store.cleanup.callback(store.sql, "DROP SCHEMA IF EXISTS $t CASCADE")
        copy("in.csv", "shop.duckdb", table=f"{store.table}.lots")
        copy("shop.duckdb", address_of(store), tables="*")
        assert store.sql("SELECT id FROM $t.lots ORDER BY id") == [(1,), (2,)]
        (back,) = copy(address_of(store), "back.duckdb", tables=f"{store.table}.*")
    assert back.destination.table == f"{store.table}.lots"


def test_mysql_gets_the_database_that_a_table_names(copy, tmp_path):
    store = Mysql(tmp_path)
    with store.cleanup:
        store.cleanup.callback(store.sql, "DROP DATABASE IF EXISTS $t")
        copy("in.csv", address_of(store), table=f"{store.table}.lots")
        assert store.sql("SELECT id FROM $t.lots ORDER BY id") == [(1,), (2,)]


def test_many_tables_keep_their_types_and_keys(copy, tmp_path):
    store = Postgresql(tmp_path)
    with store.cleanup:
        store.cleanup.callback(store.sql, "DROP SCHEMA IF EXISTS $t CASCADE")
        with closing(sqlite3.connect("shop.db")) as shop:
            shop.executescript("""
                CREATE TABLE lots (b INTEGER, a TEXT, PRIMARY KEY (a, b)); INSERT INTO lots VALUES (1, '12');
                CREATE TABLE "../le.ft" (n INTEGER); CREATE TABLE other (n INTEGER)""")
        copy("shop.db", address_of(store), tables="*l*", overrides={"destination.connection.schema": store.table})
        with pytest.raises(JobError, match="has rows already"):
            copy("shop.db", address_of(store), tables="*", overrides={"destination.connection.schema": store.table})
        copy(address_of(store), "back.db", tables=f"{store.table}.*")
    with closing(sqlite3.connect("back.db")) as back:
        assert sorted(back.execute("SELECT name FROM sqlite_master WHERE type = 'table'")) == [("../le.ft",), ("lots",)]
        assert back.execute("SELECT name, pk FROM pragma_table_info('lots')").fetchall() == [("b", 2), ("a", 1)]
        assert back.execute("SELECT * FROM lots").fetchall() == [(1, "12")]
    copy("back.db", "out/{table}.csv", tables="*")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["%2E.%2Fle.ft.csv", "lots.csv"]


def test_a_saved_job_gives_the_same_rows(copy, tmp_path, cluster):
    (tmp_path / "in.csv").write_text(DATA.replace("id", "{{ env:id }}"))
    (made,) = copy("in.csv", "out.csv", where="price > 1 or land == 'DE'", is_saved=True)
    assert save_copy(made, tmp_path / "jobs" / "first") == []
    (tmp_path / "out.csv").unlink()
    run_job(load_job(tmp_path / "jobs" / "first"), cluster)
    assert (tmp_path / "out.csv").read_text() == "{{ env:id }},land,price\n1,NA,4.50\n2,DE,\n"


@pytest.mark.parametrize("where", ["url", "query", "set", "environment"])
def test_a_password_is_neither_shown_nor_saved(job, monkeypatch, where):
    store = Postgresql(job.path)
    url, flags = address_of(store), []
    match where:
        case "url":
            url = url.replace("@", ":hunter22@")
        case "query":
            url += "?password=hunter22"
        case "set":
            flags = ["--set", "destination.connection.password=hunter22"]
        case "environment":
            monkeypatch.setenv("PGPASSWORD", "hunter22")
    with store.cleanup:
        done = job.write(DATA).command("copy", "in.csv", url, "--table", store.table, "--save", "saved", *flags)
        saved = "".join(path.read_text() for path in (job.path / "saved").iterdir())
        assert (done.returncode, "hunter22" in done.stderr + saved, "${SECRET:" in saved) == (0, False, True)
        monkeypatch.setenv("DESTINATION_PASSWORD", "hunter22")
        assert "hunter22" in load_job(job.path / "saved").secrets


def test_mysql_takes_its_password_from_the_environment(monkeypatch):
    monkeypatch.setenv("MYSQL_PWD", "p@ss/word")
    secrets = set()
    source = Endpoint.at("source", "mysql://me@127.0.0.1/shop", {}).with_table("t").source(secrets)
    assert (source.connection.password, secrets) == ("p@ss/word", {"p@ss/word"})


def test_amounts_compare_as_numbers_in_sqlite(copy, tmp_path):
    (tmp_path / "in.csv").write_text("price,long\n9.50,1234567890123456.78\n10.25,0.10\n")
    copy("in.csv", "out.db", table="t")
    with closing(sqlite3.connect("out.db")) as out:
        assert out.execute("SELECT * FROM t ORDER BY price").fetchall() == [
            (9.5, "1234567890123456.78"),
            (10.25, "0.10"),
        ]


def test_appended_rows_take_the_types_of_a_parquet_file(copy, tmp_path):
    full = "1,2.5,3.50,true,2031-01-30,2031-01-30 09:00:00,2031-01-30 09:00:00+00:00"
    for row in (full, ",NA,,,,,", "1,2,3,,,2031-01-31,"):
        (tmp_path / "in.csv").write_text(f"k,a,b,c,d,e,f,g\nx,{row}\n")
        copy("in.csv", "out.parquet", mode="append")
    copy("out.parquet", "out.csv")
    rows = (tmp_path / "out.csv").read_text().splitlines()[1:]
    assert rows == [f"x,{full.replace('true', 'True')}", "x,,,,,,,", "x,1,2.0,3.00,,,2031-01-31 00:00:00,"]


@pytest.mark.parametrize(("old", "is_vacant"), [("id,land\n", True), ("\n", True), ("2031-01-30,4.50\n", False)])
def test_a_header_alone_is_no_row(copy, tmp_path, old, is_vacant):
    (tmp_path / "out.csv").write_text(old)
    with nullcontext() if is_vacant else pytest.raises(JobError, match="has rows already"):
        copy("in.csv", "out.csv", keeps_text=True)
    assert (tmp_path / "out.csv").read_text() == (DATA if is_vacant else old)


@pytest.mark.parametrize("keeps_text", [False, True])
def test_a_copy_keeps_the_newer_row(copy, tmp_path, keeps_text):
    overrides = {"load.newer_by": "at", "pipeline.rejects.table": "bad.csv"}
    for rows in ("a,2031-01-05,new\n", "a,2031-01-04,old\nb,2031-01-04,new\nc,soon,bad\n"):
        (tmp_path / "in.csv").write_text(f"id,at,v\n{rows}")
        copy("in.csv", "out.db", table="t", mode="upsert", key=["id"], overrides=overrides, keeps_text=keeps_text)
    with closing(sqlite3.connect("out.db")) as database:
        assert database.execute("SELECT id, v FROM t ORDER BY id").fetchall() == [("a", "new"), ("b", "new")]


@pytest.mark.parametrize("member", ["a.csv", "a.json", "a.jsonl", "a.xlsx", "a.parquet"])
def test_an_archive_has_the_type_of_its_member(copy, tmp_path, member):
    copy("in.csv", member, select=["id", "land"])
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(member)
    copy("a.zip", "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,land\n1,NA\n2,DE\n"


@pytest.mark.parametrize(
    ("wrong", "hint", "right"),
    [
        ("month == 2", "Write int(month)", "int(month) == 2"),
        ("month < `first day`", "Write int(", "int(month) < int(`first day`)"),
        ("x['a'] + x['b'] == '3'", "Write int(...)", "int(x['a']) + int(x['b']) == 3"),
    ],
)
def test_a_hint_for_where_needs_no_step(copy, tmp_path, wrong, hint, right):
    (tmp_path / "in.csv").write_text('id,month,first day,x\n1,02,010,"{""a"":1,""b"":2}"\n')
    with pytest.raises(BreweryError) as caught:
        copy("in.csv", "out.csv", where=wrong)
    assert caught.value.hint.startswith(hint)
    copy("in.csv", "out.csv", where=right, select=["id"])
    assert (tmp_path / "out.csv").read_text() == "id\n1\n"
