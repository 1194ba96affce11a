"""Loads into tables that exist already, and loads that run at the same time."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from decimal import Decimal

import polars as pl
import pytest

from brewery.connectors import DESTINATIONS, SOURCES
from brewery.connectors.base import Folders
from brewery.coordinator.run.job import check_job
from brewery.errors import BreweryError, DataError, JobError, OutsideError
from brewery.manifest import load_job
from brewery.ops.batch import Batch
from brewery.schema import INT, Column

SERVERS = "postgresql mysql cratedb"
ALL = f"sqlite {SERVERS}"
# Databases, a column's type, a cell that it holds, how that reads back, and cells that it would change.
COLUMNS = [
    (ALL, "integer", "2.0", "2", ["2.5", "x"]),
    (ALL, "double precision", "0.1", "0.1", ["9007199254740993", "0.1234567890123456789", "1,5"]),
    (ALL, "boolean", "no", None, ["maybe"]),
    (SERVERS, "numeric(6,2)", "1.500", "1.50", ["1.505", "1e-3", "x"]),
    (SERVERS, "varchar(3)", "éé ", "éé ", ["abcd", "abc "]),
    ("postgresql cratedb", "real", "0.1", "0.1", ["16777217", "0.123456789"]),
    ("postgresql mysql", "date", "2024-01-02 00:00:00", "2024-01-02", ["2024-01-02 03:00:00", "2024-02-30", "today"]),
    ("postgresql mysql", "char(3)", "abc", "abc", ["a "]),
    ("postgresql mysql", "time(0)", "03:04:05.0", "03:04:05", ["03:04:05.6"]),
    ("postgresql", "timestamp(0)", "2024-01-02", "2024-01-02 00:00:00", ["2024-01-02 03:04:05.6"]),
    ("postgresql", "timestamp", "2024-01-02", None, ["2024-01-02 03:04:05+02:00", "2024-01-02 03:04:05.1234567"]),
    ("postgresql", "timestamptz", "2024-01-02T03:04:05+02:00", "2024-01-02 01:04:05+00:00", ["now"]),
    ("postgresql", "numeric", "1234567890123456789012345678901234567890.10", ..., []),
    ("postgresql", "information_schema.yes_or_no", "YES", "YES", ["YES "]),
    ("postgresql", "uuid", "00000000-0000-0000-0000-000000000001", ..., []),
    ("postgresql", "int[]", "{1}", "[1]", ["[[1], [2]]"]),
    ("mysql", "datetime", "2024-01-02 03:04:05", ..., ["2024-01-02 03:04:05.6"]),
    ("mysql", "float", "0.5", "0.5", ["16777217"]),
    ("mysql", "double(5,1)", "0.5", "0.5", ["0.55", "inf"]),
    ("mysql", "enum('a','b')", "b", "b", ["1", "B"]),
    ("mysql", "year", "2024", "2024", ["24", "1900", "2156"]),
    ("mysql", "decimal(6,2) unsigned", "0.00", ..., ["-0.01"]),
    ("mysql", "double unsigned", "0.5", ..., ["-1e-9"]),
    ("postgresql", "jsonb", '{"a": 1e400}', None, ["plain", '{"a": 1', "NaN", "[1,]"]),
    ("mysql", "bit(8)", "65", "65", ["1.5"]),
    ("mysql", "binary(2)", "6162", "6162", ["61", "no"]),
    ("mysql", "tinytext", "a", "a", ["a" * 255 + " "]),
    ("sqlite", "decimal(20,2)", "1.25", "1.25", ["123456789012345678.91"]),
    ("sqlite", "string", "12", "12", ["007", "1.10", "1e3", " 1"]),
    ("cratedb", "timestamp with time zone", "2024-01-02 03:04:05.678Z", None, ["2024-01-02 03:04:05.6789Z"]),
    ("cratedb", "object", '{"a": 1}', '"{""a"": 1}"', ["{"]),
]


def only(*types):
    return pytest.mark.parametrize("table", types, indirect=True)


def cell(text):
    return 'v\n"{}"\n'.format(text.replace('"', '""'))


@pytest.mark.parametrize(
    ("table", "type", "good", "back", "changed"),
    [(database, *case) for databases, *case in COLUMNS for database in databases.split()],
    indirect=["table"],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_value_is_stored_as_it_is_or_refused(table, type, good, back, changed):
    table.create(f"v {type}")
    table.load(cell(good))
    for text in changed:
        with pytest.raises(DataError, match="'v'"):
            table.load(cell(text))
    assert len(table.rows()) == 1
    if back:
        assert table.read() == f"v\n{good if back is ... else back}\n"


@pytest.mark.parametrize(
    ("type", "cast", "text"),
    [("bigint", "float", "2.5"), ("double precision", "int", str(2**53 + 1)), ("bigint", "date", "2024-01-02")],
)
def test_cast_values_are_checked_too(table, type, cast, text):
    table.create(f"v {type}")
    with pytest.raises((DataError, JobError), match="column 'v'"):
        table.load(cell(text), [{"cast": {"mapping": {"v": cast}}}])


@only("sqlite", "postgresql", "mysql")
def test_wide_and_binary_types(table):
    frame = pl.DataFrame(
        {
            "amount": [Decimal("12345678901234567890.10"), None],
            "raw": [b"\x00\xff\\'", None],
            "items": [[1, 2], None],
            "wide": pl.Series([2**64 - 1, None], dtype=pl.UInt64),
            "at": pl.Series([date(2024, 1, 2), None], dtype=pl.Datetime("ns")),
        }
    )
    frame.write_parquet(table.job.path / "in.parquet")
    source = {"type": "parquet", "extract": {"table": "in.parquet"}}
    table.job.write(source=source, destination=table.store.destination()).run()
    expected = f'12345678901234567890.10,00ff5c27,"[1, 2]",{2**64 - 1},2024-01-02 00:00:00\n"",,,,\n'
    assert table.read() == f"amount,raw,items,wide,at\n{expected}"


@pytest.mark.parametrize("csv", ['a,b\n"",x\n', "a,b\n,x\n", 'a,b\r\n"","x"\r\n'])
def test_an_empty_cell_is_null(table, csv):
    table.load(csv)
    assert table.rows() == [(None, "x")]


@pytest.mark.parametrize("mode", ["append", "replace", "upsert"])
def test_a_row_that_the_database_refuses_changes_nothing(table, mode):
    table.create("id bigint PRIMARY KEY, name text NOT NULL")
    table.load("id,name\n1,old\n")
    with pytest.raises(BreweryError, match=r"(?i)null") as failure:
        table.load("id,name\n" + "".join(f"{id},new\n" for id in range(2, 9000)) + "9000,\n", mode=mode, key="id")
    assert not hasattr(failure.value, "__notes__")
    assert table.rows() == [(1, "old")]


def test_an_append_refuses_a_key_that_is_there(table):
    table.create("id bigint PRIMARY KEY" + " ON CONFLICT IGNORE" * (table.store.type == "sqlite"))
    table.load("id\n1\n")
    with pytest.raises(BreweryError, match=r"(?i)unique|duplicate|already"):
        table.load("id\n2\n1\n")
    table.load("id\n1\n3\n3\n", mode="upsert", key="id")
    assert table.rows() == [(1,), (3,)]


def test_columns_match_by_name_and_others_are_left_alone(table):
    table.create("id bigint PRIMARY KEY, name text, note text")
    table.load("note,ID\nkept,1\n")
    table.load("name,id\nnew,1\n", mode="upsert", key="id")
    assert table.rows() == [(1, "new", "kept")]


def test_text_keys_that_look_alike_stay_apart(table):
    table.load("k,n\na,1\nA,2\na ,3\ná,4\n", mode="upsert", key="k")
    assert len(table.rows()) == 4


@pytest.mark.parametrize(
    ("csv", "load", "message"),
    [
        ("id,nmae\n1,a\n", {}, "no column 'nmae'.*\n.*Did you mean 'name'"),
        ("id,id\n1,2\n", {}, "two columns"),
        ("id,name\n1,a\n", {"mode": "upsert", "key": "name"}, "unique index on exactly name"),
        ("id,name\n1,a\n", {"mode": "upsert", "key": "di"}, "no column 'di'"),
    ],
)
def test_a_load_that_cannot_work_is_found_by_the_test_command(table, cluster, csv, load, message):
    table.create("id bigint PRIMARY KEY, name text")
    table.job.write(csv, destination=table.store.destination(**load))
    with pytest.raises(JobError, match=message):
        check_job(load_job(table.job.path), cluster)


@pytest.mark.parametrize(
    ("table", "name"), [("postgresql", "é" * 32), ("mysql", "x" * 65), ("cratedb", "a.b")], indirect=["table"]
)
def test_a_name_that_would_be_changed_is_refused(table, name):
    with pytest.raises(JobError, match="name"):
        table.load(f"{name}\n1\n")


@pytest.mark.parametrize(
    ("table", "name"), [("postgresql", "é" * 32), ("mysql", "x" * 65), ("cratedb", "a b")], indirect=["table"]
)
def test_an_impossible_table_name_is_refused_before_the_load(table, name):
    with pytest.raises(JobError, match="name"):
        table.load("a\n1\n", table=name)


@pytest.mark.parametrize(
    ("table", "most"), [("sqlite", 2000), ("postgresql", 1600), ("mysql", 1017), ("cratedb", 1000)], indirect=["table"]
)
def test_too_many_columns_are_found_by_the_test_command(table, cluster, most):
    def rehearse(count):
        table.job.write(",".join(f"c{n}" for n in range(count)) + "\n", destination=table.store.destination())
        return check_job(load_job(table.job.path), cluster)

    assert len(rehearse(most)) == most
    with pytest.raises(JobError, match=f"only {most:,}"):
        rehearse(most + 1)


@only("sqlite", "postgresql", "mysql")
def test_an_awkward_table_name(table):
    name = f"{table.store.table} \"x\" `y` 100% 'z'; :a"
    table.store.table, plain = name, table.store.table
    try:
        table.load("a\n1\n", mode="upsert", key="a")
        table.load("a\n2\n")
        assert table.read() == "a\n1\n2\n"
    finally:
        table.store.table = plain
        with table.store.open() as database:
            database.execute(f"DROP TABLE IF EXISTS {database.quote(name)}")


@only("postgresql")
def test_replace_keeps_grants_and_defaults(table):
    table.sql("CREATE TABLE $t (a text, b int DEFAULT 7); GRANT SELECT ON $t TO pg_monitor")
    table.load("a\nx\n", mode="replace")
    assert table.rows("a, b, has_table_privilege('pg_monitor', '$t', 'SELECT')") == [("x", 7, True)]


@only("postgresql", "mysql")
def test_replace_does_not_cascade(table):
    table.create("id int PRIMARY KEY")
    table.sql("CREATE TABLE $t_child (id int, FOREIGN KEY (id) REFERENCES $t (id) ON DELETE CASCADE)")
    table.store.cleanup.callback(table.sql, "DROP TABLE $t_child")
    with pytest.raises(JobError, match="_child"):
        table.load("id\n1\n", mode="replace")


@only("sqlite", "postgresql")
def test_rows_that_a_trigger_drops_are_noticed(table):
    table.create("id int")
    if table.store.type == "sqlite":
        table.sql("CREATE TRIGGER odd BEFORE INSERT ON $t WHEN new.id = 2 BEGIN SELECT RAISE(IGNORE); END")
    else:
        body = "$$ BEGIN RETURN CASE WHEN new.id <> 2 THEN new END; END $$"
        table.sql(f"CREATE FUNCTION $t() RETURNS trigger LANGUAGE plpgsql AS {body}")
        table.store.cleanup.callback(table.sql, "DROP FUNCTION $t CASCADE")
        table.sql("CREATE TRIGGER odd BEFORE INSERT ON $t FOR EACH ROW EXECUTE FUNCTION $t()")
    with pytest.raises(OutsideError, match=r"2 row\(s\) were sent, but the database took 1"):
        table.load("id\n1\n2\n")
    assert table.rows() == []


@only("mysql")
@pytest.mark.parametrize("row", ["A,2", "b,1"], ids=["by collation", "by another index"])
def test_mysql_does_not_overwrite_another_key(table, row):
    table.create("k varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n int UNIQUE")
    table.load("k,n\na,1\n")
    with pytest.raises(DataError, match="another key"):
        table.load(f"k,n\n{row}\n", mode="upsert", key="k")
    assert table.rows() == [("a", 1)]


@only("mysql")
def test_mysql_without_transactions(table):
    table.sql("CREATE TABLE $t (id int PRIMARY KEY) ENGINE = MyISAM")
    with pytest.raises(OutsideError, match="atomic"):
        table.load("id\n1\n")
    with pytest.raises(OutsideError, match="Duplicate") as failure:
        table.load("id\n1\n1\n", atomic=False)
    assert "some of the next 2" in failure.value.__notes__[0]


def open_writer(table, ids, /, **load):
    declared = table.store.destination(**load)
    destination = DESTINATIONS[declared["type"]].model_validate(declared)
    writer = destination.open({"id": Column(INT), "n": Column(INT)}, Folders(table.job.path))
    writer.write(memoryview(writer.encoder.encode(Batch.of({"id": pl.Series(ids), "n": pl.Series(ids)}))), len(ids))
    return writer


@pytest.mark.parametrize("mode", ["append", "replace", "upsert"])
def test_jobs_load_and_create_one_table_at_once(table, mode):
    start = threading.Barrier(4)

    def load(job):
        start.wait()
        with closing(open_writer(table, range(job * 100, job * 100 + 200), mode=mode, key="id")) as writer:
            writer.prepare()
            writer.commit()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(load, range(4)))
    assert len(table.rows()) == {"append": 800, "replace": 200, "upsert": 500}[mode]


@only("sqlite", "postgresql", "mysql")
def test_readers_see_the_old_rows_until_the_commit(table):
    table.sql("PRAGMA journal_mode = WAL" if table.store.type == "sqlite" else "SELECT 1")
    table.create("id bigint, n bigint")
    table.load("id,n\n1,1\n")
    with closing(open_writer(table, [2], mode="replace")) as writer:
        writer.prepare()
        assert table.rows() == [(1, 1)]
        writer.commit()
    assert table.rows() == [(2, 2)]


@only("sqlite")
def test_one_job_loads_two_tables_of_one_sqlite_file(table):
    with closing(open_writer(table, [1])) as first, closing(open_writer(table, [2], table="other")) as second:
        for step in (first.prepare, second.prepare, first.commit, second.commit):
            step()
    assert table.sql("SELECT * FROM $t, other") == [(1, 1, 2, 2)]


@only("sqlite")
def test_sqlite_waits_for_its_lock(table):
    other = sqlite3.connect(table.store.connection["path"], isolation_level=None, check_same_thread=False)
    other.execute("BEGIN EXCLUSIVE")
    table.store.connection["timeout"] = 0.1
    with pytest.raises(OutsideError, match="still locked"):
        table.load("a\n1\n")
    del table.store.connection["timeout"]
    threading.Timer(0.8, other.close).start()
    table.load("a\n1\n")
    assert table.rows() == [("1",)]


@only("sqlite", "mysql", "cratedb")
def test_a_table_that_appears_with_other_types_is_not_loaded(table):
    with closing(open_writer(table, [1])) as writer:
        table.create("id bigint, n real")
        with pytest.raises(OutsideError, match="changed during the run"):
            writer.prepare()


@only("sqlite", "postgresql", "mysql")
def test_text_is_read_with_the_marks_of_its_source(table):
    table.create("n integer, x double precision")
    source = {"connection": {"delimiter": ";", "decimal": ",", "thousands": "."}}
    table.job.write("n;x\n1.000;1.234,5\n", source=source, destination=table.store.destination()).run()
    assert table.rows() == [(1000, 1234.5)]


@only("sqlite", "postgresql", "mysql")
def test_booleans_may_be_words_or_letters(table):
    table.create("id int, v boolean")
    table.load("id,v\n1,t\n2,f\n3,true\n4,0\n5,\n")
    assert table.rows() == [(1, True), (2, False), (3, True), (4, False), (5, None)]


@only("postgresql", "mysql")
def test_a_float_goes_into_a_decimal_at_15_digits(table):
    table.create("v numeric(60,30)")
    floats = [3 * 19.95, 0.1 + 0.2, 0.0, 1 / 3, -2e-9 / 3, 1e20 / 3, 0.1234567890123455]
    cast = [{"cast": {"mapping": {"v": "float"}}}]
    table.load("v\n" + "".join(f"{each!r}\n" for each in floats), cast)
    assert table.rows() == sorted((Decimal(f"{each:.15g}"),) for each in floats)


@only("postgresql", "mysql", "cratedb", "duckdb")
@pytest.mark.parametrize("unfit", ["-2.675", "0.001", "0.3333333", "9999.994", "10000"])
def test_a_float_is_not_rounded_to_the_scale_of_its_column(table, unfit):
    table.create("v numeric(6,2)")
    cast = [{"cast": {"mapping": {"v": "float"}}}]
    table.load(f"v\n{3 * 19.95!r}\n", cast)
    with pytest.raises(DataError, match=r"line 3, column 'v'.*would not be stored as it is"):
        table.load(f"v\n1.5\n{unfit}\n", cast)
    assert [str(value) for (value,) in table.rows()] == ["59.85"]


@only("sqlite", "postgresql", "mysql")
def test_an_upsert_may_lack_a_required_column_while_every_key_is_there(table):
    table.create("id int PRIMARY KEY, name varchar(9) NOT NULL, n int")
    table.load("id,name,n\n1,a,1\n2,b,2\n")
    table.load("n,id\n5,1\n6,1\n", mode="upsert", key="id")
    table.load("id\n2\n", mode="upsert", key="id")
    with pytest.raises(BreweryError, match="name"):
        table.load("id,n\n2,7\n3,7\n", mode="upsert", key="id")
    assert table.rows() == [(1, "a", 6), (2, "b", 2)]


@only("sqlite", "postgresql")
@pytest.mark.parametrize("csv", ["k,n\nA,2\n", "k\nA\n", "k,n\nb,2\nB,3\n"])
def test_an_upsert_does_not_overwrite_a_key_that_only_compares_equal(table, csv):
    table.store.isolate()
    if table.store.type == "postgresql":
        table.sql("CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    table.create("k text COLLATE nocase PRIMARY KEY, n int")
    table.load("k,n\na,0\na,1\n", mode="upsert", key="k")
    with pytest.raises(DataError, match="another key"):
        table.load(csv, mode="upsert", key="k")
    assert table.rows() == [("a", 1)]


@only("postgresql")
@pytest.mark.parametrize(
    ("last", "notes"), [("2024-01-02T03:04:05Z", 0), ("2024-01-02 03:04:05", 1), ("2024-01-02", 1)]
)
def test_utc_is_noted_only_where_a_time_had_no_offset(table, last, notes):
    table.create("v timestamptz")
    report = table.load("v\n" + "2024-01-02 03:04:05+02:00\n" * 20_000 + f"{last}\n")
    assert sum("taken to be in UTC" in note for note in report.notes) == notes


@only("mysql")
@pytest.mark.parametrize("ending", ["", " LIMIT 5", " LIMIT 5 OFFSET 0"])
def test_mysql_floats_are_read_whole_and_in_order(table, ending):
    table.sql("CREATE TABLE $t (id bigint unsigned, v float); INSERT INTO $t VALUES (1, 0.1), (2, 1234567.5)")
    assert table.read("SELECT v, id, v FROM $t WHERE id = 1") == "v,id,v\n0.1,1,0.1\n"
    query = f"WITH kept AS (SELECT * FROM $t) SELECT id, v FROM kept ORDER BY id DESC{ending}"
    assert table.read(query, [{"filter": {"expr": "id > 0"}}]) == "id,v\n2,1234567.5\n1,0.1\n"


def test_a_new_table_gets_the_primary_key_of_the_load(table):
    folders, declared = Folders(table.job.path), table.store.destination()
    destination = DESTINATIONS[declared["type"]].model_validate(declared)
    source = SOURCES[declared["type"]].model_validate(table.store.source())
    assert not destination.has_rows(folders)
    with pytest.raises(DataError, match="line 2, column 'b'"):
        table.load("a,b\n1,\n", primary_key=["b", "a"])
    table.load("a,b\n1,2\n", primary_key=["b", "a"])
    assert list(source.primary_key(folders)) == ["b", "a"]
    assert destination.has_rows(folders)
    assert table.store.table in source.tables(folders)


@only("postgresql")
def test_a_missing_schema_is_created_with_its_table(table, cluster):
    name = f'{table.store.table}."a.b"'
    table.store.cleanup.callback(table.sql, "DROP SCHEMA IF EXISTS $t CASCADE")
    table.job.write("a\n1\n", destination=table.store.destination(table=name))
    check_job(load_job(table.job.path), cluster)
    table.job.run()
    assert name in SOURCES["postgresql"].model_validate(table.store.source()).tables(Folders(table.job.path))


@only("postgresql")
def test_two_outputs_share_a_missing_schema(table):
    table.store.connection["timeout"] = 30
    table.store.cleanup.callback(table.sql, "DROP SCHEMA IF EXISTS $t CASCADE")
    one, other = (f"{table.store.table}.{name}" for name in "ab")
    with closing(open_writer(table, [1], table=one)) as first, closing(open_writer(table, [2], table=other)) as second:
        for step in (first.prepare, second.prepare, first.commit, second.commit):
            step()
    assert table.sql("SELECT * FROM $t.a, $t.b") == [(1, 1, 2, 2)]
