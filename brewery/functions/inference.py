"""Infers the columns that a user's function makes, by calling it on the first rows that reach it."""

from __future__ import annotations

from typing import NamedTuple

from brewery.errors import BreweryError
from brewery.functions.calls import FunctionFailed, Transform
from brewery.lazy import pl
from brewery.ops.base import Op
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import pack_message
from brewery.record import record
from brewery.schema import STR, Column, Kind, Schema, Type, casts, text_made_from

SAMPLE_ROWS = 100


class InferredColumn(NamedTuple):
    name: str
    kind: Kind
    offset_min: int | None
    is_passed_on: bool
    """Whether it is text whose values all came from the input column of the same name."""


class Inference(NamedTuple):
    """What a brewer tells the coordinator: the columns, or why there are none."""

    columns: list[InferredColumn]
    empty_frame: bytes = b""
    """An empty frame in Arrow's format, which carries the Polars types that Brewery has no name for."""
    reason: str | None = None
    hint: str | None = None

    def schema(self, before: Schema) -> Schema:
        schema, made = {}, text_made_from(before.values())
        for name, kind, offset_min, is_passed_on in self.columns:
            if kind == "str":  # Text that was only passed on is still in its source's notation.
                schema[name] = before[name]._replace(from_cells=False) if is_passed_on else made
            else:
                type = Type(kind, offset_min)
                is_whole = type.is_basic
                schema[name] = Column(
                    type if is_whole else casts.type_of(pl.read_ipc_stream(self.empty_frame).schema[name])
                )
        return schema


class FirstRows(Op):
    """Pass on only the first `SAMPLE_ROWS` rows of a task."""

    def apply(self, batch: Batch, work: Work) -> Batch | None:
        passed = work.count_rows(batch)
        return batch.slice(0, SAMPLE_ROWS - passed) if passed < SAMPLE_ROWS else None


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
            return Inference([], b"", *failure.args)
        except BreweryError as error:
            return Inference([], b"", error.message, error.hint)
        if sample_work.bad_rows and not result.height:
            return Inference([], b"", sample_work.bad_rows[0].reason, sample_work.bad_rows[0].hint)

        columns, dtypes = [], {}
        for name, column in result.columns.items():
            type, values, is_passed_on = column.type, result[name], False
            if before := batch.columns.get(name):
                is_blank = type == STR and values.null_count() == len(values)
                if is_blank or None not in (type.offset_min, before.type.offset_min):
                    type = before.type
                is_passed_on = type == before.type == STR and set(values) <= set(batch[name])
            columns.append(InferredColumn(name, type.kind, type.offset_min, is_passed_on))
            dtypes[name] = type.dtype
        return Inference(columns, pl.DataFrame(schema=dtypes).write_ipc_stream(None).getvalue())
