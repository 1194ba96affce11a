"""Rollback of files and actions, and what it refuses."""

import json
import signal

import polars as pl
import pytest
import yaml

from brewery.errors import JobErrors

FAIL = {"bash": "test -e mended", "undo": "none"}


def then_fail(flow, steps, **keys):
    """Each step waits for the one before, and the last fails until there is a file `mended`."""
    steps = {**steps, "check": FAIL}
    chain = zip(steps.items(), [[], *([name] for name in steps)], strict=False)
    return flow.write({name: step | {"depends_on": before} for (name, step), before in chain}, rollback=True, **keys)


def bash(command):
    return {"action": "bash", "params": {"command": command}}


def left_over(flow):
    return sorted(path.suffix for path in flow.path.glob(".*/undo/*") if path.suffix in (".json", ".backup"))


@pytest.fixture
def shop(flow):
    flow.add_job()
    flow.put("copy/in.csv", "n\n2\n")
    flow.put("copy/out.csv", "n\n1\n")
    return flow


@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize("old", [None, "", "n\r\n1"])
def test_a_file_gets_its_bytes_back(shop, mode, old):
    shop.add_job(output="new.csv", mode=mode)
    file = shop.path / "copy/new.csv"
    if old is not None:
        file.write_bytes(old.encode())
    assert then_fail(shop, {"one": {"job": "copy"}, "two": {"job": "copy"}}).run()["check"] == "failed"
    assert (file.read_bytes().decode() if file.exists() else None) == old
    assert (left_over(shop), shop.outcome.has_published) == ([], False)


def test_a_resumed_run_does_the_undone_steps_again(shop):
    manifest = yaml.safe_load(shop.read("copy/pipeline.yaml"))
    manifest["destinations"]["result"] = {"type": "parquet", "load": {"table": "out.parquet"}}
    shop.put("copy/pipeline.yaml", yaml.safe_dump(manifest))
    pl.DataFrame({"n": ["1"]}).write_parquet(file := shop.path / "copy/out.parquet")
    old = file.read_bytes()
    then_fail(shop, {"load": {"job": "copy"}}).run()
    assert file.read_bytes() == old
    shop.put("mended", "")
    assert shop.run(resume=True) == {"load": "succeeded", "check": "succeeded"}
    assert (pl.read_parquet(file)["n"].to_list(), left_over(shop)) == (["1", "2"], [])


def test_actions_are_undone_newest_first_and_before_the_handlers(flow):
    steps = {
        "make": {"bash": "echo keg", "undo": bash("echo {{ step:make.output }} >> undone")},
        "each": {"bash": "true", "for_each": {"items": [1, 2]}, "undo": bash("echo {{ param:item }} >> undone")},
        "fails": {"bash": "false", "on_failure": "continue", "undo": bash("echo never >> undone")},
    }
    flow.put("mended", "")
    alert = {"name": "alert", "type": "action", **bash("echo alert >> undone")}
    then_fail(flow, steps)
    workflow = yaml.safe_load(flow.read("workflow.yaml"))
    workflow["workflow"]["on_failure"] = [alert]
    flow.put("workflow.yaml", yaml.safe_dump(workflow))
    flow.run()
    assert flow.read("undone").split() == ["2", "1", "keg", "alert"]


def test_a_failed_undo_blocks_the_workflow_until_it_is_finished(shop):
    shop.put(".hydra/secrets", "token=hunter22\n")
    undo = bash("test -e ready && echo ${SECRET:token} {{ step:tell.output }} {{ param:day }} > undone")
    then_fail(shop, {"load": {"job": "copy"}, "tell": {"bash": "echo told", "undo": undo}})
    assert "brewery workflow undo workflow.yaml" in shop.command("workflow", "run", "-P", "day=07").stderr
    journal = shop.read(".hydra/undo/workflow.json")
    assert [step["title"] for step in json.loads(journal)["steps"]] == ["load", "tell"]
    assert "hunter22" not in journal
    assert (shop.run(day="08"), shop.read("copy/out.csv")) == ({}, "n\n2\n")
    assert "has not been rolled back" in shop.outcome.run.error

    assert shop.command("workflow", "undo").returncode == 1
    shop.put("ready", "")
    assert shop.command("workflow", "undo").returncode == 0
    assert (shop.read("undone"), shop.read("copy/out.csv"), left_over(shop)) == ("hunter22 told 07\n", "n\n1\n", [])


def test_a_file_that_was_changed_since_is_left_alone(shop):
    then_fail(shop, {"load": {"job": "copy"}, "edit": {"bash": "echo 3 >> copy/out.csv", "undo": "none"}}).run()
    assert "has been changed since the load" in shop.outcome.run.error
    assert (shop.read("copy/out.csv"), left_over(shop)) == ("n\n2\n3\n", [".backup", ".json"])
    assert shop.command("workflow", "undo", "--skip").returncode == 0
    assert (shop.read("copy/out.csv"), left_over(shop)) == ("n\n2\n3\n", [])


def test_a_killed_run_is_undone_later(shop):
    wait = {"bash": "touch started; while test ! -e over; do sleep 0.1; done", "undo": "none"}
    then_fail(shop, {"load": {"job": "copy"}, "wait": wait})
    with shop.start("workflow", "run") as process:
        try:
            shop.wait_until((shop.path / "started").exists)
            assert shop.command("workflow", "undo").returncode == 1
            process.send_signal(signal.SIGKILL)
            process.wait()
        finally:
            shop.put("over", "")
    assert shop.read("copy/out.csv") == "n\n2\n"
    shop.wait_until(lambda: shop.command("workflow", "undo").returncode == 0)
    assert (shop.read("copy/out.csv"), left_over(shop)) == ("n\n1\n", [])


def test_a_time_out_rolls_back(flow):
    steps = {"make": {"bash": "true", "undo": bash("touch undone")}, "wait": {"delay": {"seconds": 600}}}
    run = then_fail(flow, steps).begin()
    assert "timed out" in run.run(timeout_s=3).run.error
    made = next(step for step in flow.history.steps(run.id) if step.name == "make")
    assert (flow.path / "undone").exists() == (made.state == "succeeded")


SQLITE = {"type": "sqlite", "connection": {"path": "a.db"}}


@pytest.mark.parametrize(
    ("changes", "refused"),
    [
        ({"result": SQLITE | {"load": {"table": "{{ param:item }}"}}}, "an append to a table without `load.key`"),
        ({"result": SQLITE | {"load": {"table": "t", "mode": "scd2", "key": "n"}}}, "a load in mode scd2"),
        ({"result": SQLITE | {"load": {"table": "t", "key": "n", "evolve": True}}}, "a load with `evolve`"),
        ({"result": {"type": "delta", "load": {"table": "t"}}}, "a load into a destination of type 'delta'"),
        ({"result": {"type": "csv", "load": {"table": "s3://b/t.csv"}}}, "a load into a bucket"),
        ({"result": {"type": "csv", "load": {"table": "-"}}}, "a load into standard output"),
        ({"result": {"type": "csv", "load": {"table": "t", "partition_by": "n"}}}, "a load with `partition_by`"),
        ({"main": {"type": "csv", "extract": {"table": "*.csv", "incremental": "files"}}}, "an incremental load"),
        ({"rejects": {"table": "bad.csv"}}, "`rejects`"),
        ({"steps": [{"pour": {"to": {"type": "csv", "load": {"table": "side.csv"}}}}]}, "a `pour` step"),
    ],
)
def test_a_load_that_cannot_be_undone_is_refused_before_the_start(shop, changes, refused):
    manifest = yaml.safe_load(shop.read("copy/pipeline.yaml"))
    section = {"result": "destinations", "main": "sources", "rejects": "pipeline"}.get(*changes)
    (manifest[section] if section else manifest).update(changes)
    shop.put("copy/pipeline.yaml", yaml.safe_dump(manifest))
    with pytest.raises(JobErrors, match=f"pipeline.yaml, line .*: rollback cannot undo {refused}"):
        shop.write({"load": {"job": "copy", "for_each": {"items": ["a"]}}}, rollback=True).load()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"bash": "true"}, "the bash step 'a' needs the key 'undo'"),
        ({"job": "copy", "undo": "none"}, "takes no 'undo'"),
        ({"bash": "true", "undo": "rm x"}, "undo must be `none`"),
        ({"bash": "true", "undo": {"action": "bsh"}}, "unknown action 'bsh'"),
        ({"bash": "true", "undo": {"action": "bash", "params": {"comand": "true"}}}, "comand"),
    ],
)
def test_mistakes_in_undo(shop, step, message):
    with pytest.raises(JobErrors, match=message):
        shop.write({"a": step}, rollback=True).load()
