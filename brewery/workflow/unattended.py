"""Runs a project for a step or a trigger: one run of it at a time, within a time limit, and until it is cancelled."""

from __future__ import annotations

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Literal

from brewery.errors import JobError, OutsideError
from brewery.manifest.document import YamlNode
from brewery.storage.failures import trying_to
from brewery.workflow.actions.base import timed_out
from brewery.workflow.history.reader import History
from brewery.workflow.jobs import Cancelled, PartlyDone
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
def alone_in(project: Path, cancelled: threading.Event, *, waits: bool) -> Iterator[None]:
    """Keep other steps and triggers out of a project. If it is running, wait or raise `ProjectBusy`."""
    while True:
        with folder_lock(project) as is_mine:
            # Other runs take no such lock, but are in the history.
            if is_mine and not any(run.kind == "workflow" for run in History(project).runs(state="running")):
                yield
                return
        if not waits:
            raise ProjectBusy(project)
        if cancelled.wait(_POLL_S):
            raise Cancelled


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


def run_to_success(run: ProjectRun, cancelled: threading.Event, timeout_s: float | None) -> None:
    """Raise unless the whole project succeeds."""
    deadline = monotonic() + (timeout_s or float("inf"))
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_POLL_S):
            if cancelled.is_set() or monotonic() > deadline:
                run.cancel()
                return

    if cancelled.is_set():
        raise Cancelled
    threading.Thread(target=watch, name="brewery-project", daemon=True).start()
    try:
        if run.run():
            return
    finally:
        ended.set()
    if cancelled.is_set():
        raise Cancelled
    if timeout_s and monotonic() > deadline:
        raise timed_out(timeout_s)
    last = next(outcome.run for outcome in run.outcomes if outcome.run.state != "succeeded")
    kind = OutsideError if last.state == "failed" else PartlyDone  # What someone has cancelled is not retried.
    raise kind(f"workflow {last.name!r} {last.state}" + (f": {last.error}" if last.error else ""))
