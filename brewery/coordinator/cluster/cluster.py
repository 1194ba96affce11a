"""Connects the dispatcher to real brewers. One thread polls the links and carries out the dispatcher's instructions.

Other threads never touch the dispatcher or a socket. They queue a function with `Cluster.call`, and wait on a future.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any, NamedTuple

import zmq

from brewery import native
from brewery.coordinator.cluster.dispatcher import Deliver, Dispatcher, Fail, GiveUp, Instruction, Send
from brewery.coordinator.cluster.executor import NoBrewers, Submit, depth_for, keeps_killing
from brewery.coordinator.cluster.link import Link, OpenStage, Peer
from brewery.coordinator.cluster.local import LocalLink
from brewery.coordinator.cluster.pool import Pool
from brewery.errors import OutsideError
from brewery.system import system
from brewery.wire.messages import Grant, Program, Result, Task, dump_for_this_host

if TYPE_CHECKING:
    from brewery.wire.keys import Keys
    from brewery.wire.tcp import Address

_TICK_S = 0.5
_MANY_BREWERS = 4
"""From this many brewers on, they write their own results. Fewer would not outrun the coordinator's writer."""


class _Pending(NamedTuple):
    stage: OpenStage
    task: Task
    future: Future[Result]


class Cluster:
    """Brewers behind ZeroMQ, as an `Executor`: `workers` of them on this host, and any that connect to `listen`."""

    def __init__(
        self,
        workers: int | None = None,
        pool: Pool | None = None,
        *,
        listen: tuple[Address, Keys] | None = None,
        dispatcher: Dispatcher | None = None,
    ) -> None:
        _keep_freed_buffers()
        self._workers = system.usable_cores() if workers is None else workers
        self.takes_grants = listen is not None or self._workers >= _MANY_BREWERS
        self._dispatcher = dispatcher or Dispatcher()
        self._ids = count()
        self._pending: dict[int, _Pending] = {}
        self._failure: BaseException | None = None
        self._calls: deque[Callable[[], None]] = deque()
        self._calling = threading.RLock()
        self._closing = False
        self._links: list[Link] = []
        self.address: Address | None = None
        """Where it listens, with the port that was chosen if that was 0."""
        if listen:
            from brewery.coordinator.cluster.remote import RemoteLink

            remote = RemoteLink(self, *listen)
            self._links.append(remote)
            self.address = remote.address
        if self._workers:
            self._local = LocalLink(self, self._workers, pool or Pool())
            self._links.append(self._local)
        elif pool:
            pool.close()
        self._woken, self._waker = os.pipe()
        os.set_blocking(self._waker, False)
        self._make_poller()
        self._thread = threading.Thread(target=self._serve, name="brewery-cluster", daemon=True)
        self._thread.start()

    @property
    def brewers(self) -> int:
        return max(self._workers, self.brewers_ready)

    @property
    def brewers_ready(self) -> int:
        """How many brewers have said hello, and are not known to be lost."""
        return self._dispatcher.brewers

    @property
    def waiting_for(self) -> str | None:
        return None if self.brewers else f"a brewer to connect to {self.address}"

    def wait_for_brewer(self) -> None:
        """Return once a brewer has started, or raise the reason why none will."""
        while not self.brewers_ready:
            if self._failure:
                raise self._failure
            sleep(0.01)

    @contextmanager
    def stage(self, program: Program) -> Iterator[Submit]:
        stage = OpenStage(next(self._ids), program, dump_for_this_host(program) if self._workers else b"")
        if self.address:
            from brewery.wire.programs import PortableProgram

            stage.portable = PortableProgram(program)
        try:
            yield partial(self._submit, stage)
        finally:
            stage.is_over = True
            self.call(partial(self._forget, stage))

    def close(self) -> None:
        with self._calling:
            if self._closing:
                return
            self._calls.append(partial(self._fail_all, _shut_down()))
            self._closing = True
            self._wake()
        self._thread.join()
        for link in self._links:
            link.close()
        os.close(self._woken)
        os.close(self._waker)

    def call(self, function: Callable[[], None]) -> None:
        with self._calling:
            if not self._closing:
                self._calls.append(function)
                self._wake()

    def _wake(self) -> None:
        with suppress(BlockingIOError):  # A full pipe wakes the thread as well.
            os.write(self._waker, b"!")

    def _submit(self, stage: OpenStage, task: Task, granted: tuple[Peer, Grant] | None = None) -> Future[Result]:
        pending = _Pending(stage, task, Future())
        with self._calling:
            if self._closing:
                raise _shut_down()
            self.call(partial(self._enqueue, pending, granted))
        return pending.future

    def _claim(self, stage: OpenStage, task: Task, peer: Peer, task_id: int, offset: int | None) -> Future[Result]:
        """Send a grant. The dispatcher sees the same task again, so if `peer` is lost, another brewer redoes it."""
        return self._submit(stage, task._replace(hold_from=None), (peer, Grant(task_id, offset)))

    # All that follows runs in the cluster's thread. First come the `Events` of its links.

    def joined(self, peer: Peer) -> None:
        self._carry_out(self._dispatcher.joined(peer, monotonic()))

    def left(self, peer: Peer, death: str | None) -> None:
        self._carry_out(self._dispatcher.left(peer, death, monotonic()))

    def answered(self, peer: Peer, task_id: int, result: Result) -> None:
        if result.held_bytes and (pending := self._pending.get(task_id)):
            result.claim = partial(self._claim, pending.stage, pending.task, peer, task_id)
        self._carry_out(self._dispatcher.answered(peer, task_id, monotonic()), result)

    def fork_server_died(self) -> None:
        self._links.remove(self._local)
        try:
            self._local.close()
            if not self._local.has_worked:
                raise self._local.pool.failure()
            self._local = LocalLink(self, self._workers, Pool())
            self._links.append(self._local)
        finally:
            self._make_poller()

    def _make_poller(self) -> None:
        self._handlers: dict[Any, Callable[[], None]] = {self._woken: self._run_calls}
        for link in self._links:
            self._handlers.update(link.sources)
        self._poller = zmq.Poller()
        for source in self._handlers:
            self._poller.register(source, zmq.POLLIN)

    def _serve(self) -> None:
        next_tick = monotonic()
        while not self._closing or self._calls:
            try:
                poller = self._poller
                for source, _ in poller.poll(int(_TICK_S * 1000)):
                    if poller is self._poller:  # A new poller means that this source may have been closed.
                        self._handlers[source]()
                if monotonic() >= next_tick:
                    next_tick = monotonic() + _TICK_S
                    for link in self._links:
                        link.tick()
                    self._restart_stuck_brewers()
                    self._carry_out(self._dispatcher.ticked(monotonic()))
            except Exception as error:
                self._fail_all(error)
                self._wake()  # The error may have left queued calls unrun.

    def _restart_stuck_brewers(self) -> None:
        for peer in self._dispatcher.stuck(monotonic()):
            assert isinstance(peer, Peer)
            peer.link.restart(peer)

    def _fail_all(self, error: BaseException) -> None:
        """Fail every task from now on, so that no run waits for ever."""
        self._failure = self._failure or error
        for task, pending in self._pending.items():
            self._dispatcher.cancelled(task)
            pending.future.set_exception(self._failure)
        self._pending.clear()

    def _run_calls(self) -> None:
        os.read(self._woken, 1 << 16)
        while self._calls:
            self._calls.popleft()()

    def _enqueue(self, pending: _Pending, granted: tuple[Peer, Grant] | None) -> None:
        if self._failure:
            pending.future.set_exception(self._failure)
            return
        task = next(self._ids)
        self._pending[task] = pending
        if granted and self._dispatcher.handed(task, granted[0], monotonic()):
            peer, grant = granted
            peer.link.send(peer, task, pending.stage, grant)
        else:
            self._carry_out(self._dispatcher.submitted(task, monotonic(), depth_for(pending.task)))

    def _forget(self, stage: OpenStage) -> None:
        for task in [task for task, pending in self._pending.items() if pending.stage is stage]:
            del self._pending[task]
            self._dispatcher.cancelled(task)
        for link in self._links:
            link.forget(stage)

    def _carry_out(self, instructions: list[Instruction], result: Result | None = None) -> None:
        for instruction in instructions:
            match instruction:
                case Send(task, peer):
                    assert isinstance(peer, Peer)
                    peer.link.send(peer, task, self._pending[task].stage, self._pending[task].task)
                case Deliver(task):
                    assert result
                    self._pending.pop(task).future.set_result(result)
                case Fail(task, death):
                    pending = self._pending.pop(task)
                    pending.future.set_exception(keeps_killing(pending.task, death))
                case GiveUp(task):
                    error = NoBrewers(self.waiting_for or "a brewer to start", self._dispatcher.patience_s)
                    self._pending.pop(task).future.set_exception(error)


def _keep_freed_buffers() -> None:
    """Make glibc reuse the large buffers of each chunk, which are slow to get anew from the kernel.

    glibc keeps freed buffers up to the largest size that it has seen freed, if that is under 32 MB. So allocating and
    freeing one of 30 MB is enough.
    """
    native.Bytes(30 << 20)


def _shut_down() -> OutsideError:
    return OutsideError("the brewers were shut down")
