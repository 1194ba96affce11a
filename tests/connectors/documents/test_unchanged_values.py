"""Loads that would change a value or lose a field. These need a real OpenSearch and a real MongoDB."""

import uuid

import pytest
from bson import Binary, Int64, ObjectId

from brewery.errors import BreweryError, DataError, JobError


@pytest.mark.parametrize(
    ("field", "fit", "unfit"),
    [
        ({"type": "date"}, 1706659200000, 20240131),
        ({"type": "unsigned_long"}, str(2**64 - 1), 1.9),
        ({"type": "byte", "ignore_malformed": True}, -128, 128),
        ({"type": "ip", "ignore_malformed": True}, "::1", "1.2.3"),
        ({"type": "date", "ignore_malformed": True}, "2024-01-31", "2024-02-31"),
        ({"type": "float"}, 0.1, 16777217),
        ({"type": "half_float"}, 0.1, 0.12345),
        ({"type": "scaled_float", "scaling_factor": 100}, 3 * 19.95, 1.005),
        ({"type": "integer_range"}, {"gte": 1}, {"gte": 1.9}),
    ],
)
def test_a_field_changes_no_value(opensearch_index, field, fit, unfit):
    opensearch_index.create({"v": field})
    opensearch_index.load({"v": [fit]}, "append")
    with pytest.raises(DataError, match="column 'v"):
        opensearch_index.load({"v": [unfit]}, "append")
    assert len(opensearch_index.documents()) == 1


def test_text_is_read_as_a_cast_reads_it(opensearch_index):
    index = opensearch_index
    index.create({"n": {"type": "long"}})
    source = {"type": "csv", "connection": {"decimal": ",", "thousands": "."}, "extract": {"table": "de.csv"}}
    (index.job.path / "de.csv").write_text("n\n1.000\n")
    index.job.write(None, source=source, destination=index.destination()).run()
    assert index.rows() == [{"n": 1000}]


def test_an_empty_source_empties_nothing_unasked(store):
    store.seed([{"n": 1}])
    with pytest.raises(BreweryError, match="allow_empty"):
        store.load("n\n", "replace")
    store.load("n\n", "replace", allow_empty=True)
    assert store.rows() == []


def test_upsert_erases_no_unstored_field(opensearch_index):
    mappings = {"_source": {"excludes": ["v"]}, "properties": {"v": {"type": "long"}}}
    opensearch_index.create(mappings=mappings)
    with pytest.raises(JobError, match="_source"):
        opensearch_index.load({"_id": ["a"], "n": [1]}, "upsert", key="_id")


def test_upsert_follows_routing(opensearch_index):
    index = opensearch_index
    index.create(settings={"index.number_of_shards": 5})
    for id in "abcd":
        index.http("PUT", f"{index.table}/_doc/{id}?routing=x", {"n": 0})
    index.load({"_id": list("abcd"), "n": [1] * 4}, "upsert", key="_id")
    assert index.rows() == [{"n": 1}] * 4


def test_replace_makes_the_aliases_of_a_template(opensearch_index):
    index = opensearch_index
    aliases = {f"{index.table}-all": {"is_write_index": True}}
    template = {"index_patterns": [f"{index.table}*"], "template": {"aliases": aliases}}
    index.http("PUT", f"_index_template/{index.table}", template)
    index.cleanup.callback(index.http, "DELETE", f"_index_template/{index.table}")
    for _ in range(2):
        index.load({"n": [1]}, "replace")
        assert index.definition()["aliases"] == aliases | {index.table: {}}


def test_upsert_finds_a_late_object_id(mongo):
    owner = ObjectId()
    mongo.seed([*[{"n": 0}] * 100, {"owner": owner, "n": 1}])
    mongo.load({"owner": [str(owner)], "n": [2]}, "upsert", key="owner")
    assert mongo.rows()[100:] == [{"owner": owner, "n": 2}]


def test_a_copy_onto_itself_keeps_uuids_and_longs(mongo):
    document = {"_id": Binary.from_uuid(uuid.UUID(int=1)), "n": Int64(1)}
    mongo.seed([document])
    mongo.job.write(source=mongo.source(), destination=mongo.destination(mode="replace")).run()
    assert list(mongo.collection.find({"n": {"$type": "long"}})) == [document]


def test_a_schema_block_is_not_ignored(mongo):
    with pytest.raises(JobError, match="drift_policy"):
        mongo.job.write(source=mongo.source() | {"schema": {"drift_policy": "fail"}}).run()


def test_mixed_fields_become_text_only_on_request(mongo):
    mongo.seed([{"v": [1]}, {"v": "a"}])
    ends = {"source": mongo.source(), "destination": mongo.destination(mode="replace")}
    with pytest.raises(JobError, match="cast it to str"):
        mongo.job.write(**ends).run()
    mongo.job.write(None, [{"cast": {"mapping": {"v": "str"}}}], **ends).run()
    assert mongo.documents() == [{"v": "[1]"}, {"v": "a"}]


@pytest.mark.parametrize(
    ("field", "text", "stored"),
    [
        ({}, "2024-01-31 10:00:00", "2024-01-31T10:00:00"),
        ({}, "31.01.2024", "2024-01-31"),
        ({"format": "dd.MM.yyyy"}, "31.01.2024", "31.01.2024"),
    ],
)
def test_dates_are_read_as_a_cast_reads_them_unless_the_field_has_a_format(opensearch_index, field, text, stored):
    opensearch_index.create({"at": {"type": "date", **field}})
    opensearch_index.load(f"at\n{text}\n", "append")
    assert opensearch_index.documents()[0]["at"].startswith(stored)
