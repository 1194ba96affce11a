"""What the API shows of a job: its problem, rows, plan and state."""

import pytest


def ask(project, what, **body):
    return project.http.post(f"/api/jobs/{what}", json={"job": "job", **body})


def test_a_broken_job_shows_at_once_in_both_lists(project):
    project.workflow("a", project.job("n\n1\n"))
    project.serve()
    for steps, is_broken in (([], False), ([{"sorrt": {}}], True), ([], False)):
        project.write("job/transformations.yaml", {"steps": steps})
        for listed in ("workflows", "jobs"):
            assert ["sorrt" in (each["problem"] or "") for each in project.get(listed)] == [is_broken]


def test_a_failed_step_leaves_the_rows_before_it(project):
    project.job("n\n1\nx\n", [{"rename": {"mapping": {"n": "m"}}}, {"cast": {"mapping": {"m": "int"}}}])
    answer = ask(project.serve(), "preview")
    assert answer.status_code == 422 and "step 2 (cast)" in answer.json()["detail"]
    assert [each["rows"] for each in answer.json()["snapshots"]] == [[["1"], ["x"]]] * 2


def test_only_a_cell_that_was_cut_says_so(project):
    project.job(f"n\n{'x' * 200}\n{'x' * 201}\n")
    assert ask(project.serve(), "preview").json()[0]["rows"] == [["x" * 200], ["x" * 200 + "…"]]


@pytest.mark.parametrize("what", ["preview", "plan"])
def test_a_job_asks_for_the_parameters_that_it_pastes(project, what):
    project.job("n\n1\n", [{"filter": {"expr": "n != '{{ param:other }}'"}}])
    asked = project.serve().get("jobs/parameters", job="job")
    assert [(each["name"], each["required"]) for each in asked] == [("other", True)]
    assert ask(project, what).json() == {"detail": "parameter 'other' is required"}
    assert "Did you mean 'other'" in ask(project, what, params={"othr": "a"}).text
    assert "filter" in ask(project, what, params={"other": "a"}).raise_for_status().text
    assert not (project.root / "job/out.csv").exists()


def test_the_preview_of_a_run_has_its_time_and_id(project):
    project.workflow("a", project.job("n\n1\n", [{"calculate": {"column": "n", "expr": "'{{ run:id }}'"}}]))
    run = project.serve().ended(project.start("a"))["id"]
    assert project.http.post(f"/api/runs/{run}/preview?key=job").json()[-1]["rows"] == [[str(run)]]


def test_a_column_named_password_masks_nothing_but_a_login_does(project):
    project.job("password,secret\nstreet,hush\n", [{"cast": {"mapping": {"password": "str", "secret": "str"}}}])
    project.write("other/sources.yaml", {"sources": {"a": {"type": "mysql", "connection": {"password": "hush"}}}})
    assert ask(project.serve(), "preview").json()[-1]["rows"] == [["street", "***"]]
