"""Tables for the tests of reading and of writing Parquet."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 3000
FLAT = pa.table(
    {
        "id": range(ROWS),
        "*": [None if n % 7 == 0 else f"word {n % 50}" * (n % 3) for n in range(ROWS)],
        "^f$": [n / 8 for n in range(ROWS)],
        "flag": [n % 3 == 0 for n in range(ROWS)],
    }
)
RICH = pa.table(
    {
        "day": [date(2031, 1, 2), None],
        "local": [datetime(2031, 1, 2, 3, 4, 5, 6), None],
        "instant": [datetime(2031, 1, 2, tzinfo=UTC), None],
        "money": [Decimal("1.10"), None],
        "span": [timedelta(seconds=5), None],
        "clock": [time(1, 2, 3), None],
        "blob": [b"\0\xff", None],
        "list": [[1, None], None],
        "struct": [{"a": 1, "b": "x"}, None],
        "unsigned": pa.array([2**64 - 1, None], pa.uint64()),
        "small": pa.array([-3, None], pa.int8()),
        "category": pa.array(["x", None]).dictionary_encode(),
    }
)


def rows_in(path):
    """The rows, on which three independent readers must agree."""
    rows = pq.read_table(path).to_pylist()
    assert pl.read_parquet(path).to_dicts() == rows
    assert duckdb.connect().read_parquet(str(path)).to_arrow_table().to_pylist() == rows
    return rows
