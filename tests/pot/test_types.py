"""Every type passes through frames, rows, Teas, functions and scripts."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from brewery import Fill, JobError, Pot, Pour, Skim, Steep

BERLIN = ZoneInfo("Europe/Berlin")
ID = UUID(int=7)
FRAME = pl.DataFrame(
    {
        "n": [1, 2],
        "cost": [Decimal("1.50"), None],
        "big": pl.Series([2**64 - 1, None], dtype=pl.UInt64),
        "at": pl.Series([10**18 + 1, None]).cast(pl.Datetime("ns", "Europe/Berlin")),
        "clock": pl.Series([1001, None]).cast(pl.Time),
        "took": pl.Series([1001, None]).cast(pl.Duration("ns")),
        "raw": [b"", None],
        "pair": pl.Series([[19.99, 1], None], dtype=pl.Array(pl.Float32, 2)),
        "stops": [[{"at": datetime(2031, 1, 1, tzinfo=UTC), "n": 1}], None],
        "tags": pl.Series([{"a": 1}, None], dtype=pl.Map(pl.String, pl.Int64)),
    }
)


@dataclass
class Payment:
    id: UUID
    amount: Decimal
    at: time
    took: timedelta
    raw: bytes


def poured(brewery, source, *ingredients):
    pot, pour = Pot().add_source(source), Pour.frame()
    for ingredient in (*ingredients, pour):
        pot.add_ingredient(ingredient)
    pot.brew(brewery)
    return pour.result


def test_a_frame_comes_back_as_it_was_given(warm):
    result = poured(warm, Fill.frame(FRAME), Steep("sort", by="n"))
    assert result.schema == FRAME.schema and result.equals(FRAME)


@pytest.mark.parametrize(
    "function",
    [
        Steep(lambda batch: batch.reverse().reverse().filter(pl.col("n") > 0)),
        Steep.each(lambda row: row | {"at": row.at and row.at + timedelta(0)}),
        Steep.arrays(lambda arrays: {"cost": arrays["cost"].copy(), "took": arrays["took"].copy()}),
        Skim.where(lambda row: row.cost == 7),
    ],
)
def test_a_function_loses_nothing_of_what_it_passes_on(brew, function):
    assert brew(Fill.frame(FRAME), function) == brew(Fill.frame(FRAME))


def test_a_tea_reads_text_and_its_function_gets_pythons_own_values(brew):
    def taxed(payment: Payment) -> Payment:
        assert (payment.id, payment.at, payment.raw) == (ID, time(9, 30), b"\xff")
        return replace(payment, amount=payment.amount * Decimal("1.19"), took=2 * payment.took)

    text = f"id,amount,at,took,raw\n{ID.hex},$2.50,9:30,1:00:00,ff\n"
    assert brew(text, Steep(taxed)) == f"id,amount,at,took,raw\n{ID},2.9750,09:30:00,PT2H,ff\n"


def test_rows_give_their_types(warm):
    row = {"cost": Decimal("0.1"), "at": datetime(2031, 7, 1, tzinfo=BERLIN), "took": timedelta(1), "items": [1, {}]}
    result = poured(warm, Fill.rows([row, row | {"cost": 2}]))
    assert result.dtypes == [pl.Decimal(38, 1), pl.Datetime("us", BERLIN.key), pl.Duration("us"), pl.String]
    assert result.row(1) == (Decimal(2), row["at"], timedelta(1), "[1, {}]")


def test_returns_declares_the_digits_of_a_decimal(brew):
    def triple(_):
        return {"v": 3 * 19.95}

    assert brew("a\n1\n", Steep.each(triple, returns={"v": "decimal(5,3)"})) == "v\n59.850\n"
    with pytest.raises(JobError, match="scale"):
        brew("a\n1\n", Steep.each(triple, returns={"v": Decimal}))


@pytest.mark.parametrize("mode", ["row", "vectorized"])
def test_scripts_take_and_give_every_type(brew, mode):
    cast = Steep("cast", mapping={"v": "decimal", "t": {"type": "datetime", "zone": BERLIN.key}, "u": "uuid"})
    outputs = {"a": "decimal", "b": "decimal(9,3)", "c": "datetime", "d": "any", "e": "duration"}
    script = Steep(
        "script", mode=mode, inputs=["v", "t", "u"], outputs=outputs, code="a = b = v * 2; c = t; d = u; e = t - t"
    )
    result = brew(f"v,t,u\n1.25,2031-07-01,{ID}\n", cast, script, Skim.fields("v", "t", "u"))
    assert result == f"a,b,c,d,e\n2.50,2.500,2031-07-01 00:00:00+02:00,{ID},PT0S\n"
