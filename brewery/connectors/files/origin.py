"""`extract.origin`: adds each row's file and line as columns.

A brewer cannot know on which line its piece starts. So if the job uses `_line`, all pieces are first read to count
their lines. Those that hold bytes wait in a spool meanwhile.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from brewery.connectors.base import Brew
from brewery.connectors.files.pieces import FILE, LINE, OriginRows, RecordOrigin
from brewery.connectors.files.readers import FileReader, WrappingReader
from brewery.errors import JobError
from brewery.piece import Extent, Piece, read
from brewery.schema import INT, STR, Column, title
from brewery.storage.spool import Spool

if TYPE_CHECKING:
    from brewery.expr.functions.logic import Comparison


class OriginReader(WrappingReader):
    """For a replay, `records` says where each record came from."""

    def __init__(self, files: FileReader, spool: Spool, records: Sequence[RecordOrigin] = ()) -> None:
        super().__init__(files)
        self._spool, self._records = spool, records
        self._names: Collection[str] = (FILE, LINE)

    def infer_schema(self, brew: Brew) -> None:
        self._files.infer_schema(brew)
        if taken := [name for name in map(title, self._files.schema) if name.lower() in (FILE, LINE)]:
            raise JobError(f"the source has a column {taken[0]!r} already", hint="Remove `extract.origin`.")
        self.schema = {**self._files.schema, FILE: Column(STR, declared=True), LINE: Column(INT)}
        self._brew = brew
        self._catch_up()

    def restrict(self, names: Collection[str], comparisons: Sequence[Comparison]) -> None:
        own = self._files.schema
        self._names = [name for name in (FILE, LINE) if name in names]
        self._files.restrict([name for name in names if name in own], ())
        self._catch_up()

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        pieces = self._files.pieces(chunk_bytes)
        if LINE in self._names or self._records:
            yield from self._counted([self._spooled(piece) for piece in pieces])
        else:
            for piece in pieces:
                yield self._with_origin(piece, [1] * len(piece.segments))
        self._catch_up()

    def _counted(self, pieces: Sequence[Callable[[], Piece]]) -> Iterator[Piece]:
        next_lines: dict[str, int] = {}
        for lines, restore in zip([scan.lines for scan in self._brew(each() for each in pieces)], pieces, strict=True):
            piece = restore()
            first_lines = [each.first_line or next_lines.get(each.label, 1) for each in piece.segments]
            for segment, first, count in zip(piece.segments, first_lines, lines, strict=False):
                next_lines[segment.label] = first + count
            yield self._with_origin(piece, first_lines)

    def _with_origin(self, piece: Piece, first_lines: Sequence[int]) -> Piece:
        return OriginRows.around(piece, names=self._names, first_lines=first_lines, records=self._records)

    def _spooled(self, piece: Piece) -> Callable[[], Piece]:
        """Return what gives the piece back."""
        held = {at: self._spool.add([part]) for at, part in enumerate(piece.parts) if not isinstance(part, Extent)}
        light = piece.with_parts([held.get(at, part) for at, part in enumerate(piece.parts)])
        return lambda: light.with_parts(
            [bytes(read([part])) if at in held else part for at, part in enumerate(light.parts)]
        )
