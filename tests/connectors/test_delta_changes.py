"""`evolve`, `newer_by` and `scd2` on Delta tables, which deltalake itself reads back."""

from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from brewery.errors import BreweryError, DataError, JobError

NEWER = {"mode": "upsert", "key": ["id"], "newer_by": "at"}
SCD2 = {"mode": "scd2", "key": ["id"]}


class Table:
    def __init__(self, job):
        self.job, self.path = job, job.path / "t"

    def load(self, csv, cast=None, source=None, **load):
        destination = {"type": "delta", "load": {"table": "t", "mode": "append", **load}}
        steps = [{"cast": {"mapping": cast}}] if cast else []
        return self.job.write(csv, steps, source=source, destination=destination).run().notes

    def rows(self, columns="*", order="id"):
        query = QueryBuilder().register("t", DeltaTable(self.path))
        return pl.DataFrame(query.execute(f"SELECT {columns} FROM t ORDER BY {order}").read_all()).rows()

    def history(self):
        """Each row's key, its value and whether it is current. Every version starts as the one before it ends."""
        rows = self.rows("id, valid_from, valid_to, v", "id, valid_from")
        for row, later in pairwise(rows):
            assert row[2] == (later[1] if row[0] == later[0] else None)
        return [(id, v, end is None) for id, _, end, v in rows]


@pytest.fixture
def table(job):
    return Table(job)


@pytest.mark.parametrize("mode", ["append", "replace", "upsert"])
@pytest.mark.parametrize("partition_by", [[], ["v"]])
def test_a_column_is_added_in_the_commit_of_the_rows(table, mode, partition_by):
    table.load("id,v,w\na,1,x\n", partition_by=partition_by)
    name, load = "^N.`x' y$", {"mode": mode, "key": ["id"]}
    with pytest.raises(JobError, match="no column") as refusal:
        table.load(f"{name},ID,v\n7,b,2\n", **load)
    assert "`load.evolve`" in refusal.value.hint
    assert f"t: column {name!r} was added, as long" in table.load(
        f"{name},ID,v\n7,b,2\n", {name: "int"}, **load, evolve=True
    )
    assert table.rows("id, v, w, `^N.``x' y$`") == [("a", "1", "x", None)] * (mode != "replace") + [("b", "2", None, 7)]
    assert DeltaTable(table.path).version() == 1


@pytest.mark.parametrize("mode", ["append", "replace", "upsert"])
@pytest.mark.parametrize(
    ("old", "type", "new", "values"),
    [
        (pa.array([1], pa.int8()), "int", "300", [1, 300]),
        (pa.array([1]), "float", "2.5", [1.0, 2.5]),
        (pa.array([Decimal("1.5")]), "decimal(5,2)", "0.25", [Decimal("1.5"), Decimal("0.25")]),
        (pa.array([0], pa.date32()), "datetime", "1970-01-01 03:00", [datetime(1970, 1, 1, hour) for hour in (0, 3)]),
    ],
)
def test_a_column_is_widened_and_keeps_its_rules(table, mode, old, type, new, values):
    schema = pa.schema([pa.field("id", pa.string(), False), pa.field("v", old.type, False, {"comment": "kept"})])
    write_deltalake(table.path, pa.table([["a"], old], schema=schema), configuration={"delta.checkpointInterval": "7"})
    notes = table.load(f"id,v,w\nb,{new},x\n", {"v": type}, mode=mode, key=["id"], evolve=True)
    assert any("'v' was widened from" in note for note in notes)
    assert [v for (v,) in table.rows("v")] == values[mode == "replace" :]
    fields = [(each.nullable, each.metadata) for each in DeltaTable(table.path).schema().fields]
    assert fields == [(False, {}), (False, {"comment": "kept"}), (True, {})]
    assert DeltaTable(table.path).metadata().configuration == {"delta.checkpointInterval": "7"}


@pytest.mark.parametrize("mode", ["append", "replace", "upsert"])
def test_values_that_fit_widen_nothing(table, mode):
    table.load("id,v\na,1\n", {"v": "int"})
    assert not table.load("id,v\nb,2.00\n", {"v": "decimal(5,2)"}, mode=mode, key=["id"], evolve=True)
    assert repr(table.rows()[-1]) == "('b', 2)"


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_added_columns_are_as_in_a_new_table(table, mode):
    source = {"type": "parquet", "extract": {"table": "in.parquet"}}
    columns = {
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())),
        "nested": [[{"at": datetime(2024, 1, 2, tzinfo=UTC)}]],
        "small": pa.array([1], pa.int16()),
    }
    pq.write_table(pa.table({"id": ["a"], **columns}), table.job.path / "in.parquet")
    table.load(None, None, source, table="new")
    table.load("id\n")
    table.load(None, None, source, mode=mode, key=["id"], evolve=True)
    assert DeltaTable(table.path).schema() == DeltaTable(table.job.path / "new").schema()
    assert table.rows("map['k'], small") == [(1, 1)]


def test_no_stored_value_is_changed(table):
    table.load(f"id,v\na,{2**53 + 1}\n", {"v": "int"})
    with pytest.raises(DataError, match=f"stored value {2**53 + 1}"):
        table.load("id,v\nb,0.5\n", {"v": "float"}, evolve=True)
    assert table.rows() == [("a", 2**53 + 1)]


def test_an_incremental_load_changes_columns_once(table):
    source = {"extract": {"table": "night*.csv", "incremental": "files"}}
    for night, (text, type) in enumerate([("id,v\na,1\n", "int"), ("id,v,w\nb,2.5,x\n", "float")]):
        (table.job.path / f"night{night}.csv").write_text(text)
        table.load(None, {"v": type}, source, evolve=True)
    table.job.run()
    assert table.rows() == [("a", 1.0, None), ("b", 2.5, "x")]


@pytest.mark.parametrize(
    ("type", "early", "middle", "late"),
    [("int", 8, 9, 10), ("datetime", "2024-01-01T12:00:00+05:00", "2024-01-01T10:00:00Z", "2024-01-01T06:00:00-05:00")],
)
def test_a_newer_row_is_left_alone(table, type, early, middle, late):
    table.load(f"id,at,v\na,{middle},old\nb,{middle},old\nc,{middle},old\n", {"at": type}, **NEWER)
    rows = f"a,{early},new\nb,{middle},tie\nb,{middle},new\nc,{late},new\nc,{middle},stale\n"
    rows += f"d,{late},new\nd,{early},stale\n"
    table.load(f"id,at,v\n{rows}", {"at": type}, **NEWER)
    assert table.rows("id, v") == [("a", "old"), ("b", "new"), ("c", "new"), ("d", "new")]


@pytest.mark.parametrize("partition_by", [[], ["v"]])
def test_scd2_keeps_each_version(table, partition_by):
    table.load("id,v\na,1\nb,1\nc,\nd,1\n", **SCD2, partition_by=partition_by)
    rows = "id,v\na,3\na,2\nb,1\nc,\nd,\ne,1\n"
    notes = ["t: 3 version(s) were added, and 2 ended", "t: 1 row(s) gave way to a later one with their key"]
    assert table.load(rows, **SCD2) == notes
    assert table.load(rows, **SCD2)[0] == "t: 0 version(s) were added, and 0 ended"
    table.load("id,v\na,1\n", **SCD2)
    assert table.history() == [
        *[("a", "1", False), ("a", "2", False), ("a", "1", True), ("b", "1", True), ("c", None, True)],
        *[("d", "1", False), ("d", None, True), ("e", "1", True)],
    ]


def test_scd2_passes_over_older_rows(table):
    table.load("id,at,v\n", {"at": "int"}, **SCD2, newer_by="at")
    for rows in ("a,2,x\nb,2,x\n", "a,1,y\nb,4,y\nb,3,z\n"):
        table.load(f"id,at,v\n{rows}", {"at": "int"}, **SCD2, newer_by="at")
    assert table.history() == [("a", "x", True), ("b", "x", False), ("b", "y", True)]


def test_a_new_column_makes_a_version_where_it_has_a_value(table):
    table.load("id,v\na,1\nb,1\n", **SCD2)
    table.load("id,v,at\na,1,5\n", {"at": "int"}, **SCD2, newer_by="at", evolve=True)
    table.load("id,v,w\nb,1,\n", **SCD2, evolve=True)
    assert table.history() == [("a", "1", False), ("a", "1", True), ("b", "1", True)]
    table.load("id,v,w\nb,1,x\n", **SCD2, evolve=True)
    assert table.rows("w", "id, valid_from") == [(None,), (None,), (None,), ("x",)]


def test_scd2_compares_lists_and_structs(table):
    source = {"type": "parquet", "extract": {"table": "in.parquet"}}
    for last in (2, 2, 3):
        pl.DataFrame({"id": ["a"], "v": [[1, None]], "s": [{"n": [last]}]}).write_parquet(table.job.path / "in.parquet")
        table.load(None, None, source, **SCD2)
    assert table.history() == [("a", [1, None], False), ("a", [1, None], True)]


def test_scd2_refuses_a_version_from_the_future(table):
    times = pl.Series([datetime(2999, 1, 1, tzinfo=UTC), None])
    write_deltalake(table.path, pl.DataFrame({"id": ["a"], "valid_from": times[:1], "valid_to": times[1:]}))
    with pytest.raises(BreweryError, match="later than now"):
        table.load("id\na\n", **SCD2)


@pytest.mark.parametrize(
    ("rows", "cast", "load", "message"),
    [
        ("id,at\n1,2 May\n", None, NEWER, "needs numbers, dates or times"),
        ("id,at\n1,\n", {"at": "int"}, NEWER, "missing, so `newer_by`"),
        ("id,valid_to\n1,2\n", None, SCD2, "sets the column 'valid_to' itself"),
    ],
)
def test_mistakes(table, rows, cast, load, message):
    with pytest.raises(BreweryError, match=message):
        table.load(rows, cast, **load)


def test_a_large_load_widens_and_merges_in_a_process_of_its_own(table, monkeypatch):
    monkeypatch.setattr("brewery.connectors.delta.commits.SMALL_ROWS", 0)
    table.load("id,v\n1,1\n2,2\n", {"id": "int", "v": "int"}, **SCD2)
    notes = table.load("id,v,w\n1,1.5,x\n", {"id": "int", "v": "float"}, evolve=True, **SCD2)
    assert table.history() == [(1, 1.0, False), (1, 1.5, True), (2, 2.0, True)]
    assert notes[-1] == "t: 1 version(s) were added, and 1 ended"
