"""Brewers on other hosts, and Dask's workers, reading from a real MinIO."""

from contextlib import closing

import pytest

from brewery.coordinator.cluster.choice import open_executor
from brewery.errors import DataError
from brewery.wire import shared_files
from tests.cluster.hosts import ROW_WISE, SHUFFLING, brewers, rows, until
from tests.connectors.objects.minio import once, s3

__all__ = ["s3"]


@pytest.fixture(scope="module", params=["brewers", "dask"])
def elsewhere(request, key):
    if request.param == "dask":
        from tests.cluster.test_dask import local_cluster

        with local_cluster(1) as dask, closing(open_executor(dask=dask.scheduler_address)) as executor:
            yield executor
    else:
        with closing(open_executor(0, listen="127.0.0.1:0", key_file=key)) as cluster, brewers(cluster.address, key, 1):
            until(lambda: cluster.brewers)
            yield cluster


@pytest.fixture
def sent(monkeypatch):
    """The pickle of each task."""
    pickles, dump = [], shared_files.dump
    monkeypatch.setattr(shared_files, "dump", lambda task: pickles.append(data := dump(task)) or data)
    return pickles


def is_signed(request):
    return "X-Amz-Signature" in request.target


@pytest.mark.parametrize("steps", [ROW_WISE, SHUFFLING])
def test_they_fetch_by_signed_urls_and_never_get_the_secret(job, s3, elsewhere, sent, steps):
    expected = job.write(text := rows(8000), steps).result()
    s3.put("in.csv", text)
    assert job.write(None, steps, source=s3.source("in.csv")).result(executor=elsewhere, chunk_bytes=40_000) == expected
    assert sum(request.size for request in s3.requests if is_signed(request)) >= len(text) - 100
    assert sent and not any(s3.connection["secret_access_key"].encode() in pickled for pickled in sent)


def test_one_that_the_store_turns_away_is_sent_the_bytes(job, s3, elsewhere):
    expected = job.write(rows(8000), ROW_WISE).result()
    s3.put("in.csv", rows(8000))
    s3.rule = lambda request: "deny" if is_signed(request) else None
    assert (
        job.write(None, ROW_WISE, source=s3.source("in.csv")).result(executor=elsewhere, chunk_bytes=40_000) == expected
    )


def test_a_signed_read_is_pinned_too(job, s3, elsewhere):
    s3.put("in.csv", text := rows(8000))
    s3.rule = once(is_signed, lambda: s3.put("in.csv", text.replace("k1", "k2")))
    with pytest.raises(DataError, match="the object changed during the run"):
        job.write(None, ROW_WISE, source=s3.source("in.csv")).run(elsewhere)
