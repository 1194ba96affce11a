"""Infers the columns that a user's function makes, by calling it on the first rows that reach it."""

from __future__ import annotations

from typing import NamedTuple

from brewery.errors import BreweryError
from brewery.functions.calls import FunctionFailed, Transform
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import pack_message
from brewery.record import record
from brewery.schema import STR, Column, Schema, Type, casts, text_made_from

SAMPLE_ROWS = 100


class InferredColumn(NamedTuple):
    name: str
    type: Type
    is_passed_on: bool
    """Whether it is text whose values all came from the input column of the same name."""


class Inference(NamedTuple):
    """What a brewer tells the coordinator: the columns, or why there are none."""

    columns: list[InferredColumn]
    reason: str | None = None
    hint: str | None = None

    def schema(self, before: Schema) -> Schema:
        schema, made = {}, text_made_from(before.values())
        for name, packed, is_passed_on in self.columns:
            if (type := Type.from_message(packed)) != STR:
                schema[name] = Column(type)
            else:  # Text that was only passed on is still in its source's notation.
                schema[name] = before[name]._replace(from_cells=False) if is_passed_on else made
        return schema


@record
class InferColumns(Op):
    op: Transform

    def apply(self, batch: Batch, work: Work) -> None:
        work.emit(pack_message(self._infer(batch)), 0)

    def _infer(self, batch: Batch) -> Inference:
        sample_work = Work(keeps_rejects=True)
        batch = sample_work.number(batch.slice(0, SAMPLE_ROWS))
        try:
            result = self.op.transform(batch, sample_work)
        except FunctionFailed as failure:
            return Inference([], *failure.args)
        except BreweryError as error:
            return Inference([], error.message, error.hint)
        if sample_work.bad_rows and not result.height:
            return Inference([], sample_work.bad_rows[0].reason, sample_work.bad_rows[0].hint)

        return Inference([_inferred(name, batch, result) for name in result.columns])


def _inferred(name: str, given: Batch, result: Batch) -> InferredColumn:
    """A column takes its type from before the call where Polars cannot show that: an offset, a UUID, or JSON."""
    type, values = result.columns[name].type, result[name]
    if not (before := given.columns.get(name)):
        return InferredColumn(name, type, False)
    is_passed_on = type == STR and before.type.is_string and set(values) <= set(given[name])
    is_blank = type == STR and values.null_count() == len(values)
    has_offset = None not in (type.offset_min, before.type.offset_min) and type.unit == before.type.unit
    looks_alike = type.is_nested and type == casts.type_of(casts.outside_dtype(before.type))
    keeps_type = is_passed_on or is_blank or has_offset or looks_alike
    return InferredColumn(name, before.type if keeps_type else type, is_passed_on)
