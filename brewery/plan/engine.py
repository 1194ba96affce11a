"""What a plan asks of the coordinator, and what it hands over to be run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from brewery.ops.base import Op
from brewery.ops.work import Emitted
from brewery.piece import Piece
from brewery.record import record
from brewery.schema import Schema
from brewery.wire.messages import Task

if TYPE_CHECKING:
    from brewery.connectors.base import Destination, Reader, Source, Writer
    from brewery.plan.shelf import Budget

Receiver = Callable[[Emitted], None]
"""Gets an op's outputs in input order. Their data is valid only during the call."""


class Feed(Protocol):
    """Where a stage's rows come from. `Reader` explains each member."""

    @property
    def size_bytes(self) -> int | None: ...

    @property
    def rereadable(self) -> bool: ...

    def pieces(self, chunk_bytes: int) -> Iterator[Piece | Task]:
        """A task is a piece that was read before, and that keeps its numbers."""

    def spread_sample(self, count: int) -> Piece | None: ...


class Planned(NamedTuple):
    op: Op
    step: str | None
    receiver: Receiver | None = None


@record
class Leg:
    """One feed, and what is done to its rows. A table has several after a union."""

    feed: Feed
    ops: tuple[Planned, ...] = ()
    in_order: bool = True
    """Origins rise from row to row, so the first fault found is the earliest."""
    as_done: bool = False
    """Its pieces guess nothing, and their results may be received in any order."""
    chunk_scale: float | None = None
    """Above one where tasks shrink their rows, and below where they multiply them. If None, the op count decides."""
    log: list[Task] | None = None
    """Collects the tasks as they were accepted."""
    other_origins: frozenset[object] = frozenset()
    """After a union, the origins of the other legs' text, whose notations need not be tried on these rows."""
    source: Reader | None = None
    """Set if the leg is the first to read the rows of a source."""

    @property
    def replays(self) -> bool:
        return self.feed.rereadable and all(planned.op.replays for planned in self.ops)


class Engine(Protocol):
    """A plan is made twice. In the rehearsal `run` does nothing, so that every type is checked before a row moves."""

    rehearsing: bool
    keeps_rejects: bool
    budget: Budget
    params: Mapping[str, Any]

    def chunk_bytes(self, total_bytes: int | None) -> int: ...

    def read(self, source: Source) -> Reader:
        """The same reader each time for one source in one place of the plan."""

    def write(self, destination: Destination, schema: Schema) -> tuple[Writer, Receiver] | None:
        """None in the rehearsal."""

    def run(self, legs: Sequence[Leg], label: str, *, counts: bool = True) -> None:
        """Run one stage. Without `counts` its rows are a sample, and neither they nor their faults are reported."""

    def note(self, text: str) -> None:
        """Tell the user, in the summary, of something that was detected."""


class ColumnsUnknown(Exception):
    """Ends a rehearsal at a step whose columns depend on the data."""
