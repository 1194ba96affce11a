"""The steps that run a user's Python: `script` and `call`. The peers run the same Python, each in its quickest way.

So these cases show what it costs to reach Python. The case `calculate` is like work done without it.
"""

from dataclasses import replace

from benchmarks.case import Step
from benchmarks.cases import cast, versus
from benchmarks.contenders import DuckDB, Polars
from benchmarks.data import ORDERS_10M

CAST = cast(price="float", qty="int")
BY_ROW = "price * qty if price > 0 else 0.0"
BY_COLUMN = "np.where(price > 0, price * qty, 0.0)"
PRICES = f"""
import numpy as np

def total(price, qty):
    return {BY_COLUMN}

def add_total(arrays):
    return dict(total=total(arrays["price"], arrays["qty"]))
"""
QUERY = "SELECT *, total(price, qty) AS total FROM $main"

POLARS_BY_COLUMN = Polars(
    """main.with_columns(total=pl.map_batches(['price', 'qty'],
    lambda columns: pl.Series(total(*(each.to_numpy() for each in columns))), pl.Float64, is_elementwise=True))""",
    setup=PRICES,
)
DUCKDB_BY_COLUMN = DuckDB(
    QUERY,
    setup=f"""{PRICES}
duckdb.create_function(
    'total', lambda price, qty: total(price.to_numpy(), qty.to_numpy()), ['DOUBLE', 'BIGINT'], 'DOUBLE', type='arrow'
)""",
)


def _script(mode: str, value: str) -> Step:
    outputs = {"total": "float"}
    return {"script": {"mode": mode, "inputs": ["price", "qty"], "outputs": outputs, "code": f"total = {value}"}}


CASES = [
    versus("script", ORDERS_10M, [CAST, _script("vectorized", BY_COLUMN)], POLARS_BY_COLUMN, DUCKDB_BY_COLUMN, 1),
    # The peers loop over each batch's lists, which spares them a call for each row.
    versus(
        "script-rows",
        replace(ORDERS_10M, rows=4_000_000),
        [CAST, _script("row", BY_ROW)],
        f"""main.with_columns(total=pl.map_batches(['price', 'qty'],
        lambda columns: pl.Series([{BY_ROW} for price, qty in zip(*(each.to_list() for each in columns))]),
        pl.Float64, is_elementwise=True))""",
        DuckDB(
            QUERY,
            setup=f"""def total(prices, qtys):
    return [{BY_ROW} for price, qty in zip(prices.to_numpy().tolist(), qtys.to_numpy().tolist())]
duckdb.create_function('total', total, ['DOUBLE', 'BIGINT'], 'DOUBLE', type='arrow')""",
        ),
        None,
    ),
    versus(
        "call",
        ORDERS_10M,
        [CAST, {"call": {"function": "prices:add_total", "over": "arrays"}}],
        POLARS_BY_COLUMN,
        DUCKDB_BY_COLUMN,
        None,
        modules={"prices": PRICES},
    ),
]
