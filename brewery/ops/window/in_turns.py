"""Window functions over partitions too large for one batch.

The rows are sorted, and their batches are done one after another. Each is given the end of the one before it. What it
needs of later ones, their first rows and the totals of partitions that extend into them, is collected beforehand.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import msgpack

from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.keys import key_frame
from brewery.ops.series import pick, repeated
from brewery.ops.shuffle.blocks import Block, Format
from brewery.ops.shuffle.sort import run_ids
from brewery.ops.window.functions import ComputeWindow, SortedRows, total_name
from brewery.ops.work import Emitted, Work
from brewery.record import record
from brewery.schema import HIDDEN_MARK, INT, casts

TASK = f"{HIDDEN_MARK}task"


@record
class Heads(Op):
    """The first rows of each task, marked with its position."""

    rows: int

    def apply(self, batch: Batch, work: Work) -> Batch:
        head = batch.slice(0, self.rows)
        return head.with_values(TASK, repeated(work.index, head.height), INT)


@record
class EdgePartitions(Op):
    """The rows of a batch's first and last partitions."""

    window: ComputeWindow

    def apply(self, batch: Batch, work: Work) -> Batch:
        groups = run_ids(batch, self.window.partition)
        return batch.filter((groups == 0) | (groups == groups.max())) if batch.height else batch


@dataclass
class Carry:
    """The end of the latest batch. It changes in the coordinator, between one task's program and the next."""

    data: bytes = b""
    seeds: dict[str, float | str | None] = field(default_factory=dict)

    def receive(self, emitted: Emitted) -> None:
        self.data, self.seeds = msgpack.unpackb(emitted.data)


@record
class ContinueWindow(Op):
    window: ComputeWindow
    format: Format
    carry: Carry
    heads: Block
    totals: Block | None

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        if not batch.height:
            return None
        offsets = [0, *(function.looks_back for function in self.window.functions)]
        before, heads = self.format.decode([self.carry.data]), self.heads.batch
        after = heads.filter(heads[TASK] > work.index).slice(0, -min(offsets))
        both = Batch.concat([part.select(self.format.types) for part in (before, batch, after)])
        rows = SortedRows(self.window, both, before.height - 1, self.carry.seeds)
        results = rows.results(work)

        end = before.height + batch.height
        tail, _ = self.format.encode(both.slice(max(end - max(*offsets, 1), 0), end))
        seeds = {name: _plain(values.to_physical()[end - 1]) for name, values in rows.running.items()}
        work.emit(msgpack.packb((memoryview(tail), seeds)), 0)
        if self.totals:
            results |= self._whole_totals(both, self.totals.batch, results)
        return both.with_columns({**both.columns, **results}).slice(before.height, end)

    def _whole_totals(self, batch: Batch, totals: Batch, partial: dict[str, LazyColumn]) -> dict[str, LazyColumn]:
        keys = self.window.partition
        matches = repeated(0, batch.height, pl.UInt32)
        if keys:
            own, others = key_frame(batch, keys), key_frame(totals, keys).with_row_index()
            matches = own.join(others, own.columns, how="left", nulls_equal=True, maintain_order="left")["index"]
        results = {}
        for total in self.window.totals:
            whole, own_column = pick(totals[total_name(total.name)], matches), partial[total.name]
            type = totals.columns[total_name(total.name)].type
            here = (
                own_column.values() if own_column.type == type else casts.to_text(own_column.values(), own_column.type)
            )
            results[total.name] = LazyColumn(type, whole.zip_with(matches.is_not_null(), here))
        return results


def _plain(value: Any) -> Any:
    """Send an int as text, since msgpack cannot hold 128 bits."""
    return str(value) if type(value) is int else value
