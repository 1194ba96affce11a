"""Users' functions: what they get, what they may give, and how they fail."""

import gzip
import linecache
import threading
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pydantic
import pytest

from brewery import DataError, Fill, JobError, Pour, Skim, Steep, Transfuse
from brewery.connectors.csv.pieces import CsvRecords, RecordForm
from brewery.functions.calls import OnArrays, OnFrames, OnRows, UserFunction
from brewery.functions.pickling import Pickled
from brewery.native import Dialect
from brewery.ops.rows.convert import Convert
from brewery.ops.work import Work
from brewery.schema import FLOAT, INT

KEGS = "beer,kegs,price\nOwl,2,1.5\nFox,,0.0\nElk,4,3.0\n"
MANY = "n\n" + "".join(f"{n}\n" for n in range(150))


@dataclass
class Keg:
    beer: str
    kegs: int | None
    price: float


class Sale(NamedTuple):
    beer: str
    total: float | None


class Priced(pydantic.BaseModel):
    price: float


@dataclass(kw_only=True)
class Counted:
    kegs: int
    twice: int = field(init=False)

    def __post_init__(self):
        self.twice = self.kegs and 2 * self.kegs


class Number(NamedTuple):
    n: int


def sell(keg: Keg, rate=1) -> "Sale":
    return Sale(keg.beer, keg.kegs and keg.kegs * rate)


def mark_up(row: Priced):
    return Priced(price=row.price + 1)


def tag(keg):
    keg.tag = keg.beer[0]
    return keg


def overwrite(batch):
    batch[0, "price"] = 9.0
    return batch


@pytest.mark.parametrize(
    ("ingredient", "expected"),
    [
        (Steep(lambda b, k: b.select("beer", x=pl.col("kegs") * k), args={"k": 2}), "beer,x Owl,4 Fox, Elk,8"),
        (Steep(lambda b: b.lazy().filter(pl.col("kegs") > 2)), "beer,kegs,price Elk,4,3.0"),
        (Steep(lambda b: b.select(-pl.col("price")).filter(pl.col("price") == 0)), "price -0.0"),
        (Steep(lambda b: b.select(-(pl.col("price") * 0))), "price -0.0 -0.0 -0.0"),
        (Steep(lambda b: b.select("kegs"), returns={"kegs": float}), 'kegs 2.0 "" 4.0'),
        (Steep(lambda b: b.select("beer", total="kegs"), returns=Sale), "beer,total Owl,2.0 Fox, Elk,4.0"),
        (Steep(lambda b: b.select(x=pl.concat_list("kegs"))), "x [2] [null] [4]"),
        (Steep.arrays(lambda a: {"price": a["kegs"] * 2}), "beer,kegs,price Owl,2,4 Fox,,  Elk,4,8"),
        (
            Steep.arrays(lambda a: {**a, "beer": np.where(a["price"] > 1, "dear", "free")}),
            "beer,kegs,price dear,2,1.5 free,,0.0 dear,4,3.0",
        ),
        (Steep.arrays(lambda a: {"beer": "ale", "kegs": 1, "price": 2}), "beer,kegs,price" + " ale,1,2" * 3),
        (Steep(sell, args={"rate": 2}), "beer,total Owl,4.0 Fox, Elk,8.0"),
        (Steep(mark_up), "beer,kegs,price Owl,2,2.5 Fox,,1.0 Elk,4,4.0"),
        (Steep.each(lambda k: replace(k, kegs=1)), "beer,kegs,price Owl,1,1.5 Fox,1,0.0 Elk,1,3.0"),
        (Steep.each(tag), "beer,kegs,price,tag Owl,2,1.5,O Fox,,0.0,F Elk,4,3.0,E"),
        (Steep.each(lambda c: c, tea=Counted), "beer,kegs,price,twice Owl,2,1.5,4 Fox,,0.0, Elk,4,3.0,8"),
        (Steep.each(lambda k: {"a": k.kegs or 0.5, **({} if k.kegs else {"b": 1})}), "a,b 2.0, 0.5,1 4.0,"),
        (Steep.each(lambda k: {"x": Decimal(k.kegs or 0) / 8}), "x 0.25 0.00 0.50"),
        (Skim.unless(lambda k, least: k.price > least, args={"least": 2}), "beer,kegs,price Elk,4,3.0"),
        (Skim.where(lambda k: k.kegs), "beer,kegs,price Fox,,0.0"),
        (Skim.where("kegs > 2"), "beer,kegs,price Owl,2,1.5 Fox,,0.0"),
    ],
)
def test_results_do_not_depend_on_batches(brew, warm, fine, ingredient, expected):
    for brewery in (warm, fine):
        assert brew(KEGS, ingredient, tea=Keg, on=brewery).split() == expected.split()


def test_a_frame_changed_in_place_is_not_taken_for_untouched(brew):
    assert brew(KEGS, Steep(overwrite), tea=Keg).split()[1] == "Owl,2,9.0"


@pytest.mark.parametrize(
    "make",
    [
        lambda ship: OnFrames(ship(lambda batch: batch.with_columns(b=batch["b"] + 1))),
        lambda ship: OnArrays(ship(lambda arrays: {**arrays, "b": arrays["b"] + 1})),
        lambda ship: OnRows(ship(lambda row: {**row, "b": row.b + 1}), inputs=["a", "b", "c"]),
    ],
)
def test_untouched_columns_stay_linked_to_their_cells(make):
    work = Work()
    (batch,) = CsvRecords(parts=[b"1.5,2,x\n"], form=RecordForm(Dialect(3), {"a": 0, "b": 1, "c": 2})).batches(work)
    batch = Convert("b", INT).apply(Convert("a", FLOAT).apply(batch, work), work)
    result = make(lambda function: UserFunction("f", Pickled.of((function, None), "f"))).transform(batch, work)
    assert [column.cell for column in result.columns.values()] == [0, None, 2]


def test_passed_on_columns_keep_their_notation_and_offset(brew):
    data = "a;at\n1,5;2031-01-02 03:00:00+02:00\n"
    for function in (Steep(lambda batch: batch), Steep.each(lambda row: row)):
        result = brew(data, Steep("cast", mapping={"at": "datetime"}), function, Steep("cast", mapping={"a": float}))
        assert result == "a,at\n1.5,2031-01-02 03:00:00+02:00\n"


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz"])
def test_inference_finds_late_rows_and_loses_none(brew, fine, name):
    Path(name).write_bytes(gzip.compress(MANY.encode()) if name.endswith("gz") else MANY.encode())
    seen = []
    steps = Pour.callback(lambda batch: seen.extend(batch["n"])), Skim.unless("n > 147")
    result = brew(Fill.csv(name, tea=Number), *steps, Steep.each(lambda row: {"half": row.n / 2}), on=fine)
    assert (result, seen) == ("half\n74.0\n74.5\n", list(range(150)))
    assert (brew.report.rows_read, brew.report.rows_filtered) == (150, 148)


def test_functions_chain_with_steps_that_need_all_rows(brew, fine):
    double = Steep.each(lambda row: {"n": row.n * 2})
    more = Transfuse.union(Fill.rows([{"n": 2}, {"n": 5}]))
    steps = more, double, Steep("deduplicate"), double, Steep("sort", by="n", ascending=False), double
    assert brew("n\n1\n2\n", *steps, tea=Number, on=fine).split() == ["n", "40", "16", "8"]


@pytest.mark.parametrize(
    ("ingredient", "header"),
    [
        (Steep(lambda batch: batch.with_columns(x=1)), "beer,kegs,price,x"),
        (Steep(sell), "beer,total"),
        (Steep.each(tag, returns={"tag": str}), "beer,kegs,price,tag"),
    ],
)
def test_no_rows(brew, ingredient, header):
    assert brew("beer,kegs,price\n", ingredient, tea=Keg) == header + "\n"


def invert(row):
    return {"x": 1 / (row.n - 120)}


def refuse(batch):
    raise ValueError("no good")


@pytest.mark.parametrize(
    ("ingredient", "message"),
    [
        (
            Steep.each(invert),
            r"in.csv, line 122, step 1 \(steep\): invert raised ZeroDivisionError.*1 / \(row.n - 120\)",
        ),
        (Steep(refuse), r"in.csv, line 2, .*batch of 150 rows.*ValueError: no good.*Traceback.*in refuse"),
        (Steep.each(lambda row: {"x": next(iter(range(120 - row.n)))}), "line 122, .*StopIteration"),
        (Steep.each(lambda row: exit(3)), "line 2, .*SystemExit"),
        (Steep.each(lambda row: row if row.n < 120 else None), "line 122, .*is None, not a Tea or a dict"),
        (Steep.each(lambda row: None), "line 2, .*is None, not a Tea or a dict"),
        (Steep.each(lambda row: {"a" if row.n < 120 else "b": 1}), "line 122, .*unexpected column 'b'"),
        (Steep.each(lambda row: {"x": 1 if row.n < 120 else 1.5}), "line 122, column 'x'.*`returns`"),
        (Steep(lambda batch: None), "returned None.*must return a Polars DataFrame"),
        (Steep(lambda batch: batch.to_dummies()), "gave the unexpected column 'n_100'"),
        (Steep(lambda batch: batch.select(n=date(2031, 1, 1)), returns=Number), "should be int, but is date"),
        (Steep.arrays(lambda arrays: {"x": arrays["n"][:1]}), "one value for each row"),
        (Steep.arrays(lambda arrays: arrays["n"].fill(0)), "read-only"),
    ],
)
def test_failures(brew, ingredient, message):
    with pytest.raises(DataError, match=f"(?s){message}"):
        brew(MANY, ingredient, tea=Number)
    assert not Path("out.csv").exists()


def test_a_traceback_shows_the_lines_of_a_notebook_cell(brew, monkeypatch):
    cell, scope = "def halve(row):\n    return row.n / 0\n", {}
    monkeypatch.setitem(linecache.cache, "<cell 1>", (0, None, cell.splitlines(True), "<cell 1>"))  # As IPython does.
    exec(compile(cell, "<cell 1>", "exec"), scope)
    with pytest.raises(DataError, match=r'"<cell 1>", line 2, in halve\n +return row.n / 0'):
        brew(MANY, Steep.each(scope["halve"]), tea=Number)


def test_an_attribute_that_only_a_late_row_gets_is_not_lost_unseen(brew):
    def flag(row: Counted):
        if row.kegs == 120:
            row.late = True
        return row

    with pytest.raises(DataError, match=r"line 122, .*unexpected column 'late'"):
        brew(MANY.replace("n", "kegs"), Steep(flag))


def test_a_row_that_raises_can_be_set_aside(brew):
    assert len(brew(MANY, Steep.each(invert), tea=Number, rejects="bad.csv").split()) == 150
    assert (
        Path("bad.csv").read_text().splitlines()[1]
        == "in.csv,122,,invert raised ZeroDivisionError: division by zero,120"
    )


@pytest.mark.parametrize(
    "function",
    [lambda b: b, lambda b: b.reverse(), lambda b: b.filter(pl.col("n") % 3 == 0).with_columns(m=1)],
)
def test_later_errors_name_the_line_even_if_rows_moved(brew, function):
    with pytest.raises(DataError, match=r"in\.csv, line 122, "):
        brew(MANY, Steep(function), Steep("calculate", column="x", expr="1 // (n - 120)"), tea=Number)


def test_what_cannot_be_called_or_sent_is_found_before_the_run(brew):
    lock, seen = threading.Lock(), []
    for ingredient, message in [
        (Steep(lambda batch: lock and batch), r"test_functions.py, line \d+.*cannot be sent to the brewers.*lock"),
        (Steep(sell, args={"rat": 2}), "unexpected keyword argument 'rat'"),
    ]:
        with pytest.raises(JobError, match=message):
            brew(KEGS, Pour.callback(seen.append), ingredient)
    assert not seen
