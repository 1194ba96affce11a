"""These need a real MongoDB."""

import uuid
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import Mock

import polars as pl
import pytest
from bson import Binary, Decimal128, ObjectId, Regex
from pymongo import ReadPreference
from pymongo.collection import Collection
from pymongo.errors import AutoReconnect, ServerSelectionTimeoutError

from brewery.connectors.base import Folders
from brewery.connectors.mongodb.client import MongoConnection
from brewery.errors import DataError, JobError, OutsideError
from brewery.manifest import load_job

WHEN = datetime(2020, 1, 2, 3, 4, 5, 6000)
OID = ObjectId("0123456789abcdef01234567")
INFINITY = float("inf")


def with_options(mongo, options):
    uri = mongo.connection["uri"]
    return f"{uri}&{options}" if "?" in uri else f"{uri.rstrip('/')}/?{options}"


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([OID], [str(OID)]),
        ([WHEN, None], [WHEN.replace(tzinfo=UTC), None]),
        ([WHEN, "soon"], ["2020-01-02T03:04:05.006000Z", "soon"]),
        ([Decimal128("0.1"), Decimal128("1E+20"), 2], [Decimal("0.1"), Decimal("1E+20"), Decimal(2)]),
        ([Decimal128("1E+30"), Decimal128("1E-30")], ["1" + "0" * 30, "0." + "0" * 29 + "1"]),
        ([Decimal128("1E+100")], ["1E+100"]),
        ([1.5, -INFINITY, float("nan"), 2], [1.5, -INFINITY, None, 2.0]),
        ([2**40, INFINITY], [2.0**40, INFINITY]),
        ([Binary.from_uuid(uuid.UUID(int=1))], [uuid.UUID(int=1).bytes]),  # As Polars reads Parquet's UUID.
        ([Binary(b"abc", 4)], [b"abc"]),
        ([Regex("a")], ['{"$regularExpression": {"pattern": "a", "options": ""}}']),
        ([[OID, INFINITY]], [f'[{{"$oid":"{OID}"}},{{"$numberDouble":"Infinity"}}]']),
    ],
)
def test_types_that_json_lacks(mongo, stored, expected):
    mongo.seed({"v": value} for value in stored)
    assert mongo.read()["v"].to_list() == expected


def test_options_in_the_address_change_no_value(mongo):
    mongo.seed([{"id": Binary.from_uuid(uuid.UUID(int=1)), "at": WHEN}])
    mongo.connection["uri"] = with_options(mongo, "tz_aware=true&uuidRepresentation=standard")
    assert mongo.read().select("id", "at").rows() == [(uuid.UUID(int=1).bytes, WHEN.replace(tzinfo=UTC))]


def test_a_copy_is_the_same_documents(mongo):
    deep = {"when": WHEN, "ids": [OID], "more": {"price": Decimal128("1.10"), "bytes": b"\0", "none": {}}}
    documents = [{"_id": OID, "owner": OID, "price": Decimal128("1.10"), "when": WHEN, "deep": deep, "all": [deep]}]
    mongo.seed(documents)
    load = {"collection": f"{mongo.table}-copy", "mode": "replace", "object_ids": "owner"}
    report = mongo.job.write(source=mongo.source(), destination=mongo.destination() | {"load": load}).run()
    assert list(mongo.database[load["collection"]].find()) == documents
    assert report.notes == [f"{mongo.table}: the ObjectIds in owner are read as text"]


def test_types_that_bson_lacks(mongo):
    mongo.load({"n": [1], "day": [date(2020, 1, 2)], "$o": [{"days": [date(1, 1, 1)], "x": Decimal("1.5")}]}, "append")
    nested = {"days": [datetime(1, 1, 1)], "x": Decimal128("1.5")}
    assert mongo.rows() == [{"n": 1, "day": datetime(2020, 1, 2), "$o": nested}]


@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: [{"at": value}]])
def test_microseconds_are_cut_only_on_request(mongo, wrap):
    rows = {"n": [1], "at": [wrap(WHEN.replace(microsecond=6999))]}
    with pytest.raises(DataError, match="only milliseconds"):
        mongo.load(rows, "append")
    mongo.load(rows, "append", truncate_datetimes=True)
    assert mongo.rows() == [{"n": 1, "at": wrap(WHEN)}]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pl.Series([Decimal("1" * 36)]), "34 digits"),
        (pl.Series(["x" * (16 << 20)]), "16 MiB"),
    ],
)
def test_values_beyond_bson(mongo, values, message):
    with pytest.raises(DataError, match=message):
        mongo.load({"v": values}, "append")


def test_an_unsigned_integer_is_a_decimal_only_beyond_a_long(mongo):
    mongo.load({"n": [0, 1], "v": pl.Series([7, 2**64 - 1], dtype=pl.UInt64)}, "append")
    assert [row["v"] for row in mongo.rows()] == [7, Decimal128(str(2**64 - 1))]


def test_replace_keeps_indexes_and_options(mongo):
    options = {"validator": {"n": {"$gt": 0}}, "collation": {"locale": "fr", "strength": 2}}
    mongo.database.create_collection(mongo.table, **options)
    mongo.collection.create_index("n", unique=True, collation={"locale": "simple"})
    mongo.collection.create_index([("v", "text")], collation={"locale": "simple"})
    mongo.collection.create_index("v", partialFilterExpression={"n": {"$gt": 5}})
    before = mongo.collection.options(), mongo.collection.index_information()
    mongo.load({"n": [1, 2]}, "replace")
    for rows, message in (([3, 0], "output row 2.*failed validation"), ([3, 3], "two rows have {'n': 3}")):
        with pytest.raises(DataError, match=message):
            mongo.load({"n": rows}, "replace")
    assert (mongo.collection.options(), mongo.collection.index_information()) == before
    assert (mongo.rows(), mongo.names()) == ([{"n": 1}, {"n": 2}], [mongo.table])


def test_a_view_is_read_but_not_replaced(mongo):
    mongo.database.create_collection(mongo.table, viewOn=f"{mongo.table}-base", pipeline=[])
    mongo.database[f"{mongo.table}-base"].insert_one({"n": 1})
    assert mongo.read()["n"].to_list() == [1]
    with pytest.raises(JobError, match="cannot load a view"):
        mongo.load({"n": [1]}, "replace")


def test_a_refused_upsert_says_which_rows_were_written(mongo):
    mongo.database.create_collection(mongo.table, validator={"n": {"$gt": 0}})
    with pytest.raises(DataError, match="output row 3") as failure:
        mongo.load({"n": [1, 2, 0, 3]}, "upsert", key="n")
    assert "2 rows of the output (1 to 2). Running again is safe." in failure.value.__notes__[0]
    assert mongo.rows() == [{"n": 1}, {"n": 2}]


def test_upsert_indexes_its_key_once_and_keeps_ids(mongo):
    mongo.seed([{"_id": OID, "n": 1, "home": {"city": "a", "zip": 1}}])
    rows = {"_id": ["x", "y"], "n": [1, 2], "home.city": ["b", "c"]}
    assert "added the index n_1" in mongo.load(rows, "upsert", key="n").notes[0]
    assert mongo.load(rows, "upsert", key="n").notes == []
    assert list(mongo.collection.find()) == [
        {"_id": OID, "n": 1, "home": {"city": "b", "zip": 1}},
        {"_id": "y", "n": 2, "home": {"city": "c"}},
    ]


@pytest.mark.parametrize("held", [OID, str(OID)])
@pytest.mark.parametrize("key", ["_id", "owner"])
def test_hexadecimal_keys_follow_the_collection(mongo, held, key):
    mongo.seed([{key: held, "n": 0}])
    mongo.load({key: [str(OID)], "n": [1]}, "upsert", key=key)
    assert [(document[key], document["n"]) for document in mongo.collection.find()] == [(held, 1)]


@pytest.mark.parametrize(
    ("held", "given"),
    [
        (Decimal128("1.10"), 1.1),
        (1.1, Decimal("1.10")),
        (OID, str(OID).upper()),
        (Binary.from_uuid(uuid.UUID(int=0xABC)), str(uuid.UUID(int=0xABC)).upper()),
    ],
)
def test_a_key_in_another_form_updates_its_document(mongo, held, given):
    mongo.seed([{"k": held, "n": 0}])
    mongo.load({"k": [given], "n": [1]}, "upsert", key="k")
    assert mongo.collection.count_documents({}) == mongo.collection.count_documents({"k": held, "n": 1}) == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [("n\n1\n", "mapping: {n: int}"), ({"n": [1], "n.a": [1]}, "within 'n'"), ({"n": [1], "$set": [1]}, "operator")],
)
def test_upserts_that_would_go_astray(mongo, rows, message):
    mongo.seed([{"n": 1}])
    with pytest.raises(JobError, match=message):
        mongo.load(rows, "upsert", key="n")


def test_a_key_that_looks_like_an_operator_stays_a_value(mongo):
    mongo.seed([{"n": 1, "k": {"a": "x"}}])
    (mongo.job.path / "in.jsonl").write_text('{"n": 2, "k": {"a": {"$ne": 1}}}\n')
    source = {"type": "json", "extract": {"table": "in.jsonl"}}
    mongo.job.write(None, source=source, destination=mongo.destination(mode="upsert", key="k.a")).run()
    assert mongo.rows() == [{"n": 1, "k": {"a": "x"}}, {"n": 2, "k": {"a": {"$ne": 1}}}]


@pytest.mark.parametrize("comes_back", [True, False])
def test_an_upsert_whose_answer_is_lost_is_sent_again(mongo, monkeypatch, comes_back):
    """The driver's errors are faked."""
    write, calls = Collection.bulk_write, []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            write(*arguments)
            raise AutoReconnect("connection closed")
        if not comes_back:
            raise ServerSelectionTimeoutError("no primary")
        return write(*arguments)

    monkeypatch.setattr(Collection, "bulk_write", interrupted)
    if comes_back:
        mongo.load({"n": [1, 2]}, "upsert", key="n")
    else:
        with pytest.raises(OutsideError, match="no primary") as failure:
            mongo.load({"n": [1, 2]}, "upsert", key="n")
        assert "perhaps written: 2 rows" in failure.value.__notes__[0]
    assert mongo.rows() == [{"n": 1}, {"n": 2}]


def test_the_driver_may_wait_out_an_election(mongo):
    job = load_job(mongo.declare_load({"n": [1]}, "append").path)
    with closing(job.destination.connection.connect(job.folders, "t").client) as client:
        assert client.options.server_selection_timeout > 12


def test_a_replace_counts_on_the_primary(mongo, monkeypatch):
    count, asked = Collection.count_documents, []
    monkeypatch.setattr(Collection, "count_documents", lambda *call: asked.append(call[0]) or count(*call))
    mongo.connection["uri"] = with_options(mongo, "readPreference=secondaryPreferred")
    mongo.load({"n": [1]}, "replace")
    assert [collection.read_preference for collection in asked] == [ReadPreference.PRIMARY]


def test_filters_take_extended_json(mongo):
    mongo.seed([{"_id": OID, "n": 1, "at": WHEN}, {"n": 2, "at": datetime(2021, 1, 1)}])
    assert mongo.read(filter={"_id": {"$oid": str(OID)}})["n"].to_list() == [1]
    assert mongo.read(filter={"at": {"$gte": {"$date": "2021-01-01"}}})["n"].to_list() == [2]
    with pytest.raises(JobError, match=r"not a valid \$oid"):
        mongo.read(filter={"_id": {"$oid": "x"}})
    with pytest.raises(OutsideError, match=r"unknown operator: \$more"):
        mongo.read(filter={"n": {"$more": 1}})


def test_logging_in(mongo):
    mongo.database.command("createUser", mongo.table, pwd="p@ss:/", roles=["readWrite"])
    try:
        mongo.connection.update({"username": mongo.table, "password": "p@ss:/", "auth_source": "brewery"})
        assert mongo.load({"n": [1]}, "append").rows_written == 1
        mongo.connection["password"] = "wrong"
        done = mongo.job.write(source=mongo.source()).command("test")
    finally:
        mongo.database.command("dropUser", mongo.table)
    assert done.returncode == 1
    assert done.stderr.endswith("MongoDB refused the user name or password\n")


@pytest.mark.parametrize(
    ("connection", "tls"),
    [
        ({}, None),
        ({"host": "db.example.com"}, True),
        ({"host": "db.example.com", "tls": False}, False),
        ({"uri": "mongodb://me:x@db.example.com:27017/shop?appName=a@localhost"}, True),
        ({"uri": "mongodb://localhost:1,db.example.com:2/"}, True),
        ({"uri": "mongodb://db.example.com/?TLS=false"}, None),
        ({"uri": "mongodb://me:x@127.0.0.1:1,[::1]:2,[::1],%2Frun%2Fmongo.sock/"}, None),
    ],
)
def test_other_machines_are_reached_by_tls(monkeypatch, tmp_path, connection, tls):
    """The driver is a fake, so nothing is contacted."""
    monkeypatch.setattr("pymongo.MongoClient", client := Mock(side_effect=ValueError))
    with pytest.raises(JobError):
        MongoConnection(database="shop", **connection).connect(Folders(tmp_path), "orders")
    assert client.call_args.kwargs.get("tls") is tls
