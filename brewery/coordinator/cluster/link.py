"""The interface between a cluster and one way of reaching brewers. All of it runs in the cluster's thread."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from brewery.wire.messages import Grant, Program, Result, Task

if TYPE_CHECKING:
    from brewery.wire.programs import PortableProgram


@dataclass(eq=False)
class OpenStage:
    id: int
    program: Program
    pickled: bytes
    """For brewers on this host, if there are any."""
    portable: PortableProgram | None = None
    """For those on other hosts, if there may be any."""
    is_over: bool = False


@dataclass(eq=False)
class Peer:
    """One brewer, from its hello until it is lost. A brewer that says hello again becomes a new peer."""

    link: Link
    name: bytes
    stages: set[int] = field(default_factory=set)
    """The ids of the stages whose programs this brewer has been sent."""


class Link(Protocol):
    @property
    def sources(self) -> Mapping[Any, Callable[[], None]]:
        """The sockets and descriptors to poll, each with the function to call when it is readable."""

    def send(self, peer: Peer, task_id: int, stage: OpenStage, task: Task | Grant) -> None:
        """Never blocks, and never calls the cluster back before it returns."""

    def forget(self, stage: OpenStage) -> None: ...

    def restart(self, peer: Peer) -> None:
        """End a brewer in the middle of its task. Its fork server replaces it."""

    def tick(self) -> None: ...

    def close(self) -> None: ...


class Events(Protocol):
    """What a link tells its cluster."""

    def joined(self, peer: Peer) -> None: ...

    def left(self, peer: Peer, death: str | None) -> None:
        """`death` says how it died, if its task may be to blame."""

    def answered(self, peer: Peer, task_id: int, result: Result) -> None: ...

    def fork_server_died(self) -> None: ...

    def call(self, function: Callable[[], None]) -> None:
        """From any thread: have the cluster's thread call a function."""
