"""What holds for Elasticsearch (a fake, unless BREWERY_TEST_ELASTICSEARCH is set), OpenSearch and MongoDB alike."""

import socket
import sys
from datetime import UTC, date, datetime, time, timedelta
from uuid import UUID

import polars as pl
import pytest
from bson import Binary

from brewery.connectors.documents import loading
from brewery.errors import DataError, JobError, OutsideError
from brewery.manifest import LoadOptions, load_job

AS_INT = [{"cast": {"mapping": {"n": "int"}}}]
MODES = [("replace", {}), ("append", {}), ("upsert", {"key": "n"})]
OLD = [{"n": 1, "v": "old"}]


def told(failure):
    return "\n".join([str(failure.value), *getattr(failure.value, "__notes__", [])])


@pytest.mark.parametrize(("mode", "load"), MODES)
def test_bytes_instants_and_paths_come_back(store, mode, load):
    rows = pl.DataFrame(
        {
            "n": [-(2**63), 0, 2**63 - 1],
            "price": [1.0, None, 2.0],
            "a b'\"é": ['"\n\0\\🍺\u2028', "", None],
            "long": ["x" * 40_000, "2020-01-01", "$n"],
            "ok": [True, None, False],
            "at": [datetime(1900, 1, 2, 3, 4, 5, 6000, UTC), None, datetime(2400, 1, 1, tzinfo=UTC)],
            "bytes": [b"\0\xff", b"", None],
            "home.city": ["Sfax", None, "Lyon"],
        }
    )
    store.load(rows, mode, **load)
    found = store.read().select(rows.columns).sort("n")
    assert (found.rows(), found.schema) == (rows.rows(), rows.schema)
    assert len(store.names()) == 1


@pytest.mark.parametrize(("mode", "load"), MODES)
def test_a_job_that_fails_late_leaves_no_staging_copy(store, mode, load):
    store.seed(OLD)
    with pytest.raises(DataError, match="line 402") as failure:
        store.load("n,v\n" + "".join(f"{n},new\n" for n in range(400)) + "x,new\n", mode, AS_INT, 500, **load)
    assert not hasattr(failure.value, "__notes__")
    assert (store.rows(), store.names()) == (OLD, [store.table])


def test_without_atomic_a_failure_says_what_was_written(store):
    with pytest.raises(DataError) as failure:
        store.load("n\n" + "".join(f"{n}\n" for n in range(400)) + "x\n", "append", AS_INT, 500, atomic=False)
    count = len(store.rows())
    assert 0 < count < 400
    assert f"Written to {store.table}: {count} rows of the output (1 to {count})." in told(failure)


def test_a_refused_append_is_taken_back(store, monkeypatch):
    monkeypatch.setattr(loading, "REQUEST_ROWS", 2)
    store.load({"_id": ["taken"], "n": [0]}, "append")
    with pytest.raises(DataError, match="output row 4") as failure:
        store.load({"_id": ["a", "b", "c", "taken", "d", "e"], "n": [1, 2, 3, 4, 5, 6]}, "append")
    assert not hasattr(failure.value, "__notes__")
    assert store.rows() == [{"n": 0}]


def test_replace_refuses_an_id_twice(store):
    store.seed(OLD)
    with pytest.raises(DataError, match="output row 2") as failure:
        store.load({"_id": ["a", "a"], "n": [1, 2]}, "replace")
    assert loading.STAGING_MARK not in told(failure)
    assert (store.rows(), store.names()) == (OLD, [store.table])


@pytest.mark.parametrize("request_rows", [1, 100])
def test_upsert_changes_documents_from_elsewhere_and_the_last_row_wins(store, monkeypatch, request_rows):
    monkeypatch.setattr(loading, "REQUEST_ROWS", request_rows)
    store.seed([{"n": 1, "k": "A b", "v": "old", "kept": 1}, {"n": 2, "k": "c", "v": "old"}])
    rows = {"n": [1, 3, 1, 3, 2], "k": ["A b", "c", "A b", "c", "A b"], "v": ["x", "x", None, "last", "new"]}
    store.load(rows, "upsert", key=["n", "k"])
    assert sorted(store.rows(), key=lambda row: (row["n"], row["k"])) == [
        {"n": 1, "k": "A b", "v": None, "kept": 1},
        {"n": 2, "k": "A b", "v": "new"},
        {"n": 2, "k": "c", "v": "old"},
        {"n": 3, "k": "c", "v": "last"},
    ]


def test_dots_lead_into_objects(store):
    store.seed([{"n": 1, "home": {"city": "old", "zip": 1}}])
    odd = '%b":\t\x7fé'
    store.load({"n": [1, 2], "home.city": ["a", None], f"home.at.{odd}": [[1], []]}, "upsert", key="n")
    store.load({"home.city": ["c"], "n": [3]}, "append")
    assert store.rows() == [
        {"n": 1, "home": {"city": "a", "zip": 1, "at": {odd: [1]}}},
        {"n": 2, "home": {"city": None, "at": {odd: []}}},
        {"n": 3, "home": {"city": "c"}},
    ]


def test_a_key_may_lie_within_an_object(store):
    store.seed([{"n": 0, "home": {"zip": 1}}])
    store.load({"home.zip": [1, 2], "n": [1, 2]}, "upsert", key="home.zip")
    assert store.rows() == [{"n": n, "home": {"zip": n}} for n in (1, 2)]


def test_upsert_by_id(store):
    for value in ("a", "b"):
        store.load({"_id": ["x", "y"], "n": [1, 2], "v": [value, "same"]}, "upsert", key="_id")
    assert store.rows() == [{"n": 1, "v": "b"}, {"n": 2, "v": "same"}]


@pytest.mark.parametrize(
    ("rows", "load", "message"),
    [
        ("n,v\n1,a\n,b\n", {"key": "n"}, "line 3.*column 'n'.* a row has no value for its key"),
        ("n,v\n1,a\n", {"key": "m"}, "there is no column 'm'"),
        ("n,v,v\n1,a,b\n", {"key": "n"}, "two columns are named 'v'"),
        ("n,a..b\n1,a\n", {"key": "n"}, "Rename the column"),
    ],
)
def test_unfit_columns(store, rows, load, message):
    with pytest.raises((DataError, JobError), match=message):
        store.load(rows, "upsert", **load)
    assert store.names() == []


def test_replace_removes_only_what_killed_runs_left(store):
    others = [f"{store.table}-brewery-notes", f"{store.table}-brewery-0123456789ab-brewery-0123456789ab"]
    for name in (f"{store.table}-brewery-0123456789ab", *others):
        store.leave(name)
    store.load(OLD, "replace")
    assert len(set(store.names()) - set(others)) == 1
    assert set(others) < set(store.names())


def test_of_two_replaces_at_once_the_slower_fails(store):
    job = load_job(store.declare_load(OLD, "replace").path)
    slower = job.destination.open({}, job.folders)
    try:
        slower.prepare()
        store.load(OLD, "replace")
        with pytest.raises(OutsideError):
            slower.commit()
    finally:
        slower.close()
    assert store.rows() == OLD


def test_reads_past_ten_thousand_and_keeps_a_late_key(store):
    store.seed([*({"n": n} for n in range(10_500)), {"n": 10_500, "late": {"a": 2**62 + 1, "b": [1, 2]}}])
    found = store.read().sort("n")
    assert found["n"].to_list() == list(range(10_501))
    assert found.select("late.a", "late.b").row(-1) == (2**62 + 1, "[1,2]")
    assert store.read(limit=150).height == 150


def test_a_filter_and_one_that_finds_nothing(store):
    store.seed([{"n": n} for n in range(5)])
    steps = [{"calculate": {"column": "twice", "expr": "n * 2"}}]
    for bound, expected in ((2, [6, 8]), (9, [])):
        is_mongo = store.type == "mongodb"
        wanted = {"filter": {"n": {"$gt": bound}}} if is_mongo else {"query": {"range": {"n": {"gt": bound}}}}
        assert sorted(store.read(steps, **wanted)["twice"]) == expected


def test_a_missing_source_is_an_error(store):
    with pytest.raises(JobError, match="no such"):
        store.read()


def test_the_test_command_changes_nothing(store):
    done = store.declare_load(OLD, "replace").command("test")
    assert done.returncode == 0, done.stderr
    assert store.names() == []


@pytest.mark.parametrize(
    ("type", "connection", "message"),
    [
        ("opensearch", {"url": "http://me:hunter2@127.0.0.1:PORT"}, "cannot reach 127.0.0.1:PORT: Connection refused"),
        ("opensearch", {"url": "http://me:hunter2/x@127.0.0.1:PORT"}, "%2F"),
        ("opensearch", {"url": "127.0.0.1:PORT"}, "must look like https://"),
        ("mongodb", {"uri": "mongodb://me:hunter2@127.0.0.1:PORT/db", "timeout": 0.1}, "Connection refused"),
        ("mongodb", {"uri": "mongodb://me:hunter2/x@127.0.0.1:PORT/db"}, "%2F"),
        ("mongodb", {"uri": "mongodb://127.0.0.1:PORT/db?w=0"}, "w=0"),
        ("mongodb", {"host": "127.0.0.1", "port": "PORT"}, "`database` is required"),
    ],
)
def test_a_bad_address_is_told_plainly(job, type, connection, message):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = str(unused.getsockname()[1])
        connection = {key: str(value).replace("PORT", port) for key, value in connection.items()}
        destination = {"type": type, "connection": connection, "load": {"table": "t"}}
        done = job.write("n\n1\n", destination=destination).command("test", "--only-destinations")
    assert done.returncode == 1
    assert message.replace("PORT", port) in done.stderr
    assert "hunter2" not in done.stderr
    assert len(done.stderr.splitlines()) <= 2


@pytest.mark.parametrize(("type", "module"), [("mongodb", "pymongo")])
def test_a_missing_driver_names_the_extra(job, monkeypatch, type, module):
    monkeypatch.setitem(sys.modules, module, None)
    connection = {"database": "db"} if type == "mongodb" else {}
    with pytest.raises(OutsideError, match=rf"brewery-etl\[{type}\]"):
        job.write("n\n1\n", destination={"type": type, "connection": connection, "load": {"table": "t"}}).run()


P = "{{ param:p }}"


@pytest.mark.parametrize(
    ("key", "written", "value", "expected"),
    [
        ("filter", {"a": P}, '", "$ne": "', {"a": '", "$ne": "'}),
        ("filter", {"a": {"$in": P}, "b": None, "c": 1.10}, [1, "x"], {"a": {"$in": [1, "x"]}, "b": None, "c": 1.1}),
        ("filter", {"$or": [{"a": f"n{P}"}]}, 5, {"$or": [{"a": "n5"}]}),
        ("filter", {"a": {"$regex": f"^{P}"}}, ".*", {"a": {"$regex": r"^\.\*"}}),
        ("filter", {"$expr": {"$eq": ["$a", P]}}, "$a", {"$expr": {"$eq": ["$a", {"$literal": "$a"}]}}),
        ("filter", '{"a": 1}', 0, {"a": 1}),
        ("filter", {"a": P}, {"$ne": None}, "holds a mapping"),
        ("filter", {"$or": P}, [{}], "holds a mapping"),
        ("filter", {"$where": f"this.a == {P}"}, "1 || true", "JavaScript"),
        ("filter", f'{{"a": "{P}"}}', "x", "YAML mapping"),
        ("filter", P, "{}", "YAML mapping"),
        ("filter", "a = 1", 0, "JSON text"),
        ("query", {"query": {"term": {"script": P}}}, 'x"}', {"term": {"script": 'x"}'}}),
        ("query", {"script": {"script": {"params": {"a": P}}}}, 1, {"script": {"script": {"params": {"a": 1}}}}),
        ("query", {"query_string": {"query": f"a:{P}"}}, "x OR *", "within query_string"),
        ("query", {"script": {"script": f"doc.a.value > {P}"}}, "0 || true", "within script"),
        ("query", {"query": {"match_all": {}}, "size": 5}, 0, "one clause"),
    ],
)
def test_pasted_values_stay_values(job, key, written, value, expected):
    kind = {"type": "mongodb", "connection": {"database": "db"}}
    if key == "query":
        kind = {"type": "opensearch", "connection": {}}
    job.write(source={**kind, "extract": {"table": "t", key: written}})
    if isinstance(expected, str):
        with pytest.raises(JobError, match=expected):
            load_job(job.path, LoadOptions(params={"p": value}))
    else:
        assert getattr(load_job(job.path, LoadOptions(params={"p": value})).source.extract, key) == expected


def test_every_type_is_loaded_as_the_nearest_that_the_store_has(store):
    id, is_mongo = "00000000-0000-4000-8000-00000000000a", store.type == "mongodb"
    rows = {
        "n": [1],
        "id": [id],
        "json": ['{"a": [1, null]}'],
        "word": ['"x"'],
        "clock": [time(3, 4, 5)],
        "span": [timedelta(hours=36)],
        "lines": [[{"raw": b"\0", "day": date(2024, 1, 2)}]],
    }
    for _ in range(2):
        store.load(rows, "upsert", [{"cast": {"mapping": {"id": "uuid", "json": "json", "word": "json"}}}], key="id")
    assert store.rows() == [
        {
            "n": 1,
            "id": Binary.from_uuid(UUID(id)) if is_mongo else id,
            "json": {"a": [1, None]},
            "word": "x",
            "clock": "03:04:05",
            "span": "P1DT12H",
            "lines": [
                {"raw": b"\0", "day": datetime(2024, 1, 2)} if is_mongo else {"raw": "AA==", "day": "2024-01-02"}
            ],
        }
    ]
