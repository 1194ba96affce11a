"""Times a job on each number of brewers. It writes to a scratch folder, never to the job's own destination."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from brewery.bench.emulation import remote_brewers, throttled
from brewery.bench.memory import PeakMemory, family
from brewery.connectors import DESTINATIONS
from brewery.connectors.base import Destination
from brewery.coordinator.cluster.cluster import Cluster
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.errors import JobError
from brewery.plan.job import Job, PlacedStep
from brewery.steps.pour import Pour

_FILE_TYPES = ("csv", "json", "parquet")
_START_S = 30.0
_TICK_S = 1 / os.sysconf("SC_CLK_TCK")


class Measurement(NamedTuple):
    workers: int
    seconds: float
    """The median of the runs, on brewers that have started."""
    rows_per_s: float
    mb_per_s: float
    speed_up: float
    """Relative to the smallest number of brewers that was measured."""
    efficiency: float
    """The speed-up, as a share of the growth in brewers."""
    peak_bytes: int | None
    """None in an emulation, where sampling it would slow the coordinator."""
    coordinator_share: float
    """Of all the processor time of the runs."""
    limit: float
    """The speed-up over one brewer at which the coordinator would keep a core busy."""
    sha256: list[str]
    """The distinct digests of what the runs wrote."""


def measure(
    job: Job, counts: Sequence[int], runs: int, settings: Settings, folder: Path, *, emulate: bool = False
) -> Iterator[Measurement]:
    job = _diverted(job, folder)
    first: Measurement | None = None
    for workers in sorted(set(counts)):
        times, digests, own_s = [], set(), 0.0
        with remote_brewers(workers) if emulate else closing(Cluster(workers)) as cluster:
            deadline = time.monotonic() + _START_S
            while cluster.brewers_ready < workers and time.monotonic() < deadline:
                time.sleep(0.01)
            pids = family()
            brewers_s = -_processor_seconds(pids[1:])
            with nullcontext() if emulate else PeakMemory() as memory:
                for _ in range(runs):
                    with throttled(pids) if emulate else nullcontext():
                        started = time.process_time()
                        report = run_job(job, cluster, settings)
                        own_s += time.process_time() - started
                    times.append(report.seconds)
                    digests.add(_take_outputs(folder))
            brewers_s = max(brewers_s + _processor_seconds(pids[1:]), 0)
        own_s = max(own_s - (memory.busy_s if memory else 0), _TICK_S)
        seconds = median(times)
        speed_up = first.seconds / seconds if first else 1.0
        efficiency = speed_up * first.workers / workers if first else 1.0
        rates = report.rows_read / seconds, report.bytes_read / seconds / (1 << 20)
        peak_bytes, share = memory.peak_bytes if memory else None, own_s / (own_s + brewers_s)
        limit = max(brewers_s / own_s, 1)
        measurement = Measurement(
            workers, seconds, *rates, speed_up, efficiency, peak_bytes, share, limit, sorted(digests)
        )
        first = first or measurement
        yield measurement


def _processor_seconds(pids: Sequence[int]) -> float:
    seconds = 0.0
    for pid in pids:
        with suppress(psutil.Error):  # A process may go at any moment.
            times = psutil.Process(pid).cpu_times()
            seconds += times.user + times.system
    return seconds


def _diverted(job: Job, folder: Path) -> Job:
    """Redirect all that a job writes into `folder`."""
    if getattr(getattr(job.source, "extract", None), "table", None) == "-":
        raise JobError("the job is run several times, so it cannot read standard input", hint="Save it to a file.")
    steps = list(job.steps)
    for index, (step, place) in enumerate(steps):
        if isinstance(step, Pour):
            steps[index] = PlacedStep(step.model_copy(update={"to": _into(folder, f"side{index}", step.to)}), place)
    rejects = job.rejects and job.rejects.model_copy(update={"table": str(folder / "rejects.csv")})
    return replace(job, steps=steps, destination=_into(folder, "result", job.destination), rejects=rejects)


def _into(folder: Path, stem: str, destination: Destination | None) -> Destination:
    """A file keeps its format, and a database is replaced by a CSV file."""
    if destination and destination.type in _FILE_TYPES:
        name = f"{stem}.jsonl" if destination.load.table == "-" else f"{stem}-{Path(destination.load.table).name}"
        load = destination.load.model_copy(update={"table": str(folder / name), "mode": "replace"})
        return destination.model_copy(update={"load": load})
    declared = {"type": "csv", "load": {"table": str(folder / f"{stem}.csv"), "mode": "replace"}}
    return DESTINATIONS["csv"].model_validate(declared)


def _take_outputs(folder: Path) -> str:
    """Digest the files, and remove them."""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
        path.unlink()
    return digest.hexdigest()
