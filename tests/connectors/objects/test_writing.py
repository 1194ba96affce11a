"""Writing objects to a real MinIO."""

import gzip
import io
import itertools
import signal
import subprocess
from contextlib import closing

import polars as pl
import pytest

from brewery.connectors.base import Folders, Load
from brewery.connectors.files.outputs import output_for
from brewery.connectors.files.source import FileConnection
from brewery.errors import DataError, JobError, OutsideError
from tests.cluster.hosts import until
from tests.connectors.objects.minio import once

PART = bytes(range(256)) * (20 << 10)
"""The smallest that S3 takes: 5 MiB."""
FORMATS = [
    ("a.csv", "csv", pl.read_csv),
    ("a.csv.gz", "csv", lambda data: pl.read_csv(gzip.decompress(data.read()))),
    ("a.jsonl", "json", pl.read_ndjson),
    ("a.json", "json", pl.read_json),
    ("a.parquet", "parquet", pl.read_parquet),
]


@pytest.fixture
def output(s3, tmp_path, monkeypatch):
    monkeypatch.setattr("brewery.storage.objects.upload.PART_BYTES", len(PART))
    connection = FileConnection(**s3.connection)
    return lambda mode: closing(output_for(Load(table=s3.url("a"), mode=mode), Folders(tmp_path), connection))


def is_part(request):
    return "partNumber" in request.target


@pytest.mark.parametrize(("name", "type", "read"), FORMATS)
def test_every_format_is_appended_to_and_replaced(job, s3, name, type, read):
    for mode, value, expected in [("append", "a", "a"), ("append", "b", "ab"), ("replace", "c", "c")]:
        job.write(f"k\n{value}\n", destination=s3.destination(name, mode, type)).run()
        assert read(io.BytesIO(s3.get(name)))["k"].to_list() == list(expected)
    assert s3.names() == [name]


@pytest.mark.parametrize("is_there", [False, True])
@pytest.mark.parametrize(("name", "type", "read"), [FORMATS[0], FORMATS[-1]])
def test_an_append_loses_no_change_even_at_the_last_moment(job, s3, name, type, read, is_there):
    job.write("k\na\n", destination=s3.destination(name, "append", type))
    if is_there:
        job.run()
    s3.rule = once(lambda request: request.method == "PUT", lambda: s3.put(name, "theirs"))
    with pytest.raises(OutsideError, match="another program changed the file during the run, so nothing was appended"):
        job.run()
    assert s3.get(name) == b"theirs"


@pytest.mark.parametrize(("mode", "count"), [("append", 1), ("append", 2), ("replace", 2)])
def test_a_write_whose_answer_is_lost_counts_once(s3, output, mode, count):
    s3.put("a", "old")
    is_last = lambda request: not is_part(request) and (request.method == "PUT" or "uploadId" in request.target)  # noqa: E731
    s3.rule = once(is_last, lambda: "lose")
    with output(mode) as opened:
        opened.write(PART * count)
        opened.commit()
    assert s3.get("a") == b"old" * (mode == "append") + PART * count


@pytest.mark.parametrize("mishap", [None, "throttle", "drop", "lose"])
def test_parts_leave_during_the_run_and_show_at_its_end(s3, output, mishap):
    s3.put("a", "old")
    turns = itertools.cycle([mishap, None])
    s3.rule = lambda request: next(turns) if is_part(request) else None
    with output("replace") as opened:
        opened.write(PART)
        opened.write(PART + b"end")
        until(lambda: any(map(is_part, s3.requests)))
        opened.prepare()
        assert s3.get("a") == b"old"
        opened.commit()
    assert (s3.get("a"), s3.open_uploads) == (PART * 2 + b"end", 0)


def test_an_upload_that_is_not_published_is_aborted(s3, output):
    with output("replace") as opened:
        opened.write(PART * 2)
        until(lambda: s3.open_uploads)
        assert opened.left_behind() is None
    assert (s3.names(), s3.open_uploads) == ([], 0)


def test_a_refused_part_stops_the_run(s3, output):
    s3.rule = lambda request: "deny" if is_part(request) else None
    with pytest.raises(OutsideError, match="cannot write: access is denied"), output("replace") as opened:
        for _ in range(20):
            opened.write(PART)
    assert (s3.names(), s3.open_uploads) == ([], 0)


def test_past_the_size_of_one_request_only_a_new_object_is_appended_to(s3, output, monkeypatch):
    monkeypatch.setattr("brewery.storage.objects.upload.MAX_REQUEST_BYTES", len(PART))
    with output("append") as opened:
        opened.write(PART)
        opened.write(b"end")
        opened.commit()
    with pytest.raises(OutsideError, match="cannot append safely"), output("append") as opened:
        opened.write(b"more")
    assert s3.get("a") == PART + b"end"


def test_two_outputs_cannot_share_an_object(output):
    with output("replace"), pytest.raises(JobError, match="two outputs write here at once"):
        output("append")


def test_a_workbook(job, s3):
    job.write("k\na\n", destination=s3.destination("a.xlsx", type="excel")).run()
    assert job.write(source=s3.source("a.xlsx", "excel")).result() == "k\na\n"


def test_an_empty_object(s3, output):
    with output("replace") as opened:
        opened.commit()
    assert s3.get("a") == b""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_aborts_its_upload(job, s3, stop):
    job.write(source={"extract": {"table": "-"}}, destination=s3.destination("a.csv"))
    with job.start("run", stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0) as process:
        process.stdin.write(b"k\n")
        while not s3.open_uploads:
            process.stdin.write((b"x" * 999 + b"\n") * 1000)
        process.send_signal(stop)
        assert process.wait(120)
    assert (s3.names(), s3.open_uploads) == ([], 0)


def test_rejects_use_the_connection_of_their_bucket(job, s3):
    s3.put("in.csv", "n\n1\nx\n")
    rejects = {"table": s3.url("bad.csv.gz")}
    assert (
        job.write(None, "[cast: {mapping: {n: int}}]", source=s3.source("in.csv"), rejects=rejects).result() == "n\n1\n"
    )
    assert gzip.decompress(s3.get("bad.csv.gz")).decode().splitlines()[1].startswith(f"{s3.url('in.csv')},3,n,")


@pytest.mark.parametrize(
    ("source", "destination", "rejects", "error", "message"),
    [
        ("*.csv", "old.csv", None, JobError, "would also read it"),
        ("in.csv", "old.csv", "in.csv", JobError, "the rejects would replace this input"),
        ("in.csv", "out/", None, JobError, "this is a folder"),
        ("in.csv", "old.csv", None, DataError, "line 3"),
    ],
)
def test_a_failed_run_changes_nothing(job, s3, source, destination, rejects, error, message):
    s3.put("in.csv", "n\n1\nx\n")
    s3.put("old.csv", "n\n0\n")
    ends = {"source": s3.source(source), "destination": s3.destination(destination)}
    with pytest.raises(error, match=message):
        job.write(None, "[cast: {mapping: {n: int}}]", **ends, rejects=rejects and {"table": s3.url(rejects)}).run()
    assert [s3.get(name) for name in s3.names()] == [b"n\n1\nx\n", b"n\n0\n"]


def test_a_missing_bucket_shows_before_any_work(job, s3):
    destination = s3.destination("") | {"load": {"table": f"s3://{s3.prefix}/a.csv"}}
    with pytest.raises(OutsideError, match="cannot write: there is no such bucket"):
        job.write("k\na\n", destination=destination).run()
    assert {request.method for request in s3.requests} == {"HEAD", "GET"}
