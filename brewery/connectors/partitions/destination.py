"""Destinations that write one file or, with `load.partition_by`, a folder of partitions."""

from __future__ import annotations

import os
from abc import abstractmethod
from contextlib import ExitStack
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from brewery.connectors.base import Folders, Writer
from brewery.connectors.files.paths import is_standard_output, is_url, resolve
from brewery.connectors.files.source import FileConnection
from brewery.connectors.files.writer import FileDestination, FileLoad
from brewery.connectors.incremental import StateStore
from brewery.declarations.model import Names
from brewery.errors import JobError, Place
from brewery.schema import Schema, require_column, title
from brewery.storage.compression import Compressor, codec_for
from brewery.storage.existing import Existing
from brewery.storage.failures import trying_to

if TYPE_CHECKING:
    from brewery.connectors.partitions.dataset import Dataset
    from brewery.connectors.partitions.writer import PartFormat
    from brewery.storage.folder import Folder


class FolderLoad(FileLoad):
    mode: Literal["append", "replace", "replace_partitions"] = "append"  # type: ignore[assignment]
    partition_by: Names = Field(
        [], description="Makes `table` a folder, with a folder for each value of these columns."
    )
    max_partitions: int = Field(10_000, ge=1, description="A run that would write more partitions fails.")

    @model_validator(mode="after")
    def _partitions_have_a_folder(self) -> Self:
        if self.mode == "replace_partitions" and not self.partition_by:
            raise ValueError("mode replace_partitions needs `partition_by`")
        if self.partition_by and (is_standard_output(self.table) or is_url(self.table)):
            raise ValueError("with `partition_by`, `table` must be a folder on a disk or in a bucket")
        return self


class FolderDestination(FileDestination):
    connection: FileConnection
    load: FolderLoad

    def open(self, schema: Schema, folders: Folders) -> Writer:
        if not self.load.partition_by:
            return self._open_file(schema, folders)
        from brewery.connectors.partitions.encoder import PartitionEncoder
        from brewery.connectors.partitions.writer import PartitionWriter

        with ExitStack() as cleanup:
            folder, keys = self._folder(folders), self._keys(schema)
            cleanup.callback(folder.close)
            with trying_to("write", folder.label):
                folder.begin()
            old = self._dataset(folder)
            format = self._fitting_format(schema, old, folder.label)
            encoder = PartitionEncoder(format.splitter, keys, self.load.max_partitions, folder.label)
            cleanup.pop_all()
            return PartitionWriter(folder, old, self.load.mode, format, encoder, schema)

    def probe(self, schema: Schema | None, folders: Folders) -> None:
        if not self.load.partition_by:
            self._probe_file(schema, folders)
            return
        old = self._dataset(folder := self._folder(folders))
        if schema is not None:
            self._fitting_format(schema, old, folder.label)

    def is_atomic(self, folders: Folders) -> bool:
        return bool(self.load.partition_by) or super().is_atomic(folders)

    def has_rows(self, folders: Folders) -> bool:
        if self.load.partition_by:
            return bool(self._dataset(self._folder(folders)).data_files)
        return super().has_rows(folders)

    def keeps_state(self, folders: Folders) -> bool:
        """The state lies beside the folder, for which a whole bucket has no room."""
        if self.load.partition_by:
            folder = self._folder(folders)
            return not folder.store.remote or "/" in folder.path.partition("://")[2]
        return super().keeps_state(folders)

    def open_state(self, folders: Folders) -> StateStore:
        if not self.load.partition_by:
            return super().open_state(folders)
        from brewery.connectors.partitions.state import FolderState

        return FolderState(self._folder(folders))

    @abstractmethod
    def _open_file(self, schema: Schema, folders: Folders) -> Writer: ...

    @abstractmethod
    def _probe_file(self, schema: Schema | None, folders: Folders) -> None: ...

    @abstractmethod
    def _part_format(self, schema: Schema, label: str, example: Existing | None) -> PartFormat:
        """`schema` has the columns that go into the files. Raise if they do not fit `example`, a file that stays."""

    def _compression(self) -> tuple[str, Compressor | None]:
        """The suffix and the compressor that the folder's own name asks for."""
        name = self.load.table.removesuffix("/")
        codec = codec_for(name)
        return (os.path.splitext(name)[1].lower(), codec.compress) if codec else ("", None)

    def _fitting_format(self, schema: Schema, old: Dataset, label: str) -> PartFormat:
        keys = self._keys(schema)
        example = None if self.load.mode == "replace" else old.example(list(map(title, keys)))
        return self._part_format({name: column for name, column in schema.items() if name not in keys}, label, example)

    def _keys(self, schema: Schema) -> list[str]:
        keys = [require_column(name, schema) for name in self.load.partition_by]
        for key in keys:
            name, type = title(key), schema[key].type
            if type.is_nested or type.kind in ("bytes", "json"):
                raise JobError(f"a column of {type} cannot name folders", Place(column=name), "Cast it to str.")
            if not name[:1].strip("._") or not name.isprintable() or set(name) & set("/\\=%"):
                hint = "Rename it, so that it has none of / \\ = %, and does not start with . or _."
                raise JobError("this column's name cannot be that of a partition", Place(column=name), hint)
        if len(set(map(title, keys))) < len(keys):
            raise JobError("`load.partition_by` names a column twice")
        if len(keys) == len(schema):
            raise JobError("`load.partition_by` names every column, which leaves none for the files")
        return keys

    def _dataset(self, folder: Folder) -> Dataset:
        from brewery.connectors.partitions.dataset import Dataset

        return Dataset(folder, self.file_format.lower())

    def _folder(self, folders: Folders) -> Folder:
        store, location = resolve(self.load.table, folders, self.connection)
        label = location.label_of(location.path)
        if store.remote:
            from brewery.storage.objects.folder import ObjectFolder
            from brewery.storage.objects.store import ObjectStore

            assert isinstance(store, ObjectStore)
            return ObjectFolder(store, location.path, label)
        from brewery.storage.local.folder import LocalFolder

        with trying_to("write", label):
            return LocalFolder(location.path, label)
