"""The orders job into a DuckDB file, and out of one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from benchmarks.case import Cannot
from benchmarks.cases import on
from benchmarks.cases.core import ORDERS_JOB
from benchmarks.data import ORDERS_10M, orders
from benchmarks.formats import Input, Output, Types

NO_CONNECTOR = Cannot("it needs DuckDB for this")


def _end(path: object, block: str, **keys: str) -> dict[str, Any]:
    return {"type": "duckdb", "connection": {"path": str(path)}, block: {"table": "orders", **keys}}


@dataclass(frozen=True)
class DuckdbOutput(Output):
    fixed_bytes = False

    suffix: str = ".duckdb"

    def destination(self, path: Path) -> dict[str, Any]:
        return _end(path, "load", mode="replace")

    def duckdb_sink(self, path: Path, query: str) -> str:
        return f"ATTACH '{path}' AS result; CREATE TABLE result.orders AS {query}; DETACH result"

    def scan(self, path: Path) -> pl.LazyFrame:
        with duckdb.connect(path, read_only=True) as driver:
            return pl.DataFrame(driver.table("orders")).lazy()


@dataclass(frozen=True)
class DuckdbInput(Input):
    suffix: str = ".duckdb"

    def write(self, path: Path, batches: Iterator[pl.DataFrame]) -> None:
        with duckdb.connect(path) as driver:
            driver.from_arrow(pl.concat(batches).to_arrow()).create("orders")

    def source(self, folder: Path) -> dict[str, Any]:
        return _end(self.table(folder), "extract")

    def duckdb_scan(self, folder: Path, types: Types, options: str = "") -> str:
        return f"read_duckdb('{self.table(folder)}')"


CASES = [
    replace(on(ORDERS_JOB, "to-duckdb", ORDERS_10M, polars=NO_CONNECTOR), output=DuckdbOutput()),
    on(ORDERS_JOB, "from-duckdb", DuckdbInput(orders, 10_000_000), polars=NO_CONNECTOR),
]
