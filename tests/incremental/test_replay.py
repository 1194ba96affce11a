"""`brewery replay` loads each mended record once, as its own file would have been read."""

import csv
import gzip
import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from brewery import Brewery, Fill, Pot, Pour, Steep
from brewery.coordinator.rejects.dialects import Dialects
from brewery.coordinator.rejects.places import existing_rejects
from brewery.coordinator.replay.job import replay_job
from brewery.coordinator.run.report import Settings
from brewery.errors import BreweryError
from brewery.manifest import load_job
from tests.incremental.test_files import KILLED_RUN, only_csv

CAST = [{"cast": {"mapping": {"id": "int"}}}]
REJECTS = {"rejects": {"table": "bad.csv"}}


@pytest.fixture
def replay(job, cluster):
    return lambda **settings: replay_job(load_job(job.path), cluster, Settings(**settings))


def rejects(job):
    with (job.path / "bad.csv").open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def mend(job, **mended):
    """Change texts in the records, and save the file as a spreadsheet does."""
    rows = rejects(job)
    for row in rows:
        for old, new in mended.items():
            row["record"] = row["record"].replace(old, new)
    with (job.path / "bad.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return (job.path / "bad.csv").read_bytes()


def killed(job, command, step):
    program = KILLED_RUN.replace('["run"', f'["{command}"')
    return subprocess.run([sys.executable, "-c", program, str(step)], cwd=job.path, timeout=300).returncode


def test_each_mended_record_is_loaded_once(nightly, replay):
    job = nightly.job
    nightly.arrive("a.csv", 1, "two", "three", "four")
    job.run()
    (nightly.folder / "a.csv").unlink()
    assert (replay().rows_written, nightly.target.ids()) == (0, [1])
    saved = mend(job, two="2", three="3rd")
    report = replay()
    assert (report.rows_written, report.rows_rejected) == (1, 2)
    assert [(row["line"], "'3rd'" in row["reason"]) for row in rejects(job)] == [("4", True), ("5", False)]

    (job.path / "bad.csv").write_bytes(saved)  # The editor was still open.
    nightly.arrive("b.csv", 5, "six")
    job.run()
    mend(job, four="4", six="6")
    assert replay().notes[-1] == "1 record(s) were loaded by an earlier replay"
    assert (replay().rows_written, job.run().rows_written) == (0, 0)
    assert (nightly.target.ids(), nightly.rejected()) == ([1, 2, 4, 5, 6], ["3rd,x"])


@pytest.mark.parametrize("target", ["postgresql", "mysql", "mongodb", "opensearch", "csv", "partitions"], indirect=True)
def test_a_kill_at_any_step_loads_each_record_once(nightly, replay):
    for step in range(12):
        nightly.arrive(f"{step}.csv", 2 * step, "bad")
        nightly.job.run()
        mend(nightly.job, bad=str(2 * step + 1))
        code = killed(nightly.job, "replay", step)
        replay()
        assert (nightly.target.ids(), nightly.rejected()) == (list(range(2 * step + 2)), [])
        if code != -signal.SIGKILL:
            break
    assert (code, step >= 3) == (0, True)


@only_csv
def test_the_rejects_of_a_killed_run_wait_for_the_next(nightly, replay):
    nightly.arrive("a.csv", 1, "two")
    assert killed(nightly.job, "run", 3) == -signal.SIGKILL
    mend(nightly.job, two="2")
    assert "did not finish" in replay().notes[0]
    nightly.job.run()
    assert nightly.rejected() == ["2,x"]
    replay()
    assert nightly.target.ids() == [1, 2]


@only_csv
def test_a_file_that_is_loaded_again_keeps_its_rejects_apart(nightly, replay):
    nightly.declare(on_change="reload")
    for text in ("id,note\n1,x\ntwo,x\n", "note;id\nx;3\nx;four\n"):
        (nightly.folder / "a.csv").write_text(text)
        nightly.job.run()
    assert [(row["file"], row["line"]) for row in rejects(nightly.job)] == [("in/a.csv", "3"), ("in/a.csv (2)", "3")]
    mend(nightly.job, two="2", four="4")
    replay()
    assert nightly.target.ids() == [1, 3, 4]
    nightly.job.command("replay", "--overwrite")
    assert nightly.target.ids() == [1, 2, 3, 4]


@pytest.mark.parametrize("chunk_bytes", [None, 1])
def test_a_record_is_read_in_its_own_dialect(job, replay, chunk_bytes):
    (job.path / "in-de.csv").write_text('price;id;day\n1.234,5;1;13/02/2024\n1.250;two;01/02/2024\n"1\n2";bad;\n')
    (job.path / "in-us.csv").write_text("id,day,price\n3,14/02/2024,2.5\nfour,03/04/2024,1.250\n5,short\n")
    steps = [{"cast": {"mapping": {"id": "int", "price": "float", "day": "date"}}}]
    job.write(None, steps, source={"extract": {"table": "in-*.csv"}}, **REJECTS).run()
    mend(job, two="2", four="4", short=",7")
    assert replay(chunk_bytes=chunk_bytes).rows_rejected == 1
    assert job.output.read_text().split() == [
        "price,id,day",
        *("1234.5,1,2024-02-13", "2.5,3,2024-02-14"),
        *("1250.0,2,2024-02-01", "1.25,4,2024-04-03", "7.0,5,"),
    ]


def test_json_records_get_the_columns_of_their_file(job, replay):
    lines = ['{"id": "1", "price": 1.5, "at": {"x": 1}}', '{"price": 2, "id": "two"}\r', "", '{"id": "3"']
    (job.path / "in.jsonl").write_text("\n".join(lines))
    job.write(None, CAST, source={"type": "json", "extract": {"table": "in.jsonl"}}, **REJECTS).run()
    assert [row["record"] for row in rejects(job)] == ['{"price": 2, "id": "two"}', '{"id": "3"']
    mend(job, two="2", **{'"3"': '"3"}'})
    replay()
    assert job.output.read_text().split() == ["id,price,at.x", "1,1.5,1", "2,2.0,", "3,,"]


def test_a_column_that_the_file_lacked_is_missing(job, replay):
    (job.path / "in-1.csv").write_text("id,n\n1,7\ntwo,8\n")
    (job.path / "in-2.csv").write_text("id,n,note\n3,9,x\n")
    source = {"extract": {"table": "in-*.csv", "union_columns": True}}
    job.write(None, [*CAST, {"trim": {"columns": ["note"]}}], source=source, **REJECTS).run()
    mend(job, two="2")
    replay()
    assert job.output.read_text().split() == ["id,n,note", "1,7,", "3,9,x", "2,8,"]


def test_a_killed_replay_does_not_hinder_one_after_the_next_replace(job, replay):
    for step in range(8):
        job.write(f"id\n{10**step}\ntwo\n", CAST, **REJECTS).run()
        mend(job, two="2")
        code = killed(job, "replay", step)
        job.write(f"id\n{10 ** (step + 9)}\ntwo\n", CAST, **REJECTS).run()
        mend(job, two="2")
        assert [replay().rows_written for _ in range(2)] == [1, 0]
        assert job.output.read_text().split() == ["id", str(10 ** (step + 9)), "2"]
        if code != -signal.SIGKILL:
            break
    assert (code, step >= 3) == (0, True)


def test_a_job_that_replaces_is_added_to_after_each_run(job, replay):
    steps = [*CAST, {"check": {"min_rows": 2}}, {"join": {"right": "other", "key": "beer"}}]
    job.write("id,beer\n1,Owl\ntwo,Fox\n3,Owl\n", steps, other="beer,style\nOwl,ale\nFox,stout\n", **REJECTS)
    for _ in range(2):
        job.run()
        mend(job, two="2")
        assert [replay().rows_written for _ in range(2)] == [1, 0]
        assert job.output.read_text().split() == ["id,beer,style", "1,Owl,ale", "3,Owl,ale", "2,Fox,stout"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"aggregate": {"by": ["beer"], "agg": {"id": "sum"}}}, r"step 2 \(aggregate\) depends on the other rows"),
        ({"sort": {"by": ["id"]}}, "depends on the other rows"),
        ({"deduplicate": {"columns": ["beer"]}}, "depends on the other rows"),
        ({"limit": {"rows": 5}}, "depends on the other rows"),
        ({"check": {"unique": ["id"]}}, "depends on the other rows"),
        ({"calculate": {"column": "share", "expr": "id / id.sum()"}}, "depends on the other rows"),
        ({"union": {"right": "other"}}, "depends on the other rows"),
        ({"pivot": {"index": ["id"], "column": "beer", "values": "id"}}, "depends on the other rows"),
        ({"join": {"right": "other", "key": "beer"}}, "gives 2 rows"),
        ({"cast": {"auto": True}}, "infers its types"),
    ],
)
def test_steps_that_need_other_rows_are_refused(job, replay, step, message):
    other = "beer\nFox\nFox\n" if "join" in step else "id,beer\n7,Elk\n"
    before = job.write("id,beer\n1,Owl\ntwo,Fox\n", [*CAST, step], other=other, **REJECTS).result()
    saved = mend(job, two="2")
    with pytest.raises(BreweryError, match=message):
        replay()
    assert (job.output.read_text(), (job.path / "bad.csv").read_bytes()) == (before, saved)


@pytest.mark.parametrize(
    ("data", "mended", "note"),
    [
        (b"two,x", {"two": "2,x\n3"}, "exactly one record"),
        (b"two,x", {"two": '"2'}, "exactly one record"),
        (b"two,x", {"two,x": ""}, "exactly one record"),
        (b"2,caf\xe9", {}, "a byte that is not text"),
    ],
)
def test_what_cannot_be_read_again_stays(job, replay, data, mended, note):
    job.write(b"id,note\n1,x\n" + data + b"\n4,x\n", CAST, **REJECTS).run()
    mend(job, **mended)
    report = replay()
    assert (report.rows_written, report.rows_rejected, note in report.notes[0]) == (0, 1, True)


def test_other_sources_and_damaged_rejects_are_refused(job, replay):
    job.write("id\n1\ntwo\n", CAST, **REJECTS).run()
    with (job.path / "bad.csv").open("a") as file:
        file.write("in.csv,4,id,bad,1,2\n")
    with pytest.raises(BreweryError, match=r"bad\.csv, line 3: this is not a row of a rejects file"):
        replay()
    job.write(None, source={"type": "parquet", "extract": {"table": "in.parquet"}}, **REJECTS)
    with pytest.raises(BreweryError, match="only records of CSV and JSON files"):
        replay()


def test_a_column_that_the_job_drops_is_not_kept(job):
    job.write("id,card\n1,4111\ntwo,4222\n", [*CAST, {"drop": {"columns": ["card"]}}], **REJECTS).run()
    dialects = Dialects(existing_rejects(load_job(job.path)))
    dialects.load()
    samples = dialects.dialect(dialects.files["in.csv"].dialect)["samples"]
    assert (samples["id"]["values"], samples["card"]["values"]) == (["1", "two"], [])


def test_python_and_the_command(job, monkeypatch):
    monkeypatch.chdir(job.write("id\n1\ntwo\n", CAST, **REJECTS).path)
    pot = Pot(rejects="bad.csv").add_source(Fill.csv("in.csv")).add_ingredient(Steep.cast(mapping={"id": int}))
    pot.add_ingredient(Pour.csv("pot.csv")).brew()
    mend(job, two="2")
    assert "another job" in json.loads(job.command("replay", "--json").stdout)["notes"][0]
    assert pot.replay().rows_written == 1
    assert (job.path / "pot.csv").read_text() == "id\n1\n2\n"


@pytest.mark.parametrize(
    ("pour", "fill"),
    [
        (Pour.delta("lake", mode="replace"), Fill.delta("lake")),
        (Pour.duckdb("out.duckdb", "t", mode="replace"), Fill.duckdb("out.duckdb", "t")),
        (Pour.sqlite("out.db", "t", mode="upsert", key="id"), Fill.sqlite("out.db", "t")),
    ],
)
def test_other_destinations_and_a_function(job, monkeypatch, pour, fill):
    monkeypatch.chdir(job.write("id,n\n1,5\ntwo,5\n3,0\n").path)
    pot = Pot(rejects="bad.csv").add_source(Fill.csv("in.csv"))
    pot.add_ingredient(Steep.cast(mapping={"id": int, "n": int}))
    pot.add_ingredient(Steep(lambda frame: frame.with_columns(n=frame["n"] * 2)))
    pot.add_ingredient(Steep.check(min={"n": 1})).add_ingredient(pour)
    rows = Pour.frame()
    with Brewery(1) as brewery:
        pot.brew(brewery)
        mend(job, two="2", **{"3,0": "3,1"})
        assert "what a step made of a record" in pot.replay(brewery).notes[-1]
        Pot().add_source(fill).add_ingredient(rows).brew(brewery)
    assert sorted(rows.result.rows()) == [(1, 10), (2, 10)]


@pytest.mark.parametrize("mode", ["upsert", "scd2"])
@pytest.mark.parametrize("later", ["line", "file", "run"])
def test_a_mended_record_does_not_overwrite_a_newer_row(job, replay, mode, later):
    def declare(**load):
        load = {"table": "t", "mode": mode, "key": "id", **load}
        destination = {"type": "sqlite", "connection": {"path": "out.db"}, "load": load}
        source = {"extract": {"table": "in-*.csv", "incremental": "files"}}
        steps = "- cast: {mapping: {id: int, day: int, kegs: int}}"
        job.write(None, steps, source=source, destination=destination, **REJECTS)

    def kegs():
        with closing(sqlite3.connect(job.path / "out.db")) as database:
            return dict(database.execute("SELECT id, kegs FROM t" + " WHERE valid_to IS NULL" * (mode == "scd2")))

    declare()
    (job.path / "in-1.csv").write_text("id,day,kegs\n3,1,3\n1,1,one\n2,1,two\n" + "1,2,9\n" * (later == "line"))
    if later == "run":
        job.run()
    if later != "line":
        (job.path / "in-2.csv").write_text("id,day,kegs\n1,2,9\n")
    job.run()
    assert replay().rows_rejected == 2  # Nothing is mended yet, so nothing is at risk.
    mend(job, one="1", two="2")
    assert "1 reject(s) would overwrite the row of a later record" in replay().notes[-1]
    assert (kegs(), len(rejects(job))) == ({1: 9, 2: 2, 3: 3}, 1)
    declare(newer_by="day")
    assert (replay().rows_rejected, kegs()) == (0, {1: 9, 2: 2, 3: 3})

    declare()
    (job.path / "in-3.csv").write_text("id,day,kegs\n3,3,four\n3,4,6\n")
    job.run()
    mend(job, four="4")
    assert job.command("replay", "--overwrite").returncode == 0
    assert kegs() == {1: 9, 2: 2, 3: 4}


def test_in_a_bucket(job, replay, s3):
    s3.put("in.csv", "id\n1\ntwo\n")
    ends = {"source": s3.source("in.csv"), "destination": s3.destination("all.csv", mode="replace")}
    job.write(None, CAST, rejects={"table": s3.url("bad.csv.gz")}, **ends).run()
    s3.put("bad.csv.gz", gzip.compress(gzip.decompress(s3.get("bad.csv.gz")).replace(b",two\n", b",2\n")))
    assert [replay().rows_written for _ in range(2)] == [1, 0]
    assert (s3.get("all.csv"), gzip.decompress(s3.get("bad.csv.gz")).count(b"\n")) == (b"id\n1\n2\n", 1)


def test_a_job_that_has_not_run_has_nothing_to_replay(job, replay):
    before = sorted(job.write("id\n1\n", rejects={"table": "out/bad.csv"}).path.rglob("*"))
    assert replay().notes == ["there are no rejects in out/bad.csv"]
    assert sorted(job.path.rglob("*")) == before
