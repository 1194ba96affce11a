"""Joins and window totals give the same rows and counts by every strategy."""

from random import Random

import polars as pl
import pytest

from brewery.coordinator.run.stages import Stages
from brewery.errors import DataError
from brewery.ops.batch import Batch
from brewery.ops.shuffle.routing import ROW, AttachInTurns
from brewery.ops.work import Work


def table(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def strategies(report):
    return " ".join(each.strategy or "" for each in report.plan.operators)


@pytest.mark.parametrize("memory_bytes", [2 << 30, 32_000, 1])
@pytest.mark.parametrize("cast", ["", "- cast: {mapping: {k: int}}\n"])
@pytest.mark.parametrize("how", ["inner", "semi", "anti"])
def test_a_small_table_is_joined_to_a_large_one(job, how, cast, memory_bytes):
    random = Random(1)
    left = [(key, row) for row, key in enumerate([5, "", 700, 5, 9999, 12])]
    right = [(random.choice(["", *range(800)]), row) for row in range(3000)]
    job.write(table("k,a", left), f"{cast}- join: {{right: other, key: k, how: {how}}}", other=table("k,b", right))
    report = job.run(memory_bytes=memory_bytes, chunk_bytes=5000, profile=True)

    matches = {row: [b for key, b in right if key == row[0] != ""] for row in left}
    kept = [row for row in left if bool(matches[row]) != (how == "anti")]
    joined = table("k,a,b", [(*row, b) for row in kept for b in matches[row]])
    assert job.output.read_text() == (joined if how == "inner" else table("k,a", kept))
    assert (report.rows_read, report.rows_filtered) == (3006, len(left) - len(kept))
    assert ("have a left key" in strategies(report)) == (memory_bytes == 32_000)


@pytest.mark.parametrize("how", ["inner", "left"])
def test_few_rows_take_their_many_matches_in_batches(job, monkeypatch, how):
    pieces, accept = [], Stages._accept
    monkeypatch.setattr(Stages, "_accept", lambda *given: pieces.append(given[3].piece) or accept(*given))
    random = Random(3)
    left = [(key, row) for row, key in enumerate(["", 900, *random.sample(range(300), 300), 7, 901])]
    right = [(random.randrange(300), row) for row in range(20_000)]
    job.write(table("k,a", left), f"- join: {{right: other, key: k, how: {how}}}", other=table("k,b", right))
    report = job.run(memory_bytes=32_000, chunk_bytes=5000)

    unmatched = [""] if how == "left" else []
    joined = [(*row, b) for row in left for b in [b for key, b in right if key == row[0]] or unmatched]
    assert job.output.read_text() == table("k,a,b", joined)
    assert report.rows_filtered == (3 if how == "inner" else 0)
    assert pieces[-1].in_batches


def test_batches_of_results_need_not_end_where_the_batches_of_rows_do():
    work, op = Work(), AttachInTurns(["b"], "filtered", {})
    results = [([0, 0], "pq"), ([0, 2, 6], "rst"), ([6], "u")]
    work.side_batches = (Batch.of({ROW: pl.Series(rows), "b": pl.Series(list(texts))}) for rows, texts in results)
    batches = [Batch.of({"a": pl.Series(rows)}) for rows in ([0, 1, 2], [3, 4], [5, 6], [7])]
    rows = [row for batch in batches for part in op.apply(batch, work) for row in part.to_polars().rows()]
    assert rows == [(0, "p"), (0, "q"), (0, "r"), (2, "s"), (6, "t"), (6, "u")]
    assert work.counts["filtered"] == 5


def test_a_side_that_a_join_has_multiplied_is_not_sent_to_every_brewer(job):
    steps = "- join: {right: other, key: k}\n- select: {columns: [a, b]}\n- join: {right: other, key: b, how: right}"
    job.write(table("k,a", [(1, a) for a in range(100)]), steps, other=table("k,b", [(1, b) for b in range(100)]))
    report = job.run(memory_bytes=64_000, profile=True)
    assert job.output.read_text() == table("a,b,k", [(a, b, 1) for b in range(100) for a in range(100)])
    assert "shuffle keys by hash" in strategies(report)


def test_a_bad_row_of_the_right_side_comes_first_though_the_left_is_read_ahead(job):
    right = table("k,b", [*((key, 1) for key in range(3000)), ("right", 1)])
    job.write("k\n1\nleft\n", "- cast: {mapping: {k: int}}\n- join: {right: other, key: k}", other=right)
    with pytest.raises(DataError, match="'right'"):
        job.run(memory_bytes=32_000)


@pytest.mark.parametrize("keys", ["k", "t", "[k, t]", "[]", "[t, none]"])
def test_window_totals_are_the_same_whether_they_are_looked_up_or_shuffled(job, keys):
    random = Random(2)
    rows = [
        [random.choice(each) for each in (["", 0, 1], ["", "x", "y"], ["", 1, 2, 5], [""])] + [1] for _ in range(90)
    ]
    totals = ", ".join(f"{func}: {{func: {func}, col: v}}" for func in ["sum", "mean", "min", "last", "count"])
    window = f"- window: {{partition_by: {keys}, columns: {{{totals}, k: {{func: count}}}}}}"
    steps = f"- cast: {{mapping: {{k: int, v: int}}}}\n{window}"
    job.write(table("k,t,v,none,one", rows), steps)
    assert "aggregate first" in strategies(job.run(chunk_bytes=100, profile=True))
    looked_up = job.output.read_text()
    assert "aggregate first" not in strategies(job.run(memory_bytes=1, profile=True))
    assert job.output.read_text() == looked_up


@pytest.mark.parametrize(("how", "kept"), [("semi", "1.0"), ("anti", "2.5")])
def test_keys_of_a_filtering_join_may_differ_in_name(job, how, kept):
    steps = f"- cast: {{mapping: {{a: float}}}}\n- join: {{right: other, left_key: a, right_key: b, how: {how}}}"
    assert job.write("a\n1\n2.5\n", steps, other="b,a\n1,x\n1,y\n").result() == f"a\n{kept}\n"
