"""Types that other writers store, and that Polars alone would misread or rewrite."""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from brewery.connectors.parquet.file_schema import ElementField
from brewery.connectors.parquet.footer import FileField, ending, read_footer
from brewery.connectors.parquet.thrift import I32, get

ID = "0123e567-e89b-12d3-a456-426614174000"
FAR = [datetime(2031, 1, 2, 3, 4, 5, 6), None, datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1, 1, 1)]
INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}


def arrow(values, type=None, *, required=False, **options):
    column = pa.array(values, type)
    schema = pa.schema([pa.field("v", column.type, nullable=not required)])
    return lambda path: pq.write_table(pa.table([column], schema=schema), path, **options)


def duck(value):
    return lambda path: duckdb.execute(f"COPY (SELECT {value} AS v) TO '{path}'")


def fastparquet_timedeltas(microseconds):
    """An imitation of what fastparquet writes: TIME_MICROS, and pandas' own type among the metadata."""

    def write(path):
        pandas = json.dumps({"columns": [{"name": "v", "numpy_type": "timedelta64[ns]"}]})
        with pq.ParquetWriter(path, pa.schema({"v": pa.int64()}), store_schema=False) as writer:
            writer.write_table(pa.table({"v": microseconds}))
            writer.add_key_value_metadata({"pandas": pandas})
        data = path.read_bytes()
        footer, groups, start = read_footer(memoryview(data))
        get(footer, FileField.SCHEMA)[1][ElementField.CONVERTED] = (I32, 8)
        path.write_bytes(data[:start] + ending(footer, [group.encoded for group in groups], len(microseconds)))

    return write


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (arrow(FAR, **INT96, row_group_size=1), FAR),
        (arrow(FAR, **INT96, use_dictionary=False), FAR),
        (arrow([FAR], **INT96), [FAR]),
        (arrow(FAR, use_deprecated_int96_timestamps=True), FAR),
        (arrow([1], pa.timestamp("ns"), **INT96), pa.array([1], pa.timestamp("ns")).to_pylist()),
        (duck(f"'{ID}'::uuid"), [UUID(ID)]),
        (arrow([UUID(ID).bytes, None], pa.uuid()), [UUID(ID), None]),
        (duck("'[1]'::json"), ["[1]"]),
        (duck("['[1]'::json]"), [["[1]"]]),
        (arrow(["[1]"], pa.json_()), ["[1]"]),
        (arrow([date(2031, 1, 2)], pa.date64()), [date(2031, 1, 2)]),
        (arrow([time(23, 59), None], pa.time32("s")), [time(23, 59), None]),
        (fastparquet_timedeltas([2 * 86_400_000_000, -1, None]), [timedelta(2), timedelta(microseconds=-1), None]),
    ],
)
def test_values_are_read_as_they_were_written(convert, write, expected):
    job = convert("in.parquet", to="out.parquet")
    write(job.path / "in.parquet")
    job.run(chunk_bytes=1)
    assert pq.read_table(job.output)["v"].to_pylist() == expected


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (duck("'infinity'::date"), "row 1, column 'v'"),
        (duck("'-infinity'::timestamp"), "infinite"),
        (duck("'infinity'::timestamp_ms"), "infinite"),
        (duck("'-infinity'::timestamp_ns"), "infinite"),
        (duck("{'a': ['infinity'::date]}"), "infinite"),
        (duck("'24:00:00'::time"), "24 hours or more"),
        (duck("['24:00:00'::time]"), "24 hours or more"),
    ],
)
def test_a_value_that_no_type_holds_is_refused(convert, write, message):
    job = convert("in.parquet")
    write(job.path / "in.parquet")
    error = job.error()
    assert "column 'v'" in error and message in error


def test_far_years_and_nanoseconds_are_refused_together(convert):
    job = convert("in*.parquet")
    arrow(FAR, **INT96)(job.path / "in1.parquet")
    arrow([1], pa.timestamp("ns"), **INT96)(job.path / "in2.parquet")
    assert "both nanoseconds and years" in job.error()


def test_a_dropped_column_may_hold_anything(convert):
    job = convert("in.parquet", steps="- select: {columns: [k]}")
    duck("1 AS k, '24:00:00'::time AS t, 'infinity'::date")(job.path / "in.parquet")
    assert job.text() == "k\n1\n"


def appending(convert, write_old, write_new):
    job = convert("in.parquet", to="out.parquet", mode="append")
    write_old(job.output)
    write_new(job.path / "in.parquet")
    return job


UUIDS = pa.array([UUID(ID).bytes, None, bytes(16)], pa.uuid())
TYPES = [
    *(arrow([5, None], pa.duration(unit)) for unit in ("s", "ms", "us", "ns")),
    *(arrow([5, None], pa.timestamp(unit, zone)) for unit in ("s", "ns") for zone in (None, "Asia/Tokyo", "+05:30")),
    *(arrow([time(1, 2, 3)], type) for type in (pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"))),
    *(arrow([200, None], type) for type in (pa.uint8(), pa.int16(), pa.uint32(), pa.int32(), pa.int64())),
    *(arrow([19.99, None, -0.0], type) for type in (pa.float16(), pa.float32())),
    *(
        arrow([Decimal("-1.50"), None], type)
        for type in (pa.decimal128(4, 2), pa.decimal128(30, 2), pa.decimal256(50, 2))
    ),
    arrow([2**64 - 1], pa.uint64()),
    arrow([date(2031, 1, 2)], pa.date64()),
    arrow([[("a", 1)], None, []], pa.map_(pa.string(), pa.int8())),
    arrow(
        [{"m": [[(1, 5)]], "f": 0.1}, None],
        pa.struct({"m": pa.list_(pa.map_(pa.int8(), pa.duration("s"))), "f": pa.float32()}),
    ),
    arrow([[1]], pa.large_list(pa.uint8()), required=True),
    arrow([[1, 2]], pa.list_(pa.int8(), 2)),
    arrow([5], pa.duration("s"), required=True),
    arrow([b"ab", None] * 3, pa.binary(2)),
    arrow([n.to_bytes(3) for n in range(3000)], pa.binary(3), required=True),
    arrow(UUIDS),
    arrow(pa.ListArray.from_arrays([0, 0, 3], UUIDS)),
    arrow(["[1]"], pa.json_()),
    arrow(pa.array(["x", None]).dictionary_encode()),
    *map(duck, (f"'{ID}'::uuid", "'[1]'::json", "1.5::decimal(4,1)", "'a'::enum('a')", "'POINT(1 2)'::geometry")),
    *map(duck, ("interval '2 days 1.5 seconds'", "[interval '14 months 3 days 0.25 seconds', null]")),
    duck(f"{{'u': '{ID}'::uuid, 't': '2031-01-02'::timestamptz, 'm': map([1::tinyint], ['01:02:03'::time])}}"),
]


def seen(path):
    """The type and the values, to PyArrow and to DuckDB."""
    column, rows = pq.read_table(path)["v"], duckdb.sql(f"SELECT typeof(v), v::text FROM '{path}'").fetchall()
    return column.type, column.to_pylist(), rows


@pytest.mark.parametrize("write", TYPES)
def test_a_copy_keeps_values_and_types(convert, write):
    job = convert("in.parquet", to="out.parquet")
    write(job.path / "in.parquet")
    job.run()
    assert seen(job.output) == seen(job.path / "in.parquet")


@pytest.mark.parametrize(
    "write", [*TYPES, arrow(FAR, **INT96), arrow([1], pa.timestamp("ns"), **INT96, required=True), arrow([None])]
)
def test_an_append_keeps_values_and_types(convert, write):
    job = appending(convert, write, write)
    type, values, rows = seen(job.output)
    job.run()
    assert seen(job.output) == (type, values * 2, rows * 2)


@pytest.mark.parametrize(
    ("write", "text"),
    [
        (arrow([19.99], pa.float32()), "19.99"),
        (arrow([0.1], pa.float16()), "0.1"),
        (arrow([0], pa.timestamp("s", "+05:30")), "1970-01-01 00:00:00+00:00"),
        (arrow([0], pa.timestamp("s", "Asia/Tokyo")), "1970-01-01 09:00:00+09:00"),
        (arrow([Decimal("-1.50")], pa.decimal256(50, 2)), "-1.50"),
        (duck("interval 90 seconds"), "PT1M30S"),
        (duck("interval '14 months 3 days 0.25 seconds'"), "P14M3DT0.25S"),
        (duck(f"'{ID}'::uuid"), ID),
    ],
)
def test_values_as_text(convert, write, text):
    job = convert("in.parquet")
    write(job.path / "in.parquet")
    assert job.text() == f"v\n{text}\n"


def test_an_enum_of_polars_keeps_its_values(convert):
    frame = pl.DataFrame({"v": ["ale", None]}, {"v": pl.Enum(["stöut", "ale"])})
    job = convert("in.parquet", to="out.parquet")
    frame.write_parquet(job.path / "in.parquet")
    job.run()
    assert pl.read_parquet(job.output).schema == frame.schema
    assert "an enum, which cannot hold 'x'" in appending(convert, frame.write_parquet, arrow(["x"])).error()


def test_infinity_outlives_an_append(convert):
    job = appending(convert, duck("'infinity'::date"), duck("'2031-01-02'::date"))
    job.run()
    assert duckdb.execute(f"SELECT v::text FROM '{job.output}'").fetchall() == [
        ("infinity",),
        ("2031-01-02",),
    ]


@pytest.mark.parametrize(
    ("write_old", "write_new", "message"),
    [
        (duck(f"'{ID}'::uuid"), arrow(["x"]), "as UUID, which cannot hold 'x'"),
        (duck("'[1]'::json"), arrow(["[1"]), "as JSON"),
        (arrow([b"ab"], pa.binary(2)), arrow([b"a"]), "as 2 bytes"),
        (arrow([[1]], pa.list_(pa.uint8())), arrow([[-1]]), "as UINT8"),
        (arrow([1], pa.float32()), arrow([0.123456789012]), "as FLOAT"),
        (duck("1.5::decimal(4,1)"), arrow([0.25]), "as decimal(4,1)"),
        (duck("interval 1 day"), arrow([-1], pa.duration("s")), "as INTERVAL"),
        (arrow([None]), arrow(["x"]), "as NULL"),
        (arrow([5], pa.duration("s")), arrow([1500], pa.duration("ms")), "whole seconds, which cannot hold"),
        (arrow([5], pa.timestamp("s")), arrow([1500], pa.timestamp("ms")), "whole seconds, which cannot hold"),
        (arrow([5], pa.time32("ms")), arrow([1500], pa.time64("us")), "whole milliseconds, which cannot hold"),
    ],
)
def test_an_append_that_would_change_something_is_refused(convert, write_old, write_new, message):
    job = appending(convert, write_old, write_new)
    before = job.output.read_bytes()
    error = job.error()
    assert "column 'v'" in error and message in error
    assert job.output.read_bytes() == before
