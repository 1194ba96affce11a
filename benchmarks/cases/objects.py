"""Reading from S3, on the server that the tests' variable names."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import duckdb

from benchmarks.case import Cannot, Case, Contender
from benchmarks.cases import on
from benchmarks.cases.core import ORDERS_JOB
from benchmarks.data import ORDERS_40M
from benchmarks.formats import Input, Types

SERVER = urlsplit(os.environ.get("BREWERY_TEST_S3", ""))
HOST = SERVER.netloc.rpartition("@")[2]
CONNECTION = {
    "endpoint": f"{SERVER.scheme}://{HOST}",
    "region": "us-east-1",
    "access_key_id": SERVER.username,
    "secret_access_key": SERVER.password,
}
KEY = "brewery-bench-input.csv"
DUCKDB_LOGIN = (
    f"LOAD httpfs; CREATE SECRET (TYPE s3, KEY_ID '{SERVER.username}', SECRET '{SERVER.password}', "
    f"ENDPOINT '{HOST}', URL_STYLE 'path', USE_SSL {SERVER.scheme == 'https'})"
)


@dataclass(frozen=True)
class ObjectInput(Input):
    """It stays in the bucket until the next run replaces it."""

    def generate(self, root: Path, scale: float) -> Path:
        folder = super().generate(root, scale)
        if HOST:
            from obstore.store import S3Store

            bucket = S3Store(SERVER.path[1:], client_options={"allow_http": True}, **CONNECTION)
            bucket.put(KEY, Path(super().table(folder)))
        return folder

    def table(self, folder: Path) -> str:
        return f"s3:/{SERVER.path}/{KEY}"

    def source(self, folder: Path) -> dict[str, Any]:
        return {**super().source(folder), "connection": CONNECTION}

    def polars_scan(self, folder: Path, types: Types) -> str:
        options = {f"aws_{name}": value for name, value in CONNECTION.items()} | {"aws_allow_http": "true"}
        return f"{super().polars_scan(folder, types).removesuffix(')')}, storage_options={options})"


def _duckdb() -> Contender | Cannot:
    query = "SELECT 1 FROM duckdb_extensions() WHERE extension_name = 'httpfs' AND installed"
    if not duckdb.connect().execute(query).fetchall():
        return Cannot("its extension httpfs is not installed")
    return replace(ORDERS_JOB.contenders["duckdb"], setup=f"duckdb.execute({DUCKDB_LOGIN!r})")


def _case() -> Case:
    unset = dict.fromkeys(ORDERS_JOB.contenders, Cannot("BREWERY_TEST_S3 is not set"))
    peers = {"duckdb": _duckdb()} if HOST else unset
    return on(ORDERS_JOB, "orders-s3", ObjectInput(**vars(ORDERS_40M)), 1.5, **peers)


CASES = [_case()]
