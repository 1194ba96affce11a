"""Filters that move ahead of joins, and work that is done on the joined table, change nothing that a user can see."""

from random import Random

import pytest

from brewery.errors import DataError

JOINS = [
    "- join: {right: other, key: k}",
    "- join: {right: other, key: k, how: left}",
]
BETWEEN = [
    "- cast: {mapping: {c: int}}",
    "- cast: {mapping: {c: int, d: float}}",
    "- cast: {mapping: {c: int}}\n- calculate: {column: c, expr: c / 2}",
    "- rename: {mapping: {c: d, d: c}}\n- cast: {mapping: {c: int}}",
    "- cast: {mapping: {c: int}}\n- join: {right: other, left_key: b, right_key: k}",
    "- join: {right: other, left_key: b, right_key: k, how: left}\n- cast: {mapping: {c: int}}",
    "- filter: {expr: d != '1'}\n- cast: {mapping: {c: int, b: int}}",
    "- calculate: {column: a, expr: c.str.len()}\n- cast: {mapping: {c: int}}",
]
TERMS = ["a > 2", "c < 5", "c is None", "a < c", "t != 'x'", "t.str.upper() == 'Y' or c == 1", "t.fillna('z') == 'z'"]


@pytest.mark.parametrize("seed", range(80))
def test_rows_counts_rejects_and_errors_stay_the_same(job, seed):
    random = Random(seed)

    def digit():
        return random.choice(["", *"0123456789"])

    keys = [*"1234567", *random.choice(["", "", "2"])]
    other = [[key, digit(), digit(), random.choice(["", "x", "y"])] for key in keys]
    if random.random() < 0.3:
        other.append([random.choice(["8", "unmatched"]), "bad", "1", "x"])
    condition = " and ".join(f"({term})" for term in random.sample(TERMS, random.randint(1, 3)))
    steps = [
        "- cast: {mapping: {a: int}}",
        random.choice(JOINS),
        random.choice(BETWEEN),
        f'- filter: {{expr: "{condition}"}}',
    ]
    rejects = random.choice([{}, {"rejects": {"table": "rejects.csv"}}])
    rows = "".join(f"{digit()},{digit()},{random.randrange(9)}\n" for _ in range(200))
    job.write("k,a,b\n" + rows, "\n".join(steps), other="k,c,d,t\n" + "\n".join(map(",".join, other)), **rejects)

    def outcome(**settings):
        try:
            report = job.run(**settings)
        except DataError as error:
            return str(error)
        rejected = rejects and (job.path / "rejects.csv").read_text()
        return job.output.read_text(), report.rows_filtered, report.rows_rejected, rejected

    # With so little memory the tables are shuffled, and no shortcut is taken.
    assert outcome(chunk_bytes=300) == outcome(rewrites=False, memory_bytes=1)


@pytest.mark.parametrize(("other", "joined"), [("k,c\n1,5\n2,6\n", 1), ("k,c\n1,5\n2,6\n2,7\n", 4)])
def test_rows_are_dropped_ahead_of_a_join_that_repeats_none(job, other, joined):
    steps = "- join: {right: other, key: k}\n- cast: {mapping: {c: int}}\n- filter: {expr: a == 'x' and c < 6}"
    report = job.write("k,a\n1,x\n1,y\n2,y\n", steps, other=other).run(profile=True)
    assert [each.rows for each in report.plan.operators if "join" in each.action] == [joined]
    assert job.output.read_text() == "k,a,c\n1,x,5\n"
