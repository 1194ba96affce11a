"""How brewers split rows by partition for Parquet. This must stay free of pydantic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from brewery.connectors.parquet.coded import HeldRows
from brewery.connectors.parquet.encoder import ParquetEncoder, fullness
from brewery.connectors.partitions.encoder import Splitter
from brewery.lazy import pl
from brewery.ops.arrow_streams import write_stream
from brewery.ops.batch import Batch
from brewery.ops.partitions import Partitions
from brewery.record import record

_FULL_ENOUGH = 2 / 3
"""Fewer rows than would fill this share of a row group wait for those of other tasks."""


@record
class ParquetSplitter(Splitter["pl.DataFrame"]):
    encoder: ParquetEncoder

    def split(self, batch: Batch, partitions: Partitions) -> tuple[list[pl.DataFrame], list[int], int]:
        frame = self.encoder.stored(batch).frame
        return partitions.split(frame), partitions.sizes, int(frame.estimated_size())

    def join(self, held: list[pl.DataFrame], rows: int) -> Iterator[tuple[bytes, int, Sequence[Any]]]:
        frame = held[0]
        for more in held[1:]:
            frame.vstack(more, in_place=True)
        if (full := fullness(rows, frame.estimated_size())) < _FULL_ENOUGH:
            yield write_stream(frame), rows, ()
            return
        count = min(max(round(full), 1), rows)
        for start, stop in pairwise(rows * index // count for index in range(count + 1)):
            group = self.encoder.encode_group(HeldRows(frame[start:stop]))
            yield bytes(group.data), group.rows, group.chunks
