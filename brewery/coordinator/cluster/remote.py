"""The link to brewers on other hosts, over encrypted and authenticated TCP.

Every message is checked before it changes any state. A brewer that sends a malformed one is refused.
"""

from __future__ import annotations

import logging
import socket
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import zmq
from zmq.auth.thread import ThreadAuthenticator

from brewery.coordinator.cluster.link import Events, OpenStage, Peer
from brewery.errors import OutsideError
from brewery.system import system
from brewery.wire import tcp
from brewery.wire.keys import Keys
from brewery.wire.messages import (
    Grant,
    Result,
    Task,
    fetches,
    is_well_formed,
    pack_header,
    unpack_header,
    unpack_result,
)
from brewery.wire.shared_files import Proof, Prover, pack_task
from brewery.wire.versions import mismatch, versions

if TYPE_CHECKING:
    from brewery.wire.headers import FromBrewer, ToBrewer

_MAX_WARNINGS = 20
_MAX_CIPHER_THREADS = 16
_MALFORMED = "it sent a malformed message"


class _SentTask(NamedTuple):
    stage: OpenStage
    task: Task | Grant


@dataclass(eq=False)
class _RemotePeer(Peer):
    unanswered: dict[int, _SentTask] = field(default_factory=dict)
    unseen: set[int] = field(default_factory=set)
    """The stages in which this brewer could not see a file. Its later tasks in those stages carry their bytes."""
    programs: dict[int, bytes] = field(default_factory=dict)
    """The pickle that it was last sent for each stage."""


class _Packed(NamedTuple):
    program: bytes
    task: bytes
    proof: Proof | None


def _pack(stage: OpenStage, task: Task | Grant, prover: Prover | None) -> _Packed:
    assert stage.portable
    return _Packed(stage.portable.pickle(with_bytes=prover is None), *pack_task(task, prover))


class RemoteLink:
    def __init__(self, events: Events, address: tcp.Address, keys: Keys) -> None:
        self._events = events
        self._versions = versions()
        self._peers: dict[bytes, _RemotePeer] = {}
        self._provers: dict[int, Prover] = {}
        self._warned: set[str] = set()
        self._packer = ThreadPoolExecutor(1, "brewery-packer")
        """Reads and pickles tasks, which would stall the cluster's thread. A single thread keeps them in order."""
        self._packing = 0
        """How many tasks are with the packer. While there are none, one that is quick to pack is spared the detour."""

        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context(min(system.usable_cores(), _MAX_CIPHER_THREADS))
        # Without this, any client that knew the coordinator's public key would be let in.
        self._authenticator = ThreadAuthenticator(self._context)
        self._authenticator.start()
        only_brewers = SimpleNamespace(callback=lambda _domain, key: key == keys.brewer.public)
        self._authenticator.configure_curve_callback(credentials_provider=only_brewers)
        self._socket = self._context.socket(zmq.ROUTER)
        tcp.configure(self._socket, address)
        self._socket.router_mandatory = True
        self._socket.backlog = 1024
        self._socket.curve_publickey, self._socket.curve_secretkey = keys.coordinator
        self._socket.curve_server = True
        self._monitor = self._socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
        )
        self.sources: dict[Any, Callable[[], None]] = {
            self._socket: self._receive,
            self._monitor: self._warn_of_wrong_key,
        }
        try:
            host = address.host if address.is_ipv6 or address.host == "*" else socket.gethostbyname(address.host)
            self._socket.bind(str(address._replace(host=host)))
        except (OSError, UnicodeError, zmq.ZMQError) as error:
            self.close()
            reason = zmq.strerror(error.errno or 0) if isinstance(error, zmq.ZMQError) else "no host has this name"
            hint = "Name a free port, and an address of this host or 0.0.0.0 for all of them."
            raise OutsideError(f"cannot listen on {address}: {reason}", hint=hint) from None
        self.address = address._replace(port=int(self._socket.get_string(zmq.LAST_ENDPOINT).rpartition(":")[2]))

    def send(self, peer: Peer, task_id: int, stage: OpenStage, task: Task | Grant) -> None:
        assert isinstance(peer, _RemotePeer)
        peer.unanswered[task_id] = _SentTask(stage, task)
        prover = None if stage.id in peer.unseen else self._provers.setdefault(stage.id, Prover())
        is_quick = prover and (isinstance(task, Grant) or prover.is_ready_for(task.piece))
        if is_quick and not self._packing and stage.id in peer.programs and not stage.is_over:
            with suppress(Exception):  # The packer meets the same error, and has it reported.
                self._send_task(peer, task_id, _pack(stage, task, prover))
                return
        self._packing += 1
        packing = self._packer.submit(_pack, stage, task, prover)
        packing.add_done_callback(lambda _: self._events.call(partial(self._send_packed, peer, task_id, packing)))

    def forget(self, stage: OpenStage) -> None:
        self._provers.pop(stage.id, None)
        for peer in self._peers.values():
            peer.unseen.discard(stage.id)
            peer.programs.pop(stage.id, None)
            if stage.id in peer.stages:
                peer.stages.remove(stage.id)
                self._send_message(peer.name, {"forget": stage.id})

    def restart(self, peer: Peer) -> None:
        self._send_message(peer.name, {"restart": None})
        self._lose(peer.name, None)

    def tick(self) -> None:
        """Ping each brewer. ZeroMQ closes a silent connection, but reports that only when a message is sent to it."""
        for peer in list(self._peers.values()):
            if not self._send_message(peer.name, {"ping": None}):
                self._lose(peer.name, "died or was cut off")

    def close(self) -> None:
        self._packer.shutdown(wait=False, cancel_futures=True)
        self._socket.disable_monitor()
        self._monitor.close(linger=0)
        self._socket.close()
        self._authenticator.stop()
        self._context.destroy(linger=0)

    def _send_packed(self, peer: _RemotePeer, task_id: int, packing: Future[_Packed]) -> None:
        self._packing -= 1
        if self._peers.get(peer.name) is not peer or task_id not in peer.unanswered:
            return
        # Once a stage is over, the path of its scratch file may lead to another file, whose bytes must not be sent.
        if peer.unanswered[task_id].stage.is_over:
            self._answer(peer, task_id, Result())
            return
        try:
            packed = packing.result()
        except Exception as error:
            self._answer(peer, task_id, Result(error=error))
            return
        self._send_task(peer, task_id, packed)

    def _send_task(self, peer: _RemotePeer, task_id: int, packed: _Packed) -> None:
        (stage, task), (program, pickled, proof) = peer.unanswered[task_id], packed
        if peer.programs.get(stage.id) is not program:
            peer.stages.add(stage.id)
            peer.programs[stage.id] = program
            self._send_message(peer.name, {"program": stage.id}, program)
        fetch = proof is not None and fetches(task)
        self._send_message(peer.name, {"task": task_id, "of": stage.id, "fetch": fetch, "proof": proof}, pickled)

    def _receive(self) -> None:
        sender, *frames = self._socket.recv_multipart(copy=False)
        try:
            act = self._parse(sender.bytes, frames)
        except Exception:  # Any exception here was caused by the brewer's message.
            act = partial(self._refuse, sender.bytes, frames[0], _MALFORMED)
        act()

    def _parse(self, name: bytes, frames: list[zmq.Frame]) -> Callable[[], None]:
        """Check a message, and return the action that it calls for. This method changes no state."""
        head, *data = tcp.join(frames)
        header: FromBrewer = unpack_header(head)
        if "hello" in header:
            reason = mismatch(header["hello"], self._versions)
            return partial(self._refuse, name, frames[0], reason) if reason else partial(self._welcome, name)
        task_id = header["unseen"] if "unseen" in header else header["done"]
        peer = self._peers.get(name)
        if not peer or task_id not in peer.unanswered:  # A duplicate, or meant for a connection that has ended.
            return lambda: None
        if "unseen" in header:
            return partial(self._resend_with_bytes, peer, task_id)
        result = unpack_result(header["result"], data)
        if not is_well_formed(result, peer.unanswered[task_id].stage.program):
            raise ValueError(_MALFORMED)
        return partial(self._answer, peer, task_id, result)

    def _welcome(self, name: bytes) -> None:
        self._lose(name, None)
        self._peers[name] = _RemotePeer(self, name)
        self._send_message(name, {"welcome": None})
        self._events.joined(self._peers[name])

    def _resend_with_bytes(self, peer: _RemotePeer, task_id: int) -> None:
        stage, task = peer.unanswered[task_id]
        if stage.is_over:
            self._answer(peer, task_id, Result())
        else:
            peer.unseen.add(stage.id)
            self.send(peer, task_id, stage, task)

    def _answer(self, peer: _RemotePeer, task_id: int, result: Result) -> None:
        del peer.unanswered[task_id]
        self._events.answered(peer, task_id, result)

    def _refuse(self, name: bytes, frame: zmq.Frame, reason: str) -> None:
        self._send_message(name, {"refused": reason})
        self._warn(f"Refused a brewer at {frame.get('Peer-Address')}: {reason}.")
        self._lose(name, None)

    def _lose(self, name: bytes, death: str | None) -> None:
        if peer := self._peers.pop(name, None):
            self._events.left(peer, death)

    def _warn_of_wrong_key(self) -> None:
        self._monitor.recv_multipart()
        self._warn("Refused a connection that does not have this key.")

    def _warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(text)
            logging.getLogger("brewery").warning("%s", text)

    def _send_message(self, name: bytes, header: ToBrewer, *frames: bytes) -> bool:
        """Return False if the connection has ended."""
        try:
            self._socket.send_multipart([name, *tcp.split([pack_header(header), *frames])], zmq.NOBLOCK, copy=False)
        except zmq.ZMQError:
            return False
        return True
