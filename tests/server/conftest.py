"""A real server on loopback, in this process, with a clock that the test sets."""

import threading
import time
from contextlib import ExitStack
from datetime import datetime

import httpx
import pytest
import yaml

from brewery.coordinator.run.report import Settings
from brewery.server.app import listen, open_server
from brewery.server.workspace import Workspace

LIVE = ("running", "queued", "cancelling")


class Project:
    token = "the-token-of-the-tests"

    def __init__(self, root, cluster, cleanup):
        self.root = root
        self.now = datetime.fromisoformat("2030-01-01T00:30:30Z").timestamp()
        self._cluster = cluster
        self._cleanup = cleanup

    def write(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        (self.root / name).write_text(text)

    def workflow(self, name, *steps, **keys):
        """A step is its declaration, or a line of bash."""
        steps = [each if isinstance(each, dict) else self.bash(f"step{n}", each) for n, each in enumerate(steps, 1)]
        self.write(f"workflows/{name}.yaml", {"workflow": {"name": name, **keys, "steps": steps}})

    def bash(self, name, command, **keys):
        return {"name": name, "type": "action", "action": "bash", "params": {"command": command}, **keys}

    def job(self, data, steps=(), folder="job", **pipeline):
        self.write(f"{folder}/in.csv", data)
        self.write(f"{folder}/sources.yaml", {"sources": {"a": {"type": "csv", "extract": {"table": "in.csv"}}}})
        destination = {"type": "csv", "load": {"table": "out.csv", "mode": "replace"}}
        self.write(f"{folder}/destinations.yaml", {"destinations": {"b": destination}})
        self.write(f"{folder}/pipeline.yaml", {"pipeline": {"from": "a", "to": "b", **pipeline}})
        self.write(f"{folder}/transformations.yaml", {"steps": list(steps)})
        return {"name": "job", "type": "job", "job": f"../{folder}"}

    def serve(self, host_names=()):
        keep = self._cleanup.enter_context
        listener = keep(listen("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        workspace = Workspace(self.root)
        server = keep(open_server(workspace, self._cluster, Settings(), self.token, host_names, lambda: self.now))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        self._cleanup.callback(thread.join)
        self._cleanup.callback(setattr, server, "should_exit", True)
        self.stranger = keep(httpx.Client(base_url=self.url, trust_env=False, timeout=60))
        self.http = keep(httpx.Client(base_url=self.url, trust_env=False, timeout=60))
        self.http.headers["Authorization"] = f"Bearer {self.token}"
        return self

    def get(self, path, **query):
        return self.http.get(f"/api/{path}", params=query).raise_for_status().json()

    def start(self, name, **body):
        response = self.http.post(f"/api/workflows/{name}/runs", json=body)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.03)
        return found

    def ended(self, run):
        return self.until(lambda: (found := self.get(f"runs/{run}"))["state"] not in LIVE and found)

    def log(self, run, key):
        return [line["text"] for line in self.get(f"runs/{run}/log", key=key)]


@pytest.fixture
def project(tmp_path, cluster):
    (tmp_path / "project" / ".hydra").mkdir(parents=True)
    with ExitStack() as cleanup:
        yield Project(tmp_path / "project", cluster, cleanup)
