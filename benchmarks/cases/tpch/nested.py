"""The TPC-H queries that have a subquery.

A job is one chain of steps, and a join takes only a source. So a subquery becomes a window, an operation across rows,
or the start of the chain. The peers use their own subqueries.
"""

from benchmarks.cases import aggregate, calculate, keep, select, sort, window
from benchmarks.cases.tpch.query import NET, SQL_NET, Query, join

Q2_COLUMNS = ["s_acctbal", "s_name", "n_name", "ps_partkey", "p_mfgr", "s_address", "s_phone", "s_comment"]
Q15_COLUMNS = ["l_suppkey", "s_name", "s_address", "s_phone", "total_revenue"]
Q16_SIZES = [49, 14, 23, 45, 19, 3, 36, 9]
Q18_COLUMNS = ["c_name", "o_custkey", "l_orderkey", "o_orderdate", "o_totalprice", "quantity"]
Q22_CODES = ["13", "31", "23", "29", "30", "18", "17"]

QUERIES = [
    Query(
        2,
        "partsupp",
        [
            join("part", ps_partkey="p_partkey"),
            join("supplier", ps_suppkey="s_suppkey"),
            join("nation", s_nationkey="n_nationkey"),
            join("region", n_regionkey="r_regionkey"),
            keep("p_size == 15 and p_type.str.endswith('BRASS') and r_name == 'EUROPE'"),
            window("ps_partkey", least="min ps_supplycost"),
            keep("ps_supplycost == least"),
            sort("-s_acctbal", "n_name", "s_name", "ps_partkey"),
            select(*Q2_COLUMNS),
        ],
        f"""partsupp.join(part, left_on='ps_partkey', right_on='p_partkey')
        .join(supplier, left_on='ps_suppkey', right_on='s_suppkey')
        .join(nation, left_on='s_nationkey', right_on='n_nationkey')
        .join(region, left_on='n_regionkey', right_on='r_regionkey')
        .filter(col('p_size') == 15, col('p_type').str.ends_with('BRASS'), col('r_name') == 'EUROPE')
        .filter(col('ps_supplycost') == col('ps_supplycost').min().over('ps_partkey'))
        .sort('s_acctbal', 'n_name', 's_name', 'ps_partkey', descending=[True, False, False, False])
        .select({Q2_COLUMNS})""",
        f"""SELECT {", ".join(Q2_COLUMNS)}
        FROM $partsupp ps JOIN $part p ON ps_partkey = p_partkey JOIN $supplier s ON ps_suppkey = s_suppkey
        JOIN $nation n ON s_nationkey = n_nationkey JOIN $region r ON n_regionkey = r_regionkey
        WHERE p_size = 15 AND p_type LIKE '%BRASS' AND r_name = 'EUROPE'
        QUALIFY ps_supplycost = min(ps_supplycost) OVER (PARTITION BY ps_partkey)
        ORDER BY s_acctbal DESC, n_name, s_name, ps_partkey""",
    ),
    Query(
        4,
        "lineitem",
        [
            join("orders", l_orderkey="o_orderkey"),
            keep("'1993-07-01' <= o_orderdate < '1993-10-01' and l_commitdate < l_receiptdate"),
            aggregate("o_orderpriority", order_count="nunique l_orderkey"),
        ],
        """orders.join(lineitem.filter(col('l_commitdate') < col('l_receiptdate')),
            left_on='o_orderkey', right_on='l_orderkey', how='semi')
        .filter(col('o_orderdate').is_between(date(1993, 7, 1), date(1993, 10, 1), 'left'))
        .group_by('o_orderpriority').agg(order_count=pl.len()).sort('o_orderpriority')""",
        """SELECT o_orderpriority, count(*) AS order_count FROM $orders
        WHERE o_orderdate >= DATE '1993-07-01' AND o_orderdate < DATE '1993-10-01'
            AND EXISTS (FROM $lineitem WHERE l_orderkey = o_orderkey AND l_commitdate < l_receiptdate)
        GROUP BY ALL ORDER BY 1""",
    ),
    Query(  # The fraction is that for scale factor 1, at any scale.
        11,
        "partsupp",
        [
            join("supplier", ps_suppkey="s_suppkey"),
            join("nation", s_nationkey="n_nationkey"),
            keep("n_name == 'GERMANY'"),
            calculate("value", "ps_supplycost * ps_availqty"),
            aggregate("ps_partkey", value="sum value"),
            keep("value > value.sum() * 0.0001"),
            sort("-value"),
        ],
        """partsupp.join(supplier, left_on='ps_suppkey', right_on='s_suppkey')
        .join(nation, left_on='s_nationkey', right_on='n_nationkey').filter(col('n_name') == 'GERMANY')
        .group_by('ps_partkey').agg(value=(col('ps_supplycost') * col('ps_availqty')).sum())
        .filter(col('value') > col('value').sum() * 0.0001).sort('value', descending=True)""",
        """WITH stock AS (
            SELECT ps_partkey, sum(ps_supplycost * ps_availqty) AS value
            FROM $partsupp ps JOIN $supplier s ON ps_suppkey = s_suppkey JOIN $nation n ON s_nationkey = n_nationkey
            WHERE n_name = 'GERMANY' GROUP BY ALL)
        FROM stock WHERE value > (SELECT sum(value) * 0.0001 FROM stock) ORDER BY value DESC""",
        ["value"],
    ),
    Query(
        13,
        "customer",
        [
            join("orders", "left", c_custkey="o_custkey"),
            calculate("counted", "None if o_comment.str.contains('special.*requests') else o_orderkey"),
            aggregate("c_custkey", c_count="count counted"),
            aggregate("c_count", custdist="size c_custkey"),
            sort("-custdist", "-c_count"),
        ],
        """customer.join(orders.filter(~col('o_comment').str.contains('special.*requests')),
            left_on='c_custkey', right_on='o_custkey', how='left')
        .group_by('c_custkey').agg(c_count=col('o_orderkey').count())
        .group_by('c_count').agg(custdist=pl.len()).sort('custdist', 'c_count', descending=True)""",
        """SELECT c_count, count(*) AS custdist FROM (
            SELECT count(o_orderkey) AS c_count
            FROM $customer c LEFT JOIN $orders o ON c_custkey = o_custkey AND o_comment NOT LIKE '%special%requests%'
            GROUP BY c_custkey)
        GROUP BY ALL ORDER BY custdist DESC, c_count DESC""",
    ),
    Query(
        15,
        "lineitem",
        [
            keep("'1996-01-01' <= l_shipdate < '1996-04-01'"),
            NET,
            aggregate("l_suppkey", total_revenue="sum net"),
            keep("total_revenue == total_revenue.max()"),
            join("supplier", l_suppkey="s_suppkey"),
            select(*Q15_COLUMNS),
        ],
        f"""lineitem.filter(col('l_shipdate').is_between(date(1996, 1, 1), date(1996, 4, 1), 'left'))
        .group_by('l_suppkey').agg(total_revenue=net.sum()).filter(col('total_revenue') == pl.max('total_revenue'))
        .join(supplier, left_on='l_suppkey', right_on='s_suppkey').sort('l_suppkey').select({Q15_COLUMNS})""",
        f"""WITH revenue AS MATERIALIZED (
            SELECT l_suppkey, sum({SQL_NET}) AS total_revenue FROM $lineitem
            WHERE l_shipdate >= DATE '1996-01-01' AND l_shipdate < DATE '1996-04-01' GROUP BY ALL)
        SELECT {", ".join(Q15_COLUMNS)} FROM revenue JOIN $supplier s ON l_suppkey = s_suppkey
        WHERE total_revenue = (SELECT max(total_revenue) FROM revenue) ORDER BY 1""",
        ["total_revenue"],
    ),
    Query(
        16,
        "partsupp",
        [
            join("part", ps_partkey="p_partkey"),
            join("supplier", ps_suppkey="s_suppkey"),
            keep(
                f"p_brand != 'Brand#45' and not p_type.str.startswith('MEDIUM POLISHED') and p_size in {Q16_SIZES}"
                " and not s_comment.str.contains('Customer.*Complaints')"
            ),
            aggregate("p_brand", "p_type", "p_size", supplier_cnt="nunique ps_suppkey"),
            sort("-supplier_cnt", "p_brand", "p_type", "p_size"),
        ],
        f"""partsupp.join(part, left_on='ps_partkey', right_on='p_partkey')
        .join(supplier.filter(col('s_comment').str.contains('Customer.*Complaints')),
            left_on='ps_suppkey', right_on='s_suppkey', how='anti')
        .filter(col('p_brand') != 'Brand#45', ~col('p_type').str.starts_with('MEDIUM POLISHED'),
            col('p_size').is_in({Q16_SIZES}))
        .group_by('p_brand', 'p_type', 'p_size').agg(supplier_cnt=col('ps_suppkey').n_unique())
        .sort('supplier_cnt', 'p_brand', 'p_type', 'p_size', descending=[True, False, False, False])""",
        f"""SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) AS supplier_cnt
        FROM $partsupp ps JOIN $part p ON ps_partkey = p_partkey
        WHERE p_brand != 'Brand#45' AND p_type NOT LIKE 'MEDIUM POLISHED%' AND p_size IN {tuple(Q16_SIZES)}
            AND ps_suppkey NOT IN (SELECT s_suppkey FROM $supplier WHERE s_comment LIKE '%Customer%Complaints%')
        GROUP BY ALL ORDER BY supplier_cnt DESC, 1, 2, 3""",
    ),
    Query(
        17,
        "lineitem",
        [
            join("part", l_partkey="p_partkey"),
            keep("p_brand == 'Brand#23' and p_container == 'MED BOX'"),
            window("l_partkey", usual="mean l_quantity"),
            keep("l_quantity < 0.2 * usual"),
            aggregate(avg_yearly="sum l_extendedprice"),
            calculate("avg_yearly", "avg_yearly / 7"),
        ],
        """lineitem.join(part, left_on='l_partkey', right_on='p_partkey')
        .filter(col('p_brand') == 'Brand#23', col('p_container') == 'MED BOX')
        .filter(col('l_quantity') < 0.2 * col('l_quantity').mean().over('l_partkey'))
        .select(avg_yearly=pl.sum('l_extendedprice') / 7)""",
        """SELECT coalesce(sum(l_extendedprice), 0) / 7 AS avg_yearly FROM (
            SELECT l_extendedprice FROM $lineitem l JOIN $part p ON l_partkey = p_partkey
            WHERE p_brand = 'Brand#23' AND p_container = 'MED BOX'
            QUALIFY l_quantity < 0.2 * avg(l_quantity) OVER (PARTITION BY l_partkey))""",
        ["avg_yearly"],
    ),
    Query(
        18,
        "lineitem",
        [
            aggregate("l_orderkey", quantity="sum l_quantity"),
            keep("quantity > 300"),
            join("orders", l_orderkey="o_orderkey"),
            join("customer", o_custkey="c_custkey"),
            sort("-o_totalprice", "o_orderdate"),
            select(*Q18_COLUMNS),
        ],
        f"""lineitem.group_by('l_orderkey').agg(quantity=pl.sum('l_quantity')).filter(col('quantity') > 300)
        .join(orders, left_on='l_orderkey', right_on='o_orderkey')
        .join(customer, left_on='o_custkey', right_on='c_custkey')
        .sort('o_totalprice', 'o_orderdate', descending=[True, False]).select({Q18_COLUMNS})""",
        f"""SELECT {", ".join(Q18_COLUMNS)}
        FROM (SELECT l_orderkey, sum(l_quantity) AS quantity FROM $lineitem GROUP BY ALL HAVING quantity > 300) l
        JOIN $orders o ON l_orderkey = o_orderkey JOIN $customer c ON o_custkey = c_custkey
        ORDER BY o_totalprice DESC, o_orderdate""",
    ),
    Query(
        20,
        "lineitem",
        [
            keep("'1994-01-01' <= l_shipdate < '1995-01-01'"),
            aggregate("l_partkey", "l_suppkey", shipped="sum l_quantity"),
            join("partsupp", l_partkey="ps_partkey", l_suppkey="ps_suppkey"),
            join("part", l_partkey="p_partkey"),
            join("supplier", l_suppkey="s_suppkey"),
            join("nation", s_nationkey="n_nationkey"),
            keep("ps_availqty > 0.5 * shipped and p_name.str.startswith('forest') and n_name == 'CANADA'"),
            select("s_name", "s_address"),
            {"deduplicate": {}},
            sort("s_name"),
        ],
        """lineitem.filter(col('l_shipdate').is_between(date(1994, 1, 1), date(1995, 1, 1), 'left'))
        .group_by('l_partkey', 'l_suppkey').agg(shipped=pl.sum('l_quantity'))
        .join(partsupp, left_on=['l_partkey', 'l_suppkey'], right_on=['ps_partkey', 'ps_suppkey'])
        .join(part, left_on='l_partkey', right_on='p_partkey').join(supplier, left_on='l_suppkey', right_on='s_suppkey')
        .join(nation, left_on='s_nationkey', right_on='n_nationkey')
        .filter(col('ps_availqty') > 0.5 * col('shipped'), col('p_name').str.starts_with('forest'),
            col('n_name') == 'CANADA')
        .select('s_name', 's_address').unique().sort('s_name')""",
        """SELECT s_name, s_address FROM $supplier s JOIN $nation n ON s_nationkey = n_nationkey
        WHERE n_name = 'CANADA' AND s_suppkey IN (
            SELECT ps_suppkey FROM $partsupp ps JOIN $part p ON ps_partkey = p_partkey
            WHERE p_name LIKE 'forest%' AND ps_availqty > (
                SELECT 0.5 * sum(l_quantity) FROM $lineitem WHERE l_partkey = ps_partkey AND l_suppkey = ps_suppkey
                    AND l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'))
        ORDER BY 1""",
    ),
    Query(  # An order has several suppliers if its least and greatest differ, and likewise for those who were late.
        21,
        "lineitem",
        [
            window("l_orderkey", least="min l_suppkey", greatest="max l_suppkey"),
            keep("l_receiptdate > l_commitdate"),
            window("l_orderkey", least_late="min l_suppkey", greatest_late="max l_suppkey"),
            keep("least != greatest and least_late == greatest_late"),
            join("supplier", l_suppkey="s_suppkey"),
            join("nation", s_nationkey="n_nationkey"),
            join("orders", l_orderkey="o_orderkey"),
            keep("o_orderstatus == 'F' and n_name == 'SAUDI ARABIA'"),
            aggregate("s_name", numwait="size l_orderkey"),
            sort("-numwait", "s_name"),
        ],
        """lineitem.filter(pl.min('l_suppkey').over('l_orderkey') != pl.max('l_suppkey').over('l_orderkey'))
        .filter(col('l_receiptdate') > col('l_commitdate'))
        .filter(pl.min('l_suppkey').over('l_orderkey') == pl.max('l_suppkey').over('l_orderkey'))
        .join(supplier, left_on='l_suppkey', right_on='s_suppkey')
        .join(nation, left_on='s_nationkey', right_on='n_nationkey')
        .join(orders, left_on='l_orderkey', right_on='o_orderkey')
        .filter(col('o_orderstatus') == 'F', col('n_name') == 'SAUDI ARABIA')
        .group_by('s_name').agg(numwait=pl.len()).sort('numwait', 's_name', descending=[True, False])""",
        """WITH lines AS (SELECT l_orderkey, l_suppkey, l_receiptdate > l_commitdate AS late FROM $lineitem)
        SELECT s_name, count(*) AS numwait
        FROM lines l JOIN $supplier s ON l_suppkey = s_suppkey JOIN $nation n ON s_nationkey = n_nationkey
        JOIN $orders o ON l_orderkey = o_orderkey
        WHERE late AND o_orderstatus = 'F' AND n_name = 'SAUDI ARABIA'
            AND EXISTS (FROM lines x WHERE x.l_orderkey = l.l_orderkey AND x.l_suppkey != l.l_suppkey)
            AND NOT EXISTS (FROM lines x WHERE x.l_orderkey = l.l_orderkey AND x.l_suppkey != l.l_suppkey AND x.late)
        GROUP BY ALL ORDER BY numwait DESC, s_name""",
    ),
    Query(
        22,
        "customer",
        [
            calculate("cntrycode", "c_phone.str[:2]"),
            keep(f"cntrycode in {Q22_CODES} and c_acctbal > 0"),
            keep("c_acctbal > c_acctbal.mean()"),
            join("orders", "anti", c_custkey="o_custkey"),
            aggregate("cntrycode", numcust="size c_custkey", totacctbal="sum c_acctbal"),
        ],
        f"""customer.with_columns(cntrycode=col('c_phone').str.head(2))
        .filter(col('cntrycode').is_in({Q22_CODES}), col('c_acctbal') > 0)
        .filter(col('c_acctbal') > pl.mean('c_acctbal'))
        .join(orders, left_on='c_custkey', right_on='o_custkey', how='anti')
        .group_by('cntrycode').agg(numcust=pl.len(), totacctbal=pl.sum('c_acctbal')).sort('cntrycode')""",
        f"""WITH chosen AS (
            SELECT c_custkey, c_acctbal, left(c_phone, 2) AS cntrycode FROM $customer
            WHERE cntrycode IN {tuple(Q22_CODES)} AND c_acctbal > 0)
        SELECT cntrycode, count(*) AS numcust, sum(c_acctbal) AS totacctbal
        FROM chosen ANTI JOIN $orders o ON c_custkey = o_custkey
        WHERE c_acctbal > (SELECT avg(c_acctbal) FROM chosen) GROUP BY ALL ORDER BY 1""",
        ["totacctbal"],
    ),
]
