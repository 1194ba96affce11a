"""What the writers of file destinations have in common."""

from __future__ import annotations

import os
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from brewery.connectors.base import Destination, Folders, Load, Writer
from brewery.connectors.files.extensions import require_fitting_name
from brewery.connectors.files.outputs import Output, output_for, probe_output
from brewery.connectors.files.paths import Base
from brewery.connectors.incremental import StateStore
from brewery.errors import JobError, Place
from brewery.piece import File
from brewery.schema import Schema, title
from brewery.storage.existing import Existing


class FileLoad(Load):
    mode: Literal["append", "replace"] = "append"


class FileDestination(Destination):
    file_format: ClassVar[str]
    load: FileLoad

    @model_validator(mode="after")
    def _name_fits_format(self) -> Self:
        require_fitting_name(self.load.table, self.file_format, "`load.table` or `type`")
        return self

    def is_atomic(self, folders: Folders) -> bool:
        return self.load.atomic and self._existing(folders).file is not None

    def has_rows(self, folders: Folders) -> bool:
        file = self._existing(folders).file
        return file is not None and file.size > 0

    def keeps_state(self, folders: Folders) -> bool:
        return self._existing(folders).file is not None

    def open_state(self, folders: Folders) -> StateStore:
        from brewery.connectors.files.state import FileState

        return FileState(self._existing(folders))

    def _existing(self, folders: Folders) -> Existing:
        return probe_output(self.load, folders, getattr(self, "connection", None))


def require_distinct_names(schema: Schema, label: str) -> None:
    seen: set[str] = set()
    for name in map(title, schema):
        if name in seen:
            message = f"two columns are named {name!r}, which this format cannot hold"
            raise JobError(message, Place(label), "Give them distinct names in the source, or leave them out.")
        seen.add(name)


def old_file(existing: Existing, load: Load) -> File | None:
    """The file to append to, if there is one with anything in it."""
    return existing.file if load.mode == "append" and existing.file and existing.file.size else None


class FileWriter(Writer):
    """Writes batches to an `Output`. A subclass may add bytes before the first rows and after the last."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._begun = self._ended = False

    @property
    def output(self) -> Output:
        return self._output

    def write(self, data: memoryview, rows: int) -> None:
        self._begin_once()
        self._write(data)

    def file_status(self) -> os.stat_result | None:
        return self._output.draft.status()

    def prepare(self) -> None:
        self._begin_once()
        if not self._ended:
            self._ended = True
            self._end()
        self._output.prepare()

    def commit(self) -> None:
        self.prepare()
        self._output.commit()

    def close(self) -> None:
        self._output.close()

    def left_behind(self) -> str | None:
        return self._output.left_behind()

    def _begin_once(self) -> None:
        """The opening bytes wait for the first rows, so that a job that fails at once copies and sends nothing."""
        if not self._begun:
            self._begun = True
            if not self._output.has_begun:  # A run that this one resumes has written them already.
                self._begin()

    def _write_compressed(self, data: bytes | memoryview) -> None:
        self._output.write(self._output.compress(data) if self._output.compress else data)

    def _begin(self) -> None:
        pass

    def _write(self, data: memoryview) -> None:
        self._output.write(data)

    def _end(self) -> None:
        pass


class Rewriter(FileWriter):
    """Writes a format that has an end, such as a footer. It always starts empty, and appends by copying `_old`."""

    def __init__(self, load: Load, folders: Folders, base: Base) -> None:
        super().__init__(output_for(load.model_copy(update={"mode": "replace"}), folders, base))
        self._old = old_file(self._output.existing, load)
        self._output.existing.is_extended = load.mode == "append" and self._output.existing.file is not None

    def prepare(self) -> None:
        super().prepare()
        if self._output.existing.is_extended:
            self._output.existing.require_unchanged()
