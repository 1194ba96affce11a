"""Rows between the caller's process and brewers, as Arrow streams."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import BytesIO

from brewery.functions.values import conform
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.emit import Encoder
from brewery.ops.work import Work
from brewery.piece import Piece, read
from brewery.record import keyword_record
from brewery.schema import Column, Schema, Type, casts


def pack(frame: pl.DataFrame) -> bytes:
    return frame.write_ipc_stream(None).getvalue()


def unpack(data: bytes | memoryview) -> pl.DataFrame:
    return pl.read_ipc_stream(BytesIO(data))


def noting_dtype(column: Column, dtype: pl.DataType) -> Column:
    """Note a Polars type that the column's own does not stand for, such as UInt64, or an Array of Float32."""
    if dtype in (pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32, pl.Float32):
        return column.stored_as("polars", str(dtype))  # Files and tables keep these widths.
    is_plain = column.type.kind in ("int", "float", "str", "datetime") or dtype == casts.outside_dtype(column.type)
    return column if is_plain else column.stored_as("frame", pack(pl.DataFrame(schema={"": dtype})).hex())


def with_noted_dtypes(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Give columns the Polars types that they came with, where those still hold every value."""

    def restored(values: pl.Series, column: Column) -> pl.Series:
        if noted := column.stored_type("frame"):
            with suppress(pl.exceptions.PolarsError):
                narrow = values.alias("").cast(unpack(bytes.fromhex(noted)).dtypes[0])
                if casts.from_polars(narrow).equals(casts.from_polars(values)):
                    return narrow.alias(values.name)
        return values

    return pl.DataFrame(list(map(restored, frame.get_columns(), schema.values())))


@keyword_record
class FrameRows(Piece):
    types: Mapping[str, Type]
    """A column that came as text is cast to its type here, where a bad row can be reported."""
    hint: str | None = None

    def batches(self, work: Work) -> Iterator[Batch]:
        frame = unpack(memoryview(read(self.parts)))
        work.counts["read"] += frame.height
        columns = {
            each.name: LazyColumn(casts.type_of(each.dtype), casts.from_polars(each)) for each in frame.get_columns()
        }
        yield conform(work.number(Batch(columns, frame.height)), self.types, work, self.hint)


class FrameEncoder(Encoder):
    def encode(self, batch: Batch) -> bytes:
        return pack(batch.to_polars())
