"""A whole workflow's `on_success` and `on_failure` steps."""

import pytest

from brewery.errors import JobErrors

HANDLERS = {
    "on_success": {"cheer": {"bash": "echo cheer {{ step:load.state }} >>trace"}},
    "on_failure": {"alert": {"bash": "echo alert {{ run:failed_step }} >>trace"}},
}


def test_the_handler_that_fits_runs_last_and_once(flow):
    flow.write({"load": {"bash": "[ -e mended ]"}, "later": {"log": {}, "depends_on": "load"}}, **HANDLERS)
    assert flow.run() == {"load": "failed", "later": "blocked", "alert": "succeeded"}
    assert flow.outcome.run.state == "failed"
    flow.run(resume=True)
    flow.put("mended", "")
    assert flow.run(resume=True) == {"load": "succeeded", "later": "succeeded", "cheer": "succeeded"}
    flow.run(resume=True)
    assert flow.read("trace") == "alert load\nalert load\ncheer succeeded\n"


def test_a_failed_handler_fails_the_run_and_hides_no_error(flow):
    handlers = {"on_success": {"cheer": {"bash": "exit 3"}}, "on_failure": {"alert": {"bash": "exit 4"}}}
    assert flow.write({"load": {"log": {}}}, **handlers).run() == {
        "load": "succeeded",
        "cheer": "failed",
        "alert": "failed",
    }
    assert flow.outcome.run.error == "step 'cheer' failed: the program exited with code 3"


def test_a_time_out_is_a_failure_and_a_cancel_is_not(flow):
    flow.write({"load": {"delay": {"seconds": 600}}}, **HANDLERS)
    run = flow.begin()
    run.cancel()
    assert [step.name for step in run.run().steps] == ["load"]
    outcome = flow.begin().run(timeout_s=0.2)
    assert (outcome.run.error, outcome.steps[-1].state) == ("timed out after 0.2 s", "succeeded")
    assert flow.read("trace").startswith("alert")


def test_the_error_stays_text_and_holds_no_secret(flow, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2")
    sqlite = {"type": "sqlite", "connection": {"path": "alerts.db"}}
    flow.put("copy/in.csv", "n\n1\n")
    flow.add_job(steps=[{"calculate": {"columns": {"why": "{{ run:error }} + ''"}}}])
    on_failure = {
        "shell": {"bash": 'printf %s {{ run:error }} >bare; printf %s "{{ run:error }}" >quoted'},
        "store": {"sql": {**sqlite, "statement": "CREATE TABLE alerts AS SELECT {{ run:error }} AS why"}},
        "ask": {"sql": {**sqlite, "statement": "SELECT why FROM alerts"}, "depends_on": "store"},
        "job": {"job": "copy"},
    }
    name = 'a\'; $(touch ran) "b" ${SECRET:key}'
    flow.write({"load": {"python": {"file_path": name}}}, on_failure=on_failure).run()
    error = flow.steps["load"].error
    assert "$(touch ran)" in error and "***" in error and "hunter2" not in error
    assert flow.read("bare") == flow.read("quoted") == flow.steps["ask"].result["value"] == error
    assert error.replace('"', '""') in flow.read("copy/out.csv")
    assert not (flow.path / "ran").exists()


@pytest.mark.parametrize(
    ("handlers", "message"),
    [
        ({"on_success": {"a": {"log": {"message": "{{ run:error }}"}}}}, "only a workflow's `on_failure` steps"),
        ({"on_failure": {"a": {"log": {"message": "{{ run:eror }}"}}}}, "Did you mean 'error'"),
        ({"on_failure": {"load": {"log": {}}}}, "two steps are named 'load'"),
        ({"on_failure": {"a": {"job": "nowhere"}}}, "no job folder"),
    ],
)
def test_handlers_are_checked_before_the_run(flow, handlers, message):
    with pytest.raises(JobErrors, match=message):
        flow.write({"load": {"log": {}}}, **handlers).load()
