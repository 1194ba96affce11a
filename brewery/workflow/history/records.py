"""What the history holds. Fields are named as their columns are, and times are seconds since the epoch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from brewery.declarations.secrets import MASK
from brewery.manifest.options import RunStamp
from brewery.manifest.project import find_project

State = Literal[
    "pending",
    "running",
    "succeeded",
    "failed",
    "skipped",  # By `when`, its own or that of a step before it.
    "disabled",
    "blocked",  # Never started, or left unfinished, because something else failed or was stopped.
    "cancelled",
    "interrupted",  # By a signal, or because the process died.
    "invalid",  # A run whose manifests did not load.
]
MAX_ID = 2**63 - 1
"""The largest number that SQLite takes."""
TOP = ""
"""The parent of the steps that a workflow lists itself."""
APPENDED = "appended"
"""The result that is true for a step whose rows may be in a destination, where another run would add them again."""
COMMAND_LINE = ("manual", "backfill")
"""The triggers of runs that no server started."""


class RunRecord(NamedTuple):
    kind: Literal["job", "workflow"]
    name: str
    path: str
    """The job's folder or the workflow's file, from the folder that holds `.brewery/`."""
    trigger: str = "manual"
    params: Mapping[str, Any] = {}
    """The parameters that the caller gave."""
    env: str | None = None
    batch: str | None = None
    """Shared by the workflows of one run of a project."""
    resumes: int | None = None
    id: int | None = None
    state: State = "running"
    started_at: float = 0.0
    ended_at: float | None = None
    error: str | None = None
    rows_read: int = 0
    """This and the next three are summed over the jobs that succeeded in this run."""
    rows_written: int = 0
    rows_rejected: int = 0
    bytes_written: int = 0
    run_time: str = ""
    """When the run was due, or else when it was asked for: ISO 8601, with the offset of its zone."""
    origin: int | None = None
    """For a resumed run, the first of the runs that it carries on."""

    @property
    def stamp(self) -> RunStamp:
        return RunStamp(datetime.fromisoformat(self.run_time), str(self.origin or self.id))

    def had(self, env: str | None, params: Mapping[str, Any]) -> bool:
        """Whether it had this environment and at least these parameters, as far as masked values can tell."""
        recorded = {name: str(self.params.get(name)) for name in params}
        return self.env == env and all(text == str(params[name]) or MASK in text for name, text in recorded.items())


class StepRecord(NamedTuple):
    """A step, or one instance of a mapped step. A job that runs alone is one step."""

    key: str
    """Unique in its run, and the same in any run that has this step and item."""
    name: str
    kind: str
    """`job`, `group`, or the name of an action."""
    parent: str = TOP
    """An instance lies under its mapped step, and the steps of a group under one of its instances."""
    position: int = 0
    depends_on: Sequence[str] = ()
    """Names of steps with the same parent."""
    is_mapped: bool = False
    item: str | None = None
    """For an instance of a mapped step, a short label of its item."""
    job: str | None = None
    """A job's folder, from the folder that holds `.brewery/`."""
    params: Mapping[str, Any] = {}
    """What a job was given: the caller's parameters, its item, and those that earlier steps set."""
    state: State = "pending"
    attempts: int = 0
    reused: bool = False
    """Whether the step succeeded in the run that this one resumes. That run holds its log."""
    started_at: float | None = None
    ended_at: float | None = None
    error: str | None = None
    progress: Mapping[str, Any] | None = None
    """The fields of a running job's `Progress`."""
    result: Mapping[str, Any] = {}
    withheld: Sequence[str] = ()
    """The results that are not stored as they were, since they held a secret or were too large."""
    rejects: Sequence[Mapping[str, str]] = ()
    """The first rows of a job's rejects file."""

    @property
    def seconds(self) -> float | None:
        return self.ended_at - self.started_at if self.started_at and self.ended_at else None


class LogLine(NamedTuple):
    id: int
    step: str
    attempt: int
    at: float
    text: str


def history_root(folder: Path) -> Path:
    """The folder whose `.brewery/` records the runs of a job or workflow in this one."""
    folder = folder.resolve()
    return find_project(folder) or (folder.parent if folder.name == "workflows" else folder)
