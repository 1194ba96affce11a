"""The coordinator's end of one destination: it hands results to the writer, and counts them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from brewery.connectors.base import BlockWriter, Brewers, Writer
from brewery.coordinator.run.budget import Budget
from brewery.coordinator.run.ledger import Ledger
from brewery.coordinator.run.shuffle_store import Shelves
from brewery.ops.emit import Emit
from brewery.ops.work import Emitted
from brewery.piece import Extent, Piece
from brewery.plan.nodes import SinkNode
from brewery.storage.local.mounts import TAKE_SEVERAL_WRITERS
from brewery.wire.messages import SharedOutput

if TYPE_CHECKING:
    from brewery.connectors.backup import Backup
    from brewery.coordinator.run.stages import Stages


class Delivery:
    """The `Receiver` that hands a stage's results to one destination's writer."""

    def __init__(self, sink: SinkNode, writer: Writer, ledger: Ledger, budget: Budget, backup: Backup | None) -> None:
        self.sink = sink
        self.destination = sink.destination
        self.rows = 0
        self.writer = writer
        self._file = writer.framing.output if writer.framing else writer.file
        self._shareable = self._file.draft.shareable if self._file else None
        self._ledger = ledger
        self._backup = backup
        self.shelves: Shelves | None = None
        self.lends_shelves = False
        if isinstance(writer, BlockWriter):
            self.shelves = Shelves(budget, for_output=True)
            self.lends_shelves = self.shelves.are_shared or not writer.can_stream
            budget.cleanup.callback(self.shelves.close)

    def __call__(self, output: Emitted) -> None:
        if self._ledger.will_fail:
            return
        if isinstance(self.writer, BlockWriter):
            assert output.description
            self.writer.add_block(output.description, self._kept(output) if output.shelved else output.data)
        elif output.description is None:
            if self._backup:
                self._backup.write(output.data, output.rows)
            self.writer.write(output.data, output.rows)
        else:
            assert self.writer.framing
            self.writer.framing.write_part(output.description, output.data, output.placed_bytes)
        if output.placed_bytes:
            assert self._shareable
            self._shareable.skip(output.placed_bytes)
        self.rows += output.rows
        self._ledger.counts["bytes written"] += 0 if self.shelves else output.size_bytes
        self._ledger.counts["written"] += output.rows if self.sink.is_main else 0

    def finish(self, stages: Stages) -> None:
        """After the last result: do the work that had to wait for it."""

        def store(pieces: Iterable[Piece]) -> Iterator[tuple[bytes, Extent]]:
            assert self.shelves
            for output in stages.copy_blocks(pieces, Emit(self.writer.encoder), self.shelves):
                assert output.description
                yield output.description, self._kept(output)

        if isinstance(self.writer, BlockWriter):
            assert self.shelves
            self.writer.make_files(Brewers(stages.scan, store, self.shelves.are_shared))
        self.writer.finish(stages.scan)

    def empties_table(self) -> bool:
        """Whether the commit would delete rows and put none in their place, without `load.allow_empty`."""
        return not self.rows and not self.destination.load.allow_empty and self.writer.replaces_rows()

    def shared_output(self, channel: int) -> SharedOutput | None:
        """Describe the output for brewers to write to directly, or return None if they cannot."""
        framing = self.writer.framing
        if not self._file or not self._shareable or (framing and framing.is_waiting):
            return None
        if not (shared := self._shareable.share()):
            return None
        is_for_other_hosts = self._shareable.file_system() in TAKE_SEVERAL_WRITERS
        may_vary = bool(framing or self._file.compress)
        return SharedOutput(channel, *shared, is_for_other_hosts, may_vary, framing.split if framing else None)

    def written(self) -> int:
        assert self._shareable
        if self.writer.framing:  # The header waits for the first batch.
            self.writer.framing.write_part(b"", memoryview(b""), 0)
        else:
            self.writer.write(memoryview(b""), 0)
        return self._shareable.offset()

    def _kept(self, output: Emitted) -> Extent:
        assert self.shelves
        file, start, offsets = self.shelves.keep(output)
        return Extent(file, start, offsets[-1])
