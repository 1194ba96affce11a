"""Fires the cron triggers. The caller supplies the time, so that tests can control it."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from brewery.errors import BreweryError
from brewery.server.launcher import Launcher
from brewery.server.workspace import Description, Workspace
from brewery.workflow.model import Trigger

GRACE_S = 60
"""A run that was due this shortly before the server started still fires, so that a restart loses nothing."""

_log = logging.getLogger(__name__)


def due_times(trigger: Trigger | None, after: float) -> Iterator[float]:
    if trigger and trigger.type == "schedule" and trigger.cron:
        for due in CronSim(trigger.cron, datetime.fromtimestamp(after, ZoneInfo(trigger.timezone))):
            if due.timestamp() > after:  # In an hour that is repeated, CronSim also offers times of its first pass.
                yield due.timestamp()


class Scheduler:
    def __init__(self, workspace: Workspace, launcher: Launcher, now: float) -> None:
        self._workspace = workspace
        self._launcher = launcher
        self._last_tick = now - GRACE_S

    def keep_time(self, clock: Callable[[], float], stopped: threading.Event) -> None:
        """Tick once in each minute. Short waits notice a clock that is set, or a machine that wakes."""
        while not stopped.is_set():
            if (now := clock()) // 60 != self._last_tick // 60:
                self.tick(now)
            stopped.wait(0.25)

    def tick(self, now: float) -> None:
        """Start what fell due since the last tick: once, however many of its times have passed."""
        since, self._last_tick = self._last_tick, now
        try:
            workflows = self._workspace.describe_all(afresh=True)
        except (BreweryError, OSError) as error:
            _log.error("The workflows could not be listed: %s", error)
            return
        for workflow in workflows:
            try:
                for due in deque(takewhile(lambda time: time <= now, due_times(workflow.trigger, since)), maxlen=1):
                    self._fire(workflow, due)
            except Exception as error:
                is_bug = not isinstance(error, BreweryError)
                _log.error("The schedule of %r could not start it: %s", workflow.name, error, exc_info=is_bug)

    def _fire(self, workflow: Description, due: float) -> None:
        history = self._workspace.history
        if not history.claim(workflow.file, due):  # Another server started this run, or this one did before a restart.
            return
        if running := history.runs(workflow.file, state="running", limit=1):
            _log.warning("The schedule of %r skips this time, as run %s has not ended", workflow.name, running[0].id)
        else:
            self._launcher.start(workflow.file, self._workspace.options, "schedule")
