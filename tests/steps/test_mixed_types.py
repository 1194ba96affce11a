"""Columns of two sources meet although their scales or units differ."""

from decimal import Decimal

import polars as pl
import pytest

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
