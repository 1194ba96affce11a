"""`incremental: files`, and the state that any incremental load keeps."""

import gzip
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from brewery import Fill, Pot, Pour, Skim
from brewery.connectors.sql import state
from brewery.coordinator.run.job import check_job
from brewery.coordinator.state.increments import describe_state, reset_state
from brewery.errors import BreweryError
from brewery.manifest import load_job
from tests.incremental.conftest import DATABASES, DOCUMENT_STORES

only_csv = pytest.mark.parametrize("target", ["csv"], indirect=True)

KILLED_RUN = """
import os, signal, sys
from brewery.cli import invoke
from brewery.connectors.documents.state import DocumentState
from brewery.connectors.files.outputs import Output
from brewery.connectors.sql.database import Database
from brewery.coordinator.state.increments import IncrementalLoad
from brewery.storage.local.folder import LocalFolder

steps = iter(range(int(sys.argv[1])))

def watch(owner, name, counts=lambda *_: True):
    original = getattr(owner, name)
    def watched(self, *arguments):
        if counts(*arguments) and next(steps, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(self, *arguments)
    setattr(owner, name, watched)

watch(Output, "commit")
watch(LocalFolder, "publish")
watch(Database, "execute", lambda sql: str(sql).startswith(("COMMIT", "RENAME")))
watch(DocumentState, "announce")
watch(DocumentState, "stage")
watch(DocumentState, "close")
watch(IncrementalLoad, "confirm")
sys.exit(invoke(["run", "--workers", "1"]))
"""


def test_each_file_is_loaded_once(nightly, monkeypatch):
    monkeypatch.setattr(state, "_PART_SIZE", 200)
    job, target = nightly.job, nightly.target
    assert job.run().notes == ["nothing new to load", "no file matches in/*.csv"]
    first = nightly.arrive("b.csv", 1, 2, "two")
    assert job.run().rows_written == 2
    assert job.run().notes == ["nothing new to load", "files: 1 already loaded"]
    os.utime(first, (1, 1))
    assert job.run().rows_read == 0
    nightly.arrive("a.csv", 3, "four")
    assert job.run().rows_read == 2
    assert target.ids() == [1, 2, 3]
    assert nightly.rejected() == ["two,x", "four,x"]
    facts = describe_state(load_job(job.path))
    assert (facts["rows"], facts["files"]) == (3, [str(nightly.folder / "a.csv"), str(first)])

    target.drop()
    assert job.run().rows_written == 3
    assert nightly.rejected() == ["two,x", "four,x"]
    reset_state(load_job(job.path))
    job.run()
    assert target.ids() == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_kill_at_any_step_of_the_commit_leaves_each_row_once(nightly, is_first):
    nightly.arrive("start.csv", 0)
    nightly.job.run()
    for step in range(10):
        if is_first:
            nightly.target.drop()
        nightly.arrive(f"{step}.csv", step + 1, f"bad{step}")
        killed = subprocess.run([sys.executable, "-c", KILLED_RUN, str(step)], cwd=nightly.job.path, timeout=300)
        nightly.job.run()
        assert nightly.target.ids() == list(range(step + 2))
        assert nightly.rejected() == [f"bad{each},x" for each in range(step + 1)]
        if killed.returncode != -signal.SIGKILL:
            break
    assert killed.returncode == 0
    assert step >= 3


@pytest.mark.parametrize("target", [*DATABASES, *DOCUMENT_STORES, "csv", "partitions"], indirect=True)
def test_runs_at_once_take_turns(nightly):
    nightly.arrive("a.csv", *range(100))
    runs = [nightly.job.start("run", "--json", "--workers", 1, stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(json.loads(run.communicate(timeout=300)[0])["rows_written"] for run in runs) == [0, 0, 100]
    assert nightly.target.ids() == list(range(100))


@pytest.mark.parametrize("target", ["mongodb", "opensearch"], indirect=True)
def test_a_failed_append_takes_back_only_its_own_documents(nightly):
    nightly.declare(["calculate: {columns: {_id: id}}"])
    nightly.arrive("a.csv", 1)
    nightly.job.run()
    nightly.arrive("b.csv", 2, 1)
    with pytest.raises(BreweryError, match="refused it"):
        nightly.job.run()
    assert nightly.target.ids() == [1]
    nightly.arrive("b.csv", 2)
    nightly.job.run()
    assert nightly.target.ids() == [1, 2]


@only_csv
@pytest.mark.parametrize(("on_change", "ids"), [("error", None), ("ignore", [1]), ("reload", [1, 2])])
def test_a_changed_file(nightly, on_change, ids):
    nightly.declare(on_change=on_change)
    before = nightly.arrive("a.csv", 1).stat()
    nightly.job.run()
    os.utime(nightly.arrive("a.csv", 2), ns=(before.st_atime_ns, before.st_mtime_ns))
    if ids is None:
        with pytest.raises(BreweryError, match="has changed since it was loaded"):
            nightly.job.run()
        return
    nightly.job.run()
    assert nightly.job.run().rows_read == 0
    assert nightly.target.ids() == ids


@only_csv
def test_young_and_empty_files_wait(nightly):
    nightly.declare(settle="1h")
    os.utime(nightly.arrive("a.csv", 1), (1, 1))
    young = nightly.arrive("b.csv", 2)
    assert "files: 1 new, 1 left for a later run by `settle`" in nightly.job.run().notes
    os.utime(young, (1, 1))
    (nightly.folder / "c.csv").touch()
    os.utime(nightly.folder / "c.csv", (1, 1))
    assert "files: 1 new, 1 already loaded, 1 empty, and so left for a later run" in nightly.job.run().notes
    assert nightly.target.ids() == [1, 2]


@only_csv
def test_the_state_outlasts_another_pattern_and_a_move_of_the_job(nightly):
    nightly.arrive("a.csv", 1)
    nightly.job.run()
    for pattern in ("./in/a*.csv", "**/a.csv", str(nightly.folder / "*.csv"), "in", "in/*.csv"):
        nightly.declare(table=pattern)
        assert nightly.job.run().rows_read == 0
    nightly.job.path = shutil.move(nightly.job.path, nightly.job.path.with_name("moved"))
    assert nightly.job.run().rows_read == 0


@only_csv
@pytest.mark.parametrize(("name", "copy"), [("job", "job"), ("twin", "third")])
def test_a_copy_of_the_job_carries_on_but_one_with_other_files_does_not(nightly, tmp_path, name, copy):
    job, first = nightly.job, nightly.job.path
    nightly.target.declared["load"]["table"] = str(nightly.target.path)
    nightly.declare()
    nightly.arrive("a.csv", 1)
    job.run()
    other = shutil.copytree(first, tmp_path / "other" / name)
    (other / "in" / "a.csv").write_text("id,note\n2,x\n")
    for job.path in (other, first, other, first, shutil.copytree(first, tmp_path / "copies" / "new" / copy)):
        job.run()
        assert nightly.target.ids() == [1, 2]


@only_csv
def test_feeds_of_one_destination_are_apart(nightly):
    nightly.arrive("a.csv", 1, 2)
    for _ in range(2):
        for id in (1, 2):
            nightly.declare([f"filter: {{expr: id == '{id}'}}"], feed=f"part {id}")
            nightly.job.run()
    assert nightly.target.ids() == [1, 2]


@only_csv
@pytest.mark.parametrize("table", ["in/*.csv", "in/?.csv"])
def test_a_job_that_is_renamed_and_edited_must_say_whether_it_carries_on(nightly, table):
    nightly.arrive("a.csv", 1)
    nightly.job.run()
    nightly.job.path = shutil.move(nightly.job.path, nightly.job.path.with_name("renamed"))
    nightly.folder, nightly.target.path = nightly.job.path / "in", nightly.job.path / "out/all.csv"
    nightly.arrive("b.csv", 2)
    nightly.declare(["trim: {columns: [note]}"], table=table)
    with pytest.raises(BreweryError, match=r"(?s)'job' has loaded these rows already.*`extract.feed` to 'job'"):
        nightly.job.run()
    nightly.declare(["trim: {columns: [note]}"], table=table, feed="job")
    nightly.job.run()
    assert nightly.target.ids() == [1, 2]


def test_copies_with_other_filters_need_names(job):
    job.write("id\n1\n2\n")
    copy = partial(job.command, "copy", "in.csv", "copy.csv", "--set", "source.extract.incremental=files")
    assert copy("--where", "id == 1", "--save", "first").returncode == 0
    for where in ([], ["--where", "id >= 1"]):
        assert "has loaded these rows already" in copy(*where).stderr
    second = ("--where", "id == 2", "--set", "source.extract.feed=second")
    assert [done.returncode for done in (copy(*second), copy(*second), job.command("run", "first"))] == [0] * 3
    assert (job.path / "copy.csv").read_text() == "id\n1\n2\n"


@only_csv
def test_a_renamed_file_is_not_new_but_another_delivery_of_the_same_rows_is(nightly):
    nightly.declare(table="in")
    first = nightly.arrive("a.csv", 1)
    nightly.job.run()
    (nightly.folder / "done").mkdir()
    first.rename(nightly.folder / "done" / "monday.csv")
    assert nightly.job.run().notes == ["nothing new to load", "files: 1 already loaded under another name"]
    nightly.arrive("b.csv", 1)
    assert nightly.job.run().notes == ["files: 1 new, 1 already loaded"]
    assert nightly.target.ids() == [1, 1]


@only_csv
def test_a_file_that_is_compressed_or_linked_is_not_new(nightly):
    nightly.declare(table="in")
    for id in (1, 2):
        file = nightly.arrive(f"{id}.csv", id)
        (link := nightly.folder / "0-latest.csv").unlink(missing_ok=True)
        link.symlink_to(file)
        nightly.job.run()
    for id, more in ((1, b""), (2, b"3,x\n")):
        file = nightly.folder / f"{id}.csv"
        file.with_suffix(".csv.gz").write_bytes(gzip.compress(file.read_bytes().replace(b"2,x\n", more)))
    nightly.job.run()
    assert nightly.target.ids() == [1, 2, 3]


@only_csv
def test_a_file_that_may_have_been_moved_by_a_copy_stops_the_run(nightly):
    nightly.declare(table="in")
    first = nightly.arrive("a.csv", 1)
    nightly.job.run()
    (nightly.folder / "done").mkdir()
    shutil.copy(first, nightly.folder / "done")
    first.unlink()
    with pytest.raises(BreweryError, match=r"done/a\.csv: this file has the content of in/a\.csv"):
        nightly.job.run()
    for on_change in ("ignore", "error"):
        nightly.declare(table="in", on_change=on_change)
        nightly.job.run()
    assert nightly.target.ids() == [1]


@only_csv
def test_a_limit_cannot_leave_rows_out_for_good(nightly):
    nightly.declare(["limit: {rows: 1}"])
    nightly.arrive("a.csv", 1, 2)
    with pytest.raises(BreweryError, match="no later run would read the rows that `limit` leaves out"):
        nightly.job.run()


def test_pots_with_other_filters_need_names(job):
    def brew(id, **options):
        pot = Pot().add_source(Fill.csv(job.path / "in.csv", incremental="files", **options))
        pot.add_ingredient(Skim.unless(f"id == '{id}'")).add_ingredient(Pour.csv(job.path / "pot.csv", mode="append"))
        return pot.brew().rows_written

    job.write("id\n1\n2\n")
    assert [brew(1), brew(1)] == [1, 0]
    with pytest.raises(BreweryError, match="has loaded these rows already"):
        brew(2)
    assert brew(2, feed="second") == 1


@only_csv
@pytest.mark.parametrize(("text", "message"), [('{"version": 2}', "a later release"), ('{"vers', "is damaged")])
def test_a_state_that_cannot_be_read_stops_the_run(nightly, text, message):
    nightly.arrive("a.csv", 1)
    nightly.job.run()
    nightly.target.path.with_name(".all.csv.brewery-state").write_text(text)
    with pytest.raises(BreweryError, match=message):
        nightly.job.run()


@only_csv
def test_a_state_of_version_1_opens(nightly):
    nightly.arrive("a.csv", 1)
    nightly.arrive("b.csv", 2)
    files = {"a.csv": [12, "1 12 1 1", "ffc05a88464e5a1212fe6af70092d3a0"]}
    loaded = {"spelling": "in", "folder": "/srv/job/in", "base": "/srv/job/in", "files": files}
    feed = {"rows": 1, "time": "2027-01-01T02:00:00+00:00", "source": "in/*.csv", "place": "/srv/job/in", "recipe": ""}
    nightly.target.path.parent.mkdir()
    nightly.target.path.write_text("id,note\n1,x\n")
    document = {"version": 1, "feeds": {"job": {**feed, "loaded": loaded}}}
    nightly.target.path.with_name(".all.csv.brewery-state").write_text(json.dumps(document))
    nightly.job.run()
    assert nightly.target.ids() == [1, 2]


@pytest.mark.parametrize(
    ("load", "message"),
    [
        ({"mode": "replace"}, "mode replace"),
        ({"atomic": False}, "load.atomic"),
        ({"table": "/dev/null"}, "cannot record"),
    ],
)
def test_what_cannot_keep_the_promise_is_refused(job, load, message):
    source = {"extract": {"table": "in.csv", "incremental": "files"}}
    job.write("id\n1\n", source=source, destination={"load": {"table": "out.csv", **load}})
    with pytest.raises(BreweryError, match=message):
        job.run()


def test_from_a_bucket_to_a_bucket(job, s3):
    source = s3.source("in/*.csv")
    source["extract"]["incremental"] = "files"
    job.write(source=source, destination=s3.destination("all.csv", mode="append"))
    for id in (1, 2):
        s3.put(f"in/{id}.csv", f"id\n{id}\n")
        for name in ("all.csv", ".all.csv.brewery-state"):
            s3.rule = lambda request, name=name: (
                "deny" * (request.method == "PUT" and request.target.endswith(f"/{name}"))
            )
            with pytest.raises(BreweryError):
                job.run()
        s3.rule = lambda request: None
        assert [job.run().rows_written for _ in range(2)] == [1, 0]
    source["extract"]["settle"] = "1h"
    s3.put("in/young.csv", "id\n3\n")
    job.write(source=source, destination=s3.destination("all.csv", mode="append")).run()
    assert s3.get("all.csv") == b"id\n1\n2\n"


def from_bucket(job, s3, pattern="in/**/*.csv", **extract):
    source = s3.source(pattern)
    source["extract"] |= {"incremental": "files", **extract}
    return job.write(source=source, destination={"load": {"table": "out/result.csv"}}).run()


def test_a_prefix_that_never_had_an_object_is_a_mistake(job, s3):
    s3.put("in/notes.txt", "x")
    assert "nothing new to load" in from_bucket(job, s3).notes
    with pytest.raises(BreweryError, match="no object matches"):
        from_bucket(job, s3, "im/*.csv")
    s3.put("in/a.csv", "id\n1\n")
    from_bucket(job, s3)
    s3.clear()
    assert "nothing new to load" in from_bucket(job, s3).notes
    with pytest.raises(BreweryError, match="no object matches"):
        from_bucket(job, s3, "im/*.csv")


@pytest.mark.parametrize(("on_change", "ids"), [("ignore", "1\n1\n"), ("reload", "1\n1\n1\n")])
def test_an_object_that_may_have_been_renamed_stops_the_run(job, s3, on_change, ids):
    for name in ("a", "copy"):
        s3.put(f"in/{name}.csv", "id\n1\n")
        from_bucket(job, s3)
    for name in ("empty", "also empty"):
        s3.clear()
        s3.put(f"in/{name}.csv", "id\n")
        from_bucket(job, s3)
    s3.put("in/done/a.csv", "id\n1\n")
    with pytest.raises(BreweryError, match=r"done/a\.csv: this file has the content of .*in/a\.csv"):
        from_bucket(job, s3)
    from_bucket(job, s3, on_change=on_change)
    from_bucket(job, s3)
    assert job.output.read_text() == f"id\n{ids}"


def test_python_and_copy(job):
    job.write("id\n1\n")
    pot = Pot().add_source(Fill.csv(job.path / "in.csv", incremental="files"))
    pot = pot.add_ingredient(Pour.csv(job.path / "pot.csv", mode="append"))
    assert [pot.brew().rows_written for _ in range(2)] == [1, 0]
    for _ in range(2):
        done = job.command("copy", "in.csv", "copy.csv", "--set", "source.extract.incremental=files")
        assert done.returncode == 0, done.stderr
    assert (job.path / "copy.csv").read_text() == "id\n1\n"


@pytest.mark.parametrize(
    ("step", "mode", "is_refused"),
    [
        ("union: {right: other}", "append", True),
        ("union: {right: other}", "upsert", False),
        ("merge: {right: other, key: id}", "upsert", True),
        ("join: {right: other, key: id, how: right}", "append", True),
        ("join: {right: other, key: id, how: outer}", "upsert", True),
        ("join: {right: other, key: id, how: left}", "append", False),
    ],
)
def test_a_second_source_is_not_loaded_by_every_run(job, step, mode, is_refused):
    (job.path / "other.csv").write_text("id\n9\n")
    step = step.replace("other", "{type: csv, extract: {table: other.csv}}")
    source = {"extract": {"table": "in.csv", "incremental": "files"}}
    load = {"table": "t", "mode": mode, "key": "id"}
    destination = {"type": "sqlite", "connection": {"path": "out.db"}, "load": load}
    job.write("id\n1\n", f"- {step}", source=source, destination=destination)
    if is_refused:
        with pytest.raises(BreweryError, match="every run would load the rows"):
            job.run()
    else:
        assert job.run().rows_written == 1 + step.startswith("union")


@only_csv
def test_a_test_checks_the_files_that_the_next_run_reads(nightly, cluster):
    def columns(**options):
        schema = check_job(load_job(nightly.job.path), cluster, **options)
        return schema and list(schema)

    done = nightly.job.command("test")
    assert (done.returncode, "no file shows them yet" in done.stdout + done.stderr) == (0, True)
    assert columns(probe=False) is None
    (nightly.folder / "empty.csv").touch()
    assert columns() is None
    nightly.arrive("a.csv", 1)
    assert columns() == ["id", "note"]
    (nightly.folder / "empty.csv").unlink()
    nightly.declare(union_columns=True)
    assert (nightly.job.run().rows_written, columns()) == (1, ["id", "note"])

    (nightly.folder / "a.csv").unlink()
    (nightly.folder / "b.csv").write_text("note\nx\n")
    assert columns() == ["id", "note"]  # The state remembers `id`.
    shutil.rmtree(nightly.folder)
    with pytest.raises(BreweryError, match="no file matches"):
        columns()


@only_csv
def test_a_preview_and_a_plan_show_the_files_that_the_next_run_reads(nightly):
    def shown(command):
        return nightly.job.command(command, check=True).stdout

    assert all("no file shows its columns yet" in shown(command) for command in ("preview", "explain"))
    (nightly.folder / "a.csv").write_text("id,note\n1,Owl\n")
    nightly.job.run()
    assert "Owl" in shown("preview")
    (nightly.folder / "b.csv").write_text("id,note\n2,Fox\n")
    assert ("Owl" in (text := shown("preview")), "Fox" in text) == (False, True)


def upserting(job, files, incremental="files", **load):
    """Each file has its age in hours, and its row."""
    (job.path / "in").mkdir(exist_ok=True)
    for name, (age, row) in files.items():
        (file := job.path / f"in/{name}.csv").write_text(f"id,day\n{row}\n")
        os.utime(file, (10**9 - age * 3600,) * 2)
    load = {"table": "t", "mode": "upsert", "key": "id", **load}
    destination = {"type": "sqlite", "connection": {"path": "out.db"}, "load": load}
    source = {"extract": {"table": "in/*.csv", "incremental": incremental}}
    job.write(None, "- cast: {mapping: {day: int}}", source=source, destination=destination).run()
    with closing(sqlite3.connect(job.path / "out.db")) as database:
        return [f"{id},{day}" for id, day in database.execute("SELECT * FROM t ORDER BY id")]


@pytest.mark.parametrize("incremental", ["files", None])
def test_an_upsert_takes_numbered_files_in_their_order(job, incremental):
    assert upserting(job, {"day9": (0, "a,9"), "day10": (0.01, "a,10")}, incremental) == ["a,10"]


def test_an_upsert_stops_if_names_and_times_disagree_about_a_key(job):
    assert upserting(job, {"sunday": (24, "a,0"), "monday": (0, "b,1")}) == ["a,0", "b,1"]
    files = {"wednesday": (24, "a,3"), "thursday": (0, "a,4")}
    with pytest.raises(BreweryError, match=r"wednesday\.csv: this file shares a key with in/thursday\.csv"):
        upserting(job, files)
    assert upserting(job, files, newer_by="day") == ["a,4", "b,1"]
