"""What both ends of a connection between hosts agree on: addresses, socket options and the framing of messages."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgpack
import zmq

from brewery.errors import JobError, shorten

FRAME_BYTES = 256 << 10
"""Messages travel in frames of this size at most. Each frame counts as a sign of life, however slow the link."""
SILENCE_S = 10.0
"""A connection that is silent for this long is closed."""


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        match = re.fullmatch(r"(?:tcp://)?(?:\[([0-9A-Fa-f:.]+)\]|(\w[\w.-]*|\*)):(\d{1,5})/?", text, re.ASCII)
        if not match or int(match[3]) > 65535:
            raise JobError(f"{shorten(text)} is not an address; write it as tcp://HOST:PORT")
        return cls(match[1] or match[2], int(match[3]))

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    def __str__(self) -> str:
        return f"tcp://[{self.host}]:{self.port}" if self.is_ipv6 else f"tcp://{self.host}:{self.port}"


def configure(socket: zmq.Socket[bytes], address: Address) -> None:
    socket.ipv6 = address.is_ipv6
    socket.linger = 0
    socket.hwm = 0  # The dispatcher bounds what is in flight.
    socket.maxmsgsize = FRAME_BYTES + 1024  # Encryption adds a little.
    # ZeroMQ's own thread answers these, so a brewer stays alive through a task that holds the interpreter's lock.
    socket.heartbeat_ivl = int(SILENCE_S * 200)
    socket.heartbeat_timeout = int(SILENCE_S * 1000)


def split(parts: Sequence[bytes | memoryview]) -> list[bytes | memoryview]:
    """The frames for a message: the sizes of its parts, and then their bytes."""
    views = [memoryview(part) for part in parts]
    sizes = msgpack.packb([view.nbytes for view in views])
    return [sizes, *(view[at : at + FRAME_BYTES] for view in views for at in range(0, view.nbytes, FRAME_BYTES))]


def join(frames: Sequence[zmq.Frame]) -> list[memoryview]:
    """Undo `split`. Raises ValueError or TypeError for frames that it did not make."""
    sizes = msgpack.unpackb(frames[0].buffer)
    whole = memoryview(b"".join(frame.buffer for frame in frames[1:]))
    if min(sizes) < 0 or sum(sizes) != len(whole):
        raise ValueError("the sizes do not add up")
    return [whole[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
