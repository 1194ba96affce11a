"""Starts runs. Each is in the history from the moment it is accepted, and waits there for its turn."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.report import Settings
from brewery.errors import OutsideError
from brewery.manifest.options import LoadOptions
from brewery.manifest.project import find_yaml
from brewery.server.project_launcher import ProjectLauncher
from brewery.server.refusals import Busy
from brewery.server.workspace import Workspace
from brewery.workflow.jobs import recording_refusal
from brewery.workflow.loader import load_workflow
from brewery.workflow.resume import Confirmed, EarlierRun, find_earlier
from brewery.workflow.runner import WorkflowRun

MAX_RUNNING = 4
MAX_ACCEPTED, MAX_ACCEPTED_OF_ONE = 50, 10
"""Limits on running and queued runs: in all, and for one workflow, so that a webhook cannot crowd out the rest."""

_POLL_S = 0.25
_log = logging.getLogger(__name__)


class Launcher:
    def __init__(self, workspace: Workspace, executor: Executor, settings: Settings) -> None:
        self.queued: set[int] = set()
        self.projects = ProjectLauncher(workspace, executor, settings)
        self._workspace = workspace
        self._executor = executor
        self._settings = settings
        self._accepted: dict[WorkflowRun, tuple[Path, threading.Thread]] = {}
        self._slots = threading.Semaphore(MAX_RUNNING)
        self._lock = threading.Lock()
        self._is_closed = False

    def start(self, file: Path, options: LoadOptions, trigger: str) -> int:
        return self._accept(file, options, trigger, None)

    def resume(self, file: Path, run: int, params: Mapping[str, object], confirmed: Confirmed) -> int:
        earlier = find_earlier(file, replace(self._workspace.options, params=params, env=None), run, confirmed)
        return self._accept(file, earlier.options, "api", earlier)

    def close(self) -> None:
        """Cancel every run, and wait until each has stopped."""
        with self._lock:
            self._is_closed = True
            accepted = dict(self._accepted)
        for run in accepted:
            run.cancel()
        self.projects.close()
        for _, thread in accepted.values():
            thread.join()

    def _accept(self, file: Path, options: LoadOptions, trigger: str, earlier: EarlierRun | None) -> int:
        with self._lock:
            self._check_room(file, trigger)
            with recording_refusal("workflow", file, trigger):
                find_yaml(file.parent, file.stem)  # Raises if both extensions exist.
                workflow = load_workflow(file, options)
            settings = self._settings._replace(resume=earlier is not None)
            run = WorkflowRun(
                workflow, self._executor, settings, trigger=trigger, earlier=earlier, working_dir=self._workspace.root
            )
            if (number := run.id) is None:
                raise OutsideError("the run was not started, because the history cannot be written")
            thread = threading.Thread(target=self._carry_out, args=(run, number, file), daemon=True)
            self._accepted[run] = file, thread
            self.queued.add(number)
            thread.start()
        return number

    def _check_room(self, file: Path, trigger: str) -> None:
        if self._is_closed:
            raise Busy("the server is stopping")
        if trigger == "schedule":  # Scheduled runs never pile up, and a refused one would not be retried.
            return
        files = [each for each, _ in self._accepted.values()]
        if files.count(file) >= MAX_ACCEPTED_OF_ONE:
            raise Busy(f"{MAX_ACCEPTED_OF_ONE} runs of this workflow are running or queued", hint="Try again later.")
        if len(files) >= MAX_ACCEPTED:
            raise Busy(f"{MAX_ACCEPTED} runs are running or queued", hint="Try again later.")

    def _carry_out(self, run: WorkflowRun, number: int, file: Path) -> None:
        has_slot = False
        try:
            has_slot = self._await_turn(run, number, file)
            self.queued.discard(number)
            ended = run.run().run  # A run that was cancelled while queued only records its cancellation.
            _log.info("Run %d of %r (%s): %s", number, ended.name, ended.trigger, ended.state)
        except Exception:
            _log.exception("Run %d met a bug in Brewery. Please report it.", number)
        finally:
            if has_slot:
                self._slots.release()
            with self._lock:
                del self._accepted[run]

    def _await_turn(self, run: WorkflowRun, number: int, file: Path) -> bool:
        """Wait until this workflow's earlier runs, in any process, have ended and fewer than `MAX_RUNNING` run."""
        while not run.cancelled.is_set():
            with suppress(OutsideError):  # A locked history may be free by the next look.
                history = self._workspace.history
                is_first = not history.runs(file, state="running", before=number, limit=1)
                if is_first and not history.has_unrecorded_run(file) and self._slots.acquire(timeout=_POLL_S):
                    return True
            run.cancelled.wait(_POLL_S)
        return False
