"""Formats other than plain CSV, read and written. The job is mostly that of the orders."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
from numpy.random import Generator

from benchmarks.case import Cannot, Case
from benchmarks.cases import calculate, cast, keep, needing, on, versus
from benchmarks.cases.core import ORDERS_JOB, TEXT_JOB
from benchmarks.data import ORDERS_10M, WORDS, articles, orders, phrases, pick
from benchmarks.formats import DUCKDB_TYPES, Ids, Input, Output, Types, polars_schema
from brewery.connectors.log.presets import forms_of

AGENTS = ["Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0", "curl/8.5.0", "Wget/1.21"]
LOG_LINE = '{} - {} [{}] "{}" {} {} "{}" "{}"'
LOG_COLUMNS = ["host", "ident", "user", "time", "request", "status", "size", "referer", "user_agent"]
LOG_PATTERN = f"^{forms_of('apache')[0]}$"  # The peers get the quicker of Brewery's own two.


@dataclass(frozen=True)
class CompressedOutput(Output):
    """Polars is given the level that is nearest to Brewery's. DuckDB has no choice."""

    fixed_bytes = False

    def polars_sink(self, path: Path) -> str:
        codec, level = {".gz": ("gzip", 1), ".zst": ("zstd", 3)}[path.suffix]
        return f"sink_csv({str(path)!r}, compression={codec!r}, compression_level={level}, lazy=True)"


@dataclass(frozen=True)
class JsonLinesOutput(Output):
    suffix: str = ".jsonl"

    def destination(self, path: Path) -> dict[str, Any]:
        return {**super().destination(path), "type": "json"}

    def polars_sink(self, path: Path) -> str:
        return f"sink_ndjson({str(path)!r}, lazy=True)"

    def duckdb_sink(self, path: Path, query: str) -> str:
        return f"COPY ({query}) TO '{path}' (FORMAT json)"

    def scan(self, path: Path) -> pl.LazyFrame:
        return pl.scan_ndjson(path)


@dataclass(frozen=True)
class JsonArrayOutput(JsonLinesOutput):
    streams = False

    suffix: str = ".json"

    def polars_sink(self, path: Path) -> str:
        return f"collect(engine='streaming').write_json({str(path)!r})"

    def duckdb_sink(self, path: Path, query: str) -> str:
        return f"COPY ({query}) TO '{path}' (FORMAT json, ARRAY)"

    def scan(self, path: Path) -> pl.LazyFrame:
        return pl.read_json(path).lazy()


@dataclass(frozen=True)
class ParquetOutput(Output):
    fixed_bytes = False

    suffix: str = ".parquet"

    def destination(self, path: Path) -> dict[str, Any]:
        return {**super().destination(path), "type": "parquet"}

    def polars_sink(self, path: Path) -> str:
        return f"sink_parquet({str(path)!r}, compression='snappy', lazy=True)"

    def duckdb_sink(self, path: Path, query: str) -> str:
        return f"COPY ({query}) TO '{path}' (FORMAT parquet, COMPRESSION snappy)"

    def scan(self, path: Path) -> pl.LazyFrame:
        return pl.scan_parquet(path)


@dataclass(frozen=True)
class ExcelOutput(Output):
    streams = False

    suffix: str = ".xlsx"

    def destination(self, path: Path) -> dict[str, Any]:
        return {**super().destination(path), "type": "excel"}

    def polars_sink(self, path: Path) -> str:
        return f"collect(engine='streaming').write_excel({str(path)!r})"

    def scan(self, path: Path) -> pl.LazyFrame:
        return pl.read_excel(path).with_columns(pl.col(pl.Float64).round(9)).lazy()


@dataclass(frozen=True)
class ParquetInput(Input):
    suffix: str = ".parquet"

    def write(self, path: Path, batches: Iterator[pl.DataFrame]) -> None:
        pl.concat(batches).write_parquet(path, compression="snappy")

    def source(self, folder: Path) -> dict[str, Any]:
        return {**super().source(folder), "type": "parquet"}

    def polars_scan(self, folder: Path, types: Types) -> str:
        return f"pl.scan_parquet({self.table(folder)!r})"

    def duckdb_scan(self, folder: Path, types: Types, options: str = "") -> str:
        return f"read_parquet('{self.table(folder)}')"


@dataclass(frozen=True)
class JsonLinesInput(Input):
    """The peers are given the schema, for which Brewery makes a pass of its own."""

    duckdb_format: ClassVar[str] = "newline_delimited"

    suffix: str = ".jsonl"

    def write(self, path: Path, batches: Iterator[pl.DataFrame]) -> None:
        with path.open("wb") as file:
            for batch in batches:
                batch.write_ndjson(file)

    def source(self, folder: Path) -> dict[str, Any]:
        return {**super().source(folder), "type": "json"}

    def polars_scan(self, folder: Path, types: Types) -> str:
        return f"pl.scan_ndjson({self.table(folder)!r}, schema={polars_schema(self._kinds())})"

    def duckdb_scan(self, folder: Path, types: Types, options: str = "") -> str:
        schema = {name: DUCKDB_TYPES[kind] for name, kind in self._kinds().items()}
        return f"read_json('{self.table(folder)}', format='{self.duckdb_format}', columns={schema})"

    def _kinds(self) -> Types:
        dtypes = next(self.batches(0, 1)).schema.items()
        return {name: "int" if dtype.is_integer() else "float" if dtype.is_float() else "str" for name, dtype in dtypes}


@dataclass(frozen=True)
class JsonArrayInput(JsonLinesInput):
    duckdb_format = "array"

    suffix: str = ".json"

    def write(self, path: Path, batches: Iterator[pl.DataFrame]) -> None:
        pl.concat(batches).write_json(path)

    def polars_scan(self, folder: Path, types: Types) -> str:
        return f"pl.read_json({self.table(folder)!r}, schema={polars_schema(self._kinds())}).lazy()"


@dataclass(frozen=True)
class ExcelInput(Input):
    suffix: str = ".xlsx"

    def write(self, path: Path, batches: Iterator[pl.DataFrame]) -> None:
        pl.concat(batches).write_excel(path)

    def source(self, folder: Path) -> dict[str, Any]:
        return {**super().source(folder), "type": "excel"}

    def polars_scan(self, folder: Path, types: Types) -> str:
        return f"pl.read_excel({self.table(folder)!r}, schema_overrides={polars_schema(types)}).lazy()"


@dataclass(frozen=True)
class LogInput(Input):
    """Everyone reads `-` as missing."""

    suffix: str = ".log"

    def write(self, path: Path, batches: Iterator[pl.DataFrame]) -> None:
        with path.open("wb") as file:
            for batch in batches:
                lines = batch.select(pl.format(LOG_LINE, *batch.columns))
                lines.write_csv(file, include_header=False, quote_style="never")

    def source(self, folder: Path) -> dict[str, Any]:
        return {**super().source(folder), "type": "log", "connection": {"preset": "apache"}}

    def polars_scan(self, folder: Path, types: Types) -> str:
        return (
            f"pl.scan_lines({self.table(folder)!r}).select(col('line').str.extract_groups({LOG_PATTERN!r}))"
            f".unnest('line').select(pl.when(pl.all() != '-').then(pl.all())).cast({polars_schema(types)})"
        )

    def duckdb_scan(self, folder: Path, types: Types, options: str = "") -> str:
        lines = (
            f"read_csv('{self.table(folder)}', auto_detect=false, header=false, delim='\x01', quote='', escape='', "
            "columns={'line': 'VARCHAR'})"
        )
        columns = ", ".join(
            f"nullif(entry['{name}'], '-')::{DUCKDB_TYPES[types.get(name, 'str')]} AS \"{name}\""
            for name in LOG_COLUMNS
        )
        return (
            f"(SELECT {columns} FROM (SELECT regexp_extract(line, '{LOG_PATTERN}', {LOG_COLUMNS}) entry FROM {lines}))"
        )


def requests(rng: Generator, ids: Ids) -> pl.DataFrame:
    rows = len(ids)
    return pl.DataFrame(
        {
            "host": phrases(rng, list(map(str, range(256))), 4, rows, ["."]),
            "user": pick(rng, ["-"] * 9 + ["cellar"], rows),
            "time": pl.Series((1_900_000_000 + ids) * 1000).cast(pl.Datetime("ms")).dt.strftime("%d/%b/%Y:%T +0000"),
            "request": "GET /" + phrases(rng, WORDS, 3, rows, ["/"]) + " HTTP/1.1",
            "status": pick(rng, ["200"] * 7 + ["304", "404", "500"], rows),
            "size": rng.integers(100, 100_000, rows),
            "referer": pick(rng, ["-", "https://example.com/", "https://example.com/search?q=malt"], rows),
            "user_agent": pick(rng, AGENTS, rows),
        }
    )


def _to(name: str, output: Output) -> Case:
    return replace(on(ORDERS_JOB, name, ORDERS_10M), output=output)


CASES = [
    replace(ORDERS_JOB, name="to-parquet", output=ParquetOutput(), target=1.25),
    _to("to-jsonl", JsonLinesOutput()),
    _to("to-json", JsonArrayOutput()),
    _to("to-gzip", CompressedOutput(".csv.gz")),
    _to("to-zstd", CompressedOutput(".csv.zst")),
    replace(
        on(
            ORDERS_JOB,
            "to-excel",
            replace(ORDERS_10M, rows=200_000),
            1,
            polars=needing("fastexcel", ORDERS_JOB.contenders["polars"]),
            duckdb=Cannot("needs an extension that its wheel lacks"),
        ),
        output=ExcelOutput(),
    ),
    on(ORDERS_JOB, "from-parquet", ParquetInput(orders, 40_000_000), 1),
    on(ORDERS_JOB, "from-jsonl", JsonLinesInput(orders, 14_000_000), 1),
    on(TEXT_JOB, "from-jsonl-text", JsonLinesInput(articles, 2_200_000), 1),
    on(ORDERS_JOB, "from-json", JsonArrayInput(orders, 2_000_000)),
    on(
        ORDERS_JOB,
        "from-excel",
        ExcelInput(orders, 200_000),
        1,
        polars=needing("fastexcel", ORDERS_JOB.contenders["polars"]),
        duckdb=Cannot("needs an extension that its wheel lacks"),
    ),
    versus(
        "from-log",
        LogInput(requests, 6_500_000),
        [cast(status="int", size="int"), keep("status != 304"), calculate("bits", "size * 8")],
        "main.filter(col('status') != 304).with_columns(bits=col('size') * 8)",
        "SELECT *, size * 8 AS bits FROM $main WHERE status != 304",
        1,
    ),
]
