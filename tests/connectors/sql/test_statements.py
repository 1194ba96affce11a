"""Scripts are cut at the right semicolons, and values stay values."""

import sqlite3
import threading
from contextlib import closing

import pytest

from brewery.connectors.sql.database import MAX_ANSWER_ROWS
from brewery.connectors.sql.statements import POSTGRESQL_STRINGS, Lexicon, parse
from brewery.declarations.template import Pasted, Template
from brewery.errors import JobError, OutsideError

LEXICON = Lexicon(opaque=POSTGRESQL_STRINGS)
TRICKY = ["it's", "'; DROP TABLE t; --", "\\'", "ends in \\", '"', "%s 100% ? :x", "é🍺\n", ""]
TRIGGER = "CREATE TRIGGER t BEGIN IF a THEN SET b = CASE WHEN c THEN 1 END; END IF; d; END"
transactional = pytest.mark.parametrize("table", ["sqlite", "postgresql", "mysql"], indirect=True)


def pasting(sql, value):
    """`@` marks the places of the value."""
    first, *runs = sql.split("@")
    return Template([first, *(part for run in runs for part in (Pasted(value, str(value)), run))])


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("a; b;; -- c;\n", [("a", []), ("b", [])]),
        ("/* :x; */ a ':x;' \":x;\" $$:x;$$ E'\\':x;'", [("a ':x;' \":x;\" $$:x;$$ E'\\':x;'", [])]),
        ("a :x::int, b[1:x], :x", [("a ?::int, b[1:x], ?", [1, 1])]),
        ("a IN (:many)", [("a IN (?, ?)", [1, "b"])]),
        (f"{TRIGGER}; e", [(TRIGGER, []), ("e", [])]),
        (pasting("a @ -- @\n", 5), [("a ?  \n", [5])]),
        (pasting("a 'it''s @%'; b '@'", 5), [("a ?", ["it's 5%"]), ("b ?", ["5"])]),
        (pasting('a "@"', 'x"y'), [('a "x""y"', [])]),
        (pasting("a orders_@", 2024), [("a orders_2024", [])]),
        (pasting("a @", ":x"), [("a ?", [":x"])]),
    ],
)
def test_parsing(sql, expected):
    statements = parse(sql, {"x": 1, "many": [1, "b"]}, LEXICON)
    assert [(statement.text("?"), statement.values) for statement in statements] == expected


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("a :dya", "Did you mean 'day'"),
        ("a\n'b", "line 2"),
        ("a \0", "NUL"),
        (pasting("@", "SELECT 1"), "cannot supply a statement"),
        (pasting("a orders_@", "x; b"), "cannot be kept a value"),
        (pasting("a $$ @ $$", 1), "cannot be kept a value"),
        (pasting("a ORDER BY @", "name"), "meant as SQL"),
        (pasting("a WHERE @", "id > 5"), "meant as SQL"),
        (pasting("a WHERE id IN (@)", "1,2"), "give a list"),
    ],
)
def test_refusals(sql, message):
    with pytest.raises(JobError, match=message):
        parse(sql, {"day": 1}, LEXICON)


def test_values_are_bound_in_every_database(table):
    with table.store.open() as database:
        for value in TRICKY:
            sql = pasting("SELECT :x AS a, @ AS b, '<@''%>' AS c, '5%' AS d", value)
            assert database.run(sql, {"x": value}) == (list("abcd"), [(value, value, f"<{value}'%>", "5%")], 0)
        assert database.run("SELECT '5%'").rows == [("5%",)]


@pytest.mark.parametrize("table", ["mysql"], indirect=True)
def test_mysql_quotes_and_escapes(table):
    with table.store.open() as database:
        sql = pasting(r"""SELECT 'a\'b\n@', "@\\" AS `;` # '""", "x")
        assert database.run(sql).rows == [("a'b\nx", "x\\")]


@transactional
def test_a_script_is_all_or_nothing(table):
    table.create("id int PRIMARY KEY")
    insert = f"INSERT INTO {table.store.table} VALUES"
    with table.store.open() as database:
        assert database.run(f"{insert} (1), (2); SELECT 7 AS n; {insert} (3)") == (["n"], [(7,)], 3)
        with pytest.raises(OutsideError, match="statement 2") as failure:
            database.run(f"{insert} (4); {insert} (1)")
        database.run(f"BEGIN; {insert} (5); COMMIT")
    assert "\n" not in str(failure.value)
    assert table.rows() == [(1,), (2,), (3,), (5,)]


@transactional
@pytest.mark.parametrize("width", [1, 100_000], ids=["rows", "bytes"])
def test_an_answer_is_not_read_past_its_limit(table, width):
    """The query has a million million rows."""
    table.load("a\n" + "x\n" * 100)
    with pytest.raises(JobError, match="more than 100,000 rows or 16 MB"):
        table.sql("SELECT :text AS v FROM $t a, $t b, $t c, $t d, $t e, $t f", text="x" * width)


@transactional
def test_a_change_whose_answer_is_too_large_is_undone(table):
    table.load("a\n" + "x\n" * (MAX_ANSWER_ROWS + 1))
    if table.store.type == "mysql" and "MariaDB" not in table.sql("SELECT version()")[0][0]:
        pytest.skip("MySQL has no RETURNING")
    with pytest.raises(JobError, match="more than"):
        table.sql("DELETE FROM $t RETURNING a")
    assert table.rows("count(*)") == [(MAX_ANSWER_ROWS + 1,)]


@pytest.mark.parametrize("table", ["cratedb"], indirect=True)
@pytest.mark.parametrize(("rows", "width"), [(317, 1), (30, 20_000)])
def test_cratedb_answers_have_the_same_limits(table, rows, width):
    table.load("a\n" + f"{'x' * width}\n" * rows)
    with pytest.raises(JobError, match="more than"):
        table.sql("SELECT a.a FROM $t a, $t b")


def test_an_empty_answer_has_its_columns(table):
    with table.store.open() as database:
        assert database.run("SELECT 1 AS a WHERE 1 = 0") == (["a"], [], 0)


@pytest.mark.parametrize(
    ("table", "sql", "message"),
    [
        ("postgresql", "SELECT 1 / (n - 3) FROM generate_series(1, 5) n", "division by zero"),
        ("postgresql", "SELECT 'infinity'::date", "too large"),
        ("postgresql", "COPY (SELECT 1) TO STDOUT", "with a job"),
        ("postgresql", "SELECT pg_terminate_backend(pg_backend_pid())", "terminating|closed"),
        ("mysql", "SELECT (SELECT 1 UNION SELECT n) FROM (SELECT 1 AS n UNION SELECT 2) AS two", "more than 1 row"),
    ],
    indirect=["table"],
)
def test_a_statement_that_fails_while_it_answers(table, sql, message):
    with pytest.raises((JobError, OutsideError), match=message):
        table.sql(sql)


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
def test_sqlite_waits_for_a_lock_unless_that_is_a_deadlock(table):
    table.create("id int")
    table.store.connection["timeout"] = 20
    path = table.store.connection["path"]
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(OutsideError, match="BEGIN IMMEDIATE"):
            table.sql("BEGIN; SELECT * FROM $t; INSERT INTO $t VALUES (1); COMMIT")
        other.rollback()
        other.executescript("BEGIN; SELECT * FROM sqlite_master")  # A reader holds up only the commit.
        threading.Timer(0.6, other.rollback).start()
        assert table.sql("INSERT INTO $t VALUES (2) RETURNING id") == [(2,)]
    assert table.rows() == [(2,)]


@pytest.mark.parametrize("table", ["sqlite", "postgresql"], indirect=True)
def test_a_statement_that_refuses_transactions(table):
    table.create("id int")
    assert table.sql("VACUUM" if table.store.type == "sqlite" else "VACUUM $t") == []
