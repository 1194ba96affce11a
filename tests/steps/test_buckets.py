"""Groups that are numbered without a hash table, against a dictionary."""

import random
from collections import defaultdict
from datetime import date, timedelta

import polars as pl
import pytest

from brewery.ops.batch import Batch
from brewery.ops.group.buckets import Buckets

ROWS = 5000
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


def buckets_of(keys, memo):
    return Buckets.of(Batch.of({**keys.to_dict(), "other": pl.zeros(keys.height, eager=True)}), keys.columns, memo)


@pytest.mark.parametrize("second", [None, "gaps", "rare text"])
@pytest.mark.parametrize("first", KEYS)
def test_each_row_is_in_the_bucket_of_its_keys_or_left_out(first, second):
    rng = random.Random(1)
    columns = [[KEYS[name](rng) for _ in range(ROWS)] for name in (first, second) if name]
    keys = pl.DataFrame([pl.Series(str(index), values) for index, values in enumerate(columns)])
    buckets = buckets_of(keys, {})
    left_out = [False] * ROWS if buckets.left_out is None else buckets.left_out.to_list()
    groups = defaultdict(list)
    for row, key in enumerate(keys.rows()):
        if left_out[row] is False:
            groups[key].append(row)

    found = zip(*buckets.keys(), buckets.sizes, buckets.sums(pl.Series(range(ROWS))), strict=True)
    assert {row[:-2]: row[-2:] for row in found} == {key: (len(rows), sum(rows)) for key, rows in groups.items()}
    assert None not in left_out
    assert not groups.keys() & keys.filter(left_out).rows()


@pytest.mark.parametrize("columns", [{}, {"0": []}, {"0": range(0, 9000, 9)}, {"0": range(99), "1": range(99)}])
def test_declines_keys_that_would_not_pay(columns):
    assert buckets_of(pl.DataFrame(columns, dict.fromkeys(columns, pl.Int64)), {}) is None


def test_values_that_an_earlier_batch_lacked_are_left_out():
    memo = {}
    buckets_of(pl.DataFrame({"0": ["a", None] * 10}), memo)
    buckets = buckets_of(pl.DataFrame({"0": ["a", "b"] * 10}), memo)
    assert (buckets.keys()[0].to_list(), buckets.left_out.to_list()) == (["a"], [False, True] * 10)
