"""The data files of one load. They lie in the table's folder, but readers see none until a commit names it."""

from __future__ import annotations

import os
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from brewery.connectors.base import Brew
from brewery.connectors.delta.encoder import Partition
from brewery.connectors.delta.log import DeltaLog
from brewery.connectors.delta.statistics import statistics_of
from brewery.connectors.files.outputs import Output
from brewery.connectors.parquet.encoder import ParquetEncoder, Rows
from brewery.connectors.parquet.footer import MAGIC, Chunk, encode_group, ending
from brewery.connectors.parquet.new_schema import new_footer
from brewery.connectors.parquet.waiting import Waiting, encoded, grouped
from brewery.connectors.partitions.names import folder_of
from brewery.storage.spool import Spool

FILE_BYTES = 256 << 20


class WrittenFile(NamedTuple):
    name: str
    size: int
    partition: Partition
    statistics: str


class DataFiles:
    """One file is open at a time. Rows of partitions, and those that fill no row group, wait until the end."""

    def __init__(self, log: DeltaLog, encoder: ParquetEncoder, partition_by: tuple[str, ...]) -> None:
        self.written: list[WrittenFile] = []
        self._log, self._encoder, self._partition_by = log, encoder, partition_by
        self._load_id = uuid.uuid4()
        self._spool = Spool()
        self._waiting: dict[Partition, list[Waiting]] = {}
        self._output: Output | None = None
        self._file = WrittenFile("", 0, (), "")
        self._groups: list[tuple[int, Sequence[Chunk]]] = []

    def add(self, partition: Partition, message: Rows) -> None:
        if message.chunks and not partition and not self._waiting:
            self._write(partition, message)
        else:
            waiting = Waiting(message._replace(data=b""), self._spool.add([message.data]))
            self._waiting.setdefault(partition, []).append(waiting)

    def finish(self, brew: Brew) -> None:
        partitions = sorted(self._waiting, key=lambda values: [value or "" for value in values])
        groups = [(partition, group) for partition in partitions for group in grouped(self._waiting[partition])]
        row_groups = encoded(lambda: (group for _, group in groups), self._encoder, brew)
        for (partition, _), row_group in zip(groups, row_groups, strict=True):
            self._write(partition, row_group)
        self._end_file()

    def close(self, *, keeps_files: bool) -> None:
        self._spool.close()
        if self._output:
            self._output.close()
        while self.written and not keeps_files:
            self._log.remove(self.written.pop().name)

    def _write(self, partition: Partition, group: Rows) -> None:
        if partition != self._file.partition or self._file.size >= FILE_BYTES:
            self._end_file()
        output = self._output or self._begin_file(partition)
        self._groups.append((group.rows, [Chunk(*chunk).moved(self._file.size) for chunk in group.chunks]))
        output.write(group.data)
        self._file = self._file._replace(size=self._file.size + len(group.data))

    def _begin_file(self, partition: Partition) -> Output:
        name = os.path.join(
            folder_of(self._partition_by, partition), f"part-{len(self.written):05}-{self._load_id}.parquet"
        )
        self._file, self._groups = WrittenFile(name, len(MAGIC), partition, ""), []
        self._output = Output(self._log.path(name), append=False, label=self._log.label, store=self._log.store)
        self._output.write(MAGIC)
        return self._output

    def _end_file(self) -> None:
        if not self._output:
            return
        fields, rows = self._encoder.fields, sum(rows for rows, _ in self._groups)
        footer = ending(new_footer(fields), [encode_group(*group) for group in self._groups], rows)
        self._output.write(footer)
        self._output.commit()
        self._output.close()
        self._output = None
        size = self._file.size + len(footer)
        self.written.append(self._file._replace(size=size, statistics=statistics_of(fields, self._groups)))
