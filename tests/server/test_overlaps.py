"""Runs of one workflow that get in each other's way: at the same time, or an old one after a new one."""

import os
import subprocess
import sys

WAIT = "echo $who >>trace; until [ -e go ]; do sleep 0.02; done"


def command(project, *flags, history="on"):
    arguments = [sys.executable, "-m", "brewery", "workflow", "run", "a", "--workers", "1", *flags]
    variables = {**os.environ, "BREWERY_HISTORY": history}
    return subprocess.Popen(arguments, cwd=project.root, env=variables, stderr=subprocess.PIPE, text=True)


def refusal(project, *flags, history="on"):
    with command(project, *flags, history=history) as process:
        message = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    return message


def trace(project):
    return (project.root / "trace").read_text().split() if (project.root / "trace").exists() else []


def test_a_command_is_refused_while_the_server_runs_the_workflow(project):
    project.workflow("a", WAIT)
    run = project.serve().start("a", params={"who": "server"})
    assert "run 1 of this workflow, which the server started, has not ended" in refusal(project, "-P", "who=command")
    assert "which the server started" in refusal(project, history="off")
    project.write("go", "")
    assert project.ended(run)["state"] == "succeeded"
    assert (trace(project), len(project.get("runs"))) == (["server"], 1)


def test_the_server_waits_for_a_command_until_that_is_killed(project):
    project.workflow("a", WAIT)
    with command(project, "-P", "who=command") as process:
        try:
            project.until(lambda: trace(project))
            run = project.serve().start("a", params={"who": "server"})
            assert "which another command started" in refusal(project, "-P", "who=command")
            assert (project.get(f"runs/{run}")["state"], trace(project)) == ("queued", ["command"])
        finally:
            process.kill()
            project.write("go", "")
    assert project.ended(run)["state"] == "succeeded"
    assert "was killed" in project.get("runs/1")["error"]


def test_a_command_without_a_history_takes_its_turn_too(project):
    project.workflow("a", WAIT)
    with command(project, "-P", "who=command", history="off") as process:
        try:
            project.until(lambda: trace(project))
            for history in ("off", "on"):
                assert "which another command started" in refusal(project, "-P", "who=command", history=history)
            run = project.serve().start("a", params={"who": "server"})
            assert "has not ended" in refusal(project, "-P", "who=other")
            assert (project.get(f"runs/{run}")["state"], trace(project)) == ("queued", ["command"])
        finally:
            project.write("go", "")
        assert process.wait(120) == 0
    assert project.ended(run)["state"] == "succeeded"


def test_resuming_an_overtaken_run_needs_the_later_run_named(project):
    project.workflow("a", "[ -e mended ]")
    project.ended(project.serve().start("a"))
    assert project.get("runs/1")["overtaken_by"] is None
    project.write("mended", "")
    project.ended(project.start("a"))
    assert project.get("runs/1")["overtaken_by"] == 2
    for body in ({}, {"overtaken_by": 1}):
        refused = project.http.post("/api/runs/1/resume", json=body)
        assert refused.status_code == 409 and '{"overtaken_by": 2}' in refused.json()["detail"]
    resumed = project.ended(project.http.post("/api/runs/1/resume", json={"overtaken_by": 2}).json()["id"])
    assert (resumed["state"], resumed["run_time"]) == ("succeeded", project.get("runs/1")["run_time"])
