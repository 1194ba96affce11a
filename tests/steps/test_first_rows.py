from random import Random

import polars as pl
import pytest

from brewery.ops.batch import Batch
from brewery.ops.shuffle.sort import Order
from brewery.ops.window.first_rows import KeepLeaders
from brewery.ops.work import Work

METHODS = {"row_number": "ordinal", "rank": "min", "dense_rank": "dense"}


@pytest.mark.parametrize("keys", [[], ["text"], ["text", "number"]])
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(("func", "from_end"), [*((func, False) for func in METHODS), ("row_number", True)])
def test_every_leader_passes_and_most_other_rows_do_not(keys, descending, func, from_end):
    random, height = Random(0), 3000
    choices = {"text": [None, "", *"abc"], "number": [1, 5], "by": [None, *range(300)]}
    table = pl.DataFrame({name: random.choices(values, k=height) for name, values in choices.items()})
    table = table.with_columns(row=pl.int_range(height))
    op, work = KeepLeaders(keys, Order(["by"], [descending]), 3, func, from_end), Work(0, 0)
    passed = {row for part in table.iter_slices(100) for row in op.apply(Batch.of(part.to_dict()), work)["row"]}

    ranks = (pl.col("by") * (-1 if descending else 1)).fill_null(1000).rank(METHODS[func])
    ranks = pl.len() - ranks + 1 if from_end else ranks
    assert passed >= set(table.filter((ranks.over(keys) if keys else ranks) <= 3)["row"])
    assert len(passed) == height - work.counts["filtered"] < height / 3
