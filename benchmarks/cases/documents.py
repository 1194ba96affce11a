"""Loading and reading OpenSearch and MongoDB, on the servers that the tests' variables name.

The peer is the script that one would write by hand. It sends straight to the store, and checks nothing but errors.
"""

import os
from dataclasses import dataclass
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import Any

import polars as pl

from benchmarks.case import Cannot, Case, Step
from benchmarks.cases import cast
from benchmarks.contenders import Program
from benchmarks.data import orders
from benchmarks.formats import Input, Output
from benchmarks.interfaces import Brewery

ROWS = 1_000_000
URLS = {type: os.environ.get(f"BREWERY_TEST_{type.upper()}") for type in ("opensearch", "mongodb")}
COLUMNS = ["id", "customer_id", "country", "price", "qty"]
CAST = cast(id="int", customer_id="int", price="float", qty="int")

LOAD = """
import polars as pl
load("brewery-bench-script", pl.scan_csv("$main").collect_batches(chunk_size=10_000))
"""
READ = """
import polars as pl
pl.concat(map(pl.DataFrame, read("brewery-bench-input"))).sort("id").write_csv("$output")
"""


def _client(type: str) -> ModuleType:
    return import_module(f"benchmarks.by_hand.{type}")


def _declaration(type: str) -> dict[str, Any]:
    return {"type": type, "connection": {"url": URLS[type], **({"database": "brewery"} if type == "mongodb" else {})}}


@dataclass(frozen=True, kw_only=True)
class StoreOutput(Output):
    fixed_bytes = False

    type: str
    mode: str

    def destination(self, path: Path) -> dict[str, Any]:
        return {**_declaration(self.type), "load": {"table": f"brewery-bench-{path.stem}", "mode": self.mode}}

    def clear(self, path: Path) -> None:
        if URLS[self.type]:
            _client(self.type).drop(f"brewery-bench-{path.stem}")

    def scan(self, path: Path) -> pl.LazyFrame:
        pages = _client(self.type).read(f"brewery-bench-{path.stem}")
        return pl.concat(map(pl.DataFrame, pages)).lazy().select(COLUMNS).sort("id")


@dataclass(frozen=True, kw_only=True)
class StoreInput(Input):
    """It stays in the store, as `brewery-bench-input`, until the next run replaces it."""

    type: str

    def generate(self, root: Path, scale: float) -> Path:
        folder = super().generate(root, scale)
        if URLS[self.type]:
            client = _client(self.type)
            client.drop("brewery-bench-input")
            client.load("brewery-bench-input", pl.scan_csv(self.table(folder)).collect_batches(chunk_size=10_000))
        return folder

    def source(self, folder: Path) -> dict[str, Any]:
        return {**_declaration(self.type), "extract": {"table": "brewery-bench-input"}}


def _cases(type: str) -> list[Case]:
    def contenders(script: str) -> dict[str, Any]:
        if not URLS[type]:
            return dict.fromkeys(("brewery", "script"), Cannot(f"BREWERY_TEST_{type.upper()} is not set"))
        return {
            "brewery": Brewery(),
            "script": Program((files("benchmarks.by_hand") / f"{type}.py").read_text() + script),
        }

    from_csv, from_store = {"main": Input(orders, ROWS)}, {"main": StoreInput(orders, ROWS, type=type)}
    in_order: list[Step] = [{"select": {"columns": COLUMNS}}, {"sort": {"by": "id"}}]  # A store promises no order.
    return [
        *(
            Case(f"{type}-{mode}", from_csv, [CAST], contenders(LOAD), None, StoreOutput(type=type, mode=mode))
            for mode in ("replace", "append")
        ),
        Case(f"{type}-read", from_store, in_order, contenders(READ), 1 if type == "mongodb" else None),
    ]


CASES = [case for type in URLS for case in _cases(type)]
