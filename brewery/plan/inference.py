"""Learns a function's columns by trying it on the first rows that reach it.

Those rows are the same however the input is cut, and so the columns are too.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from brewery.errors import DataError
from brewery.functions.calls import Transform
from brewery.functions.inference import TRIAL_ROWS, FirstRows, Try
from brewery.lazy import pl
from brewery.ops.work import Emitted
from brewery.piece import Piece
from brewery.plan.engine import ColumnsUnknown, Feed, Leg
from brewery.plan.exchange import fed_by, shelve
from brewery.plan.feeds import Partitions
from brewery.plan.shelf import Shelf
from brewery.plan.table import Table
from brewery.schema import Column, Schema, Type, text_made_from
from brewery.storage.scratch import scratch_failed, scratch_folder
from brewery.wire.messages import Task

_GROWTH = 4
_SPOOL_BYTES = 32 << 20


def try_out(table: Table, op: Transform) -> tuple[Table, Schema | None]:
    """Return the table to go on with, and the columns that `op` makes; None if no row came to show them."""
    if table.engine.rehearsing:
        raise ColumnsUnknown
    table, shelf = _first_rows(table)
    outputs: list[tuple[bytes, Any]] = []

    def receive(output: Emitted) -> None:
        outputs.append((bytes(output.data), output.detail))

    fed_by(table, Partitions(shelf)).then(Try(op), receiver=receive).run()
    ((frame, detail),) = outputs
    if not shelf.rows and not detail.get("columns"):
        return table, None
    if "failure" in detail:
        table.then(op).run()  # Sampled rows have no line numbers, so the same failure is sought in a real run.
        raise DataError(
            f"on the first {min(shelf.rows, TRIAL_ROWS)} rows, {detail['failure'][0]}", hint=detail["failure"][1]
        )

    schema, made = {}, text_made_from(table.schema.values())
    for name, kind, offset_min, is_kept in detail["columns"]:
        foreign = pl.read_ipc_stream(frame).schema[name] if kind == "other" else None
        # Text that was only passed on is still in the source's notation, which a later cast needs to know.
        kept = table.schema[name]._replace(from_cells=False) if is_kept else None
        schema[name] = kept or (made if kind == "str" else Column(Type(kind, offset_min, foreign)))
    return table, schema


def _first_rows(table: Table) -> tuple[Table, Shelf]:
    """Read ever more pieces until they give enough rows. The table that is returned will read those again."""
    cleanup = table.engine.budget.cleanup
    feeds = [
        _Peeked(
            leg.feed,
            table.engine.chunk_bytes(leg.feed.size_bytes),
            cleanup.enter_context(SpooledTemporaryFile(_SPOOL_BYTES, dir=scratch_folder())),  # noqa: SIM115
        )
        for leg in table.legs
    ]
    count = 1
    while True:
        legs = []
        for leg, feed in zip(table.legs, feeds, strict=True):
            # An op with a receiver only copies rows out, as a destination does, and must see each once.
            legs.append(Leg(_Start(feed, count), tuple(planned for planned in leg.ops if not planned.receiver)))
            if not (is_whole := feed.ends_within(count)):
                break
        shelf = shelve(replace(table, legs=tuple(legs)).then(FirstRows()), counts=False)
        if is_whole or shelf.rows >= TRIAL_ROWS:
            again = (replace(leg, feed=feed) for leg, feed in zip(table.legs, feeds, strict=True))
            return replace(table, legs=tuple(again)), shelf
        count *= _GROWTH


class _Peeked:
    """A feed whose first pieces were taken early. They wait in a spool, since a stream cannot give them twice."""

    def __init__(self, feed: Feed, chunk_bytes: int, spool: IO[bytes]) -> None:
        self.size_bytes = feed.size_bytes
        self.rereadable = feed.rereadable
        self.spread_sample = feed.spread_sample
        self._rest = chain.from_iterable(map(feed.pieces, [chunk_bytes]))
        self._spool = spool
        self._offsets: list[int] = []

    def ends_within(self, count: int) -> bool:
        """Take pieces until `count` are held, and say whether the feed ran out."""
        for piece in islice(self._rest, max(count - len(self._offsets), 0)):
            try:
                self._offsets.append(self._spool.seek(0, 2))
                pickle.dump(piece, self._spool, pickle.HIGHEST_PROTOCOL)
            except OSError as error:
                raise scratch_failed(error) from None
        return len(self._offsets) < count

    def held(self) -> Iterator[Piece | Task]:
        for offset in self._offsets:
            self._spool.seek(offset)
            yield pickle.load(self._spool)

    def pieces(self, chunk_bytes: int) -> Iterator[Piece | Task]:
        return chain(self.held(), self._rest)


@dataclass
class _Start:
    feed: _Peeked
    count: int
    size_bytes = None
    rereadable = False

    def pieces(self, chunk_bytes: int) -> Iterator[Piece | Task]:
        return islice(self.feed.held(), self.count)

    def spread_sample(self, count: int) -> None:
        return None
