"""Every column type is copied to a column of the same type, directly and through each kind of file."""

import random
import uuid
from datetime import datetime, timedelta

import pytest

from brewery.errors import DataError
from tests.connectors.sql.test_loading import only

RANDOM = random.Random(15)


def quoted(*texts):
    return ["'{}'".format(str(text).replace("'", "''")) for text in texts]


def integers(low, high):
    return [low, high, RANDOM.randint(low, high)]


def signed(bits):
    return integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


MOMENTS = [datetime(1971, 1, 1) + timedelta(microseconds=RANDOM.randrange(2 * 10**15)) for _ in range(3)]
DATES = quoted("0001-01-01", "9999-12-31", MOMENTS[0].date())
TIMES = quoted(*(moment.time() for moment in MOMENTS))
DOUBLES = ["5e-324", "1.7976931348623157e308", RANDOM.uniform(-1e6, 1e6)]
SINGLES = [0.1, 16777216, RANDOM.uniform(-1e6, 1e6)]
TEXTS = quoted("007", ' a,"b"\n', "".join(RANDOM.choices("aé€😀'\t ,", k=9)))
HEX = ["00ff", "cafe", RANDOM.randbytes(2).hex()]
BLOBS = [f"x'{digits}'" for digits in HEX]
UUIDS = quoted(uuid.UUID(int=RANDOM.getrandbits(128), version=4))
JSON = quoted('{"a": [1, {"a": 2.50}], "b": null}', "[]", '"x"')
TYPES = {
    "postgresql": {
        "smallint": signed(16),
        "integer": signed(32),
        "bigint": signed(64),
        "oid": integers(0, 2**32 - 1),
        "real": SINGLES,
        "float8": DOUBLES,
        "numeric": ["1e-40", "1e45", "1.10"],
        "numeric(6,2)": [-9999.99, 0.1],
        "numeric(50,2)": ["1e47"],
        "money": [-1234.5, 92233720368547758],
        "boolean": ["true", "false"],
        "text": TEXTS,
        "varchar(9)": TEXTS,
        "char(9)": TEXTS,
        "name": TEXTS,
        '"char"': quoted("a"),
        "bytea": quoted(*(f"\\x{digits}" for digits in HEX)),
        "uuid": UUIDS,
        "json": JSON,
        "jsonb": JSON,
        "date": DATES,
        "timestamp": quoted(*MOMENTS),
        "timestamptz": quoted(*MOMENTS),
        "time": TIMES,
        "timetz": quoted("03:04:05.6+05:30"),
        "interval": quoted("1 year -2 days 3.5 s"),
        "interval day": quoted(3),
        "bit(3)": quoted("010"),
        "varbit": quoted("0010"),
        "xml": quoted("<a>b</a>"),
        "pg_lsn": quoted("16/B374D8"),
        "inet": quoted("10.0.0.1", "::1/64"),
        "cidr": quoted("10.0.0.0/8"),
        "jsonpath": quoted("$.a[*]"),
        "macaddr": quoted("08:00:2b:01:02:03"),
        "macaddr8": quoted("08:00:2b:01:02:03:04:05"),
        "point": quoted("(0.1,2)"),
        "line": quoted("{1,2,3}"),
        "circle": quoted("<(1,2),3>"),
        **dict.fromkeys(("lseg", "box", "path", "polygon"), quoted("((0,0),(1.5,1))")),
        "tsvector": quoted("a:1 b:2"),
        "tsquery": quoted("a & !b"),
        "regclass": quoted("pg_class"),
        "int[]": quoted("{{1,2},{3,NULL}}"),
        "text[]": quoted('{"a,b",""}'),
        "real[]": quoted("{0.1,NaN}", "{}"),
        "numeric(6,2)[]": quoted("[0:1]={1.5,NULL}"),
        "date[]": quoted("{2024-01-02,infinity}"),
        "timestamptz[]": quoted(f'{{"{MOMENTS[0]}"}}'),
        "varchar(3)[]": quoted(r'{"a\"b","\\ ,"}'),
        "money[]": quoted("{1234.5}"),
        "box[]": quoted("{(1,1),(0,0);(2,2),(1,1)}"),
        "mood[]": quoted("{ok}"),
        "int4range": quoted("[1,3]", "empty"),
        "numrange": quoted("(1.5,)"),
        "daterange": quoted("[2024-01-02,)"),
        "tstzrange": quoted(f"[{MOMENTS[0]},)"),
        "datemultirange": quoted("{[2024-01-02,2024-02-01),[2025-01-01,)}"),
        "mood": quoted("ok"),
        "price": [1.5],
        "price[]": quoted("{1.5}"),
        "sale": quoted('("a""b",1.5,"{2024-01-02,2024-01-03}")', "(,,)"),
    },
    "mysql": {
        "tinyint": signed(8),
        "smallint": signed(16),
        "mediumint": signed(24),
        "int": signed(32),
        "bigint": signed(64),
        "int unsigned": integers(0, 2**32 - 1),
        "int(5) zerofill": [7],
        "boolean": [0, 1, 5],
        "bigint unsigned": integers(0, 2**64 - 1),
        "bit(64)": integers(0, 2**64 - 1),
        "bit(3)": integers(0, 7),
        "float": SINGLES,
        "float(7,2)": [12345.67],
        "double": DOUBLES,
        "decimal(6,2)": [-9999.99, 0.1],
        "decimal(65,30)": quoted("1e34", "1e-30"),
        "year": [0, 1901, 2155],
        "date": DATES,
        "datetime(6)": quoted(*MOMENTS),
        "timestamp(6) NULL": quoted(*MOMENTS),
        "time(6)": [*TIMES[:2], "'-838:59:59'"],
        **dict.fromkeys(("varchar(9)", "char(9)", "tinytext", "text", "mediumtext", "longtext"), TEXTS),
        **dict.fromkeys(("binary(2)", "varbinary(3)", "tinyblob", "blob", "mediumblob", "longblob"), BLOBS),
        "enum('2','1')": quoted(1, 2),
        "set('x','y.z')": quoted("x,y.z", "y.z"),
        "json": JSON,
        "uuid": UUIDS,
        "inet4": quoted("10.0.0.1"),
        "inet6": quoted("::1"),
        **dict.fromkeys(("point", "geometry"), ("POINT(0.1, 2)",)),
        "linestring": ["LINESTRING(POINT(0, 0), POINT(1, 1))"],
        "multipoint": ["MULTIPOINT(POINT(0, 0))"],
        "polygon": ["ST_GeomFromText('POLYGON((0 0,1 0,1 1,0 0))')"],
        "geometrycollection": ["GEOMETRYCOLLECTION(POINT(0, 0))"],
    },
    "sqlite": {
        "integer": signed(64),
        "real": DOUBLES,
        "numeric": [1, 2.5],
        "decimal(6,2)": [0.1],
        "boolean": [0, 1],
        "text": TEXTS,
        "varchar(9)": TEXTS,
        "blob": BLOBS,
        "": TEXTS,
        "string": [12, "'a'"],
        "uuid": UUIDS,
        "date": DATES,
        "datetime": quoted(*MOMENTS),
        "time": TIMES,
        "json": JSON,
    },
}
OWN_TYPES = """CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN price AS numeric(6,2);
    CREATE TYPE sale AS (item varchar(3), paid price, days date[])"""
CHANGED = {
    "postgresql": {
        "numeric(6,2)[]": ["{1.505}", '{{1,2},{3,"4.001"}}'],
        "date[]": ['{"2024-01-02 03:00"}', "{01/02/2024}", "{today}"],
        "timestamp[]": ['{"2024-01-02 03:00:00+02"}'],
        "timestamptz[]": ['{"2024-01-02 03:00:00"}'],
        "real[]": ["{16777217}"],
        "varchar(3)[]": ['{"abc "}'],
        "price": ["1.505", "10000"],
        "price[]": ["{1.505}"],
        "daterange": ["[2024-01-02,01/02/2025)"],
        "tsmultirange": ["{[2024-01-02,2024-01-03 00:00:00+02)}"],
        "sale": ["(a,1.505,)", '(a,1,"{2024-01-02,01/02/2024}")'],
        "mood": ["glad"],
        "name": ["é" * 32],
        "smallint": ["32768"],
        "money": ["1.505"],
        "time": ["1234", "now", "03:04:05 EST", "23:59:60"],
        "timetz": ["03:04:05"],
        "jsonb": ['{"a": 1, "a": 2}', '[{"a": 1, "\\u0061" : 2}]'],
        "text": ["a\0b"],
        "bytea": ["hello"],
        "float8": ["1e-400", "1e999", "3e-324"],
        "numeric": ["x"],
    },
    "mysql": {
        "timestamp NOT NULL": [""],
        "time": ["1234", "2024-01-02 03:04:05"],
        "set('x','y')": ["3", "X", "x,z"],
        "tinyint unsigned": ["256", "-1"],
        "bigint unsigned": [str(2**64), "-1"],
        "bit(64)": ["-1"],
        "point": ["POINT(1 2)"],
    },
    "sqlite": {"any": ["007"], "blob": ["hello"]},
}
# Only the server can judge these: a type, texts that it only respells, and texts that it would change.
JUDGED = [
    ("interval day", ["3 days", "P2D", "3"], ["1 day 02:00:00"]),
    ("interval", ["90 minutes"], ["0.1234567 seconds", "1.5 microseconds"]),
    ("interval(0)[]", ["{1 hour}"], ["{1.5 seconds}"]),
    ('"char"', ["a"], ["ab", "é"]),
    ("oid", ["007"], ["-1"]),
    ("point", ["1.50, 2"], ["(0.12345678901234567890,2)"]),
    ("cidr", ["10.0.0.0/8"], ["10"]),
    ("tsvector", ["b a"], ["a:99999"]),
]


def prepare(table):
    table.store.isolate()
    if table.store.type == "postgresql":
        table.sql(OWN_TYPES)


def row(text):
    return 'id,v\n1,"{}"\n'.format(text.replace('"', '""'))


def fill(table):
    """Make a table with a column of every type, and return its layout."""
    types = TYPES[table.store.type]
    prepare(table)
    layout = ", ".join(["id int", *(f"c{index} {type}" for index, type in enumerate(types))])
    rows = [[id, *(values[id] if id < len(values) else "NULL" for values in types.values())] for id in range(4)]
    table.create(layout)
    table.sql("; ".join(f"INSERT INTO t VALUES ({', '.join(map(str, values))})" for values in rows))
    return layout


def stored(table, name):
    """The values of each type. JSON has a `T` between date and time, and SQLite keeps that text as it is."""
    store, types = table.store.type, TYPES[table.store.type]
    exact = {"postgresql": "CAST({} AS text)", "mysql": "{}", "sqlite": "replace(quote({}), 'T', ' ')"}[store]
    columns = (f"c{index} + 0e0" if type == "float" else exact.format(f"c{index}") for index, type in enumerate(types))
    rows = table.sql(f"SELECT {', '.join(columns)} FROM {name} ORDER BY id")
    return dict(zip(types, zip(*rows, strict=True), strict=True))


@only(*TYPES)
@pytest.mark.parametrize("format", [None, "csv", "json", "parquet"])
def test_every_type_comes_back_equal(table, format):
    store, types = table.store, TYPES[table.store.type]
    table.sql(f"CREATE TABLE twin ({fill(table)})")
    source = store.source()
    if format:
        # The JSON source would make a column of each member of an object.
        as_text = {f"c{index}": "str" for index, type in enumerate(types) if format == "json" and "json" in type}
        file, steps = {"table": f"rows.{format}"}, [{"cast": {"mapping": as_text}}] if as_text else []
        table.job.write(None, steps, source=source, destination={"type": format, "load": file}).run()
        source = {"type": format, "extract": file}
    table.job.write(source=source, destination=store.destination(table="twin")).run()
    assert stored(table, "twin") == stored(table, "t")


@only(*CHANGED)
def test_a_value_that_would_change_is_refused_with_its_line_and_column(table):
    prepare(table)
    for type, texts in CHANGED[table.store.type].items():
        table.sql(f"DROP TABLE IF EXISTS t; CREATE TABLE t (id int, v {type})")
        for text in texts:
            with pytest.raises(DataError, match=r"in\.csv, line 2, column 'v'"):
                table.load(row(text))
        assert table.rows() == []


@only("postgresql")
@pytest.mark.parametrize(("type", "kept", "changed"), JUDGED)
def test_the_server_judges_other_types(table, type, kept, changed):
    table.create(f"id int, v {type}")
    for text in kept:
        table.load(row(text))
    for text in changed:
        with pytest.raises(DataError, match=r"column 'v'.*would not be stored as it is"):
            table.load(row(text))
    assert len(table.rows("id")) == len(kept)
