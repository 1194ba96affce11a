"""Loads that would change a value or lose a field. These need a real OpenSearch and a real MongoDB."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from unittest.mock import Mock

import bson
import pytest
from bson import Binary, Int64, ObjectId
from pymongo.errors import OperationFailure

from brewery.errors import BreweryError, DataError, JobError
from brewery.manifest import load_job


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
        ({"type": "double"}, 2**53, 2**53 + 1),
        ({"type": "double"}, "0.12345678901234567890123", str(2**53 + 1)),
        ({"type": "keyword", "fields": {"n": {"type": "long"}}}, "1", "1.9"),
        ({"type": "date", "format": "yyyyMMdd||epoch_millis"}, "20240131", "20241301"),
        ({"type": "date", "format": "epoch_second"}, 1706659200, 1706659200000),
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


@pytest.mark.parametrize("late", [[1], datetime(2020, 1, 2)])
def test_text_replaces_a_mixed_field_only_on_request(mongo, late):
    mongo.seed([*[{"v": "a"}] * 100, {"v": late}])
    with pytest.raises(JobError, match="cast it to str"):
        mongo.load("v\n[1]\n", "replace")
    mongo.load("v\n[1]\n", "replace", [{"cast": {"mapping": {"v": "str"}}}])
    assert mongo.documents() == [{"v": "[1]"}]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_fields_take_types_that_only_late_documents_show(mongo, mode):
    late = {"owner": ObjectId(), "uuid": Binary.from_uuid(uuid.UUID(int=1)), "long": Int64(1), "n": 1}
    mongo.seed([*[{"n": Int64(0)}] * 100, late])
    mongo.load({"owner": [str(late["owner"])], "uuid": [str(uuid.UUID(int=1))], "long": [1], "n": [1]}, mode)
    assert bson.encode(mongo.documents()[-1]) == bson.encode(late)


@pytest.mark.parametrize("key", ["_id", "owner"])
def test_upsert_matches_ids_in_each_form(mongo, key):
    texts = ["a" * 24, "b" * 24, str(uuid.UUID(int=1)), str(uuid.UUID(int=2))]
    held = [ObjectId(texts[0]), texts[1], Binary.from_uuid(uuid.UUID(int=1)), texts[3]]
    mongo.seed({key: value, "n": 0} for value in held)
    mongo.load({key: [*texts, "new"], "n": [1] * 5}, "upsert", key=key)
    assert [(each[key], each["n"]) for each in mongo.collection.find()] == [(value, 1) for value in [*held, "new"]]


def test_upsert_refuses_uncast_text_where_some_keys_are_numbers(mongo):
    mongo.seed([{"k": "a"}, {"k": 1}])
    with pytest.raises(JobError, match="k: int"):
        mongo.load("k\n1\n", "upsert", key="k")


def test_upsert_tells_apart_keys_that_a_collation_does_not(mongo):
    mongo.database.create_collection(mongo.table, collation={"locale": "en", "strength": 1})
    mongo.seed([{"_id": "a", "k": "a.\n\0é", "n": 0}])
    mongo.load({"k": ["A.\n\0é", "a.\n\0é"], "n": [2, 1]}, "upsert", key="k")
    with pytest.raises(DataError, match="duplicate key"):
        mongo.load({"_id": ["A"], "n": [3]}, "upsert", key="_id")
    assert mongo.rows() == [{"k": "a.\n\0é", "n": 1}, {"k": "A.\n\0é", "n": 2}]


def test_replace_refuses_where_it_may_not_list_search_indexes(mongo, monkeypatch):
    """The server's refusal is faked."""
    mongo.seed([{"n": 0}])
    monkeypatch.setattr(type(mongo.collection), "list_search_indexes", Mock(side_effect=OperationFailure("no", 13)))
    with pytest.raises(JobError, match="listSearchIndexes"):
        mongo.load({"n": [1]}, "replace")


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


def load_json(index, line):
    (index.job.path / "in.jsonl").write_text(line + "\n")
    source = {"type": "json", "extract": {"table": "in.jsonl"}}
    index.job.write(None, source=source, destination=index.destination()).run()


def test_fields_within_json_are_not_guessed_from_their_first_value(opensearch_index):
    load_json(opensearch_index, '{"v": [{"n": 1, "t": "2024-01-31"}, {"n": 1.9, "t": "soon"}]}')
    fields = opensearch_index.definition()["mappings"]["properties"]["v"]["properties"]
    assert (fields["n"]["type"], fields["t"]["type"]) == ("double", "text")


@pytest.mark.parametrize("line", ['{"v": 1.9}', '{"o": [{"v": 1}, {"v": 1.9}]}'])
@pytest.mark.parametrize(
    "mappings",
    [
        {"dynamic_templates": [{"whole": {"match": "v", "mapping": {"type": "long"}}}]},
        {"properties": {"v": {"type": "long"}, "o": {"type": "nested", "properties": {"v": {"type": "long"}}}}},
        {
            "properties": {
                "v": {"type": "double", "copy_to": ["w"]},
                "o.v": {"type": "double", "copy_to": ["w"]},
                "w": {"type": "long"},
            }
        },
    ],
)
def test_a_first_load_is_checked_against_a_legacy_template(opensearch_index, mappings, line):
    index = opensearch_index
    index.http("PUT", f"_template/{index.table}", {"index_patterns": [index.table], "mappings": mappings})
    index.cleanup.callback(index.http, "DELETE", f"_template/{index.table}")
    with pytest.raises(DataError, match=r"cannot hold '1\.9'"):
        load_json(index, line)


def test_a_double_stores_every_digit_of_text(opensearch_index):
    opensearch_index.create({"v": {"type": "double"}})
    opensearch_index.load("v\n0.12345678901234567890123\n", "append")
    assert opensearch_index.read()["v"].to_list() == ["0.12345678901234567890123"]


def test_append_finds_its_id_under_another_routing(opensearch_index):
    index = opensearch_index
    index.create(settings={"index.number_of_shards": 5})
    for id in "abcd":
        index.http("PUT", f"{index.table}/_doc/{id}?routing=x", {"n": 0})
    for id in "abcd":
        with pytest.raises(DataError, match="already exists"):
            index.load({"_id": [id], "n": [1]}, "append")


def test_upsert_spells_dots_as_each_document_does(opensearch_index):
    opensearch_index.seed([*({"n": n, "a": {"b": 0}} for n in range(100)), {"n": 100, "a.b": 0}])
    opensearch_index.load({"n": [99, 100], "a.b": [1, 1]}, "upsert", key="n")
    assert opensearch_index.rows()[99:] == [{"n": 99, "a": {"b": 1}}, {"n": 100, "a.b": 1}]


def test_two_first_appends_at_once(opensearch_index):
    job = load_job(opensearch_index.declare_load({"n": [1]}, "append").path)
    writers = [job.destination.open({}, job.folders) for _ in range(2)]
    for writer in writers:
        opensearch_index.cleanup.callback(writer.close)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda writer: writer.prepare(), writers))
    assert opensearch_index.names() == [opensearch_index.table]


def test_replace_beside_a_data_stream_template(opensearch_index):
    index = opensearch_index
    index.http("PUT", f"_index_template/{index.table}", {"index_patterns": [f"{index.table}-*-*"], "data_stream": {}})
    index.cleanup.callback(index.http, "DELETE", f"_index_template/{index.table}")
    index.load({"n": [1]}, "replace")
    assert index.rows() == [{"n": 1}]
