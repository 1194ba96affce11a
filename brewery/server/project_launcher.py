"""Starts the runs of a whole project that the triggers in `triggers.yaml` ask for."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.report import Settings
from brewery.errors import BreweryError
from brewery.manifest.options import RunStamp
from brewery.server.refusals import Busy
from brewery.server.workspace import Workspace
from brewery.workflow.jobs import until_cancelled
from brewery.workflow.model import Workflow
from brewery.workflow.resume import EarlierRun
from brewery.workflow.runner import Outcome, WorkflowRun
from brewery.workflow.stages import Project
from brewery.workflow.triggers import ProjectTrigger
from brewery.workflow.unattended import ProjectBusy, alone_in

_log = logging.getLogger(__name__)


class ProjectLauncher:
    def __init__(self, workspace: Workspace, executor: Executor, settings: Settings) -> None:
        self._workspace = workspace
        self._executor = executor
        self._settings = settings
        self._threads: list[threading.Thread] = []
        self._waiting: set[str] = set()
        self._closed = threading.Event()
        self._lock = threading.Lock()

    def fire(self, trigger: ProjectTrigger, stamp: RunStamp | None = None) -> bool:
        """Start the project, or do as `overlap` says if it is running. Returns False if the run is skipped."""
        try:
            self.start(trigger, {}, stamp)
        except ProjectBusy as busy:
            if trigger.overlap == "fail":
                raise
            if trigger.overlap == "skip":
                _log.warning("Trigger %r skips this time, as %s", trigger.name, busy)
                return False
            if trigger.name not in self._waiting:  # One waiting run stands for all that are asked for meanwhile.
                project = self._load(trigger, {}, stamp)
                self._waiting.add(trigger.name)
                self._spawn(trigger, project, None)
        return True

    def start(
        self,
        trigger: ProjectTrigger,
        params: Mapping[str, Any],
        stamp: RunStamp | None = None,
        before: Callable[[], None] = lambda: None,
    ) -> None:
        """Start the project now, or raise `ProjectBusy`. `before` is called once the run is sure to start."""
        with ExitStack() as turn:
            turn.enter_context(alone_in(self._workspace.root, waits=False))
            self._spawn(trigger, self._load(trigger, params, stamp), turn, before)

    def close(self) -> None:
        """Cancel every run, and wait until each has stopped."""
        with self._lock:
            self._closed.set()
        for thread in self._threads:
            thread.join()

    def _load(self, trigger: ProjectTrigger, params: Mapping[str, Any], stamp: RunStamp | None) -> Project:
        return trigger.load(self._workspace.root, replace(self._workspace.options, run=stamp), params)

    def _spawn(
        self,
        trigger: ProjectTrigger,
        project: Project,
        turn: ExitStack | None,
        before: Callable[[], None] = lambda: None,
    ) -> None:
        with self._lock:
            if self._closed.is_set():
                raise Busy("the server is stopping")
            before()
            thread = threading.Thread(target=self._run, args=(trigger, project, turn and turn.pop_all()), daemon=True)
            self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
            thread.start()

    def _run(self, trigger: ProjectTrigger, project: Project, turn: ExitStack | None) -> None:
        try:
            with until_cancelled(self._closed), turn or alone_in(project.folder, waits=True):
                self._waiting.discard(trigger.name)
                trigger.run(project, _LoggingHost(trigger, self._executor, self._settings))
        except Exception as error:
            self._waiting.discard(trigger.name)
            _log.error("Trigger %r: %s", trigger.name, error, exc_info=not isinstance(error, BreweryError))


class _LoggingHost:
    def __init__(self, trigger: ProjectTrigger, executor: Executor, settings: Settings) -> None:
        self._trigger = trigger
        self._executor = executor
        self._settings = settings

    def begin(self, workflow: Workflow, earlier: EarlierRun | None, batch: str) -> WorkflowRun:
        settings = self._settings._replace(resume=earlier is not None)
        return WorkflowRun(
            workflow, self._executor, settings, trigger=self._trigger.label, batch=batch, earlier=earlier
        )

    def ended(self, outcome: Outcome) -> None:
        _log.info("Run %s of %r (%s): %s", outcome.run.id, outcome.run.name, outcome.run.trigger, outcome.run.state)

    def note(self, text: str) -> None:
        _log.info("Trigger %r: %s", self._trigger.name, text)
