"""The keys of the msgpack maps that pass between processes. Only type checkers import this module.

`messages.py` shows which keys go together in a message, and in what order the messages come.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict


class ToBrewer(TypedDict, total=False):
    welcome: None
    refused: str  # The reason.
    program: int  # The id of the stage whose pickled program follows.
    path: list[str]  # For local brewers: the coordinator's `sys.path`.
    task: int  # The id of the pickled task or grant that follows.
    of: int  # The id of that task's stage.
    fetch: bool  # Whether the task has remote parts, which the brewer should start to fetch at once.
    slot: int | None  # For local brewers: the slot of shared memory that is lent for the outputs.
    size: int  # Given if the pickled task lies in that slot, and the frame that follows is empty.
    proof: Mapping[str, bytes] | None  # For remote brewers: the digest of each file that the task reads.
    forget: int  # The id of a stage that is over.
    ping: None
    restart: None  # For remote brewers: the coordinator has dropped this one, which is stuck on an unwanted task.


class FromBrewer(TypedDict, total=False):
    """A remote brewer may send anything, so its messages are checked when they arrive."""

    hello: Mapping[str, str]  # A remote brewer's versions. A local brewer leaves this empty.
    pid: int  # With a local brewer's hello.
    done: int  # The id of the task.
    result: Sequence[Any]  # As `pack_result` made it.
    sizes: list[int] | None  # The size of each output in the lent slot, or None if the outputs follow as frames.
    unseen: int  # The id of a task whose files this brewer cannot see.


class ForkOrder(TypedDict, total=False):
    """Tells the fork server how many brewers to start, and how they reach their coordinator."""

    brewers: int
    socket: str  # For local brewers: the path of the coordinator's Unix socket.
    slots: int  # For local brewers: how many slots the shared memory has.
    connect: tuple[str, int]  # For remote brewers: the coordinator's host and port.
    keys: Sequence[tuple[bytes, bytes]]  # For remote brewers: the two key pairs.
