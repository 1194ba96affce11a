"""`extract.union_columns`, and `load.evolve` on files and folders."""

import gzip
import sqlite3
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest

from brewery import Fill, Pot, Pour
from brewery.errors import DataError, JobError


def put(job, name, content):
    """Write text as it is, and anything else as a table in the format that the name stands for."""
    path = job.path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".xlsx":
        text = pl.DataFrame(content).write_csv()
        job.write(text, destination={"type": "excel", "load": {"table": name, "mode": "replace"}}).run()
    else:
        getattr(pl.DataFrame(content), f"write_{path.suffix[1:]}")(path)


def united(job, type, steps=(), **extract):
    return job.write(None, steps, source={"type": type, "extract": {"table": "in/*", "union_columns": True, **extract}})


FORMATS = {"csv": "csv", "parquet": "parquet", "json": "ndjson", "excel": "xlsx"}


@pytest.mark.parametrize("type", FORMATS)
def test_files_with_different_columns(job, type):
    put(job, f"in/1.{FORMATS[type]}", {"id": [1], "beer": ["Owl"]})
    put(job, f"in/2.{FORMATS[type]}", {"kegs": [7], "id": [2]})
    put(job, f"in/3.{FORMATS[type]}", {"beer": ["Fox"], "kegs": [9], "id": [3]})
    assert united(job, type).result() == "id,beer,kegs\n1,Owl,\n2,,7\n3,Fox,9\n"
    steps = (
        "[cast: {mapping: {kegs: int}}, filter: {expr: kegs > 1}, select: {columns: [beer, kegs]}, sort: {by: beer}]"
    )
    assert united(job, type, steps).result() == "beer,kegs\nFox,9\n,7\n"
    assert united(job, type, "[select: {columns: [kegs]}]").run().rows_written == 3
    if type != "json":
        with pytest.raises(DataError, match="also has 'kegs' and lacks 'beer'") as refusal:
            united(job, type, union_columns=False).run()
        assert "`extract.union_columns`" in refusal.value.hint


@pytest.mark.parametrize("type", ["csv", "parquet", "excel"])
def test_letter_case_makes_no_new_column(job, type):
    put(job, f"in/1.{FORMATS[type]}", {"id": [1], "a": [1]})
    put(job, f"in/2.{FORMATS[type]}", {"ID": [2], "b": [2]})
    assert united(job, type).result() == "id,a,b\n1,1,\n2,,2\n"


def test_a_late_column_is_read_with_its_own_marks(job):
    put(job, "in/1.csv", "id;beer\n" + "1;Owl\n" * 100_000)
    put(job, "in/2.csv", "id;day\n" + "2;30/01/2031\n" * 2000)
    lines = united(job, "csv", "[cast: {mapping: {day: date}}]").result(chunk_bytes=16384).splitlines()
    assert lines[1:] == ["1,Owl,"] * 100_000 + ["2,,2031-01-30"] * 2000


def test_a_file_of_one_column(job):
    put(job, "in/1.csv", "id\n1\ntwo\n")
    put(job, "in/2.csv", "id,note\n3,x\n")
    assert united(job, "csv").result() == "id,note\n1,\ntwo,\n3,x\n"


def test_a_file_without_its_header_makes_no_new_columns(job):
    put(job, "in/1.csv", "id,kegs\n1,2\n")
    put(job, "in/2.csv", "3,4\n5,6\n7,8\n")
    with pytest.raises(DataError, match="header"):
        united(job, "csv").run()


@pytest.mark.parametrize(
    ("one", "other", "condition", "text"),
    [
        (pl.Series([1], dtype=pl.Int8), [2.5], "v >= 1", "1.0\n2.5"),
        ([1], [Decimal("2.50")], "v >= 1", "1.00\n2.50"),
        (
            [date(2031, 1, 2)],
            [datetime(2031, 1, 2, 3)],
            "v < '2031-01-02 04:00'",
            "2031-01-02 00:00:00\n2031-01-02 03:00:00",
        ),
        ([10], ["x"], "v == '10'", "10"),
    ],
)
def test_parquet_files_with_different_types(job, one, other, condition, text):
    put(job, "in/1.parquet", {"v": one})
    put(job, "in/2.parquet", {"v": other})
    assert any(
        "several types" in note for note in united(job, "parquet", [{"filter": {"expr": condition}}]).run().notes
    )
    assert job.output.read_text().replace("T", " ") == f"v\n{text}\n"


def test_no_whole_number_is_rounded_to_meet_floats(job):
    put(job, "in/1.parquet", {"v": [2**53 + 1]})
    put(job, "in/2.parquet", {"v": [0.5]})
    with pytest.raises(DataError, match="does not fit in float"):
        united(job, "parquet").run()


def append(job, text, name, steps=(), connection=None, **load):
    type = "parquet" if "parquet" in name else "json" if "json" in name else "csv"
    load = {"table": name, "mode": "append", "evolve": True, **load}
    return job.write(text, steps, destination={"type": type, "connection": connection or {}, "load": load}).run()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("id,a\n1,x\n", 'id,a,"b,c"\n1,x,\n2,,y\n'),
        ("id,a\n", 'id,a,"b,c"\n2,,y\n'),
        ("id,a", 'id,a,"b,c"\n2,,y\n'),
        ("id\n1\n", 'id,"b,c"\n1,\n2,y\n'),
        ('\ufeffa;ID\r\n"x\r\n;";"1"\r\n\r\né ;3 ', '\ufeffa;ID;b,c\r\n"x\r\n;";"1";\r\n\r\né ;3 ;\r\n;2;y\r\n'),
    ],
)
@pytest.mark.parametrize(("name", "encoding"), [("t.csv", "utf-8"), ("t.csv.gz", "utf-16-le")])
def test_a_csv_file_gains_a_column(job, old, new, name, encoding):
    pack, unpack = (gzip.compress, gzip.decompress) if name.endswith("gz") else (bytes, bytes)
    (job.path / name).write_bytes(pack(old.encode(encoding)))
    report = append(job, '"b,c",id\ny,2\n', name, connection={"encoding": encoding})
    assert unpack((job.path / name).read_bytes()).decode(encoding) == new
    assert f"{name}: column 'b,c' was added" in report.notes


@pytest.mark.parametrize("old", ["id,a\n1,x\n2,x,z\n3,x\n", "p,q\n1,x\n", "id,a\n1,x,\n2,y,\n"])
def test_a_csv_file_that_is_unclear_stays_as_it_is(job, old):
    put(job, "t.csv", old)
    with pytest.raises((DataError, JobError)):
        append(job, "id,b\n2,y\n", "t.csv", atomic=False)
    assert (job.path / "t.csv").read_text() == old


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
@pytest.mark.parametrize("partition_by", [[], ["p"]])
def test_appends_that_add_and_lack_columns(job, name, partition_by):
    append(job, "id,a,p\n1,x,k\n", name, partition_by=partition_by)
    if name != "t.jsonl":
        with pytest.raises(JobError) as refusal:
            append(job, "b,id,p\ny,2,l\n", name, partition_by=partition_by, evolve=False)
        assert "`load.evolve`" in refusal.value.hint
    texts = ["b,id,p\ny,2,l\n", "b,id,p\nz,3,m\n"]
    notes = [note for text in texts for note in append(job, text, name, partition_by=partition_by).notes]
    assert sum("'b' was added" in note for note in notes) == (name != "t.jsonl")
    source = {"type": name[2:].replace("jsonl", "json"), "extract": {"table": name, "union_columns": True}}
    result = job.write(None, "[select: {columns: [id, a, b, p]}]", source=source).result()
    assert result == "id,a,b,p\n1,x,,k\n2,,y,l\n3,,z,m\n"


@pytest.mark.parametrize(
    ("old", "type", "new", "values"),
    [
        (pl.Series([1], dtype=pl.Int8), "int", "300", [1, 300]),
        ([1], "float", "2.5", [1.0, 2.5]),
        ([Decimal("1.5")], "decimal(5,2)", "0.25", [Decimal("1.5"), Decimal("0.25")]),
        ([date(2031, 1, 2)], "datetime", "2031-01-02 03:00", [datetime(2031, 1, 2, hour) for hour in (0, 3)]),
        ([None], "int", "1", [None, 1]),
    ],
)
def test_a_parquet_column_is_widened(job, old, type, new, values):
    put(job, "t.parquet", {"v": old, "kept": [{"a": [1]}]})
    (note,) = append(job, f"v\n{new}\n", "t.parquet", [{"cast": {"mapping": {"v": type}}}]).notes
    assert "'v' was widened from" in note
    assert pl.read_parquet(job.path / "t.parquet").to_dict(as_series=False) == {"v": values, "kept": [{"a": [1]}, None]}


def test_no_stored_parquet_value_is_changed(job):
    put(job, "t.parquet", {"v": [2**53 + 1]})
    with pytest.raises(DataError, match="could change the stored value"):
        append(job, "v\n0.5\n", "t.parquet", "[cast: {mapping: {v: float}}]")
    assert pl.read_parquet(job.path / "t.parquet")["v"].to_list() == [2**53 + 1]


@pytest.mark.parametrize("type", ["csv", "parquet", "json"])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_steps_may_name_a_column_that_tonights_file_lacks(job, type, name):
    source = {"type": type, "extract": {"table": "in/*", "union_columns": True, "incremental": "files"}}
    destination = {"type": name[2:], "load": {"table": name, "mode": "append", "evolve": True}}
    job.write(None, "[cast: {mapping: {id: int, kegs: int}}]", source=source, destination=destination)
    for night, rows in enumerate([{"id": [1], "kegs": [7]}, {"beer": ["Owl"], "id": [2]}, {"id": [3]}]):
        put(job, f"in/{night}.{FORMATS[type]}", rows)
        job.run()
    assert job.run().rows_written == 0
    assert getattr(pl, f"read_{name[2:]}")(job.path / name).rows() == [(1, 7, None), (2, None, "Owl"), (3, None, None)]


def test_both_keys_from_python(job):
    put(job, "in/1.csv", "id,a\n1,x\n")
    put(job, "in/2.csv", "id,b\n2,y\n")
    put(job, "t.csv", "id\n0\n")
    pot = Pot().add_source(Fill.csv(job.path / "in/*.csv", union_columns=True))
    pot.add_ingredient(Pour.csv(job.path / "t.csv", mode="append", evolve=True)).brew()
    assert (job.path / "t.csv").read_text() == "id,a,b\n0,,\n1,x,\n2,,y\n"


def test_a_copy_gives_a_lacking_column_the_destinations_type(job):
    keys = ["source.extract.incremental=files", "source.extract.union_columns=true"]
    for night, text in enumerate(["id,kegs\n1,7\n", "id\n2\n"]):
        put(job, f"in/{night}.csv", text)
        job.command("copy", "in/*.csv", "t.parquet", *(f"--set={key}" for key in keys), check=True)
    assert pl.read_parquet(job.path / "t.parquet").rows() == [(1, 7), (2, None)]


class Upserting:
    """A job that upserts the new files of in/ into SQLite."""

    def __init__(self, job, type="csv", steps=(), incremental="files", **load):
        load = {"table": "t", "mode": "upsert", "key": "id", "evolve": True, **load}
        destination = {"type": "sqlite", "connection": {"path": "out.db"}, "load": load}
        source = {"type": type, "extract": {"table": "in/**", "union_columns": True, "incremental": incremental}}
        self.job, self.run = job, job.write(None, steps, source=source, destination=destination).run

    def rows(self):
        with closing(sqlite3.connect(self.job.path / "out.db")) as database:
            return database.execute("SELECT * FROM t ORDER BY id").fetchall()


WIDE, NARROW = {"id": ["a", "b"], "kegs": ["x", "x"], "beer": ["Owl", "Fox"]}, {"ID": ["a"], "kegs": ["y"]}


@pytest.mark.parametrize("steps", [(), "- cast: {mapping: {beer: str}}\n- trim: {}\n- sort: {by: id}"])
@pytest.mark.parametrize("type", FORMATS)
def test_an_upsert_leaves_alone_a_column_that_its_files_lack(job, type, steps):
    put(job, f"in/1.{FORMATS[type]}", WIDE)
    Upserting(job, type, steps).run()
    put(job, f"in/2.{FORMATS[type]}", {"id": ["a", "c"], "kegs": ["y", "z"]})
    upserting = Upserting(job, type, steps)
    assert "no file of this load has 'beer', so the stored values are kept" in upserting.run().notes
    assert upserting.rows() == [("a", "y", "Owl"), ("b", "x", "Fox"), ("c", "z", None)]


@pytest.mark.parametrize("mode", ["upsert", "scd2"])
@pytest.mark.parametrize("runs", [1, 2])
def test_a_file_may_lack_a_column_if_its_keys_have_no_value_to_lose(job, mode, runs):
    upserting = Upserting(job, steps="- rename: {mapping: {beer: name}}", mode=mode)
    put(job, "in/1.csv", WIDE)
    put(job, "in/2.csv", {"id": ["c"], "kegs": ["x"]})
    if runs == 2:
        upserting.run()
    put(job, "in/3.csv", {"id": ["c", "d"], "kegs": ["x", "z"]})
    put(job, "in/4.csv", {"id": ["e"], "kegs": ["z"], "beer": ["Elk"]})
    upserting.run()
    rows = [("a", "x", "Owl"), ("b", "x", "Fox"), ("c", "x", None), ("d", "z", None), ("e", "z", "Elk")]
    assert [row[:3] for row in upserting.rows()] == rows


@pytest.mark.parametrize("type", FORMATS)
def test_an_upsert_refuses_a_file_that_would_erase_a_column(job, type):
    put(job, f"in/1.{FORMATS[type]}", WIDE)
    put(job, f"in/2.{FORMATS[type]}", {"id": ["a"], "kegs": ["y"]})
    with pytest.raises(DataError, match=r"in/2\..*the file lacks column 'beer', so mode upsert would erase"):
        Upserting(job, type).run()
    (allowing := Upserting(job, type, allow_absent=True)).run()
    assert allowing.rows() == [("a", "y", None), ("b", "x", "Fox")]


@pytest.mark.parametrize("runs", [1, 2])
def test_an_upsert_takes_a_column_that_is_new(job, runs):
    upserting = Upserting(job)
    put(job, "in/shop=1/0.csv", {"id": ["c"], "kegs": ["z"]})
    upserting.run()
    put(job, "in/shop=1/1.csv", NARROW)
    if runs == 2:
        upserting.run()
    put(job, "in/shop=2/2.csv", WIDE)
    upserting.run()
    assert upserting.rows() == [("a", "x", 2, "Owl"), ("b", "x", 2, "Fox"), ("c", "z", 1, None)]


def test_an_upsert_keeps_a_stored_column_that_only_a_later_file_has(job):
    put(job, "in/1.csv", WIDE)
    (upserting := Upserting(job, incremental=None)).run()
    put(job, "in/1.csv", NARROW)
    put(job, "in/2.csv", {"id": ["c"], "kegs": ["z"], "beer": ["Elk"]})
    with pytest.raises(DataError, match=r"in/1\.csv: the file lacks column 'beer'"):
        upserting.run()
    assert "lacks column 'beer'" in job.command("test").stderr
    assert upserting.rows() == [("a", "x", "Owl"), ("b", "x", "Fox")]


@pytest.mark.parametrize(
    ("steps", "is_refused"),
    [
        ("- select: {columns: [id, kegs]}", False),
        ("- calculate: {column: n, expr: beer.str.len()}\n- select: {columns: [id, kegs]}", False),
        ("- calculate: {column: kegs, expr: beer.str.len()}\n- select: {columns: [id, kegs]}", True),
        ("- rename: {mapping: {beer: name}}\n- sort: {by: id}", True),
        ("- cast: {auto: true}", True),
    ],
)
def test_only_a_column_that_reaches_the_destination_must_be_in_each_file(job, steps, is_refused):
    put(job, "in/1.csv", WIDE)
    put(job, "in/2.csv", NARROW)
    upserting = Upserting(job, steps=steps)
    if is_refused:
        with pytest.raises(DataError, match="lacks column 'beer'"):
            upserting.run()
    else:
        upserting.run()
        assert upserting.rows() == [("a", "y"), ("b", "x")]


OWL, BARE = '{"id":"a","beer":"Owl","vat":{"size":1}}', '{"id":"a","vat":{"size":1}}'
FOX = '{"id":"b","beer":"Fox","vat":{"size":2}}'


@pytest.mark.parametrize("mode", ["upsert", "scd2"])
@pytest.mark.parametrize("steps", [(), "- rename: {mapping: {beer: name}}\n- sort: {by: id}\n- cast: {auto: true}"])
@pytest.mark.parametrize("is_stored", [True, False])
def test_a_json_record_that_lacks_a_key_erases_nothing(job, mode, steps, is_stored):
    put(job, "in/1.jsonl", f"{OWL}\n")
    if is_stored:
        Upserting(job, "json", steps, mode=mode).run()
    put(job, "in/2.jsonl", f"{FOX}\n\n{BARE}\n")
    with pytest.raises(DataError, match=r"in/2\.jsonl.*3: a record lacks the key 'beer'"):
        Upserting(job, "json", steps, mode=mode).run()
    (allowing := Upserting(job, "json", steps, mode=mode, allow_absent=True)).run()
    assert ("a", None, 1) in [row[:3] for row in allowing.rows()]


@pytest.mark.parametrize(
    ("records", "row"),
    [
        (['{"id":"a","beer":null,"vat":null}'], ("a", None, None)),
        (['{"id":"a","beer":null,"vat":{"size":1}}', BARE], ("a", None, 1)),
        ([BARE, OWL], ("a", "Owl", 1)),
    ],
)
def test_a_json_record_may_lack_a_key_that_has_no_value_to_lose(job, records, row):
    upserting = Upserting(job, "json")
    put(job, "in/1.jsonl", f"{OWL}\n")
    upserting.run()
    put(job, "in/2.jsonl", "\n".join([FOX, '{"id":"c"}', *records]))
    upserting.run()
    assert upserting.rows() == [row, ("b", "Fox", 2), ("c", None, None)]


def test_json_from_a_pipe_is_checked_record_by_record(job):
    copy = ("copy", "-", "out.db", "--table", "t", "--mode", "upsert", "--key", "id")
    for record in (OWL, '{"id":"c"}'):
        job.command(*copy, input=f"{FOX}\n{record}\n", check=True)
    assert "lacks the key 'beer'" in job.command(*copy, input=f"{FOX}\n{BARE}\n").stderr
