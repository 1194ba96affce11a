"""Reading a paged API, from a server on loopback that lives as long as the benchmark."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.cases import on
from benchmarks.cases.core import ORDERS_JOB
from benchmarks.data import orders
from benchmarks.formats import DUCKDB_TYPES, Input, Types, polars_schema

PAGES = 200
FETCH = """
import http.client, pathlib
def fetch(url, folder):
    host, _, path = url.removeprefix('http://').partition('/')
    connection, path, files = http.client.HTTPConnection(host), '/' + path, []
    while path:
        connection.request('GET', path)
        answer = connection.getresponse()
        files.append(f'out/{folder}-page-{len(files)}.json')
        pathlib.Path(files[-1]).write_bytes(answer.read())
        path = answer.headers.get('Link', '')[1:].partition('>')[0]
    return files
"""
_ports: dict[Path, int] = {}


def _serve(folder: Path) -> int:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            page = int(self.path[1:])
            body = (folder / f"part-{page:04}.json").read_bytes()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            if page + 1 < PAGES:
                self.send_header("Link", f'</{page + 1}>; rel="next"')
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


@dataclass(frozen=True)
class ApiInput(Input):
    """Each file is a page. The peers cannot follow links, so a loop fetches the pages for them."""

    def generate(self, root: Path, scale: float) -> Path:
        folder = super().generate(root, scale)
        _ports[folder] = _ports.get(folder) or _serve(folder)
        return folder

    def write(self, path: Path, batches: Iterator[pl.DataFrame]) -> None:
        pl.concat(batches).write_json(path)

    def table(self, folder: Path) -> str:
        return f"http://127.0.0.1:{_ports.get(folder, 0)}/0"

    def source(self, folder: Path) -> dict[str, Any]:
        return {"type": "web_api", "extract": {"table": self.table(folder)}}

    def polars_scan(self, folder: Path, types: Types) -> str:
        pages = f"fetch({self.table(folder)!r}, 'polars')"
        return f"pl.concat(pl.read_json(page, schema={polars_schema(self._types(types))}) for page in {pages}).lazy()"

    def duckdb_scan(self, folder: Path, types: Types, options: str = "") -> str:
        schema = {name: DUCKDB_TYPES[kind] for name, kind in self._types(types).items()}
        return f"read_json(getvariable('pages'), format='array', columns={schema})"

    def _types(self, types: Types) -> Types:
        kinds = {pl.Int64: "int", pl.Float64: "float"}
        schema = next(self.batches(0, 1)).schema
        return {name: types.get(name, kinds.get(type(dtype), "str")) for name, dtype in schema.items()}


_FIRST_URL = "import re; url = re.search('http://.*', open('sources.yaml').read())[0]"
_SET_PAGES = """duckdb.execute(f"SET VARIABLE pages = {fetch(url, 'duckdb')}")"""

CASES = [
    on(
        ORDERS_JOB,
        "web-api",
        ApiInput(orders, 2_000_000, files=PAGES, suffix=".json"),
        polars=replace(ORDERS_JOB.contenders["polars"], setup=FETCH),
        duckdb=replace(ORDERS_JOB.contenders["duckdb"], setup=f"{FETCH}\n{_FIRST_URL}\n{_SET_PAGES}"),
    )
]
