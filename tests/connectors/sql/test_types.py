"""Each of a database's types is read as the nearest of Brewery's, and a copy to a new table keeps it."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest

from brewery.connectors import SOURCES
from brewery.connectors.base import Folders
from brewery.errors import DataError, JobError
from tests.connectors.sql.conftest import STORES
from tests.connectors.sql.test_loading import only
from tests.connectors.sql.test_round_trips import fill, stored

ID = "00000000-0000-4000-8000-00000000000a"
# A column's type, its values, the type that it is read as, and the values as CSV has them.
READ_AS = {
    "postgresql": [
        ("numeric", ["1.10", "2.5"], "decimal(38,2)", ["1.10", "2.50"]),
        ("numeric", ["1", "NaN"], "str", ...),
        ("numeric", ["1", "-Infinity"], "str", ...),
        ("numeric", ["1" * 37, "0.1"], "decimal(38,1)", ["1" * 37 + ".0", "0.1"]),
        ("numeric", ["1" * 38, "0.1"], "str", ...),
        ("numeric(50,2)", ["1.50", "-3.00"], "decimal(38,2)", ...),
        ("numeric(3,-2)", ["1200", "0"], "decimal(38,0)", ...),
        ("money", ["1234.50", "0.00"], "decimal(38,2)", ...),
        ("uuid", [ID, ID], "uuid", ...),
        ("json", ['{"a":\n 1}', "null"], "json", ...),
        ("time", ["03:04:05", "23:59:59.999999"], "time", ...),
        ("time", ["03:04:05", "24:00:00"], "str", ...),
        ("interval", ["1 day 02:00", "-1.5 s"], "duration", ["P1DT2H", "-PT1.5S"]),
        ("interval", ["36:00", "-50:00"], "duration", ["P1DT12H", "-P2DT2H"]),
        ("interval", ["1 mon", "1 day"], "str", ...),
        ("interval", ["36:00:00", "1 day"], "str", ...),
        ("int[]", ["{1,NULL}", "{}"], "list of int", ["[1, null]", "[]"]),
        ("int[]", ["{{1},{2}}", "{}"], "str", ...),
        ("int[]", ["[0:0]={1}", "{}"], "str", ...),
        ("text[]", [r'{"NULL",NULL,""}', r'{"\\\"",",{"}'], "list of str", ['["NULL", null, ""]', r'["\\\"", ",{"]']),
        ("bool[]", ["{t,f}", "{NULL}"], "list of bool", ["[true, false]", "[null]"]),
        ("bytea[]", [r'{"\\x00ff"}', "{}"], "list of bytes", ['["00ff"]', "[]"]),
        ("jsonb[]", [r'{"\"a\"",1}', "{}"], "list of json", ['["a", 1]', "[]"]),
        ("numeric[]", ["{1.25}", "{2.00}"], "list of decimal(38,2)", ['["1.25"]', '["2.00"]']),
        ("interval[]", ["{1 day}", "{}"], "list of duration", ['["P1D"]', "[]"]),
        ("real[]", ["{0.1}", "{NaN}"], "str", ...),
        ("date[]", ["{2024-01-02}", "{}"], "list of date", ['["2024-01-02"]', "[]"]),
    ],
    "mysql": [
        ("decimal(65,2)", ["1.50", "-3.00"], "decimal(38,2)", ...),
        ("decimal(65,2)", ["1" * 37 + ".00", "0.00"], "str", ...),
        ("bigint unsigned", [str(2**63), "0"], "decimal(20,0)", ...),
        ("bigint unsigned", [str(2**63 - 1), "0"], "int", ...),
        ("tinyint unsigned", ["255", "0"], "int", ...),
        ("float", ["19.99", "1234567.5"], "float", ...),
        ("time(6)", ["00:00:00", "23:59:59.999999"], "time", ...),
        ("time(1)", ["-00:00:00.5", "03:04:05.0"], "str", ...),
        ("time", ["24:00:00", "838:59:59"], "str", ...),
        ("datetime(6)", ["0001-01-01 00:00:00", "2024-02-29 03:04:05.000006"], "datetime", ...),
        ("json", ['{"a": 1}', "[]"], "json", ...),
        ("uuid", [ID, ID], "uuid", ...),
    ],
}
FRAME = pl.DataFrame(
    {
        "small": pl.Series([-32768, None], dtype=pl.Int16),
        "single": pl.Series([19.99, None], dtype=pl.Float32),
        "amount": [Decimal("-12345678901234567890.10"), None],
        "zoned": pl.Series([datetime(2024, 7, 1, 10, tzinfo=UTC), None]).dt.convert_time_zone("Europe/Berlin"),
        "fine": pl.Series([datetime(2024, 1, 2, 3, 4, 5, 6), None], dtype=pl.Datetime("ns")),
        "clock": [time(3, 4, 5, 6), None],
        "span": [-timedelta(days=1, hours=2, microseconds=3), None],
        "days": [[date(2024, 1, 2), None], None],
        "words": [['a"\\', "NULL", ""], None],
        "point": [{"x": 1, "tags": ["a"]}, None],
    }
)
NEW_TYPES = {
    "sqlite": "INTEGER REAL TEXT DATETIME DATETIME TEXT TEXT TEXT TEXT TEXT",
    "postgresql": "smallint real numeric(38,2) timestamp timestamp time interval date[] text[] json",
    "mysql": "smallint(6) float decimal(38,2) datetime(6) datetime(6) time(6) longtext longtext longtext longtext",
}


def column_types(store, table=None):
    with store.open() as database:
        return list(database.definition(table or store.table).columns.values())


def schema_of(source, folder):
    reader = SOURCES[source["type"]].model_validate(source).open(Folders(folder))
    reader.close()
    return reader.schema


def load_frame(table, frame):
    frame.write_parquet(table.job.path / "in.parquet")
    source = {"type": "parquet", "extract": {"table": "in.parquet"}}
    table.job.write(source=source, destination=table.store.destination()).run()


@only(*READ_AS)
def test_each_type_is_read_as_the_nearest_that_holds_every_value(table):
    cases = READ_AS[table.store.type]
    table.store.isolate()
    table.create(", ".join(f"c{index} {case[0]}" for index, case in enumerate(cases)))
    for row in zip(*(case[1] for case in cases), strict=True):
        table.sql(f"INSERT INTO t VALUES ({', '.join(f'{chr(39)}{value}{chr(39)}' for value in row)})")
    schema = schema_of(table.store.source(), table.job.path)
    found = pl.read_csv(table.read().encode(), infer_schema=False)
    assert [(str(column.type), found[name].to_list()) for name, column in schema.items()] == [
        (type, given if printed is ... else printed) for _, given, type, printed in cases
    ]

    table.job.write(source=table.store.source(), destination=table.store.destination(table="twin")).run()
    assert table.read("SELECT * FROM twin") == table.read()
    spans = ", ".join(f"CAST(c{index} AS text)" for index, case in enumerate(cases) if case[0] == "interval") or "1"
    assert table.sql(f"SELECT {spans} FROM twin") == table.sql(f"SELECT {spans} FROM t")


@only("postgresql", "mysql")
def test_a_copy_to_a_new_table_keeps_every_type(table):
    fill(table)
    table.job.write(source=table.store.source(), destination=table.store.destination(table="twin")).run()
    assert stored(table, "twin") == stored(table, "t")
    pairs = zip(column_types(table.store), column_types(table.store, "twin"), strict=True)
    domains = {("price", "numeric(6,2)"), ("regclass", "text")} if table.store.type == "postgresql" else set()
    assert {(old, new) for old, new in pairs if old != new} == domains


@only("postgresql")
def test_a_type_that_the_destination_lacks_becomes_text(table, tmp_path):
    table.store.isolate()
    name = '"x); DROP TABLE t; --"'
    table.sql(f"CREATE TYPE {name} AS ENUM ('a'); CREATE TABLE t AS SELECT CAST('a' AS {name}) AS v")
    table.job.write(source=table.store.source(), destination=table.store.destination(table="twin")).run()
    assert column_types(table.store, "twin") == [name]
    schema = schema_of(table.store.source(), tmp_path)
    table.sql(f"DROP TYPE {name} CASCADE")
    with table.store.open() as database:
        assert database.column_types(schema, ()) == ["text"]


@pytest.mark.parametrize(
    ("table", "other", "expected"),
    [
        ("postgresql", "mysql", "smallint(6) int(11) float varchar(3) uuid time(6) longtext decimal(6,2)"),
        ("mysql", "postgresql", "smallint integer real character uuid time json numeric(6,2)"),
    ],
    indirect=["table"],
)
def test_a_copy_between_databases_takes_the_nearest_types(table, tmp_path, other, expected):
    table.create("a smallint, b int, c float4, d varchar(3), e uuid, f time, g json, h numeric(6,2)")
    table.sql(f"INSERT INTO $t VALUES (1, 2, 19.99, 'abc', '{ID}', '03:04:05', '[1]', 1.5)")
    store = STORES[other](tmp_path)
    with store.cleanup:
        table.job.write(source=table.store.source(), destination=store.destination()).run()
        assert [type.split()[0] for type in column_types(store)] == expected.split()
        assert table.job.write(source=store.source()).result() == table.read()


@only("mysql")
def test_many_sized_strings_do_not_overfill_a_row(table):
    table.store.isolate()
    table.sql(f"CREATE TABLE t ({', '.join(f'c{index} varchar(2000)' for index in range(9))}) CHARSET latin1")
    table.job.write(source=table.store.source(), destination=table.store.destination(table="twin")).run()
    assert set(column_types(table.store, "twin")) == {"longtext"}


@only("postgresql", "mysql")
@pytest.mark.parametrize(
    ("query", "step", "expected"),
    [
        (None, {"calculate": {"column": "n", "expr": "n * 100000"}}, "100000,\n"),
        (None, {"fill_null": {"columns": {"code": "unknown"}}}, "1,unknown\n"),
        ("SELECT n, code FROM (SELECT n * 100000 AS n, code FROM t) AS t", None, "100000,\n"),
    ],
)
def test_new_values_are_not_held_to_the_type_of_the_old_ones(table, query, step, expected):
    table.store.isolate()
    table.sql("CREATE TABLE t (n smallint, code varchar(2)); INSERT INTO t VALUES (1, NULL)")
    source = table.store.source() | ({"extract": {"query": query}} if query else {})
    table.job.write(None, [step] if step else [], source=source, destination=table.store.destination(table="twin"))
    table.job.run()
    assert table.read("SELECT * FROM twin") == "n,code\n" + expected


@only("postgresql", "mysql")
def test_a_sum_of_decimals_can_be_summed_and_computed_with(table):
    table.create("id int, v numeric(38,3)")
    table.sql("INSERT INTO $t VALUES (1, 0.1), (1, 0.2), (2, 12345678901234567890.125)")
    steps = [{"calculate": {"column": "v", "expr": "v * 2"}}, {"aggregate": {"agg": {"v": "sum"}}}]
    assert table.read("SELECT sum(v) AS v FROM $t GROUP BY id", steps) == "v\n24691357802469135780.850\n"


@only(*NEW_TYPES)
def test_every_type_is_loaded_into_a_new_table_and_an_existing_one(table):
    for _ in range(2):
        load_frame(table, FRAME)
    assert [type.split()[0] for type in column_types(table.store)] == NEW_TYPES[table.store.type].split()
    assert pl.read_csv(table.read().encode(), infer_schema=False).rows() == 2 * [
        (
            *("-32768", "19.99", "-12345678901234567890.10", "2024-07-01 10:00:00+00:00", "2024-01-02 03:04:05.000006"),
            *("03:04:05.000006", "-P1DT2H0.000003S", '["2024-01-02", null]', r'["a\"\\", "NULL", ""]'),
            '{"x": 1, "tags": ["a"]}',
        ),
        ("", *[None] * (FRAME.width - 1)),
    ]


@pytest.mark.parametrize(
    ("table", "type", "values", "expected"),
    [
        ("postgresql", "numeric(6,2)[]", [[3 * 19.95]], "{59.85}"),
        ("postgresql", "numeric(6,2)[]", [[1.505]], DataError),
        ("postgresql", "smallint[]", [[40000]], DataError),
        ("postgresql", "int[]", ["[1, null]"], "{1,NULL}"),
        ("postgresql", "int[]", ["[[1]]"], DataError),
        ("postgresql", "int[]", [[[1]]], JobError),
        ("postgresql", "int[]", [1], JobError),
        ("postgresql", "bytea[]", ['["00ff"]'], r'{"\\x00ff"}'),
        ("postgresql", "jsonb[]", ['["1", {"a": 1.10}]'], r'{"\"1\"","{\"a\": 1.10}"}'),
        ("postgresql", "jsonb", [date(2024, 1, 2)], '"2024-01-02"'),
        ("postgresql", "interval day", [timedelta(hours=25)], DataError),
        ("postgresql", "interval", pl.Series([1], dtype=pl.Duration("ns")), DataError),
        ("postgresql", "timestamp", pl.Series([1], dtype=pl.Datetime("ns")), DataError),
        ("postgresql", "timestamp", FRAME["zoned"], JobError),
        ("postgresql", "time", pl.Series([1], dtype=pl.Time), DataError),
        ("postgresql", "int", [Decimal("2.00")], "2"),
        ("postgresql", "numeric(3,1)", [Decimal("2.55")], DataError),
        ("postgresql", "numeric", [3 * 19.95], "59.85"),
        ("mysql", "time", [-timedelta(hours=36)], "-36:00:00"),
        ("mysql", "date", [time(1)], JobError),
        ("sqlite", "datetime", pl.Series([1], dtype=pl.Datetime("ns")), "1970-01-01 00:00:00.000000001"),
    ],
    indirect=["table"],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_typed_values_in_an_existing_column(table, type, values, expected):
    table.create(f"v {type}")
    if isinstance(expected, str):
        load_frame(table, pl.DataFrame({"v": values}))
        assert table.rows("CAST(v AS char(99))")[0][0].rstrip() == expected
    else:
        with pytest.raises(expected, match="column 'v'"):
            load_frame(table, pl.DataFrame({"v": values}))
