"""What a resumed run takes over, and when resuming needs a confirmation."""

import sqlite3
from contextlib import closing

import pytest
import yaml


def traced(flow):
    """The words that steps have left since the last call."""
    words = flow.read("trace").split()
    flow.put("trace", "")
    return words


def test_whatever_depends_on_a_step_that_runs_again_runs_again(flow):
    flow.write("""
        aside: {bash: echo aside >>aside}
        load: {bash: '[ -e mended ]', on_failure: continue}
        unused: {bash: 'false', enabled: false, depends_on: [load, aside]}
        publish: {bash: echo publish >>trace, depends_on: unused}
        each: {bash: echo $item >>trace, for_each: {items: [a, b]}, depends_on: publish}
    """).run()
    assert traced(flow) == ["publish", "a", "b"]
    flow.put("mended", "")
    flow.run(resume=True)
    assert (flow.outcome.run.state, traced(flow)) == ("succeeded", ["publish", "a", "b"])
    assert flow.read("aside") == "aside\n"


def test_so_it_does_within_one_item_of_a_group(flow):
    flow.put("b", "")
    flow.write("""
        each:
          for_each: {items: [a, b]}
          on_failure: continue
          steps:
            load: {bash: '[ -e $item ]', on_failure: continue}
            publish: {bash: echo $item >>trace, depends_on: load}
    """).run()
    assert traced(flow) == ["a", "b"]
    flow.put("a", "")
    assert flow.run(resume=True) == {"each": "succeeded"}
    assert traced(flow) == ["a"]


def test_a_stale_step_stays_stale_when_the_resumed_run_is_cut_short(flow):
    flow.write("""
        load: {bash: '[ -e mended ]', on_failure: continue}
        gate: {bash: '[ ! -e closed ]', depends_on: load}
        publish: {bash: echo publish >>trace, depends_on: gate}
    """).run()
    flow.put("mended", "")
    flow.put("closed", "")
    assert flow.run(resume=True) == {"load": "succeeded", "gate": "failed", "publish": "blocked"}
    (flow.path / "closed").unlink()
    flow.run(resume=True)
    assert traced(flow) == ["publish", "publish"]


@pytest.mark.parametrize("in_group", [False, True])
@pytest.mark.parametrize(
    ("load", "rows"), [({"mode": "upsert", "key": ["id"]}, [("3",)]), ({"mode": "append"}, [("1",), ("3",), ("2",)])]
)
def test_a_later_upsert_still_wins_and_no_append_is_repeated(flow, load, rows, in_group):
    destination = {"type": "sqlite", "connection": {"path": "../cellar.db"}, "load": {"table": "kegs", **load}}
    job = {"sources": {"a": {"type": "csv", "extract": {"table": "{{ param:item }}.csv"}}}}
    job |= {"destinations": {"b": destination}, "pipeline": {"from": "a", "to": "b"}}
    flow.put("job/pipeline.yaml", yaml.safe_dump(job))
    for day in (1, 3):
        flow.put(f"job/{day}.csv", f"id,day\nx,{day}\n")
    body = {"steps": {"inner": {"job": "job"}}} if in_group else {"job": "job"}
    flow.write({"load": {**body, "for_each": {"items": [1, 2, 3]}, "on_failure": "continue"}}).run()
    flow.put("job/2.csv", "id,day\nx,2\n")
    assert flow.run(resume=True) == {"load": "succeeded"}
    with closing(sqlite3.connect(flow.path / "cellar.db")) as connection:
        assert connection.execute("SELECT day FROM kegs ORDER BY rowid").fetchall() == rows


def test_resuming_an_overtaken_run_needs_the_later_run_named(flow):
    flow.write({"load": {"bash": "[ -e $day ] && echo $day >>trace"}}).run(day="monday")
    flow.put("monday", "")
    flow.put("tuesday", "")
    flow.run(day="tuesday")
    resume = "workflow", "run", "--resume", "--run", 1
    for confirmation in ((), ("--overtaken-by", 3)):
        refused = flow.command(*resume, *confirmation)
        assert refused.returncode == 1 and "run 2 has overtaken run 1" in refused.stderr
    assert flow.command(*resume, "--overtaken-by", 2).returncode == 0
    assert traced(flow) == ["tuesday", "monday"]


@pytest.fixture
def appended(project):
    """A run has failed, and a step that depends on the failed one has appended a row."""

    def run(step):
        project.add_job(mode="append")
        project.put("copy/in.csv", "n\n1\n")
        project.put_workflow("inner", {"load": {"job": "../copy"}})
        project.put("workflows/thread.yaml", "thread: [{workflows: [a]}]")
        steps = {"gate": {"bash": "[ -e mended ]", "on_failure": "continue"}, "load": {**step, "depends_on": "gate"}}
        project.put_workflow("a", steps | {"tell": {"bash": "echo t >>trace", "depends_on": "load"}})
        text = project.read("workflows/a.yaml")
        project.put(
            "workflows/a.yaml", text.replace("type: project", "type: project\n    project: .\n    workflows: inner")
        )
        assert project.command("run").returncode == 1
        project.put("mended", "")
        return project

    return run


@pytest.mark.parametrize(
    ("step", "choice", "rows"),
    [
        ({"job": "../copy"}, "again", "n\n1\n1\n"),
        ({"job": "../copy"}, "keep", "n\n1\n"),
        ({"job": "../copy", "for_each": {"items": [1]}}, "keep", "n\n1\n"),
        ({"type": "project"}, "keep", "n\n1\n"),
    ],
)
def test_rows_are_appended_again_only_on_request(appended, step, choice, rows):
    project = appended(step)
    refused = project.command("run", "--resume")
    assert refused.returncode == 1 and "step 'load' appended rows in run 1" in refused.stderr
    assert project.trace == "t"
    assert project.command("run", "--resume", "--appended", choice).returncode == 0
    assert (project.read("copy/out.csv"), project.trace) == (rows, "tt")


def test_a_job_that_was_killed_while_it_appended_in_place_cannot_be_kept(flow):
    script = {"mode": "row", "inputs": ["n"], "outputs": {"b": "str"}, "code": "while n:\n    pass\nb = n"}
    flow.add_job(mode="append", steps=[{"script": script}])
    flow.put("copy/pipeline.yaml", flow.read("copy/pipeline.yaml").replace("mode: a", "atomic: false\n      mode: a"))
    flow.put("copy/in.csv", "n\n1\n")
    with flow.write({"load": {"job": "copy"}}).start("workflow", "run", "--workers", 1) as run:
        try:
            flow.wait_until(lambda: any(step.state == "running" for step in flow.history.steps(1)))
        finally:
            run.kill()
    flow.put("copy/in.csv", "n\n")
    refused = flow.command("workflow", "run", "--resume", "--appended", "keep")
    assert refused.returncode == 1 and "--appended again" in refused.stderr


def test_a_step_that_appended_nothing_just_runs_again(flow):
    flow.add_job(mode="append")
    flow.put("copy/in.csv", "n\n")
    flow.write("{gate: {bash: '[ -e mended ]', on_failure: continue}, load: {job: copy, depends_on: gate}}").run()
    flow.put("mended", "")
    flow.put("copy/in.csv", "n\n1\n")
    resumed = flow.command("workflow", "run", "--resume")
    assert flow.read("copy/out.csv") == "n\n1\n" and "could not resume" not in resumed.stderr


def test_an_overtaken_project_needs_the_later_run_named(project):
    project.put("stop_b", "")
    assert project.command("run").returncode == 1
    (project.path / "stop_b").unlink()
    assert project.command("workflow", "run", "b").returncode == 0
    assert "--overtaken-by 3" in project.command("run", "--resume").stderr
    assert project.command("run", "--resume", "--overtaken-by", 3).returncode == 0
    assert project.trace == "ab" + "b" + "bc"
