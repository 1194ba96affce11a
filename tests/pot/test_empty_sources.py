"""A source without rows must not empty a table. `FakeTable` is a fake, which shows what its writer is asked to do."""

from pathlib import Path

import pytest
from pydantic import InstanceOf

from brewery import DataError, Fill, Pot, Pour, Skim, Steep, Transfuse
from brewery.connectors.base import Destination, Load, Writer
from brewery.connectors.memory.pieces import FrameEncoder

CAST = Steep("cast", mapping={"n": int})
OTHER = Fill.rows([{"k": "a", "m": 1}])


class FakeWriter(Writer):
    encoder = FrameEncoder()
    has_rows, calls = True, ()

    def write(self, data, rows):
        pass

    def replaces_rows(self):
        return self.has_rows

    def prepare(self):
        self.calls += ("prepare",)

    def commit(self):
        self.calls += ("commit",)

    def close(self):
        pass


class FakeTable(Destination):
    type: str = "fake"
    writer: InstanceOf[FakeWriter]

    def open(self, schema, folders):
        return self.writer


def load(warm, text, ingredients, writer, **options):
    Path("in.csv").write_text(text)
    pot = Pot(rejects="bad.csv").add_source(Fill.csv("in.csv"))
    table = FakeTable(load=Load(table="kegs", mode="replace", **options), writer=writer)
    for ingredient in (*ingredients, Pour(table), Pour.csv("out.csv")):
        pot.add_ingredient(ingredient)
    pot.brew(warm)


@pytest.mark.parametrize(
    ("text", "ingredients"),
    [
        ("k,n\n", []),
        ("k,n\n\n\n", [Steep("sort", by="k")]),
        ("k,n\n", [Transfuse.join(OTHER, key="k")]),
        ("k,n\na,x\nb,y\n", [CAST]),
        ("k,n\na,x\nb,y\n", [Steep("sort", by="k"), CAST]),
        ("k,n\na,x\na,x\n", [Steep("aggregate", by="n", agg={"k": "count"}), CAST]),
    ],
)
def test_no_rows_replace_a_table_only_by_leave(warm, text, ingredients):
    with pytest.raises(DataError, match=r"(?s)in\.csv: .* would empty kegs.*load\.allow_empty"):
        load(warm, text, ingredients, writer := FakeWriter())
    assert (writer.calls, Path("out.csv").exists()) == ((), False)

    load(warm, text, ingredients, writer, allow_empty=True)
    assert writer.calls == ("prepare", "commit")


@pytest.mark.parametrize(
    ("text", "ingredients", "has_rows"),
    [
        ("k,n\n", [], False),
        ("k,n\na,1\n", [Skim.where("k == 'a'")], True),
        ("k,n\na,1\nb,x\n", [CAST, Skim.where("n == 1")], True),
        ("k,n\na,1\n", [Steep(lambda batch: batch.clear())], True),
        ("k,n\n", [Transfuse.union(OTHER)], True),
    ],
)
def test_what_loses_nothing_or_is_the_jobs_own_doing_passes(warm, text, ingredients, has_rows):
    writer = FakeWriter()
    writer.has_rows = has_rows
    load(warm, text, ingredients, writer)
    assert writer.calls == ("prepare", "commit")


def test_the_leave_is_an_option_of_a_pour():
    pot = Pot().add_source(OTHER).add_ingredient(Pour.sqlite("k.db", "kegs", mode="replace", allow_empty=True))
    assert pot.to_job().destination.load.allow_empty


def test_a_real_table_keeps_its_rows(brew):
    brew("k\na\n", Pour.sqlite("k.db", "kegs", mode="replace"))
    with pytest.raises(DataError, match="allow_empty"):
        brew("k\n", Pour.sqlite("k.db", "kegs", mode="replace"))
    assert brew(Fill.sqlite("k.db", "kegs")) == "k\na\n"
    brew("k\n", Pour.sqlite("k.db", "kegs", mode="replace", allow_empty=True))
    assert brew(Fill.sqlite("k.db", "kegs")) == "k\n"
