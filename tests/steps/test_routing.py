"""The shortcuts by which rows find their partitions and their repeats, against the plain ways."""

from hashlib import sha256
from random import Random

import polars as pl
import pytest

from brewery.coordinator.run.shuffles import Shuffles
from brewery.ops.batch import Batch
from brewery.ops.group.distinct import DIGEST, LONG_BYTES, DropRepeats
from brewery.ops.shuffle.blocks import Block, Format
from brewery.ops.shuffle.sort import TURN, ByRange, Order
from brewery.ops.work import Work
from brewery.schema import FLOAT, INT, STR, Column


@pytest.mark.parametrize("type", [INT, STR])
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_tied_splitters_share_their_rows_in_input_order(seed, descending, type):
    def rank(value):
        return (1, 0) if value is None else (0, -value if descending else value)

    def batch(values):
        return Batch.of({"k": pl.Series(values, dtype=pl.Int64).cast(type.dtype)})

    splitters = sorted([3, 3, *Random(seed).choices([1, 3, 5, None], k=5)], key=rank)
    form = Format.of({"k": Column(type), TURN: Column(FLOAT)})
    block = form.encode(batch(splitters).with_values(TURN, pl.Series(range(1, 8)) / 8, FLOAT))[0]
    router = ByRange(Order(["k"], [descending]), Block(form, [bytes(block)]), True)
    values = [*range(7), None]
    routes = [router.route(batch(values), 8, Work(fraction=share / 50)).to_list() for share in range(50)]
    for value, groups in zip(values, zip(*routes, strict=True), strict=True):
        below = sum(rank(splitter) < rank(value) for splitter in splitters)
        assert list(groups) == sorted(groups)
        assert set(groups) == set(range(below, below + splitters.count(value) + 1))


@pytest.mark.parametrize(
    ("splitters", "routes"),
    [
        ([(1, 1, 1), (2, 0, 0)], [0, 0, 0, 0, 1, 2]),
        ([(1, 1, 1), (None, 0, 0)], [0, 0, 0, 0, 1, 1]),
        ([(1, 1, 1), (1, 2, 0)], [0, 0, 0, 1, 2, 2]),
        ([(1, 1, 0), (1, 1, 1)], [0, 1, 2, 2, 2, 2]),
    ],
)
def test_rows_are_routed_by_the_keys_that_tell_the_splitters_apart(splitters, routes):
    def batch(rows):
        return Batch.of(pl.DataFrame(rows, dict.fromkeys("abc", pl.Int64), orient="row").to_dict())

    form = Format.of(dict.fromkeys("abc", Column(INT)))
    router = ByRange(Order.ascending("abc"), Block(form, [bytes(form.encode(batch(splitters))[0])]), False)
    rows = [(1, 1, 0), (1, 1, 1), (1, 1, 2), (1, 2, 5), (2, 9, 9), (None, 0, 0)]
    assert router.route(batch(rows), 3, Work()).to_list() == routes


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("make", "shuffle_count"),
    [
        pytest.param(lambda n: (n // 10_000, "x" * 40), 1, id="few keys in order"),
        pytest.param(lambda n: (n * 7919 % 100_000, "x" * (4000 if n * 7919 % 100_000 < 1000 else 1)), 2, id="long"),
        pytest.param(lambda n: (n % 101, "x" * (4000 if n % 101 == 7 else 1)), 2, id="long with one key"),
    ],
)
def test_a_sort_has_partitions_of_like_sizes(job, monkeypatch, kind, make, shuffle_count):
    rows = pl.DataFrame([(n, *make(n)) for n in range(100_000)], ["n", "k", "text"], orient="row")
    cast = "- cast: {mapping: {k: int}}\n" if kind == "csv" else ""
    job.write(None, cast + "- sort: {by: k}", source={"type": kind, "extract": {"table": "in"}})
    rows.write_csv(job.path / "in") if kind == "csv" else rows.write_parquet(job.path / "in", row_group_size=1000)
    sizes, gathered = [], Shuffles.gathered
    monkeypatch.setattr(Shuffles, "gathered", lambda self, store: sizes.append(store.sizes()) or gathered(self, store))
    assert job.result(chunk_bytes=50_000, memory_bytes=4 << 20) == rows.sort("k", maintain_order=True).write_csv()
    assert len(sizes) == shuffle_count and max(sizes[-1]) < sum(sizes[-1]) / 25


def test_rows_that_only_share_a_digest_are_no_repeats():
    rows = Batch.of({"a": pl.Series([1, 2, 3, 1]), "b": pl.Series([1, 1, 1, 1]), DIGEST: pl.Series([7, 7, 8, 7])})
    assert DropRepeats(["a", "b"]).apply(rows, Work())["a"].to_list() == [1, 2, 3]


@pytest.mark.parametrize("chunk_bytes", [None, 3000])
@pytest.mark.parametrize("width", [1, 9])
def test_long_texts_repeat_only_if_they_are_equal_to_the_end(job, width, chunk_bytes):
    start = "é" * LONG_BYTES
    cut = start + sha256(f"{start}a".encode()).hexdigest()
    texts = [f"{start}a", f"{start}b", start, cut, "x" * LONG_BYTES, "x" * (LONG_BYTES + 1), "short"]
    header, *rows = (",".join(cells) + "\n" for cells in ["abcdefghi"[:width], *([text] * width for text in texts)])
    job.write(header + "".join(rows + rows[::-1]), [{"deduplicate": {}}])
    assert job.result(chunk_bytes=chunk_bytes) == header + "".join(rows)


@pytest.mark.parametrize("chunk_bytes", [None, 20])
def test_equal_rows_share_a_digest_however_they_are_written(job, chunk_bytes):
    rows = ["a,b,c,d,e,f,g,h", 'x,,"y,",1,1,1,1,0.0', '"x","","y,",1,"1",1,1,-0.0', 'x,"y,",,1,1,1,1,0']
    job.write("\n".join(rows), [{"cast": {"mapping": {"h": "float"}}}, {"deduplicate": {}}])
    assert job.result(chunk_bytes=chunk_bytes).splitlines() == [*rows[:2], rows[3] + ".0"]
