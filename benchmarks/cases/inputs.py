"""The headline jobs on files as people really bring them."""

from dataclasses import replace

import polars as pl
from numpy.random import Generator

from benchmarks.cases import calculate, cast, keep, on, versus
from benchmarks.cases.core import ORDERS_JOB, TEXT_JOB
from benchmarks.contenders import DuckDB, Polars
from benchmarks.data import ARTICLES, ORDERS_10M, ORDERS_40M, articles_in, blank, orders
from benchmarks.formats import Ids, Input

WORLD_WORDS = ["Пиво", "солод", "Ζύθος", "βύνη", "啤酒", "麦芽", "ビール", "맥주", "شعير", "Žatec", "Øl", "🍺"]


def world_articles(rng: Generator, ids: Ids) -> pl.DataFrame:
    return articles_in(WORLD_WORDS, rng, ids)


def precise_orders(rng: Generator, ids: Ids) -> pl.DataFrame:
    return orders(rng, ids).with_columns(price=rng.uniform(-5, 500, len(ids)))


def faulty_orders(rng: Generator, ids: Ids) -> pl.DataFrame:
    frame = orders(rng, ids)
    return frame.with_columns(blank(rng, frame["price"].cast(pl.String), 0.01).fill_null("unknown"))


def deliveries(rng: Generator, ids: Ids) -> pl.DataFrame:
    days = rng.integers(18_000, 20_000, len(ids))
    seconds = days * 86_400 + rng.integers(0, 10**6, len(ids))
    return pl.DataFrame(
        {
            "id": ids,
            "ordered": pl.Series(days).cast(pl.Date),
            "shipped": pl.Series(days + rng.integers(0, 10, len(ids))).cast(pl.Date),
            "updated": pl.Series(seconds * 1000).cast(pl.Datetime("ms")),
        }
    )


CASES = [
    on(ORDERS_JOB, "semicolon", replace(ORDERS_40M, separator=";"), 1.5),
    on(ORDERS_JOB, "decimal-comma", replace(ORDERS_40M, separator=";", decimal_comma=True), 1.5),
    on(ORDERS_JOB, "all-quoted", replace(ORDERS_40M, rows=28_000_000, quoting="always"), 1.5),
    on(TEXT_JOB, "all-quoted-text", replace(ARTICLES, quoting="always"), 1.5),
    on(TEXT_JOB, "non-ascii", Input(world_articles, 3_500_000), 1.5),
    on(ORDERS_JOB, "long-floats", Input(precise_orders, 26_000_000), 1.5),
    versus(
        "dates",
        Input(deliveries, 20_000_000),
        [
            cast(ordered="date", shipped="date", updated="datetime"),
            keep("shipped > ordered"),
            calculate("month", "ordered.dt.strftime('%Y-%m')"),
        ],
        "main.filter(col('shipped') > col('ordered')).with_columns(month=col('ordered').dt.strftime('%Y-%m'))",
        "SELECT *, strftime(ordered, '%Y-%m') AS month FROM $main WHERE shipped > ordered",
        1.5,
    ),
    # Everyone saves the bad rows, each in its own form, so only the main outputs are compared.
    versus(
        "rejects",
        replace(ORDERS_40M, shape=faulty_orders),
        ORDERS_JOB.steps,
        Polars(
            """main.with_columns(col('price').cast(pl.Float64, strict=False))
            .filter(col('price') > 0).with_columns(total=col('price') * col('qty'))""",
            beside="""main.filter(col('price').cast(pl.Float64, strict=False).is_null())
            .sink_csv('out/polars-rejects.csv', lazy=True)""",
            types={**ORDERS_JOB.types, "price": "str"},
        ),
        DuckDB(
            "SELECT *, price * qty AS total FROM $main WHERE price > 0",
            scan_options="store_rejects=true",
            after="COPY (FROM reject_errors ORDER BY line) TO 'out/duckdb-rejects.csv'",
        ),
        1.5,
        max_rejects="5%",
    ),
    on(ORDERS_JOB, "small-files", replace(ORDERS_40M, rows=10_000_000, files=2000), 1.5),
    on(ORDERS_JOB, "gzip", replace(ORDERS_40M, suffix=".csv.gz"), 1),
    on(ORDERS_JOB, "zstd", replace(ORDERS_10M, suffix=".csv.zst")),
]
