"""Fires workflows' schedules, and has `Watches` fire the other triggers.

The caller supplies the time, so that tests can control it.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile

from brewery.errors import BreweryError, JobError
from brewery.manifest.options import RunStamp
from brewery.server.launcher import Launcher
from brewery.server.manifests import Manifests
from brewery.server.watches import Watches
from brewery.server.workspace import WorkflowSummary, Workspace
from brewery.workflow.backfill import newest_by_time
from brewery.workflow.times import due_times

GRACE_S = 60
"""A run that was due this shortly before the server started still fires, so that a restart loses nothing."""

_log = logging.getLogger(__name__)


@contextmanager
def scheduling(workspace: Workspace, launcher: Launcher, clock: Callable[[], float]) -> Iterator[None]:
    """Triggers fire within the block."""
    stopped = threading.Event()
    _name_interrupted_runs(workspace)
    scheduler = Scheduler(workspace, launcher, clock())
    scheduler.tick(clock())
    scheduler.watches.poll(clock())  # Any file that comes once the block has begun is new.
    thread = threading.Thread(target=scheduler.keep_time, args=(clock, stopped), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def _name_interrupted_runs(workspace: Workspace) -> None:
    """No alert has told of them, and no trigger will start their times or files again."""
    with suppress(BreweryError, OSError):  # The first tick reports these.
        for name, file in workspace.files().items():
            for run in takewhile(lambda run: run.state == "interrupted", workspace.history.runs(file)):
                if not workspace.history.runs(resumes=run.id):
                    _log.warning("Run %s of %r (%s) was interrupted, and can be resumed", run.id, name, run.trigger)


class Scheduler:
    def __init__(self, workspace: Workspace, launcher: Launcher, now: float) -> None:
        self._workspace = workspace
        self._launcher = launcher
        self._last_tick = now - GRACE_S
        self.watches = Watches(workspace, launcher, self._last_tick)
        self._behind: list[WorkflowSummary] = []
        """The workflows that are catching up. Each next run starts when the last has ended, not at the next tick."""

    def keep_time(self, clock: Callable[[], float], stopped: threading.Event) -> None:
        """Tick once in each minute. Short waits notice a clock that is set, or a machine that wakes."""
        while not stopped.is_set():
            if (now := clock()) // 60 != self._last_tick // 60:
                self.tick(now)
            else:
                self._start_due(self._behind, now, now)
            self.watches.poll(now)
            stopped.wait(0.25)

    def tick(self, now: float) -> None:
        """Start what fell due since the last tick: once, however many times have passed, unless it catches up."""
        since, self._last_tick = self._last_tick, now
        try:
            workflows = self._workspace.describe_all(afresh=True)
        except (BreweryError, OSError) as error:
            _log.error("The workflows could not be listed: %s", error)
            return
        self._start_due(workflows, since, now)
        self.watches.update(workflows, now)

    def _start_due(self, workflows: Sequence[WorkflowSummary], since: float, now: float) -> None:
        self._behind = []
        for workflow in workflows:
            try:
                if workflow.trigger and workflow.trigger.catch_up:
                    self._catch_up(workflow, since, now)
                elif due := max(_due_between(workflow, since, now), default=None):
                    self._fire(workflow, due)
            except Exception as error:
                is_bug = not isinstance(error, BreweryError)
                _log.error("The schedule of %r could not start it: %s", workflow.name, error, exc_info=is_bug)

    def _fire(self, workflow: WorkflowSummary, due: float) -> None:
        history = self._workspace.history
        if not history.claim(workflow.file, due):  # Another server started this run, or this one did before a restart.
            return
        if running := history.runs(workflow.file, state="running", limit=1):
            _log.warning("The schedule of %r skips this time, as run %s has not ended", workflow.name, running[0].id)
        else:
            self._start(workflow, due)

    def _catch_up(self, workflow: WorkflowSummary, since: float, now: float) -> None:
        """Start the oldest time that is not yet claimed. Times are claimed one by one, so a stop loses none."""
        history, file, options = self._workspace.history, workflow.file, self._workspace.options
        if (last := history.last_claim(file)) is None:  # A new schedule has missed nothing before now.
            history.claim(file, last := since)
        if not any(_due_between(workflow, last, now)):
            return
        if workflow.problem:
            raise JobError(workflow.problem, hint="It catches up once this is mended.")
        if not history.runs(file, state="running", limit=1):
            runs = newest_by_time(history, file, Manifests(file).scope(options).env, options.params)
            for due in _due_between(workflow, last, now):
                if history.claim(file, due) and not (due in runs and runs[due].state == "succeeded"):
                    self._start(workflow, due)
                    break
        self._behind.append(workflow)

    def _start(self, workflow: WorkflowSummary, due: float) -> None:
        options = replace(self._workspace.options, run=RunStamp(datetime.fromtimestamp(due, UTC)))
        self._launcher.start(workflow.file, options, "schedule")


def _due_between(workflow: WorkflowSummary, since: float, now: float) -> Iterator[float]:
    return takewhile(lambda due: due <= now, due_times(workflow.trigger, since))
