"""Who may do what, and what is never shown."""

import re

import pytest

from brewery.server.app import MAX_BODY_BYTES


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def hooked(project, name, secret, **trigger):
    project.workflow(name, 'echo "$day"', trigger={"type": "webhook", "secret": secret, **trigger})


def test_every_route_needs_the_token(project):
    hooked(project, "1", "hook-secret")
    paths = project.serve().get("openapi.json")["paths"]
    routes = [(method, re.sub(r"\{\w+\}", "1", path)) for path in paths for method in paths[path]]
    routes.remove(("get", "/api/health"))
    assert ("get", "/api/runs") in routes
    wrong = [
        {},
        {"headers": bearer(project.token[:-1])},
        {"headers": {"Authorization": "Bearer"}},
        {"headers": {"Authorization": "Bearer é".encode()}},
        {"headers": {"Authorization": f"Basic {project.token}"}},
        {"headers": {"Cookie": f"token={project.token}"}},
        {"params": {"token": project.token}},
    ]
    for method, path in [*routes, ("get", "/api/openapi.json"), ("get", "/docs")]:
        for attempt in wrong if path.startswith("/hooks") else [*wrong, {"headers": bearer("hook-secret")}]:
            assert project.stranger.request(method, path, **attempt).status_code == 401, (path, attempt)
    assert project.get("runs") == []


def test_only_its_own_host_names_are_answered(project):
    project.serve(["etl.example"])
    hosts = {"localhost:1": 200, "127.0.0.1": 200, "[::1]:5678": 200, "ETL.example": 200}
    hosts |= {"other.example": 400, "localhost.other.example": 400, "127.0.0.1.other.example": 400, "[": 400}
    for path in ("/", "/api/runs"):
        assert {host: project.http.get(path, headers={"Host": host}).status_code for host in hosts} == hosts


def test_answers_carry_the_policy_and_admit_no_other_origin(project):
    project.serve()
    origin = {"Origin": "http://localhost:1", "Access-Control-Request-Method": "POST"}
    for response in (
        project.http.get("/"),
        project.http.get("/api/runs"),
        project.stranger.options("/api/runs", headers=origin),
    ):
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
        assert response.headers["Referrer-Policy"] == "no-referrer"
        assert not [name for name in response.headers if name.startswith(("set-cookie", "access-control"))]


def test_a_secret_starts_only_its_own_workflow(project):
    project.write(".hydra/secrets", "A=secret-of-a\n")
    hooked(project, "a", "${SECRET:A}")
    hooked(project, "b", "secret-of-b")
    hooked(project, "unset", "${SECRET:NOT_SET_ANYWHERE}")
    hooked(project, "blank", "")
    project.workflow("manual", "true", trigger={"type": "manual", "secret": "secret-of-a"})
    project.serve()
    for name in ("b", "unset", "blank", "manual", "missing"):
        for headers in (bearer("secret-of-a"), {"Authorization": "Bearer"}, {}):
            assert project.stranger.post(f"/hooks/{name}", headers=headers).status_code == 401
    run = project.stranger.post("/hooks/a", headers=bearer("secret-of-a")).json()["id"]
    assert project.ended(run)["state"] == "succeeded"
    assert [(run["name"], run["trigger"]) for run in project.get("runs")] == [("a", "webhook")]
    assert project.http.post("/hooks/unset").status_code == 202
    assert project.http.post("/hooks/manual").status_code == 404


@pytest.mark.parametrize(
    ("body", "status", "log"),
    [
        ('{"params": {"day": "$(echo mon)"}}', 202, ["$(echo mon)"]),
        ('{"event": "push"}', 202, [""]),
        ("ping=1", 202, [""]),
        ('{"params": {"PATH": "."}}', 422, None),
        ('{"day": "mon"}', 422, None),
        ('{"day": "mon", "event": "push"}', 422, None),
        ('{"parameters": {"day": "mon"}}', 422, None),
        ("day=mon", 422, None),
        ('{"dy": "mon"}', 422, None),
        ('{"Dya": "mon", "event": "push"}', 422, None),
        ('{"parameters": {"days": "mon"}}', 422, None),
        ('{"days": {"of": "the sender"}}', 202, [""]),
        ('{"days": 3, "event": "push"}', 202, [""]),
        ('{"params": {"day": "mon"}, "day": "of the sender"}', 202, ["mon"]),
        ('{"params": [1]}', 422, None),
        ('{"params": {', 422, None),
    ],
)
def test_a_webhook_sets_only_the_listed_parameters(project, body, status, log):
    hooked(project, "a", "hook-secret", params=["day"])
    response = project.serve().stranger.post("/hooks/a", headers=bearer("hook-secret"), content=body)
    assert response.status_code == status
    assert [project.log(project.ended(run["id"])["id"], "step1") for run in project.get("runs")] == [log] * bool(log)


def test_large_bodies_are_refused(project):
    hooked(project, "a", "hook-secret")
    project.serve()
    body = b" " * MAX_BODY_BYTES + b"{}"
    for path in ("/hooks/a", "/api/workflows/a/runs"):
        for content in (body, iter([body])):
            assert project.http.post(path, content=content).status_code == 413
    assert project.get("runs") == []


def test_paths_stay_in_the_workspace(project):
    project.job("a\n1\n", folder="../outside")
    project.workflow("../../outside/linked", "true")
    project.workflow("a", {"name": "job", "type": "job", "job": "../../outside"})
    (project.root / "workflows/linked.yaml").symlink_to(project.root / "../outside/linked.yaml")
    (project.root / "link").symlink_to(project.root / "../outside")
    http = project.serve().http
    assert [each["name"] for each in project.get("workflows")] == ["a"]
    assert project.get("jobs") == []
    for job in ("../outside", "link", str(project.root.parent / "outside")):
        assert http.post("/api/jobs/preview", json={"job": job}).status_code == 404
    run = project.ended(project.start("a"))
    assert run["state"] == "succeeded"
    assert http.post(f"/api/runs/{run['id']}/preview?key=job").status_code == 404
    assert http.post("/api/workflows/linked/runs").status_code == 404
    assert http.post("/api/workflows/a/runs", json={"env": "../outside/linked"}).status_code == 422
    assert http.get("/static/%2e%2e/app.py").status_code == 404


def test_secrets_are_masked_everywhere(project):
    project.write(".hydra/secrets", "KEY=hush-stored\n")
    defaults = {"db_password": {"default": "hush-default"}, "db": {"default": {"password": "hush-nested"}}}
    project.write("parameters.yaml", {"parameters": defaults})
    data = (
        f"n,note\n1,hush-stored\n2,{'x' * 193}hush-stored\n3,hush-default hush-nested\nbad,hush-stored hush-default\n"
    )
    job = project.job(data, [{"cast": {"mapping": {"n": "int"}}}], rejects={"table": "rejects.csv"})
    shout = project.bash("shout", 'echo "${SECRET:KEY} $api_token $db_password $db hush-hook"')
    project.workflow("a", job, shout, trigger={"type": "webhook", "secret": "hush-hook"})
    http = project.serve().http
    plain, run = project.start("a"), project.start("a", params={"api_token": "hush-given"})
    assert project.ended(run)["state"] == "succeeded"

    showing = ["workflows", "workflows/a", "workflows/a/grid", "runs", f"runs/{run}", f"runs/{run}/log?key=shout"]
    showing += [f"runs/{run}/step?key=job", f"runs/{run}/step?key=shout"]
    answers = [http.get(f"/api/{path}") for path in showing]
    answers += [http.post("/api/jobs/preview", json={"job": "job"}), http.post(f"/api/runs/{plain}/preview?key=job")]
    for answer in answers:
        assert "***" in answer.text and "hush" not in answer.text, answer.url
    malformed = http.post("/api/workflows/a/runs", json={"params": "hush"})
    assert malformed.status_code == 422 and "hush" not in malformed.text


@pytest.mark.parametrize("typo", ["  stepz: []", "  - [", ""])
def test_previews_mask_the_secrets_of_broken_workflows_and_of_lone_jobs(project, monkeypatch, typo):
    monkeypatch.setenv("OF_WORKFLOW", "hush-1")
    monkeypatch.setenv("PGPASS", "hush-2")
    project.write(".hydra/secrets.prod", "UNNAMED=hush-3\n")
    project.write("lone/.env", "OF_JOB=hush-4\n")
    project.write("environments/prod.yaml", {"api_token": "hush-5"})
    project.job("n\n1\n", [{"filter": {"expr": "n != '${SECRET:of_job}'"}}], folder="lone")
    project.job("note\n" + "".join(f"hush-{number}\n" for number in range(1, 8)))
    login = {"host": "h", "username": "u", "command": "echo ${SECRET:OF_WORKFLOW}"}
    steps = [
        {"name": name, "type": "action", "action": "ssh", "params": {**login, "password": password}}
        for name, password in (("a", "${ENV:PGPASS}"), ("b", "hush-6"))
    ]
    project.workflow("a", *steps, trigger={"type": "webhook", "secret": "hush-7"})
    project.write("workflows/a.yaml", (project.root / "workflows/a.yaml").read_text() + typo)
    assert bool(project.serve().get("workflows/a")["problem"]) == bool(typo)
    assert project.http.post("/api/jobs/preview", json={"job": "job"}).json()[0]["rows"] == [["***"]] * 7


@pytest.mark.parametrize("mistake", ["cron: x", "timezone: Mars/Base", "params: ["])
def test_an_unreadable_trigger_says_so_to_whoever_has_its_secret(project, mistake):
    project.write(".hydra/secrets", "HOOK=hook-secret\n")
    trigger = f"trigger: {{type: webhook, secret: '${{SECRET:HOOK}}', {mistake}}}"
    project.write("workflows/a.yaml", f"workflow:\n  name: a\n  {trigger}\n  steps: [{project.bash('b', 'true')}]")
    assert project.serve().get("workflows/a")["trigger"]["type"] == "unreadable"
    assert project.stranger.post("/hooks/a", headers=bearer("wrong")).status_code == 401
    assert project.get("runs") == []
    assert project.stranger.post("/hooks/a", headers=bearer("hook-secret")).status_code == 422
    assert [(run["state"], run["trigger"]) for run in project.get("runs")] == [("invalid", "webhook")]


def test_health_needs_no_token_and_tells_nothing(project):
    project.workflow("a", "true")
    assert project.serve().stranger.get("/api/health").json() == {"status": "ok"}
    assert project.stranger.head("/api/health").status_code == 200
