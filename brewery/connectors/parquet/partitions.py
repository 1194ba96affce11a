"""The Parquet files of a partitioned output."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from brewery.connectors.base import Brew
from brewery.connectors.evolution import Change
from brewery.connectors.parquet.encoder import ParquetEncoder, Rows
from brewery.connectors.parquet.footer import MAGIC, Chunk, encode_group, ending
from brewery.connectors.parquet.splitter import ParquetSplitter
from brewery.connectors.parquet.thrift import Struct
from brewery.connectors.parquet.waiting import Waiting, encoded, grouped
from brewery.connectors.partitions.writer import Blocks, PartFormat, SpooledShare


class ParquetFormat(PartFormat):
    suffix = ".parquet"

    def __init__(self, encoder: ParquetEncoder, footer: Struct, changes: Sequence[Change]) -> None:
        self.changes = changes
        self.splitter = ParquetSplitter(encoder)
        self._encoder, self._footer = encoder, footer

    def files(self, partitions: Callable[[], Iterator[list[SpooledShare]]], brew: Brew) -> Iterator[Blocks]:
        """One stage encodes the row groups of all files, so that brewers run ahead of the file that is written."""
        groups = encoded(lambda: (group for shares in partitions() for group in _groups(shares)), self._encoder, brew)
        for shares in partitions():
            yield self._file(next(groups) for _ in _groups(shares))
        next(groups, None)

    def _file(self, groups: Iterable[Rows]) -> Blocks:
        yield MAGIC
        described, size, rows = [], len(MAGIC), 0
        for group in groups:
            described.append(encode_group(group.rows, [Chunk(*chunk).moved(size) for chunk in group.chunks]))
            size, rows = size + len(group.data), rows + group.rows
            yield group.data
        yield ending(self._footer, described, rows)


def _groups(shares: list[SpooledShare]) -> Iterator[Sequence[Waiting]]:
    return grouped([Waiting(Rows(rows, b"", chunks), data) for data, rows, chunks in shares])
