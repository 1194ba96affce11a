"""Steps of type `project`."""

import threading

import pytest

from brewery.errors import BreweryError
from brewery.workflow.unattended import alone_in


@pytest.fixture
def malt(flow, project_at):
    """A project with the workflows a, b and c, for `flow` to call."""
    (flow.path / ".hydra").mkdir()
    return project_at(flow.path / "malt")


def call(flow, keys="", then=""):
    flow.put(
        "workflow.yaml", f"workflow: {{name: flow, steps: [{{name: m, type: project, project: malt, {keys}}}, {then}]}}"
    )
    return flow


def log(message, keys=""):
    return f"{{name: say, type: action, action: log, params: {{message: '{message}'}}, depends_on: m, {keys}}}"


def test_results(flow, malt):
    malt.add_job()
    malt.put("copy/in.csv", "n\n1\n2\n")
    malt.put("parameters.yaml", "parameters: {grain: rye}")
    malt.put_workflow(
        "b", "{load: {job: ../copy}, s: {set_param: {name: lot, value: '{{ param:week }}-{{ env:SITE }}'}}}"
    )
    keys = "params: {week: w12}, variables: {SITE: east}, workflows: [c, b], outputs: [lot, grain]"
    message = " ".join(f"{{{{ project:m.{name} }}}}" for name in ("status", "rows", "param.lot", "param.grain"))
    call(flow, keys, log(message, "when: '{{ project:m.duration }} > 0'")).run()
    assert (flow.log("say"), malt.trace, flow.outcome.run.rows_written) == (["success 2 w12-east rye"], "c", 2)
    assert "c.step: succeeded" in flow.log("m")


def test_a_failure_is_named_and_can_be_tested(flow, malt):
    malt.put("stop_b", "")
    assert call(flow, "on_failure: continue", log("{{ project:m.status }}")).run() == {
        "m": "failed",
        "say": "succeeded",
    }
    assert "workflow 'b' failed: step 'step' failed" in flow.steps["m"].error
    assert flow.log("say") == ["failed"]


def test_a_retry_or_a_resumed_run_repeats_nothing_that_succeeded(flow, malt):
    malt.put("stop_b", "")
    call(flow, "retry: {max: 1}").run()
    (malt.path / "stop_b").unlink()
    assert flow.run(resume=True) == flow.run() == {"m": "succeeded"}
    assert malt.trace == "abb" + "bc" + "abc"


def test_only_the_name_of_the_environment_is_inherited(flow, malt):
    flow.put("environments/prod.yaml", "{host: caller}")
    flow.put(".env", "HYDRA_ENV=prod\nSITE=caller")
    assert call(flow).run() == {"m": "succeeded"}  # A project without environments has no use for the name.
    malt.put("parameters.yaml", "parameters: {host: default}")
    malt.put("environments/prod.yaml", "{host: own}")
    malt.put_workflow("a", "{s: {set_param: {name: seen, value: '{{ param:host }}/{{ env:SITE }}'}}}")
    for keys, seen in (("", "own/"), ("env: none", "default/")):
        call(flow, f"outputs: seen, {keys}").run()
        assert flow.steps["m"].result["param"] == {"seen": seen}


@pytest.mark.parametrize(
    ("keys", "error"),
    [("outputs: lost", "no parameter 'lost'"), ("outputs: password", "holds a secret"), ("timeout: 1ms", "timed out")],
)
def test_failures_of_the_step_itself(flow, malt, keys, error):
    malt.put("parameters.yaml", "parameters: {password: hush-hush}")
    if "timeout" in keys:
        malt.put_workflow("a", "{wait: {delay: {seconds: 600}}}")
    assert call(flow, keys).run() == {"m": "failed"}
    assert error in flow.steps["m"].error


def test_cancel_reaches_the_called_project(flow, malt):
    malt.put_workflow("a", "{wait: {delay: {seconds: 600}}}")
    run = call(flow).begin()
    threading.Thread(target=lambda: (flow.wait_until(malt.history.runs), run.cancel())).start()
    assert run.run().run.state == malt.history.runs()[0].state == "cancelled"


def test_overlap(flow, malt):
    with alone_in(malt.path, waits=False):
        assert call(flow, "overlap: fail").run() == {"m": "failed"}
        call(flow, "overlap: skip").run()
        assert flow.steps["m"].result["status"] == "skipped"
        waiting = threading.Thread(target=call(flow).run)
        waiting.start()
        flow.wait_until(lambda: flow.history.runs(state="running"))
        assert malt.trace == ""
    waiting.join()
    assert malt.trace == "abc"


def test_a_project_may_call_another_workflow_of_its_own_and_be_resumed(malt):
    malt.put(
        "workflows/a.yaml", "workflow: {name: a, steps: [{name: s, type: project, project: ., workflows: [b, c]}]}"
    )
    malt.put("stop_c", "")
    assert malt.run_thread("thread: [{workflows: [a]}]") == (False, "bc")
    (malt.path / "stop_c").unlink()
    assert malt.run_thread("thread: [{workflows: [a]}]", resume=True) == (True, "bcc")


@pytest.mark.parametrize(
    ("keys", "file", "text", "message"),
    [
        ("ref: name", "x", "", "does not support Hydra's `ref: name`"),
        ("workflows: d", "x", "", "there is no workflow 'd'"),
        ("job: x", "x", "", "takes no 'job'"),
        ("params: {key: '${SECRET:key}'}", "../.hydra/secrets", "key=hush", "would pass a secret"),
        ("", "parameters.yaml", "parameters: {week: {required: true}}", "'week' is required"),
        ("", "workflows/a.yaml", "workflow: {name: a, steps: [{name: s, type: project, project: ..}]}", "in a cycle"),
        ("", "workflows/a.yaml", "workflow: {name: a, steps: [{name: s, type: project, project: x}]}", "no project at"),
    ],
)
def test_mistakes_are_found_before_anything_runs(flow, malt, keys, file, text, message):
    malt.put(file, text)
    with pytest.raises(BreweryError, match=message):
        call(flow, keys).load()
