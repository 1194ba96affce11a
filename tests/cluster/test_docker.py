"""The compose file, without a Docker engine: its commands run here, on loopback and in temporary folders."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.cluster.hosts import ENVIRONMENT, ROW_WISE, free_address, rows, running

DOCKER = Path(__file__).parents[2] / "docker"


def test_compose_accepts_the_file():
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(command[0]) or subprocess.run([*command, "version"], capture_output=True).returncode:
        pytest.skip("docker compose is not installed")
    services = json.loads(subprocess.check_output([*command, "config", "--format", "json"], cwd=DOCKER))["services"]
    assert set(services) == {"keygen", "coordinator", "brewer"}
    assert not any("ports" in service for service in services.values())


def test_its_commands_run_a_job(job, tmp_path):
    expected = job.write(rows(5000), ROW_WISE).result()
    job.output.unlink()
    services = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
    entrypoint = json.loads((DOCKER / "Dockerfile").read_text().partition("ENTRYPOINT")[2].splitlines()[0])
    address = free_address()
    places = {"/job": job.path, "/keys": tmp_path, "tcp://0.0.0.0:7878": address, "tcp://coordinator:7878": address}
    environment = {**ENVIRONMENT, "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}

    with ExitStack() as containers:

        def start(name):
            words = [*services[name].get("entrypoint", entrypoint), *services[name]["command"]]
            for inside, here in places.items():
                words = [word.replace(inside, str(here)) for word in words]
            assert not any("0.0.0.0" in word or "coordinator:" in word for word in words)
            return containers.enter_context(running(words, env=environment))

        assert [start("keygen").wait() for _ in range(2)] == [0, 0]
        for _ in range(services["brewer"]["deploy"]["replicas"]):
            start("brewer")
        assert start("coordinator").wait(120) == 0
    assert job.output.read_text() == expected


def test_the_image_gets_every_file_that_the_package_names():
    project = tomllib.loads((DOCKER.parent / "pyproject.toml").read_text())["project"]
    copied = re.search("^COPY (.*) /source/$", (DOCKER / "Dockerfile").read_text(), re.MULTILINE)[1].split()
    assert {project["readme"], *project["license-files"]} <= set(copied)
    assert {f"!{name}" for name in copied} <= set((DOCKER / "Dockerfile.dockerignore").read_text().split())
