"""Mode replace deletes or changes no row of any other table, however the server would get there."""

from contextlib import nullcontext

import pytest

from brewery.connectors.mysql import side_effects
from brewery.errors import BreweryError, OutsideError
from tests.connectors.sql.test_loading import only

PARENT = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);"
OTHER = "CREATE TABLE other (id int PRIMARY KEY, n int); INSERT INTO other VALUES (1, 1);"
PARTITIONED = """CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE part PARTITION OF t DEFAULT; INSERT INTO t VALUES (1);"""


def child(action, parent="t", name="other"):
    key = f"FOREIGN KEY (id) REFERENCES {parent} (id) ON DELETE {action}"
    return f"CREATE TABLE {name} (id int, {key}); INSERT INTO {name} VALUES (1);"


def plpgsql(body, trigger="TRIGGER x AFTER DELETE ON t", result="NULL"):
    function = f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN {result}; END $$"
    return f"{function}; CREATE {trigger} FOR EACH ROW EXECUTE FUNCTION f();"


def trigger(body, event="AFTER DELETE"):
    return f"CREATE TRIGGER x {event} ON t FOR EACH ROW BEGIN {body}; END;"


DEFERRED = "CONSTRAINT TRIGGER x AFTER DELETE ON t INITIALLY DEFERRED"
REACHING = {
    "postgresql": {
        "set null": PARENT + child("SET NULL"),
        "inheritance": PARENT + "CREATE TABLE other () INHERITS (t); INSERT INTO other VALUES (5)",
        "key to a partition": PARTITIONED + child("CASCADE", "part"),
        "rule": PARENT + OTHER + "CREATE RULE r AS ON DELETE TO t DO ALSO DELETE FROM other",
        "view": OTHER + "CREATE VIEW t AS SELECT * FROM other",
        "trigger": PARENT + OTHER + plpgsql("UPDATE other SET n = 2"),
        "truncate": PARENT + OTHER + plpgsql("TRUNCATE other"),
        "deferred trigger": PARENT + OTHER + plpgsql("DELETE FROM other", DEFERRED),
        "insert trigger": PARENT + OTHER + plpgsql("DELETE FROM other", "TRIGGER x AFTER INSERT ON t"),
    },
    "mysql": {
        "set null": PARENT + child("SET NULL"),
        "view": OTHER + "CREATE VIEW t AS SELECT * FROM other",
        "view of MyISAM": OTHER + "ALTER TABLE other ENGINE = MyISAM; CREATE VIEW t AS SELECT * FROM other",
        "trigger": PARENT + OTHER + "ALTER TABLE other ENGINE = MyISAM;" + trigger("DELETE FROM other"),
        "procedure": PARENT
        + OTHER
        + "ALTER TABLE other ENGINE = MyISAM;"
        + "CREATE PROCEDURE p() UPDATE other SET n = 2;"
        + trigger("CALL p()"),
        "insert trigger": PARENT
        + OTHER
        + "CREATE PROCEDURE p() DELETE FROM other;"
        + trigger("CALL p()", "AFTER INSERT"),
    },
    "sqlite": {
        "trigger": PARENT + OTHER + trigger("DELETE FROM other"),
        "replacing trigger": PARENT + OTHER + trigger("REPLACE INTO other VALUES (1, 2)"),
        "upserting trigger": PARENT
        + OTHER
        + trigger("INSERT INTO other VALUES (1, 2) ON CONFLICT (id) DO UPDATE SET n = 2"),
        "insert trigger": PARENT + OTHER + trigger("UPDATE other SET n = 2", "AFTER INSERT"),
    },
}
AUDIT = "INSERT INTO other VALUES (2, length('DELETE'))"
HARMLESS = {
    "postgresql": {
        "partitions": PARTITIONED,
        "own key": PARENT + "ALTER TABLE t ADD up int REFERENCES t ON DELETE CASCADE",
        "audit": PARENT + OTHER + plpgsql(AUDIT),
    },
    "mysql": {
        "own key": PARENT + "ALTER TABLE t ADD up int, ADD FOREIGN KEY (up) REFERENCES t (id) ON DELETE CASCADE",
        "audit": PARENT + OTHER + trigger(AUDIT),
        "versioned": PARENT + "ALTER TABLE t ADD SYSTEM VERSIONING",
    },
    "sqlite": {
        "audit": PARENT + OTHER + trigger(AUDIT),
        "old orphan": PARENT + child("CASCADE") + "UPDATE other SET id = 3",
    },
}


def scripts(cases):
    rows = [pytest.param(type, sql, id=f"{type} {name}") for type, each in cases.items() for name, sql in each.items()]
    return pytest.mark.parametrize(("table", "script"), rows, indirect=["table"])


@scripts(REACHING)
def test_a_replace_that_reaches_another_table_is_refused(table, script):
    table.store.isolate()
    table.sql(script)
    before = table.rows(), table.sql("SELECT * FROM other")
    with pytest.raises(BreweryError, match=r"load\.mode"):
        table.load("id\n7\n", mode="replace", atomic=False)
    assert (table.rows(), table.sql("SELECT * FROM other")) == before


@scripts(HARMLESS)
def test_a_replace_that_stays_in_its_table_is_done(table, script):
    table.store.isolate()
    table.sql(script)
    table.load("id\n7\n", mode="replace")
    assert table.rows("id") == [(7,)]


@scripts(
    {
        "postgresql": {"trigger": PARENT + plpgsql("NULL", "TRIGGER x BEFORE DELETE ON t")},
        "sqlite": {"trigger": PARENT + trigger("SELECT RAISE(IGNORE)", "BEFORE DELETE")},
    }
)
def test_old_rows_that_survive_are_noticed(table, script):
    table.store.isolate()
    table.sql(script)
    with pytest.raises(OutsideError, match="not all deleted"):
        table.load("id\n7\n", mode="replace")
    assert table.rows() == [(1,)]


@only("mysql")
def test_a_child_of_the_same_name_in_another_schema(table):
    name = table.store.table
    table.store.isolate()
    table.sql(PARENT + child("CASCADE", f"{name}.t", f"{table.store.new_schema('_b')}.t"))
    with pytest.raises(BreweryError, match=rf"{name}_b\.t"):
        table.load("id\n7\n", mode="replace")


@only("mysql")
@pytest.mark.parametrize("server_tells", [True, False])
@pytest.mark.parametrize("action", ["CASCADE", "SET NULL", "RESTRICT", None])
def test_a_child_that_the_user_cannot_see(table, monkeypatch, action, server_tells):
    """MySQL does not tell which tables a DELETE opens. Here MariaDB stands in for it, with that answer withheld."""
    if not server_tells:
        monkeypatch.setattr(side_effects, "opens_other_tables", lambda *_: None)
    table.store.isolate()
    table.sql(PARENT + (child(action) if action else "CREATE TABLE other AS SELECT 1 AS id"))
    destination = table.store.destination(mode="replace") | {"connection": table.store.user("SELECT, INSERT, DELETE")}
    is_refused = action == "RESTRICT" or (action and server_tells)
    with pytest.raises(BreweryError, match="foreign key") if is_refused else nullcontext():
        table.job.write("id\n7\n", destination=destination).run()
    assert (table.rows(), table.sql("SELECT * FROM other")) == ([(1 if is_refused else 7,)], [(1,)])


@only("mysql")
def test_a_trigger_that_the_user_cannot_see(table):
    table.store.isolate()
    table.sql(PARENT + OTHER + trigger("DELETE FROM other", "AFTER INSERT"))
    destination = table.store.destination(mode="replace") | {"connection": table.store.user("SELECT, INSERT, DELETE")}
    with pytest.raises(BreweryError, match="trigger"):
        table.job.write("id\n7\n", destination=destination).run()
    assert (table.rows(), table.sql("SELECT * FROM other")) == ([(1,)], [(1, 1)])


@only("postgresql", "mysql")
def test_the_new_rows_must_keep_their_foreign_keys(table):
    table.store.isolate()
    table.sql(OTHER + child("CASCADE", "other", "t"))
    with pytest.raises(OutsideError, match="foreign key"):
        table.load("id\n7\n", mode="replace")


@only("mysql")
def test_a_view_is_as_safe_as_its_tables(table):
    table.store.isolate()
    table.sql(OTHER + "CREATE VIEW below AS SELECT * FROM other; CREATE VIEW t AS SELECT * FROM below")
    table.load("id\n2\n")
    table.sql("ALTER TABLE other ENGINE = MyISAM")
    with pytest.raises(OutsideError, match=r"load\.atomic"):
        table.load("id\n3\n")
    assert table.rows("id") == [(1,), (2,)]


@only("sqlite", "postgresql", "mysql")
def test_an_empty_source_empties_a_table_only_if_that_is_allowed(table):
    table.load("id\n", mode="replace")
    table.load("id\n", mode="replace")
    table.load("id\n1\n")
    with pytest.raises(BreweryError, match=r"load\.allow_empty"):
        table.load("id\n", mode="replace")
    assert table.rows() == [("1",)]
    table.load("id\n", mode="replace", allow_empty=True)
    assert table.rows() == []


@only("sqlite")
@pytest.mark.parametrize("reference", ["t (id) ON DELETE CASCADE", "T"])
def test_a_replace_leaves_no_row_without_its_parent(table, reference):
    table.store.isolate()
    table.sql(PARENT + f"CREATE TABLE other (up int REFERENCES {reference}); INSERT INTO other VALUES (1), (NULL)")
    with pytest.raises(BreweryError, match="lack the key '1', to which a foreign key of other refers"):
        table.load("id\n7\n", mode="replace")
    assert table.rows() == [(1,)]
    table.load("id\n1\n7\n", mode="replace")
    assert (table.rows(), table.sql("SELECT * FROM other")) == ([(1,), (7,)], [(1,), (None,)])


@only("sqlite")
@pytest.mark.parametrize("names", [("t", "other"), ("other", "t")])
def test_one_job_may_replace_a_parent_and_its_child(table, names):
    table.store.isolate()
    table.sql(PARENT + child("CASCADE"))
    first, last = (table.store.destination() | {"load": {"table": name, "mode": "replace"}} for name in names)
    table.job.write("id\n7\n", [{"pour": {"to": first}}], destination=last).run()
    assert table.rows() == table.sql("SELECT * FROM other") == [(7,)]
