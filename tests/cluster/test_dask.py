"""Jobs on a real Dask cluster, on loopback."""

import asyncio
import logging
import os
import signal
from contextlib import closing

import pytest

from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.errors import DataError, OutsideError
from brewery.manifest import load_job
from brewery.wire.versions import versions
from tests.cluster.hosts import ROW_WISE, SHUFFLING, UNSEEN, every_step, free_address, rows
from tests.cluster.mischief import perform

distributed = pytest.importorskip("distributed")
DaskExecutor = pytest.importorskip("brewery.coordinator.cluster.on_dask").DaskExecutor


def local_cluster(workers, threads=2):
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 1}
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=scheduler,
    )


@pytest.fixture(scope="module")
def dask():
    with local_cluster(2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def executor(dask):
    with closing(DaskExecutor(dask.scheduler_address)) as opened:
        yield opened


@every_step
def test_every_step(job, executor, example):
    assert job.write(example.input, example.steps, other=example.right).result(executor=executor) == example.output


@pytest.mark.parametrize("steps", [ROW_WISE, SHUFFLING])
def test_the_command_gives_the_local_bytes_without_a_shared_disk(job, dask, steps):
    expected = job.write(rows(20_000), steps).result()
    job.output.unlink()
    done = job.write(None, steps, source=UNSEEN).command(
        "run", "--dask", dask.scheduler_address, "--chunk-size", "50KB"
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.startswith("  Rows read")
    assert job.output.read_text() == expected


def test_a_job_large_enough_for_brewers_to_write_themselves(job, executor, monkeypatch):
    expected = job.write(rows(60_000), ROW_WISE).result()
    monkeypatch.setattr("brewery.coordinator.run.stages.MIN_SHARED_BYTES", 0)
    assert job.result(executor=executor, chunk_bytes=400_000) == expected


def test_errors_name_the_same_line(job, executor):
    with pytest.raises(DataError, match=r"in\.csv, line 4502, column 'n'"):
        job.write(rows(3000) + "oops,k1,plain\n", ROW_WISE).run(executor, chunk_bytes=9999)


def test_another_version_is_refused(executor, monkeypatch):
    monkeypatch.setitem(versions(), "Polars", "0.0")
    with pytest.raises(OutsideError, match=r"cannot serve as a brewer: the brewer has Polars .* coordinator '0\.0'"):
        perform(executor)


def test_a_result_may_take_longer_to_arrive_than_a_poll(executor, monkeypatch):
    gather, tries = distributed.Client._gather, []

    async def over_a_slow_link(*arguments, **options):
        tries.append(arguments)
        assert len(tries) == 1, "a download was given up"
        await asyncio.sleep(0.1)
        return await gather(*arguments, **options)

    monkeypatch.setattr("brewery.coordinator.cluster.on_dask._POLL_S", 0.02)
    monkeypatch.setattr(distributed.Client, "_gather", over_a_slow_link)
    perform(executor, count=1)


def test_a_killed_worker_changes_no_byte(job, dask, executor):
    expected, victims = job.write(rows(40_000), ROW_WISE).result(), [next(iter(dask.workers.values())).pid]

    def watch(progress):
        if progress.rows_read > 10_000 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    run_job(load_job(job.path), executor, Settings(20_000), watch)
    assert not victims
    assert job.output.read_text() == expected


def test_a_task_that_keeps_killing_fails(executor):
    with pytest.raises(
        OutsideError, match=r"gave up on act \d+: brewers keep dying on it; the last was the Dask worker"
    ):
        perform(executor, "die")


def test_a_search_for_the_scheduler_that_is_cut_short_logs_no_traceback(executor, caplog, monkeypatch):
    """The records are fakes of those that Dask's client makes."""
    logger = logging.getLogger("distributed.client")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    logger.error("cut short", exc_info=asyncio.CancelledError())
    logger.error("another fault", exc_info=OSError())
    assert "cut short" not in caplog.messages
    assert "another fault" in caplog.messages


def test_no_worker_and_then_no_scheduler(job):
    job.write(rows(10))
    with local_cluster(0) as empty, closing(DaskExecutor(empty.scheduler_address, patience_s=0.1)) as executor:
        with pytest.raises(OutsideError, match="for a worker to join the Dask cluster"):
            job.run(executor)
        with (
            closing(DaskExecutor(empty.scheduler_address, connect_s=2)) as patient,
            pytest.raises(OutsideError, match="lost the Dask scheduler"),
        ):
            run_job(load_job(job.path), patient, Settings(), lambda _: empty.close())
    with pytest.raises(OutsideError, match="cannot reach a Dask scheduler"):
        DaskExecutor(free_address(), connect_s=0.2)
