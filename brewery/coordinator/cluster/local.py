"""The link to brewers on this host: a Unix socket for messages, and shared memory for tasks and results."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgpack
import zmq

from brewery.coordinator.cluster.dispatcher import FETCH_DEPTH, MAX_DEATHS
from brewery.coordinator.cluster.link import Events, OpenStage, Peer
from brewery.coordinator.cluster.pool import Pool
from brewery.errors import OutsideError
from brewery.wire.messages import (
    Grant,
    Task,
    dump,
    dump_for_this_host,
    fetches,
    pack_header,
    unpack_header,
    unpack_result,
)
from brewery.wire.shared_memory import Arena, affordable_slots

if TYPE_CHECKING:
    from brewery.wire.headers import ForkOrder, FromBrewer, ToBrewer

_LARGE_TASK_BYTES = 64 << 10
"""A task that holds its rows, as one from a stream does, is quicker to pass through shared memory."""


class LocalLink:
    """The cluster replaces this link with a new one if its fork server dies."""

    def __init__(self, events: Events, workers: int, pool: Pool) -> None:
        self.has_worked = False
        """Whether any brewer has started and said hello."""
        self._events = events
        self._workers = workers
        self.pool = pool
        self._reports = msgpack.Unpacker()
        self._peers: dict[bytes, Peer] = {}
        self._pids: dict[bytes, int] = {}
        self._dead: set[bytes] = set()
        self._lent: dict[Peer, dict[int, int]] = {}
        """The arena slot lent with each task. It is free again only when the brewer has answered or died."""

        slots = affordable_slots((FETCH_DEPTH + 2) * workers + 2)
        self._arena = Arena(pool.arena_fd, slots)
        self._free_slots = list(reversed(range(slots)))  # A stack, so that the same few slots stay in the cache.
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.router_mandatory = True
        self._socket.hwm = 0  # The dispatcher bounds what is in flight.
        # Only this user can enter the folder, and so reach the socket. Its path must be short.
        folder = tempfile.mkdtemp(prefix="brewery-", dir=None if len(tempfile.gettempdir()) < 70 else "/tmp")
        self._path = f"{folder}/socket"
        self._socket.bind(f"ipc://{self._path}")
        order: ForkOrder = {"socket": self._path, "brewers": workers, "slots": slots}
        pool.start(msgpack.packb(order))
        self.sources: dict[Any, Callable[[], None]] = {self._socket: self._receive, pool.reports_fd: self._read_reports}

    def send(self, peer: Peer, task_id: int, stage: OpenStage, task: Task | Grant) -> None:
        if stage.id not in peer.stages:
            peer.stages.add(stage.id)
            # The owner's import path and working folder may have changed since the fork server started.
            path = [os.path.abspath(entry) for entry in sys.path]
            self._send_message(peer, {"program": stage.id, "path": path}, stage.pickled)
        if self._free_slots:
            self._lent[peer][task_id] = self._free_slots.pop()
        slot = self._lent[peer].get(task_id)
        pickled = dump_for_this_host(task) if isinstance(task, Task) and task.piece.remote_bytes else dump(task)
        header: ToBrewer = {"task": task_id, "of": stage.id, "fetch": fetches(task), "slot": slot}
        if slot is not None and len(pickled) >= _LARGE_TASK_BYTES and self._arena.put(slot, [memoryview(pickled)]):
            header["size"], pickled = len(pickled), b""
        self._send_message(peer, header, pickled)

    def forget(self, stage: OpenStage) -> None:
        for peer in self._peers.values():
            if stage.id in peer.stages:
                peer.stages.remove(stage.id)
                self._send_message(peer, {"forget": stage.id})

    def restart(self, peer: Peer) -> None:
        """Kill a brewer. It counts as gone only when the fork server says so, since it may still write to its slots."""
        with suppress(KeyError, ProcessLookupError):
            os.kill(self._pids.pop(peer.name), signal.SIGKILL)

    def tick(self) -> None:
        """The fork server watches over these brewers."""

    def close(self) -> None:
        self.pool.close()
        self._context.destroy(linger=0)
        with suppress(OSError):  # The fork server has removed the socket, unless it was killed.
            os.unlink(self._path)
        with suppress(OSError):
            os.rmdir(os.path.dirname(self._path))

    def _receive(self) -> None:
        sender, head, *frames = self._socket.recv_multipart(copy=False)
        name = sender.bytes
        header: FromBrewer = unpack_header(head.buffer)
        if "hello" in header and name not in self._dead:
            self.has_worked = True
            joiner = self._peers[name] = Peer(self, name)
            self._lent[joiner] = {}
            self._pids[name] = header["pid"]
            self._events.joined(joiner)
        elif peer := self._peers.get(name):
            slot = self._lent[peer].pop(header["done"], None)
            if slot is None or header["sizes"] is None:
                data = [frame.buffer for frame in frames]
            else:
                data = self._arena.get(slot, header["sizes"])
            result = unpack_result(header["result"], data)
            if slot is not None:
                weakref.finalize(result, self._free_slots.append, slot)
            self._events.answered(peer, header["done"], result)

    def _read_reports(self) -> None:
        reports = os.read(self.pool.reports_fd, 1 << 16)
        self._reports.feed(reports)
        for name, _, death in self._reports:
            self._lose(name, death)
        if not reports:
            for name in list(self._peers):
                self._lose(name, "died with the process that started it")
            self._events.fork_server_died()

    def _lose(self, name: bytes, death: str) -> None:
        if peer := self._peers.pop(name, None):
            self._pids.pop(name, None)
            self._free_slots += self._lent.pop(peer).values()
            self._events.left(peer, death)
        else:
            self._dead.add(name)  # Its hello may still arrive, and must then be ignored.
            if not self.has_worked and len(self._dead) == MAX_DEATHS * self._workers:
                raise OutsideError(f"brewers keep dying as they start; the last {death}")

    def _send_message(self, peer: Peer, header: ToBrewer, *frames: bytes) -> None:
        with suppress(zmq.ZMQError):  # The brewer has died, which the fork server is about to report.
            self._socket.send_multipart([peer.name, pack_header(header), *frames], copy=False)
