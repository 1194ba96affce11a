"""Side recipes, and pours with a condition."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from brewery import DataError, Fill, JobError, Pot, Pour, Skim, Steep, Transfuse
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.plan.explain import lines_of

KEGS = "lot,kegs\nA,3\nB,0\nA,5\nC,7\n"
CAST = Steep.cast(mapping={"kegs": int})
NAMES = Fill.rows([{"lot": "A", "beer": "Owl"}])


@dataclass
class Litres:
    litres: int


def litres(row) -> Litres:
    return Litres(row.kegs * 50)


def doubled(batch):
    return batch.with_columns(kegs=batch["kegs"] * 2)


SIDES = [
    ([Skim.unless("kegs > 3"), Skim.fields("kegs")], "lot A C", True),
    ([Steep(doubled), Skim.where("kegs < 7")], "lot,kegs A,10 C,14", True),
    ([Steep.each(litres)], "litres 150 0 250 350", True),
    (
        [
            Steep.calculate(column="lot", expr="lot + ',x'"),
            Steep.text_to_rows(column="lot", sep=","),
            Skim.where("kegs > 0"),
        ],
        "lot,kegs B,0 x,0",
        True,
    ),
    ([Pour.side(Skim.where("kegs > 0"), Pour.frame()), Pour.frame(), Skim.where("kegs < 7")], "lot,kegs C,7", True),
    ([Skim.where("kegs == 0"), Steep.aggregate(by="lot", agg={"kegs": "sum"})], "lot,kegs A,8 C,7", False),
    ([Steep(doubled), Steep.sort(by="kegs", ascending=False), Steep.limit(rows=2)], "lot,kegs C,14 A,10", False),
    ([Steep.limit(rows=1)], "lot,kegs A,3", False),
    ([Steep.deduplicate(columns="lot"), Steep(doubled)], "lot,kegs A,6 B,0 C,14", False),
    ([Transfuse.join(NAMES, key="lot")], "lot,kegs,beer A,3,Owl A,5,Owl", False),
    ([Skim.unless("lot == 'C'"), Steep.pivot(index="kegs", column="lot", values="kegs")], "kegs,C 7,7", False),
    (
        [Pour.side(Steep(doubled), Steep.deduplicate(columns="lot"), Pour.frame()), Skim.where("kegs < 7")],
        "lot,kegs C,7",
        False,
    ),
]


@pytest.mark.parametrize(("ingredients", "expected", "is_one_pass"), SIDES)
@pytest.mark.parametrize("source", [KEGS, "rows"], ids=["read again", "stored"])
def test_a_side_recipe_leaves_the_main_rows_and_their_counts_alone(
    brew, fine, source, ingredients, expected, is_one_pass
):
    if source == "rows":
        source = Fill.rows({"lot": line[0], "kegs": line[2]} for line in KEGS.split()[1:])
    side = Pour.side(*ingredients, Pour.csv("side.csv"))
    assert brew(source, CAST, side, Skim.where("lot == 'B'"), on=fine).split() == ["lot,kegs", "A,3", "A,5", "C,7"]
    assert Path("side.csv").read_text().split() == expected.split()
    report = brew.report
    assert (report.rows_written, report.rows_filtered) == (3, 1)
    assert [(each.destination, each.rows) for each in report.outputs[-2:]] == [
        ("side.csv", expected.count(" ")),
        ("out.csv", 3),
    ]


@pytest.mark.parametrize(("ingredients", "expected", "is_one_pass"), SIDES)
def test_row_wise_sides_share_the_pass(cluster, ingredients, expected, is_one_pass):
    Path("in.csv").write_text(KEGS)
    pot = (
        Pot().add_source(Fill.csv("in.csv")).add_ingredient(CAST).add_ingredient(Pour.side(*ingredients, Pour.frame()))
    )
    plan = run_job(pot.add_ingredient(Pour.frame()).to_job(), cluster, Settings(profile=True)).plan
    assert ("later pass" not in "\n".join(lines_of(plan))) == is_one_pass


def test_a_recipe_may_end_with_side_recipes_or_a_condition(warm):
    few, many, none = (
        Pour.frame(name="few"),
        Pour.frame(where="kegs > 4", name="many"),
        Pour.frame(where="kegs == 0", keep=False),
    )
    pot = Pot().add_source(Fill.frame({"kegs": [3, 0, 5]})).add_ingredient(none)
    report = pot.add_ingredient(Pour.side(Skim.where("kegs > 4"), few)).add_ingredient(Pour.side(many)).brew(warm)
    assert [each.result["kegs"].to_list() for each in (none, few, many)] == [[0], [3], [5]]
    assert [each.name for each in report.outputs] == ["1 (pour)", "few", "many"]


@pytest.mark.parametrize("later", [[], [Steep.sort(by="lot")]], ids=["same pass", "later pass"])
def test_a_bad_row_of_a_side_stops_all_outputs_or_is_rejected_there_alone(brew, later):
    side = Pour.side(CAST, *later, Pour.csv("side.csv"))
    with pytest.raises(DataError, match=r"in.csv, line 3, column 'kegs', step 1 \(cast\) of 1 \(side\)"):
        brew("lot,kegs\nA,1\nB,x\n", side)
    assert [path.name for path in Path().iterdir()] == ["in.csv"]
    assert brew("lot,kegs\nA,1\nB,x\n", side, rejects="bad.csv").split()[1:] == ["A,1", "B,x"]
    assert ([each.rows for each in brew.report.outputs], brew.report.rows_rejected, brew.report.rows_read) == (
        [1, 2],
        1,
        2,
    )


def test_a_side_recipe_and_a_callback_see_only_proved_types(brew):
    side, seen, auto = Pour.frame(), [], Steep.cast(auto=True)
    brew("n\n" + "1\n" * 3000 + "2.5\n", Pour.side(auto, side), auto, Pour(seen.append))
    assert side.result["n"].to_list() == [n for batch in seen for n in batch["n"]] == [1.0] * 3000 + [2.5]


def test_a_bad_row_before_a_later_pass_is_rejected_once(brew):
    brew("lot,kegs\nA,1\nB,x\n", CAST, Pour.side(Steep.sort(by="lot"), Pour.frame()), rejects="bad.csv")
    assert ([each.rows for each in brew.report.outputs], brew.report.rows_rejected) == ([1, 1], 1)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (Pour.side(), "would go nowhere"),
        (Pour.side(Pour.csv("a.csv"), CAST), "would go nowhere"),
        (Pour.side(NAMES, Pour.frame()), "takes only"),
        (Pour.side(Pour.side(Pour.csv("./out.csv"))), "twice"),
        (Pour.csv("a.csv", keep="perhaps"), "keep must be true or false"),
        (Steep("pour", to="a.csv"), "Use Pour.csv"),
    ],
)
def test_mistakes(brew, part, message):
    with pytest.raises(JobError, match=f"(?s){message}"):
        brew(KEGS, part)
