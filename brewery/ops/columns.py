"""Ops that choose, add and convert columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from brewery import casts
from brewery.errors import shorten
from brewery.lazy import pl
from brewery.native import Notation
from brewery.notations import refusal
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.blocks import Block
from brewery.ops.series import repeated
from brewery.ops.work import Work
from brewery.record import record
from brewery.schema import HIDDEN_MARK, STR, Type


@record
class Project(Op):
    replays = True
    sources: Mapping[str, str]
    """Each column of the result, and the column that it is."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        return batch.with_slots({name: batch.slots[source] for name, source in self.sources.items()})


@record
class Constant(Op):
    replays = True
    name: str
    type: Type
    value: Any = None

    def apply(self, batch: Batch, work: Work) -> Batch:
        def repeat() -> pl.Series:
            return repeated(self.value, batch.height, self.type.dtype)

        return batch.with_values(self.name, repeat, self.type)


@record
class Convert(Op):
    replays = True
    name: str
    target: Type
    notation: Notation | None = None
    """How the text is written, if not as Brewery writes it."""

    def apply(self, batch: Batch, work: Work) -> Batch:
        slot = batch.slots[self.name]
        if slot.type == self.target:
            return batch
        notation = self.notation or casts.notation_of(self.target)
        cell = None
        if slot.type == STR and slot.cell is not None and self.target.kind != "other":
            cast = batch.parse(slot.cell, notation)
            values, bad = casts.unpack(cast)
            cell = slot.cell if cast.canonical else None
        else:
            values, bad = casts.convert(batch[self.name], slot.type, self.target, notation)
        if bad is not None:

            def explain(rows: Batch) -> list[tuple[str, str | None]]:
                texts = casts.to_text(rows[self.name], slot.type).to_list()
                if slot.type == STR and self.target.kind != "other":
                    reasons = {text: refusal(text, notation) for text in set(texts)}
                    return [reasons[text] for text in texts]
                return [(f"{shorten(text)} cannot be cast to {self.target} without loss", None) for text in texts]

            column = None if self.name.startswith(HIDDEN_MARK) else self.name
            batch, values = work.reject(batch, bad, column, explain), values.filter(~bad)
        return batch.with_values(self.name, values, self.target, cell)


@record
class Broadcast(Op):
    """Give every row the columns of a table of one row."""

    replays = True
    row: Block

    def apply(self, batch: Batch, work: Work) -> Batch:
        for name, slot in self.row.batch.slots.items():
            batch = batch.with_values(name, self.row.batch[name].new_from_index(0, batch.height), slot.type)
        return batch
