"""What a run needs from a load that covers only a part of its source: an incremental one, or a replay."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from brewery.connectors.base import Reader, Writer
    from brewery.coordinator.run.origins import Origins
    from brewery.ops.work import BadRow


class Increment(Protocol):
    """Chooses the rows to load, and commits a state with them. `StateStore` explains the steps of that commit."""

    def open(self) -> Reader: ...

    def digest_of(self, label: str) -> str | None:
        """Return the digest of a file that this run reads."""

    def require_news(self) -> None:
        """Called if no rows were read. It may raise `NothingNew`."""

    def announce(self, writer: Writer) -> None: ...

    def stage(self, writer: Writer, rows: int) -> None: ...

    def confirm(self) -> None: ...


class RejectSink(Protocol):
    """Takes the bad rows of a run. `commit` comes before the outputs' commits, and `confirm` after them."""

    count: int

    def add(self, bad_rows: Sequence[BadRow]) -> None: ...

    def first(self) -> str: ...

    def prepare(self, rows_read: int, writers: Sequence[Writer]) -> None: ...

    def commit(self) -> None: ...

    def confirm(self) -> None: ...

    def close(self) -> None: ...


OpenSource = Callable[[], "Reader"]
OpenRejects = Callable[["Origins"], RejectSink]
