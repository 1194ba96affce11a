"""Jobs on disk. Steps and connectors here are fakes, so that these tests cover loading alone."""

from pathlib import Path
from typing import Any, ClassVar

import pytest

from brewery.connectors import DESTINATIONS, SOURCES
from brewery.connectors.base import Destination, Source
from brewery.declarations.model import ByName, Code, Model, Names
from brewery.manifest import LoadOptions, load_job
from brewery.steps import STEPS
from brewery.steps.base import Step


class Connection(Model):
    port: int = 1
    password: str | None = None


class FakeSource(Source):
    connection: Connection = Connection()
    table: str

    def open(self, folders):
        raise NotImplementedError

    def describe(self):
        return self.table


class FakeDestination(Destination):
    def open(self, schema, folders):
        raise NotImplementedError


class Probe(Step):
    op: ClassVar[str] = "probe"
    columns: Names = []  # noqa: RUF012
    mapping: ByName[str] | None = None
    expr: Code | None = None
    value: Any = None
    flag: bool = False
    right: Source | None = None

    def plan(self, table):
        return table

    def expressions(self):
        return {"expr": self.expr} if self.expr else {}


FILES = {
    "sources.yaml": "version: '1.0'\nsources:\n  main: {type: FAKE, table: in.csv}\n  other: {type: fake, table: b}\n",
    "destinations.yaml": "destinations:\n  out: {type: fake, load: {table: out.csv}}\n",
    "pipeline.yaml": "pipeline:\n  from: main\n  to: out\n",
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a job into the current folder. `files` add to the usual ones, and None leaves one out."""
    fakes = {FakeSource: (SOURCES, "fake"), FakeDestination: (DESTINATIONS, "fake"), Probe: (STEPS, "probe")}
    for model, (registry, name) in fakes.items():
        built_in = {name: f"{model.__module__}:{model.__name__}"}
        monkeypatch.setattr(registry, "_built_in", built_in)
        monkeypatch.setitem(vars(registry), "_all", built_in)
    (tmp_path / "job").mkdir()
    monkeypatch.chdir(tmp_path / "job")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("HYDRA_ENV", "HYDRA_SECRETS_FILE"):
        monkeypatch.delenv(name, raising=False)

    def write(files):
        for name, text in (FILES | files).items():
            if text is not None:
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())

    return write


@pytest.fixture
def load(write):
    def load(files, **options):
        write(files)
        return load_job(Path(), LoadOptions(**options))

    return load
