import random
import subprocess
import sys
from contextlib import closing
from datetime import date, time, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from brewery.connectors.parquet import encoder, encodings
from brewery.connectors.parquet.coded import HeldRows
from brewery.connectors.parquet.new_schema import field_for
from brewery.connectors.parquet.scratch import ScratchFile
from brewery.coordinator.cluster.cluster import Cluster
from brewery.ops.batch import Batch
from brewery.schema import INT, STR, Column
from tests.connectors.formats.parquet_tables import RICH, rows_in

CSV = "id,name\n" + "".join(f"{n},name {n % 9}\n" for n in range(2000))
NEW = [{"id": n, "name": f"name {n % 9}"} for n in range(2000)]
CAST = "- cast: {mapping: {id: int}}"


@pytest.mark.parametrize(("keeps", "chunk_bytes"), [("n >= 0", 1 << 20), ("n % 2 == 0 or n > 350000", 300_000)])
def test_row_groups_are_large_and_alike_at_any_number_of_brewers(convert, keeps, chunk_bytes):
    job = convert("in.parquet", None, [{"filter": {"expr": keeps}}], to="out.parquet")
    pq.write_table(pa.table({"n": range(500_000)}), job.path / "in.parquet", row_group_size=10_000)
    job.run(chunk_bytes=chunk_bytes)
    first, metadata = job.output.read_bytes(), pq.read_metadata(job.output)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    assert len(groups) > 1 and all(100_000 <= group.num_rows < 250_000 for group in groups)
    assert groups[-1].column(0).statistics.max == 499_999 and groups[0].column(0).compression == "SNAPPY"
    expected = duckdb.connect().sql(f"FROM range(500000) t(n) WHERE {keeps}").pl()
    assert pl.read_parquet(job.output).equals(expected)
    with closing(Cluster(1)) as one:
        job.run(executor=one, chunk_bytes=chunk_bytes)
    assert job.output.read_bytes() == first


def test_a_task_releases_full_groups_and_keeps_the_rest(monkeypatch):
    monkeypatch.setattr(encoder, "GROUP_ROWS", 100)
    fields = [field_for("n", Column(INT))]
    own, held, sizes = encoder.ParquetEncoder("out", "snappy", fields, [[b"n"]]), [], []
    for rows in (60, 60, 300, 10):
        held.append(HeldRows(pl.DataFrame({"0": range(rows)})))
        sizes.append([count for _, count in own.release(held, is_last=rows == 10)])
    assert sizes == [[], [], [100, 100, 100], [130]]


@pytest.mark.parametrize("compression", ["zstd", "gzip", "lz4", "brotli", "uncompressed"])
def test_compression(convert, compression):
    job = convert("in.csv", CSV, CAST, to="out.parquet", options={"compression": compression})
    job.run(chunk_bytes=9000)
    assert pq.read_metadata(job.output).row_group(0).column(0).compression.lower().startswith(compression)
    assert rows_in(job.output) == NEW


def test_no_rows_still_have_columns(convert):
    job = convert("in.csv", "id,name\n", CAST, to="out.parquet")
    job.run()
    assert rows_in(job.output) == []
    assert pl.read_parquet_schema(job.output) == {"id": pl.Int64, "name": pl.String}
    assert convert("out.parquet").text() == "id,name\n"


def test_the_coordinator_writes_without_polars(convert):
    job = convert("in.csv", CSV, CAST, to="out.parquet")
    code = (
        "import sys; from brewery.coordinator.cluster.cluster import Cluster; "
        "from brewery.coordinator.run.job import run_job; "
        "from brewery.manifest import load_job; from pathlib import Path; cluster = Cluster(1); "
        "run_job(load_job(Path(sys.argv[1])), cluster); cluster.close(); sys.exit('polars' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, job.path], check=True, timeout=120)


OLD = pa.table({"name": ["old"], "id": [-1]})
REQUIRED = pa.schema([("name", pa.string()), pa.field("id", pa.int64(), nullable=False)])


@pytest.mark.parametrize(
    ("write_old", "is_copied"),
    [
        (lambda path: pl.from_arrow(OLD).write_parquet(path), True),
        (lambda path: pq.write_table(OLD, path, write_page_index=True, compression="zstd"), True),
        (lambda path: duckdb.connect().from_arrow(OLD).select("name, id::INT AS id").write_parquet(str(path)), True),
        (lambda path: pq.write_table(OLD.cast(REQUIRED), path), False),
    ],
)
def test_appending(convert, write_old, is_copied):
    job = convert("in.csv", CSV, CAST, to="out.parquet", mode="append")
    write_old(job.output)
    dtypes = pl.read_parquet_schema(job.output)
    assert bool(job.run(chunk_bytes=9000).notes) != is_copied
    assert not job.run().notes
    assert rows_in(job.output) == OLD.to_pylist() + NEW * 2
    assert pl.read_parquet_schema(job.output) == dtypes


@pytest.mark.parametrize("name", RICH.column_names)
def test_appending_each_type_to_a_file_from_elsewhere(convert, name):
    job = convert("in.parquet", to="out.parquet", mode="append")
    for path in (job.path / "in.parquet", job.output):
        pq.write_table(RICH.select([name]), path)
    job.run()
    assert pq.read_table(job.output)[name].to_pylist() == RICH[name].to_pylist() * 2


@pytest.mark.parametrize(
    ("old", "message"),
    [
        ({"id": [1], "other": ["x"]}, "the file also has 'other' and lacks 'name'"),
        ({"id": ["1"], "name": ["x"]}, "it is int in the rows, but str in the file"),
        ({"id": pa.array([1], pa.int8()), "name": ["x"]}, "INT8, which cannot hold '128'"),
    ],
)
def test_a_refused_append_changes_nothing(convert, old, message):
    job = convert("in.csv", CSV, CAST, to="out.parquet", mode="append")
    pq.write_table(pa.table(old), job.output)
    before = job.output.read_bytes()
    assert message in job.error(chunk_bytes=500)
    assert job.output.read_bytes() == before


def test_a_gzip_name_is_refused(convert):
    assert "connection.compression" in convert("in.csv", CSV, to="out.parquet.gz").error()


NESTED = [
    pa.array([[-0.0, float("inf"), 5e-324, 0.1 + 0.2, None], None, []]),
    pa.array([[0.1], None, []], pa.list_(pa.float32())),
    pa.array([[b"\xff\0", b"", None], None, []]),
    pa.array([b"\xff", None, b""]),
    pa.array([{"day": date(1, 1, 1), "clock": time(1, 2, 3, 4), "span": timedelta(1)}, None, {}]),
    pa.array([[1], None, []], pa.list_(pa.timestamp("ns", "Asia/Tokyo"))),
    pa.array([[Decimal("1.10")], None, []]),
    pa.array([[2**64 - 1], None, []], pa.list_(pa.uint64())),
    pa.array([[1, 2], [None, 3], [4, 5]], pa.list_(pa.int8(), 2)),
    pa.array([{"^a$": '\0\n"é'}, None, {"^a$": ""}]),
    pa.array([[(1, date(2031, 1, 2))], None, []], pa.map_(pa.int32(), pa.date32())),
    pa.array([[[{"a": [True]}, None], None], None, [[]]]),
    pa.ListArray.from_arrays([0, 1, 1, 1], pa.array([bytes(range(240, 256))], pa.uuid())),
]


def test_nested_values_pass_through_a_sort_unchanged(convert):
    job = convert("in.parquet", steps=[{"sort": {"by": ["id"]}}], to="out.parquet")
    columns = {f"c{index}": values for index, values in enumerate(NESTED)}
    pq.write_table(pa.table({"id": [3, 2, 1], **columns}), job.path / "in.parquet")
    job.run()
    written, expected = pl.read_parquet(job.output), pl.read_parquet(job.path / "in.parquet").reverse()
    assert {each.name: repr(each.to_list()) for each in written} == {
        each.name: repr(each.to_list()) for each in expected
    }


@pytest.mark.parametrize("compression", ["snappy", "zstd"])
def test_encodings_suit_the_values_and_keep_their_bounds(convert, compression):
    rng, rows = random.Random(5), 2 * encodings.MIN_ROWS

    def drawn(values):
        return [rng.choice([*values, None]) for _ in range(rows)]

    table = pa.table(
        {
            "key": [None if n % 9 == 0 else n * 2**40 for n in range(rows)],
            "signed": [rng.randint(-(2**63), 2**63 - 1) for _ in range(rows)],
            "rate": drawn([-0.0, 0.0, 0.25, float("inf")]),
            "loss": drawn([-1.5, -0.0]),
            "mode": drawn(["", "é", "by air, and then by road", "^a$"]),
            "blank": drawn([""] * 3),
            "name": [f"name {n}" for n in range(rows)],
        }
    )
    job = convert("in.parquet", to="out.parquet", options={"compression": compression})
    pq.write_table(table, job.path / "in.parquet")
    job.run()

    assert repr(pq.read_table(job.output).to_pydict()) == repr(table.to_pydict())
    assert repr(pl.read_parquet(job.output).rows()) == repr(duckdb.read_parquet(str(job.output)).fetchall())
    ours, theirs = (pq.read_metadata(path).row_group(0) for path in (job.output, job.path / "in.parquet"))
    chunks = {name: ours.column(place) for place, name in enumerate(table.column_names)}
    with_dictionary = [name for name, chunk in chunks.items() if "RLE_DICTIONARY" in chunk.encodings]
    assert with_dictionary == ["rate", "loss", "mode", "blank"]
    for place, chunk in enumerate(chunks.values()):
        found, wanted = chunk.statistics, theirs.column(place).statistics
        assert repr((found.min, found.max, found.null_count)) == repr((wanted.min, wanted.max, wanted.null_count))


def test_text_is_held_as_codes_only_while_it_has_few_values(monkeypatch):
    monkeypatch.setattr(encoder, "GROUP_ROWS", 25_000)
    makers = {
        "steady": lambda n: ["", None, "é", "stout"][n % 4],
        "drifting": lambda n: f"day {n // 50:05}",
        "swelling": lambda n: f"name {n if 30_000 < n < 45_000 else 0}",
        "long": lambda n: "x" * (200 if n > 70_000 else 2),
        "late": lambda n: "here" if n > 60_000 else None,
    }
    table = pl.DataFrame({name: list(map(make, range(95_000))) for name, make in makers.items()})
    fields = [field_for(name, Column(STR)) for name in makers]
    own, held, groups = encoder.ParquetEncoder("out", "snappy", fields, [[name.encode()] for name in makers]), [], []
    for start in range(0, len(table), 10_000):
        held.append(own.encode(Batch.of(table.slice(start, 10_000).to_dict())))
        assert start or len(held[0].texts) == len(makers)
        groups += own.take_groups(held, is_last=start == 90_000)

    with closing(ScratchFile(fields)) as scratch:
        for group in groups:
            scratch.add(group)
        file = pq.ParquetFile(path := scratch.finish())
        assert rows_in(path) == table.to_dicts() and file.num_row_groups == 4
        for number in range(4):
            for place, values in enumerate(pl.DataFrame(file.read_row_group(number))):
                found = file.metadata.row_group(number).column(place).statistics
                bounds = (found.min, found.max) if found.has_min_max else (None, None)
                assert found.null_count == values.null_count()
                assert bounds == (values.min(), values.max()) or values.name == "long"


def test_a_long_task_forgets_the_texts_of_its_earlier_row_groups(monkeypatch):
    monkeypatch.setattr(encoder, "GROUP_ROWS", 10_000)
    fields, texts = [field_for("t", Column(STR))], [f"text {n // 5}" for n in range(400_000)]
    own, held = encoder.ParquetEncoder("out", "snappy", fields, [[b"t"]]), []
    with closing(ScratchFile(fields)) as scratch:
        for start in range(0, len(texts), 10_000):
            held.append(own.encode(Batch.of({"t": pl.Series(texts[start : start + 10_000])})))
            for group in own.take_groups(held, is_last=start == 390_000):
                scratch.add(group)
            assert len(held[0].texts["0"]) <= 10_000
        assert pl.read_parquet(scratch.finish())["t"].to_list() == texts
