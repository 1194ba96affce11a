"""The writer of a partitioned output.

Shares come in input order, and wait where brewers have stored them. At the end, each file is a list of such extents,
which a brewer joins. So however many partitions there are, memory holds only where each share lies.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from brewery.connectors.base import BlockWriter, Brewers
from brewery.connectors.evolution import Change
from brewery.connectors.partitions.assembly import assembled, shelves_for_files
from brewery.connectors.partitions.dataset import Dataset
from brewery.connectors.partitions.encoder import PartitionEncoder, Splitter, in_order, too_many
from brewery.connectors.partitions.shares import Shares
from brewery.piece import Part
from brewery.record import record
from brewery.schema import STR, Schema, title
from brewery.storage.failures import trying_to
from brewery.storage.folder import Folder, NewFile


class PartFormat(ABC):
    """How a format makes a file of each partition's shares."""

    suffix: str
    splitter: Splitter[Any]
    changes: Sequence[Change] = ()
    """How the columns of the new files differ from those of the old ones."""

    @abstractmethod
    def files(self, shares: Shares[str], brewers: Brewers) -> Iterator[NewFile]:
        """Return the file of each partition, `in_order`. Any work of brewers is done by then."""


@record
class TextFormat(PartFormat):
    suffix: str
    splitter: Splitter[Any]
    header: bytes = b""
    changes: Sequence[Change] = ()

    def files(self, shares: Shares[str], brewers: Brewers) -> Iterator[NewFile]:
        for folder in in_order(shares.partitions):
            yield NewFile([self.header, *(share.data for share in shares.of(folder))])


class PartitionWriter(BlockWriter):
    encoder: PartitionEncoder

    def __init__(
        self, folder: Folder, old: Dataset, mode: str, format: PartFormat, encoder: PartitionEncoder, schema: Schema
    ) -> None:
        self.encoder = encoder
        self._typed_keys = [title(key) for key in encoder.keys if schema[key].type != STR]
        self._folder, self._old, self._mode, self._format = folder, old, mode, format
        self.new_files: dict[str, int] = {}
        """The size of each file that it has staged, by its path within the folder."""
        self._shares = Shares[str]()
        self._cleanup = ExitStack()

    def add_block(self, description: bytes, block: Part) -> None:
        self._shares.add(description, block)
        if len(self._shares.partitions) > self.encoder.max_partitions:
            raise too_many(self.encoder.max_partitions, self._folder.label)

    def replaces_rows(self) -> bool:
        return self._mode == "replace" and bool(self._old.data_files)

    def make_files(self, brewers: Brewers) -> None:
        folder, label, partitions = self._folder, self._folder.label, in_order(self._shares.partitions)
        if self._mode != "replace":
            self._old.require_one_spelling(partitions, self._typed_keys)
        number = 0 if self._mode == "replace" else self._old.next_number
        name = f"part-{number:05}{folder.name_mark}{self._format.suffix}"
        files = self._format.files(self._shares, brewers)
        scratch = shelves_for_files(folder.store, folder.workspace, brewers, self._shares.size_bytes, self._cleanup)
        for partition, file in zip(partitions, assembled(files, scratch, brewers), strict=True):
            with trying_to("write", label):
                folder.add(f"{partition}/{name}", file)
            self.new_files[f"{partition}/{name}"] = file.size
        self.extra_bytes = sum(self.new_files.values())
        changes = [change.note(label) for change in self._format.changes if partitions]
        advice = [f"{label}: older files stay as they are, so read it with `extract.union_columns`"] * bool(changes)
        self.notes = [f"{label}: partitions written: {len(partitions):,}", *changes, *advice]

    def prepare(self) -> None:
        with trying_to("write", self._folder.label):
            self._folder.prepare(self._old.names, partial(self._old.obsolete, self._mode, self._shares.partitions))

    def commit(self) -> None:
        with trying_to("publish", self._folder.label):
            self._folder.publish()

    def close(self) -> None:
        with closing(self._shares), closing(self._folder):
            self._cleanup.close()

    def left_behind(self) -> str | None:
        self.close()
        return self._folder.left_behind()
