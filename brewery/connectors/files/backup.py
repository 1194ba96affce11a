"""Undoes the load of a local file. A fingerprint is a digest of the content, since an undo changes the file's times."""

from __future__ import annotations

import hashlib
import os
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

from brewery.connectors.backup import Backup, Saved
from brewery.connectors.base import Writer
from brewery.connectors.files.outputs import Output, probe_output
from brewery.errors import JobError, OutsideError, Place
from brewery.schema import Schema
from brewery.storage.failures import trying_to
from brewery.storage.local.staging import Staging, sync_path

_BLOCK_BYTES = 1 << 20


class FileBackup(Backup):
    def begin(self, schema: Schema, cleanup: ExitStack) -> None:
        self._target()

    def prepare(self, writer: Writer) -> None:
        """The writer holds the file's lock, and its staging file has the whole new content."""
        writer.prepare()
        target = self._target()
        staged = Staging(target, self._label).path
        with trying_to("keep a backup", self._label):
            saved = Saved(_digest(target), _digest(staged) or "")
            if saved.before and _digest(staged, old_bytes := target.stat().st_size) == saved.before:
                saved = saved._replace(kept_bytes=old_bytes)
            elif saved.before:
                shutil.copyfile(target, self._copy)
                sync_path(self._copy)
        self._on_saved(saved)

    def restore(self, saved: Saved) -> str:
        target = self._target()
        with closing(Output(target, append=False, label=self._label)) as output, trying_to("restore", self._label):
            if not self._needs_restoring(_digest(target), saved):
                return "it is as it was"
            if saved.before is None:
                output.existing.require_unchanged()
                target.unlink()
                sync_path(target.parent)
                return "deleted the file"
            if saved.kept_bytes is not None:
                output.existing.require_unchanged()
                os.truncate(target, saved.kept_bytes)
                sync_path(target)
                return "cut the file to its earlier length"
            if _digest(self._copy) != saved.before:
                raise OutsideError(f"its backup {self._copy} is missing or damaged", Place(self._label))
            with self._copy.open("rb") as copy:
                shutil.copyfileobj(copy, output, _BLOCK_BYTES)
            output.prepare()
            output.existing.require_unchanged()
            output.commit()
            return "put the earlier file back"

    def discard(self) -> None:
        with trying_to("delete the backup", self._label):
            self._copy.unlink(missing_ok=True)

    @property
    def _copy(self) -> Path:
        return self._folder / f"{self._name}.backup"

    def _target(self) -> Path:
        destination = self._destination
        file = probe_output(destination.load, self._folders, getattr(destination, "connection", None)).file
        if file is None or file.store.remote:
            raise JobError("rollback cannot undo a load into anything but a regular, local file", Place(self._label))
        return Path(file.path)


def _digest(path: Path, size_bytes: int | None = None) -> str | None:
    """Return the digest of a file, or of its first bytes. Return None if there is no such file."""
    if not path.exists():
        return None
    digest, left = hashlib.sha256(), path.stat().st_size if size_bytes is None else size_bytes
    with path.open("rb") as file:
        while block := file.read(min(left, _BLOCK_BYTES)):
            digest.update(block)
            left -= len(block)
    return digest.hexdigest()
