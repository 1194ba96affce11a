"""Loops and fallbacks in `thread.yaml`."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from brewery.errors import BreweryError
from brewery.manifest import LoadOptions
from brewery.workflow.stages import load_project
from tests.connectors.stores.sql import Mysql, Postgresql


@pytest.mark.parametrize(
    ("stages", "loops", "trace"),
    [
        ("{workflows: [a, b, c]}", "{from: b, to: b, times: 3, delay: 1ms}", "abbbc"),
        ("{workflows: [a, b, c]}", "{from: c, to: b, times: 2}, {from: a, to: a, times: 2}", "aabcbc"),
        ("{workflows: [a]}, {workflows: [{name: b, active: false}, c]}", "{from: b, to: a, times: 2}", "aac"),
        ("{workflows: [a, b, c]}", "{from: c, to: a, times: 1}", "abc"),
    ],
)
def test_loops(project, stages, loops, trace):
    assert project.run_thread(f"{{thread: [{stages}], loops: [{loops}]}}") == (True, trace)


def test_a_loop_repeats_a_parallel_stage_whole(project):
    _, trace = project.run_thread(
        "{thread: [{mode: parallel, workflows: [a, b]}], loops: [{from: a, to: a, times: 2}]}"
    )
    assert sorted(trace[:2]) == sorted(trace[2:]) == ["a", "b"]


def test_a_resumed_loop_carries_on_in_the_pass_that_failed(project):
    project.put_workflow("b", "{step: {bash: 'echo b >>trace; [ $(grep -c b trace) != 2 ]'}}")
    thread = "{thread: [{workflows: [a, b, c]}], loops: [{from: b, to: a, times: 3}]}"
    assert project.run_thread(thread) == (False, "abab")
    done = project.command("run", "--resume")
    assert "7/7 workflows OK" in done.stderr
    assert project.trace == "abab" + "babc"


def test_all_workflows_of_a_project_have_one_time(project):
    project.run_thread("thread: [{workflows: [a, {name: b, delay_before: 1s}]}]")
    first, second = project.history.runs()
    assert first.stamp.time == second.stamp.time


def test_a_project_is_not_resumed_over_a_later_run_of_its_workflow(project):
    project.put("stop_a", "")
    project.run_thread("thread: [{workflows: [a]}]")
    project.command("workflow", "run", "a")
    with pytest.raises(BreweryError, match=r"run 2 has overtaken run 1.*\n.*a.yaml --resume --run 1"):
        project.run_thread("thread: [{workflows: [a]}]", resume=True)


def with_fallback(keys, before=""):
    return f"thread: [{{workflows: [{before} {{name: a, fallback: {{{keys}}}}}]}}]"


@pytest.mark.parametrize(
    ("keys", "failing", "expected"),
    [
        ("when: 'true'", "", (True, "b")),
        ("when: 'false'", "a", (False, "a")),
        ("when: 'true'", "b", (True, "bc")),
        ("on_failure: true", "", (True, "a")),
        ("on_failure: true", "a", (True, "ab")),
        ("on_failure: true", "abc", (False, "abc")),
        ("when: file_size('absent') > 0", "", (True, "a")),
        ("when: file_size('absent') > 0, on_probe_error: replace", "", (True, "b")),
    ],
)
def test_fallbacks(project, keys, failing, expected):
    for name in failing:
        project.put(f"stop_{name}", "")
    assert project.run_thread(with_fallback(f"use: [b, c], {keys}")) == expected
    assert any("no answer" in note for note in project.notes) == ("absent" in keys)


def test_a_workflow_that_has_loaded_rows_is_finished_and_never_replaced(project):
    project.add_job(mode="append")
    project.put("copy/in.csv", "n\n1\n")
    project.put_workflow("a", "{load: {job: ../copy}, then: {bash: '[ -e mended ]', depends_on: load}}")
    thread = with_fallback("use: b, on_failure: true, when: file_exists('mended')")
    assert project.run_thread(thread) == (False, "")
    assert "has loaded rows already" in project.notes[-1]
    project.put("mended", "")
    assert project.run_thread(thread, resume=True) == (True, "")
    assert project.read("copy/out.csv") == "n\n1\n"


def test_a_workflow_that_was_rolled_back_is_replaced_also_on_resuming(project):
    project.add_job(mode="append")
    project.put("copy/in.csv", "n\n1\n")
    steps = "{load: {job: ../copy}, then: {bash: 'false', undo: none, depends_on: load}}"
    project.put_workflow("a", steps, rollback=True)
    project.put("stop_b", "")
    thread = with_fallback("use: b, on_failure: true")
    assert project.run_thread(thread) == (False, "b")
    (project.path / "stop_b").unlink()
    assert project.run_thread(thread, resume=True) == (True, "bb")
    assert not (project.path / "copy/out.csv").exists()


def test_a_workflow_whose_job_timed_out_is_replaced(project):
    script = {"mode": "row", "inputs": ["n"], "outputs": {"b": "str"}, "code": "while n:\n    pass\nb = n"}
    project.add_job(steps=[{"script": script}])
    project.put("copy/in.csv", "n\n1\n")
    project.put_workflow("a", "{load: {job: ../copy}}")
    thread = "thread: [{workflows: [{name: a, timeout: 1s, fallback: {use: b, on_failure: true}}]}]"
    assert project.run_thread(thread) == (True, "b")


def test_the_command_takes_a_fallback_that_succeeds_for_success(project):
    project.put("stop_a", "")
    project.put("workflows/thread.yaml", with_fallback("use: b, on_failure: true"))
    done = project.command("run", "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "succeeded")
    assert project.command("run", "--use-fallback", "a").returncode == 0
    assert project.trace == "ab" + "b"


@pytest.mark.parametrize(
    "when",
    [
        "file_exists('copy/in.csv') and not file_exists('copy/out.csv')",
        "file_size('copy/in.csv') == 4 and file_size('copy/in.csv') < 0.5KB and 1MB == 1048576",
        "2d < file_age('copy/in.csv') and file_age('workflows/a.yaml') < 24h",
        "secret_defined('kept') and not secret_defined('lost')",
        "source_available('main') and not source_available('broken') and destination_available('result')",
        "previous.status == 'success' and previous.rows == 1",
        "file_exists('{{ param:folder }}/in.csv') and not file_exists('5MB')",
    ],
)
def test_probes(project, when):
    project.add_job()
    project.add_job("first", source="../copy/in.csv")
    project.put(
        "other/sources.yaml", "sources: {broken: {type: sqlite, connection: {path: no.db}, extract: {table: t}}}"
    )
    project.put("copy/in.csv", "n\n1\n")
    os.utime(project.path / "copy/in.csv", (0, 0))
    project.put(".hydra/secrets", "kept=hush")
    project.put("parameters.yaml", "parameters: {folder: copy}")
    project.put_workflow("c", "{load: {job: ../first}}")
    assert project.run_thread(with_fallback(f'use: b, when: "{when}"', "c,")) == (True, "b")


@pytest.mark.parametrize("kind", [Postgresql, Mysql])
def test_probes_of_a_database_server(project, kind):
    store = kind(project.path)
    with store.cleanup:
        project.put("job/sources.yaml", json.dumps({"sources": {"db": store.source()}}))
        when = "source_available('db') and 0 <= db.load('db') < 1000"
        assert project.run_thread(with_fallback(f'use: b, when: "{when}"')) == (True, "b")


@pytest.mark.parametrize(("status", "trace"), [(302, "a"), (503, "b")])
def test_url_ok(project, status, trace):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        when = f"not url_ok('http://127.0.0.1:{server.server_port}/')"
        assert project.run_thread(with_fallback(f'use: b, when: "{when}"')) == (True, trace)


@pytest.mark.parametrize(
    ("thread", "message"),
    [
        (with_fallback("use: d"), "there is no workflow 'd'"),
        (with_fallback("use: b", "b,"), "cannot be a fallback"),
        (with_fallback("use: b, when: file_exist('x')"), "line 1: unknown probe 'file_exist'.*\n.*'file_exists'"),
        (with_fallback("use: b, when: file_exists()"), "takes one quoted argument"),
        (with_fallback("use: b, when: source_available('x')"), "no job has the id 'x'"),
        ("{thread: [{workflows: [a, b]}], loops: [{from: a, to: b, times: 2}]}", "a loop goes back"),
        ("{thread: [{workflows: [a]}], loops: [{from: b, to: a, times: 2}]}", "not in the thread"),
        (
            "{thread: [{workflows: [a, b]}], loops: [{from: b, to: a, times: 2}, {from: b, to: b, times: 2}]}",
            "overlaps",
        ),
    ],
)
def test_mistakes_are_found_before_anything_runs(project, thread, message):
    project.put("workflows/thread.yaml", thread)
    with pytest.raises(BreweryError, match=message):
        load_project(project.path, LoadOptions())
