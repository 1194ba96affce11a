"""The coordinator's end of one destination: it hands results to the writer, and counts them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from brewery.connectors.base import Writer
from brewery.coordinator.run.ledger import Ledger
from brewery.ops.work import Emitted
from brewery.plan.nodes import SinkNode
from brewery.storage.local.mounts import TAKE_SEVERAL_WRITERS
from brewery.wire.messages import SharedOutput

if TYPE_CHECKING:
    from brewery.connectors.backup import Backup


class Delivery:
    """The `Receiver` that hands a stage's results to one destination's writer."""

    def __init__(self, sink: SinkNode, writer: Writer, ledger: Ledger, backup: Backup | None = None) -> None:
        self.sink = sink
        self.destination = sink.destination
        self.rows = 0
        self.writer = writer
        self._file = writer.framing.output if writer.framing else writer.file
        self._shareable = self._file.draft.shareable if self._file else None
        self._ledger = ledger
        self._backup = backup

    def __call__(self, output: Emitted) -> None:
        if self._ledger.will_fail:
            return
        if output.description is None:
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
        self._ledger.counts["bytes written"] += output.size_bytes
        self._ledger.counts["written"] += output.rows if self.sink.is_main else 0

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
