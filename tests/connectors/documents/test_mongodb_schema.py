"""The `schema` block of a MongoDB source, on the real server."""

from datetime import datetime

import pytest

from brewery.connectors.mongodb.source import MongoSource
from brewery.errors import DataError, JobError

ORDERS = [
    {"_id": 1, "who": {"name": "Ann"}, "tags": ["a"], "sum": 1.5, "at": datetime(2031, 1, 2, 3)},
    {"_id": 2, "who": {"name": "Bob"}, "tags": ["b", "é"], "sum": "2.25"},
    {"_id": 3, "tags": [], "sum": 4, "late": True},
]
NAME = {"name": "name", "path": "who.name", "type": "string"}


def declare(mongo, *fields, documents=ORDERS, filter=None, **schema):
    mongo.seed(documents)
    source = mongo.source() | {"schema": {"mode": "manual", "fields": list(fields), **schema}}
    source["extract"] |= {"filter": filter or {}}
    return mongo.job.write(None, source=source)


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (NAME | {"default": "?"}, "id,name\n1,Ann\n2,Bob\n3,?\n"),
        ({"name": "sum", "type": "decimal"}, "id,sum\n1,1.50\n2,2.25\n3,4.00\n"),
        ({"name": "sum", "type": "float"}, "id,sum\n1,1.5\n2,2.25\n3,4.0\n"),
        ({"name": "at", "type": "date"}, "id,at\n1,2031-01-02\n2,\n3,\n"),
        ({"name": "at", "type": "datetime"}, "id,at\n1,2031-01-02 03:00:00+00:00\n2,\n3,\n"),
        ({"name": "late", "type": "boolean"}, "id,late\n1,\n2,\n3,True\n"),
        ({"name": "never", "type": "integer"}, "id,never\n1,\n2,\n3,\n"),
        ({"name": "who", "type": "object"}, 'id,who\n1,"{""name"": ""Ann""}"\n2,"{""name"": ""Bob""}"\n3,\n'),
        ({"name": "second", "path": "tags.1"}, "id,second\n1,\n2,é\n3,\n"),
        ({"name": "tags", "array_handling": "explode"}, "id,tags\n1,a\n2,b\n2,é\n3,\n"),
        ({"name": "tags", "array_handling": "json"}, 'id,tags\n1,"[""a""]"\n2,"[""b"", ""é""]"\n3,[]\n'),
        ({"name": "tags", "type": "array"}, 'id,tags\n1,"[""a""]"\n2,"[""b"",""é""]"\n3,[]\n'),
    ],
)
def test_a_field_becomes_a_column(mongo, field, expected):
    assert declare(mongo, {"name": "id", "path": "_id", "type": "integer"}, field).result() == expected


def test_the_columns_of_a_flattened_array_stay_together(mongo):
    job = declare(mongo, {"name": "tag", "path": "tags", "array_handling": "flatten"}, NAME)
    assert job.result() == 'tag_0,tag_1,name\na,,Ann\nb,é,Bob\n"",,\n'


@pytest.mark.parametrize(
    ("schema", "header", "warning"),
    [
        ({}, "name", "'at', 'late', 'sum', 'tags'"),
        ({"drift_policy": "ignore"}, "name", None),
        ({"drift_policy": "adapt"}, "name,tags,sum,at,late", None),
        ({"mode": "hybrid"}, "name,_id,tags,sum,at,late", None),
        ({"mode": "infer_strict", "sample_size": 2}, "name,_id,tags,sum,at", "'late'"),
        ({"mode": "infer_strict", "drift_policy": "fail"}, "name,_id,tags,sum,at,late", None),
        ({"mode": "auto", "drift_policy": "fail"}, "_id,tags,sum,at,late,who.name", None),
    ],
)
def test_fields_outside_the_schema(mongo, schema, header, warning):
    job = declare(mongo, NAME, **schema)
    warnings = [note.rpartition(": ")[2] for note in job.run().notes if "outside the schema" in note]
    assert job.result().partition("\n")[0] == header
    assert warnings == [warning] * bool(warning)


@pytest.mark.parametrize(
    ("field", "schema", "message"),
    [
        (NAME, {"mode": "infer_strict", "sample_size": 2, "drift_policy": "fail"}, "outside the schema: 'late'"),
        (NAME | {"required": True}, {}, "_id 3 has no value at 'who.name'"),
        ({"name": "sum", "type": "integer"}, {}, "1.5.* is not a valid int"),
        (NAME | {"name": "sum"}, {"mode": "hybrid"}, "which the schema gives to another"),
    ],
)
def test_a_document_that_breaks_the_schema_fails_the_job(mongo, field, schema, message):
    job = declare(mongo, field, **schema)
    with pytest.raises(DataError, match=message):
        job.run()
    assert not list(job.path.rglob("*.csv"))


def test_no_documents_still_give_the_declared_columns(mongo):
    assert declare(mongo, NAME | {"required": True}, filter={"_id": 0}, drift_policy="fail").result() == "name\n"


def test_a_manual_schema_needs_fields(mongo):
    with pytest.raises(JobError, match="mode manual needs `fields`"):
        declare(mongo).run()


def test_the_connection_may_repeat_the_collection():
    declared = {"type": "mongodb", "connection": {"database": "shop", "collection": "beers"}}
    assert MongoSource.model_validate({**declared, "extract": {"table": "beers"}}).describe() == "beers"
    with pytest.raises(ValueError, match="name different collections"):
        MongoSource.model_validate({**declared, "extract": {"table": "kegs"}})
