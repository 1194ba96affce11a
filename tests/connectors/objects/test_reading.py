"""Reading objects from a real MinIO."""

import gzip
import io
import itertools
import random
import socket
import threading
import zipfile

import polars as pl
import pytest

from brewery.connectors.base import Folders
from brewery.connectors.files.paths import find_inputs
from brewery.connectors.files.source import FileConnection
from brewery.errors import BreweryError, DataError, OutsideError
from brewery.piece import Extent, read
from tests.cluster.hosts import ROW_WISE, SHUFFLING, rows
from tests.connectors.objects.minio import once

NOISE = random.Random(0).randbytes(6_200_000)
FRAME = pl.DataFrame({"n": range(3000), "k": [f"k{n % 7}" for n in range(3000)]})


def written(write):
    write(out := io.BytesIO())
    return out.getvalue()


def zipped(out):
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("in.csv", FRAME.write_csv())


def find(s3, tmp_path, name):
    return find_inputs(s3.url(name), Folders(tmp_path), FileConnection(**s3.connection))


@pytest.mark.parametrize(
    ("name", "type", "write"),
    [
        ("a b%20#é+.csv", "csv", FRAME.write_csv),
        ("a.csv.gz", "csv", lambda out: out.write(gzip.compress(FRAME.write_csv().encode()))),
        ("a.zip", "csv", zipped),
        ("a.jsonl", "json", FRAME.write_ndjson),
        ("a.json", "json", FRAME.write_json),
        ("a.parquet", "parquet", lambda out: FRAME.write_parquet(out, row_group_size=500)),
        ("a.xlsx", "excel", FRAME.write_excel),
    ],
)
def test_every_format(job, s3, name, type, write):
    s3.put(name, written(write))
    assert job.write(source=s3.source(name, type)).result(chunk_bytes=5000) == FRAME.write_csv()


@pytest.mark.parametrize("steps", [ROW_WISE, SHUFFLING])
def test_wrong_guesses_and_second_readings_give_the_local_bytes(job, s3, steps):
    expected = job.write(rows(8000), steps).result()
    s3.put("in.csv", rows(8000))
    assert job.write(None, steps, source=s3.source("in.csv")).result(chunk_bytes=20_000) == expected


def test_patterns_match_as_they_do_on_a_disk(s3, tmp_path):
    names = ["a.csv", "b.CSV", ".h.csv", "c[1].csv", "c1.csv", "x/d.csv", "x/y/e.csv", "x/.z/f.csv", "x-1/g.csv", "e"]
    for name in names:
        s3.put(name, data := "" if name == "e" else "a\n")
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(data)
    for pattern in [
        "*.csv",
        "*",
        "**",
        "**/*.csv",
        "x/**",
        "*/*.csv",
        "x*/?.csv",
        "c[1].csv",
        "[ab].csv",
        ".*",
        "**/y/*",
    ]:
        local = [each.label for each in find_inputs(pattern, Folders(tmp_path), None)]
        assert [each.label for each in find(s3, tmp_path, pattern)] == list(map(s3.url, local)), pattern


def test_a_base_path_in_a_bucket_and_the_members_of_an_archive(job, s3):
    s3.put("in/a.zip", written(zipped))
    s3.put("in/b.zip/in.csv", FRAME.write_csv())
    for table in ("a.zip/*.csv", "b.zip/*.csv"):
        source = s3.source("", base_path=s3.url("in/")) | {"extract": {"table": table}}
        assert job.write(source=source).result() == FRAME.write_csv()


@pytest.mark.parametrize(
    ("name", "connection", "message"),
    [
        ("in/a.cvs", {}, r"in/a.cvs: there is no such object\s+Did you mean 'a.csv'"),
        ("in/*.tsv", {}, r"no object matches this pattern\s+The first there: .*in/a.csv"),
        ("in//a.csv", {}, "path cannot hold `//`"),
        ("in/a.csv", {"access_key_id": "nobody-here"}, "the store does not know this access key"),
        ("in/*.csv", {"secret_access_key": "not-the-secret"}, "the secret key is wrong"),
        ("in/a.csv", {"secret_access_key": None}, "go together"),
        ("in/a.csv", {"endpoint": "127.0.0.1:9"}, "`endpoint` must look like https://HOST:PORT"),
    ],
)
def test_mistakes_are_named(job, s3, name, connection, message):
    s3.put("in/a.csv", "a\n1\n")
    with pytest.raises(BreweryError, match=message):
        job.write(source=s3.source(name, **connection)).run()
    assert len(s3.requests) <= 4


@pytest.mark.parametrize("name", ["a.csv", "*.csv"])
def test_no_such_bucket(job, s3, name):
    with pytest.raises(OutsideError, match="there is no such bucket"):
        job.write(source=s3.source("") | {"extract": {"table": f"s3://{s3.prefix}/{name}"}}).run()


def test_nothing_listens_at_the_endpoint(job, s3):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(OutsideError, match=f"no answer from {endpoint}: connection refused"):
            job.write(source=s3.source("a.csv", endpoint=endpoint)).run()


@pytest.mark.parametrize("mishap", ["throttle", "cut", "drop"])
@pytest.mark.parametrize("name", ["in.csv", "*.csv"])
def test_a_troubled_store_changes_nothing(job, s3, mishap, name):
    expected = job.write(rows(8000), ROW_WISE).result()
    s3.put("in.csv", rows(8000))
    turns = itertools.cycle([mishap, None])
    s3.rule = lambda request: next(turns)
    assert job.write(None, ROW_WISE, source=s3.source(name)).result(chunk_bytes=40_000) == expected


def test_a_store_that_stays_busy_fails_the_run(job, s3, monkeypatch):
    monkeypatch.setattr("brewery.storage.objects.bucket.PATIENCE_S", 0.1)
    s3.rule = lambda request: "throttle"
    with pytest.raises(OutsideError, match="cannot list: the store answered 503 SlowDown"):
        job.write(source=s3.source("*.csv")).run()


@pytest.mark.parametrize("change", ["changed", "was removed"])
def test_an_object_that_changes_in_mid_run_stops_it(job, s3, change):
    s3.put("in.csv", text := rows(40_000))
    act = s3.clear if change == "was removed" else lambda: s3.put("in.csv", text.replace("k1", "k2"))
    s3.rule = once(lambda request: request.size > 100_000 and request.range[0] > 500_000, act)
    with pytest.raises(DataError, match=f"in.csv: the object {change} during the run"):
        job.write(None, ROW_WISE, source=s3.source("in.csv")).run(chunk_bytes=100_000)
    assert not job.output.exists()


def test_each_brewer_fetches_ahead(job, s3):
    """The proxy holds each request for a while, until it has seen more at once than there are brewers."""
    s3.put("in.csv", text := "n\n" + "123456789\n" * 200_000)
    held, overlapped = [], threading.Event()

    def hold(request):
        if 130_000 < request.size < 135_000:
            held.append(request)
            if len(held) > 2:
                overlapped.set()
            overlapped.wait(1)
            held.remove(request)

    s3.rule = hold
    assert job.write(source=s3.source("in.csv")).result(chunk_bytes=100_000) == text
    assert overlapped.is_set()


def test_parquet_takes_few_requests_and_only_the_columns_in_use(job, s3):
    numbers = pl.int_range(200_000, eager=True)
    frame = pl.DataFrame({"wide": numbers.hash().cast(str), **dict.fromkeys("abcd", numbers)})
    s3.put("a.parquet", data := written(lambda out: frame.write_parquet(out, row_group_size=100_000)))
    job.write(None, "[select: {columns: [a, b, d]}]", source=s3.source("a.parquet", "parquet"))
    assert job.result() == frame.select("a", "b", "d").write_csv()
    assert len(s3.requests) <= 5 and sum(request.size for request in s3.requests) < len(data) / 2


@pytest.mark.parametrize(
    ("places", "most_requests", "most_bytes"),
    [
        (range(0, 6_000_000, 400_001), 22, 2_000_000),
        (range(0, 600_000, 2000), 30, 2_000_000),
        (sorted(random.Random(1).sample(range(6_000_000), 60)), 18, 8_000_000),
    ],
)
def test_small_reads_share_requests(s3, tmp_path, places, most_requests, most_bytes):
    s3.put("a.bin", NOISE)
    [found] = find(s3, tmp_path, "a.bin")
    for at in [*places, len(NOISE) - 100]:
        assert bytes(read([Extent(found.file, at, 100)])) == NOISE[at : at + 100]
    assert len(s3.requests) <= most_requests and sum(request.size for request in s3.requests) <= most_bytes


def test_a_stream_gives_every_byte(s3, tmp_path):
    s3.put("a.bin", NOISE)
    [found] = find(s3, tmp_path, "a.bin")
    assert b"".join(found.blocks()) == NOISE
