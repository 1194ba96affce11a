import pytest

from brewery.plan.rewrites.prune_columns import prune_columns

KEEP_K = "- select: {columns: k}"


@pytest.mark.parametrize(
    ("steps", "before", "after"),
    [
        ("- trim: {columns: a}", "scan k,a,b > TrimText a", "scan k,a,b > TrimText a"),
        (
            "- calculate: {column: c, expr: a.str.upper()}\n" + KEEP_K,
            "scan k,a,b > Compute c > select k",
            "scan k > select k",
        ),
        (  # The cast may find a bad row.
            "- cast: {mapping: {a: int}}\n" + KEEP_K,
            "scan k,a,b > Parse a > select k",
            "scan k,a > Parse a > select k",
        ),
        (
            "- cast: {mapping: {a: int, b: int}}\n- sort: {by: a}\n" + KEEP_K,
            "scan k,a,b > Parse a > Parse b > sort > select k",
            "scan k,a,b > Parse a > Parse b > select k,a > sort > select k",
        ),
        (
            "- join: {right: other, key: k}\n- select: {columns: [a, c]}",
            "scan k,a,b > join(scan k,c,d) > select a,c",
            "scan k,a > join(scan k,c) > select a,c",
        ),
        ("- aggregate: {agg: {n: size}}", "scan k,a,b > aggregate", "scan k > aggregate"),
    ],
)
def test_before_and_after(rewritten, steps, before, after):
    assert rewritten(prune_columns, steps) == (before, after)


def test_a_rejected_row_without_text_of_its_own_keeps_all_its_values(rewritten):
    steps = (
        "- aggregate: {by: k, agg: {a: first, b: first}}\n- trim: {columns: b}\n- cast: {mapping: {a: int}}\n" + KEEP_K
    )
    assert "TrimText" not in rewritten(prune_columns, steps)[1]
    assert "TrimText" in rewritten(prune_columns, steps, keeps_rejects=True)[1]
