"""Brewery on Dask beside `dask.dataframe`, from a bucket to a bucket, in the emulation of hosts.

Each of the client, the scheduler and the workers has a tenth of a core. The object store is not held back.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import dask.dataframe as dd
import polars as pl
from distributed import Client
from polars.testing import assert_frame_equal
from s3fs import S3FileSystem

from benchmarks import options, report
from benchmarks.case import Job
from benchmarks.cases import named
from benchmarks.cases.objects import CONNECTION, HOST, SERVER
from brewery.bench.emulation import throttled
from brewery.coordinator.cluster.on_dask import DaskExecutor
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.manifest import LoadOptions, load_job

FOLDER = f"s3:/{SERVER.path}/brewery-bench"
LOGIN = {"endpoint_url": CONNECTION["endpoint"], "key": SERVER.username, "secret": SERVER.password}
DTYPES = {"int": "int64", "float": "float64", None: "string[pyarrow]"}
QUERIES: dict[str, Callable[..., Any]] = {
    "orders": lambda main: (kept := main[main.price > 0]).assign(total=kept.price * kept.qty),
    "sort": lambda main: main.sort_values("price"),
    "large-join": lambda main, other: main.merge(other, on="id"),
}
WARM_UP_ROWS = 400_000
"""Enough for every worker to get a task, and so to import what it needs."""


@click.command(context_settings=options.SETTINGS)
@click.option("--rows", default=4_000_000, type=click.IntRange(1), help="In each input.")
@click.option("--workers", default=8, type=click.IntRange(1))
@options.root
def main(rows: int, workers: int, root: Path) -> None:
    """Time each job once, on a cluster that has run it on fewer rows. It needs root, and BREWERY_TEST_S3."""
    if not HOST:
        raise click.UsageError("BREWERY_TEST_S3 is not set.")
    table = [["Case", "Brewery", "dask.dataframe", "Ratio"]]
    with _cluster(workers) as client:
        for case in named(QUERIES):
            whole = case.inputs[case.main].rows
            race(Job.create(case, root, WARM_UP_ROWS / whole), client, [])
            pids = [os.getpid(), *client.run(os.getpid).values(), client.run_on_scheduler(os.getpid)]
            ours, theirs = race(Job.create(case, root, rows / whole), client, pids)
            table.append([case.name, f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}x"])
    click.echo(report.table(table))


def race(job: Job, client: Client, pids: list[int]) -> tuple[float, float]:
    """Return the seconds of Brewery and of `dask.dataframe`, with these processes throttled."""
    bucket, case = S3FileSystem(**LOGIN, use_listings_cache=False), job.case
    for name in case.inputs:
        bucket.put(job.table(name), f"{FOLDER}/{name}.csv")
    try:
        seconds = [_timed(run, pids) for run in (_in_brewery(job, client), _in_dataframe(job, len(client.nthreads())))]
        # The peer keeps no order among equal keys.
        ours, theirs = (
            pl.concat(pl.read_csv(bucket.cat(path)) for path in bucket.glob(f"{FOLDER}/{name}*.csv")).sort("id")
            for name in ("brewery", "dataframe")
        )
        assert_frame_equal(ours, theirs)
    finally:
        bucket.rm(FOLDER, recursive=True)
    return seconds[0], seconds[1]


def _in_brewery(job: Job, client: Client) -> Callable[[], object]:
    def entry(block: str, name: str, **keys: str) -> dict[str, Any]:
        return {"type": "csv", "connection": CONNECTION, block: {"table": f"{FOLDER}/{name}.csv", **keys}}

    def run() -> None:
        with closing(DaskExecutor(client.scheduler.address)) as executor:
            run_job(loaded, executor, Settings(scratch=f"{FOLDER}/scratch"))

    manifests = job.manifests(output := job.output("dask"))
    manifests["sources"] = {name: entry("extract", name) for name in job.case.inputs}
    manifests["destinations"] = {"result": entry("load", "brewery", mode="replace")}
    loaded = load_job(job.write(manifests, output), LoadOptions())
    return run


def _in_dataframe(job: Job, workers: int) -> Callable[[], object]:
    """Its blocks are made small enough to give every worker some. It writes an object for each."""

    def read(name: str) -> Any:
        dtypes = {column: DTYPES[job.case.types.get(column)] for column in job.case.inputs[name].columns}
        block_bytes = max(Path(job.table(name)).stat().st_size // workers, 1 << 20)
        return dd.read_csv(f"{FOLDER}/{name}.csv", dtype=dtypes, blocksize=block_bytes, storage_options=LOGIN)

    def run() -> None:
        result = QUERIES[job.case.name](*map(read, job.case.inputs))
        result.to_csv(f"{FOLDER}/dataframe-*.csv", index=False, storage_options=LOGIN)

    return run


@contextmanager
def _cluster(workers: int) -> Iterator[Client]:
    """A scheduler and workers on loopback, each a process of its own."""
    command = [sys.executable, "-m", "dask"]
    with TemporaryDirectory() as folder, ExitStack() as cleanup:
        shared = ["--host", "127.0.0.1", "--scheduler-file", f"{folder}/scheduler.json", "--no-dashboard"]
        shared += ["--dashboard-address", "127.0.0.1:0"]
        worker = ["worker", "--no-nanny", "--nthreads", "2", "--memory-limit", "0", "--local-directory", folder]
        environment = {**os.environ, "POLARS_MAX_THREADS": "1"}
        for role in [["scheduler", "--port", "0"], *[worker] * workers]:
            process = subprocess.Popen([*command, *role, *shared], env=environment, stderr=subprocess.DEVNULL)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
        client = cleanup.enter_context(Client(scheduler_file=f"{folder}/scheduler.json"))
        client.wait_for_workers(workers)
        yield client


def _timed(run: Callable[[], object], pids: list[int]) -> float:
    with throttled(pids):
        started = time.perf_counter()
        run()
        return time.perf_counter() - started


if __name__ == "__main__":
    main()
