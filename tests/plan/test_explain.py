import json

import pytest

from brewery.errors import JobError

STEPS = """
- cast: {mapping: {kegs: int}}
- join: {right: other, key: beer}
- filter: {expr: kegs > 1}
- aggregate: {by: style, agg: {kegs: sum}}
"""


@pytest.fixture
def joining(job):
    return job.write(
        "beer,kegs,note\nOwl,3,a\nFox,1,b\nOwl,2,c\n", STEPS, other="beer,style,abv\nOwl,ale,7\nFox,pils,4\n"
    )


def test_explain_prints_the_tree_and_writes_nothing(joining):
    assert joining.command("explain").stdout.splitlines() == [
        "[3] write: out/result.csv (replace)",
        "[3] step 4 (aggregate): group by style",
        "│   strategy: shuffle partial states by range",
        "[2] step 3 (filter)",
        "[2] step 2 (join): inner join by beer",
        "│   strategy: send the right side to every brewer",
        "├─ [1] read other.csv (36 B)",
        "│      columns read: beer, style",
        "│      columns built: beer, style",
        "[2] step 1 (cast)",
        "[2] read in.csv (39 B)",
        "    columns read: beer, kegs",
        "    columns built: beer, kegs",
        "Rewrites: prune_columns",
    ]
    assert not joining.output.parent.exists()


def test_json_and_profile_have_the_same_tree(joining):
    planned = json.loads(joining.command("explain", "--json").stdout)
    measured = json.loads(joining.command("run", "--json", "--profile").stdout)["plan"]
    assert [each["step"] for each in planned["operators"]] == [each["step"] for each in measured["operators"]]
    assert {each["rows"] for each in planned["operators"]} == {None}
    assert [each["rows"] for each in measured["operators"]] == [1, 1, 2, 2, 3, 3]  # The filter went ahead.
    assert all(each["seconds"] > 0 for each in measured["operators"])


def test_a_column_that_is_only_copied_is_not_built(job):
    plan = json.loads(job.write("a,b\n1,2\n", "- filter: {expr: a != ''}").command("explain", "--json").stdout)
    assert (plan["operators"][-1]["columns_read"], plan["operators"][-1]["columns_built"]) == (["a", "b"], ["a"])


def test_a_source_that_is_read_again_is_named(job):
    job.write("k\na\n", "- join: {right: other, key: k, how: outer}", other="k,v\nb,1\n")
    shown = job.command("run", "--profile").stderr
    assert "other.csv, read again" in shown
    assert " 1 row)" in shown


def test_the_rest_of_a_deferred_plan_shows_only_in_a_profile(job):
    job.write("i,c,v\na,x,1\n", "- pivot: {index: i, column: c, values: v}\n- drop: {columns: i}")
    assert "planned during the run" in job.command("explain").stdout
    assert "step 2 (drop)" in job.command("run", "--profile").stderr


@pytest.mark.parametrize(
    ("later", "words"),
    [
        ("- calculate: {column: n, expr: feb.str.upper()}", "expected text"),
        ("- filter: {expr: site > 1}", "used as a number"),
        ("- select: {columns: site}\n- sort: {by: feb}", "no column 'feb'"),
        ("- unpivot: {id_vars: site}\n- filter: {expr: value == 'x'}", "without quotes"),
        ("- calculate: {column: n, expr: feb + mar}\n- drop: {columns: site}", None),
    ],
)
def test_steps_after_a_pivot_are_checked_before_any_row_moves(job, later, words):
    steps = "- cast: {mapping: {v: int}}\n- pivot: {index: site, column: month, values: v}\n" + later
    if words is None:
        assert job.write("site,month,v\nN,feb,1\nN,mar,2\n", steps).result() == "feb,mar,n\n1,2,3\n"
    else:
        with pytest.raises(JobError, match=words):
            job.write("site,month,v\nN,feb,not a number\n", steps).run()
