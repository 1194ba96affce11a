"""Where variables and secrets come from, how they are shown, and checking a job without them."""

import shutil
import subprocess

import pytest
import yaml

from brewery.errors import JobErrors

SAY = {"say": {"bash": "echo before; echo is ${SECRET:db.password}"}}


@pytest.mark.parametrize("command", ["validate job", "test job", "workflow validate"])
def test_checks_pass_without_the_variables_of_a_database(flow, command):
    connection = {"host": "${ENV:SHOP_HOST}", "port": "${ENV:SHOP_PORT}", "password": "${SECRET:shop}"}
    manifest = {
        "sources": {"main": {"type": "postgresql", "connection": connection, "extract": {"table": "t"}}},
        "destinations": {"out": {"type": "csv", "load": {"table": "out.csv"}}},
        "pipeline": {"from": "main", "to": "out"},
    }
    flow.put("job/pipeline.yaml", yaml.safe_dump(manifest))
    done = flow.write({"load": {"job": "job"}}).command(*command.split())
    assert done.returncode == 0, done.stderr
    assert "workflow" in command or "SHOP_HOST, SHOP_PORT, shop" in done.stderr
    with pytest.raises(JobErrors, match="'SHOP_HOST' is not set"):
        flow.load()
    connection["prot"] = 1
    flow.put("job/pipeline.yaml", yaml.safe_dump(manifest))
    assert "'prot'" in flow.command(*command.split()).stderr


def test_variables_name_the_home_and_the_file_of_variables(flow, monkeypatch):
    flow.put("home/env", "A=home\nB=home\n")
    flow.put("more.env", "B=file\n")
    monkeypatch.setenv("HYDRA_HOME", str(flow.path / "home"))
    monkeypatch.setenv("HYDRA_ENV_FILE", str(flow.path / "more.env"))
    assert flow.act("bash", "echo ${ENV:A} ${ENV:B}").result["output"] == "home file"


@pytest.mark.parametrize(
    ("visibility", "shown", "stored"),
    [("masked", "is ***", "is ***"), ("plain", "is hunter22", "is ***"), ("hidden", "1 line(s) hidden", "1 line(s)")],
)
def test_visibility(flow, monkeypatch, visibility, shown, stored):
    monkeypatch.setenv("DB_PASSWORD", "hunter22")
    monkeypatch.setenv("HYDRA_SECRETS_VISIBILITY", visibility)
    assert shown in flow.write(SAY).command("workflow", "run").stderr
    before, last = (line.text for line in flow.history.logs(1, None))
    assert (before, stored in last) == ("before", True)


@pytest.mark.skipif(not (shutil.which("sops") and shutil.which("age-keygen")), reason="needs sops and age")
def test_sops_is_the_last_place_searched(flow, monkeypatch):
    flow.put(".hydra/secrets.yaml", "provider: sops\nsops: {file: 'secrets/{env}.yaml', age_key_file: key.txt}\n")
    flow.put("environments/prod.yaml", "a: 1\n")
    flow.put("secrets/prod.yaml", "db: {password: hunter22}\n")
    monkeypatch.setenv("HYDRA_ENV", "prod")
    subprocess.run(["age-keygen", "-o", flow.path / "key.txt"], check=True)
    recipient = subprocess.check_output(["age-keygen", "-y", flow.path / "key.txt"], text=True).strip()
    subprocess.run(["sops", "--encrypt", "--in-place", "--age", recipient, flow.path / "secrets/prod.yaml"], check=True)
    assert flow.write(SAY).load().secrets == {"hunter22"}
    (flow.path / "key.txt").unlink()
    with pytest.raises(JobErrors, match="sops cannot decrypt it"):
        flow.load()
    flow.put(".hydra/secrets", "db.password=nearer\n")
    assert flow.load().secrets == {"nearer"}
