"""Encodes rows for a table, in brewers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from brewery.connectors.evolution import Change
from brewery.connectors.parquet.coded import HeldRows
from brewery.connectors.parquet.encoder import ParquetEncoder
from brewery.connectors.parquet.splitter import ParquetSplitter
from brewery.connectors.partitions.encoder import Heading, SplitBatch, release_shares
from brewery.connectors.partitions.names import folder_of
from brewery.connectors.sql.fitting import Fit
from brewery.connectors.sql.typed import TableType
from brewery.errors import Place, UnfitValue
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.emit import Encoder, GatheringEncoder
from brewery.ops.partitions import Partitions
from brewery.ops.series import repeated
from brewery.ops.work import OutputBlock
from brewery.piece import pack_message
from brewery.record import record
from brewery.schema import DATETIME, STR, casts

Partition = tuple[str | None, ...]
"""The values of the partition columns, as the log spells them."""


class Loading(NamedTuple):
    """How the plan's columns become the table's."""

    label: str
    fits: Sequence[Fit]
    columns: Mapping[str, TableType]
    """As they are once all `changes` are made."""
    partition_by: tuple[str, ...]
    period: tuple[str, ...] = ()
    """For `scd2`: the columns in which a version starts and ends."""
    changes: tuple[Change, ...] = ()
    """For `evolve`: the columns to add, and those to widen if a value needs that."""

    @property
    def key(self) -> list[str]:
        return [fit.column for fit in self.fits if fit.is_key]

    def fitted(self, batch: Batch) -> Batch:
        """All the table's columns. Those that the rows lack are missing."""
        given = {fit.column: self.columns[fit.column].fitted(batch, fit, self.label) for fit in self.fits}
        batch = batch.with_columns(
            {
                name: given.get(name) or LazyColumn(type.type, repeated(None, batch.height, type.type.dtype))
                for name, type in self.columns.items()
            }
        )
        for name in self.partition_by:
            if batch.columns[name].type == STR and (batch[name] == "").any():
                message = "Delta would read the empty text of a partition column as a missing value"
                raise UnfitValue(message, Place(self.label, column=name), "Replace it in a step.")
        return batch


@record
class DataEncoder(GatheringEncoder):
    task_scale = ParquetEncoder.task_scale
    loading: Loading
    parquet: ParquetEncoder

    def encode(self, batch: Batch) -> HeldRows | SplitBatch:
        batch, keys = self.loading.fitted(batch), self.loading.partition_by
        if not keys:
            return self.parquet.encode(batch)
        partitions = Partitions.of(batch, keys)
        frames, counts, size = ParquetSplitter(self.parquet).split(batch, partitions)
        values = list(zip(*(_spelled(partitions.examples, key) for key in keys), strict=True))
        for each in values:
            folder_of(keys, each)  # That refuses a value which is too long, while its row is still known.
        return SplitBatch(list(zip(values, counts, frames, strict=True)), size)

    def release(self, held: list[Any], *, is_last: bool) -> Iterator[tuple[OutputBlock, int]]:
        if self.loading.partition_by:
            yield from release_shares(held, ParquetSplitter(self.parquet), is_last=is_last)
            return
        for rows, data, chunks in self.parquet.take_groups(held, is_last=is_last):
            yield OutputBlock(data, pack_message((Heading((), rows, len(data), chunks),))), rows


@record
class MergeEncoder(Encoder):
    """Makes a row group of each batch of an upsert, with only the columns that the rows have."""

    loading: Loading
    parquet: ParquetEncoder

    def encode(self, batch: Batch) -> bytes:
        columns = self.loading.fitted(batch).columns
        pairs = zip(self.parquet.fields, self.loading.fits, strict=True)
        renamed = batch.with_columns({field.name: columns[fit.column] for field, fit in pairs})
        return self.parquet.encode_group(self.parquet.encode(renamed)).pack()


def _spelled(batch: Batch, name: str) -> list[str | None]:
    """An instant ends in `Z`, or Spark would take it for a local time."""
    values, type = batch[name], batch.columns[name].type
    if type.kind == "datetime":
        values = values.cast(DATETIME.dtype).dt.strftime("%Y-%m-%dT%H:%M:%S%.6fZ" if type.is_instant else "%F %T%.6f")
    elif type.kind == "bool":
        values = values.cast(pl.String)
    else:
        values = casts.to_text(values, type)
    return values.to_list()
