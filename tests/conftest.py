"""Fixtures for tests that run jobs on real brewers."""

import subprocess
import sys
from contextlib import closing

import pytest
import yaml

from brewery.coordinator.cluster.cluster import Cluster
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.manifest import load_job

COMMAND = [sys.executable, "-m", "brewery"]


@pytest.fixture(scope="session")
def cluster():
    with closing(Cluster(2)) as warm:
        yield warm


class JobFolder:
    """A job that reads in.csv, and other.csv as the source `other`, and replaces out/result.csv."""

    def __init__(self, path, request):
        self.path = path
        self.output = path / "out" / "result.csv"
        self._request = request

    def write(self, data=None, steps=(), *, other=None, source=None, destination=None, **pipeline):
        """`steps` is a list, or its YAML. `source` and `destination` override keys of their declarations."""
        for name, content in (("in.csv", data), ("other.csv", other)):
            if content is not None:
                (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        sources = {
            "main": {"type": "csv", "extract": {"table": "in.csv"}, **(source or {})},
            "other": {"type": "csv", "extract": {"table": "other.csv"}},
        }
        result = {"type": "csv", "load": {"table": "out/result.csv", "mode": "replace"}, **(destination or {})}
        manifests = {
            "sources": {"sources": sources},
            "destinations": {"destinations": {"result": result}},
            "pipeline": {"pipeline": {"from": "main", "to": "result", **pipeline}},
            "transformations": {"steps": yaml.safe_load(steps) if isinstance(steps, str) else list(steps)},
        }
        for name, manifest in manifests.items():
            (self.path / f"{name}.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))
        return self

    def run(self, executor=None, **settings):
        """Run in this process, by default on the session's brewers, and return the report."""
        executor = executor or self._request.getfixturevalue("cluster")
        return run_job(load_job(self.path), executor, Settings(**settings))

    def result(self, **settings):
        self.run(**settings)
        return self.output.read_bytes().decode()

    def command(self, *arguments, **options):
        """Run the real `brewery` command in the folder."""
        options = {"cwd": self.path, "capture_output": True, "text": True, "timeout": 120, **options}
        return subprocess.run([*COMMAND, *map(str, arguments)], **options)

    def start(self, *arguments, **options):
        return subprocess.Popen([*COMMAND, *map(str, arguments)], **{"cwd": self.path, **options})


@pytest.fixture
def job(tmp_path, request):
    (tmp_path / "job").mkdir()
    return JobFolder(tmp_path / "job", request)
