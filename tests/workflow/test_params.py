"""A parameter that nothing uses is refused."""

import pytest

from brewery import Pot
from brewery.errors import BreweryError, JobError
from brewery.manifest import LoadOptions, load_job
from brewery.workflow.params import check_params

DEFAULTED = "parameters: {day: {default: monday}}"


@pytest.mark.parametrize("command", [("workflow", "run"), ("workflow", "validate"), ("run",)])
def test_a_misspelt_parameter_runs_nothing(flow, command):
    flow.put(".hydra/secrets", "")
    flow.put("parameters.yaml", DEFAULTED)
    refused = flow.write({"a": {"bash": "touch ran {{ param:day }}"}}).command(*command, "-P", "dya=tuesday")
    assert refused.returncode == 1 and "Did you mean 'day'" in refused.stderr
    assert not (flow.path / "ran").exists() and not flow.history.runs()


@pytest.mark.parametrize(
    "step",
    [
        {"log": {"message": "{{ param:lot.name }}"}},
        {"log": {}, "when": "{{ param:lot }} == 1"},
        {"bash": "echo ${lot:-a}"},
        {"python": {"file_path": "script.py"}},
        {"job": "copy"},
        {"job": "copy", "enabled": False},
    ],
)
def test_a_parameter_is_known_wherever_it_is_used(flow, step):
    flow.put("parameters.yaml", DEFAULTED)
    flow.put("script.py", "import os; print(os.environ.get('lot'))")
    flow.add_job(source="{{ param:lot.name }}.csv")
    workflow = flow.write({"a": step}).load(lot={"name": "a"})
    check_params([workflow], ["lot", "day"])
    with pytest.raises(JobError, match="'lto'"):
        check_params([workflow], ["lto"])


def test_a_program_may_get_any_parameter_while_no_default_is_in_use(flow):
    check_params([flow.write({"a": {"bash": "./load.sh"}}).load()], ["day"])


def test_a_default_that_only_a_script_has_counts_too(flow):
    with pytest.raises(JobError, match="Did you mean 'day'"):
        check_params([flow.write({"a": {"bash": "echo ${day:-monday}"}}).load()], ["dya"])


@pytest.mark.parametrize(
    "job",
    [
        {"output": "{{ param:day }}.csv"},
        {"steps": [{"script": {"mode": "row", "inputs": ["a"], "outputs": {"b": "str"}, "code": "b = params['day']"}}]},
    ],
)
def test_a_job_that_runs_alone(flow, job):
    flow.put("parameters.yaml", "parameters: {day: monday, of_another_job: 1}")
    flow.add_job(**job)
    for params in ({"day": 1, "undeclared": 1}, {"of_another_job": 2}):
        assert load_job(flow.path / "copy", LoadOptions(params)).params.items() >= params.items()
    for name in ("dya", "when"):
        with pytest.raises(BreweryError, match=f"(?s)parameter named '{name}'.*'day'"):
            Pot.from_job(flow.path / "copy", params={name: 1})


@pytest.mark.parametrize("command", [("run", "copy"), ("validate", "copy"), ("serve", "--port", 0), ("watch",)])
def test_other_commands_refuse_it_too(flow, command):
    flow.put("parameters.yaml", DEFAULTED)
    flow.add_job(output="{{ param:day }}.csv")
    flow.write({"a": {"job": "copy"}})
    with flow.start(*command, "-P", "dya=tuesday") as process:
        try:
            assert "Did you mean 'day'" in process.communicate(timeout=120)[1] and process.returncode == 1
        finally:
            process.kill()


def test_the_params_of_a_called_project(project, project_at):
    project_at(project.path / "malt").put("parameters.yaml", DEFAULTED)
    project.write({"call": {"type": "project", "params": {"dya": "tuesday"}}})
    project.put("workflow.yaml", project.read("workflow.yaml").replace("type:", "project: malt\n    type:"))
    with pytest.raises(BreweryError, match=r"(?s)workflow.yaml, line.*Did you mean 'day'"):
        project.load()
