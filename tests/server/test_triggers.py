"""`triggers.yaml`, and workflows' file triggers, with the time given by the test."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from brewery.coordinator.run.report import Settings
from brewery.errors import BreweryError
from brewery.manifest import LoadOptions
from brewery.server.launcher import Launcher
from brewery.server.schedule import Scheduler
from brewery.server.workspace import Workspace
from brewery.workflow.history.reader import History
from brewery.workflow.triggers import read_triggers
from brewery.workflow.unattended import folder_lock

HOLD = "while [ -e hold ]; do sleep 0.02; done"


class Server:
    """A scheduler whose clock moves only when the test says so."""

    def __init__(self, project, launcher):
        self._project = project
        self._scheduler = Scheduler(Workspace(project.root), launcher, project.now)
        self._scheduler.tick(project.now)
        self.after(0)

    def after(self, *seconds):
        for each in seconds:
            self._project.now += each
            self._scheduler.watches.poll(self._project.now)
        return self

    def trace(self):
        """The lines that the runs have left, once none is under way."""

        def is_idle():
            with folder_lock(self._project.root) as is_free:
                return is_free and not History(self._project.root).runs(state="running")

        self._project.until(is_idle)
        file = self._project.root / "trace"
        return file.read_text().replace(f"{self._project.root}/", "").splitlines() if file.exists() else []


@pytest.fixture
def start(project, cluster):
    with ExitStack() as cleanup:
        yield lambda: Server(
            project, cleanup.enter_context(closing(Launcher(Workspace(project.root), cluster, Settings())))
        )


def declare(project, keys, command="echo ran >>trace"):
    project.write("triggers.yaml", f"triggers: [{{name: t, {keys}}}]")
    project.workflow("main", command)


@pytest.fixture(params=["own", "project"])
def inbox(request, project):
    """The same watch, as a workflow's own trigger or in triggers.yaml."""
    command = f"echo {{{{ param:trigger.files }}}} >>trace; {HOLD}"
    if request.param == "own":
        project.workflow("main", command, trigger={"type": "file", "path": "../in/*.csv", "max_files": 10})
    else:
        declare(project, "type: file, path: in/*.csv", command)


def test_a_file_starts_one_run_once_it_has_stopped_growing(project, inbox, start):
    server = start()
    for size in (1, 2, 3):
        project.write("in/$(touch x) 007.csv", "n" * size)
        assert server.after(5).trace() == []
    assert server.after(5).trace() == server.after(5, 5).trace() == ["in/$(touch x) 007.csv"]
    assert not (project.root / "x").exists()


def test_no_file_is_missed_while_a_run_is_busy_or_the_server_is_down(project, inbox, start):
    server = start()
    project.write("hold", "")
    for name in "abc":
        project.write(f"in/{name}.csv", "")
        server.after(5, 5)
    (project.root / "hold").unlink()
    assert server.trace() == ["in/a.csv"]
    assert server.after(5).trace() == ["in/a.csv", "in/b.csv,in/c.csv"]
    project.write("in/d.csv", "")
    assert start().after(5).trace()[2:] == server.after(5, 5).trace()[2:] == ["in/d.csv"]


def test_no_file_is_missed_while_the_workflow_is_broken(project, inbox, start):
    server, text = start(), (project.root / "workflows/main.yaml").read_text()
    project.write("workflows/main.yaml", text.replace("bash", "bush"))
    project.write("in/a.csv", "")
    assert server.after(5, 5).trace() == []
    project.write("workflows/main.yaml", text)
    assert server.after(60).trace() == ["in/a.csv"]


@pytest.mark.parametrize("existing", [None, True, False])
@pytest.mark.parametrize("is_own", [True, False])
def test_files_that_are_there_before_the_first_look(project, start, caplog, is_own, existing):
    command, keys = "echo {{ param:trigger.file }} >>trace", {} if existing is None else {"existing": existing}
    if is_own:
        project.workflow("main", command, trigger={"type": "file", "path": "../in/*", **keys})
    else:
        declare(project, f"type: file, path: in/*, {str(keys)[1:-1]}", command)
    project.write("in/old", "")
    is_loaded = is_own if existing is None else existing
    assert start().after(5, 5).trace() == start().after(5, 5).trace() == ["in/old"] * is_loaded
    assert caplog.text.count("start no run") == (not is_loaded)


def test_an_edited_pattern_repeats_no_file(project, start):
    project.write("in/a.csv", "")
    project.write("in/b.txt", "")
    for pattern in ("*.csv", "*.txt", "*"):
        trigger = {"type": "file", "path": f"../in/{pattern}"}
        project.workflow("main", "echo {{ param:trigger.file }} >>trace", trigger=trigger)
        trace = start().after(5).trace()
    assert trace == ["in/a.csv", "in/b.txt"]


def test_by_default_each_file_has_a_run_of_its_own(project, start):
    project.workflow("main", "echo {{ param:trigger.file }} >>trace", trigger={"type": "file", "path": "../in/*"})
    server = start()
    project.write("in/a", "")
    project.write("in/b", "")
    assert server.after(5, 5).trace() == ["in/a"]
    assert server.after(1).trace() == ["in/a", "in/b"]


@pytest.mark.parametrize(("events", "files"), [("added", ["in/new"]), ("modified", ["in/old"])])
def test_events(project, start, events, files):
    declare(project, f"type: file, path: in/*, events: [{events}]", "echo {{ param:trigger.files }} >>trace")
    project.write("in/old", "")
    server = start()
    project.write("in/old", "more")
    project.write("in/new", "")
    assert server.after(5, 5).trace() == files


def test_a_job_loads_each_file_of_a_run(project, start):
    step = project.job("") | {"for_each": {"items": "{{ param:trigger.paths }}"}}
    project.write("job/sources.yaml", "sources: {a: {type: csv, extract: {table: '{{ param:item }}'}}}")
    project.write("job/destinations.yaml", "destinations: {b: {type: csv, load: {table: ../trace, mode: append}}}")
    declare(project, "type: file, path: in/*", step)
    assert Workspace(project.root).describe("main").problem is None
    server = start()
    project.write("in/a,[1].csv", "n\n1\n")
    project.write("in/b.csv", "n\n2\n")
    assert server.after(5, 5).trace() == ["n", "1", "2"]


def job_for_each_file(project, output):
    step = project.job("")
    project.write("job/sources.yaml", "sources: {a: {type: csv, extract: {table: '{{ param:trigger.file }}'}}}")
    project.write("job/destinations.yaml", {"destinations": {"b": {"type": "csv", "load": {"table": output}}}})
    project.write("in/K\udcf6ln.csv", "n\n1\n")  # The name is in Latin-1.
    project.write("in/b.csv", "n\n2\n")
    return step


def test_a_job_loads_a_file_whose_name_is_not_utf8(project, start):
    project.workflow("main", job_for_each_file(project, "../trace"), trigger={"type": "file", "path": "../in/*.csv"})
    server = start()
    assert server.after(5).trace() == ["n", "1"]
    assert server.after(5).trace() == ["n", "1", "2"]


@pytest.mark.parametrize("is_own", [True, False])
def test_a_file_that_cannot_start_a_run_holds_up_no_other(project, start, caplog, is_own):
    step = job_for_each_file(project, "{{ param:trigger.file }}.out")
    if is_own:
        project.workflow("main", step, trigger={"type": "file", "path": "../in/*.csv"})
    else:
        declare(project, "type: file, path: in/*.csv, existing: true", step)
    server = start()
    server.after(5, 5, 60).trace()
    assert [file.read_text() for file in project.root.glob("in/*.out")] == ["n\n2\n"]
    assert caplog.text.count("ln.csv' could not start a run") == 1
    assert "table must be valid UTF-8" in caplog.text
    server.after(3600)
    assert caplog.text.count("ln.csv' could not start a run") == 2


def test_a_marker_is_deleted_before_the_run(project, start):
    declare(project, "type: marker, path: READY", "[ ! -e READY ] && echo ran >>trace")
    project.write("READY", "")
    server = start()
    assert server.trace() == server.after(5).trace() == ["ran"]
    project.write("READY", "")
    assert server.after(5).trace() == ["ran", "ran"]


@pytest.mark.parametrize("keys", ["type: cron, cron: 0 * * JAN TUE", "type: interval, every: 1h"])
def test_a_time_fires_once_among_all_servers(project, start, keys):
    declare(project, f"{keys}, params: {{lot: 7}}", "echo {{ param:lot }} {{ run:time }} >>trace")
    first, second = start(), start()
    assert first.after(1700).trace() == []
    assert first.after(100).trace() == second.after(0).trace() == ["7 2030-01-01T01:00:00+00:00"]
    assert History(project.root).runs()[0].trigger == "trigger t"


@pytest.mark.parametrize(("keys", "runs"), [("overlap: skip", 1), ("overlap: wait", 2), ("enabled: false", 0)])
def test_times_that_come_while_the_project_runs(project, start, keys, runs):
    declare(project, f"type: interval, every: 1h, {keys}", f"{HOLD}; echo ran >>trace")
    project.write("hold", "")
    server = start().after(3600, 3600, 3600)
    (project.root / "hold").unlink()
    project.until(lambda: len(server.trace()) >= runs)
    assert server.trace() == ["ran"] * runs


def test_a_run_that_times_out_is_retried(project, start, caplog):
    declare(project, "type: marker, path: READY, timeout: 100ms, retry: {max: 1}", "sleep 600")
    project.write("READY", "")
    caplog.set_level("INFO", "brewery.server")
    start()
    project.until(lambda: "timed out after 0.1 s" in caplog.text)
    assert "Attempt 1 failed" in caplog.text


def test_a_webhook_needs_its_token(project):
    declare(project, "type: webhook, token: '${SECRET:trigger.t.token}'")
    project.serve()

    def call(token, name="t"):
        url = f"/api/projects/any/triggers/{name}/webhook"
        return project.stranger.post(url, headers={"X-Hydra-Token": token}).status_code

    assert call("") == 401
    project.write(".hydra/secrets", "trigger.t.token=open-sesame")
    assert [call("wrong"), call("open-sesame", "other"), call("open-sesame")] == [401, 401, 202]
    project.until((project.root / "trace").exists)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("type: source_change", "does not support Hydra's trigger type 'source_change'"),
        ("type: after_project, on: any", "does not support Hydra's trigger type 'after_project'"),
        ("type: crom", "Did you mean 'cron'"),
        ("type: cron, cron: daily", "five fields"),
        ("type: file", "path"),
        ("type: webhook, token: plain", "must be a secret"),
        ("type: interval, every: 1}, {name: t, type: interval, every: 2", "two triggers are named 't'"),
    ],
)
def test_mistakes(project, keys, message):
    declare(project, keys)
    with pytest.raises(BreweryError, match=message):
        read_triggers(project.root, LoadOptions())


def command(*arguments):
    return [sys.executable, "-m", "brewery", *arguments]


def test_the_trigger_commands(project):
    declare(project, "type: cron, cron: 0 2 * * *, retry: {max: 1}", "echo ran >>trace; [ $(wc -l <trace) = 2 ]")
    project.workflow("first", "echo first >>once")

    def output(*words):
        done = subprocess.run(command("trigger", *words), cwd=project.root, capture_output=True, text=True, check=True)
        return done.stdout + done.stderr

    assert "1 trigger(s) valid" in output("validate")
    assert output("list") == "cron      t  cron: 0 2 * * *  timezone: UTC\n"
    assert "Attempt 1 failed" in output("fire", "t")
    assert (project.root / "once").read_text() == "first\n"


def test_watch(project):
    declare(project, "type: marker, path: READY", "touch trace; sleep 600")
    project.write("READY", "")
    with subprocess.Popen(command("watch", str(project.root))) as process:
        try:
            project.until((project.root / "trace").exists)
        finally:
            process.send_signal(signal.SIGTERM)
    assert [run.state for run in History(project.root).runs()] == ["cancelled"]


def test_a_misspelt_parameter_shows_as_a_problem_and_starts_nothing(project, start):
    project.write("parameters.yaml", "parameters: {day: monday}")
    declare(project, "type: interval, every: 1h, params: {dya: tuesday}")
    assert start().after(3600).trace() == []
    assert "Did you mean 'day'" in project.serve().get("triggers")[0]["problem"]
    declare(project, "type: interval, every: 1h, params: {day: tuesday}")
    (shown,) = project.get("triggers")
    assert (shown["problem"], shown["next_run_at"]) == (None, project.now // 3600 * 3600 + 3600)


def test_a_file_that_is_only_touched_starts_no_run(project, inbox, start):
    server, file = start(), project.root / "in/a.csv"
    project.write("in/a.csv", "id\n1\n")
    assert server.after(5, 5).trace() == ["in/a.csv"]
    os.utime(file, (1, 1))
    assert start().after(5, 5).trace() == ["in/a.csv"]
    project.write("in/a.csv", "id\n2\n")
    assert server.after(5, 5).trace() == ["in/a.csv"] * 2


@pytest.mark.parametrize(("keys", "content"), [("type: file", ""), ("type: marker, consume: false", "ok")])
def test_a_signal_that_is_touched_starts_a_run(project, start, keys, content):
    declare(project, f"{keys}, path: READY")
    server = start()
    project.write("READY", content)
    assert server.after(5, 5).trace() == ["ran"]
    os.utime(project.root / "READY", (1, 1))
    assert server.after(5, 5).trace() == ["ran"] * 2


def test_a_list_of_arrivals_without_digests_opens(project, inbox, start):
    server = start()
    project.write("in/a.csv", "id\n1\n")
    server.after(5, 5).trace()
    (stored,), status = project.root.glob(".brewery/arrivals/*.json"), (project.root / "in/a.csv").stat()
    stored.write_text(json.dumps({"version": 1, "files": {"in/a.csv": [status.st_size, status.st_mtime_ns]}}))
    server.after(5, 5)
    os.utime(project.root / "in/a.csv", (1, 1))
    assert server.after(5, 5).trace() == ["in/a.csv"]


def test_a_server_that_is_stopping_leaves_the_marker(project, cluster):
    declare(project, "type: marker, path: READY")
    server = Server(project, launcher := Launcher(Workspace(project.root), cluster, Settings()))
    launcher.close()
    project.write("READY", "")
    assert (server.after(5).trace(), (project.root / "READY").exists()) == ([], True)
