"""Rows between the caller's process and brewers, as Arrow streams."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from io import BytesIO

from brewery.functions.values import conform
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.emit import Encoder
from brewery.ops.work import Work
from brewery.piece import Piece, read
from brewery.record import keyword_record
from brewery.schema import Type, casts


def pack(frame: pl.DataFrame) -> bytes:
    return frame.write_ipc_stream(None).getvalue()


def unpack(data: bytes | memoryview) -> pl.DataFrame:
    return pl.read_ipc_stream(BytesIO(data))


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
