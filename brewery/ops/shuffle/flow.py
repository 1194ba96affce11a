"""Ops that change how batches flow, and leave their values alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from brewery import native
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.keys import detached, key_frame
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import STR

_PROBE_ROWS = 2048
_FEW_ROWS = 8192


@dataclass(eq=False, repr=False)
class _Collected:
    is_worthwhile: bool
    dictionaries: dict[str, native.Dictionary] = field(default_factory=dict)
    batches: list[Batch] = field(default_factory=list)


@record
class Collect(Op):
    """Join the batches of a task into larger ones, with only these columns, so that more rows with each key meet.

    If the keys already repeat often within a batch, it is passed on at once, while it is still in the CPU's cache.
    """

    names: Sequence[str]
    keys: Sequence[str]
    max_rows: int

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        collected = work.state(lambda: self._start(batch))
        if not collected.is_worthwhile:
            return batch
        collected.batches.append(detached(batch, self.names, collected.dictionaries))
        return self.flush(work) if sum(each.height for each in collected.batches) >= self.max_rows else None

    def flush(self, work: Work) -> Batch | None:
        collected = work.state(lambda: _Collected(False))
        batches, collected.batches = collected.batches, []
        return Batch.concat(batches) if batches else None

    def _start(self, batch: Batch) -> _Collected:
        probe = key_frame(batch.slice(0, _PROBE_ROWS), self.keys)
        texts = {key: native.Dictionary() for key in self.keys if batch.columns[key].type == STR}
        return _Collected(bool(self.keys) and probe.n_unique() >= probe.height // 4, texts)


class JoinSmallBatches(Op):
    """Join neighbouring batches of few rows, since later ops have a fixed cost for each."""

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        held = work.state(list[Batch])
        held.append(detached(batch, list(batch.columns), {}) if batch.height < _FEW_ROWS else batch)
        return self.flush(work) if sum(each.height for each in held) >= _FEW_ROWS else None

    def flush(self, work: Work) -> Batch | None:
        held = work.state(list[Batch])
        batches, held[:] = held[:], []
        return Batch.concat(batches) if batches else None


class Renumber(Op):
    """Number the rows afresh for messages, after a step whose rows no longer each come from one input row."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        return work.number(batch)


@record
class Head(Op):
    """Pass on the first rows of each task, and count the others as filtered."""

    rows: int

    def apply(self, batch: Batch, work: Work) -> Batch:
        head = batch.slice(0, max(self.rows - work.count_rows(batch), 0))
        work.counts["filtered"] += batch.height - head.height
        return head
