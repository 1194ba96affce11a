"""Keys that are packed into ints, against Python's own grouping and sorting."""

import random
from datetime import date, timedelta

import polars as pl
import pytest

from brewery.ops.batch import Batch
from brewery.ops.keys import GroupKeys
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
