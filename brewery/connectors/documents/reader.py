"""Reading documents, whose columns are known only once all of them have been seen.

They are copied to a scratch file as JSON Lines, and read from there. That keeps memory flat, keeps a key that first
appears in the last document, and frees the server before the first step runs.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

from brewery.connectors.base import Brew, Reader
from brewery.connectors.documents.pieces import Retyped
from brewery.connectors.json.reader import JsonLinesReader
from brewery.piece import Piece
from brewery.schema import Column, Type
from brewery.storage.spool import Spool

EXAMPLES = 1000
"""How many documents give the columns, if none matches."""


class Documents(ABC):
    """What a source has found in its store."""

    label: str
    notes: Sequence[str] = ()

    @abstractmethod
    def lines(self, brew: Brew) -> Iterator[bytes]:
        """The documents, as blocks of JSON Lines."""

    @abstractmethod
    def examples(self, brew: Brew) -> Iterator[bytes]:
        """If `lines` gave nothing: lines that show which columns there would have been."""

    @abstractmethod
    def settle(self, name: str, found: Column) -> Column:
        """Return the true type of a column that JSON alone shows as `found`. Call this after all lines are made."""

    def in_order(self, names: Iterable[str]) -> Iterable[str]:
        """Arrange the columns, which come in the order in which they first appear."""
        return names

    @abstractmethod
    def close(self) -> None: ...


class DocumentReader(Reader):
    rereadable = True

    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._cleanup = ExitStack()
        self._types: dict[str, Type] = {}

    def infer_schema(self, brew: Brew) -> None:
        documents, spool = self._documents, self._cleanup.enter_context(Spool())
        text = spool.add(documents.lines(brew))
        self.size_bytes = text.size
        if not text.size:
            text = spool.add(documents.examples(brew))
        self._json = JsonLinesReader([(documents.label, text)], "document")
        self._json.infer_schema(brew)
        found = self._json.schema
        self.schema = {name: documents.settle(name, found[name]) for name in documents.in_order(found)}
        self._types = {name: column.type for name, column in self.schema.items() if column.type != found[name].type}
        self._order = list(self.schema) if list(self.schema) != list(found) else []
        no_longer_text = tuple(f"column {name!r} " for name in self._types)
        self.notes = [*documents.notes, *(note for note in self._json.notes if not note.startswith(no_longer_text))]

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        if self.size_bytes:
            for piece in self._json.pieces(chunk_bytes):
                yield Retyped.of(piece, self._types, self._order)

    def spread_sample(self, count: int) -> Piece | None:
        piece = self._json.spread_sample(count) if self.size_bytes else None
        return piece and Retyped.of(piece, self._types, self._order)

    def close(self) -> None:
        with self._cleanup:
            self._documents.close()
