"""What test_contract.py does not cover of Delta. deltalake's own reader and writer stand in for other engines."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from brewery import Fill, Pot, Pour, Skim
from brewery.connectors.delta import files
from brewery.connectors.delta.writer import DeltaWriter
from brewery.errors import DataError, JobError, OutsideError
from tests.connectors.objects.minio import once, s3
from tests.connectors.stores.delta import Delta

__all__ = ["s3"]

MODES = ("append", "replace", "upsert")
PLAIN = {
    "text": ["a/b=c %41+é", "..", None],
    "int": pl.Series([-1, 2, None], dtype=pl.Int32),
    "float": [0.1, -1e30, None],
    "bool": [True, False, None],
    "decimal": pl.Series([Decimal("1" * 28 + ".01"), Decimal("0.50"), None], dtype=pl.Decimal(30, 2)),
    "date": [date(1969, 12, 31), date(9999, 12, 31), None],
    "local": [datetime(1960, 1, 2, 3, 4, 5, 678901), datetime(2024, 1, 2), None],
    "instant": [datetime(1960, 1, 2, 3, 4, 5, 678901, UTC), datetime(2024, 1, 2, 0, 0, 0, 1, UTC), None],
}
NESTED = {
    "bytes": [b"\xff", b"", None],
    "nested": [[{"a": 1, "b": [datetime(2024, 1, 2, tzinfo=UTC)]}, None], [], None],
}


@pytest.fixture
def store(tmp_path):
    return Delta(tmp_path / "a b#%41é")


@pytest.fixture
def brew(cluster, job):
    def brew(source, destination, steps=()):
        if isinstance(source, pl.DataFrame):
            source.write_parquet(job.path / "in.parquet")
            source = {"type": "parquet", "extract": {"table": "in.parquet"}}
        return job.write(None, steps, source=source, destination=destination).run()

    return brew


@pytest.fixture
def read(brew, job):
    def read(source, steps=()):
        brew(source, {"type": "parquet", "load": {"table": "back.parquet", "mode": "replace"}}, steps)
        return pl.read_parquet(job.path / "back.parquet")

    return read


def to(store, mode, **keys):
    return store.destination(mode=mode, **({"key": "id"} if mode == "upsert" else {}), **keys)


def theirs(table, where="true", **options):
    query = QueryBuilder().register("t", DeltaTable(table, **options))
    return pl.DataFrame(query.execute(f"SELECT * FROM t WHERE {where} ORDER BY id").read_all())


def commit(store, *actions):
    version = DeltaTable(store.table).version() + 1
    Path(store.table, f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def metadata(store, fields, **properties):
    schema = {"type": "struct", "fields": [{"nullable": True, "metadata": {}, **field} for field in fields]}
    found = {"id": DeltaTable(store.table).metadata().id, "format": {"provider": "parquet", "options": {}}}
    found |= {"schemaString": json.dumps(schema), "partitionColumns": [], "configuration": properties}
    return {"metaData": found}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("partition_by", [[], list(PLAIN)[:4], list(PLAIN)[4:]], ids=["whole", "first", "last"])
def test_both_engines_read_what_either_wrote(store, brew, read, mode, partition_by):
    frame = pl.DataFrame({"id": [1, 2, 3], **PLAIN, **NESTED})
    brew(frame, to(store, mode, partition_by=partition_by))
    write_deltalake(store.table, frame.with_columns(pl.col("id") + 3), mode="append")
    brew(last := frame.with_columns(pl.col("id") + 6), to(store, mode))
    every = last if mode == "replace" else pl.concat([frame, frame.with_columns(pl.col("id") + 3), last])
    ours = read(store.source()).sort("id")
    assert (ours.schema, ours.rows()) == (every.schema, every.rows())
    assert theirs(store.table).select(every.columns).rows() == every.rows()
    assert DeltaTable(store.table).version() == 2


def test_statistics_hold_every_value(store, brew):
    frame = pl.DataFrame({"id": [1, 2, 3], **PLAIN})
    brew(frame, to(store, "append"))
    (action,) = DeltaTable(store.table).get_add_actions().to_struct_array().to_pylist()
    assert action["num_records"] == 3
    for name in set(PLAIN) - {"bool"}:
        assert action["min"][name] <= frame[name].min() <= frame[name].max() <= action["max"][name]
        assert action["null_count"][name] == 1


def test_many_rows_fill_several_files_in_order(store, job, read, monkeypatch):
    monkeypatch.setattr(files, "FILE_BYTES", 1)
    job.write("id\n" + "\n".join(map(str, range(300_000))), destination=to(store, "append")).run()
    assert len(DeltaTable(store.table).file_uris()) > 1
    assert read(store.source())["id"].cast(int).to_list() == list(range(300_000))


def test_older_files_lack_newer_columns(store, read):
    write_deltalake(store.table, pl.DataFrame({"id": [1, 2], "s": [{"a": 1}, None]}))
    newer = pl.DataFrame({"id": [3], "s": [{"a": 2, "b": "x"}], "new": ["y"]})
    write_deltalake(store.table, newer, mode="append", schema_mode="merge")
    assert read(store.source()).sort("id").rows() == [(1, {"a": 1, "b": None}, None), (2, None, None), *newer.rows()]
    assert read(store.source(), [{"select": {"columns": ["new"]}}])["new"].to_list() == [None, None, "y"]


def test_sparks_int96_instants(store, read):
    frame = pa.table({"at": pa.array([datetime(9999, 12, 31, tzinfo=UTC)], pa.timestamp("us", "UTC"))})
    write_deltalake(store.table, frame.slice(0, 0))
    pq.write_table(
        frame, file := Path(store.table, "a.parquet"), use_deprecated_int96_timestamps=True, store_schema=False
    )
    add = {"path": file.name, "size": file.stat().st_size, "partitionValues": {}, "modificationTime": 1}
    commit(store, {"add": add | {"dataChange": True}})
    assert read(store.source()).rows() == [(datetime(9999, 12, 31, tzinfo=UTC),)]


def test_a_filter_leaves_other_partitions_unopened(store):
    write_deltalake(store.table, pl.DataFrame({"id": [1, 2, 3], "year": [2030, 2031, None]}), partition_by="year")
    next(Path(store.table).glob("year=2030/*")).unlink()
    pot = Pot().add_source(Fill.delta(store.table)).add_ingredient(Skim.unless("year > 2030"))
    assert pot.add_ingredient(kept := Pour.frame()).brew().rows_read == 3
    assert kept.result.rows() == [(2, 2031)]


@pytest.mark.parametrize("mode", ["append", "upsert"])
@pytest.mark.parametrize(
    ("type", "text"),
    [
        (pa.int32(), "1.5"),
        (pa.int8(), "128"),
        (pa.float32(), "16777217"),
        (pa.decimal128(5, 2), "1.005"),
        (pa.date32(), "2024-01-02 03:04:05"),
        (pa.timestamp("us"), "2024-01-02 03:04:05+02:00"),
    ],
    ids=str,
)
def test_a_value_that_would_change_is_refused_with_its_line(store, job, type, text, mode):
    write_deltalake(store.table, pa.schema({"id": pa.int64(), "v": type}).empty_table())
    with pytest.raises(DataError) as caught:
        job.write(f"id,v\n1,\n2,{text}\n", destination=to(store, mode)).run()
    assert (caught.value.place.line, DeltaTable(store.table).version()) == (3, 0)


def test_missing_values_that_the_table_forbids(store, brew):
    inner = pa.struct([pa.field("a", pa.int64(), False)])
    write_deltalake(store.table, pa.schema([pa.field("id", pa.int64(), False), ("s", inner)]).empty_table())
    with pytest.raises(JobError, match="rows lack"):
        brew(pl.DataFrame({"s": [{"a": 1}]}), to(store, "append"))
    for columns in ({"id": [1, None]}, {"id": [1, 2], "s": [{"a": 1}, {"a": None}]}):
        with pytest.raises(DataError, match="missing"):
            brew(pl.DataFrame(columns), to(store, "append"))
    brew(pl.DataFrame({"id": [1, 2], "s": [{"a": 1}, None]}), to(store, "append"))
    assert theirs(store.table).rows() == [(1, {"a": 1}), (2, None)]


def test_empty_text_is_no_partition(store, brew):
    with pytest.raises(DataError, match="empty text"):
        brew(pl.DataFrame({"id": [1], "p": [""]}), to(store, "append", partition_by="p"))


def test_an_upsert_keeps_other_columns_and_takes_any_name(store, brew, read):
    names = ["Two Words", 'a"b', "back`tick", "a.b", "*"]
    old = pl.DataFrame({"id": [1, 2], "kept": ["k", "k"], **{name: ["old", "old"] for name in names}})
    brew(old, to(store, "upsert"))
    brew(pl.DataFrame({"id": [2, 3], **{name: ["new", "new"] for name in names}}), to(store, "upsert"))
    assert sorted(read(store.source()).rows()) == [
        (1, "k", *["old"] * 5),
        (2, "k", *["new"] * 5),
        (3, None, *["new"] * 5),
    ]


@pytest.mark.parametrize(
    ("feature", "properties", "noted", "allowed"),
    [
        ("deletionVectors", {}, {}, []),
        ("columnMapping", {"delta.columnMapping.mode": "name"}, {"delta.columnMapping.id": 1}, []),
        ("appendOnly", {"delta.appendOnly": "true"}, {}, ["read", "append"]),
        ("checkConstraints", {"delta.constraints.positive": "id > 0"}, {}, ["read"]),
        ("generatedColumns", {}, {"delta.generationExpression": "1"}, ["read"]),
        ("invariants", {}, {"delta.invariants": '{"expression": {"expression": "id > 0"}}'}, ["read"]),
        ("changeDataFeed", {"delta.enableChangeDataFeed": "true"}, {}, ["read", *MODES]),
    ],
)
def test_a_feature_is_honoured_or_refused_by_name(store, brew, read, feature, properties, noted, allowed):
    write_deltalake(store.table, frame := pl.DataFrame({"id": [1]}))
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "writerFeatures": [feature]}
    protocol["readerFeatures"] = [] if allowed else [feature]
    noted = noted | ({"delta.columnMapping.physicalName": "id"} if feature == "columnMapping" else {})
    commit(
        store,
        {"protocol": protocol},
        metadata(store, [{"name": "id", "type": "long", "metadata": noted}], **properties),
    )
    for action in ("read", *MODES):
        act = (lambda: read(store.source())) if action == "read" else lambda mode=action: brew(frame, to(store, mode))
        if action in allowed:
            act()
        else:
            with pytest.raises(JobError, match=feature):
                act()


@pytest.mark.parametrize(
    ("mode", "exists", "moment", "lands"),
    [
        ("append", True, "commit", True),
        ("append", False, "prepare", True),
        ("append", False, "commit", False),
        ("replace", True, "prepare", False),
        ("replace", False, "prepare", False),
        ("upsert", True, "prepare", True),
        ("upsert", True, "commit", False),
        ("upsert", False, "commit", False),
    ],
)
def test_two_writers_both_land_or_one_fails(store, brew, monkeypatch, mode, exists, moment, lands):
    if exists:
        write_deltalake(store.table, pl.DataFrame({"id": [0], "by": ["old"]}))
    step = getattr(DeltaWriter, moment)

    def after_the_other(writer):
        write_deltalake(store.table, pl.DataFrame({"id": [1], "by": ["other"]}), mode="append")
        step(writer)

    monkeypatch.setattr(DeltaWriter, moment, after_the_other)
    frame = pl.DataFrame({"id": [1], "by": ["us"]})
    if lands:
        brew(frame, to(store, mode))
    else:
        with pytest.raises(OutsideError, match="another writer"):
            brew(frame, to(store, mode))
    expected = ["other"] if not lands else ["us"] if mode == "upsert" else ["other", "us"]
    assert sorted(theirs(store.table, "id = 1")["by"]) == expected
    if mode != "upsert":
        assert len(list(Path(store.table).glob("*.parquet"))) == len(DeltaTable(store.table).file_uris())


@pytest.fixture
def bucket(s3, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    store = Delta(Path())
    store.table, store.connection = s3.url("table"), s3.connection
    return store


def test_every_mode_on_s3(bucket, brew, read):
    frame = pl.DataFrame({"id": [1, 2, 3], "text": PLAIN["text"]})
    for mode, rows in (("append", 3), ("append", 6), ("replace", 3), ("upsert", 3)):
        brew(frame, to(bucket, mode, partition_by="text"))
        found = read(bucket.source())
        assert (found.height, found.unique().sort("id").rows()) == (rows, frame.rows())


@pytest.mark.parametrize("mode", MODES)
def test_a_commit_whose_answer_is_lost_counts_once(bucket, s3, brew, read, mode):
    brew(pl.DataFrame({"id": [1]}), to(bucket, "append"))
    s3.rule = once(lambda request: request.method == "PUT" and "_delta_log" in request.target, lambda: "lose")
    try:
        brew(pl.DataFrame({"id": [2]}), to(bucket, mode))
    except OutsideError as error:
        assert "nothing was loaded" not in str(error)
    assert sorted(read(bucket.source())["id"]) == ([2] if mode == "replace" else [1, 2])


def nightly(job, destination):
    return job.write(source={"extract": {"table": "*.in.csv", "incremental": "files"}}, destination=destination)


@pytest.mark.parametrize("mode", ["append", "upsert"])
@pytest.mark.parametrize("place", ["store", "bucket"])
def test_each_file_is_loaded_once(request, job, read, place, mode):
    table = request.getfixturevalue(place)
    for day, text in enumerate(["id\n1\n", "id\n", "id\n2\n"]):
        (job.path / f"{day}.in.csv").write_text(text)
        nightly(job, to(table, mode)).run()
        assert "nothing new to load" in job.run().notes
    assert sorted(read(table.source())["id"]) == ["1", "2"]


@pytest.mark.parametrize("moment", ["prepare", "commit"])
def test_an_incremental_run_that_is_overtaken_loads_nothing(bucket, job, read, monkeypatch, moment):
    (job.path / "1.in.csv").write_text("id\n1\n")
    nightly(job, to(bucket, "append")).run()
    (job.path / "2.in.csv").write_text("id\n2\n")
    step = getattr(DeltaWriter, moment)

    def after_the_other(writer):
        assert job.command("run", "--workers", 1).returncode == 0
        step(writer)

    monkeypatch.setattr(DeltaWriter, moment, after_the_other)
    with pytest.raises(OutsideError, match="another"):
        job.run()
    assert sorted(read(bucket.source())["id"]) == ["1", "2"]


def test_a_failed_run_takes_its_objects_back(bucket, s3, brew, monkeypatch):
    def fail(writer):
        assert len(s3.names()) == 2
        raise OutsideError("no commit")

    monkeypatch.setattr(DeltaWriter, "prepare", fail)
    with pytest.raises(OutsideError, match="no commit"):
        brew(pl.DataFrame({"id": [1, 2], "p": ["a/b", "é"]}), to(bucket, "append", partition_by="p"))
    assert s3.names() == []


@pytest.mark.parametrize("keys", [{}, {"partition_by": "p"}])
@pytest.mark.parametrize("exists", [False, True])
def test_a_failed_run_takes_back_only_the_folders_that_it_made(store, brew, monkeypatch, keys, exists):
    def fail(writer):
        assert list(Path(store.table).rglob("*.parquet"))
        raise OutsideError("no commit")

    if exists:
        Path(store.table).mkdir(parents=True)
    monkeypatch.setattr(DeltaWriter, "prepare", fail)
    with pytest.raises(OutsideError, match="no commit"):
        brew(pl.DataFrame({"id": [1, 2], "p": ["a", "b"]}), to(store, "append", **keys))
    assert Path(store.table).exists() == exists


def test_copy_and_describe_know_a_table(job):
    (job.path / "in.csv").write_text("id,year\n1,2030\n2,2031\n")
    assert job.command("copy", "in.csv", "new.delta", "--partition-by", "year").returncode == 0
    (job.path / "new.delta").rename(job.path / "orders")
    assert "upsert with --key" in job.command("copy", "in.csv", "orders", "--partition-by", "year").stderr
    described = json.loads(job.command("describe", "orders", "--json").stdout)
    assert (described["rows"], [column["type"] for column in described["columns"]]) == (2, ["int", "int"])


def test_the_jobs_connection_comes_before_the_variables(bucket, s3, brew, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.connection["endpoint"])
    bucket.connection = s3.direct
    for _ in range(2):
        brew(pl.DataFrame({"id": [1]}), to(bucket, "append"))
    assert (s3.requests, len(s3.names())) == ([], 4)


def test_a_narrow_float_names_a_partition_by_its_shortest_text(store, brew, read):
    rows = pl.DataFrame({"id": [1, 2], "price": pl.Series([19.99, 0.1], dtype=pl.Float32)})
    brew(rows, to(store, "append", partition_by="price"))
    steps = [{"filter": {"expr": "price == 19.99"}}, {"cast": {"mapping": {"price": "str"}}}]
    assert read(store.source(), steps).rows() == [(1, "19.99")]
