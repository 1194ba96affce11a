import json
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from brewery.manifest import LoadOptions
from brewery.workflow.history import database
from brewery.workflow.history.reader import History
from brewery.workflow.history.recorder import Recorder


def record(folder, name="job"):
    return Recorder("job", name, folder / name, LoadOptions()).finish("succeeded").id


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".hydra").mkdir()
    return tmp_path


def test_job_runs_are_recorded_listed_and_shown(job):
    job.write("n\n1\nx\n", "- cast: {mapping: {n: int}}")
    assert job.command("run").returncode == 1
    job.write(None, "- cast: {mapping: {n: int}}", rejects={"table": "bad.csv.gz"})
    assert job.command("run", "-P", "day=1").returncode == 0
    job.write(None, "- cats: {}")
    assert job.command("run").returncode == 1

    invalid, good, bad = History(job.path).runs()
    assert [run.state for run in (invalid, good, bad)] == ["invalid", "succeeded", "failed"]
    assert (good.rows_read, good.rows_written, good.rows_rejected, good.params) == (2, 1, 1, {"day": "1"})
    assert good.bytes_written > 0 and good.started_at < good.ended_at
    assert [line.split()[5] for line in job.command("history").stdout.splitlines()[1:]] == [
        "invalid",
        "succeeded",
        "failed",
    ]
    assert "in.csv, line 3" in job.command("history", 1).stdout
    (step,) = json.loads(job.command("history", 2, "--json").stdout)["steps"]
    assert [(row["line"], row["record"]) for row in step["rejects"]] == [("3", "x")]
    assert os.listdir(job.output.parent) == ["result.csv"]


def test_no_secret_is_stored_or_shown(flow):
    flow.put(".hydra/secrets", 'key="hunter2"\npem="line-one\\nline-two"\n')
    flow.put("copy/in.csv", "n\nhunter2\n")
    flow.add_job(steps=[{"cast": {"mapping": {"n": "int"}}}], rejects={"table": "bad.csv"})
    flow.write("""
        set: {set_param: {name: copy, value: 'x${SECRET:key}'}}
        job: {job: copy, depends_on: set}
        each: {bash: 'echo $item $api_token "${SECRET:pem}"', for_each: {items: ['${SECRET:key}']}, depends_on: job}
        bad: {python: {file_path: '{{ param:copy }}'}, depends_on: each}
    """)
    done = flow.command("workflow", "run", "--json", "-P", "api_token=t0ken")
    stored = b"".join(path.read_bytes() for path in (flow.path / ".brewery").glob("history*")).decode("latin-1")
    assert "no file 'x***'" in stored and "│ *** *** ***" in done.stderr
    for secret in ("hunter2", "t0ken", "line-one", "line-two"):
        assert secret not in stored + done.stdout + done.stderr


@pytest.mark.parametrize(
    ("number", "code", "step"), [(signal.SIGKILL, -9, "interrupted"), (signal.SIGINT, 130, "cancelled")]
)
def test_a_killed_run_shows_as_interrupted_and_resumes(flow, number, code, step):
    flow.write("""
        a: {bash: echo a >>trace}
        b: {delay: {seconds: '{{ env:WAIT }}'}, depends_on: a}
        c: {bash: echo c >>trace, depends_on: b}
    """)
    with flow.start("workflow", "run", env={**os.environ, "WAIT": "600"}) as process:
        flow.wait_until(lambda: flow.history.grid([1])[1].get("b") == "running")
        assert flow.history.run(1).state == "running"
        process.send_signal(number)
        process.communicate()
    assert (process.returncode, flow.history.run(1).state) == (code, "interrupted")
    assert ("was killed" if code < 0 else "Ctrl-C or a signal") in flow.command("history", 1).stdout
    assert flow.history.grid([1])[1] == {"a": "succeeded", "b": step, "c": "blocked"}
    assert flow.command("workflow", "run", "--resume", env={**os.environ, "WAIT": "0"}).returncode == 0
    assert flow.read("trace") == "a\nc\n"


def test_concurrent_first_runs_are_all_recorded(project):
    recorders = [Recorder("job", "job", project / "job", LoadOptions()) for _ in range(16)]
    assert sorted(recorder.finish("succeeded").id for recorder in recorders) == list(range(1, 17))
    assert {run.state for run in History(project).runs()} == {"succeeded"}


@pytest.mark.parametrize("obstacle", ["no folder", "damaged", "newer"])
def test_a_history_that_cannot_be_written_does_not_stop_a_job(job, obstacle):
    file = database.file_of(job.path)
    if obstacle == "no folder":
        file.parent.touch()  # Stops root too, as a read-only folder would not.
    else:
        file.parent.mkdir()
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA user_version = 99")
        if obstacle == "damaged":
            file.write_text("not a database" * 100)
    done = job.write("n\n1\n").command("run")
    assert (done.returncode, job.output.read_text()) == (0, "n\n1\n")
    assert "this run is not recorded" in done.stderr


@pytest.mark.parametrize(("setting", "value", "kept"), [("MAX_KEPT_RUNS", 3, 3), ("KEPT_DAYS", 0, 10)])
def test_old_runs_are_pruned_for_each_job_alone(project, monkeypatch, setting, value, kept):
    monkeypatch.setattr(database, setting, value)
    rare = record(project, "rare")
    ids = [record(project) for _ in range(12)]
    assert [run.id for run in History(project).runs()] == [*ids[::-1][:kept], rare]


def test_a_scheduled_time_is_claimed_once(project):
    claims = [History(project).claim(project / name, due) for name, due in (("a", 60), ("a", 60), ("b", 60), ("a", 0))]
    assert claims == [True, False, True, False]


def _rows(file):
    tables = "runs", "steps", "logs", "schedules"
    with closing(sqlite3.connect(file)) as connection:
        return {table: connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables}


def test_a_history_of_format_1_opens_whole_and_resumes(flow):
    file = database.file_of(flow.path)
    file.parent.mkdir()
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript(Path(__file__).with_name("history_format_1.sql").read_text())
    before = _rows(file)
    last, second, first, job = flow.history.runs()
    after = _rows(file)
    assert {**after, "runs": [row[:-2] for row in after["runs"]]} == before and all(before.values())
    assert (job.rows_written, job.stamp.placeholders()["time"]) == (2, "2027-01-03T01:47:38+00:00")
    assert first.stamp == second.stamp == last.stamp and last.stamp.id == "2"

    flow.write("""
        first: {bash: echo first >>trace}
        load: {bash: echo $item >>trace, for_each: {items: [a, b]}, depends_on: first}
        publish: {bash: 'echo $day {{ run:id }} {{ run:time }} >>trace', depends_on: load}
    """)
    flow.put("workflows/nightly.yaml", flow.read("workflow.yaml"))
    assert flow.command("workflow", "run", "nightly", "--resume").returncode == 0
    assert flow.read("trace") == "b\nmonday 2 2027-01-03T01:47:39+00:00\n"
