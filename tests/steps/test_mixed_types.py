"""Columns of two sources meet although their scales or units differ, and so do a column and a step's value."""

from decimal import Decimal

import polars as pl
import pytest

from brewery.errors import DataError

CENTS = pl.Series([Decimal("1.25"), Decimal("2.00"), None], dtype=pl.Decimal(3, 2))
MILLS = pl.Series([Decimal("1.251"), Decimal("2.000"), Decimal("1000.000")], dtype=pl.Decimal(9, 3))
INTS = pl.Series([1, 2, None])
MICROS = pl.Series([1, 2, None]).cast(pl.Duration("us"))
NANOS = pl.Series([1001, 2000, 5]).cast(pl.Duration("ns"))
BERLIN, TOKYO = MICROS.cast(pl.Int64).cast(pl.Datetime("us", "Europe/Berlin")), pl.Datetime("ns", "Asia/Tokyo")
RIGHT = {"type": "parquet", "extract": {"table": "right.parquet"}}


def result(job, left, right, step, **settings):
    pl.DataFrame({"k": left, "a": [*"abc"]}).write_parquet(job.path / "left.parquet")
    pl.DataFrame({"b": [*"xyz"], settings.get("right_key", "k"): right}).write_parquet(job.path / "right.parquet")
    source = {"type": "parquet", "extract": {"table": "left.parquet"}}
    return job.write(None, [{step: {"right": RIGHT, **settings}}], source=source).result().splitlines()[1:]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (CENTS, MILLS),
        (CENTS, MILLS.cast(pl.Float64)),
        (INTS, MILLS),
        (MICROS, NANOS),
        (BERLIN, NANOS.cast(pl.Int64).cast(TOKYO)),
    ],
)
@pytest.mark.parametrize(("how", "kept"), [("left", ["a,", "b,y", "c,"]), ("semi", ["b"]), ("anti", ["a", "c"])])
def test_a_finer_or_larger_key_matches_nothing(job, left, right, how, kept):
    assert [row.partition(",")[2] for row in result(job, left, right, "join", key="k", how=how)] == kept


@pytest.mark.parametrize(
    ("left", "step", "settings", "expected"),
    [
        (CENTS, "join", {"key": "k"}, "2.00,b,y"),
        (CENTS, "join", {"left_key": "k", "right_key": "r"}, "2.00,b,y,2.000"),
        (INTS, "join", {"left_key": "k", "right_key": "r", "how": "semi"}, "2,b"),
        (CENTS, "join", {"key": "k", "how": "right"}, "1.251,,x 2.000,b,y 1000.000,,z"),
        (CENTS, "join", {"key": "k", "how": "outer"}, "1.250,a, 1.251,,x 2.000,b,y 1000.000,,z ,c,"),
        (CENTS, "union", {}, "1.250,a, 2.000,b, ,c, 1.251,,x 2.000,,y 1000.000,,z"),
        (INTS, "union", {}, "1.000,a, 2.000,b, ,c, 1.251,,x 2.000,,y 1000.000,,z"),
        (CENTS, "merge", {"key": "k"}, "1.250,a, ,c, 1.251,,x 2.000,b,y 1000.000,,z"),
    ],
)
def test_decimals_of_both_sides_are_kept(job, left, step, settings, expected):
    assert result(job, left, MILLS, step, **settings) == expected.split()


@pytest.mark.parametrize("zone", [{}, {"zone": "Europe/Berlin"}])
def test_a_time_without_an_offset_is_local_to_its_column(job, zone):
    data = "n,t\n1,2031-07-01 00:30+02:00\n2,\n"
    steps = [
        {"cast": {"mapping": {"n": "int", "t": {"type": "datetime", **zone}}}},
        {"fill_null": {"columns": {"t": "2031-07-02 12:00"}}},
        {"window": {"order_by": "n", "columns": {"t": {"func": "lag", "col": "t", "default": "2031-07-03"}}}},
    ]
    check = {"min": {"t": "2031-07-01"}, "in": {"t": ["2031-07-01 00:30", "2031-07-03"]}}
    result = job.write(data, [*steps, {"check": check}]).result()
    assert result == "n,t\n1,2031-07-03 00:00:00+02:00\n2,2031-07-01 00:30:00+02:00\n"
    assert job.write(data, steps[:2]).result().endswith("2,2031-07-02 12:00:00+02:00\n")
    with pytest.raises(DataError, match="line 2"):
        job.write(data, [steps[0], {"check": {"max": {"t": "2031-07-01"}}}]).run()
