"""The data files of one load. They lie in the table's folder, but readers see none until a commit names it."""

from __future__ import annotations

import os
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from brewery.connectors.base import Brewers
from brewery.connectors.delta.encoder import Partition
from brewery.connectors.delta.log import DeltaLog
from brewery.connectors.delta.statistics import statistics_of
from brewery.connectors.files.outputs import Output
from brewery.connectors.parquet.encoder import ParquetEncoder
from brewery.connectors.parquet.footer import MAGIC, Chunk, encode_group, ending
from brewery.connectors.parquet.new_schema import new_footer
from brewery.connectors.parquet.waiting import stored_groups
from brewery.connectors.partitions.assembly import assembled, shelves_for_files
from brewery.connectors.partitions.encoder import read_headings
from brewery.connectors.partitions.names import folder_of
from brewery.connectors.partitions.shares import Shares
from brewery.piece import Extent, Part, read_each, size_of
from brewery.storage.failures import trying_to
from brewery.storage.folder import NewFile
from brewery.storage.local.staging import sync_path

FILE_BYTES = 256 << 20


class WrittenFile(NamedTuple):
    name: str
    size: int
    partition: Partition
    statistics: str


class _OpenFile:
    """A file that is getting its row groups. They go to `output` at once if that is set, and else are only listed."""

    def __init__(self, name: str, partition: Partition, output: Output | None) -> None:
        self.name, self.partition, self.output = name, partition, output
        self.size = 0
        self.parts: list[Part] = []
        self.groups: list[tuple[int, Sequence[Chunk]]] = []
        self.put(MAGIC)

    def put(self, part: Part) -> None:
        self.size += size_of(part)
        if not self.output:
            self.parts.append(part)
        else:
            self.output.write(next(read_each([part])) if isinstance(part, Extent) else part)


class DataFiles:
    """Row groups that reach the coordinator in order are written at once. All others wait, and brewers write them."""

    def __init__(self, log: DeltaLog, encoder: ParquetEncoder, partition_by: tuple[str, ...]) -> None:
        self.written: list[WrittenFile] = []
        """Some may not be in place until `finish` returns."""
        self._log, self._encoder, self._partition_by = log, encoder, partition_by
        self._load_id = uuid.uuid4()
        self._footer = new_footer(encoder.fields)
        self._waiting = Shares[Partition]()
        self._open: _OpenFile | None = None
        self._listed: dict[str, NewFile] = {}
        """The files that `finish` has yet to write, by name."""
        folders = () if log.store.remote else (Path(log.root), *Path(log.root).parents)
        self._new_folders = [folder for folder in folders if not os.path.lexists(folder)]

    def add(self, description: bytes, block: Part) -> None:
        # A block waits if a brewer has stored it. So must all later ones, to keep the rows in order.
        must_wait = self._partition_by or isinstance(block, Extent) or self._waiting.partitions
        if not must_wait:
            (heading,) = read_headings(description)
            if heading.chunks:  # It is a whole row group.
                self._add_group((), block, heading.rows, heading.chunks, writes_now=True)
                return
        self._waiting.add(description, block)

    def finish(self, brewers: Brewers) -> None:
        for partition, groups in stored_groups(self._waiting, self._encoder, brewers).items():
            for group in groups:
                self._add_group(partition, *group, writes_now=False)
        self._end_file()
        log, files = self._log, self._listed.values()
        # On a disk, a `_brewery` folder would stay behind empty, so the shelves go in the table's own folder.
        workspace = log.path("_brewery") if log.store.remote else log.root
        with ExitStack() as cleanup:
            scratch = shelves_for_files(log.store, workspace, brewers, sum(file.size for file in files), cleanup)
            for name, file in zip(self._listed, assembled(files, scratch, brewers), strict=True):
                if not (scratch and self._moved(file, log.path(name))):
                    self._copy(file, name)

    def close(self, *, keeps_files: bool) -> None:
        self._waiting.close()
        if self._open and self._open.output:
            self._open.output.close()
        while self.written and not keeps_files:
            self._log.remove(self.written.pop().name)
        for folder in () if keeps_files else self._new_folders:
            with suppress(OSError):  # Another writer may have filled it.
                folder.rmdir()

    def _add_group(
        self, partition: Partition, data: Part, rows: int, chunks: Sequence[Any], *, writes_now: bool
    ) -> None:
        if self._open and (partition != self._open.partition or self._open.size >= FILE_BYTES):
            self._end_file()
        if not self._open:
            folder = folder_of(self._partition_by, partition)
            name = os.path.join(folder, f"part-{len(self.written):05}-{self._load_id}.parquet")
            self._open = _OpenFile(name, partition, self._output(name) if writes_now else None)
        self._open.groups.append((rows, [Chunk(*chunk).moved(self._open.size) for chunk in chunks]))
        self._open.put(data)

    def _end_file(self) -> None:
        if not (file := self._open):
            return
        rows = sum(rows for rows, _ in file.groups)
        file.put(ending(self._footer, [encode_group(*group) for group in file.groups], rows))
        statistics = statistics_of(self._encoder.fields, file.groups)
        self.written.append(WrittenFile(file.name, file.size, file.partition, statistics))
        if file.output:
            file.output.commit()
            file.output.close()
        else:
            self._listed[file.name] = NewFile(file.parts)
        self._open = None

    def _moved(self, file: NewFile, path: str) -> bool:
        if self._log.store.remote:
            return file.move_to(path)
        with trying_to("write", self._log.label):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if is_moved := file.move_to(path):
                sync_path(Path(path))
                sync_path(Path(path).parent)
            return is_moved

    def _copy(self, file: NewFile, name: str) -> None:
        with closing(self._output(name)) as output:
            for block in read_each(file.parts):
                output.write(block)
            output.commit()

    def _output(self, name: str) -> Output:
        return Output(self._log.path(name), append=False, label=self._log.label, store=self._log.store)
