import random

import pytest

from brewery.plan.rewrites.find_first_rows_early import find_first_rows_early


def ranked(func="row_number", more=""):
    return f"- window: {{partition_by: k, order_by: a, columns: {{n: {{func: {func}}}{more}}}}}\n"


def latest(keep):
    return f"- sort: {{by: a, ascending: false}}\n- deduplicate: {{columns: k, keep: {keep}}}\n"


EARLY = [
    ranked() + "- filter: {expr: n <= 3}",
    ranked("rank") + "- filter: {expr: n == 2}",
    ranked("dense_rank") + "- filter: {expr: b != '1'}\n- filter: {expr: n < 3 and k != '0'}",
    latest("first"),
    latest("last"),
    ranked().replace("partition_by: k, ", "") + "- filter: {expr: n <= 40}",
    ranked().replace("k,", "[k, b],") + "- filter: {expr: n == 1}",
]


@pytest.mark.parametrize("steps", EARLY)
def test_tasks_drop_later_rows(rewritten, steps):
    before, after = rewritten(find_first_rows_early, steps)
    assert after == before.replace("GuardText", "GuardText > KeepLeaders")


@pytest.mark.parametrize(
    "steps",
    [
        ranked() + "- filter: {expr: n > 3}",
        ranked() + "- filter: {expr: n <= 3 or b == '1'}",
        ranked(more=", rows: {func: count}") + "- filter: {expr: n <= 3}",
        ranked() + "- cast: {mapping: {b: int}}\n- filter: {expr: n <= 3}",
        ranked() + "- calculate: {column: n, expr: '1'}\n- filter: {expr: n <= 3}",
        "- sort: {by: a}",
    ],
)
def test_leaves_a_plan_that_needs_the_later_rows(rewritten, steps):
    before, after = rewritten(find_first_rows_early, steps)
    assert after == before


@pytest.mark.parametrize("steps", EARLY)
def test_bytes_and_counts_stay_the_same(job, steps):
    rng = random.Random(0)
    rows = (f"{rng.choice(['', *'0123456'])},{rng.choice(['', *'abcdefghij'])},{row % 5},{row}\n" for row in range(900))
    job.write("k,a,b,row\n" + "".join(rows), steps)

    def outcome(rewrites):
        report = job.run(chunk_bytes=1000, rewrites=rewrites)
        return job.output.read_text(), report.rows_read, report.rows_filtered, report.rows_written

    assert outcome(rewrites=True) == outcome(rewrites=False)
