"""The coordinator's own limits, with brewers that do no work. docs/cluster.md builds its model on these figures.

Idle brewers still take processor time to copy and encrypt, which on a small machine the coordinator then lacks. So
each rate is also given for a second of the coordinator's own processor time, all its threads together.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import click

from benchmarks import options
from benchmarks.idle import Idle
from benchmarks.report import table
from brewery.connectors.files.outputs import Output
from brewery.coordinator.cluster.cluster import Cluster
from brewery.coordinator.cluster.dispatcher import DEPTH, Dispatcher, Send
from brewery.coordinator.run.grants import Grants
from brewery.coordinator.run.ordering import in_order
from brewery.ops.shuffle.flow import Renumber
from brewery.piece import BATCH_BYTES
from brewery.wire.keys import create_key_file, read_key_file
from brewery.wire.messages import Instruction, Program, SharedOutput, Task
from brewery.wire.tcp import Address

DISPATCHER_TARGET = 10_000
MB = 1_000_000


def dispatch(brewers: int, chunks: int) -> None:
    """The state machine alone."""
    dispatcher = Dispatcher()
    for brewer in range(brewers):
        dispatcher.joined(brewer, 0)
    sent: deque[object] = deque()
    for task in range(chunks):
        sent += dispatcher.submitted(task, 0)
        while len(sent) >= DEPTH * brewers or (sent and task == chunks - 1):
            if isinstance(oldest := sent.popleft(), Send):
                dispatcher.answered(oldest.brewer, oldest.task, 0)


def pour(cluster: Cluster, chunks: int, size: int, path: Path | None = None, *, granted: bool = False) -> None:
    """Take results in order, and write them to `path` if there is one, or have the brewers do that."""

    def credits() -> int:
        return DEPTH * cluster.brewers + 1

    with ExitStack() as cleanup:
        output = path and cleanup.enter_context(closing(Output(path, append=False, label=path.name)))
        shared_output = SharedOutput(0, *output.draft.shareable.share()) if granted else None
        submit = cleanup.enter_context(
            cluster.stage(Program([Instruction(Renumber(), None)], shared_output=shared_output))
        )
        tasks = (Task(Idle(result_bytes=size), position) for position in range(chunks))
        grants = Grants(0, output.draft.shareable.offset) if granted else None
        for _, result in (grants.in_order if grants else in_order)(tasks, submit, credits, lambda: None):
            if result.error:
                raise result.error
            for part in result.outputs if output else ():
                output.write(part.data)
                output.draft.shareable.skip(part.placed_bytes)
        if output:
            output.prepare()


def write_at_offsets(folder: Path, chunks: int, writers: int) -> None:
    """What the file system allows, whoever writes."""
    data = b"x" * BATCH_BYTES
    with tempfile.TemporaryFile(dir=folder) as file, ThreadPoolExecutor(writers) as threads:
        list(threads.map(lambda chunk: os.pwrite(file.fileno(), data, chunk * len(data)), range(chunks)))
        os.fsync(file.fileno())


@contextmanager
def over_tcp(brewers: int, folder: Path) -> Iterator[Cluster]:
    create_key_file(key := folder / "key")
    with closing(Cluster(0, listen=(Address("127.0.0.1", 0), read_key_file(key)))) as cluster:
        flags = ["--connect", str(cluster.address), "--key-file", str(key), "--workers", str(brewers)]
        with subprocess.Popen([sys.executable, "-m", "brewery", "brewer", *flags], stderr=subprocess.DEVNULL) as host:
            try:
                yield cluster
            finally:
                host.terminate()


def _timed(name: str, chunks: int, size: int, work: Callable[[], None]) -> list[str]:
    started = time.perf_counter(), time.process_time()
    work()
    spans = time.perf_counter() - started[0], time.process_time() - started[1]
    return [name, *(f"{rate:,.0f}" if rate else "-" for s in spans for rate in (chunks / s, chunks * size / MB / s))]


def _through(link: str, cluster: Cluster, brewers: int, small: int, large: int, path: Path) -> list[list[str]]:
    deadline = time.monotonic() + 120
    while cluster.brewers_ready < brewers:
        if time.monotonic() > deadline:
            raise click.ClickException(f"only {cluster.brewers_ready} brewers came")
        time.sleep(0.05)
    pour(cluster, min(large, 2 * DEPTH * brewers), BATCH_BYTES)  # Warms the brewers and the shared memory.
    written = partial(pour, cluster, large, BATCH_BYTES, path)
    return [
        _timed(f"{link}, empty results", small, 0, lambda: pour(cluster, small, 0)),
        _timed(f"{link}, 4 MiB results, dropped", large, BATCH_BYTES, lambda: pour(cluster, large, BATCH_BYTES)),
        _timed(f"{link}, 4 MiB results, written by the coordinator", large, BATCH_BYTES, written),
        _timed(f"{link}, 4 MiB results, written by brewers", large, BATCH_BYTES, partial(written, granted=True)),
    ]


@click.command(context_settings=options.SETTINGS)
@click.option("--brewers", default=64, type=click.IntRange(1))
@options.scale
@options.root
def main(brewers: int, scale: float, root: Path) -> None:
    """Measure how many chunks and bytes a second one coordinator can take."""
    many, small, large = (max(round(chunks * scale), 1) for chunks in (500_000, 20_000, 500))
    root.mkdir(parents=True, exist_ok=True)
    rows = [_timed(f"dispatcher alone (target {DISPATCHER_TARGET:,})", many, 0, lambda: dispatch(brewers, many))]
    with tempfile.TemporaryDirectory(dir=root) as name:
        folder = Path(name)
        with closing(Cluster(brewers)) as cluster:
            rows += _through("local", cluster, brewers, small, large, folder / "output")
        with over_tcp(brewers, folder) as cluster:
            rows += _through("TCP", cluster, brewers, small, large, folder / "output")
        for writers in (1, len(os.sched_getaffinity(0))):
            work = partial(write_at_offsets, folder, large, writers)
            rows.append(_timed(f"one file, written at offsets by {writers}", large, BATCH_BYTES, work))
    click.echo(table([["Path", "Chunks/s", "MB/s", "Chunks/CPU s", "MB/CPU s"], *rows]))


if __name__ == "__main__":
    main()
