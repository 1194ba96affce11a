"""The triggers that the scheduler asks many times a minute: those of `triggers.yaml`, and workflows' file triggers."""

from __future__ import annotations

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from pathlib import Path

from brewery.errors import BreweryError, JobError
from brewery.manifest.options import RunStamp
from brewery.server.launcher import Launcher
from brewery.server.workspace import WorkflowSummary, Workspace
from brewery.workflow.arrivals import Arrivals, file_params
from brewery.workflow.model import MAX_FILES_OF_RUN, FileWatch, Trigger
from brewery.workflow.triggers import (
    CronTrigger,
    FileTrigger,
    IntervalTrigger,
    MarkerTrigger,
    ProjectTrigger,
    read_triggers,
)
from brewery.workflow.unattended import ProjectBusy

_AFTER_ERROR_S = 60
_AFTER_REFUSAL_S = 3600
_WHILE_FILES_WAIT_S = 1

_Look = Callable[[float], float]
"""Given the time, starts what is due, and returns when to look again."""

_log = logging.getLogger(__name__)


@dataclass
class _Watch:
    declared: Trigger | ProjectTrigger
    look: _Look
    next_look: float = 0


class Watches:
    """A cron trigger also fires for a time between `since` and the first `update`."""

    def __init__(self, workspace: Workspace, launcher: Launcher, since: float) -> None:
        self._workspace = workspace
        self._launcher = launcher
        self._last_poll = since
        self._triggers: dict[str, ProjectTrigger] = {}
        self._watches: dict[str, _Watch] = {}

    def update(self, workflows: Iterable[WorkflowSummary], now: float) -> None:
        """Follow edits to the files. A watch whose declaration is unchanged keeps what it has seen."""
        try:
            self._triggers = read_triggers(self._workspace.root, self._workspace.options)
        except BreweryError as error:
            _log.error("The triggers stay as they were, since their file has an error: %s", error)
        watches = {}
        for trigger in self._triggers.values():
            if trigger.enabled and (look := self._look_for(trigger, now)):
                watches[f"Trigger {trigger.name!r}"] = _Watch(trigger, look)
        for each in workflows:
            if each.trigger and each.trigger.type == "file":
                start, problem = partial(self._start_workflow, each.file), partial(self._problem_of, each.name)
                arrivals = Arrivals(each.trigger, each.file.parent, self._workspace.root, f"workflow {each.name}")
                look = _Intake(each.trigger, arrivals, each.trigger.max_files, start, problem).look
                watches[f"The file trigger of {each.name!r}"] = _Watch(each.trigger, look)
        self._watches = {
            title: old if (old := self._watches.get(title)) and old.declared == new.declared else new
            for title, new in watches.items()
        }

    def poll(self, now: float) -> None:
        for title, watch in self._watches.items():
            if now >= watch.next_look or now < self._last_poll:  # The clock may have been set back.
                try:
                    watch.next_look = watch.look(now)
                except Exception as error:
                    watch.next_look = now + _AFTER_ERROR_S
                    is_bug = not isinstance(error, BreweryError)
                    _log.error("%s could not start a run: %s", title, error, exc_info=is_bug)
        self._last_poll = now

    def _look_for(self, trigger: ProjectTrigger, now: float) -> _Look | None:
        root = self._workspace.root
        if isinstance(trigger, CronTrigger):
            return _Clock(trigger.due_times, partial(self._fire, trigger), self._last_poll).look
        if isinstance(trigger, IntervalTrigger):
            return _Clock(trigger.due_times, partial(self._fire, trigger), now).look
        if isinstance(trigger, FileTrigger):
            consumed = isinstance(trigger, MarkerTrigger) and trigger.consume
            arrivals = Arrivals(
                trigger, root, root, trigger.label, consumed=consumed, markers=isinstance(trigger, MarkerTrigger)
            )
            start = partial(self._start_project, trigger, consumed)
            problem = partial(self._workspace.trigger_problem, trigger)
            return _Intake(trigger, arrivals, MAX_FILES_OF_RUN, start, problem).look
        return None

    def _fire(self, trigger: ProjectTrigger, due: float) -> None:
        # Another server may have started this run, or this one before a restart.
        if self._workspace.history.claim(self._workspace.root / f"triggers.yaml#{trigger.name}", due):
            self._launcher.projects.fire(trigger, RunStamp(datetime.fromtimestamp(due, UTC)))

    def _start_project(self, trigger: FileTrigger, consumed: bool, paths: Sequence[str]) -> Sequence[str]:
        def consume() -> None:
            for path in paths if consumed else ():
                os.unlink(path)

        try:
            self._launcher.projects.start(trigger, file_params(paths), before=consume)
        except ProjectBusy:
            return ()
        return paths

    def _start_workflow(self, file: Path, paths: Sequence[str]) -> Sequence[str]:
        if self._workspace.history.runs(file, state="running", limit=1):
            return ()
        options = self._workspace.options
        self._launcher.start(file, replace(options, params={**options.params, **file_params(paths)}), "file")
        return paths

    def _problem_of(self, workflow: str) -> str | None:
        return self._workspace.describe(workflow).problem


@dataclass
class _Intake:
    """Starts runs for the files that arrive. If the manifests have a `problem`, all files wait in their order."""

    watch: FileWatch
    arrivals: Arrivals
    max_files: int
    start: Callable[[Sequence[str]], Sequence[str]]
    problem: Callable[[], str | None]
    refused_until: dict[str, float] = field(default_factory=dict)
    """Files with whose names the manifests do not load. They must not hold up the others."""

    def look(self, now: float) -> float:
        self.refused_until = {path: until for path, until in self.refused_until.items() if now < until}
        files_wait = self.arrivals.look(now, partial(self._take, now))
        return now + (min(self.watch.every, _WHILE_FILES_WAIT_S) if files_wait else self.watch.every)

    def _take(self, now: float, paths: Sequence[str]) -> Sequence[str]:
        paths = [path for path in paths if path not in self.refused_until][: self.max_files]
        try:
            return self.start(paths) if paths else ()
        except JobError as error:
            if self.problem():
                raise
            if len(paths) > 1:
                return self._take(now, paths[:1])
            self.refused_until[paths[0]] = now + _AFTER_REFUSAL_S
            _log.error("%r could not start a run, and is tried again in an hour: %s", paths[0], error)
            return ()


class _Clock:
    """Fires once for all the times that have passed since its last look."""

    def __init__(self, times: Callable[[float], Iterable[float]], fire: Callable[[float], None], since: float) -> None:
        self._times_after = times
        self._fire = fire
        self._since = since

    def look(self, now: float) -> float:
        since, self._since = self._since, now
        for due in deque(takewhile(lambda time: time <= now, self._times_after(since)), maxlen=1):
            self._fire(due)
        return next(iter(self._times_after(now)), float("inf"))
