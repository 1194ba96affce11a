"""A set of brewers that stays running between brews."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Self

from brewery.coordinator.cluster.pool import Pool
from brewery.errors import JobError
from brewery.pot.declared import StrPath, callers_place
from brewery.pot.tracebacks import with_users_frames

if TYPE_CHECKING:
    from brewery.coordinator.cluster.executor import Executor
    from brewery.coordinator.run.report import Report, Settings
    from brewery.plan.job import Job

_MAX_BREWERS = 1024
_ARGUMENTS = {"--workers": "brewers", "--listen": "listen", "--key-file": "key_file", "--dask": "dask"}


class Brewery:
    """Starts brewers, and keeps them until it is closed, dropped, or the program ends. Threads may share one.

    The arguments are the flags of `brewery run`, with `brewers` for `--workers`. A size is bytes, or text: `4MB`.

    >>> pot = Pot().add_source(Fill.rows([{"kegs": 3}])).add_ingredient(Pour.csv("kegs.csv"))
    >>> with Brewery(brewers=1, memory="500MB") as brewery:
    ...     [pot.brew(brewery).rows_written for _ in range(2)]
    [1, 1]
    """

    @with_users_frames
    def __init__(
        self,
        brewers: int | None = None,
        *,
        chunk_size: int | str | None = None,
        memory: int | str = "2GB",
        listen: str | None = None,
        key_file: StrPath | None = None,
        dask: str | None = None,
        scratch: StrPath | None = None,
    ) -> None:
        if brewers is not None and not (type(brewers) is int and 0 <= brewers <= _MAX_BREWERS):
            raise JobError(f"brewers must be a whole number from 0 to {_MAX_BREWERS}, not {brewers!r}")
        # The pool starts first, so that the fork server imports Polars while this process imports the rest.
        pool = Pool() if dask is None and brewers != 0 else None
        try:
            from brewery.coordinator.cluster.choice import open_executor
            from brewery.coordinator.run.report import Settings

            chunk_bytes = None if chunk_size is None else _size("chunk_size", chunk_size)
            place = None if scratch is None else os.fspath(scratch)
            self._settings = Settings(chunk_bytes, _size("memory", memory), scratch=place)
            self._executor = open_executor(brewers, listen=listen, key_file=key_file, dask=dask, pool=pool)
        except BaseException as error:
            if pool:
                pool.close()
            if isinstance(error, JobError):
                for flag, argument in _ARGUMENTS.items():
                    error.message = error.message.replace(flag, argument)
            raise
        self._owner = os.getpid()
        self._finalizer = weakref.finalize(self, _abandon, self._executor, self._owner)

    @with_users_frames
    def run(self, job: Job) -> Report:
        """Run a job that is already built. `Pot.brew` is the usual way here."""
        return run_guarded(job, *self._engine())

    def _engine(self) -> tuple[Executor, Settings]:
        if not self._finalizer.alive:
            raise JobError("this Brewery is closed", hint="Brew inside its `with` block, or make a new one.")
        if os.getpid() != self._owner:
            raise JobError("this Brewery belongs to the process that made it", hint="Make a new one after a fork.")
        return self._executor, self._settings

    def close(self) -> None:
        """End the brewers, and wait for that."""
        if self._finalizer.detach() and os.getpid() == self._owner:
            self._executor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def engine_of(brewery: Brewery | None) -> Iterator[tuple[Executor, Settings]]:
    """The brewers and settings of this brewery, or of one that lasts as long as the block."""
    if not isinstance(brewery, Brewery | None):
        raise JobError(f"expected a Brewery, not {brewery!r}", callers_place())
    with nullcontext(brewery) if brewery else Brewery() as own:
        yield own._engine()


def run_guarded(job: Job, executor: Executor, settings: Settings) -> Report:
    """Run a job, unless it would append the same files a second time without being asked to."""
    from brewery.coordinator.run.job import run_job
    from brewery.workflow.history.appends import RerunGuard

    guard = RerunGuard(job)
    report = run_job(job, executor, settings, vet=guard.check)
    guard.record(report)
    return report


def _size(argument: str, value: int | str) -> int:
    from brewery.declarations.sizes import parse_size

    try:
        return parse_size(str(value))
    except ValueError as error:
        raise JobError(f"{argument}: {error}") from None


def _abandon(executor: Executor, owner: int) -> None:
    if os.getpid() != owner:
        return
    if threading.current_thread() is threading.main_thread():
        executor.close()
    else:  # The garbage collector may be running in the executor's own thread, which closing waits for.
        threading.Thread(target=executor.close).start()
