"""`--resume`: the same bytes, counts and lines as an unbroken run, or else a fresh start that says why."""

import gzip
import os
import signal
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest

from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.coordinator.state import checkpoints
from brewery.errors import DataError, OutsideError
from brewery.manifest import load_job
from brewery.storage.local import journal
from tests.cluster.hosts import ENVIRONMENT, ROW_WISE, SHUFFLING, rows, running, until

STAGING, JOURNAL = ".result.csv.brewery-staging", ".result.csv.brewery-journal"
REJECTS = {"rejects": {"table": "out/rejects.csv"}}
TEXT = rows(3000)
CHUNK_BYTES = 1000


@pytest.fixture(autouse=True)
def a_checkpoint_for_each_chunk(monkeypatch):
    record = checkpoints.Checkpoints.record
    monkeypatch.setattr(checkpoints, "INTERVAL_S", 0)
    monkeypatch.setattr(checkpoints.Checkpoints, "record", lambda self, result: (record(self, result), self.wait()))


@pytest.fixture
def interrupt(job, cluster):
    def interrupt(after_rows=1500, resume=False):
        def watch(progress):
            if progress.rows_read >= after_rows:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt) as caught:
            run_job(load_job(job.path), cluster, Settings(CHUNK_BYTES, resume=resume), watch)
        return getattr(caught.value, "__notes__", [])

    return interrupt


class Counting:
    takes_grants = False

    def __init__(self, executor):
        self.brewers, self.waiting_for, self.positions, self._executor = 2, None, set(), executor

    @contextmanager
    def stage(self, program):
        with self._executor.stage(program) as submit:
            yield lambda task: self.positions.add(task.position) or submit(task)


def files(job):
    return {path.name: path.read_bytes() for path in job.output.parent.iterdir()}


def counts(report):
    return replace(report, seconds=0, step_seconds={}, notes=[], brewers=0)


def to(table, mode="replace", type="csv", **connection):
    return {"destination": {"type": type, "connection": connection, "load": {"table": f"out/{table}", "mode": mode}}}


JOBS = {
    "plain": {},
    "rejects": {"data": rows(3000, bad_every=40), **REJECTS},
    "append": to("result.csv", "append"),
    "compressed output": to("result.csv.gz"),
    "a byte order mark": to("result.csv", encoding="utf-16"),
    "JSON Lines": to("result.jsonl", type="json"),
    "compressed input": {"source": {"extract": {"table": "in.csv.gz"}}},
    "several files": {"source": {"extract": {"table": "[io]*.csv"}}},
    "a union": {"data": rows(1000), "steps": "[union: {right: other}]"},
    "nothing written yet": {"steps": "[cast: {mapping: {n: int}}, filter: {expr: n > 2900}]"},
    "a script": {"steps": "[script: {inputs: [k], outputs: {big: str}, mode: row, code: 'big = k.upper()'}]"},
}


@pytest.mark.parametrize("name", JOBS)
def test_a_resumed_run_equals_an_unbroken_one(job, cluster, interrupt, name):
    (job.path / "in.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    job.write(**{"data": TEXT, "other": TEXT, "steps": ROW_WISE, **JOBS[name]})

    def reset():
        for path in job.path.glob("out/*"):
            path.unlink()
        job.output.parent.mkdir(exist_ok=True)
        job.output.write_text(old)

    old = "n,k,note,twice\n1,old,row,2"
    reset()
    unbroken, expected = job.run(chunk_bytes=CHUNK_BYTES), files(job)
    reset()
    assert interrupt(700) == ["To carry on from here, run the job again with --resume."]
    interrupt(1500, resume=True)
    assert job.output.read_text() == old
    counting = Counting(cluster)
    report = job.run(counting, resume=True)
    assert files(job) == expected
    assert counts(report) == counts(unbroken)
    assert f"resumed after {min(counting.positions)} chunks" in report.notes[-1]
    assert min(counting.positions) > 25


@pytest.mark.parametrize(
    "text, steps",
    [(TEXT + "oops,k1,plain\n", ROW_WISE), (rows(3000, bad_every=1400), "[check: {pattern: {n: '[0-9]+'}}]")],
)
def test_errors_name_the_same_lines(job, interrupt, text, steps):
    job.write(text, steps)
    with pytest.raises(DataError) as unbroken:
        job.run()
    interrupt()
    with pytest.raises(DataError) as resumed:
        job.run(resume=True)
    assert str(resumed.value) == str(unbroken.value)
    assert not list(job.path.glob("out/*"))


def edit_in_place(job):
    path = job.path / "in.csv"
    before = path.stat()
    path.write_text(TEXT.replace("\n11,", "\n12,"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


DAMAGED = "the checkpoint or the unfinished output is damaged"
CHANGES = [
    (edit_in_place, "the input has changed"),
    (lambda job: job.write(None, ROW_WISE.replace("* 2", "* 3")), "the job has changed"),
    (lambda job: job.write(None, ROW_WISE, source={"connection": {"null_values": ["more"]}}), "the job has changed"),
    (lambda job: job.write(None, ROW_WISE, **to("result.csv", delimiter=";")), "the job has changed"),
    (lambda job: job.write(None, SHUFFLING), "the job is not row-wise"),
    (lambda job: job.write(None, "[join: {right: other, key: n}]", other="n,b\n1,2\n"), "the job is not row-wise"),
    (lambda job: os.truncate(job.output.with_name(STAGING), 100), DAMAGED),
    (lambda job: job.output.with_name(JOURNAL).write_bytes(b"\xff" * 50), DAMAGED),
    (lambda job: job.output.with_name(JOURNAL).chmod(0o666), "no interrupted run left a checkpoint"),
    (lambda job: job.output.with_name(STAGING).unlink(), "no interrupted run left a checkpoint"),
]


@pytest.mark.parametrize("change, reason", CHANGES)
def test_a_change_means_a_fresh_start(job, interrupt, change, reason):
    job.write(TEXT, ROW_WISE)
    interrupt()
    change(job)
    assert f"could not resume, and started afresh: {reason}" in job.run(resume=True).notes[-1]
    assert files(job) == {"result.csv": job.result().encode()}


def test_a_users_function_is_part_of_the_job(job, interrupt):
    module = job.path / "mine.py"
    module.write_text("def step(frame):\n    return frame.drop('k')\n")
    expected = job.write(TEXT, "[call: {function: 'mine:step'}]").result()
    interrupt()
    assert "resumed after" in job.run(resume=True, chunk_bytes=CHUNK_BYTES).notes[-1]
    assert job.output.read_text() == expected
    interrupt()
    assert "--chunk-size has changed" in job.run(resume=True).notes[-1]
    assert job.output.read_text() == expected
    interrupt()
    module.write_text("def step(frame):\n    return frame.drop('k').head(1)\n")
    assert "the job has changed" in job.run(resume=True, chunk_bytes=CHUNK_BYTES).notes[-1]


def test_an_editors_lock_link_is_no_module(job, interrupt):
    (job.write(TEXT, ROW_WISE).path / ".#mine.py").symlink_to("nowhere")
    interrupt()
    assert "resumed after" in job.run(resume=True).notes[-1]


def test_a_change_to_the_file_to_append_to(job, interrupt):
    once = job.write(TEXT, **to("result.csv", "append")).result()
    interrupt()
    job.output.write_text("n,k,note\n")
    assert "the file to append to has changed" in job.run(resume=True).notes[-1]
    assert job.output.read_text() == once


def test_another_format_of_checkpoint(job, interrupt, monkeypatch):
    job.write(TEXT)
    interrupt()
    monkeypatch.setattr(checkpoints, "FORMAT", checkpoints.FORMAT + 1)
    assert "from another version of Brewery" in job.run(resume=True).notes[-1]


def test_a_torn_checkpoint_gives_way_to_the_one_before(job, interrupt):
    expected = job.write(TEXT, ROW_WISE).result()
    interrupt()
    path = job.output.with_name(JOURNAL)
    os.truncate(path, path.stat().st_size - 3)
    interrupt(2500, resume=True)
    assert "resumed after" in job.run(resume=True).notes[-1]
    assert files(job) == {"result.csv": expected.encode()}


@pytest.mark.parametrize("load", [{"mode": "replace"}, {"mode": "append", "atomic": False}])
def test_without_the_flag_a_run_starts_afresh(job, cluster, interrupt, load):
    job.write(TEXT).run()
    interrupt()
    job.write("n,k,note\n1,a,b\n", destination={"load": {"table": "out/result.csv", **load}})
    before = job.output.read_bytes()
    assert not job.run().notes
    assert files(job) == {"result.csv": before + b"1,a,b\n" if load["mode"] == "append" else b"n,k,note\n1,a,b\n"}


def test_other_outputs_in_the_folder_spare_a_checkpoint_for_a_week(job, interrupt, monkeypatch):
    job.write(TEXT)
    interrupt()
    job.write(None, **to("second.csv")).run()
    assert set(files(job)) == {STAGING, JOURNAL, "second.csv"}
    monkeypatch.setattr(journal, "KEPT_S", -1)
    job.run()
    assert set(files(job)) == {"second.csv"}


def test_a_short_run_leaves_nothing(job, interrupt, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL_S", 3600)
    job.write(TEXT)
    assert interrupt() == []
    assert not job.output.parent.exists()


def test_a_write_that_fails_in_a_checkpoints_sync_fails_the_run(job, monkeypatch):
    def fail(fd):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(os, "fdatasync", fail)
    with pytest.raises(OutsideError, match="Input/output error"):
        job.write(TEXT).run()
    assert not job.output.parent.exists()


STALLING = """
import time
from brewery.coordinator.state import checkpoints
record = checkpoints.Checkpoints.record
checkpoints.Checkpoints.record = lambda self, result: (record(self, result), time.sleep(0.05))
from brewery.__main__ import main
main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_command_carries_on_after_a_signal(job, number):
    steps = ROW_WISE.replace("n % 7 != 0", "\"k.isin(['k1', 'k2', 'k3', 'k4']) or n > 9\"")
    expected = job.write(rows(100_000, bad_every=999), steps, **REJECTS).run(), files(job)
    job.output.write_text("old")
    with running([sys.executable, "-c", STALLING, "run", job.path, "--chunk-size", "8KB"], env=ENVIRONMENT) as run:
        log = journal.Journal(job.output.with_name(STAGING))
        until(lambda: log.is_ours() and len(list(log.records())) > 1)
        run.send_signal(number)
        assert run.wait() == (-9 if number == signal.SIGKILL else 130)
    assert job.output.read_text() == "old"
    done = job.command("run", "--resume")
    assert "resumed after" in done.stderr
    assert f"{expected[0].rows_written:,}" in done.stderr
    assert files(job) == expected[1]
