"""Tables and queries as sources."""

import sqlite3
from contextlib import closing, suppress

import pytest

from brewery.connectors import SOURCES
from brewery.connectors.base import Folders
from brewery.connectors.sqlite.scan import RowRange
from brewery.errors import BreweryError, DataError, JobError, OutsideError
from brewery.system import system

transactional = pytest.mark.parametrize("table", ["sqlite", "postgresql", "mysql"], indirect=True)
MANY = "id,name\n" + "".join(f"{id},name {id}\n" for id in range(20_000))
AS_INT = [{"cast": {"mapping": {"id": "int"}}}]


def test_a_query_keeps_its_order_at_any_chunk_size(table):
    table.load(MANY, AS_INT)
    expected = "id\n" + "".join(f"{id}\n" for id in reversed(range(20_000)))
    for chunk_bytes in (3000, None):
        query = "SELECT id, name FROM $t ORDER BY id DESC; -- newest first"
        assert table.read(query, [{"select": {"columns": "id"}}], chunk_bytes=chunk_bytes) == expected


def test_limit(table):
    table.load("a\nx\nx\nx\n")
    source = table.store.source()
    source["extract"]["limit"] = 2
    assert table.job.write(source=source).result() == "a\nx\nx\n"


@pytest.mark.parametrize("table", ["mysql"], indirect=True)
def test_mysql_values_of_every_length(table):
    def cell(letter, size):
        return letter * (size or 0)

    sizes = (0, 250, 251, 1 << 16, 1 << 24)
    columns = ", ".join(f"repeat('x', {size}) AS c{size}" for size in sizes)
    assert table.read(f"SELECT {columns}").split("\n")[1] == ",".join("x" * size for size in sizes)

    rows = [(size, None) for size in sizes] + [(None, 300), *((count % 7, count) for count in range(300))]
    query = " UNION ALL ".join(f"SELECT repeat('x', {a}) a, repeat('y', {b}) b, 1 c" for a, b in rows)
    expected = [f"{cell('x', a)},{cell('y', b)},1" for a, b in rows]
    assert table.read(query.replace("None", "NULL")).splitlines()[1:] == expected


@pytest.mark.parametrize("table", ["mysql"], indirect=True)
def test_mysql_text_with_half_a_character(table):
    query = "SELECT CONVERT(x'EDA080' USING utf8mb4) AS v"
    if table.sql(f"SELECT v IS NULL FROM ({query}) AS q") == [(1,)]:
        pytest.skip("MySQL, unlike MariaDB, cannot hold such text")
    with pytest.raises(DataError, match="not UTF-8"):
        table.read(query)


@pytest.mark.parametrize("table", ["mysql"], indirect=True)
def test_a_zero_date_in_mysql_is_a_bad_row(table):
    table.create("v date")
    table.sql("SET sql_mode = ''; INSERT INTO $t VALUES ('0000-00-00')")
    with pytest.raises(DataError, match="row 1, column 'v'"):
        table.read()


@pytest.mark.parametrize("table", ["postgresql"], indirect=True)
def test_postgresql_reads_a_table_from_its_start(table):
    assert table.read("SELECT current_setting('synchronize_seqscans') AS v") == "v\noff\n"


@pytest.mark.parametrize("table", ["postgresql"], indirect=True)
def test_postgresql_instants_in_a_session_with_another_zone(table):
    table.store.connection["url"] += "?options=-ctimezone%3DAmerica/New_York"
    times = "(VALUES ('2024-01-01 00:00:00.5Z'::timestamptz), ('0001-01-01 12:00Z'), (NULL)) AS times (v)"
    assert table.read(f"SELECT v, v::date AS v FROM {times} ORDER BY 1").splitlines() == [
        "v,v",
        "0001-01-01 12:00:00+00:00,0001-01-01",
        "2024-01-01 00:00:00.500000+00:00,2023-12-31",
        '"",',
    ]


def test_an_error_names_its_row(table):
    table.load(MANY, AS_INT)
    with pytest.raises(DataError, match="the query, row 19001"):
        steps = [{"calculate": {"column": "x", "expr": "1 // (id - 19000)"}}]
        table.read("SELECT * FROM $t ORDER BY id", steps, chunk_bytes=3000)


def test_the_sample_settles_the_layout_of_dates(table):
    table.load("day\n01/02/2024\n31/01/2024\n")
    assert table.read("SELECT * FROM $t ORDER BY 1", [{"cast": {"mapping": {"day": "date"}}}]) == (
        "day\n2024-02-01\n2024-01-31\n"
    )


@pytest.mark.parametrize(
    "query", ["DELETE FROM $t", "DROP TABLE $t", "DELETE FROM $t RETURNING a", "SELECT 1; SELECT 2"]
)
def test_a_query_changes_nothing(table, query):
    table.load("a\n1\n")
    with pytest.raises(BreweryError):
        table.read(query)
    assert table.rows() == [("1",)]


def test_a_missing_table_is_one_line(table):
    table.sql("SELECT 1")
    with pytest.raises(OutsideError, match=table.store.table) as failure:
        table.read()
    assert "\n" not in str(failure.value)


@transactional
def test_two_columns_of_one_name_pass_through(table):
    table.sql("SELECT 1")
    assert table.read("SELECT 1 AS a, 'x' AS a") == "a,a\n1,x\n"


@transactional
def test_a_job_may_append_to_what_it_reads_in_part(table):
    table.load(MANY, AS_INT)
    steps = [{"filter": {"expr": "id < 5"}}]
    table.job.write(None, steps, source=table.store.source(), destination=table.store.destination()).run()
    assert table.rows("count(*)") == [(20_005,)]


@pytest.mark.parametrize(
    ("table", "query", "expected"),
    [
        ("postgresql", "SELECT 'NaN'::float8 a, '-Infinity'::float8 b, 1.10 c, 1.1::numeric(5,2) d", ",-inf,1.10,1.10"),
        ("postgresql", "SELECT '1 day'::interval a, ARRAY[1] b, ''::bytea c, 'a\\b' d", "P1D,[1],,a\\b"),
        ("mysql", "SELECT 1.10 a, TIME '30:00:00' b, NULL c, CAST(-1 AS DECIMAL(65,2)) d", "1.10,30:00:00,,-1.00"),
    ],
    indirect=["table"],
)
def test_values(table, query, expected):
    assert table.read(query) == f"a,b,c,d\n{expected}\n"


@pytest.mark.parametrize(
    ("table", "value"),
    [
        ("postgresql", "'infinity'::date"),
        ("postgresql", "'0044-03-15 BC'::timestamp"),
        ("postgresql", "'NaN'::numeric(5,2)"),
        ("mysql", "18446744073709551615"),
    ],
    indirect=["table"],
)
def test_a_value_that_brewery_cannot_hold_is_a_bad_row(table, value):
    with pytest.raises(DataError, match="row 1, column 'v'"):
        table.read(f"SELECT {value} AS v")


@pytest.mark.parametrize("table", ["postgresql"], indirect=True)
def test_a_query_that_fails_late_fails_the_job(table):
    with pytest.raises(OutsideError, match="division by zero"):
        table.read("SELECT 1 / (n - 200000) AS v FROM generate_series(1, 300000) n")
    assert not table.job.output.exists()


@pytest.mark.parametrize("table", ["postgresql", "mysql"], indirect=True)
def test_a_silent_server_times_out(table):
    table.store.connection["timeout"] = 0.3
    with pytest.raises(OutsideError, match=r"no answer|timed out"):
        table.read("SELECT pg_sleep(3)::text" if table.store.type == "postgresql" else "SELECT sleep(3)")


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("declared", "values", "expected"),
    [
        ("integer", "(1), (2.5)", "1.0 2.5"),
        ("integer", "(1), ('n/a')", "1 n/a"),
        ("", "(9007199254740993), (0.5)", "9007199254740993 0.5"),
        ("boolean", "(1), (0)", "True False"),
        ("boolean", "(1), (2)", "1 2"),
        ("date", "('2024-01-02'), ('2024-02-31')", "2024-01-02 2024-02-31"),
        ("datetime", "('2024-01-02T03:04'), (1700000000)", "2024-01-02T03:04 1700000000"),
        ("blob", "(x'00'), ('a')", "00 61"),
    ],
)
def test_sqlite_columns_take_a_type_that_holds_every_value(table, declared, values, expected):
    table.sql(f"CREATE TABLE $t (v {declared}); INSERT INTO $t VALUES {values}")
    assert table.read().split() == ["v", *expected.split()]


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
def test_sqlite_files_that_are_wrong(table):
    path = table.store.folder / "store.db"
    with pytest.raises(OutsideError, match="no such file"):
        table.read()
    table.job.write("a\n1\n", destination=table.store.destination())
    assert table.job.command("test").returncode == 0
    assert not path.exists()
    path.write_text("a,b\n" * 100)
    for use in (table.read, lambda: table.load("a\n1\n")):
        with pytest.raises(OutsideError, match="not a database"):
            use()
    assert path.read_text() == "a,b\n" * 100
    path.unlink()


@pytest.mark.parametrize("extract", [{}, {"table": "a", "query": "b"}])
def test_table_or_query(job, extract):
    with pytest.raises(JobError, match="either `table` or `query`"):
        job.write(source={"type": "sqlite", "connection": {"path": "a"}, "extract": extract}).run()


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("(2), (0.5)", "2.0 0.5"),
        ("(2), (9007199254740993), (0.5)", "2 9007199254740993 0.5"),
        ("(0.5), ('a')", "0.5 a"),
        ("('a'), (x'00')", "61 00"),
    ],
)
def test_a_late_value_settles_the_type_of_an_sqlite_column(table, values, expected):
    table.sql(f"CREATE TABLE $t (v); INSERT INTO $t VALUES {(values.split()[0] + ' ') * 50}{values}")
    assert table.read().split()[51:] == expected.split()


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
@pytest.mark.parametrize("rowid", [-(2**63), -1, 0, 2**62, 2**63 - 1])
@pytest.mark.parametrize(
    ("declared", "usual", "odd", "expected"),
    [
        ("integer", "1", "0.5", {"1.0", "0.5"}),
        ("integer", "1", "-9223372036854775808.0", {"1.0", "-9.223372036854776e+18"}),
        ("text", "'a'", "x'00'", {"61", "00"}),
        ("boolean", "1", "2", {"1", "2"}),
    ],
)
def test_every_range_of_rowids_has_a_say_in_a_type(table, monkeypatch, rowid, declared, usual, odd, expected):
    monkeypatch.setattr(system, "usable_cores", lambda: 4)
    rows = dict.fromkeys([-(2**63), *range(-50, 50), 2**63 - 1], usual) | {rowid: odd}
    values = ", ".join(f"({id}, {value})" for id, value in rows.items())
    table.sql(f"CREATE TABLE $t (v {declared}); INSERT INTO $t (_rowid_, v) VALUES {values}")
    assert set(table.read().split()[1:]) == expected


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
@pytest.mark.parametrize("query", [None, "WITH q AS (SELECT * FROM $t LIMIT 9) SELECT * FROM q"])
@pytest.mark.parametrize(
    ("layout", "values", "expected"),
    [
        ("(v integer PRIMARY KEY)", "(-9223372036854775808), (9223372036854775807)", [-(2**63), 2**63 - 1]),
        ("(v real)", "(0.1 + 0.2), (9e999), (2)", [0.1 + 0.2, "inf", 2.0]),
        ("(v real)", "(1), (2)", [1.0, 2.0]),
        ("(v integer)", "(NULL), (0), (NULL), (-7), (NULL)", ['""', 0, '""', -7, '""']),
        ("(v boolean)", "(NULL), (1)", ['""', True]),
        ("(v numeric)", "(9007199254740992), (NULL), (0.1)", [2.0**53, '""', 0.1]),
        ("(v text)", "('a' || char(0, 1) || '\\é😀'), ('null')", ["a\0\1\\é😀", "null"]),
        ("(v)", "(0.1 + 0.2), ('a' || char(0) || 'b'), (NULL), (7)", [0.1 + 0.2, "a\0b", '""', 7]),
        ("(v PRIMARY KEY) WITHOUT ROWID", "(2), (1)", [1, 2]),
        ("(_ROWID_)", "(2), (2), (1)", [2, 2, 1]),
        ("(a, v AS (json(a)))", "('[1 ]')", ["[1 ],[1]"]),
    ],
)
def test_sqlite_values_pass_through_json_unchanged(table, query, layout, values, expected):
    table.sql(f"CREATE TABLE $t {layout}; INSERT INTO $t VALUES {values}")
    assert table.read(query).splitlines()[1:] == list(map(str, expected))


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
@pytest.mark.parametrize("condition", ["id % 3", "id % 5000 > 4990", "id BETWEEN 15000 AND 19998"])
def test_sqlite_rowids_with_gaps(table, condition):
    table.load(MANY, AS_INT)
    table.sql(f"DELETE FROM $t WHERE {condition}")
    table.sql("UPDATE $t SET name = printf('%.200c', 'x')")
    assert table.read(chunk_bytes=50_000).split()[1:] == [f"{id},{name}" for id, name in table.rows()]


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
def test_sqlite_rows_that_are_too_long_to_join(table, monkeypatch):
    """A lower limit stands in for SQLite's gigabyte."""

    def connect(*arguments, real=sqlite3.connect, **options):
        driver = real(*arguments, **options)
        driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 5000)
        return driver

    csv = "a\n" + "x\n" * 100 + "".join(f"{'y' * 3000}{n}\n" for n in range(9))
    table.load(csv)
    monkeypatch.setattr(sqlite3, "connect", connect)
    assert table.read() == csv


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
def test_sqlite_text_that_is_not_utf_8(table):
    table.sql("CREATE TABLE $t (v); INSERT INTO $t VALUES (CAST(x'ff' AS text))")
    with pytest.raises(OutsideError, match="UTF-8 column 'v'"):
        table.read()


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
@pytest.mark.parametrize("journal", ["delete", "wal", "wal with rows"])
def test_sqlite_ranges_are_read_as_the_first_rows_were_seen(table, journal):
    """Brewers read the file themselves unless its log has rows. A later commit shows in neither case."""
    table.load(MANY, AS_INT)
    declared = table.store.source()
    with closing(sqlite3.connect(declared["connection"]["path"], isolation_level=None, timeout=0)) as other:
        other.execute(f"PRAGMA journal_mode = {journal.split()[0]}")
        if journal == "wal with rows":
            other.execute(f"DELETE FROM {table.store.table} WHERE id = 19999")
        with closing(SOURCES["sqlite"].model_validate(declared).open(Folders(table.job.path))) as reader:
            with suppress(sqlite3.OperationalError):
                other.executescript(f"UPDATE {table.store.table} SET name = 'new'; PRAGMA wal_checkpoint")
            pieces = list(reader.pieces(20_000))
            names = [name for piece in pieces for name in piece.shipped().samples([1])[0]]
    assert any(isinstance(piece, RowRange) for piece in pieces) == (journal != "wal with rows")
    assert names == [f"name {id}" for id in range(19_999 if journal == "wal with rows" else 20_000)]
