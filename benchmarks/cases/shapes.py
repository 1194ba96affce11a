"""Tables unlike the headline ones, to show whether the speed comes from the general path."""

from dataclasses import replace

import polars as pl
from numpy.random import Generator

from benchmarks.cases import calculate, cast, keep, on, versus
from benchmarks.cases.steps import JOIN, WINDOW
from benchmarks.contenders import DuckDB
from benchmarks.data import ARTICLES, CUSTOMER_COUNT, WORDS, blank, orders, phrases, pick
from benchmarks.formats import Ids, Input


def wide(rng: Generator, ids: Ids) -> pl.DataFrame:
    rows = len(ids)
    return pl.DataFrame(
        {f"c{n}": rng.integers(10_000, size=rows) if n % 3 else pick(rng, WORDS, rows) for n in range(300)}
    )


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
        "mostly-missing",
        SPARSE,
        [cast(n0="int", n1="int"), {"fill_null": {"columns": {"n0": 0}}}, calculate("total", "n0 + n1")],
        "main.with_columns(col('n0').fill_null(0)).with_columns(total=col('n0') + col('n1'))",
        "SELECT * REPLACE (coalesce(n0, 0) AS n0), coalesce(n0, 0) + n1 AS total FROM $main",
        None,
    ),
]
