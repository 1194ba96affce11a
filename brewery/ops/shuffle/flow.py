"""Ops that change how batches flow, and leave their rows alone."""

from __future__ import annotations

from collections.abc import Sequence

from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.shuffle.routing import key_frame
from brewery.ops.work import Work
from brewery.record import record

_PROBE_ROWS = 2048


@record
class Quietly(Op):
    """Repeat ops whose counts and faults an earlier pass has reported."""

    replays = True
    ops: Sequence[Op]

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        # Forget what the piece itself has reported, but not what later ops found in its earlier batches.
        del work.counts["read"], work.counts["skipped"]
        work.bad_rows[:] = [bad_row for bad_row in work.bad_rows if bad_row.step]
        unheard = Work()
        for op in self.ops:
            result = op.apply(batch, unheard)
            assert result is not None
            batch = result
        return batch


@record
class Collect(Op):
    """Make one batch of these columns of the whole task, so that more rows with each key meet.

    A batch whose keys repeat often as it is passes at once, while the processor's caches still hold it.
    """

    names: Sequence[str]
    keys: Sequence[str]

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        if work.channel not in work.held:
            keys = key_frame(batch, self.keys).head(_PROBE_ROWS)
            work.held[work.channel] = [] if self.keys and keys.n_unique() >= keys.height // 4 else None
        if work.held[work.channel] is None:
            return batch
        # Built at once, so that the batch's cells can go.
        columns = {name: LazyColumn(batch.columns[name].type, batch[name]) for name in self.names}
        work.held[work.channel].append(Batch(columns, batch.height))
        return None

    def flush(self, work: Work) -> Batch | None:
        batches = work.held.pop(work.channel, None)
        return Batch.concat(batches) if batches else None


class Renumber(Op):
    """Make the rows their own origins, as they must be once no single input row stands behind each."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        return work.number(batch)
