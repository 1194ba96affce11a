"""Where a case's rows come from and go to, as Brewery, Polars and DuckDB each spell it.

CSV is the default. For another format or store, subclass `Input` or `Output` in the file that declares its cases.
"""

import gzip
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from io import BufferedIOBase
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Ids = NDArray[np.int64]
Shape = Callable[[np.random.Generator, Ids], pl.DataFrame]  # Makes one row for each id; ids count from 1.
Types = Mapping[str, str]  # Column to cast type. Any other column is text.

POLARS_TYPES = {
    "str": "String",
    "int": "Int64",
    "float": "Float64",
    "date": "Date",
    "datetime": "Datetime('us')",
    "decimal(18,2)": "Decimal(18, 2)",
}
DUCKDB_TYPES = {
    "str": "VARCHAR",
    "int": "BIGINT",
    "float": "DOUBLE",
    "date": "DATE",
    "datetime": "TIMESTAMP",
    "decimal(18,2)": "DECIMAL(18,2)",
}
CELLS_PER_BATCH = 5_000_000


@dataclass(frozen=True)
class Input:
    """Seeded rows, stored as CSV."""

    shape: Shape
    rows: int
    scales: bool = True  # False for a lookup table, whose keys the other inputs draw from at any scale.
    separator: str = ","
    line_end: str = "\n"
    quoting: Literal["necessary", "always"] = "necessary"
    decimal_comma: bool = False
    files: int = 1
    suffix: str = ".csv"

    @property
    def columns(self) -> list[str]:
        return self.shape(np.random.default_rng(0), np.arange(1, 2)).columns

    def row_count(self, scale: float) -> int:
        return max(self.files, round(self.rows * scale)) if self.scales else self.rows

    def folder(self, root: Path, scale: float) -> Path:
        """The place in the cache. Its name follows the settings and the first rows, so an edit starts afresh."""
        settings = {name: value for name, value in vars(self).items() if name != "shape"}
        first_rows = next(self.batches(0, 5)).drop(pl.selectors.nested()).write_csv()
        digest = zlib.crc32(f"{settings}{first_rows}".encode())
        return root / "inputs" / f"{self.shape.__name__}-{self.row_count(scale)}-{digest:08x}"

    def table(self, folder: Path) -> str:
        return str(folder / f"part-{'*' if self.files > 1 else '0000'}{self.suffix}")

    def generate(self, root: Path, scale: float) -> Path:
        """Fill the cache if need be. The folder appears whole, so an interrupt leaves no short input to be reused."""
        folder = self.folder(root, scale)
        if not folder.exists():
            staging = folder.with_suffix(".partial")
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(parents=True)
            self.fill(staging, scale)
            staging.rename(folder)
        return folder

    def fill(self, folder: Path, scale: float) -> None:
        rows = self.row_count(scale)
        cuts = [rows * part // self.files for part in range(self.files + 1)]
        for part, (start, stop) in enumerate(pairwise(cuts)):
            self.write(folder / f"part-{part:04}{self.suffix}", self.batches(start, stop))

    def batch_rows(self) -> int:
        return CELLS_PER_BATCH // len(self.columns)

    def batches(self, start: int, stop: int) -> Iterator[pl.DataFrame]:
        rng = np.random.default_rng([zlib.crc32(self.shape.__name__.encode()), start])
        size = self.batch_rows()
        for first in range(start, stop, size):
            yield self.shape(rng, np.arange(first, min(first + size, stop)) + 1)

    def write(self, path: Path, batches: Iterator[pl.DataFrame]) -> None:
        with _create(path) as file:
            for index, batch in enumerate(batches):
                text = batch.write_csv(
                    include_header=index == 0,
                    separator=self.separator,
                    line_terminator=self.line_end,
                    quote_style=self.quoting,
                    decimal_comma=self.decimal_comma,
                    datetime_format="%Y-%m-%d %H:%M:%S",
                )
                file.write(text.encode())

    def source(self, folder: Path) -> dict[str, Any]:
        """The entry in sources.yaml. Unlike the peers, Brewery is told nothing of the dialect."""
        return {"type": "csv", "extract": {"table": self.table(folder)}}

    def polars_scan(self, folder: Path, types: Types) -> str:
        schema = polars_schema({name: types.get(name, "str") for name in self.columns})
        return (
            f"pl.scan_csv({self.table(folder)!r}, separator={self.separator!r}, "
            f"decimal_comma={self.decimal_comma}, schema={schema})"
        )

    def duckdb_scan(self, folder: Path, types: Types, options: str = "") -> str:
        schema = {name: DUCKDB_TYPES[types.get(name, "str")] for name in self.columns}
        return (
            f"read_csv('{self.table(folder)}', auto_detect=false, header=true, delim='{self.separator}', quote='\"', "
            f"escape='\"', decimal_separator='{',' if self.decimal_comma else '.'}', columns={schema}, {options}"
        ).rstrip(", ") + ")"


@dataclass(frozen=True)
class Output:
    """A CSV destination. Each contender writes its own, at the `path` that these methods take."""

    streams: ClassVar[bool] = True  # Whether Polars has a lazy sink for it.
    fixed_bytes: ClassVar[bool] = True  # Whether Brewery promises the same bytes, however it is run.

    suffix: str = ".csv"

    def destination(self, path: Path) -> dict[str, Any]:
        return {"type": "csv", "load": {"table": str(path), "mode": "replace"}}

    def polars_sink(self, path: Path) -> str:
        """The method call that makes a lazy frame write here: once it is collected, if this format `streams`."""
        return f"sink_csv({str(path)!r}, datetime_format='%Y-%m-%d %H:%M:%S', lazy=True)"

    def duckdb_sink(self, path: Path, query: str) -> str:
        return f"COPY ({query}) TO '{path}' (FORMAT csv, HEADER)"

    def clear(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def scan(self, path: Path) -> pl.LazyFrame:
        """What was written, for comparison."""
        return pl.scan_csv(path, infer_schema=False)


def polars_schema(types: Types) -> str:
    return "{" + ", ".join(f"{name!r}: pl.{POLARS_TYPES[kind]}" for name, kind in types.items()) + "}"


def _create(path: Path) -> BufferedIOBase:
    if path.suffix == ".zst":
        return zstd.ZstdFile(path, "wb")
    return gzip.open(path, "wb", compresslevel=1) if path.suffix == ".gz" else path.open("wb")
