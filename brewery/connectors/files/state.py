"""The state of an output that is one file.

Two files cannot be published in one step. So the state first gains a journal: what the output is like now, and what
the state will be once the output has its new size. Then the output is published, and then the plain state. Whoever
finds a journal looks at the output to tell which state holds.

A bucket has no locks. There, both objects are replaced only if they are still as this run found them.
"""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Any, cast

from brewery.connectors.base import Writer
from brewery.connectors.files.hidden_state import HiddenFileState
from brewery.connectors.incremental import Feeds, UnknownState
from brewery.piece import Extent, read
from brewery.storage.existing import Existing

if TYPE_CHECKING:
    from brewery.connectors.files.writer import FileWriter

_TAIL_BYTES = 64 << 10


class FileState(HiddenFileState):
    def __init__(self, output: Existing) -> None:
        assert output.file
        super().__init__(output.file.store, output.file.path, output.label)
        self._output = output
        self._feeds: Feeds = {}
        self._outcomes: dict[str, Feeds] = {}
        """By the output's new size: the states of runs that have not published. In a bucket, they still may."""

    def read(self) -> Feeds:
        # The output comes first. If another run publishes in between, `stage` then finds that it has changed.
        self._output.refresh()
        document = self._get()
        self._feeds = dict(document["feeds"])
        if (journal := document.get("journal")) and self.has_rows():
            size, _ = now = self._likeness()
            if now == journal["before"]:
                self._outcomes = journal["after"]
            elif str(size) in journal["after"]:
                self._feeds = journal["after"][str(size)]
            else:
                reason = "a run was killed as it committed, and the file has been changed since"
                raise UnknownState(reason, self.label, [self._feeds, *journal["after"].values()])
        return self._feeds

    def has_rows(self) -> bool | None:
        return bool(self._output.file and self._output.file.size) if self._output.version else None

    def stage(self, feeds: Feeds, writer: Writer) -> None:
        output = cast("FileWriter", writer).output
        if output.existing.version != self._output.version:
            raise self._overtaken()
        after = {**self._outcomes, str(output.draft.size): feeds}
        journal = {"before": self._likeness(), "after": after}
        self._put(self._feeds if self.has_rows() else {}, writer.file_status(), journal=journal)

    def confirm(self, feeds: Feeds) -> None:
        self.write(feeds)

    def write(self, feeds: Feeds) -> None:
        self._put(feeds, None)

    def _likeness(self) -> list[Any]:
        """The output's size, and a digest of its end. Unlike its version, these survive a copy of the folder."""
        file = self._output.file
        assert file
        size = min(file.size, _TAIL_BYTES)
        return [file.size, hashlib.sha256(read([Extent(file, file.size - size, size)]) if size else b"").hexdigest()]
