"""`Fill` and `Pour` against the real connectors. Servers are only declared here, never reached."""

from pathlib import Path
from typing import NamedTuple

import openpyxl
import pytest

from brewery import Fill, JobError, Pot, Pour, Steep
from brewery.connectors import DESTINATIONS, SOURCES

LOGIN = {"host": "db", "user": "owl", "password": "hunter2"}


class Keg(NamedTuple):
    beer: str
    litres: int


@pytest.mark.parametrize(("registry", "ingredient"), [(SOURCES, Fill), (DESTINATIONS, Pour)])
def test_each_connector_has_a_constructor_and_each_constructor_a_connector(registry, ingredient):
    constructors = {name for name, member in vars(ingredient).items() if isinstance(member, staticmethod)}
    covered = {registry[name] for name in constructors - {"rows", "frame", "callback", "side"}}
    assert covered == {model for model in registry.values() if model.__module__.startswith("brewery.")}


@pytest.mark.parametrize(
    ("kind", "where"),
    [
        ("csv", ["k.csv.gz"]),
        ("json", [Path("k.jsonl")]),
        ("parquet", ["k.parquet"]),
        ("sqlite", [Path("k.db"), "kegs"]),
    ],
)
def test_round_trips(brew, kind, where):
    data = "beer,litres\nOwl,50\nFox,\n"
    brew(data, getattr(Pour, kind)(*where), tea=Keg)
    assert brew(getattr(Fill, kind)(*where, tea=Keg), Steep(lambda batch: batch)) == data


def test_a_workbook(brew):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Kegs")
    for row in (["beer", "litres"], ["Owl", 50]):
        sheet.append(row)
    book.save("k.xlsx")
    assert brew(Fill.excel("k.xlsx", sheet="Kegs", tea=Keg)) == "beer,litres\nOwl,50\n"


def test_a_log(brew):
    Path("tap.log").write_text("Owl poured 050\n")
    fill = Fill.log("tap.log", pattern=r"(?P<beer>\w+) poured (?P<litres>\d+)", tea=Keg)
    assert brew(fill) == "beer,litres\nOwl,50\n"


@pytest.mark.parametrize("kind", ["postgresql", "cratedb", "mysql", "elasticsearch", "mongodb"])
def test_servers_are_declared_and_their_passwords_kept_secret(kind):
    login = LOGIN if kind in ("cratedb", "elasticsearch") else {**LOGIN, "database": "shop"}
    pour = getattr(Pour, kind)("clean", mode="upsert", key="id", **login)
    job = Pot().add_source(getattr(Fill, kind)("orders", **login)).add_ingredient(pour).to_job()
    assert (type(job.source), type(job.destination)) == (SOURCES[kind], DESTINATIONS[kind])
    assert "orders" in job.source.describe()
    assert (job.destination.load.table, job.destination.load.key, job.secrets) == ("clean", ["id"], {"hunter2"})


def test_a_table_and_a_query_do_not_go_together():
    with pytest.raises(JobError, match=r"Fill.sqlite.*query"):
        Pot().add_source(Fill.sqlite("k.db", "kegs", query="SELECT 1")).add_ingredient(Pour.frame()).to_job()
