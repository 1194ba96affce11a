"""A real HTTP server on loopback, which answers as a function of the test says."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import pytest

from brewery.connectors.web_api import client


class Request(NamedTuple):
    path: str
    query: dict[str, str]
    headers: Any
    form: dict[str, str]


class Reply(NamedTuple):
    body: Any = None
    status: int = 200
    headers: Any = None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, form = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.seen.append(Request(url.path, dict(parse_qsl(url.query)), self.headers, dict(parse_qsl(form))))
        reply = self.server.answer(self.server.seen[-1])
        body, status, headers = reply if isinstance(reply, Reply) else Reply(reply)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(client, "FIRST_PAUSE_S", 0)
    servers = []

    def start(answer):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        server.answer, server.seen, server.url = answer, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
