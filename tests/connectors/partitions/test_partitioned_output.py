"""`load.partition_by`. The tests with `s3` use a real MinIO."""

import os
from contextlib import nullcontext

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

from brewery import Fill, Pot, Pour
from brewery.errors import BreweryError

TYPES = ["csv", "json", "parquet"]
ODD = ["a/b", "x=y", "..", ".", "Köln", "a b", "50%", "%2F", "NULL", "007", "a+b", "a\nb", "a\\b", "*", "_x", None]
OLD, NEW = "k,v\na,1\nb,2\n", "k,v\nb,3\nc,4\n"
MODES = {"replace": "3b 4c", "append": "1a 2b 3b 4c", "replace_partitions": "1a 3b 4c"}


def to(type="parquet", mode="replace", table="lake", **load):
    return {"type": type, "load": {"table": table, "mode": mode, "partition_by": ["k"], **load}}


def read_back(job, type="parquet", table="lake", source=None):
    lines = job.write(source=source or {"type": type, "extract": {"table": table}}).result().split()
    return " ".join(lines[1:]).replace(",", "")


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("mode", MODES)
def test_modes(job, type, mode):
    job.write(OLD, destination=to(type, mode)).run()
    (job.path / "lake" / "_notes").write_text("mine")
    job.write(NEW, destination=to(type, mode)).run()
    assert read_back(job, type) == MODES[mode]
    assert (job.path / "lake" / "_notes").read_text() == "mine"
    assert not list(job.path.glob(".*"))


@pytest.mark.parametrize("mode", MODES)
def test_modes_in_a_bucket(job, s3, mode):
    s3.put("lake2/k=a/other.parquet", "beside")
    for rows in OLD, NEW:
        job.write(rows, destination=to(mode=mode, table=s3.url("lake")) | {"connection": s3.connection}).run()
    assert read_back(job, source=s3.source("lake", "parquet")) == MODES[mode]
    assert s3.get("lake2/k=a/other.parquet") == b"beside"


def test_a_failed_upload_is_taken_back(job, s3):
    destination = to(table=s3.url("lake")) | {"connection": s3.connection}
    job.write("k,v\nKö/ln,1\n", destination=destination).run()
    before = s3.names()
    s3.rule = lambda request: "deny" if request.method == "PUT" and "c/part" in request.target else None
    with pytest.raises(BreweryError, match="cannot write"):
        job.write(NEW, destination=destination).run()
    assert s3.names() == before
    assert before[0].startswith("lake/k=K%C3%B6%2Fln/part-00000-")
    assert read_back(job, source=s3.source("lake", "parquet")) == "1Kö/ln"


@pytest.mark.parametrize("type", TYPES)
def test_any_text_is_read_back(job, type):
    rows = pl.DataFrame({"n": range(len(ODD) + 1), "k": [*ODD, ""]})
    rows.write_parquet(job.path / "in.parquet")
    job.write(source={"type": "parquet", "extract": {"table": "in.parquet"}}, destination=to(type)).run()
    back = {"type": "parquet", "load": {"table": "back.parquet"}}
    job.write(
        None, "- cast: {mapping: {n: int}}", source={"type": type, "extract": {"table": "lake"}}, destination=back
    ).run()
    found = [pl.read_parquet(job.path / "back.parquet"), duckdb.sql(f"FROM read_{type}('{job.path}/lake/*/*')").pl()]
    if type == "parquet":
        found.append(pl.DataFrame(pq.read_table(job.path / "lake")).cast({"k": pl.String}))
        found.append(pl.read_parquet(job.path / "lake"))
    assert [each.sort("n").rows() for each in found] == [rows.rows()] * len(found)


def test_typed_values_are_read_back(job):
    types = {"a": "int", "b": "date", "c": "bool", "d": "float", "e": "decimal(9,2)", "f": "datetime"}
    rows = "v,a,b,c,d,e,f\nx,-1,2031-01-29,True,2.5,1.50,2031-01-29 08:30:00\ny,,,,,,\n"
    job.write(rows, [{"cast": {"mapping": types}}], destination=to(partition_by=list(types))).run()
    assert job.write(source={"type": "parquet", "extract": {"table": "lake"}}).result() == rows


@pytest.mark.parametrize(
    ("type", "table"), [("csv", "lake"), ("csv", "a.tsv.gz"), ("json", "a.zst"), ("parquet", "lake")]
)
def test_rows_keep_their_order_in_one_file_for_each_partition(job, type, table):
    rows = [(f"k{n * n % 7}", f"text-of-some-length-{n}") for n in range(3000)]
    job.write("k,v\n" + "".join(f"{k},{v}\n" for k, v in rows), destination=to(type, table=table)).run(chunk_bytes=5000)
    assert len(tree(job.path / table)) == 4
    assert read_back(job, type, table).split() == [v + k for k, v in sorted(rows, key=lambda row: row[0])]


def test_row_groups_are_large(job):
    numbers = pl.int_range(500_000, eager=True)
    pl.DataFrame({"k": numbers % 50 // 49, "v": numbers}).write_csv(job.path / "in.csv")
    for chunk_bytes in 200_000, 1_500_000:
        job.write(None, "- cast: {mapping: {v: int}}", destination=to()).run(chunk_bytes=chunk_bytes)
        common, rare = (pq.ParquetFile(path) for path in sorted(job.path.glob("lake/*/*")))
        assert common.metadata.num_row_groups <= 4
        assert rare.metadata.num_row_groups == 1
        assert common.read()["v"].to_pylist() == numbers.filter(numbers % 50 < 49).to_list()


@pytest.mark.parametrize(
    ("rows", "destination", "stranger", "message"),
    [
        (NEW, to(), "notes.txt", "holds 'notes.txt'"),
        (NEW, to(), "k=a/notes.csv", "holds 'k=a/notes.csv'"),
        (NEW, to(), "backup/a.parquet", "holds 'backup/a.parquet'"),
        (NEW, to(), "_delta_log/0.json", "a Delta table"),
        (NEW, to(max_partitions=1), None, "more than 1 partitions.*\n.*load.max_partitions"),
        (NEW, to(mode="append", partition_by="v"), None, "partitioned by 'k'"),
        (NEW, to("csv", "append"), None, r"holds \.parquet files"),
        (NEW, to(partition_by=["k", "v"]), None, "every column"),
        (NEW, to(partition_by=["k", "K"]), None, "twice"),
        (NEW, to(partition_by="z"), None, "no column 'z'"),
        (NEW, to(table="in.csv", type="csv"), None, "this is a file"),
        (NEW, to(mode="replace_partitions", partition_by=[]), None, "needs `partition_by`"),
        ("k,w\na,1\n", to(mode="replace_partitions"), None, "cannot append"),
        ("a/b,v\na,1\n", to(partition_by="a/b"), None, "Rename it"),
        ("k,v\n", to(), None, "allow_empty"),
        (f"k,v\na,1\n{'é' * 50},2\n", to(), None, "line 3.*too long"),
    ],
)
def test_a_refused_run_changes_nothing(job, rows, destination, stranger, message):
    job.write(OLD, destination=to()).run()
    if stranger:
        (job.path / "lake" / stranger).parent.mkdir(exist_ok=True)
        (job.path / "lake" / stranger).write_text("mine")
    before = tree(job.path / "lake")
    with pytest.raises(BreweryError, match=message):
        job.write(rows, destination=destination).run(chunk_bytes=4)
    assert tree(job.path / "lake") == before
    assert not list(job.path.glob(".*"))


def test_a_job_does_not_read_its_own_output(job):
    job.write(OLD, destination=to()).run()
    with pytest.raises(BreweryError, match="would also read"):
        job.write(source={"type": "parquet", "extract": {"table": "lake"}}, destination=to(mode="append")).run()


def test_appended_csv_is_like_the_old(job):
    job.write("k,v,w\na,1,2\n", destination=to("csv") | {"connection": {"delimiter": ";"}}).run()
    job.write("w,k,v\n4,a,3\n", destination=to("csv", "append")).run()
    assert tree(job.path / "lake") == {"k=a/part-00000.csv": b"v;w\n1;2\n", "k=a/part-00001.csv": b"v;w\n3;4\n"}


def test_permissions_are_kept(job):
    job.write(OLD, destination=to()).run()
    modes = {"lake": 0o750, "lake/k=b": 0o700, "lake/k=b/part-00000.parquet": 0o600}
    for name, mode in (modes | {"lake/k=a/part-00000.parquet": 0o600}).items():
        (job.path / name).chmod(mode)
    job.write(NEW, destination=to()).run()
    assert {name: (job.path / name).stat().st_mode & 0o777 for name in modes} == modes


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("min_bytes", [0, 1 << 60], ids=["by brewers", "by the coordinator"])
@pytest.mark.parametrize(("a", "b"), [(0o644, 0o600), (0o600, 0o644), (0o640, 0o440)])
def test_each_partition_keeps_the_permissions_of_its_own_files(job, monkeypatch, mode, min_bytes, a, b):
    monkeypatch.setattr("brewery.connectors.partitions.assembly.MIN_BYTES", min_bytes)
    job.write(OLD, destination=to()).run()
    for key, bits in (("a", a), ("b", b)):
        (job.path / f"lake/k={key}/part-00000.parquet").chmod(bits)
        for hidden in (".part-00000.parquet.crc", "_SUCCESS"):
            (job.path / f"lake/k={key}" / hidden).touch(0o604)
    job.write(OLD + "c,3\n", destination=to(mode=mode)).run()
    found = {(path.parent.name, path.stat().st_mode & 0o777) for path in job.path.glob("lake/*/part-*")}
    assert found == {("k=a", a), ("k=b", b), ("k=c", a)}


def test_two_renames_serve_where_folders_cannot_be_exchanged(job, monkeypatch):
    monkeypatch.setattr("brewery.system.system.exchange", lambda *_: False)
    job.write(OLD, destination=to()).run()
    os.rename(job.path / "lake", job.path / ".lake.brewery-old")  # As a run that is killed between them leaves it.
    job.write(NEW, destination=to(mode="append")).run()
    assert read_back(job) == MODES["append"]


def test_copy_needs_a_mode_once_there_are_rows(job):
    job.write(OLD)
    copy = ["copy", "in.csv", "lake", "--partition-by", "k"]
    assert job.command(*copy).returncode == 0
    assert "has rows already" in job.command(*copy).stderr
    job.write(NEW)
    assert job.command(*copy, "--mode", "replace_partitions").returncode == 0
    assert read_back(job) == MODES["replace_partitions"]


def test_pour(job):
    assert job.write(OLD, [{"pour": {"to": to(), "where": "k == 'b'"}}]).result() == OLD
    assert read_back(job) == "2b"
    pour = Pour.csv(job.path / "poured", partition_by=["k"])
    Pot().add_source(Fill.csv(job.path / "in.csv")).add_ingredient(pour).brew()
    assert read_back(job, "csv", "poured") == "1a 2b"


def test_copy_to_and_from_a_bucket(job, s3):
    def login(side):
        return [f"--set={side}.connection.{key}={value}" for key, value in s3.connection.items()]

    job.write(OLD).command("copy", "in.csv", s3.url("lake"), "--partition-by", "k", *login("destination"), check=True)
    assert job.command("copy", s3.url("lake"), "-", *login("source")).stdout == "v,k\n1,a\n2,b\n"


def test_a_large_file_is_uploaded_in_parts(job, s3, monkeypatch):
    monkeypatch.setattr("brewery.storage.objects.folder.PART_BYTES", 5 << 20)
    line = "x" * 1000 + "\n"
    destination = to("csv", table=s3.url("lake")) | {"connection": s3.connection}
    job.write("k,v\n" + f"a,{line}" * 6000, destination=destination).run()
    assert [s3.get(name).decode() for name in s3.names()] == ["v\n" + line * 6000]
    assert sum("partNumber" in request.target for request in s3.requests) == 2


@pytest.mark.parametrize("type", TYPES)
def test_a_file_of_one_column_keeps_its_missing_values(job, type):
    job.write("k,v\na,\nb,x\nb,\nc,p\n", destination=to(type)).run()
    assert read_back(job, type) == "a xb b pc"


@pytest.mark.parametrize("mode", ["append", "replace_partitions"])
@pytest.mark.parametrize(
    ("old", "new", "type"),
    [
        ("07", "7", "int"),
        ("3.0", "3", "int"),
        ("2.5", "2.50", "decimal(4,2)"),
        ("True", "true", "bool"),
        ("2031-01-02 00:00:00.000000", "2031-01-02 00:00:00", "datetime"),
        ("2031-01-02 00:00:00Z", "2031-01-02 01:00:00+01:00", "datetime"),
    ],
)
def test_a_value_does_not_get_a_second_folder(job, mode, old, new, type):
    job.write(f"k,v\n{old},1\n", destination=to()).run()
    before = tree(job.path / "lake")
    with pytest.raises(BreweryError, match="spells the same value in another way"):
        job.write(f"k,v\n{new},2\n", [{"cast": {"mapping": {"k": type}}}], destination=to(mode=mode)).run()
    assert tree(job.path / "lake") == before
    job.write(f"k,v\n{new},2\n", destination=to(mode=mode)).run()  # As text, they differ.
    assert len(tree(job.path / "lake")) == 2


@pytest.mark.parametrize(
    ("mode", "rival", "rows"),
    [
        ("replace", "x", "1a 2b 9x"),
        ("replace_partitions", "c", "1a 2b 9c"),
        ("replace_partitions", "x", "1a 3b 4c 9x"),
        ("append", "c", "1a 2b 3b 9c 4c"),
    ],
)
def test_two_runs_in_a_bucket_do_not_both_replace_the_same_rows(job, s3, mode, rival, rows):
    destination = to("csv", mode, s3.url("lake")) | {"connection": s3.connection}
    job.write(OLD, destination=destination).run()

    def write_meanwhile(request):
        if request.method == "PUT" and "c/part" in request.target:
            s3.put(f"lake/k={rival}/other.csv", "v\n9\n")

    s3.rule = write_meanwhile
    with nullcontext() if "4c" in rows else pytest.raises(BreweryError, match="changed the folder during the run"):
        job.write(NEW, destination=destination).run()
    assert read_back(job, source=s3.source("lake", "csv")) == rows


@pytest.mark.parametrize(
    "rows",
    [
        "beer,v,k\nOwl,1,a\nFox,2,a\nTotal,3,a\n",
        "beer,v,k\nOwl,1,a\nFox,2,a\n,3,a\n,4,b\n",
        "beer,v,k\nOwl,1,a\nFox,2,a\nSource: tap,,a\n",
        "v,k\nx;y,a\np;q,b\nr;s,b\n",
    ],
)
def test_no_row_of_a_partition_is_taken_for_a_title_or_a_footer(job, rows):
    job.write(rows, source={"connection": {"skip_footer": 0}}, destination=to("csv")).run()
    assert job.write(source={"type": "csv", "extract": {"table": "lake"}}).result() == rows
