"""The shortcuts by which rows find their partitions and their repeats, against the plain ways."""

from random import Random

import polars as pl
import pytest

from brewery.ops.batch import Batch
from brewery.ops.blocks import Block, Format
from brewery.ops.distinct import DIGEST, DropRepeats
from brewery.ops.sort import ByRange, Order
from brewery.ops.work import Work
from brewery.schema import INT, Column


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_tied_splitters_share_their_rows_in_input_order(seed, descending):
    def rank(value):
        return (1, 0) if value is None else (0, -value if descending else value)

    def batch(values):
        return Batch.of({"k": pl.Series(values, dtype=pl.Int64)})

    splitters = sorted([3, 3, *Random(seed).choices([1, 3, 5, None], k=5)], key=rank)
    form = Format.of({"k": Column(INT)})
    router = ByRange(Order(["k"], [descending]), Block(form, bytes(form.encode(batch(splitters))[0])), True)
    values = [*range(7), None]
    routes = [router.route(batch(values), 8, Work(fraction=share / 50)).to_list() for share in range(50)]
    for value, groups in zip(values, zip(*routes, strict=True), strict=True):
        below = sum(rank(splitter) < rank(value) for splitter in splitters)
        assert list(groups) == sorted(groups)
        assert set(groups) == set(range(below, below + splitters.count(value) + 1))


def test_rows_that_only_share_a_digest_are_no_repeats():
    rows = Batch.of({"a": pl.Series([1, 2, 3, 1]), "b": pl.Series([1, 1, 1, 1]), DIGEST: pl.Series([7, 7, 8, 7])})
    assert DropRepeats(["a", "b"]).apply(rows, Work())["a"].to_list() == [1, 2, 3]
