"""The list of what a workflow has done and would have to undo. Each change is on disk before the run goes on."""

from __future__ import annotations

import fcntl
import json
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from brewery.connectors.backup import Saved
from brewery.connectors.files.outputs import Output
from brewery.errors import JobError, Place
from brewery.manifest.project import find_project, shown_name
from brewery.storage.failures import trying_to
from brewery.workflow.history.records import history_root

FORMAT = 1


class JournalEntry(NamedTuple):
    """One load, or one action that has an `undo`. Secrets are masked."""

    id: str
    names: Sequence[str]
    """Those of the groups around its step, and then the step's own."""
    title: str
    params: Mapping[str, Any]
    env: str | None
    run_time: str
    run_id: str
    job: str | None = None
    """A job's folder, from that of the workflow's file."""
    target: str | None = None
    address: str | None = None
    """A digest of where the target lies, which shows whether the job still writes there."""
    saved: Saved | None = None
    undo: Any = None
    """An action's `undo`, for people to read. The one in the workflow's file runs, so it can be mended."""
    results: Mapping[str, Any] = {}
    """The records of the steps that `undo` names."""

    @property
    def is_due(self) -> bool:
        """Whether there is something to undo. If not, only a backup is left to delete."""
        return bool(self.saved or self.undo)


class UndoJournal:
    """What a run must undo. It lies in `.hydra/undo/`, or outside a project in `.brewery/undo/`.

    A new `.hydra` folder would turn the workflow's folder into a project.
    """

    def __init__(self, workflow_file: Path) -> None:
        folder = workflow_file.parent.resolve()
        root = history_root(folder)
        self._owner = (folder / workflow_file.name).relative_to(root)
        self.folder = root / (".hydra" if find_project(folder) else ".brewery") / "undo"
        name = str(self._owner.with_suffix("")).removeprefix("workflows/")
        self.path = self.folder / f"{name.replace('%', '%25').replace('/', '%2F')}.json"
        self._label = shown_name(self.path)
        self._entries: dict[str, JournalEntry] = {}
        self._changing = threading.Lock()
        self._lock_fd: int | None = None

    @property
    def entries(self) -> Sequence[JournalEntry]:
        """Oldest first."""
        return list(self._entries.values())

    def open(self) -> None:
        """Keep other runs of the workflow out until `close`, and read what an earlier one has left."""
        with trying_to("write", self._label):
            self.folder.parent.mkdir(exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n")
            self._lock_fd = os.open(self.path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(self._lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise JobError("another run of it is under way, and runs that may roll back cannot overlap") from None
        self._entries = {entry.id: entry for entry in self.read()}

    def close(self) -> None:
        if self._lock_fd is not None:
            fcntl.flock(self._lock_fd, fcntl.LOCK_UN)  # Closing is not enough if a forked child has the descriptor.
            os.close(self._lock_fd)
            self._lock_fd = None

    def put(self, *entries: JournalEntry) -> None:
        """Add entries or replace them. Either way, they become the newest."""
        with self._changing:
            ids = {entry.id for entry in entries}
            self._write([*(each for each in self.entries if each.id not in ids), *entries])

    def remove(self, *entries: JournalEntry) -> None:
        with self._changing:
            ids = {entry.id for entry in entries}
            self._write([each for each in self.entries if each.id not in ids])

    def read(self) -> list[JournalEntry]:
        """What is on disk now."""
        if not self.path.exists():
            return []
        try:
            with trying_to("read", self._label):
                stored = json.loads(self.path.read_bytes())
            if stored["format"] != FORMAT:
                raise ValueError
            owner = stored["workflow"]
            entries = [
                JournalEntry(**{**each, "saved": each["saved"] and Saved(**each["saved"])}) for each in stored["steps"]
            ]
        except (ValueError, KeyError, TypeError):
            raise JobError("this is not a rollback that this release of Brewery can read", Place(self._label)) from None
        if owner != str(self._owner):
            message = f"it belongs to {owner}, a workflow with the same name"
            raise JobError(message, Place(self._label), "Finish that rollback, or rename this workflow.")
        return entries

    def _write(self, entries: Sequence[JournalEntry]) -> None:
        steps = [{**each._asdict(), "saved": each.saved and each.saved._asdict()} for each in entries]
        if steps:
            with closing(Output(self.path, append=False, label=self._label)) as output:
                stored = {"format": FORMAT, "workflow": str(self._owner), "steps": steps}
                output.write(json.dumps(stored, default=str).encode())
                output.commit()
        else:
            with trying_to("delete", self._label):
                self.path.unlink(missing_ok=True)
        self._entries = {entry.id: entry for entry in entries}
