"""Values are copied back onto their own fields, directly and through files. These need the real servers."""

import random
import uuid
from datetime import datetime, timedelta

import pytest
from bson import Binary, Decimal128, Int64, ObjectId

from brewery.errors import DataError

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
        | {"date": f"2024-01-{n + 1:02}", "date_nanos": f"2024-01-31T10:00:00.12345678{n + 1}Z"}
        | {"ip": f"10.0.0.{n}", "geo_point": f"{n}.5,2.25", "keyword": f"0{n}", "text": "é"}
        for n in range(8)
    ]
    fields = {type: {"type": type} for type in documents[0]} | {"n": {"type": "long"}}
    fields["scaled_float"]["scaling_factor"] = 10
    opensearch_index.create(fields)
    opensearch_index.seed(documents)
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
