"""Runs a project for a step or a trigger: one run of it at a time, within a time limit, and until it is cancelled."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Literal

from brewery.cancellation import interruptible, sleep, time_limit
from brewery.errors import JobError, OutsideError
from brewery.manifest.document import YamlNode
from brewery.storage.failures import trying_to
from brewery.workflow.actions.base import timed_out
from brewery.workflow.history.reader import History
from brewery.workflow.jobs import PartlyDone
from brewery.workflow.stages import ProjectRun

Overlap = Literal["wait", "skip", "fail"]
_POLL_S = 0.1


class ProjectBusy(OutsideError):
    def __init__(self, project: Path) -> None:
        super().__init__(f"the project {project.name!r} is running already")


def refuse_secrets(values: YamlNode | None) -> None:
    """Parameters and variables for a project are recorded and passed on as plain text."""
    for name, value in values.entries() if values else ():
        if value.secret:
            raise JobError(
                f"{name!r} would pass a secret to the project", value.place, "Let it read the secret itself."
            )


@contextmanager
def alone_in(project: Path, *, waits: bool) -> Iterator[None]:
    """Keep other steps and triggers out of a project. If it is running, wait or raise `ProjectBusy`."""
    while True:
        with folder_lock(project) as is_mine:
            # Other runs take no such lock, but are in the history.
            if is_mine and not any(run.kind == "workflow" for run in History(project).runs(state="running")):
                yield
                return
        if not waits:
            raise ProjectBusy(project)
        sleep(_POLL_S)


@contextmanager
def folder_lock(folder: Path) -> Iterator[bool]:
    """Try to lock a folder for the block, and say whether that worked."""
    with trying_to("lock the folder", str(folder)):
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        is_mine = False
        with trying_to("lock the folder", str(folder)), suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_mine = True
        yield is_mine
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if a forked child has the descriptor.
        os.close(descriptor)


def run_to_success(run: ProjectRun, timeout_s: float | None) -> None:
    """Raise unless the whole project succeeds."""
    with time_limit(timeout_s, timed_out(timeout_s)) if timeout_s else nullcontext(), interruptible(run.cancel):
        if run.run():
            return
    last = next(outcome.run for outcome in run.outcomes if outcome.run.state != "succeeded")
    kind = OutsideError if last.state == "failed" else PartlyDone  # What someone has cancelled is not retried.
    raise kind(f"workflow {last.name!r} {last.state}" + (f": {last.error}" if last.error else ""))
