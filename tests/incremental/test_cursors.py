"""`incremental: {cursor, lag}`, from each kind of database."""

import csv
from datetime import datetime
from unittest.mock import Mock

import pytest

from brewery.errors import BreweryError
from brewery.ops.rows.unseen import NOWHERE, pack_marks, unpack_marks
from tests.connectors.stores.documents import MongoDB, OpenSearch
from tests.connectors.web_api.server import api
from tests.incremental.conftest import DATABASES

__all__ = ["api"]


class Orders:
    def __init__(self, store, job):
        self.store, self.job, self.sql = store, job, getattr(store, "sql", None)

    def load(self, *rows, query=None, key=(), **cursor):
        """Insert these rows, run the job, and return the ids that it added."""
        for row in rows:
            self.sql("INSERT INTO $t VALUES (:row)", row=row)
        extract = {"query": query.replace("$t", self.store.table)} if query else {"table": self.store.table}
        source = self.store.source() | {"extract": {**extract, "incremental": {"cursor": "at", **cursor}}}
        before = len(self.ids())
        self.job.write(source=source, destination={"load": {"table": "out/result.csv", "key": list(key)}})
        self.report = self.job.run()
        return sorted(self.ids()[before:])

    def ids(self):
        lines = self.job.output.read_text().splitlines() if self.job.output.exists() else []
        return [row["id"] for row in csv.DictReader(lines)]


@pytest.fixture(params=DATABASES)
def orders(request, tmp_path, job):
    store = DATABASES[request.param](tmp_path)
    with store.cleanup:
        yield Orders(store, job)


only_sqlite = pytest.mark.parametrize("orders", ["sqlite"], indirect=True)


@pytest.mark.parametrize(("id_type", "at_type"), [("int", "local"), ("varchar(9)", "instant"), ("int", "varchar(40)")])
def test_ties_late_rows_and_rows_without_a_value_are_loaded_once(orders, id_type, at_type):
    types = {"postgresql": ("timestamp", "timestamptz"), "mysql": ("datetime", "timestamp NULL")}
    local, instant = types.get(orders.store.type, ("datetime", "timestamp"))
    at_type = {"local": local, "instant": instant}.get(at_type, at_type)
    orders.sql(f"CREATE TABLE $t (id {id_type} PRIMARY KEY, at {at_type})")
    assert orders.load() == []
    assert orders.load((1, "2024-05-01 09:00:00"), (2, "2024-05-01 12:00:00"), (3, None)) == ["1", "2", "3"]
    assert "rows with no at, each of which is loaded once: 1" in orders.report.notes
    assert orders.load() == []
    assert "nothing new to load" in orders.report.notes
    assert orders.load((4, "2024-05-01 12:00:00"), (5, "2024-05-01 11:55:00"), (6, None)) == ["4", "5", "6"]
    assert orders.report.rows_read == 3
    orders.sql("UPDATE $t SET at = '2024-05-03 08:00:00' WHERE id IN ('1', '3')")
    assert orders.load() == ["1", "3"]
    assert orders.load() == []


def test_a_query_with_a_cursor_of_numbers(orders):
    orders.sql("CREATE TABLE $t (id int, at int)")
    with pytest.raises(BreweryError, match="a cursor needs a key"):
        orders.load()
    options = {"query": "SELECT id, at FROM $t WHERE id > 0", "key": ["id"], "lag": 5}
    assert orders.load((0, 10), (1, 10), (2, 20), **options) == ["1", "2"]
    assert orders.load((3, 15), (4, 21), **options) == ["3", "4"]
    assert orders.load(**options | {"lag": 100}) == []
    with pytest.raises(BreweryError, match="another database, query or filter"):
        orders.load(**options | {"query": "SELECT id, at FROM $t"})


@pytest.mark.parametrize("kind", [MongoDB, OpenSearch])
@pytest.mark.parametrize("as_time", [datetime.fromisoformat, str], ids=["times", "texts"])
@pytest.mark.parametrize("key", [["id"], []])
def test_documents(kind, as_time, key, tmp_path, job):
    store = kind(tmp_path)
    with store.cleanup:
        if kind is OpenSearch:
            store.create({"at": {"type": "keyword" if as_time is str else "date"}})
            as_time = str
        orders = Orders(store, job)
        for times, new in ((["09:00", "12:00", None], "012"), ([], ""), (["12:00", "11:55", "15:00"], "345"), ([], "")):
            if times:
                stamps = [at and as_time(f"2024-05-01T{at}:00") for at in times]
                store.seed({"id": id, "at": at} for id, at in zip(new, stamps, strict=True))
            assert orders.load(key=key) == list(new)
        assert ("_id" in job.output.read_text()) == (kind is MongoDB)


def test_a_web_api_is_asked_for_later_records(api, job):
    records = [{"id": 1, "at": "2024-04-01T08:00:00Z"}, {"id": 2, "at": "2024-05-10T12:00:00Z"}]
    server = api(lambda request: [each for each in records if each["at"] > request.query.get("since", "")])
    extract = {"table": f"{server.url}/orders", "incremental": {"cursor": "at", "param": "since"}}
    job.write(source={"type": "web_api", "extract": extract}, destination={"load": {"table": "all.csv", "key": "id"}})
    assert job.run().rows_written == 2
    records.append({"id": 3, "at": "2024-05-10T11:59:00Z"})
    assert [job.run().rows_written for _ in range(2)] == [1, 0]
    assert server.seen[-1].query == {"since": "2024-05-09T00:00:00Z"}
    records.clear()
    assert "nothing new to load" in job.run().notes


@only_sqlite
def test_offsets_and_a_time_in_the_future_hide_no_row(orders):
    orders.sql("CREATE TABLE $t (id int PRIMARY KEY, at text)")
    assert orders.load((1, "2024-05-02T01:00:00Z"), (2, "2999-01-01")) == ["1", "2"]
    assert orders.load((3, "2024-05-01 20:30:00-05:00"), (4, "2024-05-02T01:40:00.5")) == ["3", "4"]
    assert orders.load() == []
    with pytest.raises(BreweryError, match="the cursor '01/06/2024' is not a time"):
        orders.load((5, "01/06/2024"))


@only_sqlite
def test_a_failed_commit_lists_no_reject_twice_though_rows_come_in_another_order(orders, monkeypatch):
    orders.sql("CREATE TABLE $t (id int PRIMARY KEY, at int, kegs text)")
    orders.sql("INSERT INTO $t VALUES (2, 2, 'two')")
    extract = {"query": f"SELECT * FROM {orders.store.table} ORDER BY id", "incremental": {"cursor": "at"}}
    keys = {"source": orders.store.source() | {"extract": extract}, "rejects": {"table": "bad.csv"}}
    job = orders.job.write(
        None, "- cast: {mapping: {kegs: int}}", destination={"load": {"table": "out.csv", "key": "id"}}, **keys
    )
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("brewery.connectors.files.writer.FileWriter.commit", Mock(side_effect=KeyboardInterrupt))
        job.run()
    assert (job.path / "bad.csv").read_text().count("2,2,two") == 1
    orders.sql("INSERT INTO $t VALUES (1, 1, '1')")
    assert job.run().rows_rejected == 1
    assert (job.path / "bad.csv").read_text().count("2,2,two") == 1


@only_sqlite
def test_the_state_of_a_bulk_load_is_small(orders):
    orders.sql("CREATE TABLE $t (id integer PRIMARY KEY, at datetime)")
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)"
    orders.sql(f"{numbers} INSERT INTO $t SELECT i, '2024-05-01 12:00:00' FROM n")
    assert len(orders.load()) == 50_000
    assert orders.job.output.with_name(".result.csv.brewery-state").stat().st_size < 2000
    assert orders.load((0, "2024-05-01 12:00:00")) == ["0"]


@pytest.mark.parametrize("marks", [[], [(-(2**63), NOWHERE), (2**63 - 1, -5)], [("a,b", 7), ("é", 3)]])
def test_marks_come_back_as_they_were(marks):
    keys, positions = [key for key, _ in marks], [position for _, position in marks]
    assert unpack_marks(pack_marks(keys[::-1], positions[::-1])) == (keys, positions)


@pytest.mark.parametrize("at_type", ["local", "varchar(40)"])
def test_no_row_is_lost_when_the_clocks_go_back(orders, at_type):
    local = "timestamp" if orders.store.type == "postgresql" else "datetime"
    orders.sql(f"CREATE TABLE $t (id int PRIMARY KEY, at {local if at_type == 'local' else at_type})")
    assert orders.load((1, "2024-10-27 02:05:00"), (2, "2024-10-27 02:59:00")) == ["1", "2"]
    assert orders.load((3, "2024-10-27 02:00:00")) == ["3"]
