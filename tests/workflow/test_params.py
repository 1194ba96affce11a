"""A parameter that nothing uses is refused."""

import pytest

from brewery.errors import JobError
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
