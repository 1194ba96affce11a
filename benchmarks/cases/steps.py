"""A case for each step but those in `functions`, on 10 million rows unless the input says otherwise."""

from dataclasses import replace

import polars as pl
from numpy.random import Generator

from benchmarks import data
from benchmarks.case import Case, Step
from benchmarks.cases import calculate, cast, keep, versus
from benchmarks.contenders import DuckDB, Polars
from benchmarks.data import COUNTRIES, CUSTOMERS, ORDERS_10M, ORDERS_40M, WORDS, blank, phrases
from benchmarks.formats import Ids, Input


def contacts(rng: Generator, ids: Ids) -> pl.DataFrame:
    """Stray spaces, gaps and lists."""
    rows = len(ids)
    return pl.DataFrame(
        {
            "id": ids,
            "name": data.pick(rng, ["", " "], rows) + phrases(rng, WORDS, 2, rows, [" ", " ", "  "]) + " ",
            "city": blank(rng, data.pick(rng, WORDS, rows), 0.1),
            "score": blank(rng, pl.Series(rng.integers(100, size=rows)), 0.1),
            "tags": phrases(rng, WORDS, 3, rows, [";", "; ", "-"]),
        }
    )


def other_customers(rng: Generator, ids: Ids) -> pl.DataFrame:
    """A tenth have no orders, and a tenth of the orders have no customer here."""
    return data.customers(rng, ids + data.CUSTOMER_COUNT // 10)


def updates(rng: Generator, ids: Ids) -> pl.DataFrame:
    """Every eleventh order, so that the last ones are new."""
    return data.orders(rng, ids * 11)


def matrix(rng: Generator, ids: Ids) -> pl.DataFrame:
    samples = {f"s{n:04}": rng.integers(10_000, size=len(ids)) for n in range(2000)}
    return pl.DataFrame({"probe": [f"p{n:06}" for n in ids], **samples})


CONTACTS = Input(contacts, 10_000_000)
OTHER_CUSTOMERS = replace(CUSTOMERS, shape=other_customers)


def _join(key: str, how: str) -> list[Step]:
    return [cast(**{key: "int"}), {"join": {"right": "other", "key": key, "how": how}}]


def _sum_and_count(name: str, key: str, target: float, **types: str) -> Case:
    agg = {"revenue": {"func": "sum", "col": "price"}, "orders": {"func": "count", "col": "price"}}
    return versus(
        name,
        ORDERS_40M,
        [cast(price="float", **types), {"aggregate": {"by": [key], "agg": agg}}],
        f"main.group_by('{key}').agg(revenue=col('price').sum(), orders=col('price').count()).sort('{key}')",
        f"SELECT {key}, sum(price) AS revenue, count(price) AS orders FROM $main GROUP BY 1 ORDER BY 1",
        target,
        float_sums=["revenue"],
    )


SORT = versus(
    "sort",
    ORDERS_10M,
    [cast(price="float"), {"sort": {"by": ["price"]}}],
    "main.sort('price', maintain_order=True)",
    "FROM $main ORDER BY price, id::BIGINT",
    1.5,
)

LARGE_JOIN = versus(
    "large-join",
    ORDERS_10M,
    _join("id", "inner"),
    "main.join(other, on='id', maintain_order='left')",
    "FROM $main a JOIN $other b USING (id) ORDER BY id",
    1,
    other=replace(data.SHIPMENTS_40M, rows=10_000_000),
)

JOIN = versus(
    "join",
    ORDERS_40M,
    _join("customer_id", "inner"),
    "main.join(other, on='customer_id', maintain_order='left')",
    "FROM $main a JOIN $other b USING (customer_id) ORDER BY id::BIGINT",
    2,
    other=CUSTOMERS,
)

WINDOW = versus(
    "window",
    ORDERS_10M,
    [
        cast(id="int", customer_id="int", qty="int"),
        {
            "window": {
                "partition_by": "customer_id",
                "order_by": "id",
                "columns": {"n": {"func": "row_number"}, "running": {"func": "cumsum", "col": "qty"}},
            }
        },
    ],
    """main.with_columns(n=col('id').cum_count().over('customer_id', order_by='id'),
    running=col('qty').cum_sum().over('customer_id', order_by='id'))""",
    """SELECT *, row_number() OVER w AS n, sum(qty) OVER w AS running FROM $main
    WINDOW w AS (PARTITION BY customer_id ORDER BY id ROWS UNBOUNDED PRECEDING) ORDER BY id""",
    1,
)

CASES = [
    JOIN,
    _sum_and_count("aggregate-5", "country", 1.5),
    _sum_and_count("aggregate-50k", "customer_id", 1.25, customer_id="int"),
    SORT,
    versus(
        "deduplicate",
        ORDERS_10M,
        [{"deduplicate": {"columns": ["customer_id", "country", "qty"]}}],
        "main.unique(['customer_id', 'country', 'qty'], keep='first', maintain_order=True)",
        "SELECT DISTINCT ON (customer_id, country, qty) * FROM $main ORDER BY id::BIGINT",
        1.5,
    ),
    versus(
        "select",
        ORDERS_10M,
        [{"select": {"columns": ["price", "id", "country"]}}],
        "main.select('price', 'id', 'country')",
        "SELECT price, id, country FROM $main",
        1,
    ),
    versus(
        "drop",
        ORDERS_10M,
        [{"drop": {"columns": ["country"]}}],
        "main.drop('country')",
        "SELECT * EXCLUDE (country) FROM $main",
        1,
    ),
    versus(
        "rename",
        ORDERS_10M,
        [{"rename": {"mapping": {"qty": "quantity"}}}],
        "main.rename({'qty': 'quantity'})",
        "SELECT * RENAME (qty AS quantity) FROM $main",
        1,
    ),
    versus(
        "cast", ORDERS_10M, [cast(id="int", customer_id="int", price="float", qty="float")], "main", "FROM $main", 1
    ),
    versus(
        "filter",
        ORDERS_10M,
        [cast(price="float"), keep("price > 100 and country != 'FR'")],
        "main.filter(col('price') > 100, col('country') != 'FR')",
        "FROM $main WHERE price > 100 AND country != 'FR'",
        1,
    ),
    versus(
        "calculate",
        ORDERS_10M,
        [cast(price="float", qty="int"), calculate("total", "price * qty")],
        "main.with_columns(total=col('price') * col('qty'))",
        "SELECT *, price * qty AS total FROM $main",
        1,
    ),
    versus(
        "check",
        ORDERS_10M,
        [
            cast(id="int", price="float", qty="int"),
            {
                "check": {
                    "not_null": ["customer_id"],
                    "unique": ["id"],
                    "min": {"price": -5},
                    "max": {"qty": 10},
                    "in": {"country": COUNTRIES},
                    "pattern": {"customer_id": "^[0-9]+$"},
                    "expr": "price * qty <= 5000",
                }
            },
        ],
        Polars(
            "main",
            beside=f"""main.select(unique=col('id').n_unique() == pl.len(), valid=(
            col('customer_id').is_not_null() & (col('price') >= -5) & (col('qty') <= 10)
            & col('country').is_in({COUNTRIES}) & col('customer_id').str.contains('^[0-9]+$')
            & (col('price') * col('qty') <= 5000)).all()).filter(~(col('unique') & col('valid')))""",
        ),
        DuckDB(
            "FROM $main",
            after=f"""SELECT error('check failed') FROM $main HAVING count(DISTINCT id) != count(*) OR NOT bool_and(
            customer_id IS NOT NULL AND price >= -5 AND qty <= 10 AND country IN {tuple(COUNTRIES)}
            AND regexp_full_match(customer_id, '[0-9]+') AND price * qty <= 5000)""",
        ),
        1,
    ),
    versus(
        "union",
        ORDERS_10M,
        [{"union": {"right": "other"}}],
        "pl.concat([main, other])",
        "FROM $main UNION ALL FROM $other",
        1,
        other=Input(updates, 1_000_000),
    ),
    versus(
        "merge",
        ORDERS_10M,
        [cast(id="int"), {"merge": {"right": "other", "key": "id"}}],
        "pl.concat([main.join(other, on='id', how='anti', maintain_order='left'), other])",
        "(FROM $main a ANTI JOIN $other b USING (id) ORDER BY id) UNION ALL FROM $other",
        1,
        other=Input(updates, 1_000_000),
    ),
    versus(
        "left-join",
        ORDERS_10M,
        _join("customer_id", "left"),
        "main.join(other, on='customer_id', how='left', maintain_order='left')",
        "FROM $main a LEFT JOIN $other b USING (customer_id) ORDER BY id::BIGINT",
        1,
        other=OTHER_CUSTOMERS,
    ),
    versus(
        "outer-join",
        ORDERS_10M,
        _join("customer_id", "outer"),
        """main.join(other, on='customer_id', how='full', coalesce=True, maintain_order='left')
        .sort('customer_id', maintain_order=True)""",
        "FROM $main a FULL JOIN $other b USING (customer_id) ORDER BY customer_id, id::BIGINT",
        1,
        other=OTHER_CUSTOMERS,
    ),
    LARGE_JOIN,
    versus(
        "pivot",
        ORDERS_10M,
        [
            cast(customer_id="int", qty="int"),
            {"pivot": {"index": ["customer_id"], "column": "country", "values": "qty", "aggfunc": "sum"}},
        ],
        """main.group_by('customer_id', 'country').agg(col('qty').sum()).collect(engine='streaming')
        .pivot('country', index='customer_id', values='qty', sort_columns=True).lazy().sort('customer_id')""",
        f"PIVOT $main ON country IN {tuple(sorted(COUNTRIES))} USING sum(qty) GROUP BY customer_id ORDER BY 1",
        1,
    ),
    # The peers' own unpivots do not promise to finish one column before they start the next.
    versus(
        "unpivot",
        ORDERS_10M,
        [{"unpivot": {"id_vars": ["id"], "value_vars": ["price", "qty"]}}],
        "pl.concat([main.select('id', variable=pl.lit(name), value=name) for name in ('price', 'qty')])",
        "SELECT id, 'price' AS variable, price AS value FROM $main UNION ALL SELECT id, 'qty', qty FROM $main",
        1,
    ),
    WINDOW,
    versus(
        "share-of-total",
        ORDERS_10M,
        [cast(price="float"), calculate("share", "price / price.sum()")],
        "main.with_columns(share=col('price') / col('price').sum())",
        "SELECT *, price / (SELECT sum(price) FROM $main) AS share FROM $main",
        1,
        float_sums=["share"],
    ),
    versus(
        "fill_null",
        CONTACTS,
        [cast(score="int"), {"fill_null": {"columns": {"city": "unknown", "score": 0}}}],
        "main.with_columns(col('city').fill_null('unknown'), col('score').fill_null(0))",
        "SELECT * REPLACE (coalesce(city, 'unknown') AS city, coalesce(score, 0) AS score) FROM $main",
        1,
    ),
    versus(
        "trim",
        CONTACTS,
        [{"trim": {"columns": ["name"]}}],
        "main.with_columns(col('name').str.strip_chars())",
        "SELECT * REPLACE (trim(name) AS name) FROM $main",
        1,
    ),
    versus(
        "clean",
        CONTACTS,
        [{"clean": {"columns": ["name"], "case": "lower"}}],
        r"main.with_columns(col('name').str.strip_chars().str.replace_all(r'\s+', ' ').str.to_lowercase())",
        r"SELECT * REPLACE (lower(regexp_replace(trim(name), '\s+', ' ', 'g')) AS name) FROM $main",
        1,
    ),
    versus(
        "drop_nulls",
        CONTACTS,
        [{"drop_nulls": {"columns": ["city", "score"]}}],
        "main.drop_nulls(['city', 'score'])",
        "FROM $main WHERE city IS NOT NULL AND score IS NOT NULL",
        1,
    ),
    versus(
        "text_to_rows",
        CONTACTS,
        [{"text_to_rows": {"column": "tags", "sep": ";"}}],
        "main.with_columns(col('tags').str.split(';')).explode('tags').with_columns(col('tags').str.strip_chars())",
        "SELECT * REPLACE (trim(unnest(string_split(tags, ';'))) AS tags) FROM $main",
        1,
    ),
    versus(
        "transpose",
        Input(matrix, 1000),
        [{"transpose": {"index_col": "probe", "header_name": "specimen"}}],
        """main.collect(engine='streaming')
        .transpose(include_header=True, header_name='specimen', column_names='probe').lazy()""",
        """PIVOT (UNPIVOT $main ON COLUMNS(* EXCLUDE probe) INTO NAME specimen VALUE cell)
        ON probe USING first(cell) ORDER BY specimen""",
        1,
    ),
]
