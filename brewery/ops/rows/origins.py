"""Tells the coordinator which records the rows came from."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import pack_message
from brewery.record import record


class RowOrigins(NamedTuple):
    origins: Sequence[int]


@record
class ReportOrigins(Op):
    keeps_rows = True

    @property
    def reads(self) -> Collection[str]:
        return ()

    def apply(self, batch: Batch, work: Work) -> Batch:
        assert batch.origins
        work.emit(pack_message(RowOrigins(batch.origins.values().to_list())), 0)
        return batch
