"""Exact sums, against `math.fsum` and fractions."""

import math
import random
from fractions import Fraction
from math import inf

import polars as pl
import pytest

from brewery.native import round_sums, split_levels, sum_groups, sum_levels

MAKERS = {
    "prices": lambda rng: rng.randrange(100_000) / 100,
    "whole": lambda rng: float(rng.randrange(-1000, 1000)),
    "all digits set": lambda rng: 2.0**53 - rng.randint(1, 5000),
    "any size": lambda rng: math.ldexp(rng.uniform(-1, 1), rng.randint(-1074, 970)),
    "subnormal": lambda rng: math.ldexp(rng.uniform(-1, 1), rng.randint(-1074, -1015)),
    "ties": lambda rng: rng.choice([1, -1]) * 2.0 ** rng.choice([0, -52, -53, -54, -106, -107, -200]),
    "gaps": lambda rng: rng.choice([None, 0.0, -0.0, 0.1, 1e200, -1e200]),
}
each_maker = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def floats(values):
    """A slice, which starts within its buffers."""
    return pl.Series([9.0, *values], dtype=pl.Float64)[1:]


def split(values):
    return [pl.Series(level).to_list() for level in split_levels(floats(values))]


def rounded(rows):
    return pl.Series(round_sums([floats(column) for column in zip(*rows, strict=True)])).to_list()


@each_maker
@pytest.mark.parametrize("length", [1, 2, 3, 8, 9, 256, 300])
def test_levels_hold_the_values_and_add_up_without_rounding(make, length):
    rng = random.Random(length)
    values = [make(rng) for _ in range(length)]
    levels = split(values)
    for value, parts in zip(values, zip(*levels, strict=True), strict=True):
        assert sum(Fraction(part) for part in parts if part) == (value or 0)
    for level in levels:
        for subset in level, [part for part in level if part > 0], rng.sample(level, length // 2):
            assert sum(subset) == sum(Fraction(part) for part in subset if part)
    assert rounded([[sum(level) for level in levels]]) == [math.fsum(filter(None, values))]


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ([], 1),
        ([None, 0.0], 1),
        ([0.1], 1),
        ([1.0, 2.5, 1e9] * 100, 1),
        ([5e-324, 1e-320], 1),
        ([0.01, 999.99] * 50_000, 2),
        ([2.0**900, 1.0, 2.0**-900], 3),
        ([inf, -inf], 1),
    ],
)
def test_makes_no_more_levels_than_needed(values, count):
    assert len(split(values)) == count


def test_infinities_get_their_own_level():
    assert split([1.0, inf, None, -inf]) == [[1.0, 0.0, 0.0, 0.0], [0.0, inf, 0.0, -inf]]


def test_ignores_what_lies_under_a_null():
    values = floats([math.nan, 1.0]).fill_nan(None)
    assert [pl.Series(level).to_list() for level in split_levels(values)] == [[0.0, 1.0]]
    assert pl.Series(round_sums([values, values])).to_list() == [0.0, 2.0]


@each_maker
@pytest.mark.parametrize("width", [1, 2, 3, 7, 40])
def test_rounds_as_fsum_does(make, width):
    rng = random.Random(width)
    rows = [[make(rng) for _ in range(width)] for _ in range(600)]
    assert rounded(rows) == [math.fsum(filter(None, row)) for row in rows]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([0.1] * 10, 1.0),
        ([1.0, 2.0**-53, 2.0**-200], 1 + 2.0**-52),
        ([1.0, 2.0**-53, -(2.0**-200)], 1.0),
        ([-0.0], 0.0),
        ([-0.0, -0.0, None], 0.0),
        ([1e200, 1.0, 1e-200, -1e200, -1.0, -1e-200], 0.0),
        ([1.0, inf, inf], inf),
        ([1e308, 1e308, -inf], -inf),
        ([inf, 1.0, -inf], math.nan),
    ],
)
def test_rounds_special_rows(row, expected):
    assert repr(rounded([row])) == repr([expected])


@pytest.mark.parametrize(
    ("function", "argument", "error"),
    [
        (split_levels, floats([5e299, 1.0]), OverflowError),
        (split_levels, floats([inf, -1e300]), OverflowError),
        (split_levels, floats([1.0, math.nan]), ValueError),
        (split_levels, pl.Series([1]), ValueError),
        (round_sums, [floats([1e308]), floats([1e308]), floats([1.0])], OverflowError),
        (round_sums, [floats([1.0]), floats([])], ValueError),
        (round_sums, [pl.Series([1])], ValueError),
        (round_sums, [], ValueError),
    ],
)
def test_refuses(function, argument, error):
    with pytest.raises(error):
        function(argument)


@pytest.mark.parametrize("choices", [[0.5, -2.25], [0.5, None], [2**53 + 1, -7], [-1, None], [True, False, None]])
def test_sums_groups(choices):
    rng = random.Random(0)
    values, ids = rng.choices(choices, k=200), rng.choices([0, 1, 3], k=200)
    sums = sum_groups(pl.Series(values)[3:], pl.Series(ids, dtype=pl.UInt32)[3:], 5)
    rows = list(zip(values, ids, strict=True))[3:]
    assert pl.Series(sums).to_list() == [sum(value or 0 for value, id in rows if id == group) for group in range(5)]


@pytest.mark.parametrize("values, ids", [([1], [2]), ([1], [None]), ([1, 2], [0]), (["a"], [0])])
def test_refuses_groups_that_it_cannot_sum(values, ids):
    with pytest.raises((ValueError, IndexError)):
        sum_groups(pl.Series(values), pl.Series(ids, dtype=pl.UInt32), 2)


@each_maker
def test_sums_levels_exactly_or_not_at_all(make):
    rng = random.Random(0)
    values, ids = [make(rng) for _ in range(500)], rng.choices([0, 2], k=500)
    levels = sum_levels(floats(values), pl.Series(ids, dtype=pl.UInt32), 3)
    assert levels or make is not MAKERS["prices"]
    for group, parts in enumerate(zip(*map(pl.Series, levels), strict=True)):
        own = (Fraction(value or 0) for value, id in zip(values, ids, strict=True) if id == group)
        assert sum(map(Fraction, parts)) == sum(own)
