"""A brewer whose coordinator is on another host. It outlives each connection, and waits for the next."""

from __future__ import annotations

import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import zmq
from zmq.utils.monitor import recv_monitor_message

from brewery.brewer.loop import Message, serve
from brewery.wire import tcp
from brewery.wire.keys import Keys
from brewery.wire.messages import pack_header, unpack_header
from brewery.wire.versions import versions

if TYPE_CHECKING:
    from brewery.wire.headers import ToBrewer

_ENDINGS = (
    zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
_FAILED_HANDSHAKES = 3
"""Several are allowed, because one handshake may fail only because the coordinator was closing."""
_PAUSE_S = 0.1
_WATCH_S = 2
"""How often a brewer that is in the middle of a task looks whether the task is still wanted."""


def work_for(address: tcp.Address, keys: Keys, announce: Callable[[str], None]) -> str:
    """Do tasks for each coordinator that listens at the address. Return only when refused, with the reason."""
    context = zmq.Context()
    failures = 0
    while failures < _FAILED_HANDSHAKES:
        # A new socket for each connection, so that nothing queued for one coordinator can reach the next.
        with context.socket(zmq.DEALER) as dealer:
            connection = _CoordinatorConnection(dealer, address, keys)
            try:
                if connection.is_secured():
                    failures = 0
                    serve(connection.messages(announce), connection.has_message, connection.send)
                else:
                    # A coordinator with another key hangs up, but so does a tunnel to one that has not started yet.
                    # Only the first speaks ZeroMQ, and only that counts as a failure.
                    failures = failures + 1 if _speaks_zeromq(address) else 0
            finally:
                connection.close()
        if connection.refusal:
            return connection.refusal
        time.sleep(_PAUSE_S)
    return "it does not have this key"


class _CoordinatorConnection:
    def __init__(self, dealer: zmq.Socket[bytes], address: tcp.Address, keys: Keys) -> None:
        self.refusal: str | None = None
        self._dealer = dealer
        self._hello = pack_header({"hello": versions()})
        tcp.configure(dealer, address)
        dealer.connect_timeout = int(tcp.SILENCE_S * 1000)
        dealer.curve_serverkey = keys.coordinator.public
        dealer.curve_publickey, dealer.curve_secretkey = keys.brewer
        self._monitor = dealer.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | _ENDINGS, f"inproc://monitor-{time.monotonic_ns()}"
        )
        # No limit: events are not read during a task, and a full queue would block ZeroMQ's thread for good.
        self._monitor.hwm = 0
        self._using_sockets = threading.Lock()
        self._received: deque[Message] = deque()
        self._is_closed = threading.Event()
        dealer.connect(str(address))

    def is_secured(self) -> bool:
        """Wait for something to listen, and for the handshake with it."""
        return bool(recv_monitor_message(self._monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED)

    def messages(self, announce: Callable[[str], None]) -> Iterator[Message]:
        poller = zmq.Poller()
        for source in (self._dealer, self._monitor):
            poller.register(source, zmq.POLLIN)
        self.send([self._hello])
        threading.Thread(target=self._watch, daemon=True).start()
        while True:
            with self._using_sockets:
                if self._monitor in dict(poller.poll(0 if self._received else None)):
                    break
                message = self._received.popleft() if self._received else self._receive()
            header: ToBrewer = unpack_header(message[0])
            if "refused" in header:
                self.refusal = header["refused"]
                return
            if "restart" in header:
                break
            if "welcome" in header:
                announce("joined")
            yield message
        announce("left")

    def has_message(self) -> bool:
        with self._using_sockets:
            return bool(self._received or self._dealer.poll(0))

    def send(self, message: Message) -> None:
        with self._using_sockets, suppress(zmq.Again):
            if not self._monitor.poll(0):
                self._dealer.send_multipart(tcp.split(message), zmq.NOBLOCK, copy=False)

    def close(self) -> None:
        with self._using_sockets:
            self._is_closed.set()
            self._dealer.disable_monitor()
            self._monitor.close(linger=0)

    def _receive(self) -> Message:
        return tcp.join(self._dealer.recv_multipart(copy=False))

    def _watch(self) -> None:
        """End this process if it stays on a task after its coordinator has gone, or has dropped it."""
        is_unwanted = False
        while not self._is_closed.wait(_WATCH_S):
            with self._using_sockets:  # Between tasks, the main thread holds this while it waits.
                if self._is_closed.is_set():
                    return
                if is_unwanted:  # The main thread has had time to notice that, and to close.
                    os._exit(1)
                while self._dealer.poll(0):
                    self._received.append(self._receive())
                is_dropped = any("restart" in unpack_header(each[0]) for each in self._received)
                is_unwanted = is_dropped or bool(self._monitor.poll(0))


def _speaks_zeromq(address: tcp.Address) -> bool:
    with suppress(OSError), socket.create_connection(address, timeout=tcp.SILENCE_S) as probe:
        return probe.recv(1) == b"\xff"  # ZeroMQ sends its greeting first, and it starts with this byte.
    return False
