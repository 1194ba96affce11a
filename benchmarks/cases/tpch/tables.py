"""The eight tables of TPC-H, as `tpchgen-cli` makes them. Decimals are read as floats."""

import subprocess
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import click
import polars as pl

from benchmarks.cases.files import ParquetInput
from benchmarks.formats import Input, Types

GENERATOR = "tpchgen-cli"
LEAST_SCALE = 0.001  # The generator fails at a scale that leaves it no supplier.
DTYPES = {"str": pl.String, "int": pl.Int64, "float": pl.Float64, "date": pl.Date}

COLUMNS = {  # A column is text unless a type follows its name.
    "lineitem": """l_orderkey:int l_partkey:int l_suppkey:int l_linenumber:int l_quantity:float l_extendedprice:float
        l_discount:float l_tax:float l_returnflag l_linestatus l_shipdate:date l_commitdate:date l_receiptdate:date
        l_shipinstruct l_shipmode l_comment""",
    "orders": """o_orderkey:int o_custkey:int o_orderstatus o_totalprice:float o_orderdate:date o_orderpriority o_clerk
        o_shippriority:int o_comment""",
    "partsupp": "ps_partkey:int ps_suppkey:int ps_availqty:int ps_supplycost:float ps_comment",
    "part": "p_partkey:int p_name p_mfgr p_brand p_type p_size:int p_container p_retailprice:float p_comment",
    "customer": "c_custkey:int c_name c_address c_nationkey:int c_phone c_acctbal:float c_mktsegment c_comment",
    "supplier": "s_suppkey:int s_name s_address s_nationkey:int s_phone s_acctbal:float s_comment",
    "nation": "n_nationkey:int n_name n_regionkey:int n_comment",
    "region": "r_regionkey:int r_name r_comment",
}
ROWS = {  # At scale factor 1. The count of `lineitem` is approximate, since an order has one to seven lines.
    "lineitem": 6_000_000,
    "orders": 1_500_000,
    "partsupp": 800_000,
    "part": 200_000,
    "customer": 150_000,
    "supplier": 10_000,
    "nation": 25,
    "region": 5,
}


@dataclass(frozen=True, kw_only=True)
class CsvTable(Input):
    """The generator takes the place of a shape, and the scale is its scale factor."""

    name: str
    shape: None = None

    @property
    def schema(self) -> Types:
        pairs = (column.partition(":") for column in COLUMNS[self.name].split())
        return {name: kind or "str" for name, _, kind in pairs}

    @property
    def columns(self) -> list[str]:
        return list(self.schema)

    def folder(self, root: Path, scale: float) -> Path:
        return root / "inputs" / f"tpch-{self.name}-{self.row_count(scale)}-{self.suffix.lstrip('.')}"

    def fill(self, folder: Path, scale: float) -> None:
        options = ["--scale-factor", str(max(scale, LEAST_SCALE)), "--tables", self.name, "--output-dir", folder]
        subprocess.run([_generator(), "csv", "--quiet", *options], check=True)
        self.store(folder / f"{self.name}.csv", self.table(folder))

    def store(self, generated: Path, path: str) -> None:
        generated.rename(path)


@dataclass(frozen=True, kw_only=True)
class ParquetTable(CsvTable, ParquetInput):
    """Converted from the CSV, since the generator's own Parquet holds decimals."""

    suffix: str = ".parquet"

    def store(self, generated: Path, path: str) -> None:
        schema = {name: DTYPES[kind] for name, kind in self.schema.items()}
        pl.scan_csv(generated, schema=schema).sink_parquet(path, compression="snappy")
        generated.unlink()


def table(name: str, format: str) -> CsvTable:
    kind = ParquetTable if format == "parquet" else CsvTable
    return kind(name=name, rows=ROWS[name], scales=name not in ("nation", "region"))


def _generator() -> Path:
    try:
        return next(Path(file.locate()) for file in metadata.files(GENERATOR) or () if file.name == GENERATOR)
    except metadata.PackageNotFoundError:
        raise click.ClickException(f"The TPC-H cases need {GENERATOR}. Install the extra `bench`.") from None
