"""The orders job into a Delta table, and out of one."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.case import Cannot
from benchmarks.cases import on
from benchmarks.cases.core import ORDERS_JOB
from benchmarks.data import ORDERS_40M, orders
from benchmarks.formats import Input, Output, Types

NO_EXTENSION = Cannot("its wheel lacks the extension for Delta")


@dataclass(frozen=True)
class DeltaOutput(Output):
    streams = False
    fixed_bytes = False

    suffix: str = ".delta"

    def destination(self, path: Path) -> dict[str, Any]:
        return {**super().destination(path), "type": "delta"}

    def polars_sink(self, path: Path) -> str:
        return f"sink_delta({str(path)!r}, mode='overwrite')"

    def clear(self, path: Path) -> None:
        shutil.rmtree(path, ignore_errors=True)

    def scan(self, path: Path) -> pl.LazyFrame:
        return pl.scan_delta(str(path))


@dataclass(frozen=True)
class DeltaInput(Input):
    suffix: str = ".delta"

    def write(self, path: Path, batches: Iterator[pl.DataFrame]) -> None:
        pl.concat(batches).write_delta(path)

    def source(self, folder: Path) -> dict[str, Any]:
        return {**super().source(folder), "type": "delta"}

    def polars_scan(self, folder: Path, types: Types) -> str:
        return f"pl.scan_delta({self.table(folder)!r})"


CASES = [
    replace(on(ORDERS_JOB, "to-delta", ORDERS_40M, 1.3, duckdb=NO_EXTENSION), output=DeltaOutput(), ordered_by=()),
    replace(on(ORDERS_JOB, "from-delta", DeltaInput(orders, 40_000_000), duckdb=NO_EXTENSION), ordered_by=()),
]
