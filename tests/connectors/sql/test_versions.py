"""`newer_by` and `scd2`, on the real databases."""

from itertools import pairwise

import pytest

from brewery.errors import BreweryError, JobError

everywhere = pytest.mark.parametrize("table", ["sqlite", "postgresql", "mysql", "duckdb"], indirect=True)
NEWER = {"mode": "upsert", "key": ["id"], "newer_by": "at"}
SCD2 = {"mode": "scd2", "key": ["id"]}


def cast(at):
    return [{"cast": {"mapping": {"at": at}}}]


def history(table):
    """Each row's key, its value and whether it is current. Every version starts as the one before it ends."""
    rows = sorted(table.rows("id, valid_from, valid_to, v"), key=lambda row: row[:2])
    for row, later in pairwise(rows):
        assert row[2] == (later[1] if row[0] == later[0] else None)
    return [(id, v, end is None) for id, _, end, v in rows]


@everywhere
@pytest.mark.parametrize(
    ("type", "early", "middle", "late"),
    [
        ("int", 8, 9, 10),
        ("date", "2023-12-31", "2024-01-01", "2024-01-02"),
        ("datetime", "2024-01-01 10:00:00", "2024-01-01 10:00:00.000001", "2024-01-01 10:00:00.9999"),
        ("datetime", "2024-01-01T12:00:00+05:00", "2024-01-01T10:00:00Z", "2024-01-01T06:00:00-05:00"),
    ],
)
@pytest.mark.parametrize("is_cast", [True, False])
def test_a_newer_row_is_left_alone(table, type, early, middle, late, is_cast):
    steps = cast(type) if is_cast else []
    table.load(f"id,at,v\na,{middle},old\nb,{middle},old\nc,{middle},old\n", steps, **NEWER)
    table.load("id,at,v\n", steps, **NEWER)
    rows = f"a,{early},new\nb,{middle},new\nc,{late},new\nc,{middle},stale\nd,{late},new\nd,{early},stale\n"
    table.load(f"id,at,v\n{rows}", steps, **NEWER)
    assert table.rows("id, v") == [("a", "old"), ("b", "new"), ("c", "new"), ("d", "new")]


@everywhere
def test_newer_by_on_a_table_with_more_columns(table):
    at = '"at"' if table.store.type == "duckdb" else "at"
    table.create(f"id int PRIMARY KEY, {at} int, v varchar(9), kept int NOT NULL")
    table.sql("INSERT INTO $t VALUES (1, NULL, 'old', 7), (2, 5, 'old', 7)")
    table.load("id,at,v\n1,1,new\n2,4,new\n", **NEWER)
    assert table.rows() == [(1, 1, "new", 7), (2, 5, "old", 7)]


@pytest.mark.parametrize("table", ["sqlite"], indirect=True)
def test_sqlite_compares_times_however_they_are_stored(table):
    table.create("id TEXT PRIMARY KEY, at TEXT, v TEXT")
    table.sql("INSERT INTO $t VALUES ('a', '2024-01-01T09:00:00Z', 'old'), ('b', '2024-01-01 08:00:00.5-03:00', 'old')")
    rows = "id,at,v\na,2024-01-01 10:00:00,new\nb,2024-01-01 11:00:00,new\n"
    table.load(rows, cast("datetime"), **NEWER)
    assert table.rows("id, v") == [("a", "new"), ("b", "old")]
    table.sql("UPDATE $t SET at = '1 May'")
    with pytest.raises(BreweryError, match="'1 May', which is not a time"):
        table.load(rows, cast("datetime"), **NEWER)


@everywhere
def test_scd2_keeps_each_version(table):
    table.load("id,v\na,x\nb,x\nc,x\nd,x\n", **SCD2)
    second = "id,v\na,x\nb,y\nb,X\nd,x \ne,x\n"
    assert "3 version(s) were added, and 2 ended" in str(table.load(second, **SCD2).notes)
    assert "0 version(s) were added, and 0 ended" in str(table.load(second, **SCD2).notes)
    table.load("id,v\nb,x\n", **SCD2)
    assert history(table) == [
        *(("a", "x", True), ("b", "x", False), ("b", "X", False), ("b", "x", True), ("c", "x", True)),
        *(("d", "x", False), ("d", "x ", True), ("e", "x", True)),
    ]


@everywhere
def test_scd2_with_missing_values_and_a_key_of_two_columns(table):
    steps, load = [{"cast": {"mapping": {"v": "int"}}}], SCD2 | {"key": ["id", "k"]}
    for rows in ("a,1,\nb,1,\nc,1,1\n", "a,1,\nb,1,1\nc,1,\n"):
        table.load(f"id,k,v\n{rows}", steps, **load)
    assert history(table) == [("a", None, True), ("b", None, False), ("b", 1, True), ("c", 1, False), ("c", None, True)]


@everywhere
def test_scd2_passes_over_older_rows(table):
    for rows in ("a,5,x\nb,5,x\n", "a,4,y\nb,7,y\nb,6,z\n"):
        table.load(f"id,at,v\n{rows}", cast("int"), **SCD2, newer_by="at")
    assert history(table) == [("a", "x", True), ("b", "x", False), ("b", "y", True)]


@everywhere
def test_a_failed_scd2_load_ends_no_version(table):
    table.create("id int, v int CHECK (v < 5), valid_from timestamp(3) NULL, valid_to timestamp(3) NULL")
    table.load("id,v\n1,1\n", **SCD2)
    with pytest.raises(BreweryError):
        table.load("id,v\n1,9\n", **SCD2)
    assert history(table) == [(1, 1, True)]


@everywhere
@pytest.mark.parametrize(
    ("columns", "csv", "steps", "load", "words"),
    [
        (None, "id,at\n1,2 May\n", [], NEWER, "needs numbers, dates or times"),
        (None, "id,at\n1,\n", cast("int"), NEWER, "missing, so `newer_by`"),
        (None, "id,at\n1,2\n", [], NEWER | {"mode": "append"}, "goes with mode upsert or scd2"),
        (None, "id\n1\n", [], {"mode": "scd2"}, "needs `key`"),
        (None, "id,valid_to\n1,2\n", [], SCD2, "sets the column 'valid_to' itself"),
        ("id int", "id\n1\n", [], SCD2, "needs a column 'valid_from'"),
        ("id int PRIMARY KEY, valid_from date, valid_to date", "id\n1\n", [], SCD2, "is unique on id"),
    ],
)
def test_refusals(table, columns, csv, steps, load, words):
    if columns:
        table.create(columns)
    with pytest.raises(BreweryError, match=words):
        table.load(csv, steps, **load)


@pytest.mark.parametrize("type", ["csv", "cratedb", "mongodb", "elasticsearch"])
@pytest.mark.parametrize(("load", "name"), [(NEWER, "newer_by"), (SCD2, "scd2")])
def test_other_destinations_refuse_them(job, type, load, name):
    with pytest.raises(JobError, match=name):
        job.write("id\n1\n", destination={"type": type, "load": {"table": "t", **load}}).run()
