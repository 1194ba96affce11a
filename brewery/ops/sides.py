"""Marks the ops of a side output, so that it shares a pass with the main rows.

    cast → Fork → filter → emit → Rejoin → calculate → emit

A brewer takes each batch from a `Fork` through the side's ops, and then takes the same batch on from the `Rejoin`.
"""

from __future__ import annotations

from collections.abc import Iterable

from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.record import record

FILTERED_ASIDE = "filtered aside"
"""The count of rows that side outputs have dropped. They are still among the main rows, and so are not `filtered`."""


@record
class Fork(Op):
    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch


@record
class Rejoin(Op):
    def apply(self, batch: Batch, work: Work) -> None:
        return None


def find_sides(ops: Iterable[Op]) -> dict[int, int]:
    """Map the position of each `Fork` to that of its `Rejoin`. They nest as brackets do."""
    forks, sides = [], {}
    for position, op in enumerate(ops):
        if isinstance(op, Fork):
            forks.append(position)
        elif isinstance(op, Rejoin):
            sides[forks.pop()] = position
    return sides
