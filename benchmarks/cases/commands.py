"""`brewery copy` and `brewery describe`, against peers that also infer the types themselves."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.case import Case, Job
from benchmarks.cases import cast
from benchmarks.cases.files import ParquetOutput
from benchmarks.contenders import Program
from benchmarks.data import ORDERS_10M
from benchmarks.interfaces import COMMAND, Brewery

_TYPES = {"id": "int", "customer_id": "int", "price": "float", "qty": "int"}


@dataclass(frozen=True)
class Copy:
    def command(self, job: Job, output: Path) -> list[str]:
        return [COMMAND, "copy", job.table("main"), str(output)]


@dataclass(frozen=True)
class Describe:
    """Descriptions differ in form, so the contenders agree only on the row count, which each writes to its output."""

    def command(self, job: Job, output: Path) -> list[str]:
        script = '"$0" describe "$1" --json | sed -E \'s/.*"rows": ([0-9]+), "columns".*/rows\\n\\1/\' > "$2"'
        return ["sh", "-c", script, COMMAND, job.table("main"), str(output)]


_COPYING = {
    "polars": Program("import polars as pl; pl.scan_csv('$main').sink_parquet('$output', compression='snappy')"),
    "duckdb": Program("""import duckdb; duckdb.execute("COPY (FROM '$main') TO '$output' (COMPRESSION snappy)")"""),
}
_DESCRIBING = {
    "polars": Program("""
        import polars as pl
        rows = pl.read_csv('$main', try_parse_dates=True)
        rows.describe(percentiles=None), rows.select(pl.all().approx_n_unique())
        print('rows', rows.height, sep='\\n', file=open('$output', 'w'))"""),
    "duckdb": Program("""
        import duckdb
        (count,), *_ = duckdb.execute("SELECT count FROM (SUMMARIZE FROM '$main')").fetchall()
        print('rows', count, sep='\\n', file=open('$output', 'w'))"""),
}
_INPUTS = {"main": ORDERS_10M}

CASES = [
    Case("copy", _INPUTS, [], {"brewery": Copy(), **_COPYING}, 1.4, ParquetOutput(), schema=_TYPES),
    Case(
        "copy-against-casts",  # Proving the types may cost 15% more than the same job with its casts written.
        _INPUTS,
        [cast(**_TYPES)],
        {"brewery": Copy(), "casts": Brewery()},
        1 / 1.15,
        ParquetOutput(),
    ),
    Case("describe", _INPUTS, [], {"brewery": Describe(), **_DESCRIBING}, 2),
]
