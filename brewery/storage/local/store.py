"""The local store: finds, reads and stages the files of this host."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from brewery.errors import DataError, JobError, OutsideError, Place
from brewery.piece import File
from brewery.storage.compression import codec_for
from brewery.storage.failures import cannot
from brewery.storage.inputs import Input
from brewery.storage.local.pipes import Pipe, PipeDraft, descriptor_named, version_of
from brewery.storage.store import Draft, Location, Store, Version
from brewery.storage.streams import Stored

if TYPE_CHECKING:
    from brewery.storage.existing import Existing


class LocalStore(Store):
    def __reduce__(self) -> str:
        return "LOCAL"  # Each process has one, so a file still equals itself after it has been pickled.

    def list(self, location: Location) -> Sequence[Input]:
        from brewery.storage.local import patterns

        path, label_of = location.path, location.label_of
        if descriptor_named(path) is not None:
            return [Pipe(path, label_of(path))]
        try:
            found = [self._input(match, label_of(match)) for match in patterns.matches(location.folder, location.name)]
        except OSError as error:
            raise cannot("read", error, label_of(error.filename or path)) from None
        if not found:
            raise patterns.nothing_at(location)
        if not os.path.lexists(path):
            for each in found:
                each.pattern = location.table
        return found

    def version(self, path: str) -> Version | None:
        status = _status(path)
        return version_of(status) if status else None

    def read_ranges(self, file: File, ranges: Iterable[tuple[int, memoryview]]) -> None:
        try:
            fd = os.open(file.path, os.O_RDONLY)
            try:
                for start, view in ranges:
                    while view:
                        if not (count := os.preadv(fd, [view], start)):
                            raise DataError("the file changed during the run: it became shorter", Place(file.path))
                        start, view = start + count, view[count:]
            finally:
                os.close(fd)
        except OSError as error:
            raise OutsideError(f"cannot read: {error.strerror}", Place(file.path)) from None

    def open(self, file: File, start_byte: int, label: str) -> Stored:
        return Stored(file.path, label, start_byte)

    def inspect(self, path: str, label: str) -> tuple[File | None, Version | None]:
        if (descriptor := descriptor_named(path)) is not None:
            return None, version_of(os.fstat(descriptor))
        status = None if path.endswith("/") else _status(path)
        if path.endswith("/") or (status and stat.S_ISDIR(status.st_mode)):
            raise JobError("this is a folder", Place(label), "Name a file in it.")
        # A rename could replace a read-only file, but its owner has asked for it to be left alone.
        if status and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "the file is read-only")
        version = version_of(status) if status else None
        if status and not stat.S_ISREG(status.st_mode):
            return None, version
        target = os.path.realpath(path)
        require_writable_folder(Path(target))
        return File(self, target, status.st_size if status else 0, version), version

    def stage(self, existing: Existing, *, atomic: bool) -> Draft:
        from brewery.storage.local.drafts import stage_file

        return stage_file(existing, atomic) if existing.file else PipeDraft(existing)

    def _input(self, path: str, label: str) -> Input:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return Pipe(path, label)
        found = Input(File(self, path, status.st_size, version_of(status)), label, codec_for(path))
        found.modified_s = status.st_mtime
        return found


LOCAL = LocalStore()


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def require_writable_folder(target: Path) -> None:
    for folder in target.parents:
        # Other runs make and remove folders meanwhile, so a refusal counts only if the folder was there throughout.
        with suppress(FileNotFoundError):
            before = folder.stat()
            if not os.access(folder, os.W_OK | os.X_OK) and version_of(folder.stat()) == version_of(before):
                raise PermissionError(errno.EACCES, f"the folder {folder} is read-only")
            return
