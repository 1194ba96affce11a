"""Values are copied back onto their own fields, directly and through files. These need the real servers."""

import random
import uuid
from datetime import datetime, timedelta

import bson
import pytest
from bson import Binary, Code, DatetimeMS, DBRef, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

from brewery.connectors import DESTINATIONS, SOURCES
from brewery.connectors.base import Folders
from brewery.errors import DataError, JobError

ROUTES = [None, "csv", "json", "parquet"]


def copy_onto_itself(store, route):
    source = store.source()
    if route:
        file = {"table": f"between.{route}"}
        store.job.write(source=source, destination={"type": route, "load": file | {"mode": "replace"}}).run()
        source = {"type": route, "extract": file}
    store.job.write(source=source, destination=store.destination(mode="replace")).run()


@pytest.mark.parametrize("route", ROUTES)
def test_index_fields_come_back(opensearch_index, route):
    draw, bits = random.Random(1), {"byte": 7, "short": 15, "integer": 31, "long": 63}
    documents = [
        {type: draw.randrange(-(2**width), 2**width) for type, width in bits.items()}
        | {type: draw.randrange(1000) / 10 for type in ("half_float", "float", "scaled_float")}
        | {"n": n, "unsigned_long": draw.getrandbits(64), "double": draw.random(), "boolean": n % 2 == 0}
        | {"date": f"2024-01-{n + 1:02}", "date_nanos": f"2024-01-31T10:00:00.12345678{n + 1}+00:00"}
        | {"ip": f"10.0.0.{n}", "geo_point": f"{n}.5,2.25", "keyword": f"0{n}", "text": "é"}
        for n in range(8)
    ]
    fields = {type: {"type": type} for type in documents[0]} | {"n": {"type": "long"}}
    fields["scaled_float"]["scaling_factor"] = 10
    opensearch_index.create(fields)
    opensearch_index.seed(documents)
    copy_onto_itself(opensearch_index, route)
    assert opensearch_index.rows() == documents


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("field", "make"),
    [
        ({"type": "long_range"}, lambda x: {"gte": int(x * 100), "lt": 2**62}),
        ({"type": "double_range"}, lambda x: {"gt": x, "lte": x + 1}),
        ({"type": "date_range"}, lambda x: {"gte": f"{2000 + int(x * 20)}-01-31"}),
        ({"type": "ip_range"}, lambda x: f"10.{int(x * 200)}.0.0/16"),
        ({"type": "geo_shape"}, lambda x: f"POINT ({x} 2.5)"),
        ({"type": "geo_shape"}, lambda x: {"type": "LineString", "coordinates": [[x, 1.5], [2.5, 3.5]]}),
        ({"type": "float"}, lambda x: [round(x, 3), 0.5]),
    ],
)
def test_ranges_shapes_and_vectors_come_back_or_are_refused(opensearch_index, field, make, route):
    draw = random.Random(1)
    documents = [{"n": n, "v": make(draw.random())} for n in range(4)]
    opensearch_index.create({"n": {"type": "long"}, "v": field})
    opensearch_index.seed(documents)
    if route in ("csv", "parquet") and "[" in str(documents[0]["v"]):  # These files hold an array as text.
        with pytest.raises(DataError, match=r"'v'|\[v\]"):
            copy_onto_itself(opensearch_index, route)
    else:
        copy_onto_itself(opensearch_index, route)
    assert opensearch_index.rows() == documents


def test_bytes_that_a_file_holds_as_hexadecimal_are_refused(opensearch_index):
    opensearch_index.create({"v": {"type": "binary"}})
    opensearch_index.seed([{"v": "AP8="}])
    with pytest.raises(DataError, match=r"column 'v'.*binary"):
        copy_onto_itself(opensearch_index, "csv")


@pytest.mark.parametrize("route", ROUTES)
def test_bson_types_come_back(mongo, route):
    """A collection converts no text, so each route is given only the types that its file can name."""
    draw, documents = random.Random(1), []
    for n in range(8):
        document = {"n": str(n), "owner": ObjectId(draw.randbytes(12))}
        document["uuid"] = Binary.from_uuid(uuid.UUID(bytes=draw.randbytes(16)))
        if route != "csv":
            document |= {"int": n, "long": Int64(n), "double": draw.random(), "bool": n % 2 == 0}
        if route in (None, "parquet"):
            document |= {"date": datetime(2000, 1, 1) + timedelta(milliseconds=draw.getrandbits(36))}
            document |= {"bytes": draw.randbytes(5), "decimal": Decimal128(f"{n}.25")}
        if route in (None, "json"):
            document["array"] = [n, {"id": document["owner"]}]
        documents.append(document)
    mongo.seed(documents)
    copy_onto_itself(mongo, route)
    assert mongo.rows() == documents
    assert [list(map(type, row.values())) for row in mongo.rows()] == [
        list(map(type, row.values())) for row in documents
    ]


BSON_VALUES = [
    *(7, Int64(7), Int64(2**60 + 1), 2.0, 2.5, 1e300, float("inf"), float("nan"), True, None),
    *("seven", "7", "", "a" * 24, "[1]", ObjectId("b" * 24), Binary.from_uuid(uuid.UUID(int=1))),
    *(b"\0\xff", Binary(bytes(16), 3), Binary(b"x", 128), Decimal128("1.25"), Decimal128("1E+100"), Decimal128("NaN")),
    *(datetime(2020, 1, 2, 3, 4, 5, 6000), datetime(1900, 1, 1), DatetimeMS(2**60), Timestamp(1, 2), Regex("a", "i")),
    *(MinKey(), MaxKey(), Code("f()"), Code("f()", {"x": Int64(1)}), DBRef("c", Int64(1)), [], [Int64(1), "a"]),
]


def copy_to_new(mongo, steps=(), **load):
    """Return the documents of the source and of the copy, as bytes, which differ wherever a type does."""
    load = {"collection": f"{mongo.table}-copy", "mode": "replace", **load}
    mongo.job.write(None, steps, source=mongo.source(), destination=mongo.destination() | {"load": load}).run()
    return [stored_bytes(mongo.database[name]) for name in (mongo.table, load["collection"])]


def stored_bytes(collection):
    options = bson.CodecOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO)
    documents = collection.with_options(options).find().sort("n")
    return [{name: bson.encode({"": value}) for name, value in each.items()} for each in documents]


@pytest.mark.parametrize("load", [{}, {"mode": "append"}, {"mode": "upsert", "key": "_id"}])
def test_a_copy_keeps_every_bson_type(mongo, load):
    document = {}
    for n, value in enumerate(BSON_VALUES):
        document |= {f"v{n}": value, f"o{n}": {"v": value}, f"a{n}": [value, {"deep": [value]}]}
    mongo.seed([{"_id": "c" * 24, "n": 0, "sparse": {"v": 1}} | document, {"_id": 1, "n": 1} | document])
    source, copy = copy_to_new(mongo, [{"filter": {"expr": "n >= 0"}}], **load)
    assert copy == source


def test_a_mixed_field_is_kept_or_refused_by_name(mongo):
    draw, kept = random.Random(1), 0
    for _ in range(60):
        mongo.collection.drop()
        mongo.seed({"n": n, "v": value} for n, value in enumerate(draw.sample(BSON_VALUES, 4)))
        try:
            source, copy = copy_to_new(mongo)
        except JobError as error:
            assert error.place.column == "v"
        else:
            assert copy == source
            kept += 1
    assert kept > 35


@pytest.mark.parametrize(
    ("values", "cast", "expected"),
    [
        ([1, "1"], "str", ["1", "1"]),
        ([1, Int64(2)], "int", [1, 2]),
        ([1, 2.0], "float", [1.0, 2.0]),
        ([float("nan"), None], "float", [None, None]),
        ([[1, Int64(2)]], "str", ["[1,2]"]),
        ([[{"$numberLong": "1"}]], "str", ['[{"$numberLong":"1"}]']),
    ],
)
def test_values_that_look_alike_are_copied_only_after_a_cast(mongo, values, cast, expected):
    mongo.seed({"n": n, "v": value} for n, value in enumerate(values))
    with pytest.raises(JobError, match=f"(?s)column 'v'.*cast it to {cast}"):
        copy_to_new(mongo)
    _, copy = copy_to_new(mongo, [{"cast": {"mapping": {"v": cast}}}])
    assert [each["v"] for each in copy] == [bson.encode({"": value}) for value in expected]


def test_a_store_lists_what_was_loaded_without_its_staging_name(store):
    folders, destination = Folders(store.job.path), DESTINATIONS[store.type].model_validate(store.destination())
    assert not destination.has_rows(folders)
    store.load("n\n1\n", "replace")
    assert destination.has_rows(folders)
    names = SOURCES[store.type].model_validate(store.source()).tables(folders)
    assert [name for name in names if name.startswith(store.table)] == [store.table]
