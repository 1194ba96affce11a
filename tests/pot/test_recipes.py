"""Sources, destinations, second sources and mistakes."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import pandas as pd
import polars as pl
import pydantic
import pytest

from brewery import Brewery, DataError, Fill, JobError, Pot, Pour, Skim, Steep, Transfuse
from brewery.cli.progress import show_summary
from brewery.steps.order import Sort


@dataclass
class Lot:
    id: int
    day: "date | None" = None
    size: float = 1


class Checked(pydantic.BaseModel):
    id: int = pydantic.Field(alias="Lot ID", gt=0)
    cost: Decimal


class Labelled(pydantic.BaseModel):
    id: int = pydantic.Field(0, validation_alias="Lot ID")
    label: str = pydantic.Field(default_factory=lambda row: f"L{row['id']}")


@dataclass
class Tagged:
    id: int
    tag: str = field(default_factory=lambda: uuid4().hex)


class Key(NamedTuple):
    id: int


@pytest.mark.parametrize(
    ("fill", "expected"),
    [
        (Fill.rows([{"a": 1}, {"a": 2.5, "b": True}]), "a,b 1.0, 2.5,True"),
        (Fill.rows([Lot(1), Lot(2, date(2031, 1, 2))]), "id,day,size 1,,1.0 2,2031-01-02,1.0"),
        (Fill.rows([("07", "31/01/2031", 2)], tea=Lot), "id,day,size 7,2031-01-31,2.0"),
        (Fill.rows([{"ID": 1, "other": 2}], tea=Lot), "id,day,size 1,,1.0"),
        (Fill.rows([], tea=Lot), "id,day,size"),
        (Fill.rows([{"Lot ID": "3", "cost": "1.10"}], tea=Checked), "id,cost 3,1.10"),
        (Fill.rows([{"Lot ID": 3}, {"Lot ID": 4}], tea=Labelled), "id,label 3,L3 4,L4"),
        (Fill.frame({"a": [1, None], "b": [float("nan"), 0.5]}), "a,b 1, ,0.5"),
        (Fill.frame(pl.LazyFrame({"id": ["1"], "x": [0]}), tea=Key), "id 1"),
        (Fill.frame(pd.DataFrame({"a": [1], "b": [2]}).set_index("b")), "b,a 2,1"),
        (Fill.frame(pd.DataFrame({"a": [1, 2], "b": [0.5, None]})), "a,b 1,0.5 2,"),
    ],
)
def test_sources_in_memory(brew, warm, fine, fill, expected):
    for brewery in (warm, fine):
        assert brew(fill, on=brewery).split() == expected.split()


@pytest.mark.parametrize(
    ("fill", "message"),
    [
        (Fill.rows([{"a": 1}] * 1001 + [{"a": "x"}]), "the iterable, row 1002, column 'a'"),
        (Fill.rows([{"a": 1}] * 1001 + [{"b": 1}]), "row 1002: the row has the unexpected column 'b'"),
        (Fill.rows([(1, 2)]), "row 1: the row is of type tuple"),
        (Fill.rows([(1,), (1, 2)], tea=Key), "row 2: expected 1 values, found 2"),
        (Fill.rows([]), "no rows to show the columns"),
        (Fill.rows([{"Lot ID": 1, "cost": 1}, {"Lot ID": 0, "cost": 1}], tea=Checked), "(?s)row 2.*greater than 0"),
        (Fill.frame({"id": ["1", "x"]}, tea=Key), "the frame, row 2, column 'id'"),
    ],
)
def test_bad_rows_in_memory(brew, fill, message):
    with pytest.raises(DataError, match=message):
        brew(fill)


def test_a_default_factory_is_called_for_each_row(brew):
    header, *rows = brew(Fill.rows([{"id": 1}] * 3, tea=Tagged)).split()
    assert (header, len(set(rows))) == ("id,tag", 3)


def test_a_spent_iterator_does_not_empty_the_output(brew):
    fill = Fill.rows((Key(n) for n in range(2)), tea=Key)
    assert brew(fill) == "id\n0\n1\n"
    with pytest.raises(JobError, match="used up"):
        brew(fill)


def test_a_frame_comes_back_as_it_went(brew, fine):
    frame = pl.DataFrame(
        {
            "text": ["", None, "a"],
            "at": [datetime(2031, 1, 2, tzinfo=UTC)] * 3,
            "cost": [Decimal("1.10")] * 3,
            "tags": [["a"], [], None],
        }
    )
    for rows in (frame, frame.clear()):
        kept = Pour.frame()
        brew(Fill.frame(rows), Steep(lambda batch: batch), kept, on=fine)
        assert kept.result.equals(rows) and kept.result.schema == rows.schema


def test_nothing_is_published_if_a_later_step_fails(brew, fine):
    kept, seen = Pour.frame(), []
    pours = Pour.csv("early.csv"), kept, Pour.callback(seen.append)
    with pytest.raises(DataError) as raised:
        brew("id\n" + "1\n" * 20 + "x\n", *pours, Steep("cast", mapping={"id": int}), on=fine)
    assert raised.value.__notes__ == [f"The callback was given the first {sum(map(len, seen))} rows."]
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv"]
    with pytest.raises(JobError, match="no result yet"):
        _ = kept.result


def test_a_callbacks_exception_arrives_as_it_is(brew):
    with pytest.raises(ZeroDivisionError):
        brew("id\n1\n", Pour.callback(lambda batch: 1 / 0))


def test_second_sources(brew):
    Path("names.csv").write_text("id,name\n02,Owl\n1,Fox\n")
    names = Pot().add_source(Fill.csv("names.csv", tea=None)).add_ingredient(Steep.each(lambda row: row))
    names.add_ingredient(Skim.where("name == 'Fox'"))
    assert brew("id\n1\n2\n", Transfuse.join(names, key="id"), tea=Key) == "id,name\n2,Owl\n"
    assert (
        brew("id\n3\n", Transfuse.union(Fill.csv("names.csv", tea=Key)), Steep(Sort(by=["id"])), tea=Key)
        == "id\n1\n2\n3\n"
    )
    assert brew("id,name\n1,x\n", Steep("merge", right=names, key="id")) == "id,name\n1,x\n02,Owl\n"


def test_a_second_source_shares_the_params(brew):
    script = Steep("script", mode="row", outputs={"n": "int"}, code="n = params['n']")
    side = Pot(params={"n": 2}).add_source(Fill.rows([{"id": "1"}])).add_ingredient(script)
    assert brew("id\n1\n", Transfuse.join(side, key="id"), params={"n": 2, "other": [0]}) == "id,n\n1,2\n"


@pytest.mark.parametrize(
    "pours",
    [
        (Pour.csv("b"), Pour.csv("./b")),
        (Pour.sqlite("b.db", "kegs", mode="replace"), Pour.sqlite("./b.db", "Kegs", mode="replace")),
    ],
)
def test_one_output_takes_one_pour(brew, pours):
    with pytest.raises(JobError, match="twice"):
        brew("id\n1\n", *pours)


def test_from_job(job, warm):
    job.write(
        "a\n1\nx\n7\n", "[cast: {mapping: {a: int}}, filter: {expr: 'a > {{ param:n }}'}]", rejects={"table": "bad.csv"}
    )
    kept = Pour.frame()
    report = Pot.from_job(job.path, params={"n": 5}).add_ingredient(kept).brew(warm)
    assert (job.output.read_text(), kept.result.rows(), report.rows_rejected) == ("a\n7\n", [(7,)], 1)
    assert (job.path / "bad.csv").exists()


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (Steep("srot", by="a"), "unknown step 'srot'\n  Did you mean 'sort'"),
        (Steep("sort", bye="a"), "unknown key 'bye' in sort\n  Did you mean 'by'"),
        (Steep("cast", mapping={"a": "whole"}), "cast.mapping.a.*'whole' is not a type"),
        (Steep(5), "takes a function or text"),
        (Steep(len, rate=1), r"unknown option 'rate'.*\n.*args=\{'rate'"),
        (Steep(len, returns={"a": complex}), "returns.a: 'complex' is not a type"),
        (Steep.each(len, tea=dict), "tea must be a dataclass"),
        (Skim.fields(), "must not be empty"),
        (Skim("price > 0"), "Use Skim.fields, Skim.where or Skim.unless"),
        (Transfuse.union(), "has no second source"),
        (Transfuse.join("b.csv", key="a"), "must be a Fill or a Pot"),
        (Transfuse.join(Fill.csv("b.csv")), "a join needs either `key`"),
        (Transfuse.union(Fill.csv("b.csv", delimeter=";")), "unknown option 'delimeter' in Fill.csv\n.*'delimiter'"),
        (Transfuse.union(Pot(params={"n": 2}).add_source(Fill.csv("b"))), "cannot have params of its own"),
        (Transfuse.union(Pot(rejects="bad.csv").add_source(Fill.csv("b"))), "cannot have rejects of its own"),
        (Steep(Sort(by=["a"]), ascending=False), "cannot take ascending"),
        (Transfuse.union(Fill(Fill.rows([]).connector, limit=1)), "cannot take limit"),
        (Pour(Pour.frame().connector, mode="append"), "cannot take mode"),
        (Transfuse.union(Fill("cvs")), "unknown connector type 'cvs'"),
        (Pour.csv("b.csv", mode="overwrite"), "Pour.csv.mode must be 'append', 'replace' or 'replace_partitions'"),
    ],
)
def test_mistakes_name_the_line_of_the_program(part, message):
    pot = Pot().add_source(Fill.csv("a.csv"))
    pot.add_ingredient(part)
    with pytest.raises(JobError, match=rf"test_recipes.py, line {part.place.line}: (.|\n)*{message}"):
        pot.add_ingredient(Pour.csv("out.csv")).to_job()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Pot().to_job(), "must start with a source"),
        (lambda: Pot().add_source("a.csv"), "takes a Fill"),
        (lambda: Pot().add_ingredient(len), "takes a Steep"),
        (lambda: Pot().add_source(Fill.csv("a")).to_job(), "would go nowhere"),
        (lambda: Pot(params=3), "params must be a dict"),
        (lambda: Brewery("2"), "brewers must be a whole number"),
        (lambda: Brewery(0), "brewers 0 .* needs listen"),
        (lambda: Brewery(memory="lots"), "memory: 'lots' is not a size"),
    ],
)
def test_other_mistakes(mistake, message):
    with pytest.raises(JobError, match=message):
        mistake()


def test_aliases_that_are_not_followed_are_refused(brew):
    class Either(pydantic.BaseModel):
        id: int = pydantic.Field(0, validation_alias=pydantic.AliasChoices("Lot ID", "lot"))

    with pytest.raises(JobError, match="cannot use AliasChoices"):
        brew(Fill.rows([{"lot": 3}], tea=Either))


def test_the_report_counts_the_rows_of_each_pour(brew, capsys):
    brew("n\na\nb\nb\n", Pour.json("all.jsonl"), Skim.where("n == 'b'"))
    assert [(each.destination, each.rows) for each in brew.report.outputs] == [("all.jsonl", 3), ("out.csv", 1)]
    assert brew.report.rows_written == 1
    show_summary(brew.report)
    assert "3 to all.jsonl\n    1 to out.csv" in capsys.readouterr().err
