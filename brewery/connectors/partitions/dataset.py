"""The files of a partitioned output as they are before the run, and what each mode does to them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Sequence

from brewery.connectors.addresses import connector_named
from brewery.connectors.partitions.names import is_hidden, is_partition, refuse_logged_table, values_in
from brewery.connectors.partitions.values import meaning
from brewery.errors import JobError, Place
from brewery.storage.compression import content_suffix
from brewery.storage.existing import Existing
from brewery.storage.failures import trying_to
from brewery.storage.folder import Folder
from brewery.storage.inputs import pattern_reading

_OWN_NAME = re.compile(r"part-([0-9]{5,9})(?:-[0-9a-f]{16})?\.(?:csv|tsv|jsonl?|ndjson|parquet)(?:\.gz|\.zst)?")
_SUMMARIES = ("_metadata", "_common_metadata")
"""Some writers list all row groups in these, which would then be out of date."""
_Values = tuple[tuple[str, str | None], ...]


class Dataset:
    """Making one raises if the folder holds anything that is not part of a dataset of this type of file."""

    def __init__(self, folder: Folder, type: str) -> None:
        self._folder = folder
        self._suffixes = [suffix for suffix in connector_named(type).suffixes.split() if suffix != ".txt"]
        with trying_to("list", folder.label):
            self.names = folder.files()
        for name in self.names:
            refuse_logged_table(name.split("/"), folder.label)
        self.data_files = [name for name in self.names if not is_hidden(name.split("/"))]
        if stranger := next((name for name in self.data_files if not self._is_data(name)), None):
            message = f"the folder holds {stranger!r}, which is not a {type} file in a partition"
            raise JobError(message, Place(folder.label), "Nothing was changed. Move that file, or name another folder.")
        if self.data_files and (pattern := pattern_reading(folder.path)):
            message = f"the job writes this folder, but would also read files of it, since they match {pattern!r}"
            raise JobError(message, Place(folder.label), "Write to another folder, or narrow the pattern.")
        self.next_number = max(map(_number, self.data_files), default=-1) + 1

    def example(self, keys: Sequence[str]) -> Existing | None:
        """Return a file that the new ones must be like. Raise if the partitions or the format are others."""
        for name in self.data_files:
            own, suffix = [key for key, _ in _values(posixpath.dirname(name))], content_suffix(name)
            if own != list(keys) or suffix not in self._suffixes:
                message = f"the folder holds {suffix} files that are partitioned by {', '.join(map(repr, own))}"
                hint = "Write the same format with the same `load.partition_by`, or set load.mode to replace."
                raise JobError(message, Place(self._folder.label), hint)
        return self.latest_file()

    def latest_file(self) -> Existing | None:
        """A file of the last load, which has all the columns that `load.evolve` has added."""
        if not self.data_files:
            return None
        folder, name = self._folder, max(self.data_files, key=_number)
        return Existing(folder.store, f"{folder.path}/{name}", append=True, label=posixpath.join(folder.label, name))

    def require_one_spelling(self, written: Collection[str], typed_keys: Collection[str]) -> None:
        """Refuse a new folder such as `month=7` beside `month=07`, since only the user knows if they are the same."""

        def meant(values: _Values) -> tuple[object, ...]:
            return tuple(meaning(text) if key in typed_keys else text for key, text in values)

        old = {_values(folder): folder for folder in map(posixpath.dirname, self.data_files)}
        by_meaning = {meant(values): folder for values, folder in old.items()}
        for folder in sorted(written):
            if (values := _values(folder)) not in old and (twin := by_meaning.get(meant(values))):
                message = f"the rows would go into {folder!r}, but {twin!r} spells the same value in another way"
                hint = "Nothing was changed. Give the column its earlier form, or cast it to str if they differ."
                raise JobError(message, Place(self._folder.label), hint)

    def obsolete(self, mode: str, written: Collection[str], names: Sequence[str]) -> set[str]:
        """Return the names to remove, given the folders that get rows. Other programs may spell those otherwise."""
        replaced = set(map(_values, written)) if mode == "replace_partitions" else ()
        visible = (name for name in names if not is_hidden(name.split("/")))
        files = {name for name in visible if mode == "replace" or _values(posixpath.dirname(name)) in replaced}
        checksums = {posixpath.join(folder, f".{name}.crc") for folder, name in map(posixpath.split, files)}
        return {*files, *checksums, *_SUMMARIES}

    def _is_data(self, path: str) -> bool:
        *folders, name = path.split("/")
        is_known = content_suffix(name) in self._suffixes or bool(_OWN_NAME.fullmatch(name))
        return is_known and bool(folders) and all(map(is_partition, folders))


def _number(path: str) -> int:
    """Which load wrote a file, or -1 if another program did."""
    found = _OWN_NAME.fullmatch(posixpath.basename(path))
    return int(found[1]) if found else -1


def _values(folder: str) -> _Values:
    return tuple(values_in(folder.split("/")))
