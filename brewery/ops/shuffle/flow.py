"""Ops that change how batches flow, and leave their rows alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.shuffle.routing import key_frame
from brewery.ops.work import Work
from brewery.record import record

_PROBE_ROWS = 2048


@dataclass(eq=False, repr=False)
class _Collected:
    is_worthwhile: bool
    batches: list[Batch] = field(default_factory=list)


@record
class Collect(Op):
    """Join the batches of a task into larger ones, with only these columns, so that more rows with each key meet.

    If the keys repeat often within one batch, it passes at once, while the processor's caches still hold it.
    """

    names: Sequence[str]
    keys: Sequence[str]
    max_rows: int

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        collected = work.state(lambda: _Collected(self._are_keys_varied(batch)))
        if not collected.is_worthwhile:
            return batch
        # The columns are built now, so that the batch's cells can be freed.
        columns = {name: LazyColumn(batch.columns[name].type, batch[name]) for name in self.names}
        collected.batches.append(Batch(columns, batch.height))
        return self.flush(work) if sum(each.height for each in collected.batches) >= self.max_rows else None

    def flush(self, work: Work) -> Batch | None:
        collected = work.state(lambda: _Collected(False))
        batches, collected.batches = collected.batches, []
        return Batch.concat(batches) if batches else None

    def _are_keys_varied(self, batch: Batch) -> bool:
        keys = key_frame(batch, self.keys).head(_PROBE_ROWS)
        return bool(self.keys) and keys.n_unique() >= keys.height // 4


class Renumber(Op):
    """Make the rows their own origins, as they must be once no single input row stands behind each."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        return work.number(batch)
