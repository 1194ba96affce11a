"""Fixed-width text. Neither peer has a reader for it, so each cuts the lines with its own text functions."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.cases import on
from benchmarks.cases.core import ORDERS_JOB
from benchmarks.data import orders
from benchmarks.formats import DUCKDB_TYPES, Input, Types, polars_schema

WIDTH = 12


@dataclass(frozen=True)
class FixedInput(Input):
    suffix: str = ".txt"

    def write(self, path: Path, batches: Iterator[pl.DataFrame]) -> None:
        with path.open("wb") as file:
            for batch in batches:
                lines = batch.select(pl.concat_str(pl.all().cast(pl.String).fill_null("").str.pad_end(WIDTH)))
                lines.write_csv(file, include_header=False, quote_style="never")

    def source(self, folder: Path) -> dict[str, Any]:
        return {
            **super().source(folder),
            "type": "fixed",
            "connection": {"columns": dict.fromkeys(self.columns, WIDTH)},
        }

    def polars_scan(self, folder: Path, types: Types) -> str:
        columns = ", ".join(
            f"col('line').str.slice({at * WIDTH}, {WIDTH}).str.strip_chars(' ').alias({name!r})"
            for at, name in enumerate(self.columns)
        )
        return (
            f"pl.scan_lines({self.table(folder)!r}).select({columns})"
            f".select(pl.when(pl.all() != '').then(pl.all())).cast({polars_schema(types)})"
        )

    def duckdb_scan(self, folder: Path, types: Types, options: str = "") -> str:
        columns = ", ".join(
            f"nullif(trim(substr(line, {at * WIDTH + 1}, {WIDTH})), '')"
            f"::{DUCKDB_TYPES[types.get(name, 'str')]} AS {name}"
            for at, name in enumerate(self.columns)
        )
        settings = "auto_detect=false, header=false, delim='\x01', quote='', escape='', columns={'line': 'VARCHAR'}"
        return f"(SELECT {columns} FROM read_csv('{self.table(folder)}', {settings}))"


CASES = [on(ORDERS_JOB, "from-fixed", FixedInput(orders, 8_000_000), 1)]
