"""A folder of its own on a real MinIO, reached through a loopback proxy that records requests and can spoil them."""

import http.client
import os
import threading
import uuid
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from tests.connectors.stores import server_url

REFUSALS = {"throttle": (503, "SlowDown"), "deny": (403, "AccessDenied")}


class Request(NamedTuple):
    method: str
    target: str
    range: tuple[int, int] | None

    @property
    def size(self):
        return self.range[1] - self.range[0] + 1 if self.range else 0


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def relay(self):
        folder, span = self.server.folder, self.headers["Range"]
        request = Request(self.command, self.path, span and tuple(map(int, span[6:].split("-"))))
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        with folder.lock:
            folder.requests.append(request)
        mishap = folder.rule(request)
        self.close_connection = mishap in ("drop", "lose", "cut")
        if mishap == "drop":
            return
        if mishap in REFUSALS:
            status, data = REFUSALS[mishap][0], f"<Error><Code>{REFUSALS[mishap][1]}</Code></Error>".encode()
            headers = [("Content-Length", str(len(data)))]
        else:
            with closing(http.client.HTTPConnection(folder.server.hostname, folder.server.port)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                answer = upstream.getresponse()
                status, headers, data = answer.status, answer.getheaders(), answer.read()
            if self.command == "POST" or (self.command == "DELETE" and status == 204):
                folder.open_uploads += 1 if "?uploads" in self.path else -(status < 300)
        if mishap != "lose":
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(*(("Content-Length", len(data)) if name == "Transfer-Encoding" else (name, value)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else data[: len(data) // 2] if mishap == "cut" else data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class Folder:
    """`rule` gets each request. It may return one of `REFUSALS`, or have the request `drop`ped, its answer `cut` in
    half, or that answer lost (`lose`). `put`, `get` and `names` bypass the proxy."""

    def __init__(self, port):
        self.server = urlsplit(server_url("BREWERY_TEST_S3"))
        self.rule = lambda request: None
        self.requests, self.open_uploads, self.lock = [], 0, threading.Lock()
        self.prefix = uuid.uuid4().hex
        keys = {"access_key_id": self.server.username, "secret_access_key": self.server.password}
        self.connection = {"endpoint": f"http://127.0.0.1:{port}", **keys}
        self.direct = {"endpoint": f"http://{self.server.hostname}:{self.server.port}", **keys}
        self._store = pytest.importorskip("obstore.store").S3Store(
            self.server.path[1:], prefix=self.prefix, client_options={"allow_http": True}, **self.direct
        )

    def url(self, name):
        return f"s3:/{self.server.path}/{self.prefix}/{name}"

    def source(self, name, type="csv", **connection):
        return {"type": type, "connection": self.connection | connection, "extract": {"table": self.url(name)}}

    def destination(self, name, mode="replace", type="csv", **connection):
        load = {"table": self.url(name), "mode": mode}
        return {"type": type, "connection": self.connection | connection, "load": load}

    def put(self, name, data):
        self._store.put(name, data.encode() if isinstance(data, str) else data)

    def get(self, name):
        return bytes(self._store.get(name).bytes())

    def names(self):
        return [each["path"] for each in self._store.list().collect()]

    def clear(self):
        self._store.delete(self.names())


@pytest.fixture
def s3(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Relay, bind_and_activate=False) as proxy:
        proxy.request_queue_size, proxy.block_on_close = 128, False
        proxy.server_bind()
        proxy.server_activate()
        proxy.folder = Folder(proxy.server_port)
        # Code that forgot the job's connection then fails here, and does not turn to a real provider.
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.folder.connection["endpoint"])
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "not-the-jobs")
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy.folder
        finally:
            proxy.shutdown()
            proxy.folder.clear()


def once(condition, action):
    """A rule that calls `action` for the first request that meets the condition, and returns what that does."""
    first = iter([action])
    return lambda request: next(first, lambda: None)() if condition(request) else None
