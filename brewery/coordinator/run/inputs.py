"""Where a stage's pieces come from: a source, or the blocks that an earlier stage stored."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from typing import TYPE_CHECKING

from brewery.piece import Extent, Piece, read
from brewery.storage.spool import Spool
from brewery.wire.messages import Task

if TYPE_CHECKING:
    from brewery.connectors.base import Reader

Cut = Callable[[int], Iterable[Piece]]
"""Gives the pieces, in order, each of about this many bytes."""


class StageInput:
    """Pieces that one pipeline or more will read. They are cut once, so that a replay has the very same tasks."""

    def __init__(
        self,
        cut: Cut,
        size_bytes: int | None,
        *,
        rereadable: bool = True,
        sample: Callable[[int], Piece | None] = lambda count: None,
        reader: Reader | None = None,
        owners: object = None,
    ) -> None:
        self.size_bytes = size_bytes
        self.rereadable = rereadable
        self.spread_sample = sample
        """Gives rows from several places of the input; see `Reader.spread_sample`."""
        self.reader = reader
        self.keeps_tasks = False
        """Whether it will be read again."""
        self.tasks: Sequence[Task] | None = None
        """Once it has been read, the tasks as they were accepted."""
        self._cut = cut
        self._owners = owners
        """The stores that the pieces lie in, whose files close once nothing refers to them."""
        self._rest: Iterator[Piece] | None = None
        self._peeked: list[Extent] = []

    @classmethod
    def of_reader(cls, reader: Reader) -> StageInput:
        rereadable = reader.rereadable
        return cls(reader.pieces, reader.size_bytes, rereadable=rereadable, sample=reader.spread_sample, reader=reader)

    @classmethod
    def of_pieces(cls, pieces: Iterable[Piece], owners: object = None) -> StageInput:
        return cls(lambda _: pieces, 0, rereadable=False, owners=owners)

    def afresh(self) -> StageInput:
        """The same rows, for a reading that is not accounted for. It leaves this input as it is."""
        assert self.rereadable
        again = StageInput(self._cut, self.size_bytes, sample=self.spread_sample, owners=self)
        again.tasks = self.tasks
        return again

    def pieces(self, chunk_bytes: int) -> Iterator[Piece | Task]:
        """Give the pieces or, on a replay, the tasks of the first reading, which keep their numbers."""
        return iter(self.tasks) if self.tasks is not None else chain(self._unspooled(), self._uncut(chunk_bytes))

    def peek(self, count: int, chunk_bytes: int, cleanup: ExitStack) -> tuple[Iterator[Piece], bool]:
        """The first pieces, and whether that is all. They wait in a spool, since a pipe cannot give them twice."""
        if self.tasks is not None:
            return (task.piece for task in self.tasks[:count]), len(self.tasks) < count
        spool = cleanup.enter_context(Spool())
        for piece in islice(self._uncut(chunk_bytes), max(count - len(self._peeked), 0)):
            self._peeked.append(spool.add([pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)]))
        return islice(self._unspooled(), count), len(self._peeked) < count

    def _uncut(self, chunk_bytes: int) -> Iterator[Piece]:
        if self._rest is None:  # Cutting may fail, which must wait until the first piece is asked for.
            self._rest = chain.from_iterable(map(self._cut, [chunk_bytes]))
        return self._rest

    def _unspooled(self) -> Iterator[Piece]:
        return (pickle.loads(read([extent])) for extent in self._peeked)
