"""Which parameters a request may give, and what a form is told to ask for."""

import pytest

DECLARED = {"day": {"required": True}, "limit": {"type": "int", "default": 1}, "mode": {"default": "fixed"}}


@pytest.fixture
def served(project):
    project.write("parameters.yaml", {"parameters": DECLARED})
    project.write("environments/prod.yaml", {"day": "mon", "limit": 9})
    project.write("job/parameters.yaml", {"parameters": {"of_job": 1}})
    retry = {"backoff": "{{ param:mode }}"}
    project.workflow("a", project.job("n\n1\n"), project.bash("say", 'echo "$day ${extra:-}"', retry=retry))
    return project.serve()


@pytest.mark.parametrize(
    ("params", "detail"),
    [
        ({"day": "mon", "limt": 5}, "parameter named 'limt'\n  Did you mean 'limit'?"),
        ({"day": " "}, "parameter 'day' is required, and cannot be blank"),
        ({}, "parameter 'day' is required"),
        ({"day": "mon", "limit": "x"}, "parameter 'limit' must be of type int"),
        ({"day": "mon", "mode": "x"}, "backoff"),
    ],
)
def test_a_refused_value_starts_and_records_nothing(served, params, detail):
    answer = served.http.post("/api/workflows/a/runs", json={"params": params})
    assert answer.status_code == 422
    assert detail in answer.json()["detail"] and "parameters.yaml, line" not in answer.text
    assert served.get("runs") == []


def test_the_parameters_of_jobs_and_scripts_are_known(served):
    run = served.ended(served.start("a", params={"of_job": 2, "extra": "more"}, env="prod"))
    assert served.log(run["id"], "say") == ["mon more"]


def test_defaults_follow_the_environment(served):
    def asked(**query):
        return [(each["required"], each["default"]) for each in served.get("workflows/a/parameters", **query)][:2]

    assert asked() == [(True, None), (False, 1)]
    assert asked(env="prod") == [(False, "mon"), (False, 9)]


def test_parameters_outside_a_json_body_are_refused(served):
    as_form = served.http.post("/api/workflows/a/runs", data={'{"params": {"day": "mon"}}': ""})
    assert as_form.status_code == 422 and "Content-Type: application/json" in as_form.text
    assert served.http.post("/api/workflows/a/runs?limit=5", json={"env": "prod"}).status_code == 422
    assert served.get("runs") == []


def test_the_form_asks_for_what_a_job_requires_and_no_step_sets(project):
    required = {"required": True, "type": "int"}
    project.write("job/parameters.yaml", {"parameters": {"lot": required, "keg": required, "vat": required}})
    setter = {"name": "set", "type": "action", "action": "set_param", "params": {"name": "keg", "value": 1}}
    project.workflow(
        "a", setter, project.job("n\n1\n") | {"depends_on": "set", "for_each": {"items": [1], "as": "vat"}}
    )
    workflow = project.serve().get("workflows/a")
    assert workflow["problem"] is None
    assert [(each["name"], each["required"]) for each in workflow["parameters"]] == [("lot", True)]
    for params in ({}, {"lot": "x"}):
        assert project.http.post("/api/workflows/a/runs", json={"params": params}).status_code == 422
    assert project.get("runs") == []
    assert project.ended(project.start("a", params={"lot": "7"}))["state"] == "succeeded"
