import json
import os

import pytest
import yaml


def thread(project, *stages, **keys):
    project.put("workflows/thread.yaml", yaml.safe_dump({"thread": list(stages), **keys}))


def test_a_new_project_runs_as_made(flow):
    assert flow.command("init", "shop").returncode == 0
    assert "Kept 2 of 3 beers." in flow.command("run", "shop").stderr
    assert flow.read("shop/out/beers.csv") == "name,abv,litres\nPale Ale,5.2,120\nStout,7.5,80\n"
    assert flow.command("list").stdout == "job       shop/jobs/job1\n"
    assert "workflow  shop/workflows/workflow1.yaml" in flow.command("list", "shop").stdout
    assert "exists already" in flow.command("init", "shop").stderr


@pytest.mark.parametrize("template", ["api", "postgres", "mysql", "mongodb"])
def test_templates_are_valid(flow, template):
    flow.command("init", "-q", "-t", template)
    done = flow.command("workflow", "validate", "workflow1")
    assert done.returncode == 0, done.stderr


def test_a_jobs_folder_gets_only_the_settings(flow):
    flow.add_job()
    flow.put("copy/in.csv", "n\n1\n")
    for _ in range(2):
        assert flow.command("init", "copy").returncode == 0
    assert sorted(path.name for path in (flow.path / "copy").iterdir()) == [".hydra", "in.csv", "pipeline.yaml"]
    assert flow.command("run", "copy").returncode == 0


def test_the_first_failure_stops_a_project_and_resume_carries_on(project):
    assert project.command("run").returncode == 0
    project.put("stop_b", "")
    assert project.command("run").returncode == 1
    (project.path / "stop_b").unlink()
    assert project.command("run", "--resume").returncode == 0
    assert project.command("run", "-w", "c").returncode == 0
    assert "".join(project.read("trace").split()) == "abc" + "ab" + "bc" + "c"


def test_a_workflow_named_workflow_keeps_its_place_and_hides_no_other(project):
    project.write("{step: {bash: echo w >>trace}}").put("workflows/workflow.yaml", project.read("workflow.yaml"))
    assert "has the same name" in project.command("workflow", "run").stderr
    project.file.unlink()
    project.command("run")
    assert project.read("trace").split() == ["a", "b", "c", "w"]


def test_a_trigger_that_cannot_be_served_stops_the_server_but_no_run(project):
    project.put("triggers.yaml", "triggers: [{name: changed, type: source_change}]")
    assert "does not support Hydra's trigger type 'source_change'" in project.command("serve", "--port", 0).stderr
    assert project.command("run", "--dry-run").returncode == 0


def test_stages(project):
    project.put(
        "workflows/b.yaml", project.read("workflows/b.yaml").replace("echo", "until grep -q a trace; do :; done; echo")
    )
    stages = [{"workflows": [{"name": "c"}], "delay_after": "10ms"}, {"mode": "parallel", "workflows": ["b", "a"]}]
    thread(project, *stages, {"workflows": [{"name": "gone", "active": False}]})
    done = project.command("run", "--json")
    assert [each["status"] for each in json.loads(done.stdout)["workflows"]] == ["succeeded"] * 3
    assert project.read("trace").split() == ["c", "a", "b"]


def test_a_workflow_can_time_out(project):
    project.write("{wait: {delay: {seconds: 600}}}")
    thread(project, {"workflows": [{"name": "workflow", "timeout": "100ms"}, "a"]})
    done = project.command("run")
    assert (done.returncode, "timed out after 0.1 s" in done.stderr) == (1, True)
    assert not (project.path / "trace").exists()


@pytest.mark.parametrize(
    ("entries", "keys", "message"),
    [
        (["a", "d"], {}, "line 4: there is no workflow 'd'"),
        (["a", "a"], {}, "in the thread twice"),
        (["a"], {"loops": [{"from": "a", "to": "a", "times": 0}]}, "times"),
    ],
)
def test_a_wrong_thread_runs_nothing(project, entries, keys, message):
    thread(project, {"workflows": entries}, **keys)
    done = project.command("run")
    assert done.returncode == 1 and message in done.stderr
    assert not (project.path / "trace").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --use-fallback b", "no workflow 'b' with a fallback"),
        ("workflow run aa", "Did you mean 'a'"),
        ("workflow run a --resume", "no run of this workflow"),
        ("run workflows/a.yaml", "brewery workflow run"),
        ("history 5", "there is no run 5"),
    ],
)
def test_wrong_commands(project, arguments, message):
    done = project.command(*arguments.split())
    assert done.returncode == 1 and message in done.stderr


@pytest.mark.parametrize("arguments", ["run", "run copy", "workflow run a"])
def test_a_dry_run_changes_nothing(project, arguments):
    project.add_job()
    project.put("copy/in.csv", "n\n1\n")
    before = sorted(project.path.rglob("*"))
    assert project.command(*arguments.split(), "--dry-run", "--on-finish", "touch hook").returncode == 0
    assert sorted(project.path.rglob("*")) == before


@pytest.mark.parametrize(("data", "code", "hooks"), [("n\n1\n", 0, "yes succeeded"), ("n\n1,2,3\n", 1, "no failed")])
def test_hooks_do_not_change_the_exit_code(job, data, code, hooks):
    flags = ["--on-success", "echo yes >log", "--on-failure", "echo no >log"]
    done = job.write(data).command("run", "--json", *flags, "--on-finish", "echo $BREWERY_STATUS | tee -a log; exit 9")
    assert (done.returncode, (job.path / "log").read_text().split()) == (code, hooks.split())
    assert json.loads(done.stdout)["status"] == hooks.split()[1]


def test_scripts_start_at_the_root_of_their_project(project):
    project.put("elsewhere/keep", "")
    root, project.path = project.path, project.path / "elsewhere"
    assert project.command("workflow", "run", "a").returncode == 0
    assert "trace" in os.listdir(root)
