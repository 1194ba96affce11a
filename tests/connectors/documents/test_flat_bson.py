"""The quick reader of flat documents finds what the driver does."""

import json
import random
from datetime import datetime

import bson
import pytest
from bson import DatetimeMS, Int64, ObjectId

from brewery.connectors.mongodb import flat
from brewery.connectors.mongodb.pieces import _BsonDecoder

FIELDS = {
    "_id": [ObjectId(), ObjectId(bytes(12))],
    "n": [0, -1, 2**31 - 1, Int64(7), Int64(-(2**63))],
    "a long name, with é": [0.1, -0.0, 2.0, 1e300, 5e-324],
    "a long name": ["", 'é\n\0"', "007", "1.5", "true", "[1]", "ab" * 12, "-inf", "x" * 300],
    "^a$": [True, False],
    "a.b": [datetime(1, 1, 1), datetime(2024, 1, 2, 3, 4, 5, 6000), datetime(1969, 12, 31, 23, 59, 59, 999000)],
    "": [None],
}


def decoded(data):
    found = _BsonDecoder().decode(data)
    documents = (json.loads(line) for line in found.lines.splitlines())
    values = [{key: repr(value) for key, value in each.items() if value is not None} for each in documents]
    return values, *found[1:]


@pytest.mark.parametrize("seed", range(12))
def test_both_readers_agree(seed, monkeypatch):
    draw = random.Random(seed)
    documents = [
        {key: draw.choice([*values, None]) for key, values in FIELDS.items() if draw.random() < 0.9}
        for _ in range(draw.choice([1, 3, 50]))
    ]
    data = b"".join(map(bson.encode, documents))
    assert flat.read_flat(data)
    quickly = decoded(data)
    monkeypatch.setattr(flat, "read_flat", lambda data: None)
    assert quickly == decoded(data)


@pytest.mark.parametrize("other", [[1], {"a": 1}, "1", float("nan"), 1, DatetimeMS(2**60)])
def test_other_documents_are_left_to_the_driver(other):
    first = datetime(2024, 1, 2) if isinstance(other, DatetimeMS) else 1.5
    assert flat.read_flat(bson.encode({"v": first}) + bson.encode({"v": other})) is None
