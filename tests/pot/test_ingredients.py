"""Names, arguments, functions as sources, tracebacks and typed options."""

import importlib.util
import subprocess
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pydantic
import pytest

from brewery import Argument, DataError, Fill, Ingredient, JobError, Pot, Pour, Skim, Steep, Tea, Transfuse, errors
from brewery.steps import STEPS
from brewery.steps.order import Sort

ROOT = Path(__file__).parents[2]


@dataclass
class TextTea(Tea):
    x: int = 0
    word: str = "hop"


@dataclass(frozen=True)
class Step(Argument):
    by: int


class Lot(pydantic.BaseModel, Tea):
    x: int


class Size(NamedTuple):
    rows: int


def test_a_program_in_rettles_manner(warm):
    def fake_tea(args):
        for start in range(0, args.rows, 2):
            yield [TextTea(start), TextTea(start + 1)]

    def steep(tea: TextTea, args: Step) -> TextTea:
        return TextTea(tea.x - args.by, tea.word)

    seen = []
    pot = Pot().add_source(Fill(fake_tea, args=Size(4), name="fake"))
    pot.add_ingredient(Steep(steep, args=Step(10), name="steep1"))
    pot.add_ingredient(Pour(lambda batch, args: seen.extend(batch["x"] * args.by), args=Step(2), name="pour1"))
    for _ in range(2):
        report = pot.brew(warm)
    assert seen == [-20, -18, -16, -14] * 2
    assert (list(report.step_seconds), report.outputs[0].name) == (["fake", "steep1", "pour1"], "pour1")
    assert all(isinstance(part, Ingredient) for part in pot.parts)


def test_any_class_with_fields_is_a_tea_and_an_argument(brew):
    def same(row: Tea) -> Tea:
        return row

    assert [isinstance(each, Tea) for each in (Size(1), Lot(x=1), {"x": 1})] == [True, True, False]
    assert isinstance(Size(1), Argument) and not isinstance(Size(1), TextTea)
    assert brew("x\n01\n", Steep(same), tea=Lot) == "x\n1\n"


def _whole_by_annotation(row, by: "Step"):
    return {"x": row.x + by.by}


@pytest.mark.parametrize(
    "function",
    [
        lambda row, by: {"x": row.x + by},
        lambda row, **args: {"x": row.x + args["by"]},
        lambda row, args: {"x": row.x + args.by},
        lambda row, *, args=None: {"x": row.x + args.by},
        _whole_by_annotation,
    ],
)
def test_args_go_whole_or_field_by_field(brew, function):
    assert brew(Fill.rows([{"x": 1}]), Steep.each(function, args=Step(2))) == "x\n3\n"


@pytest.mark.parametrize(
    "made",
    [
        [{"x": 1}, {"x": 2}],
        [[{"x": 1}], [], [{"x": 2}]],
        {"x": [1, 2]},
        pl.LazyFrame({"x": [1, 2]}),
        [pl.DataFrame({"x": [1]}), pl.DataFrame({"x": [2]})],
    ],
)
def test_what_a_fill_may_return(brew, made):
    assert brew(Fill(lambda: made)) == "x\n1\n2\n"


def test_sources_without_a_transfuse_follow_each_other(warm):
    Path("b.csv").write_text("word,x\nmalt,02\n")
    pot = Pot().add_source(Fill.rows([TextTea(1)])).add_source(Fill.csv("b.csv"))
    pot.add_ingredient(Steep.calculate(column="x", expr="x * 10")).add_source(Fill(lambda: [("3", "rye")], tea=TextTea))
    report = pot.add_ingredient(kept := Pour.frame()).brew(warm)
    assert kept.result.rows() == [(10, "hop"), (20, "malt"), (30, "rye")]
    assert "1 (calculate)" in report.step_seconds


def test_a_source_is_not_left_over_beside_one_that_a_transfuse_takes():
    pot = Pot().add_source(Fill.csv("a")).add_source(Fill.csv("b")).add_source(Fill.csv("c"))
    with pytest.raises(JobError, match="this source would not be read"):
        pot.add_ingredient(Transfuse.join(key="k")).add_ingredient(Pour.frame()).to_job()


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (["x\nmany\n", Steep.cast(mapping={"x": int}, name="count")], "line 2, column 'x', step count:"),
        (["x\n1\n", Skim.fields("y", name="tidy")], r"test_ingredients.py, line \d+, step tidy: there is no column"),
        (["x\n1\n", Steep("sort", bye="x", name="order")], "step order: unknown key 'bye'"),
        (["x\n1\n", Steep(lambda batch: 1 / 0, name="boil")], "step boil"),
        (["x\n1\n", Transfuse.union(Fill.csv("none.csv", name="stock"))], "none.csv, step stock"),
        ([Fill.csv("none.csv", name="stock")], "none.csv, step stock"),
        ([Fill.rows([{"x": "a"}], tea=TextTea, name="stock")], "^stock, row 1"),
        ([Fill(lambda: None, name="stock")], "stock returned a value of type NoneType"),
        ([Fill(lambda size: [], args={"rows": 1})], "cannot be called with its `args`"),
        (["x\n1\n", Pour(lambda: None)], "cannot be called with its `args`"),
        (["x\n1\n", Steep(len, args=[1])], "args must be a dict"),
        (["x\n1\n", Steep(len, name=3)], "name of an ingredient must be some text"),
    ],
)
def test_errors_use_names(brew, parts, message):
    with pytest.raises(errors.BreweryError, match=message):
        brew(*parts)


def test_a_plugins_own_name_parameter_stays_its_own(monkeypatch):
    class NamedSort(Sort):
        name: str

    monkeypatch.setattr("brewery.pot.recipe.STEPS", {**STEPS, "named": NamedSort})
    pot = Pot().add_source(Fill.csv("a")).add_ingredient(Steep("named", by="x", name="its own"))
    ((step, place),) = pot.add_ingredient(Pour.frame()).to_job().steps
    assert (step.name, place.step) == ("its own", None)


def _failing_rows():
    yield {"x": 1 / 0}


@pytest.mark.parametrize(
    ("parts", "error", "users_frames"),
    [
        (["x\nmany\n", Steep.cast(mapping={"x": int})], DataError, []),
        (["x\n1\n", Steep("srot")], JobError, []),
        ([Fill.csv("none.csv")], errors.BreweryError, []),
        (["x\n1\n", Pour(lambda batch: 1 / 0)], ZeroDivisionError, ["<lambda>"]),
        ([Fill(_failing_rows)], ZeroDivisionError, ["_failing_rows"]),
    ],
)
def test_a_traceback_has_only_the_users_frames(brew, parts, error, users_frames):
    with pytest.raises(error) as raised:
        brew(*parts)
    assert [frame.name for frame in traceback.extract_tb(raised.tb)][1:] == ["run", *users_frames]
    assert f'File "{ROOT / "brewery"}' not in "".join(traceback.format_exception(raised.value))


def test_the_traceback_of_a_bug_stays_whole(brew, monkeypatch):
    monkeypatch.setattr("brewery.plan.planner.plan_steps", None)
    with pytest.raises(TypeError) as raised:
        brew("x\n1\n")
    assert traceback.extract_tb(raised.tb)[-1].name == "plan_job"


def test_the_typed_options_are_current():
    spec = importlib.util.spec_from_file_location("make_options", ROOT / "docs" / "make_options.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    for path, text in module.modules().items():
        assert path.read_text() == text, "Run `make docs`."


def test_mypy_finds_slips_in_options_and_nothing_else():
    Path("program.py").write_text(PROGRAM)
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--cache-dir",
        str(ROOT / ".mypy_cache"),
        str(Path("program.py").absolute()),
    ]
    output = subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout
    found = {int(line.split(":")[1]) for line in output.splitlines() if ": error:" in line}
    assert found == {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}, output


PROGRAM = """\
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from brewery import Argument, Fill, Ingredient, Pot, Pour, Skim, Steep, Tea, Transfuse
@dataclass
class Rate:
    tax: float
tea: type[Tea] = Rate
args: Argument = Rate(0.2)
parts: list[Ingredient] = [
    Fill.csv(Path("a.csv"), delimiter=";", null_values=["NA"], tea=tea, name="orders"),
    Fill.postgresql(query="SELECT 1", host="db", port=5432, schema="shop"),
    Steep(len, args=args),
    Steep("plugin", anything=1),
    Steep.cast(mapping={"a": int, "b": "decimal(9,2)", "c": {"type": "date", "format": "%d.%m.%Y"}}),
    Steep.check(min={"day": date(2031, 1, 1)}, one_of={"n": [1, 2]}),
    Transfuse.join(Pot(), key=["a"], how="anti"),
    Pour.side(Skim.fields("a"), Pour.sqlite("a.db", "t", mode="upsert", key="a", where="a > 1")),
]
Fill.csv("a.csv", delimter=";")  # wrong
Fill.csv("a.csv", header="no")  # wrong
Pour.csv("a.csv", mode="upsert")  # wrong
Pour.postgresql("t", hots="db")  # wrong
Steep.sort(bye="a")  # wrong
Transfuse.join(how="sideways")  # wrong
Pot().brew("two")  # wrong
"""
