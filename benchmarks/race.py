"""Times one job's contenders as whole processes, in turns. A round counts only once its outputs agree."""

import compileall
import subprocess
import sysconfig
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import median

from polars.exceptions import PolarsError

import brewery
from benchmarks.case import Cannot, Job
from benchmarks.compare import MismatchError, compare
from benchmarks.interfaces import CONTENDER_NAMES

OUTRUN = 1.5
"""A peer that takes this many times as long as another cannot be the faster one, and sits out the later rounds."""

_OURS = frozenset(CONTENDER_NAMES.values())


@dataclass
class Result:
    case: str
    target: float | None
    rows: int  # In the main input.
    seconds: dict[str, list[float]] = field(default_factory=dict)
    cannot: dict[str, str] = field(default_factory=dict)  # Peer to the reason that it sits out.
    agreement: dict[str, str] = field(default_factory=dict)  # How each output matched that of the first to run.
    error: str | None = None

    @property
    def medians(self) -> dict[str, float]:
        return {name: median(times) for name, times in self.seconds.items()}

    @property
    def by_interface(self) -> dict[str, float]:
        """Brewery's medians."""
        return {interface: self.medians[name] for interface, name in CONTENDER_NAMES.items() if name in self.seconds}

    @property
    def fastest_peer(self) -> str | None:
        return min(self.seconds.keys() - _OURS, key=self.medians.__getitem__, default=None)

    @property
    def ratios(self) -> dict[str, float]:
        """How many times faster each interface is than the fastest peer."""
        peer = self.fastest_peer
        return {name: self.medians[peer] / seconds for name, seconds in self.by_interface.items()} if peer else {}


class ContenderError(Exception):
    """A contender failed, or wrote another result."""


def compile_bytecode() -> None:
    """Some installers leave packages uncompiled, and they stay so where Python may not write bytecode."""
    for folder in {*brewery.__path__, sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}:
        compileall.compile_dir(folder, quiet=2)


def race(job: Job, runs: int, only: Collection[str] = ()) -> Result:
    """After a failure the result has no times, and the outputs stay in the job folder to be looked at."""
    result = Result(job.case.name, job.case.target, job.rows)
    commands = {}
    for name, contender in job.case.contenders.items():
        if isinstance(contender, Cannot):
            result.cannot[name] = contender.reason
        elif not only or name in only:
            commands[name] = contender.command(job, job.output(name))
    names = list(commands)
    try:
        for turn in range(runs if names else 0):
            start = turn % len(names)  # Nobody always goes first.
            first, *others = names[start:] + names[:start]
            seconds = {first: _time(job, first, commands[first])}
            for name in others:
                seconds[name] = _time(job, name, commands[name])
                agreement = _agreement(job, first, name)
                result.agreement.setdefault(name, agreement)
                # Kept outputs would leave later contenders only untouched memory, which is slow in a virtual machine.
                job.case.output.clear(job.output(name))
            for name in names:
                result.seconds.setdefault(name, []).append(seconds[name])
            job.clear()
            fastest_peer = min((seconds[name] for name in names if name not in _OURS), default=0)
            names = [name for name in names if name in _OURS or seconds[name] < OUTRUN * fastest_peer]
    except ContenderError as error:
        return Result(result.case, result.target, result.rows, cannot=result.cannot, error=str(error))
    return result


def _time(job: Job, name: str, command: list[str]) -> float:
    start = time.perf_counter()
    try:
        process = subprocess.run(command, cwd=job.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError as error:
        raise ContenderError(f"{name} did not start: {error}") from error
    seconds = time.perf_counter() - start
    if process.returncode:
        raise ContenderError(f"{name} exited with {process.returncode}: {process.stderr.strip()[-600:]}")
    return seconds


def _agreement(job: Job, first: str, second: str) -> str:
    try:
        agreement = compare(job.case, job.output(first), job.output(second))
    except (MismatchError, OSError, PolarsError) as error:
        raise ContenderError(f"{first} and {second} disagree: {error}") from error
    if agreement != "bytes" and job.case.output.fixed_bytes and {first, second} <= _OURS:
        raise ContenderError(f"{first} and {second} wrote the same values in different bytes")
    return agreement
