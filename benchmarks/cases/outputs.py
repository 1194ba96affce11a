"""Several outputs from one read."""

from benchmarks.cases import cast, versus
from benchmarks.contenders import DuckDB, Polars
from benchmarks.data import ORDERS_40M

SIDE = {"type": "csv", "load": {"table": "out/brewery-side.csv", "mode": "replace"}}

CASES = [
    versus(
        "two-outputs",
        ORDERS_40M,
        [cast(price="float"), {"pour": {"to": SIDE, "where": "price < 100", "keep": False}}],
        Polars(
            "main.filter(col('price') >= 100)",
            beside="main.filter(col('price') < 100).sink_csv('out/polars-side.csv', lazy=True)",
        ),
        DuckDB(
            "SELECT * FROM $main WHERE price >= 100",
            after="COPY (SELECT * FROM $main WHERE price < 100) TO 'out/duckdb-side.csv'",
        ),
        2,
    )
]
