"""From CSV to a folder of partitioned Parquet."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.cases import cast, versus
from benchmarks.data import ORDERS_40M
from benchmarks.formats import Output


@dataclass(frozen=True)
class PartitionedOutput(Output):
    fixed_bytes = False

    suffix: str = ".lake"
    key: str = "country"

    def destination(self, path: Path) -> dict[str, Any]:
        return {"type": "parquet", "load": {"table": str(path), "mode": "replace", "partition_by": [self.key]}}

    def polars_sink(self, path: Path) -> str:
        folder = f"pl.PartitionBy({str(path)!r}, key={self.key!r}, include_key=False)"
        return f"sink_parquet({folder}, compression='snappy', mkdir=True, lazy=True)"

    def duckdb_sink(self, path: Path, query: str) -> str:
        return f"COPY ({query}) TO '{path}' (FORMAT parquet, COMPRESSION snappy, PARTITION_BY ({self.key}))"

    def clear(self, path: Path) -> None:
        shutil.rmtree(path, ignore_errors=True)

    def scan(self, path: Path) -> pl.LazyFrame:
        return pl.scan_parquet(path, hive_partitioning=True)


TYPES = cast(id="int", customer_id="int", price="float", qty="int")

CASES = [
    versus("partitioned", ORDERS_40M, [TYPES], "main", "FROM $main", 1.3, output=PartitionedOutput(), ordered_by=()),
    versus(
        "partitioned-1000",
        ORDERS_40M,
        [TYPES, {"calculate": {"column": "shard", "expr": "id % 1000"}}],
        "main.with_columns(shard=col('id') % 1000)",
        "SELECT *, id % 1000 AS shard FROM $main",
        1.3,
        output=PartitionedOutput(key="shard"),
        ordered_by=(),
    ),
]
