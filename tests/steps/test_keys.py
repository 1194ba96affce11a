"""Keys that are packed into ints, against Python's own grouping and sorting."""

import random
from datetime import date, timedelta

import polars as pl
import pytest

from brewery.ops.batch import Batch
from brewery.ops.keys import GroupKeys
from brewery.ops.shuffle import sort
from brewery.ops.shuffle.sort import Order

ROWS = 2000
KEYS = {
    "narrow": lambda rng: rng.randint(-3, 3),
    "gaps": lambda rng: rng.choice([None, 5, 9]),
    "least ints": lambda rng: -(2**63) + rng.randrange(3),
    "greatest ints": lambda rng: 2**63 - 1 - rng.randrange(3),
    "far apart": lambda rng: rng.choice([-(2**63), 0, 2**63 - 1]),
    "dates": lambda rng: rng.choice([None, date(1969, 12, 30) + timedelta(rng.randrange(4))]),
    "floats": lambda rng: rng.choice([None, 0.5, float("inf")]),
    "flags": lambda rng: rng.choice([None, True, False]),
    "rare text": lambda rng: str(rng.random()) if rng.random() < 0.01 else rng.choice("ab"),
    "rarely missing": lambda rng: None if rng.random() < 0.0005 else "a",
    "nearly always missing": lambda rng: "a" if rng.random() < 0.001 else None,
}


@pytest.fixture(params=[None, "gaps", "rare text", "far apart"])
def keys(first, request):
    rng = random.Random(1)
    columns = [[KEYS[name](rng) for _ in range(ROWS)] for name in (first, request.param) if name]
    return pl.DataFrame([pl.Series(f"key {index}", values) for index, values in enumerate(columns)])


@pytest.mark.parametrize("first", KEYS)
def test_rows_get_the_same_int_exactly_if_their_keys_are_equal(keys):
    ints = GroupKeys(Batch.of(keys.to_dict()), keys.columns).as_ints()
    assert len(set(zip(keys.rows(), ints, strict=True))) == len(set(keys.rows())) == ints.n_unique()
    assert 0 <= ints.min() <= ints.max() < 2 * ROWS


@pytest.mark.parametrize("first", KEYS)
def test_packed_keys_unpack(keys):
    packed = GroupKeys(Batch.of(keys.to_dict()), keys.columns)
    unpacked = Batch(packed.columns(packed.frame), ROWS)
    assert [unpacked[name].to_list() for name in keys.columns] == [column.to_list() for column in keys]


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("first", KEYS)
def test_sorts_are_stable_with_missing_values_last(keys, descending):
    directions = [descending, not descending][: keys.width]
    expected = list(range(ROWS))
    for values, down in reversed(list(zip(keys.to_dict(as_series=False).values(), directions, strict=True))):
        known = sorted((row for row in expected if values[row] is not None), key=values.__getitem__, reverse=down)
        expected = known + [row for row in expected if values[row] is None]
    assert Order(keys.columns, directions).positions(Batch.of(keys.to_dict())).to_list() == expected


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(("extra", "is_quick"), [([], True), ([0.1 + 0.2, 0.3, 0.1 + 0.2], False), ([1e30], False)])
def test_floats_are_sorted_as_ints_only_where_that_gives_their_order(extra, is_quick, descending):
    values = [None if n % 9 == 0 else n * 37 % 101 / 7 for n in range(300)] + extra
    known = sorted((row for row, x in enumerate(values) if x is not None), key=values.__getitem__, reverse=descending)
    missing = [row for row, x in enumerate(values) if x is None]
    assert Order(["x"], [descending]).arg_sort([pl.Series(values)]).to_list() == known + missing
    assert (sort._sort_floats(pl.Series(values), descending) is not None) == is_quick
