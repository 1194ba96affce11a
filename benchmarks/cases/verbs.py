"""Decimals, times, nested values and the everyday functions, each by itself in a short job."""

from dataclasses import replace

import polars as pl
from numpy.random import Generator

from benchmarks.case import Cannot, Case
from benchmarks.cases import aggregate, calculate, cast, keep, select, sort, versus
from benchmarks.cases.files import ParquetInput
from benchmarks.cases.inputs import deliveries
from benchmarks.data import ARTICLES, CUSTOMERS, ORDERS_10M, ORDERS_40M, WORDS, phrases, pick
from benchmarks.formats import Ids, Input

MONEY = "decimal(18,2)"
DELIVERIES = Input(deliveries, 8_000_000)
ARTICLES_2M = replace(ARTICLES, rows=2_000_000)
FEW_CUSTOMERS = replace(CUSTOMERS, rows=20_000)


def baskets(rng: Generator, ids: Ids) -> pl.DataFrame:
    rows = len(ids)
    buyer = pl.DataFrame({"age": rng.integers(18, 90, rows), "town": pick(rng, WORDS, rows)})
    return pl.DataFrame({"id": ids, "buyer": buyer.to_struct(), "items": phrases(rng, WORDS, 3, rows).str.split(" ")})


BASKETS = ParquetInput(baskets, 5_000_000)


def function(name: str, main: Input, expr: str, polars: str | Cannot, sql: str, **types: str) -> Case:
    """A job that adds the column `x`."""
    steps = [*([cast(**types)] if types else []), calculate("x", expr)]
    query = polars if isinstance(polars, Cannot) else f"main.with_columns(x={polars})"
    return versus(name, main, steps, query, f"SELECT *, {sql} AS x FROM $main", 1)


def per_customer(name: str, result: dict[str, object], polars: str, sql: str) -> Case:
    return versus(
        name,
        ORDERS_10M,
        [cast(id="int", customer_id="int", qty="int"), {"aggregate": {"by": "customer_id", "agg": {"x": result}}}],
        f"main.group_by('customer_id').agg(x={polars}).sort('customer_id')",
        f"SELECT customer_id, {sql} AS x FROM $main GROUP BY ALL ORDER BY 1",
        1,
        float_sums=["x"] if name == "quantile" else [],
    )


def filtering_join(how: str) -> Case:
    return versus(
        f"join-{how}",
        ORDERS_10M,
        [cast(id="int", customer_id="int"), {"join": {"right": "other", "key": "customer_id", "how": how}}],
        f"main.join(other, on='customer_id', how={how!r}, maintain_order='left')",
        f"FROM $main m {how} JOIN $other o USING (customer_id) ORDER BY id",
        1,
        other=FEW_CUSTOMERS,
    )


CASES = [
    versus(
        "orders-decimal",
        ORDERS_40M,
        [
            cast(id="int", customer_id="int", price=MONEY, qty="int"),
            keep("price > 0"),
            calculate("total", "price * qty"),
        ],
        "main.filter(col('price') > 0).with_columns(total=col('price') * col('qty'))",
        "SELECT *, price * qty AS total FROM $main WHERE price > 0",
        2,
    ),
    versus(
        "decimal-sum",
        ORDERS_10M,
        [cast(price=MONEY), aggregate("country", total="sum price")],
        "main.group_by('country').agg(total=pl.sum('price')).sort('country')",
        "SELECT country, sum(price) AS total FROM $main GROUP BY ALL ORDER BY 1",
        1,
    ),
    function(
        "decimal-round",
        ORDERS_10M,
        "round(price * 0.19, 2)",
        "(col('price').cast(pl.Decimal(20, 4)) * 19 / 100).round(2, 'half_away_from_zero').cast(pl.Decimal(18, 2))",
        "round(price * 0.19, 2)",
        price=MONEY,
    ),
    function(
        "add-months",
        DELIVERIES,
        "ordered + months(1)",
        "col('ordered').dt.offset_by('1mo')",
        "(ordered + INTERVAL 1 MONTH)::DATE",
        ordered="date",
    ),
    function(
        "floor-time",
        DELIVERIES,
        "updated.dt.floor('hour')",
        "col('updated').dt.truncate('1h')",
        "date_trunc('hour', updated)",
        updated="datetime",
    ),
    function(
        "local-hour",
        DELIVERIES,
        "updated.dt.tz_localize('UTC').dt.tz_convert('Europe/Berlin').dt.hour",
        "col('updated').dt.replace_time_zone('UTC').dt.convert_time_zone('Europe/Berlin').dt.hour()",
        "hour(timezone('Europe/Berlin', timezone('UTC', updated)))",
        updated="datetime",
    ),
    function(
        "coalesce",
        ARTICLES_2M,
        "coalesce(reference, city)",
        "pl.coalesce('reference', 'city')",
        "coalesce(reference, city)",
    ),
    function(
        "map",
        ORDERS_10M,
        "country.map({'FR': 'France', 'DE': 'Germany'}, 'other')",
        "col('country').replace_strict({'FR': 'France', 'DE': 'Germany'}, default='other')",
        "CASE country WHEN 'FR' THEN 'France' WHEN 'DE' THEN 'Germany' ELSE 'other' END",
    ),
    function("sha256", ARTICLES_2M, "sha256(sku)", Cannot("it has no SHA-256"), "sha256(sku)"),
    function(
        "split", ARTICLES_2M, "title.str.split(' ')[1]", "col('title').str.split(' ').list[1]", "split(title, ' ')[2]"
    ),
    function(
        "normalize", ARTICLES_2M, "title.str.normalize('NFC')", "col('title').str.normalize()", "nfc_normalize(title)"
    ),
    per_customer(
        "quantile",
        {"func": "quantile", "col": "qty", "q": 0.9},
        "col('qty').quantile(0.9, 'linear')",
        "quantile_cont(qty, 0.9)",
    ),
    per_customer(
        "joined-text",
        {"func": "join", "col": "country"},
        "col('country').str.join(',')",
        "string_agg(country ORDER BY id)",
    ),
    filtering_join("semi"),
    filtering_join("anti"),
    versus(
        "top-rows",
        ORDERS_10M,
        [cast(id="int", price="float"), sort("-price", "id"), {"limit": {"rows": 100}}],
        "main.sort('price', 'id', descending=[True, False]).head(100)",
        "FROM $main ORDER BY price DESC, id LIMIT 100",
        1,
    ),
    versus(  # Each engine draws its own sample, so all rows are kept, to compare them.
        "sample",
        ORDERS_10M,
        [cast(id="int"), {"sample": {"fraction": 1, "seed": 1}}],
        "main.filter(pl.int_range(pl.len()).hash(1) <= 2**64 - 1)",
        "FROM $main WHERE random() <= 1",
        1,
    ),
    versus(
        "explode",
        BASKETS,
        [select("id", "items"), {"explode": {"column": "items"}}],
        "main.select('id', 'items').explode('items')",
        "SELECT id, unnest(items) AS items FROM $main",
        1,
    ),
    versus(
        "flatten",
        BASKETS,
        [select("id", "buyer"), {"flatten": {"columns": ["buyer"]}}],
        "main.select('id', col('buyer').struct.unnest().name.prefix('buyer.'))",
        'SELECT id, buyer.age AS "buyer.age", buyer.town AS "buyer.town" FROM $main',
        1,
    ),
]
