"""What `triggers.yaml` declares, and the run of a project that one of its triggers asks for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import Field

from brewery.cancellation import sleep
from brewery.declarations.model import Model, Names
from brewery.errors import JobError, OutsideError, did_you_mean
from brewery.manifest.document import YamlNode, read_document
from brewery.manifest.options import LoadOptions
from brewery.manifest.problems import Problems
from brewery.manifest.project import find_yaml, shown_name
from brewery.manifest.scope import Scope
from brewery.manifest.validation import REPORTED, describe, validate
from brewery.workflow.actions.base import Timeout
from brewery.workflow.model import FILE_PARAMS, CronLine, FileWatch, Name, Retry, Seconds, Trigger, Zone
from brewery.workflow.stages import Host, Project, ProjectRun, load_project
from brewery.workflow.times import due_times
from brewery.workflow.unattended import Overlap, refuse_secrets, run_to_success

_NOT_SUPPORTED = {
    "source_change": "Use `interval`, with an incremental job.",
    "after_project": "Call both projects from one workflow, with steps of type `project`.",
}


class ProjectTrigger(Model):
    name: Name
    type: str
    description: str | None = None
    enabled: bool = True
    env: Name | None = None
    params: dict[str, Any] = Field({}, description="These rank as -P does.")
    workflows: Names = Field([], description="By default, those of the thread.")
    overlap: Overlap = "skip"
    timeout: Timeout | None = None
    retry: Retry | None = None

    @property
    def label(self) -> str:
        """What the history gives as the start of its runs."""
        return f"trigger {self.name}"

    @property
    def late_params(self) -> dict[str, Any]:
        """Stand-ins for the parameters whose values come only when it fires."""
        return dict.fromkeys(FILE_PARAMS if isinstance(self, FileWatch) else (), REPORTED)

    def due_times(self, after: float) -> Iterator[float]:
        """The times at which it fires, if it goes by the clock."""
        return iter(())

    def load(self, folder: Path, options: LoadOptions, params: Mapping[str, Any]) -> Project:
        """`params` are those of this one firing. Those of `options` serve all triggers, so these may not use them."""
        options = replace(options, params={**options.params, **self.params, **params}, env=self.env or options.env)
        project = load_project(folder, options, self.workflows)
        if given := [name for name in (*self.params, *params) if name not in FILE_PARAMS]:
            others = [name for name in options.params if name not in given]
            project.check_params([*given, *others], others)
        return project

    def run(self, project: Project, host: Host) -> None:
        """Raise unless the project succeeds. A retry resumes it, so that nothing is loaded twice."""
        retry = self.retry or Retry()
        for attempt in range(1, retry.max + 2):
            try:
                run_to_success(ProjectRun(project._replace(is_resumed=attempt > 1), host), self.timeout)
                return
            except OutsideError:
                if attempt > retry.max:
                    raise
            host.note(f"Attempt {attempt} failed. Trying again in {retry.wait_s(attempt):g} s.")
            sleep(retry.wait_s(attempt))


class CronTrigger(ProjectTrigger):
    cron: CronLine
    timezone: Zone = "UTC"

    def due_times(self, after: float) -> Iterator[float]:
        return due_times(Trigger(type="schedule", cron=self.cron, timezone=self.timezone), after)


class IntervalTrigger(ProjectTrigger):
    every: Timeout

    def due_times(self, after: float) -> Iterator[float]:
        """Periods are counted from 1970, so that restarts and other servers agree on them."""
        return (number * self.every for number in count(int(after // self.every) + 1))


class FileTrigger(ProjectTrigger, FileWatch):
    path: Name
    existing: bool = Field(False, description="Whether the files that are there at the very first look count too.")


class MarkerTrigger(FileTrigger):
    debounce: Seconds = 0
    consume: bool = Field(True, description="Whether the file is deleted before the run.")


class WebhookTrigger(ProjectTrigger):
    token: str | None = Field(repr=False, description="None if its secret is not set.")


_KINDS: dict[str, type[ProjectTrigger]] = {
    "cron": CronTrigger,
    "interval": IntervalTrigger,
    "file": FileTrigger,
    "marker": MarkerTrigger,
    "webhook": WebhookTrigger,
}


class _TriggersFile(Model):
    version: str | None = None
    triggers: list[dict[str, Any]] | None = None


def read_triggers(project: Path, options: LoadOptions) -> dict[str, ProjectTrigger]:
    """A project's triggers by name, disabled ones too. Raises `JobErrors`."""
    problems = Problems()
    file = find_yaml(project, "triggers")
    root = file and read_document(file, shown_name(file), problems)
    declared = root and validate(_TriggersFile, root, "the file", problems)
    problems.raise_any()
    if not (root and declared and declared.triggers):
        return {}
    scope = Scope(project, replace(options, in_workflow=True), Problems())  # A trigger may give a required parameter.
    triggers: dict[str, ProjectTrigger] = {}
    for node in root.value["triggers"].value:
        with problems.caught(node.place):
            if (trigger := _trigger(node, scope, problems)) and triggers.setdefault(
                trigger.name, trigger
            ) is not trigger:
                raise JobError(f"two triggers are named {trigger.name!r}")
    problems.raise_any(scope.secrets)
    return triggers


def _trigger(node: YamlNode, scope: Scope, problems: Problems) -> ProjectTrigger | None:
    if (kind := node.get("type")) is None:
        raise JobError("a trigger needs the key 'type'", hint=did_you_mean("", _KINDS))
    if hint := _NOT_SUPPORTED.get(kind.as_text()):
        if (enabled := node.get("enabled")) and enabled.value is False:
            return None
        raise JobError(f"Brewery does not support Hydra's trigger type {kind.text!r}", kind.place, hint)
    if kind.text not in _KINDS:
        raise JobError(f"unknown trigger type {describe(kind)}", kind.place, did_you_mean(kind.as_text(), _KINDS))
    others = node._replace(value={key: child for key, child in node.value.items() if key != "token"})
    filled = scope.substitute(others, problems)
    refuse_secrets(filled.get("params"))
    if token := node.get("token"):
        if not token.as_text().startswith("${SECRET:"):
            raise JobError("token must be a secret", token.place, "Write ${SECRET:NAME}.")
        token = scope.substitute(token, problems, provisional=True)
        filled = filled.with_entry("token", YamlNode(None, token.place) if token.value is REPORTED else token)
    return validate(_KINDS[kind.text], filled, "trigger", problems)
