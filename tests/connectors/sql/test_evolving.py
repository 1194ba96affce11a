"""`load.evolve` on the SQL databases. CrateDB is a fake unless its URL is given."""

from datetime import datetime
from decimal import Decimal

import pytest

from brewery.errors import BreweryError, DataError, JobError


def on(*types):
    return pytest.mark.parametrize("table", types, indirect=True)


everywhere = on("sqlite", "postgresql", "mysql", "duckdb", "cratedb")
with_sizes = on("postgresql", "mysql", "duckdb")


def cast(**mapping):
    return [{"cast": {"mapping": mapping}}]


def changes(report):
    return [note.partition(": ")[2] for note in report.notes if "widened" in note or "' was added" in note]


@everywhere
@pytest.mark.parametrize(
    ("mode", "kept"), [("append", [("a", "1", None)]), ("upsert", [("a", "1", None)]), ("replace", [])]
)
def test_a_new_column_is_added(table, mode, kept):
    table.load("id,v\na,1\n", mode="upsert", key=["id"])
    with pytest.raises(JobError, match="no column 'n'") as refusal:
        table.load("n,id\n7,b\n", cast(n="int"), mode=mode, key=["id"])
    assert "`load.evolve`" in refusal.value.hint
    (change,) = changes(table.load("n,ID\n7,b\n", cast(n="int"), mode=mode, key=["id"], evolve=True))
    assert change.startswith("column 'n' was added, as ")
    assert table.rows() == [*kept, ("b", None, 7)]
    assert not changes(table.load("n,id\n8,c\n", cast(n="int"), mode=mode, key=["id"], evolve=True))


@everywhere
def test_a_name_stays_text(table):
    name = "x\"`' int, DROP COLUMN id; -- %s :a ? é"
    table.load("id\na\n")
    table.load('id,"' + name.replace('"', '""') + '"\nb,🍺\n', mode="append", evolve=True)
    assert table.rows() == [("a", None), ("b", "🍺")]


@everywhere
def test_a_bad_row_leaves_the_columns_alone(table):
    table.load("id\na\n")
    with pytest.raises(DataError):
        table.load("id,n\nb,1\nc,x\n", cast(n="int"), mode="append", evolve=True)
    assert table.rows() == [("a",)]


@on("sqlite", "postgresql", "mysql", "duckdb")
def test_a_load_that_the_database_refuses(table):
    table.create("id int PRIMARY KEY, n int")
    table.load("id,n\n1,1\n", mode="append")
    table.job.write(
        "id,n,v\n1,2.5,x\n", cast(n="float"), destination=table.store.destination(mode="append", evolve=True)
    )
    done = table.job.command("run")
    assert done.returncode
    is_kept = table.store.type == "mysql"
    assert ("column 'v' was added, as longtext, and stays so" in done.stderr) == is_kept
    assert repr(table.rows()) == ("[(1, 1.0, None)]" if is_kept else "[(1, 1)]")


@with_sizes
@pytest.mark.parametrize("mode", ["append", "upsert"])
@pytest.mark.parametrize(
    ("type", "old", "steps", "new", "values"),
    [
        ("smallint", "1", [], "3000000000", [1, 3000000000]),
        ("integer", "1", cast(v="int"), "-3000000000", [1, -3000000000]),
        ("integer", "1", cast(v="float"), "2.5", [1, 2.5]),
        ("bigint", f"{2**62 + 1}", cast(v="decimal(5,2)"), "2.25", [2**62 + 1, Decimal("2.25")]),
        ("decimal(3,1)", "1.5", [], "12345.5", [Decimal("1.5"), Decimal("12345.5")]),
        ("decimal(3,1)", "1.5", cast(v="decimal(5,3)"), "0.125", [Decimal("1.5"), Decimal("0.125")]),
        ("date", "2024-01-02", cast(v="datetime"), "2024-01-02 03:00", [datetime(2024, 1, 2, h) for h in (0, 3)]),
    ],
)
def test_a_column_is_widened_once_a_value_needs_it(table, mode, type, old, steps, new, values):
    table.create(f"id int PRIMARY KEY, v {type}")
    load = {"mode": mode, "key": ["id"]}
    table.load(f"id,v\n1,{old}\n", **load)
    with pytest.raises(DataError) as refusal:
        table.load(f"id,v\n2,{new}\n", steps, **load)
    assert "`load.evolve`" in refusal.value.hint
    (change,) = changes(table.load(f"id,v\n2,{new}\n", steps, **load, evolve=True))
    assert change.startswith("column 'v' was widened from ")
    assert [v for _, v in table.rows()] == values


@on("sqlite", "postgresql", "mysql", "duckdb")
def test_values_that_fit_widen_nothing(table):
    table.create("n integer, d date")
    steps = cast(n="decimal(5,2)", d="datetime")
    assert not changes(table.load("n,d\n5.00,2024-01-02 00:00\n", steps, mode="append", evolve=True))
    assert repr(table.rows("n")) == "[(5,)]"


@with_sizes
def test_one_late_value_widens_the_column(table):
    table.create("n smallint")
    destination = table.store.destination(mode="append", evolve=True)
    table.job.write("n\n" + "1.00\n" * 3000 + "0.25\n", cast(n="decimal(5,2)"), destination=destination)
    table.job.run(chunk_bytes=4096)
    assert table.rows("sum(n)") == [(Decimal("3000.25"),)]


@on("sqlite", "postgresql", "mysql", "duckdb")
@pytest.mark.parametrize(("steps", "new"), [(cast(v="float"), "2.5"), ([], "2.5"), ([], "many")])
def test_no_stored_value_is_changed(table, steps, new):
    table.create("v bigint")
    table.load(f"v\n{2**53 + 1}\n", mode="append")
    with pytest.raises(DataError):
        table.load(f"v,w\n{new},x\n", steps, mode="append", evolve=True)
    assert table.rows() == [(2**53 + 1,)]


@on("postgresql", "mysql")
def test_a_widened_column_keeps_its_rules(table):
    table.create("id varchar(2) PRIMARY KEY, n smallint NOT NULL DEFAULT 7")
    assert len(changes(table.load("id,n\nlonger,70000\n", mode="append", evolve=True))) == 2
    table.load("id\nb\n", mode="append")
    assert table.rows() == [("b", 7), ("longer", 70000)]
    for rows in ("c,", "b,1"):
        with pytest.raises(BreweryError):
            table.load(f"id,n\n{rows}\n", mode="append")


@on("sqlite")
@pytest.mark.parametrize("options", ["", "STRICT"])
def test_sqlite_changes_only_the_declared_type(table, options):
    table.sql(f"CREATE TABLE $t (id INTEGER PRIMARY KEY, /* n INTEGER */ n integer CHECK (n > 0)) {options}")
    table.sql("CREATE INDEX by_n ON $t (n); INSERT INTO $t VALUES (1, 2)")
    report = table.load("id,n\n2,2.25\n", cast(n="decimal(5,2)"), mode="append", evolve=True)
    assert changes(report) == ["column 'n' was widened from INTEGER to REAL"]
    assert repr(table.rows()) == "[(1, 2.0), (2, 2.25)]"
    assert table.sql("PRAGMA integrity_check") == [("ok",)]


@on("sqlite", "postgresql", "mysql", "duckdb")
def test_a_job_adds_a_column_to_the_table_that_it_reads(table):
    table.load("id\na\n", mode="upsert", key=["id"])
    destination = table.store.destination(mode="upsert", key=["id"], evolve=True)
    steps = [{"calculate": {"column": "big", "expr": "id.str.upper()"}}]
    table.job.write(None, steps, source=table.store.source(), destination=destination).run()
    assert table.rows() == [("a", "A")]


@on("postgresql")
def test_an_empty_source_still_replaces_nothing(table):
    table.load("id\na\n")
    with pytest.raises(BreweryError, match="no rows"):
        table.load("id,v\n", mode="replace", evolve=True)
    assert table.rows() == [("a",)]


@on("sqlite", "postgresql", "mysql", "duckdb")
def test_an_incremental_load_adds_a_column(table):
    source = {"extract": {"table": "night*.csv", "incremental": "files"}}
    table.job.write(source=source, destination=table.store.destination(mode="append", evolve=True))
    for night, text in enumerate(["id,a\n1,x\n", "id,b\n2,y\n"]):
        (table.job.path / f"night{night}.csv").write_text(text)
        table.job.run()
    assert table.rows() == [("1", "x", None), ("2", None, "y")]


@on("sqlite")
def test_a_new_column_needs_a_name(table):
    table.load("id\na\n")
    with pytest.raises(JobError, match="column 2 needs a name"):
        table.load("id,,v\nb,x,y\n", mode="append", evolve=True)
