"""Rollback of tables, on the real databases."""

import pytest
import yaml

from brewery.connectors.sql.writer import SqlWriter
from brewery.errors import OutsideError
from tests.connectors.stores.sql import Mysql, Postgresql, Sqlite

OLD = [(1, "Ale", "first"), (2, "Bock", None)]
LOADS = [{"mode": "replace"}, {"mode": "upsert", "key": "id"}, {"key": "id"}]


class Shop:
    def __init__(self, flow, store):
        self.flow, self.store, self.sql = flow, store, store.sql

    def create(self, more=""):
        self.sql(f"CREATE TABLE t (id int PRIMARY KEY, name varchar(9), note varchar(9) DEFAULT 'new'{more})")
        self.sql("INSERT INTO t (id, name, note) VALUES (1, 'Ale', 'first'), (2, 'Bock', NULL)")

    def rows(self):
        return self.sql("SELECT id, name, note FROM t ORDER BY id, name")

    def tables(self):
        with self.store.open() as database:
            return sorted(name for name in database.tables() if self.store.type != "postgresql" or "." not in name)

    def run(self, csv, load, then="SELECT 1", *, fails=True):
        """Load the table, run a statement, and fail. Returns the run's error."""
        manifest = {
            "sources": {"main": {"type": "csv", "extract": {"table": "in.csv"}}},
            "destinations": {
                "t": {"type": self.store.type, "connection": self.store.connection, "load": {"table": "t", **load}}
            },
            "pipeline": {"from": "main", "to": "t"},
        }
        self.flow.put("job/pipeline.yaml", yaml.safe_dump(manifest))
        self.flow.put("job/in.csv", csv)
        sql = {"type": self.store.type, "connection": self.store.connection, "statement": then}
        steps = {
            "load": {"job": "job"},
            "then": {"sql": sql, "undo": "none", "depends_on": "load"},
            "check": {"bash": f"exit {fails:d}", "undo": "none", "depends_on": "then"},
        }
        self.states = self.flow.write(steps, rollback=True).run()
        return self.flow.outcome.run.error


@pytest.fixture(params=[Sqlite, Postgresql, Mysql], ids=lambda kind: kind.type)
def shop(request, flow):
    store = request.param(flow.path)
    with store.cleanup:
        store.isolate()
        yield Shop(flow, store)


def rows_for(load):
    return "id,name\n3,Cream\n4,Dunkel\n" if "mode" not in load else "id,name\n2,Brown\n3,Cream\n"


@pytest.mark.parametrize("load", LOADS)
def test_a_table_gets_its_rows_back_and_can_be_loaded_again(shop, load):
    shop.create(", twice int GENERATED ALWAYS AS (id * 2) STORED")
    assert "undo" not in shop.run(rows_for(load), load)
    assert (shop.states["then"], shop.rows(), shop.tables()) == ("succeeded", OLD, ["t"])
    assert shop.run(rows_for(load), load, fails=False) is None
    assert (3, "Cream", "new") in shop.rows()
    assert shop.tables() == ["t"]


@pytest.mark.parametrize("load", LOADS)
def test_a_new_table_is_dropped(shop, load):
    assert "undo" not in shop.run(rows_for(load), load)
    assert (shop.states["then"], shop.tables()) == ("succeeded", [])


@pytest.mark.parametrize("load", LOADS)
def test_a_changed_row_is_left_alone_until_it_is_as_it_was_loaded(shop, load):
    shop.create()
    assert "changed since the load" in shop.run(rows_for(load), load, "UPDATE t SET name = 'CREAM' WHERE id = 3")
    assert (3, "CREAM", "new") in shop.rows()
    shop.sql("UPDATE t SET name = 'Cream' WHERE id = 3")
    assert shop.flow.begin().undo().run.error == "was rolled back"
    assert (shop.rows(), shop.tables()) == (OLD, ["t"])


@pytest.mark.parametrize("load", LOADS[1:])
def test_rows_with_other_keys_stay(shop, load):
    shop.create()
    shop.run(rows_for(load), load, "INSERT INTO t VALUES (9, 'Other', NULL)")
    assert shop.rows() == [*OLD, (9, "Other", None)]


def test_an_append_keeps_the_earlier_rows_of_a_key_that_repeats(shop):
    shop.sql("CREATE TABLE t (id int, name varchar(9), note varchar(9)); INSERT INTO t VALUES (1, 'Ale', NULL)")
    shop.run("id,name\n1,Ale\n1,Amber\n", {"key": "id"})
    assert (shop.states["then"], shop.rows()) == ("succeeded", [(1, "Ale", None)])
    assert "could not find some rows" in shop.run("id,name\n,Amber\n", {"key": "id"})
    assert (shop.rows(), shop.tables()) == ([(1, "Ale", None)], ["t"])


@pytest.mark.parametrize("shop", [Postgresql, Mysql], indirect=True)
def test_rows_that_refer_to_the_table_are_never_deleted(shop):
    shop.create()
    shop.sql("CREATE TABLE kegs (beer int, FOREIGN KEY (beer) REFERENCES t (id) ON DELETE CASCADE)")
    shop.run(rows_for(LOADS[1]), LOADS[1], "INSERT INTO kegs VALUES (2)")
    assert shop.rows() == OLD
    assert "depend on the loaded rows" in shop.run(rows_for(LOADS[1]), LOADS[1], "INSERT INTO kegs VALUES (3)")
    assert (len(shop.rows()), shop.sql("SELECT beer FROM kegs ORDER BY 1")) == (3, [(2,), (3,)])


@pytest.mark.parametrize("shop", [Postgresql, Mysql], indirect=True)
def test_rows_of_the_same_table_are_never_taken_along(shop):
    shop.create(", parent int, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE")
    then = "INSERT INTO t (id, parent) VALUES (9, 3)"
    assert "depend on the loaded rows" in shop.run(rows_for(LOADS[2]), LOADS[2], then)
    assert len(shop.rows()) == 5


@pytest.mark.parametrize("load", LOADS[1:])
def test_a_load_that_never_committed_needs_no_undo(shop, load, monkeypatch):
    def fail(writer):
        if writer._load.table == "t":
            raise OutsideError("the connection broke")
        commit(writer)

    shop.create()
    commit = SqlWriter.commit
    monkeypatch.setattr(SqlWriter, "commit", fail)
    assert "undo" not in shop.run(rows_for(load), load)
    assert (shop.states["load"], shop.rows(), shop.tables()) == ("failed", OLD, ["t"])
