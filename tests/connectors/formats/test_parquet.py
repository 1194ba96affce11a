import operator
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from brewery.connectors.parquet import file as parquet_file
from brewery.connectors.parquet import footer, pages, thrift
from brewery.connectors.parquet import pieces as parquet_pieces
from brewery.connectors.parquet.footer import read_footer
from brewery.errors import DataError
from brewery.expr.functions.logic import Comparison
from brewery.ops.rows.columns import Projection, columns_used_by
from brewery.ops.work import Work
from brewery.piece import Extent, File, ScanResult, size_of
from brewery.storage.local.store import LOCAL
from tests.connectors.formats.parquet_tables import FLAT, RICH, ROWS, rows_in


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"row_group_size": 70, "compression": "zstd", "write_page_index": True},
        {"data_page_size": 200, "write_batch_size": 37},
        {"data_page_size": 200, "write_batch_size": 37, "data_page_version": "2.0", "use_dictionary": False},
        {"row_group_size": 2900, "data_page_size": 300, "write_batch_size": 50, "dictionary_pagesize_limit": 500},
    ],
)
@pytest.mark.parametrize("slice_bytes", [5000, 1 << 20])
def test_any_layout_gives_the_same_rows(convert, monkeypatch, layout, slice_bytes):
    monkeypatch.setattr(parquet_file, "SLICE_BYTES", slice_bytes)
    job = convert("in.parquet", to="out.parquet")
    pq.write_table(FLAT, job.path / "in.parquet", **{"data_page_version": "1.0"} | layout)
    job.run(chunk_bytes=10_000)
    assert rows_in(job.output) == FLAT.to_pylist()


def nested_table():
    """Its leaves differ in size, so their pages start at different rows."""
    rng = random.Random(16)

    def maybe(value):
        return None if rng.random() < 0.1 else value

    def some(make):
        return maybe([maybe(make()) for _ in range(rng.choice([0, 1, 2, 9]))])

    def item():
        return {"n": maybe(rng.randrange(10**9)), "word": maybe("x" * rng.randrange(40)), "flags": some(lambda: True)}

    required = pa.struct([pa.field("n", pa.int32(), False), pa.field("word", pa.string(), False)])
    makers = {
        "list": (lambda: some(rng.random), None),
        "lists": (lambda: some(lambda: some(lambda: some(lambda: rng.randrange(5)))), None),
        "struct": (lambda: maybe(item()), None),
        "structs": (lambda: some(item), None),
        "map": (lambda: maybe([(str(n), item()["word"]) for n in range(3)]), pa.map_(pa.string(), pa.string())),
        "array": (lambda: [rng.random(), rng.random()], pa.list_(pa.float64(), 2)),
        "required": (lambda: {"n": rng.randrange(10**9), "word": str(rng.random())}, required),
    }
    table = pa.table({name: pa.array([make() for _ in range(600)], type) for name, (make, type) in makers.items()})
    return table.cast(table.schema.set(6, pa.field("required", required, False)))


@pytest.mark.parametrize(
    "layout",
    [
        {"use_dictionary": False},
        {"dictionary_pagesize_limit": 500, "compression": "zstd"},
        {"compression": "gzip"},
        {"compression": "lz4"},
        {"compression": "brotli"},
        {"compression": "none", "row_group_size": 350},
        {"data_page_size": 1 << 20},
    ],
)
@pytest.mark.parametrize("version", ["1.0", "2.0", "as Polars writes"])
def test_a_row_group_with_nested_columns_is_read_in_slices(tmp_path, monkeypatch, layout, version):
    monkeypatch.setattr(parquet_file, "SLICE_BYTES", 20_000)
    path, options = tmp_path / "in", {"data_page_size": 300, "write_batch_size": 7} | layout
    if version == "as Polars writes":
        pl.DataFrame(nested_table()).write_parquet(path, data_page_size=options["data_page_size"])
    else:
        pq.write_table(nested_table(), path, data_page_version=version, **options)
    pieces = pieces_of(path)
    frames = [batch.to_polars() for piece in pieces for batch in piece.batches(Work())]
    assert pl.concat(frames).to_dicts() == pl.read_parquet(path).to_dicts()
    assert len(pieces) > 5
    if "data_page_size" not in layout:
        assert max(sum(map(size_of, piece.parts)) for piece in pieces) < path.stat().st_size / 2


def pieces_of(path, comparisons=()):
    size = path.stat().st_size
    file = parquet_file.ParquetFile("in", Extent(File(LOCAL, str(path), size, None), 0, size))
    types = {field.name: field.type for field in file.fields}
    return list(parquet_file.ColumnScan(file, types, comparisons).pieces(1))


def test_a_slice_holds_only_its_own_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_file, "SLICE_BYTES", 5000)
    pq.write_table(FLAT, path := tmp_path / "in", data_page_size=200, write_batch_size=37, use_dictionary=False)
    sizes = [sum(map(size_of, piece.parts)) for piece in pieces_of(path)]
    assert len(sizes) > 10 and max(sizes) < path.stat().st_size / 10


@pytest.mark.parametrize("page_bytes", [1, 300])
@pytest.mark.parametrize("is_required", [False, True])
def test_slices_are_filtered_whether_or_not_their_pages_start_together(tmp_path, monkeypatch, page_bytes, is_required):
    monkeypatch.setattr(parquet_file, "SLICE_BYTES", 9000)
    table = FLAT.append_column(pa.field("v", pa.int64(), not is_required), [[n % 100 for n in range(ROWS)]])
    pq.write_table(table, path := tmp_path / "in", data_page_size=page_bytes, write_batch_size=70)
    pieces, work, rows = pieces_of(path, [Comparison("v", ">=", 90)]), Work(), []
    for piece in pieces:
        work.scan = ScanResult()
        for batch in piece.batches(work):
            assert (batch.origins.values() + piece.segments[0].first_line - 1 == batch["id"]).all()
            rows += batch.to_polars().to_dicts()
    assert [row for row in rows if row["v"] >= 90] == [row for row in table.to_pylist() if row["v"] >= 90]
    assert len(pieces) > 5 and work.counts["filtered"] == ROWS - len(rows)
    assert (len(rows) == ROWS // 10) == (page_bytes == 1)
    assert is_required or all(len(piece.column_groups) == 1 for piece in pieces)


def test_a_pass_over_the_keys_decodes_no_other_column(tmp_path, monkeypatch):
    pq.write_table(FLAT, path := tmp_path / "in")
    decoded, decode = [], parquet_pieces.decode
    monkeypatch.setattr(parquet_pieces, "decode", lambda *given: decoded.append(decode(*given)) or decoded[-1])
    work = Work()
    work.used_columns = columns_used_by([Projection({"key": "flag", "n": "id"}), Projection({"key": "key"})])
    (batch,) = pieces_of(path)[0].batches(work)
    assert batch["flag"].to_list() == FLAT["flag"].to_pylist() and list(map(len, decoded)) == [1]
    assert batch.to_polars().to_dicts() == FLAT.to_pylist() and list(map(len, decoded)) == [1, 3]


@pytest.mark.parametrize("steps", ["", "- filter: {expr: id != 7}\n"])
def test_a_sort_of_many_row_groups(convert, steps):
    job = convert("in.parquet", None, f"{steps}- sort: {{by: ['*', flag], ascending: [true, false]}}", to="out.parquet")
    pq.write_table(FLAT, job.path / "in.parquet", row_group_size=300)
    job.run(chunk_bytes=5000)
    rows = pl.DataFrame(FLAT).rename({"*": "word", "^f$": "f"}).filter(pl.col("id") != (7 if steps else -1))
    wanted = rows.sort("word", "flag", descending=[False, True], nulls_last=True, maintain_order=True)["id"]
    assert [row["id"] for row in rows_in(job.output)] == wanted.to_list()


def test_types_pass_through(convert, monkeypatch):
    monkeypatch.setattr(parquet_file, "SLICE_BYTES", 1)
    job = convert("in.parquet", to="out.parquet")
    pq.write_table(RICH, job.path / "in.parquet")
    job.run()
    assert pq.read_table(job.output).to_pylist() == RICH.to_pylist()


def test_values_are_converted_after_a_filter(convert):
    job = convert("in.parquet", None, "[filter: {expr: n > 0}, filter: {expr: x != 7.5}]")
    floats = pa.array([1.5, float("nan"), 19.99, 7.5], pa.float32())
    pq.write_table(pa.table({"n": range(4), "x": [0, 1, 2.5, 7.5], "f": floats}), job.path / "in.parquet")
    assert job.text() == "n,x,f\n1,1.0,\n2,2.5,19.99\n"


def test_unused_columns_are_not_read(convert):
    job = convert("in.parquet", None, "- select: {columns: [a]}")
    path = job.path / "in.parquet"
    pq.write_table(pa.table({"a": range(30_000), "b": range(30_000)}), path)
    at = pq.read_metadata(path).row_group(0).column(1).data_page_offset
    path.write_bytes(path.read_bytes()[:at] + b"\xff" * 20 + path.read_bytes()[at + 20 :])
    assert job.run().rows_written == 30_000
    assert "in.parquet, column 'b'" in convert("in.parquet").error()


def test_dates_kept_as_text_settle_from_the_first_rows(convert):
    job = convert("in.parquet", None, "- cast: {mapping: {d: date}}")
    pq.write_table(pa.table({"d": ["01/02/2031", "13/02/2031"]}), job.path / "in.parquet", row_group_size=1)
    assert job.text() == "d\n2031-02-01\n2031-02-13\n"


def test_a_bad_value_is_placed_by_its_row(convert):
    job = convert("in.parquet", None, "- cast: {mapping: {a: int}}")
    pq.write_table(pa.table({"a": ["1"] * 24 + ["x"]}), job.path / "in.parquet", row_group_size=10)
    assert "in.parquet, row 25, column 'a'" in job.error(chunk_bytes=1)


@pytest.mark.parametrize(
    ("second", "outcome"),
    [
        ({"b": ["y"], "a": pa.array([2], pa.int8())}, "a,b\n1,x\n2,y\n"),
        ({"a": [None], "b": ["y"]}, "a,b\n1,x\n,y\n"),
        ({"a": ["2"], "b": ["y"]}, "2.parquet, column 'a': it is str here, but int in 1.parquet"),
        ({"a": [2], "c": ["y"]}, "also has 'c' and lacks 'b'"),
    ],
)
def test_globs(convert, second, outcome):
    job = convert("*.parquet")
    pq.write_table(pa.table({"a": [1], "b": ["x"]}), job.path / "1.parquet")
    pq.write_table(pa.table(second), job.path / "2.parquet")
    assert outcome in (job.text() if outcome.endswith("\n") else job.error())


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "not a Parquet file"), (b"a,b\n1,2\n", "not a Parquet file"), (b"PAR1\0\0", "cut short"), (b"PARE", "encr")],
)
def test_what_is_not_parquet(convert, data, message):
    assert message in convert("in.parquet", data).error()


def test_a_damaged_footer_is_never_a_crash(tmp_path):
    pq.write_table(FLAT.slice(0, 5), path := tmp_path / "in", store_schema=False)
    sound, rng, refused = path.read_bytes(), random.Random(0), 0
    start = read_footer(memoryview(sound)).start
    assert thrift.encode(thrift.decode(sound, start)[0]) == sound[start:-8]
    for _ in range(300):
        data = bytearray(sound)
        data[rng.randrange(start, len(data))] = rng.randrange(256)
        path.write_bytes(data)
        try:
            [batch.to_polars() for piece in pieces_of(path) for batch in piece.batches(Work())]
        except DataError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("writer", ["pyarrow", "duckdb", "polars"])
def test_a_footer_is_the_same_whether_it_is_matched_or_decoded(tmp_path, monkeypatch, writer):
    path, table = tmp_path / "in", RICH.append_column("long", pa.array(["x" * 70, "y"]))
    {
        "pyarrow": lambda: pq.write_table(table, path, write_page_index=True),
        "duckdb": lambda: duckdb.connect().from_arrow(table).write_parquet(str(path)),
        "polars": lambda: pl.DataFrame(table).write_parquet(path),
    }[writer]()
    monkeypatch.setattr(footer, "_LARGE_BYTES", 0)
    matched, decoded = (read_footer(memoryview(path.read_bytes()), is_lazy=lazy).groups[0] for lazy in (True, False))
    assert sum(not isinstance(found, dict) for found in matched.found_chunks) >= 10
    for leaf in range(len(decoded.found_chunks)):
        ours, theirs = matched.chunk(leaf), decoded.chunk(leaf)
        assert (ours[:-1], ours.detail(12), ours.detail(16)) == (theirs[:-1], theirs.detail(12), theirs.detail(16))


@pytest.mark.parametrize(
    ("type", "make"),
    [
        (pa.int16(), lambda n: n - 50),
        (pa.uint32(), lambda n: 2**31 - 50 + n),
        (pa.uint64(), lambda n: Decimal(2**63 - 50 + n)),
        (pa.float32(), lambda n: float(f"{n - 50}.99") if n >= 50 else float(f"-{50 - n}.99")),
        (pa.float64(), lambda n: n / 10),
        (pa.decimal128(9, 2), lambda n: Decimal(n - 50) / 100),
        (pa.decimal128(38, 2), lambda n: Decimal(n - 50) * 10**20),
        (pa.date32(), lambda n: date(1969, 12, 1) + timedelta(n)),
        (pa.timestamp("ms"), lambda n: datetime(2031, 1, 1) + timedelta(milliseconds=n)),
        (pa.string(), lambda n: f"é{n:03}"),
    ],
)
def test_rows_are_left_out_only_if_a_comparison_is_false(tmp_path, type, make):
    values = [None if n % 10 == 4 else make(n) for n in range(100)]
    table = pa.table({"v": pa.array(values).cast(type), **dict.fromkeys("nabc", range(100))})
    pq.write_table(table, path := tmp_path / "in", row_group_size=25)
    signs = {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">": operator.gt, ">=": operator.ge}
    for sign, at in [("<", 28), ("<=", 25), ("==", 49), ("==", 60), (">", 71), (">=", 74)]:
        work, found = Work(), []
        for piece in pieces_of(path, [Comparison("v", sign, make(at))]):
            work.scan = ScanResult()
            for batch in piece.batches(work):
                assert (batch.origins.values() == batch["n"] % 25).all()
                found += batch["n"].to_list()
        wanted = {n for n, value in enumerate(values) if value is not None and signs[sign](value, make(at))}
        assert wanted <= set(found) and (work.counts["read"], work.counts["filtered"]) == (100, 100 - len(found))
        assert len(found) <= len(wanted) + 4 or (type == pa.string() and sign != "==")


def test_small_pages_are_not_each_read_by_themselves(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_file, "SLICE_BYTES", 100_000)
    table = pa.table({"n": range(50_000)})
    pq.write_table(table, path := tmp_path / "in", data_page_size=1, write_batch_size=100, use_dictionary=False)
    reads, read = [], pages.read_as_file
    monkeypatch.setattr(pages, "read_as_file", lambda parts: reads.append(parts) or read(parts))
    assert len(pieces_of(path)) > 2 and len(reads) == 2
