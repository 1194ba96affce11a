"""A job with no `load.mode` does not append the same files twice."""

import sqlite3
from contextlib import closing

import pytest

from brewery import Fill, Pot, Pour
from brewery.coordinator.run.report import Settings
from brewery.errors import JobError
from brewery.manifest import LoadOptions, load_job
from brewery.workflow.history import appends
from brewery.workflow.history.recorder import Recorder
from brewery.workflow.jobs import run_recorded

ROWS = "id\n1\n"
FILE = {"load": {"table": "out/result.csv"}}
TABLE = {"type": "sqlite", "connection": {"path": "out.db"}, "load": {"table": "t"}}


@pytest.fixture
def run(job, cluster, monkeypatch):
    monkeypatch.delenv("BREWERY_HISTORY", raising=False)

    def run(data=None, steps=(), destination=FILE, **keys):
        job.write(data, steps, destination=destination, **keys)
        recorder = Recorder("job", "job", job.path, LoadOptions())
        return run_recorded(load_job(job.path), recorder, cluster, Settings()).rows_written

    return run


def execute(file, sql):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(sql).fetchall()


@pytest.mark.parametrize(("again", "hashed_bytes"), [(None, 0), (ROWS, 0), (ROWS, appends.HASHED_BYTES)])
@pytest.mark.parametrize("destination", [FILE, TABLE])
def test_the_same_file_is_refused(job, run, destination, again, hashed_bytes, monkeypatch):
    monkeypatch.setattr(appends, "HASHED_BYTES", hashed_bytes)
    run(ROWS, destination=destination)
    with pytest.raises(JobError, match=r"(?s)in\.csv: an earlier run.*`append`.*`replace`.*incremental"):
        run(again, destination=destination)
    assert (
        job.output.read_text() == ROWS
        if destination is FILE
        else len(execute(job.path / "out.db", "SELECT * FROM t")) == 1
    )


def test_a_large_file_is_known_by_samples(run, monkeypatch):
    monkeypatch.setattr(appends, "HASHED_BYTES", 40_000)
    rows = "id\n" + "1\n" * 100_000
    run(rows)
    with pytest.raises(JobError, match="an earlier run"):
        run(rows)
    assert run(rows[:-2] + "2\n") == 100_000


def test_one_old_file_among_new_ones_is_refused(job, run):
    source = {"extract": {"table": "in*.csv"}}
    run(ROWS, source=source)
    (job.path / "in-2.csv").write_text("id\n2\n")
    with pytest.raises(JobError, match=r"in\.csv: an earlier run"):
        run(source=source)


@pytest.mark.parametrize(
    "change",
    [
        {"data": "id\n2\n"},
        {"steps": [{"filter": {"expr": "id == '1'"}}]},
        {"destination": {"load": {"table": "out/result.csv", "mode": "append"}}},
        {"destination": {"load": {"table": "out/other.csv"}}},
    ],
)
def test_another_load_is_allowed(run, change):
    assert (run(ROWS), run(**change)) == (1, 1)


def test_a_changed_second_source_is_allowed(run):
    steps = [{"join": {"right": "other", "key": "id"}}]
    assert (run(ROWS, steps, other="id,a\n1,x\n"), run(None, steps, other="id,a\n1,y\n")) == (1, 1)


@pytest.mark.parametrize(
    ("destination", "clear"),
    [
        (FILE, lambda job, _: job.output.unlink()),
        (FILE, lambda job, _: job.output.write_text("id\n")),
        (FILE, lambda _, run: run("id\n7\n8\n", destination={"load": FILE["load"] | {"mode": "replace"}})),
        (TABLE, lambda job, _: (job.path / "out.db").unlink()),
        (TABLE, lambda job, _: execute(job.path / "out.db", "DELETE FROM t")),
    ],
)
def test_a_cleared_destination_starts_afresh(job, run, destination, clear):
    run(ROWS, destination=destination)
    clear(job, run)
    assert [run(data, destination=destination) for data in ("id\n2\n", ROWS)] == [1, 1]


def test_without_a_history_nothing_is_refused(job, run, monkeypatch):
    monkeypatch.setenv("BREWERY_HISTORY", "off")
    assert (run(ROWS), run(), (job.path / ".brewery").exists()) == (1, 1, False)


def test_a_pot_is_refused_too(job, monkeypatch):
    def brew(**load):
        return Pot().add_source(Fill.csv("in.csv")).add_ingredient(Pour.sqlite("out.db", "t", **load)).brew()

    monkeypatch.chdir(job.write(ROWS).path)
    brew(mode="replace")
    assert not (job.path / ".brewery").exists()
    brew()
    with pytest.raises(JobError, match="an earlier run appended this file"):
        brew()
    brew(mode="append")
    assert execute(job.path / "out.db", "SELECT count(*) FROM t") == [(3,)]
