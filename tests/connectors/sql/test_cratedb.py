"""What CrateDB's lack of transactions calls for. These need the fake, in which they cause faults."""

import csv
import io
import json
import random
from datetime import datetime, timedelta

import pytest

from brewery.errors import BreweryError, DataError, OutsideError
from tests.connectors.sql.fake_cratedb import Refusal

pytestmark = pytest.mark.parametrize("table", ["cratedb"], indirect=True)

ON_SCHEMA = {("DDL", "doc"), ("DML", "doc"), ("DQL", "doc")}


@pytest.fixture
def fake(table):
    if not table.store.fake:
        pytest.skip("faults can only be caused in the fake")
    table.create("id bigint PRIMARY KEY, name text NOT NULL")
    table.load("id,name\n1,old\n")
    yield table.store.fake
    table.store.fake.before, table.store.fake.rights = lambda statement: None, None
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
    fake.rights = ON_SCHEMA
    with pytest.raises(OutsideError, match="atomic"):
        table.load("id,name\n2,new\n", mode="replace")
    table.load("id,name\n3,new\n", mode="replace", atomic=False)
    assert table.sql("SELECT * FROM $t") == [(3, "new")]


def test_replace_needs_al_only_to_copy_privileges(table, fake):
    fake.rights = ON_SCHEMA | {("DQL", "sys.privileges")}
    table.load("id,name\n2,new\n", mode="replace")
    fake.tables["doc", table.store.table].privileges.append(("DENY", "DQL", "guest"))
    with pytest.raises(OutsideError, match="Missing 'AL'"):
        table.load("id,name\n3,new\n", mode="replace")
    assert table.rows() == [(2, "new")]
    fake.rights.add(("AL", "cluster"))
    table.load("id,name\n3,new\n", mode="replace")
    assert fake.tables["doc", table.store.table].privileges == [("DENY", "DQL", "guest")]


@pytest.mark.parametrize("lacking", ["DDL", "DML", "DQL"])
def test_staging_needs_privileges_on_the_schema(table, fake, lacking):
    fake.rights = ON_SCHEMA - {(lacking, "doc")} | {(lacking, f"doc.{table.store.table}")}
    with pytest.raises(OutsideError, match=f"Missing '{lacking}'") as failure:
        table.load("id,name\n2,new\n")
    assert "DDL, DML and DQL on the schema" in failure.value.hint
    table.load("id,name\n3,new\n", atomic=False)
    assert table.rows("id") == [(1,), (3,)]


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize(("mode", "ids"), [("append", [1, 2, 3]), ("upsert", [1, 2, 3]), ("replace", [3])])
def test_a_load_sees_unrefreshed_rows_and_leaves_its_own_visible(table, fake, mode, ids, atomic):
    fake.tables["doc", table.store.table].rows[2,] = (2, "not refreshed")
    table.load("id,name\n3,new\n", mode=mode, atomic=atomic, **({"key": ["id"]} if mode == "upsert" else {}))
    assert table.sql("SELECT id FROM $t ORDER BY id") == [(id,) for id in ids]


def test_a_key_that_was_not_refreshed_is_found(table, fake):
    fake.tables["doc", table.store.table].rows[2,] = (2, "not refreshed")
    with pytest.raises(DataError, match="already has a row with id = '2'"):
        table.load("id,name\n3,new\n2,new\n")
    assert table.rows("id") == [(1,), (2,)]


def test_a_generated_key_is_checked_before_any_row_is_published(table):
    table.create("id bigint, n bigint, part bigint GENERATED ALWAYS AS (n / 10), PRIMARY KEY (id, part)")
    table.load("id,n\n1,11\n1,21\n")
    with pytest.raises(DataError, match="already has a row with id = '1', part = '2'"):
        table.load("id,n\n2,11\n1,22\n")
    assert sorted(table.rows()) == [(1, 11, 1), (1, 21, 2)]


def test_an_upsert_of_only_keys_notices_skipped_rows(table, fake):
    table.sql("DROP TABLE $t")
    table.create("id bigint PRIMARY KEY, name text")

    def require_a_name(statement):
        if statement.startswith(f'INSERT INTO "doc"."{table.store.table}"'):
            fake.tables["doc", table.store.table].columns["name"].required = True

    fake.before = require_a_name
    with pytest.raises(OutsideError, match="took 0"):
        table.load("id\n1\n", mode="upsert", key=["id"])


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


def as_csv(*texts):
    return "v\n" + "".join('"{}"\n'.format(text.replace('"', '""')) for text in texts)


@pytest.mark.parametrize(
    ("type", "texts"),
    [
        ("numeric(6,2)", ["1.005"]),
        ("numeric(6,2)", ["123456.78"]),
        ("character(3)", ["a "]),
        ("bit(3)", ["012"]),
        ("array(integer)", ["[1.9]"]),
        ("array(numeric(6,2))", ["[1.005]"]),
        ("array(numeric(6,2))", ['["123456.78"]']),
        ("array(numeric(30,2))", ["[1234567890123456789.01]"]),
        ("array(numeric(30,2))", [f"[{2**64}]"]),
        ("array(array(varchar(3)))", ['[["abc "]]']),
        ("array(character(3))", ['["abcd"]']),
        ("array(double precision)", ["[1e999]"]),
        ("object as (a integer)", ['{"a": 1.9}']),
        ("object as (a object as (b array(numeric(6,2))))", ['{"a": {"b": [1.005]}}']),
        ("object(ignored) as (a varchar(3))", ['{"a": "abc "}']),
        ("object", ['{"a": 1, "a": 2}']),
        ("object", ['{"a": 1}', '{"a": 1.9}']),
        ("object", ['{"a": 1.9}', '{"a": 1}']),
        ("object", ['{"a": {"b": 1}}', '{"a": {"b": "007"}}']),
        ("object", ['{"a": ["x", 1]}']),
        ("object", [f'{{"a": [0.5, {2**53 + 1}]}}']),
        ("array(object)", ['[{"a": 1}, {"a": 1.9}]']),
    ],
)
@pytest.mark.parametrize("atomic", [True, False])
def test_a_value_that_would_be_changed_is_refused(table, type, texts, atomic):
    table.create(f"v {type}")
    with pytest.raises(BreweryError, match=r"column 'v'.*would not be stored as it is"):
        table.load(as_csv(*texts), atomic=atomic)
    assert table.rows() == []


def test_a_member_that_an_earlier_load_added_has_a_type(table):
    table.create("v object")
    table.load(as_csv('{"a": 1}'))
    with pytest.raises(DataError, match=r"v\['a'\] is of type bigint"):
        table.load(as_csv('{"a": 1.9}'))


def test_a_point_may_be_wkt(table):
    table.create("p geo_point")
    table.load("p\nPOINT (9.5 47.25)\n")
    assert table.read() == 'p\n"[9.5, 47.25]"\n'


def every_type(rng):
    """For each type that a table can have, some values as Brewery prints them."""
    point = [rng.uniform(-180, 180), rng.uniform(-90, 90)]
    moment = datetime(1971, 1, 1) + timedelta(milliseconds=rng.randrange(2 * 10**12))
    widths = {"byte": 7, "smallint": 15, "integer": 31, "bigint": 63}
    scalars = {
        **{type: [-(2**bits), 2**bits - 1, rng.getrandbits(bits)] for type, bits in widths.items()},
        "real": [0.1, 16777216.0],
        "double precision": [5e-324, rng.uniform(-1e6, 1e6)],
        "boolean": [True, False],
        "text": ["007", "".join(rng.choices("aé€😀'\t ,\"", k=9))],
        "varchar(3)": ["a ", "é€😀"],
        "character(3)": ["a  ", "abc"],
        "ip": ["10.0.0.1", "::1"],
        "numeric(6,2)": [-9999.99, rng.randrange(9999) + 0.25],
        "numeric(38,2)": [f"{rng.randrange(10**35, 10**36)}.01"],
        "geo_point": [point],
        "geo_shape": [{"type": "Point", "coordinates": point}],
        "object": [{"a": rng.getrandbits(63), "b": {"c": [0.5, None]}}, {"a": None, "d": "x"}],
        "object(ignored)": [{"a": 1}, {"a": 1.9}, {"a": "x"}],
        "object(strict) as (n numeric(38,2), t varchar(3))": [{"n": f"{10**30}.01", "t": "abc"}],
    }
    arrays = {f"array({type})": [[*values, None], []] for type, values in scalars.items()}
    return {
        **scalars,
        **arrays,
        "boolean": ["True", "False"],
        "array(array(integer))": [[[1, 2], []]],
        "array(timestamp with time zone)": [[rng.getrandbits(40)]],
        "timestamp without time zone": [f"{moment:%F %T}.125000"],
        "timestamp with time zone": [f"{moment:%F %T}.125000+00:00"],
        "date": [f"{moment:%F}"],
        "bit(3)": ["B'010'"],
        "float_vector(2)": [[0.1, 2.5]],
    }


@pytest.mark.parametrize("format", [None, "csv", "json", "parquet"])
def test_every_type_comes_back_equal_from_the_fake(table, fake, format):
    types = every_type(random.Random(15))
    layout = ", ".join(f"c{index} {type}" for index, type in enumerate(types))
    table.sql("DROP TABLE $t")
    table.create(f"id bigint, {layout}")
    table.sql(f"CREATE TABLE twin (id bigint, {layout})")
    rows = [["id", *(f"c{index}" for index in range(len(types)))]]
    for id in range(4):
        values = (each[id] if id < len(each) else "" for each in types.values())
        rows.append([str(id), *(x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in values)])
    csv.writer(text := io.StringIO()).writerows(rows)
    table.load(text.getvalue())

    source = table.store.source()
    if format:
        # The JSON source would make a column of each member of an object.
        as_text = {f"c{index}": "str" for index, type in enumerate(types) if format == "json" and "object" in type}
        file, steps = {"table": f"rows.{format}"}, [{"cast": {"mapping": as_text}}] if as_text else []
        table.job.write(None, steps, source=source, destination={"type": format, "load": file}).run()
        source = {"type": format, "extract": file}
    table.job.write(source=source, destination=table.store.destination(table="twin")).run()

    copied = csv.reader(io.StringIO(table.read("SELECT * FROM twin ORDER BY id")))
    table.sql("DROP TABLE twin")
    assert dict(zip(["id", *types], zip(*copied, strict=True), strict=True)) == dict(
        zip(["id", *types], zip(*rows, strict=True), strict=True)
    )
