"""A merge into a Delta table is stopped, and commits nothing afterwards."""

import os
import threading
from pathlib import Path

import polars as pl
import psutil
import pytest

from tests.jobs.test_failures import is_gone

deltalake = pytest.importorskip("deltalake")


def upsert(table, **connection):
    return {"type": "delta", "connection": connection, "load": {"table": str(table), "mode": "upsert", "key": "a"}}


def merging(pid=None):
    """The processes that are writing rows."""
    children = psutil.Process(pid).children()
    return [each for each in children if each.status() != "zombie" and "delta.commits" in each.cmdline()[-1]]


def test_a_cancel_stops_a_merge_on_a_local_disk(flow, cancel, job_step, monkeypatch):
    """The table's one file is made a pipe, so the merge waits for it forever."""
    monkeypatch.setattr("brewery.connectors.delta.commits.SMALL_ROWS", 0)
    deltalake.write_deltalake(table := flow.path / "lake", pl.DataFrame({"a": ["1"]}))
    (file,) = map(Path, deltalake.DeltaTable(table).file_uris())
    file.unlink()
    os.mkfifo(file)
    record = cancel(job_step(destination=upsert(table)), merging)
    assert (merging(), deltalake.DeltaTable(table).version()) == ([], 0)
    assert "not confirmed" not in (record.error or "")


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_a_merge_in_a_bucket_ends_with_its_run(job, flow, s3, cleanup, monkeypatch, end):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    job.write("a,b\n1,old\n", destination=upsert(s3.url("lake"), **s3.connection)).run()
    is_asked, is_over = threading.Event(), threading.Event()
    cleanup.callback(is_over.set)

    def hold_rows(request):
        if request.method == "PUT" and request.target.endswith(".parquet"):
            is_asked.set()
            is_over.wait(600)

    s3.rule = hold_rows
    (job.path / "in.csv").write_text("a,b\n1,new\n")
    cleanup.callback((run := job.start("run")).kill)
    assert is_asked.wait(60)
    (merge,) = merging(run.pid)
    getattr(run, end)()
    assert run.wait(60) != 0
    flow.wait_until(lambda: is_gone(merge))
    is_over.set()
    source = {"type": "delta", "connection": s3.connection, "extract": {"table": s3.url("lake")}}
    assert job.write(source=source).result() == "a,b\n1,old\n"
