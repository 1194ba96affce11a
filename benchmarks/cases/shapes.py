"""Tables unlike the headline ones, to show whether the speed comes from the general path."""

from dataclasses import replace

import polars as pl
from numpy.random import Generator

from benchmarks.cases import calculate, cast, keep, on, versus
from benchmarks.cases.steps import JOIN, WINDOW
from benchmarks.contenders import DuckDB
from benchmarks.data import ARTICLES, CUSTOMER_COUNT, ORDERS_10M, WORDS, blank, orders, phrases, pick
from benchmarks.formats import Ids, Input


def wide(rng: Generator, ids: Ids) -> pl.DataFrame:
    rows = len(ids)
    return pl.DataFrame(
        {f"c{n}": rng.integers(10_000, size=rows) if n % 3 else pick(rng, WORDS, rows) for n in range(300)}
    )


def labels(rng: Generator, ids: Ids) -> pl.DataFrame:
    """A row for each number that a cell of `wide` can hold."""
    return pl.DataFrame({"c100": ids - 1, "label": phrases(rng, WORDS, 2, len(ids))})


def one_text_column(rng: Generator, ids: Ids) -> pl.DataFrame:
    """Three million values are possible."""
    return pl.DataFrame({"value": phrases(rng, WORDS, 6, len(ids))})


def one_column(rng: Generator, ids: Ids) -> pl.DataFrame:
    return pl.DataFrame({"value": rng.integers(10**9, size=len(ids))})


def long_cells(rng: Generator, ids: Ids) -> pl.DataFrame:
    """Cells of about 10 KB, with commas, quotes and line breaks. About a third are repeats."""
    paragraphs = phrases(rng, WORDS, 150, 100, [" "] * 90 + [", "] * 7 + ["\n", "\n", '" '])
    body = phrases(rng, paragraphs.to_list(), 10, len(ids), ["\n"])
    return pl.DataFrame({"id": ids, "body": pick(rng, body, len(ids)), "stars": rng.integers(1, 6, len(ids))})


def skewed_orders(rng: Generator, ids: Ids) -> pl.DataFrame:
    """One customer has about four rows in ten."""
    return orders(rng, ids).with_columns(customer_id=rng.zipf(1.5, len(ids)) % CUSTOMER_COUNT)


def sparse(rng: Generator, ids: Ids) -> pl.DataFrame:
    numbers = {f"n{n}": pl.Series(rng.integers(1000, size=len(ids))) for n in range(10)}
    words = {f"w{n}": pick(rng, WORDS, len(ids)) for n in range(10)}
    return pl.DataFrame({"id": ids} | {name: blank(rng, values, 0.9) for name, values in (numbers | words).items()})


SKEWED = Input(skewed_orders, 10_000_000)
LONG_CELLS = Input(long_cells, 50_000)
SPARSE = Input(sparse, 10_000_000)
SHORT_WIDE = Input(wide, 100_000)
WIDE_NUMBERS = [f"c{n}" for n in range(300) if n % 3]
WIDE_WORDS = [f"c{n}" for n in range(0, 300, 3)]
NUMBERED = "(SELECT *, row_number() OVER () AS place FROM $main)"  # For an input that has no id to order by.


def _in_one_thread(query: str) -> DuckDB:
    """DuckDB's parallel reader gives up on the long cells."""
    return DuckDB(query, scan_options="parallel=false")


CASES = [
    versus(
        "wide",
        Input(wide, 300_000),
        [cast(c100="int", c200="int"), keep("c100 > 1000"), calculate("total", "c100 + c200")],
        "main.filter(col('c100') > 1000).with_columns(total=col('c100') + col('c200'))",
        "SELECT *, c100 + c200 AS total FROM $main WHERE c100 > 1000",
        None,
    ),
    versus(
        "wide-sort",
        SHORT_WIDE,
        [cast(c100="int"), {"sort": {"by": ["c100"]}}],
        "main.sort('c100', maintain_order=True)",
        f"SELECT * EXCLUDE (place) FROM {NUMBERED} ORDER BY c100, place",
        None,
    ),
    versus(
        "wide-join",
        SHORT_WIDE,
        [cast(c100="int"), {"join": {"right": "other", "key": "c100"}}],
        "main.join(other, on='c100', maintain_order='left')",
        f"SELECT * EXCLUDE (place) FROM {NUMBERED} a JOIN $other b USING (c100) ORDER BY place",
        None,
        other=Input(labels, 10_000, scales=False),
    ),
    versus(
        "wide-computed",
        SHORT_WIDE,
        [
            cast(**dict.fromkeys(WIDE_NUMBERS, "int"), **dict.fromkeys(WIDE_WORDS, "str")),
            *(calculate(name, f"{name} * 2 + 1") for name in WIDE_NUMBERS),
            *(calculate(name, f"{name}.str.lower()") for name in WIDE_WORDS),
        ],
        f"main.with_columns(col({WIDE_NUMBERS}) * 2 + 1, col({WIDE_WORDS}).str.to_lowercase())",
        "SELECT * REPLACE ({}, {}) FROM $main".format(
            ", ".join(f"{name} * 2 + 1 AS {name}" for name in WIDE_NUMBERS),
            ", ".join(f"lower({name}) AS {name}" for name in WIDE_WORDS),
        ),
        None,
    ),
    versus(
        "one-text-deduplicate",
        Input(one_text_column, 5_000_000),
        [{"deduplicate": {"columns": ["value"]}}],
        "main.unique(maintain_order=True)",
        f"SELECT value FROM {NUMBERED} GROUP BY value ORDER BY min(place)",
        None,
    ),
    versus(
        "one-column",
        Input(one_column, 50_000_000),
        [cast(value="int"), keep("value > 100000000")],
        "main.filter(col('value') > 100000000)",
        "FROM $main WHERE value > 100000000",
        None,
    ),
    versus(
        "long-cells",
        LONG_CELLS,
        [cast(stars="int"), keep("stars > 1")],
        "main.filter(col('stars') > 1)",
        _in_one_thread("FROM $main WHERE stars > 1"),
        None,
    ),
    versus(
        "long-deduplicate",
        LONG_CELLS,
        [{"deduplicate": {"columns": ["body"]}}],
        "main.unique('body', keep='first', maintain_order=True)",
        _in_one_thread("SELECT DISTINCT ON (body) * FROM $main ORDER BY id::BIGINT"),
        None,
    ),
    versus(
        "long-sort",
        LONG_CELLS,
        [{"sort": {"by": ["body"]}}],
        "main.sort('body', maintain_order=True)",
        _in_one_thread("FROM $main ORDER BY body, id::BIGINT"),
        None,
    ),
    versus(
        "skewed-aggregate",
        SKEWED,
        [cast(customer_id="int", qty="int"), {"aggregate": {"by": ["customer_id"], "agg": {"qty": "sum"}}}],
        "main.group_by('customer_id').agg(col('qty').sum()).sort('customer_id')",
        "SELECT customer_id, sum(qty) AS qty FROM $main GROUP BY 1 ORDER BY 1",
        None,
    ),
    versus(
        "skewed-sort",
        SKEWED,
        [cast(customer_id="int"), {"sort": {"by": ["customer_id"]}}],
        "main.sort('customer_id', maintain_order=True)",
        "FROM $main ORDER BY customer_id, id::BIGINT",
        None,
    ),
    on(JOIN, "skewed-join", SKEWED),
    on(WINDOW, "skewed-window", SKEWED),
    versus(
        "text-deduplicate",
        replace(ARTICLES, rows=2_000_000),
        [{"deduplicate": {}}],
        "main.unique(keep='first', maintain_order=True)",
        "SELECT * FROM (SELECT DISTINCT * FROM $main) ORDER BY id::BIGINT",
        None,
    ),
    versus(
        "median-5",
        ORDERS_10M,
        [cast(price="float"), {"aggregate": {"by": ["country"], "agg": {"price": "median"}}}],
        "main.group_by('country').agg(col('price').median()).sort('country')",
        "SELECT country, median(price) AS price FROM $main GROUP BY 1 ORDER BY 1",
        None,
        float_sums=["price"],
    ),
    versus(
        "mostly-missing",
        SPARSE,
        [cast(n0="int", n1="int"), {"fill_null": {"columns": {"n0": 0}}}, calculate("total", "n0 + n1")],
        "main.with_columns(col('n0').fill_null(0)).with_columns(total=col('n0') + col('n1'))",
        "SELECT * REPLACE (coalesce(n0, 0) AS n0), coalesce(n0, 0) + n1 AS total FROM $main",
        None,
    ),
    versus(
        "missing-aggregate",
        SPARSE,
        [
            cast(n0="int", n1="int", n2="int"),
            {"aggregate": {"by": ["w0"], "agg": {"n0": "sum", "n1": "mean", "n2": "max", "w1": "count"}}},
        ],
        """main.group_by('w0').agg(col('n0').sum(), col('n1').mean(), col('n2').max(), col('w1').count())
        .sort('w0', nulls_last=True)""",
        "SELECT w0, sum(n0) AS n0, avg(n1) AS n1, max(n2) AS n2, count(w1) AS w1 FROM $main GROUP BY 1 ORDER BY 1",
        None,
        float_sums=["n1"],
    ),
    versus(
        "all-computed",
        ORDERS_10M,
        [
            cast(id="int", customer_id="int", price="float", qty="int"),
            calculate("id", "id + 1000"),
            calculate("customer_id", "customer_id * 7"),
            calculate("country", "country.str.lower()"),
            calculate("price", "price * 1.2"),
            calculate("qty", "qty - 1"),
        ],
        """main.select(col('id') + 1000, col('customer_id') * 7, col('country').str.to_lowercase(),
        col('price') * 1.2, col('qty') - 1)""",
        """SELECT id + 1000 AS id, customer_id * 7 AS customer_id, lower(country) AS country,
        price * 1.2 AS price, qty - 1 AS qty FROM $main""",
        None,
    ),
]
