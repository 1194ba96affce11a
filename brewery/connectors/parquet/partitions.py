"""The Parquet files of a partitioned output."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from brewery.connectors.base import Brewers
from brewery.connectors.evolution import Change
from brewery.connectors.parquet.encoder import ParquetEncoder
from brewery.connectors.parquet.footer import MAGIC, Chunk, encode_group, ending
from brewery.connectors.parquet.splitter import ParquetSplitter
from brewery.connectors.parquet.thrift import Struct
from brewery.connectors.parquet.waiting import stored_groups
from brewery.connectors.partitions.shares import Share, Shares
from brewery.connectors.partitions.writer import PartFormat
from brewery.storage.folder import NewFile


class ParquetFormat(PartFormat):
    suffix = ".parquet"

    def __init__(self, encoder: ParquetEncoder, footer: Struct, changes: Sequence[Change]) -> None:
        self.changes = changes
        self.splitter = ParquetSplitter(encoder)
        self._encoder, self._footer = encoder, footer

    def files(self, shares: Shares[str], brewers: Brewers) -> Iterator[NewFile]:
        return map(self._file, stored_groups(shares, self._encoder, brewers).values())

    def _file(self, groups: Sequence[Share]) -> NewFile:
        described, size = [], len(MAGIC)
        for data, rows, chunks in groups:
            described.append(encode_group(rows, [Chunk(*chunk).moved(size) for chunk in chunks]))
            size += data.size
        footer = ending(self._footer, described, sum(group.rows for group in groups))
        return NewFile([MAGIC, *(group.data for group in groups), footer])
