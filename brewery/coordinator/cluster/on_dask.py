"""Dask's workers as an `Executor`. Dask places and retries tasks; the coordinator orders and checks their results."""

from __future__ import annotations

import asyncio
import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from threading import Lock
from time import monotonic
from typing import Any
from uuid import uuid4

import distributed

from brewery.coordinator.cluster.dispatcher import PATIENCE_S
from brewery.coordinator.cluster.executor import NoBrewers, Submit, keeps_killing
from brewery.errors import OutsideError
from brewery.wire.messages import Program, Result, Task, unpack_header, unpack_result
from brewery.wire.programs import PortableProgram
from brewery.wire.shared_files import Prover, pack_task
from brewery.wire.versions import versions

_POLL_S = 1.0
_CONNECT_S = 30.0
_MAX_TASKS = 1024


def _brew_task() -> Callable[..., Any]:
    """Return a local function, which is pickled by value. One pickled by name would crash a worker without Brewery."""

    def brew(*arguments: Any) -> Any:
        from brewery.brewer.on_dask import brew_task

        return brew_task(*arguments)

    return brew


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A client that is closed while it looks for a lost scheduler logs that as an error, with a traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


@dataclass
class _DaskStage:
    name: str
    program: PortableProgram
    sent: dict[bool, Any] = field(default_factory=dict)
    """Dask futures of the pickled program, so that each worker fetches it once: with links, and with bytes."""
    sending: Lock = field(default_factory=Lock)
    prover: Prover | None = field(default_factory=Prover)
    """None once any worker could not see a file. Dask picks the worker, so all later tasks carry their bytes."""
    is_over: bool = False


class DaskExecutor:
    takes_grants = False  # Dask cannot be made to send a grant to the worker that holds the result.

    def __init__(self, address: str, patience_s: float = PATIENCE_S, connect_s: float = _CONNECT_S) -> None:
        self._address = address
        self._patience_s = patience_s
        # Dask warns of tasks that carry their input, but a worker that cannot see the file needs those bytes.
        warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
        logging.getLogger("distributed.client").addFilter(_is_worth_logging)
        connect: Any = distributed.Client
        try:
            self._client = connect(address, timeout=connect_s, set_as_default=False, name="brewery")
        except (OSError, ValueError, TypeError) as error:
            raise OutsideError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._waiters = ThreadPoolExecutor(_MAX_TASKS, "brewery-dask")
        """A thread for each task in flight, which reads its bytes if need be, and waits for its result."""
        self._ids = count()
        self._threads = 0
        self._counted_at = float("-inf")

    @property
    def brewers(self) -> int:
        if monotonic() - self._counted_at > _POLL_S and self._client.status == "running":
            self._counted_at = monotonic()
            with suppress(OSError):  # If the scheduler is lost, the tasks will report it.
                self._threads = sum(self._client.nthreads().values())
        return self._threads

    @property
    def waiting_for(self) -> str | None:
        return None if self.brewers else f"a worker to join the Dask cluster at {self._address}"

    @contextmanager
    def stage(self, program: Program) -> Iterator[Submit]:
        stage = _DaskStage(f"brewery-{uuid4().hex}", PortableProgram(program))

        def submit(task: Task) -> Future[Result]:
            return self._waiters.submit(self._brew, stage, task, next(self._ids))

        try:
            yield submit
        finally:
            stage.is_over = True

    def close(self) -> None:
        self._waiters.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    def _brew(self, stage: _DaskStage, task: Task, number: int) -> Result:
        while True:
            pickled, proof = pack_task(task, prover := stage.prover)
            if stage.is_over:
                raise CancelledError
            arguments = versions(), *self._program(stage, prover is None and stage.program.has_links), pickled, proof
            future = self._start(_brew_task(), *arguments, key=f"brew-{uuid4().hex}", priority=-number)
            try:
                reply = self._wait(stage, task, future)
            finally:
                future.release()
            if reply:
                return unpack_result(unpack_header(reply[0]), [memoryview(data) for data in reply[1:]])
            stage.prover = None

    def _program(self, stage: _DaskStage, with_bytes: bool) -> tuple[str, Any]:
        name = stage.name + "-whole" * with_bytes
        with stage.sending:
            if with_bytes not in stage.sent:
                # Unlike scattered data, the result of a task can be made again if its worker dies.
                pickled = stage.program.pickle(with_bytes=with_bytes)
                stage.sent[with_bytes] = self._start(bytes, pickled, key=f"{name}-program")
        return name, stage.sent[with_bytes]

    def _start(self, *call: Any, **options: Any) -> Any:
        try:
            return self._client.submit(*call, **options)
        except Exception as error:
            raise self._lost(error) from None

    def _wait(self, stage: _DaskStage, task: Task, future: Any) -> Any:
        """Dask's own timeout is no use: it cancels the download, which those of other tasks may have joined."""
        had_workers_at, arrival = monotonic(), None
        while not stage.is_over:
            try:
                arrival = arrival or self._download(future)
                if wait([arrival], _POLL_S).done:
                    return arrival.result()
            except distributed.KilledWorker as killed:
                raise keeps_killing(task, f"was the Dask worker at {killed.last_worker.address}") from None
            except (CancelledError, OSError) as error:
                raise self._lost(error) from None
            except Exception as error:  # `brew_task` raises nothing, so it never ran.
                hint = "Install the same Brewery on every Dask worker."
                cause = f"{type(error).__name__}: {error.__cause__ or error}"
                raise OutsideError(f"Dask could not start a task: {cause}", hint=hint) from None
            if not (wanted := self.waiting_for):
                had_workers_at = monotonic()
            elif monotonic() - had_workers_at > self._patience_s:
                raise NoBrewers(wanted, self._patience_s)
        raise CancelledError

    def _download(self, future: Any) -> Future[Any]:
        gathering = self._client.gather(future, asynchronous=True)
        return asyncio.run_coroutine_threadsafe(gathering, self._client.loop.asyncio_loop)

    def _lost(self, error: BaseException) -> OutsideError:
        return OutsideError(f"lost the Dask scheduler at {self._address}: {error}")
