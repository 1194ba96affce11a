"""Types that other writers store, and that Polars alone would misread or rewrite."""

import json
from datetime import date, datetime, time, timedelta
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from brewery.connectors.parquet.footer import ElementField, FileField, ending, read_footer
from brewery.connectors.parquet.thrift import I32, get

ID = "0123e567-e89b-12d3-a456-426614174000"
FAR = [datetime(2031, 1, 2, 3, 4, 5, 6), None, datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1, 1, 1)]
INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}


def arrow(values, type=None, *, required=False, **options):
    column = pa.array(values, type)
    schema = pa.schema([pa.field("v", column.type, nullable=not required)])
    return lambda path: pq.write_table(pa.table([column], schema=schema), path, **options)


def duck(value):
    return lambda path: duckdb.connect().execute(f"COPY (SELECT {value} AS v) TO '{path}'")


def fastparquet_timedeltas(microseconds):
    """An imitation of what fastparquet writes: TIME_MICROS, and pandas' own type among the metadata."""

    def write(path):
        pandas = json.dumps({"columns": [{"name": "v", "numpy_type": "timedelta64[ns]"}]})
        with pq.ParquetWriter(path, pa.schema({"v": pa.int64()}), store_schema=False) as writer:
            writer.write_table(pa.table({"v": microseconds}))
            writer.add_key_value_metadata({"pandas": pandas})
        data = path.read_bytes()
        footer, start = read_footer(memoryview(data))
        get(footer, FileField.SCHEMA)[1][ElementField.CONVERTED] = (I32, 8)
        path.write_bytes(data[:start] + ending(footer, get(footer, FileField.GROUPS), len(microseconds)))

    return write


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (arrow(FAR, **INT96, row_group_size=1), FAR),
        (arrow(FAR, **INT96, use_dictionary=False), FAR),
        (arrow(FAR, use_deprecated_int96_timestamps=True), FAR),
        (arrow([1], pa.timestamp("ns"), **INT96), pa.array([1], pa.timestamp("ns")).to_pylist()),
        (duck(f"'{ID}'::uuid"), [ID]),
        (arrow([UUID(ID).bytes, None], pa.uuid()), [ID, None]),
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
        (arrow([FAR], **INT96), "out of the range"),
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


@pytest.mark.parametrize(
    "write",
    [
        *(arrow([5, None], pa.duration(unit)) for unit in ("s", "ms", "us", "ns")),
        *(arrow([5, None], pa.timestamp(unit, zone)) for unit in ("s", "ms", "ns") for zone in (None, "Asia/Tokyo")),
        *(arrow([time(1, 2, 3)], type) for type in (pa.time32("s"), pa.time32("ms"), pa.time64("us"))),
        arrow([date(2031, 1, 2)], pa.date64()),
        arrow([1.5], pa.float16()),
        arrow([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        duck("1.5::decimal(4,1)"),
        arrow([[1]], pa.large_list(pa.uint8()), required=True),
    ],
)
def test_an_append_keeps_values_and_types(convert, write):
    job = appending(convert, write, write)
    old = pq.read_table(job.output)["v"]
    job.run()
    new = pq.read_table(job.output)["v"]
    assert (new.type, new.to_pylist()) == (old.type, old.to_pylist() * 2)


def test_infinity_outlives_an_append(convert):
    job = appending(convert, duck("'infinity'::date"), duck("'2031-01-02'::date"))
    job.run()
    assert duckdb.connect().execute(f"SELECT v::text FROM '{job.output}'").fetchall() == [
        ("infinity",),
        ("2031-01-02",),
    ]


@pytest.mark.parametrize(
    ("write_old", "write_new", "message"),
    [
        (arrow(FAR, **INT96), None, "as INT96"),
        (duck(f"'{ID}'::uuid"), None, "as UUID"),
        (duck("'[1]'::json"), None, "as JSON"),
        (duck(f"['{ID}'::uuid]"), None, "as UUID"),
        (arrow([b"ab"], pa.binary(2)), None, "as FIXED_LEN_BYTE_ARRAY"),
        (arrow([[5]], pa.list_(pa.duration("s"))), None, "as whole seconds"),
        (arrow([5], pa.duration("s"), required=True), None, "as whole seconds"),
        (arrow([time(1)], pa.time64("us"), required=True), None, "as TIME(us)"),
        (fastparquet_timedeltas([1]), None, "as TIME(us)"),
        (arrow([5], pa.duration("s")), arrow([1500], pa.duration("ms")), "whole seconds, which cannot hold"),
        (arrow([5], pa.timestamp("s")), arrow([1500], pa.timestamp("ms")), "whole seconds, which cannot hold"),
        (arrow([5], pa.time32("ms")), arrow([1500], pa.time64("us")), "whole milliseconds, which cannot hold"),
    ],
)
def test_an_append_that_would_change_something_is_refused(convert, write_old, write_new, message):
    job = appending(convert, write_old, write_new or write_old)
    before = job.output.read_bytes()
    error = job.error()
    assert "column 'v'" in error and message in error
    assert job.output.read_bytes() == before
