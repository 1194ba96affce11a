"""The TPC-H queries that join, filter and aggregate once."""

from benchmarks.cases import aggregate, calculate, keep, select, sort
from benchmarks.cases.tpch.query import NET, SQL_NET, Query, join

CUSTOMER_COLUMNS = ["c_custkey", "c_name", "c_acctbal", "n_name", "c_address", "c_phone", "c_comment"]
Q10_COLUMNS = [*CUSTOMER_COLUMNS[:2], "revenue", *CUSTOMER_COLUMNS[2:]]
Q19_CHOICES = [  # The brand, the containers, the least quantity and the greatest size.
    ("Brand#12", ["SM CASE", "SM BOX", "SM PACK", "SM PKG"], 1, 5),
    ("Brand#23", ["MED BAG", "MED BOX", "MED PKG", "MED PACK"], 10, 10),
    ("Brand#34", ["LG CASE", "LG BOX", "LG PACK", "LG PKG"], 20, 15),
]


def _any_choice(condition: str, either: str) -> str:
    return either.join(
        f"({condition.format(brand=brand, containers=containers, least=least, most=least + 10, size=size)})"
        for brand, containers, least, size in Q19_CHOICES
    )


QUERIES = [
    Query(
        1,
        "lineitem",
        [
            keep("l_shipdate <= '1998-09-02'"),
            NET,
            calculate("charge", "net * (1 + l_tax)"),
            aggregate(
                "l_returnflag",
                "l_linestatus",
                sum_qty="sum l_quantity",
                sum_base_price="sum l_extendedprice",
                sum_disc_price="sum net",
                sum_charge="sum charge",
                avg_qty="mean l_quantity",
                avg_price="mean l_extendedprice",
                avg_disc="mean l_discount",
                count_order="size l_quantity",
            ),
        ],
        """lineitem.filter(col('l_shipdate') <= date(1998, 9, 2)).group_by('l_returnflag', 'l_linestatus')
        .agg(sum_qty=pl.sum('l_quantity'), sum_base_price=pl.sum('l_extendedprice'), sum_disc_price=net.sum(),
            sum_charge=(net * (1 + col('l_tax'))).sum(), avg_qty=pl.mean('l_quantity'),
            avg_price=pl.mean('l_extendedprice'), avg_disc=pl.mean('l_discount'), count_order=pl.len())
        .sort('l_returnflag', 'l_linestatus')""",
        f"""SELECT l_returnflag, l_linestatus, sum(l_quantity) AS sum_qty, sum(l_extendedprice) AS sum_base_price,
            sum({SQL_NET}) AS sum_disc_price, sum({SQL_NET} * (1 + l_tax)) AS sum_charge, avg(l_quantity) AS avg_qty,
            avg(l_extendedprice) AS avg_price, avg(l_discount) AS avg_disc, count(*) AS count_order
        FROM $lineitem WHERE l_shipdate <= DATE '1998-09-02' GROUP BY ALL ORDER BY 1, 2""",
        ["sum_base_price", "sum_disc_price", "sum_charge", "avg_qty", "avg_price", "avg_disc"],
    ),
    Query(
        3,
        "lineitem",
        [
            join("orders", l_orderkey="o_orderkey"),
            join("customer", o_custkey="c_custkey"),
            keep("c_mktsegment == 'BUILDING' and o_orderdate < '1995-03-15' and l_shipdate > '1995-03-15'"),
            NET,
            aggregate("l_orderkey", "o_orderdate", "o_shippriority", revenue="sum net"),
            sort("-revenue", "o_orderdate"),
            select("l_orderkey", "revenue", "o_orderdate", "o_shippriority"),
        ],
        """lineitem.join(orders, left_on='l_orderkey', right_on='o_orderkey')
        .join(customer, left_on='o_custkey', right_on='c_custkey')
        .filter(col('c_mktsegment') == 'BUILDING', col('o_orderdate') < date(1995, 3, 15),
            col('l_shipdate') > date(1995, 3, 15))
        .group_by('l_orderkey', 'o_orderdate', 'o_shippriority').agg(revenue=net.sum())
        .sort('revenue', 'o_orderdate', descending=[True, False])
        .select('l_orderkey', 'revenue', 'o_orderdate', 'o_shippriority')""",
        f"""SELECT l_orderkey, sum({SQL_NET}) AS revenue, o_orderdate, o_shippriority
        FROM $lineitem l JOIN $orders o ON l_orderkey = o_orderkey JOIN $customer c ON o_custkey = c_custkey
        WHERE c_mktsegment = 'BUILDING' AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
        GROUP BY ALL ORDER BY revenue DESC, o_orderdate""",
        ["revenue"],
    ),
    Query(
        5,
        "lineitem",
        [
            join("orders", l_orderkey="o_orderkey"),
            join("customer", o_custkey="c_custkey"),
            join("supplier", l_suppkey="s_suppkey", c_nationkey="s_nationkey"),
            join("nation", c_nationkey="n_nationkey"),
            join("region", n_regionkey="r_regionkey"),
            keep("r_name == 'ASIA' and '1994-01-01' <= o_orderdate < '1995-01-01'"),
            NET,
            aggregate("n_name", revenue="sum net"),
            sort("-revenue"),
        ],
        """lineitem.join(orders, left_on='l_orderkey', right_on='o_orderkey')
        .join(customer, left_on='o_custkey', right_on='c_custkey')
        .join(supplier, left_on=['l_suppkey', 'c_nationkey'], right_on=['s_suppkey', 's_nationkey'])
        .join(nation, left_on='c_nationkey', right_on='n_nationkey')
        .join(region, left_on='n_regionkey', right_on='r_regionkey')
        .filter(col('r_name') == 'ASIA', col('o_orderdate').is_between(date(1994, 1, 1), date(1995, 1, 1), 'left'))
        .group_by('n_name').agg(revenue=net.sum()).sort('revenue', descending=True)""",
        f"""SELECT n_name, sum({SQL_NET}) AS revenue
        FROM $lineitem l JOIN $orders o ON l_orderkey = o_orderkey JOIN $customer c ON o_custkey = c_custkey
        JOIN $supplier s ON l_suppkey = s_suppkey AND c_nationkey = s_nationkey
        JOIN $nation n ON s_nationkey = n_nationkey JOIN $region r ON n_regionkey = r_regionkey
        WHERE r_name = 'ASIA' AND o_orderdate >= DATE '1994-01-01' AND o_orderdate < DATE '1995-01-01'
        GROUP BY ALL ORDER BY revenue DESC""",
        ["revenue"],
    ),
    Query(
        6,
        "lineitem",
        [
            keep("'1994-01-01' <= l_shipdate < '1995-01-01' and 0.05 <= l_discount <= 0.07 and l_quantity < 24"),
            calculate("saved", "l_extendedprice * l_discount"),
            aggregate(revenue="sum saved"),
        ],
        """lineitem.filter(col('l_shipdate').is_between(date(1994, 1, 1), date(1995, 1, 1), 'left'),
            col('l_discount').is_between(0.05, 0.07), col('l_quantity') < 24)
        .select(revenue=(col('l_extendedprice') * col('l_discount')).sum())""",
        """SELECT sum(l_extendedprice * l_discount) AS revenue FROM $lineitem
        WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
            AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
        ["revenue"],
    ),
    Query(
        7,
        "lineitem",
        [
            join("supplier", l_suppkey="s_suppkey"),
            join("orders", l_orderkey="o_orderkey"),
            join("customer", o_custkey="c_custkey"),
            join("nation", s_nationkey="n_nationkey"),
            join("nation", c_nationkey="n_nationkey"),
            {"rename": {"mapping": {"n_name": "supp_nation", "n_name_r": "cust_nation"}}},
            keep(
                "(supp_nation == 'FRANCE' and cust_nation == 'GERMANY'"
                " or supp_nation == 'GERMANY' and cust_nation == 'FRANCE')"
                " and '1995-01-01' <= l_shipdate <= '1996-12-31'"
            ),
            calculate("l_year", "l_shipdate.dt.year"),
            NET,
            aggregate("supp_nation", "cust_nation", "l_year", revenue="sum net"),
        ],
        """lineitem.join(supplier, left_on='l_suppkey', right_on='s_suppkey')
        .join(orders, left_on='l_orderkey', right_on='o_orderkey')
        .join(customer, left_on='o_custkey', right_on='c_custkey')
        .join(nation.select(s_nationkey='n_nationkey', supp_nation='n_name'), on='s_nationkey')
        .join(nation.select(c_nationkey='n_nationkey', cust_nation='n_name'), on='c_nationkey')
        .filter((col('supp_nation') == 'FRANCE') & (col('cust_nation') == 'GERMANY')
            | (col('supp_nation') == 'GERMANY') & (col('cust_nation') == 'FRANCE'),
            col('l_shipdate').is_between(date(1995, 1, 1), date(1996, 12, 31)))
        .group_by('supp_nation', 'cust_nation', l_year=col('l_shipdate').dt.year()).agg(revenue=net.sum())
        .sort('supp_nation', 'cust_nation', 'l_year')""",
        f"""SELECT sn.n_name AS supp_nation, cn.n_name AS cust_nation, year(l_shipdate) AS l_year,
            sum({SQL_NET}) AS revenue
        FROM $lineitem l JOIN $supplier s ON l_suppkey = s_suppkey JOIN $orders o ON l_orderkey = o_orderkey
        JOIN $customer c ON o_custkey = c_custkey
        JOIN $nation sn ON s_nationkey = sn.n_nationkey JOIN $nation cn ON c_nationkey = cn.n_nationkey
        WHERE (sn.n_name = 'FRANCE' AND cn.n_name = 'GERMANY' OR sn.n_name = 'GERMANY' AND cn.n_name = 'FRANCE')
            AND l_shipdate BETWEEN DATE '1995-01-01' AND DATE '1996-12-31'
        GROUP BY ALL ORDER BY 1, 2, 3""",
        ["revenue"],
    ),
    Query(
        8,
        "lineitem",
        [
            join("part", l_partkey="p_partkey"),
            join("supplier", l_suppkey="s_suppkey"),
            join("orders", l_orderkey="o_orderkey"),
            join("customer", o_custkey="c_custkey"),
            join("nation", c_nationkey="n_nationkey"),
            join("region", n_regionkey="r_regionkey"),
            join("nation", s_nationkey="n_nationkey"),
            keep(
                "r_name == 'AMERICA' and '1995-01-01' <= o_orderdate <= '1996-12-31'"
                " and p_type == 'ECONOMY ANODIZED STEEL'"
            ),
            calculate("o_year", "o_orderdate.dt.year"),
            NET,
            calculate("brazil", "net if n_name_r == 'BRAZIL' else 0"),
            aggregate("o_year", brazil="sum brazil", total="sum net"),
            calculate("mkt_share", "brazil / total"),
            select("o_year", "mkt_share"),
        ],
        """lineitem.join(part, left_on='l_partkey', right_on='p_partkey')
        .join(supplier, left_on='l_suppkey', right_on='s_suppkey')
        .join(orders, left_on='l_orderkey', right_on='o_orderkey')
        .join(customer, left_on='o_custkey', right_on='c_custkey')
        .join(nation, left_on='c_nationkey', right_on='n_nationkey')
        .join(region, left_on='n_regionkey', right_on='r_regionkey')
        .join(nation, left_on='s_nationkey', right_on='n_nationkey')
        .filter(col('r_name') == 'AMERICA', col('o_orderdate').is_between(date(1995, 1, 1), date(1996, 12, 31)),
            col('p_type') == 'ECONOMY ANODIZED STEEL')
        .group_by(o_year=col('o_orderdate').dt.year())
        .agg(mkt_share=net.filter(col('n_name_right') == 'BRAZIL').sum() / net.sum()).sort('o_year')""",
        f"""SELECT year(o_orderdate) AS o_year,
            sum(if(sn.n_name = 'BRAZIL', {SQL_NET}, 0)) / sum({SQL_NET}) AS mkt_share
        FROM $lineitem l JOIN $part p ON l_partkey = p_partkey JOIN $supplier s ON l_suppkey = s_suppkey
        JOIN $orders o ON l_orderkey = o_orderkey JOIN $customer c ON o_custkey = c_custkey
        JOIN $nation cn ON c_nationkey = cn.n_nationkey JOIN $region r ON cn.n_regionkey = r_regionkey
        JOIN $nation sn ON s_nationkey = sn.n_nationkey
        WHERE r_name = 'AMERICA' AND o_orderdate BETWEEN DATE '1995-01-01' AND DATE '1996-12-31'
            AND p_type = 'ECONOMY ANODIZED STEEL'
        GROUP BY ALL ORDER BY 1""",
        ["mkt_share"],
    ),
    Query(
        9,
        "lineitem",
        [
            join("part", l_partkey="p_partkey"),
            join("supplier", l_suppkey="s_suppkey"),
            join("partsupp", l_partkey="ps_partkey", l_suppkey="ps_suppkey"),
            join("orders", l_orderkey="o_orderkey"),
            join("nation", s_nationkey="n_nationkey"),
            keep("'green' in p_name"),
            calculate("o_year", "o_orderdate.dt.year"),
            calculate("profit", "l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity"),
            aggregate("n_name", "o_year", sum_profit="sum profit"),
            sort("n_name", "-o_year"),
        ],
        """lineitem.join(part, left_on='l_partkey', right_on='p_partkey')
        .join(supplier, left_on='l_suppkey', right_on='s_suppkey')
        .join(partsupp, left_on=['l_partkey', 'l_suppkey'], right_on=['ps_partkey', 'ps_suppkey'])
        .join(orders, left_on='l_orderkey', right_on='o_orderkey')
        .join(nation, left_on='s_nationkey', right_on='n_nationkey')
        .filter(col('p_name').str.contains('green')).group_by('n_name', o_year=col('o_orderdate').dt.year())
        .agg(sum_profit=(net - col('ps_supplycost') * col('l_quantity')).sum())
        .sort('n_name', 'o_year', descending=[False, True])""",
        f"""SELECT n_name, year(o_orderdate) AS o_year, sum({SQL_NET} - ps_supplycost * l_quantity) AS sum_profit
        FROM $lineitem l JOIN $part p ON l_partkey = p_partkey JOIN $supplier s ON l_suppkey = s_suppkey
        JOIN $partsupp ps ON l_partkey = ps_partkey AND l_suppkey = ps_suppkey
        JOIN $orders o ON l_orderkey = o_orderkey JOIN $nation n ON s_nationkey = n_nationkey
        WHERE p_name LIKE '%green%' GROUP BY ALL ORDER BY n_name, o_year DESC""",
        ["sum_profit"],
    ),
    Query(
        10,
        "lineitem",
        [
            join("orders", l_orderkey="o_orderkey"),
            join("customer", o_custkey="c_custkey"),
            join("nation", c_nationkey="n_nationkey"),
            keep("'1993-10-01' <= o_orderdate < '1994-01-01' and l_returnflag == 'R'"),
            NET,
            aggregate(*CUSTOMER_COLUMNS, revenue="sum net"),
            sort("-revenue"),
            select(*Q10_COLUMNS),
        ],
        f"""lineitem.join(orders, left_on='l_orderkey', right_on='o_orderkey')
        .join(customer, left_on='o_custkey', right_on='c_custkey').rename({{'o_custkey': 'c_custkey'}})
        .join(nation, left_on='c_nationkey', right_on='n_nationkey')
        .filter(col('o_orderdate').is_between(date(1993, 10, 1), date(1994, 1, 1), 'left'), col('l_returnflag') == 'R')
        .group_by({CUSTOMER_COLUMNS}).agg(revenue=net.sum()).sort('revenue', descending=True).select({Q10_COLUMNS})""",
        f"""SELECT c_custkey, c_name, sum({SQL_NET}) AS revenue, c_acctbal, n_name, c_address, c_phone, c_comment
        FROM $lineitem l JOIN $orders o ON l_orderkey = o_orderkey JOIN $customer c ON o_custkey = c_custkey
        JOIN $nation n ON c_nationkey = n_nationkey
        WHERE o_orderdate >= DATE '1993-10-01' AND o_orderdate < DATE '1994-01-01' AND l_returnflag = 'R'
        GROUP BY ALL ORDER BY revenue DESC""",
        ["revenue"],
    ),
    Query(
        12,
        "lineitem",
        [
            join("orders", l_orderkey="o_orderkey"),
            keep(
                "l_shipmode in ['MAIL', 'SHIP'] and l_shipdate < l_commitdate < l_receiptdate"
                " and '1994-01-01' <= l_receiptdate < '1995-01-01'"
            ),
            calculate("high", "1 if o_orderpriority in ['1-URGENT', '2-HIGH'] else 0"),
            calculate("low", "1 - high"),
            aggregate("l_shipmode", high_line_count="sum high", low_line_count="sum low"),
        ],
        """lineitem.join(orders, left_on='l_orderkey', right_on='o_orderkey')
        .filter(col('l_shipmode').is_in(['MAIL', 'SHIP']), col('l_shipdate') < col('l_commitdate'),
            col('l_commitdate') < col('l_receiptdate'),
            col('l_receiptdate').is_between(date(1994, 1, 1), date(1995, 1, 1), 'left'))
        .with_columns(high=col('o_orderpriority').is_in(['1-URGENT', '2-HIGH'])).group_by('l_shipmode')
        .agg(high_line_count=col('high').sum(), low_line_count=(~col('high')).sum()).sort('l_shipmode')""",
        """SELECT l_shipmode, count_if(o_orderpriority IN ('1-URGENT', '2-HIGH')) AS high_line_count,
            count_if(o_orderpriority NOT IN ('1-URGENT', '2-HIGH')) AS low_line_count
        FROM $lineitem l JOIN $orders o ON l_orderkey = o_orderkey
        WHERE l_shipmode IN ('MAIL', 'SHIP') AND l_shipdate < l_commitdate AND l_commitdate < l_receiptdate
            AND l_receiptdate >= DATE '1994-01-01' AND l_receiptdate < DATE '1995-01-01'
        GROUP BY ALL ORDER BY 1""",
    ),
    Query(
        14,
        "lineitem",
        [
            join("part", l_partkey="p_partkey"),
            keep("'1995-09-01' <= l_shipdate < '1995-10-01'"),
            NET,
            calculate("promo", "net if p_type.str.startswith('PROMO') else 0"),
            aggregate(promo="sum promo", total="sum net"),
            calculate("promo_revenue", "100 * promo / total"),
            select("promo_revenue"),
        ],
        """lineitem.join(part, left_on='l_partkey', right_on='p_partkey')
        .filter(col('l_shipdate').is_between(date(1995, 9, 1), date(1995, 10, 1), 'left'))
        .select(promo_revenue=100 * net.filter(col('p_type').str.starts_with('PROMO')).sum() / net.sum())""",
        f"""SELECT 100 * sum(if(p_type LIKE 'PROMO%', {SQL_NET}, 0)) / sum({SQL_NET}) AS promo_revenue
        FROM $lineitem l JOIN $part p ON l_partkey = p_partkey
        WHERE l_shipdate >= DATE '1995-09-01' AND l_shipdate < DATE '1995-10-01'""",
        ["promo_revenue"],
    ),
    Query(
        19,
        "lineitem",
        [
            join("part", l_partkey="p_partkey"),
            keep(
                "l_shipmode in ['AIR', 'AIR REG'] and l_shipinstruct == 'DELIVER IN PERSON' and ({})".format(
                    _any_choice(
                        "p_brand == '{brand}' and p_container in {containers}"
                        " and {least} <= l_quantity <= {most} and 1 <= p_size <= {size}",
                        " or ",
                    )
                )
            ),
            NET,
            aggregate(revenue="sum net"),
        ],
        """lineitem.join(part, left_on='l_partkey', right_on='p_partkey')
        .filter(col('l_shipmode').is_in(['AIR', 'AIR REG']), col('l_shipinstruct') == 'DELIVER IN PERSON', {})
        .select(revenue=net.sum())""".format(
            _any_choice(
                """(col('p_brand') == '{brand}') & col('p_container').is_in({containers})
                & col('l_quantity').is_between({least}, {most}) & col('p_size').is_between(1, {size})""",
                " | ",
            )
        ),
        """SELECT sum({}) AS revenue FROM $lineitem l JOIN $part p ON l_partkey = p_partkey
        WHERE l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON' AND ({})""".format(
            SQL_NET,
            _any_choice(
                """p_brand = '{brand}' AND p_container IN {containers}
                AND l_quantity BETWEEN {least} AND {most} AND p_size BETWEEN 1 AND {size}""",
                " OR ",
            ),
        ),
        ["revenue"],
    ),
]
