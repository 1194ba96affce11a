"""The hidden file beside a rejects file: `.bad.csv.brewery-dialects` for `bad.csv`.

For each file that has rejects, it says how that file wrote its records, since the file itself may be gone by the time
they are mended. It also tells apart the loads of one name. docs/stored-formats.md has the format.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import zlib
from collections.abc import Collection, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from brewery.connectors.files.outputs import Output
from brewery.errors import OutsideError, Place
from brewery.storage.existing import Existing

VERSION = 1


class RejectedFile(NamedTuple):
    id: str
    """Stands for this load of the file. The destination's state lists the replayed lines under it.

    Each run of a job that is not incremental is another load. It leaves this empty, so that all its runs write the same
    bytes, and the first replay chooses one."""
    destination: str
    """Jobs may share a rejects file."""
    digest: str | None
    """Of its content, if it was loaded incrementally."""
    dialect: str
    """The key of its dialect."""
    computed_lines: list[int]
    """The lines whose rejects hold what a step made of the record, and not the record."""
    is_loaded: bool = False
    """Whether the run that rejected its rows is known to have committed."""
    passed_lines: Sequence[int] = ()
    """The listed lines that were not bad when a run read the file again, as after a change to the job."""


class Dialects:
    """Change it only while the rejects file is open for writing, since runs take turns at that."""

    def __init__(self, rejects: Existing) -> None:
        assert rejects.file
        folder, name = os.path.split(rejects.file.path)
        self._store, self._path = rejects.file.store, os.path.join(folder, f".{name}.brewery-dialects")
        self._label = os.path.join(os.path.dirname(rejects.label), os.path.basename(self._path))
        self._own = Existing(self._store, self._path, append=False, label=self._label)
        self.files: dict[str, RejectedFile] = {}
        """By the name that the rejects give each."""
        self._dialects: dict[str, str] = {}

    @property
    def exists(self) -> bool:
        return bool(self._own.version)

    def load(self) -> None:
        if not self.exists:
            return
        with self._own.open() as content:
            text = content.read()
        try:
            document = json.loads(text)
            if document["version"] > VERSION:
                raise OutsideError("a later release of Brewery wrote this", Place(self._label), "Upgrade Brewery.")
            self.files = {name: RejectedFile(**fields) for name, fields in document["files"].items()}
            self._dialects = dict(document["dialects"])
        except (ValueError, KeyError, TypeError, AttributeError):
            hint = "Restore it, or remove it. Without it, the rejects so far cannot be replayed."
            raise OutsideError("the file is damaged", Place(self._label), hint) from None

    def add(self, dialect: dict[str, Any]) -> str:
        """Return its key."""
        text = json.dumps(dialect).encode()
        key = hashlib.sha256(text).hexdigest()[:16]
        self._dialects[key] = base64.b64encode(zlib.compress(text)).decode()
        return key

    def dialect(self, key: str) -> dict[str, Any]:
        dialect: dict[str, Any] = json.loads(zlib.decompress(base64.b64decode(self._dialects[key])))
        return dialect

    def choose_ids(self) -> None:
        self.files = {name: file._replace(id=file.id or os.urandom(16).hex()) for name, file in self.files.items()}
        self.save(like=())

    def forget(self, names: Collection[str]) -> None:
        self.files = {name: file for name, file in self.files.items() if name not in names}
        self.save(like=())

    def save(self, like: Collection[os.stat_result | None]) -> None:
        """Write the file. It holds values from rows, so its permissions are no wider than those of `like`."""
        files = {name: file._asdict() for name, file in self.files.items()}
        dialects = {file.dialect: self._dialects[file.dialect] for file in self.files.values()}
        with closing(Output(self._path, append=False, label=self._label, store=self._store)) as output:
            for status in like:
                output.draft.restrict_to(status)
            output.write(json.dumps({"version": VERSION, "files": files, "dialects": dialects}).encode())
            output.commit()
