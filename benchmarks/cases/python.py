"""The orders job with a function of the user's, through the Python API. `--via api` times declared steps."""

from dataclasses import replace
from textwrap import dedent

from benchmarks.case import Cannot, Case, Contender
from benchmarks.cases.core import ORDERS_JOB
from benchmarks.contenders import Program
from benchmarks.data import ORDERS_40M

WARM_REPEATS = 60
"""Whole processes are timed, so each side repeats the job until its start-up hardly counts."""

ORDER = """
    from dataclasses import dataclass
    from brewery import Brewery, Fill, Pot, Pour, Skim, Steep

    @dataclass
    class Order:
        id: int
        customer_id: int
        country: str
        price: float
        qty: int
"""
BATCH_FUNCTION = """
    def add_total(batch, rate):
        return batch.with_columns(total=batch["price"] * batch["qty"] * rate)
"""
ROW_FUNCTION = """
    @dataclass
    class Sale(Order):
        total: float

    def add_total(order: Order, rate) -> Sale:
        total = order.price * order.qty * rate
        return Sale(order.id, order.customer_id, order.country, order.price, order.qty, total)
"""
CSV_LOOP = """
    import csv

    with open("$main", newline="") as source, open("$output", "w", newline="") as result:
        reader, writer = csv.reader(source), csv.writer(result, lineterminator="\\n")
        writer.writerow([*next(reader), "total"])
        for id, customer_id, country, price, qty in reader:
            price, qty = float(price), int(qty)
            if price > 0:
                writer.writerow([int(id), int(customer_id), country, price, qty, price * qty])
"""
WARM_POLARS = f"""
    import polars as pl

    schema = dict(id=pl.Int64, customer_id=pl.Int64, country=pl.String, price=pl.Float64, qty=pl.Int64)
    for _ in range({WARM_REPEATS}):
        orders = pl.scan_csv("$main", schema=schema).filter(pl.col("price") > 0)
        orders.with_columns(total=pl.col("price") * pl.col("qty")).sink_csv("$output", engine="streaming")
"""


def pot(function: str, repeats: int = 1) -> Program:
    brew = f"""
        pot = Pot().add_source(Fill.csv("$main", tea=Order)).add_ingredient(Skim.unless("price > 0"))
        pot.add_ingredient(Steep(add_total, args=dict(rate=1))).add_ingredient(Pour.csv("$output"))
        with Brewery() as brewery:
            for _ in range({repeats}):
                pot.brew(brewery)
    """
    return Program("".join(map(dedent, (ORDER, function, brew))))


def case(name: str, target: float, rows: int = ORDERS_40M.rows, **contenders: Contender | Cannot) -> Case:
    inputs = {"main": replace(ORDERS_40M, rows=rows)}
    return replace(ORDERS_JOB, name=name, inputs=inputs, contenders=contenders, target=target)


CASES = [
    case("api-warm", 2, 1_000_000, api=pot(BATCH_FUNCTION, WARM_REPEATS), polars=Program(WARM_POLARS)),
    case("api-batch", 1.25, api=pot(BATCH_FUNCTION), polars=ORDERS_JOB.contenders["polars"]),
    case("api-rows", 1.5, api=pot(ROW_FUNCTION), csv_loop=Program(CSV_LOOP)),
]
