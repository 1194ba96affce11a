"""Aggregates that need all of a group's values, whether or not a group fits in one brewer."""

import statistics
from random import Random

import pytest

VALUES = {
    "repeats": ("int", lambda random: random.randrange(5)),
    "long ints": ("int", lambda random: 2**62 + random.randrange(1000)),
    "floats": ("float", lambda random: random.choice([0.1, 0.7, random.gauss(1e6, 3)])),
}


@pytest.mark.parametrize("by", [[], ["k"], ["k", "j"]])
@pytest.mark.parametrize("shape", VALUES)
def test_median_std_and_nunique(job, shape, by):
    random, (kind, draw) = Random(shape), VALUES[shape]
    rows = [
        {"k": random.choice("aaab"), "j": random.choice("xy"), "v": random.choice([draw(random)] * 9 + [None])}
        for _ in range(600)
    ] + [{"k": "c", "j": "x", "v": None}]
    data = "k,j,v\n" + "".join(f"{row['k']},{row['j']},{'' if row['v'] is None else row['v']}\n" for row in rows)
    agg = {func: {"func": func, "col": "v"} for func in ("median", "std", "nunique", "count")}
    job.write(data, [{"cast": {"mapping": {"v": kind}}}, {"aggregate": {"by": by, "agg": agg}}])

    (output,) = {job.result(**cut) for cut in ({}, {"chunk_bytes": 900}, {"chunk_bytes": 900, "memory_bytes": 1})}
    groups = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in by), []).extend([] if row["v"] is None else [row["v"]])
    for line, (key, values) in zip(output.splitlines()[1:], sorted(groups.items()), strict=True):
        *found, median, std, distinct, count = line.split(",")
        assert (tuple(found), int(distinct), int(count)) == (key, len(set(values)), len(values))
        assert median == (repr(statistics.median(map(float, values))) if values else "")
        assert float(std or 0) == pytest.approx(statistics.stdev(values) if values else 0, rel=1e-13)


def test_a_group_too_large_for_a_brewer_is_ranked_in_shares(job):
    job.write("v\n1\n2\n4\n", "- cast: {mapping: {v: int}}\n- aggregate: {agg: {v: median}}")
    for memory_bytes, words in ((1 << 30, "counts of values"), (1, "ranked in shares")):
        operators = job.run(memory_bytes=memory_bytes, profile=True).plan.operators
        assert any(words in (operator.strategy or "") for operator in operators)
