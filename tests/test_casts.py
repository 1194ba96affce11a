"""Conversions between column types. `native/test_values.py` has the tables for parsing text."""

import itertools
import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest

from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.shuffle.blocks import Format
from brewery.piece import pack_message, read_message
from brewery.schema import (
    BOOL,
    BYTES,
    DATE,
    DATETIME,
    DURATION,
    FLOAT,
    INT,
    JSON,
    STR,
    TIME,
    UUID,
    Column,
    Type,
    common_type,
    decimal,
    in_zone,
    list_of,
    struct_of,
)
from brewery.schema.casts import (
    can_convert,
    convert,
    from_polars,
    to_polars,
    to_text,
    type_of,
)

BAD = "bad"
AT_UTC, AT_PARIS = Type("datetime", 0), Type("datetime", 60)
DECIMAL, LIST = decimal(30, 2), list_of(INT)
BERLIN, NANOS = in_zone("Europe/Berlin"), Type("datetime", unit="ns")
ID = "123e4567-e89b-12d3-a456-426614174000"
DAY, MIDNIGHT, NOON = date(2024, 1, 2), datetime(2024, 1, 2), datetime(2024, 1, 2, 12)


@pytest.mark.parametrize(
    ("source", "target", "cases"),
    [
        (STR, STR, {"007": "007", "": ""}),
        (STR, INT, {"007": 7, "2.0": 2, "": None, "2.6": BAD}),
        (STR, FLOAT, {"1e3": 1000.0, "nan": BAD}),
        (STR, BOOL, {"oui": True, "WAHR": True, "FALSCH": False, "Faux": False, "": None, "maybe": BAD}),
        (STR, DATE, {"2024-01-02": DAY, "2024-02-30": BAD}),
        (STR, AT_PARIS, {"2024-01-02T11:00:00Z": NOON, "2024-01-02 11:00:00": BAD}),
        (INT, STR, {-7: "-7"}),
        (INT, FLOAT, {3: 3.0}),
        (INT, BOOL, {0: False, 1: True, 2: BAD}),
        (FLOAT, STR, {1.0: "1.0", 1e16: "1e+16"}),
        (FLOAT, INT, {2.0: 2, -(2.0**63): -(2**63), 2.6: BAD, 2.0**63: BAD, math.inf: BAD}),
        (FLOAT, BOOL, {0.0: False, 1.0: True, 0.5: BAD}),
        (BOOL, STR, {True: "True", False: "False"}),
        (BOOL, INT, {True: 1, False: 0}),
        (BOOL, FLOAT, {True: 1.0}),
        (DATE, STR, {DAY: "2024-01-02"}),
        (DATE, DATETIME, {DAY: MIDNIGHT}),
        (DATETIME, DATE, {MIDNIGHT: DAY, NOON: BAD, datetime(1960, 1, 1, 1): BAD}),
        (DATETIME, STR, {MIDNIGHT: "2024-01-02 00:00:00"}),
        (AT_PARIS, STR, {NOON: "2024-01-02 12:00:00+01:00"}),
        (AT_PARIS, AT_UTC, {NOON: datetime(2024, 1, 2, 11)}),
        (DECIMAL, decimal(3, 1), {Decimal("1.10"): Decimal("1.1"), Decimal("1.15"): BAD, Decimal(100): BAD}),
        (DECIMAL, BOOL, {Decimal(1): True, Decimal("0.5"): BAD, Decimal(2): BAD}),
        (INT, decimal(4, 2), {99: Decimal(99), 100: BAD}),
        (FLOAT, DECIMAL, {3 * 19.95: Decimal("59.85"), 1e20: Decimal(10**20), 0.125: BAD, math.inf: BAD}),
        (STR, TIME, {"9:30": time(9, 30), "12:00:01.5 am": time(0, 0, 1, 500000), "24:00": BAD, "13:00 PM": BAD}),
        (
            STR,
            DURATION,
            {
                "-P1DT1.5S": -timedelta(1, 1.5),
                "-1 day, 23:00:00": timedelta(hours=-1),
                "P1M": BAD,
                "P": BAD,
                "100:00:00": timedelta(hours=100),
                "PT0.0000001S": BAD,
                " ": None,
            },
        ),
        (STR, UUID, {ID.upper(): ID, ID.replace("-", ""): ID, ID[1:]: BAD}),
        (STR, BYTES, {"00Ff": b"\x00\xff", "\\x61": b"a", "abc": BAD, "zz": BAD}),
        (STR, JSON, {'{"a":\n1}': '{"a": 1}', "null": "null", "1e999": "1e999", "[1,]": BAD, "NaN": BAD, "1 2": BAD}),
        (JSON, INT, {"7": 7, '"8"': 8, "null": None, "[1]": BAD}),
        (FLOAT, JSON, {1.5: "1.5", math.inf: BAD}),
        (AT_PARIS, BERLIN, {NOON: datetime(2024, 1, 2, 11, tzinfo=UTC)}),
        (BERLIN, DATE, {datetime(2024, 1, 1, 23, tzinfo=UTC): DAY, MIDNIGHT.replace(tzinfo=UTC): BAD}),
        (BERLIN, STR, {datetime(2024, 7, 1, tzinfo=UTC): "2024-07-01 02:00:00+02:00"}),
        (DATETIME, NANOS, {NOON: NOON, datetime(9999, 1, 1): BAD}),
        (DECIMAL, STR, {Decimal("1.10"): "1.10"}),
        (DECIMAL, FLOAT, {Decimal("1.10"): 1.1}),
        (DECIMAL, INT, {Decimal(2**53 + 1): 2**53 + 1, Decimal("1.10"): BAD, Decimal(2**63): BAD}),
    ],
)
def test_converts(source, target, cases):
    assert can_convert(source, target)
    in_two_pieces = pl.Series(list(cases), dtype=source.dtype).append(pl.Series([None], dtype=source.dtype))
    values, bad = convert(in_two_pieces, source, target)
    expected = [*cases.values(), None]
    assert values.dtype == target.dtype
    assert values.to_list() == [None if value is BAD else value for value in expected]
    assert bad.to_list() == [value is BAD for value in expected] if BAD in expected else bad is None


@pytest.mark.parametrize("height", [0, 2])
def test_converts_columns_without_values(height):
    for source, target in itertools.product(
        [
            INT,
            FLOAT,
            STR,
            BOOL,
            DATE,
            DATETIME,
            AT_PARIS,
            DECIMAL,
            BERLIN,
            NANOS,
            TIME,
            DURATION,
            BYTES,
            UUID,
            JSON,
            LIST,
        ],
        repeat=2,
    ):
        if can_convert(source, target):
            values, bad = convert(pl.Series([None] * height, dtype=source.dtype), source, target)
            assert (values.dtype, values.to_list(), bad) == (target.dtype, [None] * height, None)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (INT, DATE),
        (DATETIME, FLOAT),
        (DATETIME, AT_UTC),
        (AT_UTC, DATETIME),
        (STR, LIST),
        (LIST, INT),
        (TIME, DATE),
        (DATETIME, BERLIN),
    ],
)
def test_refuses_conversions_without_a_meaning(source, target):
    assert not can_convert(source, target)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (b"\x00\xff", "00ff"),
        (["x", "é"], '["x", "é"]'),
        ({"a": 1, "on": DAY}, '{"a": 1, "on": "2024-01-02"}'),
        (timedelta(hours=1, seconds=2), "PT1H2S"),
        (time(3, 4, 5), "03:04:05"),
    ],
)
def test_prints_what_the_codec_does_not(value, text):
    values = pl.Series([value, None])
    assert to_text(from_polars(values), type_of(values.dtype)).to_list() == [text, None]


@pytest.mark.parametrize(
    ("leaves", "text"),
    [
        (pl.Series([b"\x00\xff"]), '"00ff"'),
        (pl.Series([math.nan]), "null"),
        (pl.Series([2**64 - 1], dtype=pl.UInt64), "18446744073709551615"),
        (pl.Series([True]), "true"),
        (pl.Series([Decimal("0.00000001")]), '"0.00000001"'),
        (pl.Series([timedelta(days=1)]), '"P1D"'),
        (pl.Series([1001]).cast(pl.Time), '"00:00:00.000001001"'),
        (pl.Series([1001]).cast(pl.Datetime("ns")), '"1970-01-01 00:00:00.000001001"'),
        (pl.Series([0]).cast(pl.Datetime("us", "Europe/Paris")), '"1970-01-01 01:00:00+01:00"'),
    ],
)
def test_a_value_in_a_list_or_an_object_prints_as_it_does_in_a_column(leaves, text):
    values = pl.DataFrame({"^a$": leaves}).to_struct().reshape((1, 1)).implode()
    assert to_text(from_polars(values), type_of(values.dtype)).to_list() == [f'[[{{"^a$": {text}}}]]']


@pytest.mark.parametrize(
    ("dtype", "cases"),
    [
        (pl.List(pl.List(pl.Int8)), [([[1], [], None, [2]], "[[1], [], null, [2]]"), ([], "[]"), ([[3]], "[[3]]")]),
        (pl.Array(pl.Int8, 2), [([1, None], "[1, null]"), ([3, 4], "[3, 4]")]),
        (pl.Struct({"a": pl.Int8}), [({"a": None}, '{"a": null}'), ({"a": 1}, '{"a": 1}')]),
        (pl.Map(pl.Binary, pl.Int8), [({b"a": 1}, '{"61": 1}'), ({}, "{}")]),
        (pl.Map(pl.Int8, pl.Date), [({1: DAY}, '{"1": "2024-01-02"}')]),
    ],
)
def test_prints_empty_and_missing_containers(dtype, cases):
    given, expected = zip((None, None), *cases, (None, None), *cases, strict=True)
    values = pl.Series(given, dtype=dtype)
    for start in (0, 2, len(given)):
        assert to_text(from_polars(values)[start:], type_of(dtype)).to_list() == list(expected[start:])


@pytest.mark.parametrize(
    ("dtype", "given", "expected_type", "expected"),
    [
        (pl.UInt32, 2**32 - 1, INT, 2**32 - 1),
        (pl.UInt64, 2**64 - 1, decimal(20, 0), 2**64 - 1),
        (pl.Float32, 19.99, FLOAT, 19.99),
        (pl.Array(pl.Float32, 2), [19.99, math.nan], list_of(FLOAT), [19.99, None]),
        (pl.Struct({"a": pl.Int8}), {"a": 1}, struct_of({"a": INT}), {"a": 1}),
        (pl.Datetime("us", "UTC"), NOON.replace(tzinfo=UTC), AT_UTC, NOON),
        (pl.Float64, math.nan, FLOAT, None),
        (pl.Categorical, "a", STR, "a"),
        (pl.Null, None, STR, None),
        (pl.Boolean, True, BOOL, True),
        (pl.Date, DAY, DATE, DAY),
        (pl.Datetime("ms"), NOON, DATETIME, NOON),
        (pl.Datetime("ns"), NOON, NANOS, NOON),
        (pl.Datetime("us", "Asia/Tokyo"), NOON.replace(tzinfo=UTC), in_zone("Asia/Tokyo"), NOON.replace(tzinfo=UTC)),
    ],
)
def test_takes_columns_from_polars(dtype, given, expected_type, expected):
    outside = pl.Series("a", [given]).cast(dtype)
    assert type_of(outside.dtype) == expected_type
    values = from_polars(outside)
    assert (values.dtype, values.to_list()) == (expected_type.dtype, [expected])


@pytest.mark.parametrize(("source", "expected"), [(DATETIME, NOON), (AT_PARIS, datetime(2024, 1, 2, 11, tzinfo=UTC))])
def test_gives_datetimes_to_polars(source, expected):
    assert to_polars(pl.Series([NOON]), source).to_list() == [expected]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_nanoseconds_cast_to_datetime_where_no_digit_is_lost(zone):
    values = pl.Series([1_000, 1_001, None]).cast(pl.Datetime("ns", zone))
    source = type_of(values.dtype)
    converted, bad = convert(values, source, source._replace(unit="us"))
    assert (converted.to_physical().to_list(), bad.to_list()) == ([1, None, None], [False, True, False])


OUTSIDE = [
    pl.Series([Decimal("-0.05")], dtype=pl.Decimal(38, 2)),
    pl.Series([-1]).cast(pl.Datetime("ns", "Asia/Kolkata")),
    pl.Series([10**9 + 1]).cast(pl.Datetime("ns", "UTC")),
    pl.Series([1001]).cast(pl.Time),
    pl.Series([-1001]).cast(pl.Duration("ns")),
    pl.Series([b"\xff"]),
    pl.Series([[{"at": NOON.replace(tzinfo=UTC), "x": [math.inf, None], "b": b"", "s": '"\n'}, None], []]),
    pl.Series([{"a": [Decimal("1.5")]}], dtype=pl.Map(pl.String, pl.List(pl.Decimal(5, 2)))),
]


@pytest.mark.parametrize("outside", OUTSIDE, ids=lambda values: str(values.dtype))
def test_every_type_passes_through_messages_blocks_and_text(outside):
    outside = pl.concat([outside.clear(1), outside])
    type, values = type_of(outside.dtype), from_polars(outside)
    assert Type.from_message(*read_message(lambda *items: items, pack_message((type,)))) == type
    block = Format.of({"v": Column(type)})
    data, _ = block.encode(Batch({"v": LazyColumn(type, values)}, len(values)))
    assert to_polars(block.decode([bytes(data)])["v"], type).equals(outside, check_dtypes=True)
    assert type.is_nested or convert(to_text(values, type), STR, type)[0].equals(values, check_dtypes=True)


@pytest.mark.parametrize(
    ("types", "common"),
    [
        ([INT, decimal(5, 2)], decimal(21, 2)),
        ([decimal(38, 0), decimal(5, 4)], decimal(38, 4)),
        ([DECIMAL, FLOAT], FLOAT),
        ([DATETIME, NANOS], NANOS),
        ([BERLIN, AT_PARIS], AT_UTC),
        ([BERLIN, DATETIME], None),
    ],
)
def test_finds_the_common_type(types, common):
    assert common_type(types) == common
