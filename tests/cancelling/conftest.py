"""Calls that would take ten minutes or more, so a test that ends has shown that they were stopped."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest
import yaml

from brewery import cancellation
from tests.connectors.objects.minio import s3
from tests.server.conftest import project
from tests.workflow.conftest import flow

__all__ = ["flow", "project", "s3"]


class Relay:
    """Passes bytes on to a server, until a client sends `marker`. From then on, it accepts and never answers."""

    def __init__(self, url=None, marker=b""):
        self.is_silent = threading.Event()
        self._target, self._marker = url and urlsplit(url), marker
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.port = self._sockets[0].getsockname()[1]
        login = "".join(self._target.netloc.rpartition("@")[:2]) if url else ""
        self.url = (self._target or urlsplit("http://"))._replace(netloc=f"{login}127.0.0.1:{self.port}").geturl()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in self._sockets:
            cancellation.hang_up(each)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._sockets.append(client := self._sockets[0].accept()[0])
                if not self._marker or self.is_silent.is_set():
                    self.is_silent.set()
                    continue
                self._sockets.append(server := socket.create_connection((self._target.hostname, self._target.port)))
                threading.Thread(target=self._copy, args=(client, server, self._marker), daemon=True).start()
                threading.Thread(target=self._copy, args=(server, client, None), daemon=True).start()

    def _copy(self, source, sink, marker):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if marker and marker in data:
                    self.is_silent.set()
                if not self.is_silent.is_set():
                    sink.sendall(data)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


def allow(monkeypatch, seconds):
    """Set how long a server has to stop a call, or to complete one that cleans up."""
    monkeypatch.setattr(cancellation, "GRACE_S", seconds)
    for module in ("postgresql.database", "mysql.session", "cratedb.database", "mongodb.client"):
        monkeypatch.setattr(f"brewery.connectors.{module}.STOP_S", seconds)


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    allow(monkeypatch, 60)


@pytest.fixture
def relay(cleanup, monkeypatch):
    for module in ("sql.server", "mongodb.client", "elasticsearch.client"):
        monkeypatch.setattr(f"brewery.connectors.{module}._CONNECT_S", 600)
    allow(monkeypatch, 0.2)

    def start(*arguments):
        cleanup.callback((made := Relay(*arguments)).close)
        return made

    return start


@pytest.fixture
def store_of(cleanup, tmp_path):
    def make(kind):
        cleanup.enter_context((store := kind(tmp_path)).cleanup)
        return store

    return make


@pytest.fixture
def job_step(flow):
    """Write a job, which by default copies in.csv to out.csv, and return the step that runs it."""

    def write(source=None, destination=None, steps=(), name="job"):
        flow.put(f"{name}/in.csv", "a\n1\n")
        manifest = {
            "sources": {"main": source or {"type": "csv", "extract": {"table": "in.csv"}}},
            "destinations": {"result": destination or {"type": "csv", "load": {"table": "out.csv"}}},
            "pipeline": {"from": "main", "to": "result"},
            "steps": list(steps),
        }
        flow.put(f"{name}/pipeline.yaml", yaml.safe_dump(manifest))
        return {"job": name}

    return write


@pytest.fixture
def cancel(flow):
    """Run one step, cancel it once `is_waiting` holds, and return its record."""

    def run(step, is_waiting, state="cancelled"):
        run = flow.write({"only": step}).begin()
        running = ThreadPoolExecutor(1).submit(run.run)
        try:
            flow.wait_until(lambda: running.done() or is_waiting())
        finally:
            run.cancel()
        (record,) = running.result(90).steps
        assert record.state == state, record.error
        assert not (flow.path / "job/out.csv").exists()
        return record

    return run
