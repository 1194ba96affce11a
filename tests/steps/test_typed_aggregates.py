"""Aggregates of decimals and durations, quantiles, lists and joined text, against Python's exact arithmetic."""

import csv
import json
import statistics
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext
from fractions import Fraction
from io import StringIO
from itertools import accumulate
from random import Random

import pytest

from brewery.errors import DataError, JobError

SETTINGS = [{}, {"chunk_bytes": 150}, {"chunk_bytes": 400, "memory_bytes": 1}]


def rows_of(job, **settings):
    return list(csv.DictReader(StringIO(job.result(**settings))))


def quantile(values, q):
    ordered, place = sorted(map(Fraction, values)), Fraction(q) * (len(values) - 1)
    low, high = ordered[int(place)], ordered[-(-place // 1)]
    return low + (high - low) * (place % 1)


def printed(exact, places):
    return f"{(Decimal(exact.numerator) / exact.denominator).quantize(Decimal(10) ** -places, ROUND_HALF_UP):f}"


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("digits", [4, 18, 25, 31])
def test_decimals_are_exact(job, digits, settings):
    random = Random(digits)
    with localcontext(Context(prec=90)):
        rows = [(random.choice("abc"), Decimal(random.randrange(-(10**digits), 10**digits)) / 100) for _ in range(60)]
        steps = """
        - cast: {mapping: {v: "decimal(38,2)"}}
        - window: {partition_by: k, order_by: k, columns: {run: {func: cumsum, col: v}, top: {func: cummax, col: v}}}
        - window: {partition_by: k, columns: {all: {func: sum, col: v}, usual: {func: mean, col: v}}}
        - aggregate:
            by: k
            agg: {v: sum, mean: {func: mean, col: v}, median: {func: median, col: v}, std: {func: std, col: v},
                  p9: {func: quantile, q: 0.9, col: v}, run: list, top: last, all: first, usual: first}
        """
        job.write("k,v\n" + "".join(f"{key},{value:f}\n" for key, value in rows) + "a,\n", steps)
        for row in rows_of(job, **settings):
            values = [value for key, value in rows if key == row["k"]]
            mean, total = printed(Fraction(sum(values)) / len(values), 8), f"{sum(values):.2f}"
            assert [row[name] for name in ("v", "all", "mean", "usual")] == [total, total, mean, mean]
            assert (row["median"], row["p9"]) == tuple(printed(quantile(values, q), 8) for q in ("0.5", "0.9"))
            assert float(row["std"]) == pytest.approx(float(statistics.stdev(values)), rel=1e-12)
            assert list(map(Decimal, json.loads(row["run"])))[: len(values)] == list(accumulate(values))
            assert Decimal(row["top"]) == max(values)


@pytest.mark.parametrize("chunk_bytes", [None, 50])
def test_only_a_final_sum_past_38_digits_is_an_overflow(job, chunk_bytes):
    big, steps = "9" * 38, '- cast: {mapping: {v: "decimal(38,0)"}}\n- aggregate: {agg: {v: sum}}'
    assert job.write(f"v\n{big}\n{big}\n-{big}\n", steps).result(chunk_bytes=chunk_bytes) == f"v\n{big}\n"
    with pytest.raises(DataError, match="decimal"):
        job.write(f"v\n{big}\n{big}\n{big}\n{big}\n", steps).run(chunk_bytes=chunk_bytes)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("by", ["k", "[]"])
def test_quantiles_lists_and_joined_text(job, by, settings):
    random = Random(3)
    rows = [(random.choice("ab"), random.choice(["", *range(30)])) for _ in range(150)] + [("z", "")]
    quantiles = ", ".join(f"q{q}: {{func: quantile, q: {q}, col: v}}" for q in (0, 0.25, 0.999, 1))
    results = f"{quantiles}, all: {{func: list, col: v}}, text: {{func: join, col: v, sep: ' | '}}"
    steps = f"- cast: {{mapping: {{v: int}}}}\n- aggregate: {{by: {by}, agg: {{{results}}}}}"
    for row in rows_of(job.write("k,v\n" + "".join(f"{k},{v}\n" for k, v in rows), steps), **settings):
        values = [v for k, v in rows if v != "" and k == row.get("k", k)]
        assert (json.loads(row["all"]), row["text"]) == (values, " | ".join(map(str, values)))
        for q in ("0", "0.25", "0.999", "1"):
            assert (row[f"q{q}"] and float(row[f"q{q}"])) == (pytest.approx(quantile(values, q)) if values else "")


def test_durations_are_summed_and_averaged(job):
    results = "d: sum, mean: {func: mean, col: d}, median: {func: median, col: d}"
    job.write("d\nPT1H\nPT2H\nPT6H\n", f"- cast: {{mapping: {{d: duration}}}}\n- aggregate: {{agg: {{{results}}}}}")
    assert job.result() == "d,mean,median\nPT9H,PT3H,PT2H\n"


@pytest.mark.parametrize(
    ("type", "one", "other"),
    [("decimal(9,2)", "-1.50", "2.00"), ("time", "01:00:00", "23:00:00"), ("bytes", "00", "ff"), ("json", "1", "[1]")],
)
@pytest.mark.parametrize("settings", [{}, {"chunk_bytes": 8}])
def test_keys_keep_their_values(job, type, one, other, settings):
    steps = f'- cast: {{mapping: {{k: "{type}"}}}}\n- aggregate: {{by: k, agg: {{n: size}}}}'
    data = f"k,x\n{other},1\n,1\n{one},1\n{other},1\n"
    assert job.write(data, steps).result(**settings) == f"k,n\n{one},1\n{other},2\n,1\n"


@pytest.mark.parametrize("result", ["{func: quantile, col: v}", "{func: sum, col: v, q: 0.5}", "{func: max, sep: x}"])
def test_an_option_must_fit_its_function(job, result):
    with pytest.raises(JobError, match=r"`q`|`sep`"):
        job.write("v\n1\n", f"- aggregate: {{agg: {{r: {result}}}}}").run()
