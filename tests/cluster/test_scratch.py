"""Shuffles through storage, with real brewers, a real Dask cluster and a real MinIO."""

import os
import stat
import time
from collections import Counter
from contextlib import closing

import psutil
import pytest

from brewery.coordinator.cluster.choice import open_executor
from brewery.coordinator.run import gathering, shuffle_store
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.errors import DataError, JobError, OutsideError
from brewery.manifest import load_job
from brewery.piece import Piece
from brewery.storage.objects.scratch import BucketSpace
from brewery.storage.objects.settings import parse
from brewery.storage.scratch.folder import FolderSpace
from brewery.storage.scratch.shelves import Lane
from brewery.storage.spool import Spool
from brewery.wire import programs, shared_files
from tests.cluster.hosts import COMMAND, SHUFFLING, brewers, every_step, rows, running, until
from tests.connectors.objects.minio import s3

__all__ = ["s3"]

JOIN = "[join: {right: other, key: k}]"
OTHER = "k,name\n" + "".join(f"k{n},name {n}\n" for n in range(3000))
CHUNK_BYTES = 4000


@pytest.fixture(scope="module")
def hosts(key):
    with closing(open_executor(0, listen="127.0.0.1:0", key_file=key)) as cluster, brewers(cluster.address, key) as up:
        until(lambda: cluster.brewers == 2)
        cluster.process = up
        yield cluster


@pytest.fixture(scope="module", params=["brewers", "dask"])
def elsewhere(request):
    if request.param == "brewers":
        yield request.getfixturevalue("hosts")
        return
    from tests.cluster.test_dask import local_cluster

    with local_cluster(1) as dask, closing(open_executor(dask=dask.scheduler_address)) as executor:
        yield executor


@pytest.fixture
def relayed(monkeypatch):
    """How often rows have passed through the coordinator: blocks that came in, and pieces and tables that went out."""
    seen, keep, shipped, bytes_of = Counter(), shuffle_store.Shelves.keep, Piece.shipped, programs._bytes_of

    def noted(self, output):
        seen["blocks"] += not output.shelved
        return keep(self, output)

    monkeypatch.setattr(shuffle_store.Shelves, "keep", noted)
    monkeypatch.setattr(Piece, "shipped", lambda piece: seen.update(["pieces"]) or shipped(piece))
    monkeypatch.setattr(programs, "_bytes_of", lambda block: seen.update(["tables"]) or bytes_of(block))
    return seen


def in_bucket(job, s3, steps, count=6000):
    """Return the local result, and leave the job reading from the bucket, whose login the scratch space borrows."""
    expected = job.write(text := rows(count), steps, other=OTHER).result()
    s3.put("in.csv", text)
    job.write(None, steps, source=s3.source("in.csv"))
    return expected


@every_step
def test_every_step(job, hosts, tmp_path, example):
    job.write(example.input, example.steps, other=example.right)
    assert job.result(executor=hosts, chunk_bytes=9, scratch=str(tmp_path / "scratch")) == example.output
    assert not list(tmp_path.glob("scratch/*"))


@pytest.mark.parametrize(("memory_bytes", "spills"), [(2 << 30, False), (100_000, True)])
def test_local_brewers_store_their_own_blocks(job, relayed, memory_bytes, spills):
    expected = job.write(rows(6000), SHUFFLING).result()
    relayed.clear()
    report = job.run(chunk_bytes=CHUNK_BYTES, memory_bytes=memory_bytes)
    assert job.output.read_text() == expected
    assert bool(report.bytes_spilled) == spills
    assert relayed["blocks"] <= 2  # The sort's sample and its splitters.


@pytest.mark.parametrize(
    ("steps", "memory_bytes", "samples"), [(SHUFFLING, 2 << 30, 2), (JOIN, 2 << 30, 0), (JOIN, 50_000, 0)]
)
def test_no_rows_pass_the_coordinator(job, elsewhere, tmp_path, relayed, steps, memory_bytes, samples):
    expected = job.write(rows(6000), steps, other=OTHER).result()
    relayed.clear()
    settings = {"chunk_bytes": CHUNK_BYTES, "memory_bytes": memory_bytes, "scratch": str(tmp_path / "scratch")}
    assert job.result(executor=elsewhere, **settings) == expected
    assert not relayed["pieces"] and relayed["blocks"] <= samples and relayed["tables"] <= samples
    assert not os.listdir(tmp_path / "scratch")


@pytest.mark.parametrize("largest_bytes", [1 << 20, 300])
def test_gathering_in_several_rounds_keeps_the_order_of_ties(job, tmp_path, monkeypatch, largest_bytes):
    expected = job.write(rows(3000), "[sort: {by: [note]}]").result()
    monkeypatch.setattr(gathering, "MAX_LAYERS", 3)
    monkeypatch.setattr(gathering, "_MIN_TASK_BYTES", 200)
    monkeypatch.setattr(gathering, "_MAX_TASK_BYTES", largest_bytes)
    assert job.result(chunk_bytes=2000, scratch=str(tmp_path)) == expected


def test_a_bucket_takes_few_requests_and_its_keys_stay_here(job, s3, elsewhere, relayed, monkeypatch):
    expected, sent, dump = in_bucket(job, s3, "[deduplicate: {columns: [n]}]"), [], shared_files.dump
    monkeypatch.setattr(shared_files, "dump", lambda task: sent.append(data := dump(task)) or data)
    relayed.clear()
    assert job.result(executor=elsewhere, chunk_bytes=2500, scratch=s3.url("scratch")) == expected
    assert not relayed.total()
    assert not any(s3.connection["secret_access_key"].encode() in pickled for pickled in sent)
    blocks = len(rows(6000)) // 2500
    assert blocks > gathering.MAX_LAYERS
    assert sum(each.method == "GET" and "/scratch/" in each.target for each in s3.requests) < blocks**2 / 2
    assert s3.names() == ["in.csv"]


@pytest.mark.parametrize("refused", ["PUT", "GET"])
def test_a_brewer_that_the_bucket_turns_away_goes_through_the_coordinator(job, s3, elsewhere, refused):
    expected = in_bucket(job, s3, JOIN, 500)
    s3.rule = lambda request: (
        "deny"
        if request.method == refused and "/scratch/" in request.target and "Signature" in request.target
        else None
    )
    report = job.run(elsewhere, chunk_bytes=20_000, scratch=s3.url("scratch"))
    assert job.output.read_text() == expected
    assert any("could not write to the scratch space" in note for note in report.notes) == (refused == "PUT")


def test_blocks_are_private_and_outlive_their_brewers(job, hosts, tmp_path):
    expected, scratch, kills = job.write(rows(6000), SHUFFLING).result(), tmp_path / "scratch", [20, 60]

    def watch(_):
        if kills and len(list(scratch.glob("*/*"))) >= kills[0]:
            del kills[0]
            assert {stat.S_IMODE(folder.stat().st_mode) for folder in scratch.iterdir()} == {0o700}
            for brewer in psutil.Process(hosts.process.pid).children()[0].children():
                brewer.kill()

    run_job(load_job(job.path), hosts, Settings(2000, scratch=str(scratch)), watch)
    assert not kills and job.output.read_text() == expected


def test_a_shelf_is_filled_only_once(tmp_path, s3):
    for space in (FolderSpace(str(tmp_path)), BucketSpace(*parse(s3.url("scratch"), s3.direct))):
        space.create("run")
        shelf = space.shelf("run", 7)
        file = space.file("run", shelf.put([memoryview(b"one, "), memoryview(b"two")]))
        assert shelf.put([memoryview(b"other rows")]) is None
        assert file.store.remote.fetch(file, 0, 8).result() == b"one, two"


def test_a_late_brewer_leaves_another_file_alone():
    with Spool() as spool:
        lane = Lane.open(0, spool)
        assert lane.put([memoryview(b"rows")]).start == len(lane.token)
    with Spool() as other:
        path = other.add([b"x" * 100]).file.path
        assert lane._replace(path=path).put([memoryview(b"rows")]) is None
        assert os.stat(path).st_size == 100


def test_a_failed_run_clears_up_after_itself_and_after_abandoned_runs(job, tmp_path):
    kept = ["brewery-scratch-1-mine", f"brewery-scratch-{int(time.time())}-{'0' * 32}"]
    for name in [*kept, f"brewery-scratch-1-{'0' * 32}"]:
        (tmp_path / "scratch" / name).mkdir(parents=True)
    with pytest.raises(DataError):
        job.write(rows(3000) + "oops,k1,plain\n", SHUFFLING).run(
            chunk_bytes=CHUNK_BYTES, scratch=str(tmp_path / "scratch")
        )
    assert sorted(os.listdir(tmp_path / "scratch")) == sorted(kept)


def test_a_killed_run_leaves_nothing(job, tmp_path):
    script = "while k == 'last': pass\nm = k"
    steps = [
        {"script": {"inputs": ["k"], "outputs": {"m": "str"}, "code": script}},
        {"aggregate": {"by": "m", "agg": {"n": "count"}}},
    ]
    job.write(rows(3000) + "1,last,note\n", steps)
    scratch = tmp_path / "scratch"
    with running([*COMMAND, "run", job.path, "--workers", 1, "--chunk-size", "9KB", "--scratch", scratch]) as run:
        until(lambda: run.poll() is not None or list(scratch.glob("*/*")))
        assert run.poll() is None
    until(lambda: not os.listdir(scratch))


@pytest.mark.parametrize(
    ("place", "error", "message"),
    [
        ("ftp://host/x", JobError, "must be a folder"),
        ("", JobError, "must be a folder"),
        ("in.csv", OutsideError, "in.csv"),
    ],
)
def test_a_wrong_place_is_refused(job, monkeypatch, place, error, message):
    monkeypatch.chdir(job.path)
    with pytest.raises(error, match=message):
        job.write(rows(10), SHUFFLING).run(scratch=place)


@pytest.mark.parametrize("is_bucket", [False, True])
def test_a_place_within_a_partitioned_output_is_refused(job, request, is_bucket):
    destination = {"type": "csv", "load": {"table": "lake", "mode": "replace", "partition_by": "a"}}
    lake = f"{job.path}/lake"
    if is_bucket:
        remote = request.getfixturevalue("s3").source("lake")
        lake = destination["load"]["table"] = remote["extract"]["table"]
        destination["connection"] = remote["connection"]
    job.write("a,b\nx,1\n", [], destination=destination)
    for place in (lake, f"{lake}/tmp"):
        with pytest.raises(JobError, match="lake: the scratch space lies within this output"):
            job.run(scratch=place)
    assert job.run(scratch=f"{lake}-tmp").rows_written == 1
