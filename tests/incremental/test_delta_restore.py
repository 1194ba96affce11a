"""A Delta table's state follows its rows through a `RESTORE`, which deltalake makes here."""

import os
from datetime import UTC, datetime

import polars as pl
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from brewery.connectors.delta import state
from brewery.errors import BreweryError


@pytest.fixture(params=["append", "upsert"])
def load(request, job):
    def load(*ids):
        for id in ids:
            (job.path / f"{id}.in.csv").write_text(f"id\n{id}\n")
        job.run()
        rows = QueryBuilder().register("t", table(job)).execute("SELECT id FROM t ORDER BY id").read_all()
        return "".join(rows["id"].to_pylist())

    keys = {"table": "lake", "mode": request.param, **({"key": "id"} if request.param == "upsert" else {})}
    source = {"extract": {"table": "*.in.csv", "incremental": "files"}}
    job.write(source=source, destination={"type": "delta", "load": keys})
    return load


def table(job):
    return DeltaTable(job.path / "lake")


@pytest.mark.parametrize("versions", [[0], [1], [2], [1, 3], [2, 1], [1, 2, 4]])
def test_what_a_restore_takes_back_is_loaded_again(job, load, versions):
    write_deltalake(job.path / "lake", pl.DataFrame({"id": ["0"]}))
    assert [load(1), load(2), load(3)][-1] == "0123"
    for version in versions:
        table(job).restore(version)
    assert [load(), load(4), load()] == ["0123", "01234", "01234"]


def test_a_restore_to_a_time(job, load):
    load(1)
    os.utime(job.path / "lake" / "_delta_log" / f"{0:020}.json", (10**9, 10**9))
    load(2)
    table(job).restore(datetime.fromtimestamp(10**9 + 1, UTC))
    assert load() == "12"


def test_a_restore_past_the_kept_states_stops_the_job(job, load, monkeypatch):
    monkeypatch.setattr(state, "KEPT_STATES", 2)
    assert [load(1), load(2), load(3)][-1] == "123"
    assert len(os.listdir(job.path / "lake" / "_brewery_state")) == 2
    table(job).restore(0)
    with pytest.raises(BreweryError, match="it was restored to a version"):
        load()
