"""What CrateDB's lack of transactions calls for. These need the fake, in which they cause faults."""

import random

import pytest

from brewery.errors import BreweryError, DataError, OutsideError
from tests.connectors.sql.fake_cratedb import Refusal

pytestmark = pytest.mark.parametrize("table", ["cratedb"], indirect=True)


@pytest.fixture
def fake(table):
    if not table.store.fake:
        pytest.skip("faults can only be caused in the fake")
    table.create("id bigint PRIMARY KEY, name text NOT NULL")
    table.load("id,name\n1,old\n")
    yield table.store.fake
    table.store.fake.before = lambda statement: None
    assert list(table.store.fake.tables) == [("doc", table.store.table)], "a staging table was left"


def fail_at(fake, start, error):
    seen = []

    def before(statement):
        if statement.startswith(start):
            seen.append(statement)
            raise error

    fake.before = before
    return seen


def test_replace_keeps_definition_and_privileges(table, fake):
    table.sql('GRANT DQL ON TABLE $t TO "Reader"')
    table.load("id,name\n2,new\n", mode="replace")
    (kept,) = fake.tables.values()
    assert (kept.key, kept.privileges) == (["id"], [("GRANT", "DQL", "Reader")])
    assert table.sql("SELECT * FROM $t") == [(2, "new")]


def test_replace_stops_if_privileges_cannot_be_read(table, fake):
    fail_at(fake, "SELECT state", Refusal(4011, "Missing 'DQL' privilege"))
    with pytest.raises(OutsideError, match="atomic"):
        table.load("id,name\n2,new\n", mode="replace")
    table.load("id,name\n3,new\n", mode="replace", atomic=False)
    assert table.sql("SELECT * FROM $t") == [(3, "new")]


def test_a_new_table_has_the_usual_settings(table, fake):
    table.sql("DROP TABLE $t")
    table.load("id\n1\n")
    assert [each.settings for each in fake.tables.values()] == [{}]


def test_without_atomic_a_failure_says_which_rows_were_written(table, fake):
    with pytest.raises(DataError, match=r"row 2 of the load.*Duplicate") as failure:
        table.load("id,name\n2,a\n1,b\n3,c\n4,\n", atomic=False)
    assert failure.value.__notes__[0].endswith("the first 4 row(s) of the load were written, but not row(s) 2, 4.")
    assert table.rows("id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("error", [ConnectionError(), Refusal(5002, "UnavailableShardsException")])
def test_a_failed_request_is_not_sent_again(table, fake, error):
    seen = fail_at(fake, "INSERT", error)
    with pytest.raises(OutsideError, match=r"the request failed|Unavailable") as failure:
        table.load("id,name\n2,new\n")
    assert (len(seen), hasattr(failure.value, "__notes__"), table.rows()) == (1, False, [(1, "old")])


def test_a_request_that_is_too_large(table, fake):
    fake.max_request_bytes = 5000
    with pytest.raises(OutsideError, match="max_content_length"):
        table.load(f"id,name\n2,{'x' * 5000}\n")


def test_a_failure_while_publishing_is_owned_up_to(table, fake):
    fail_at(fake, f'INSERT INTO "doc"."{table.store.table}"', ConnectionError())
    with pytest.raises(OutsideError) as failure:
        table.load("id,name\n2,new\n")
    assert "any of the 1 row(s) may have been written" in failure.value.__notes__[0]


def test_rows_skipped_while_publishing_are_counted(table, fake):
    def race(statement):
        if statement.startswith(f'INSERT INTO "doc"."{table.store.table}"'):
            fake.tables["doc", table.store.table].rows[2,] = (2, "another job's")

    fake.before = race
    with pytest.raises(OutsideError, match="took 1") as failure:
        table.load("id,name\n2,new\n3,new\n")
    assert "1 of 2 row(s) were written" in failure.value.__notes__[0]


def test_infinity_and_long_decimals(table):
    table.create("x double precision, n numeric(30,2)")
    table.load("x,n\n-inf,1234567890123456789012345678.91\n")
    assert table.read() == "x,n\n-inf,1234567890123456789012345678.91\n"


@pytest.mark.parametrize(
    ("type", "value"), [("numeric(6,2)", "1.005"), ("numeric(6,2)", "123456.78"), ("array(integer)", "[1.9]")]
)
def test_a_value_that_would_be_changed_is_refused(table, type, value):
    table.create(f"v {type}")
    with pytest.raises(BreweryError, match="would not be stored as it is"):
        table.load(f"v\n{value}\n")
    assert table.rows() == []


def test_a_point_may_be_wkt(table):
    table.create("p geo_point")
    table.load("p\nPOINT (9.5 47.25)\n")
    assert table.read() == 'p\n"[9.5, 47.25]"\n'


def test_values_come_back_from_the_fake_through_csv(table):
    rng = random.Random(0)
    table.create("id bigint, n numeric(12,2), p geo_point, a array(integer)")
    csv = "id,n,p,a\n"
    for id in range(50):
        point = [rng.uniform(-180, 180), rng.uniform(-90, 90)]
        csv += f'{id},{rng.randrange(10**10)}.{rng.randrange(100):02},"{point}","{rng.sample(range(99), 2)}"\n'
    table.load(csv)
    assert table.read("SELECT * FROM $t ORDER BY id") == csv
