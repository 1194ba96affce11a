"""Finds before a run what would fail in it: placeholders, conditions, the parameters of actions, and jobs.

A value that only the run can know is `REPORTED`, which validation passes over.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from brewery.connectors.base import Folders
from brewery.errors import NOWHERE, JobError, did_you_mean
from brewery.manifest.document import YamlNode
from brewery.manifest.loader import JobLoader
from brewery.manifest.options import LoadOptions, RunStamp
from brewery.manifest.problems import Problems
from brewery.manifest.project import shown_name
from brewery.manifest.scope import LookUp, Scope, credentials_in, substitute
from brewery.manifest.validation import REPORTED, describe, validate
from brewery.workflow.actions import ACTIONS, SETTERS
from brewery.workflow.inputs import result_names, split_reference
from brewery.workflow.model import ForEach, WorkflowStep

_NEED_NO_UNDO = ("job", "group", "log", "delay", "sql_check", *SETTERS)
"""The kinds of step that need no `undo`: they change nothing outside the run, or are undone by themselves."""


class _Known(NamedTuple):
    """The steps and parameters that are known to come before a step."""

    steps: Mapping[str, WorkflowStep] = {}
    params: Collection[str] = ()
    """The parameters that are set at run time."""
    racing_params: Mapping[str, str] = {}
    """Parameters set by steps that may run before or after this one, each with the name of such a step."""
    may_be_skipped: bool = False
    has_failed: bool = False
    """Whether the step is among the workflow's `on_failure` steps."""
    may_roll_back: bool = False


def job_folder(node: YamlNode, workflow_folder: Path) -> Path:
    if not node.text or "\0" in node.text:
        raise JobError(f"job must be the name of a folder, not {describe(node)}", node.place)
    folder = workflow_folder / os.path.expanduser(node.text)
    if not os.path.isdir(folder):
        message = f"there is no job folder {shown_name(Path(os.path.normpath(folder)))}"
        raise JobError(message, node.place, "The path starts at the folder of the workflow's file.")
    return folder.resolve()


class Checks:
    def __init__(self, folder: Path, scope: Scope, options: LoadOptions, problems: Problems) -> None:
        self.secrets: set[str] = set()
        self.jobs: list[tuple[Path, Scope] | None] = []
        """The folder and the scope of each job. None stands for a job that only the run can name."""
        self._folder = folder
        self._scope = scope
        self._options = options
        self._problems = problems

    def check_steps(self, steps: Sequence[WorkflowStep], *, rollback: bool) -> None:
        self.check(steps, _Known(may_roll_back=rollback))

    def check_handlers(
        self, steps: Sequence[WorkflowStep], on_success: Sequence[WorkflowStep], on_failure: Sequence[WorkflowStep]
    ) -> None:
        """Handlers see the results of all the workflow's steps, and are recorded beside them."""
        first: dict[str, WorkflowStep] = {}
        for step in (*steps, *on_success, *on_failure):
            if (other := first.setdefault(step.name, step)) is not step:
                hint = f"The other is on line {other.place.line}."
                self._problems.add(f"two steps are named {step.name!r}", step.place, hint)
        params = {self._set_by(step) for step in steps if step.kind in SETTERS}
        known = _Known({step.name: step for step in steps}, params)
        self.check(on_success, known)
        self.check(on_failure, known._replace(has_failed=True))

    def check(self, steps: Sequence[WorkflowStep], outer: _Known | None = None) -> None:
        outer = outer or _Known()
        by_name = {step.name: step for step in steps}
        setters = [(step, self._set_by(step)) for step in steps if step.kind in SETTERS]
        for step in steps:
            before = {name: by_name[name] for name in step.upstream}
            params = {*outer.params, *(name for setter, name in setters if setter.name in before)}
            beside = {
                name: setter.name
                for setter, name in setters
                if setter.name not in before and setter is not step and step.name not in setter.upstream
            }
            may_be_skipped = outer.may_be_skipped or any(each.when for each in (step, *before.values()))
            racing = {**outer.racing_params, **beside}
            known = _Known(
                {**outer.steps, **before}, params, racing, may_be_skipped, outer.has_failed, outer.may_roll_back
            )
            if step.enabled:
                self._check_step(step, known)
            else:  # Its errors do not count, but its parameters may still be given.
                lenient = Checks(self._folder, self._scope, self._options, Problems())
                lenient._check_step(step, known)
                self.jobs += lenient.jobs

    def _set_by(self, step: WorkflowStep) -> str:
        name = step.body.get("name")
        return (name and self._scope.substitute(name, Problems()).text) or step.name

    def _check_step(self, step: WorkflowStep, known: _Known) -> None:
        item = (step.for_each and (name := step.for_each.get("as")) and name.text) or "item"
        if step.when:
            self._check_when(step.when, known, item if step.for_each else None)
        if step.for_each:
            validate(ForEach, self._fill(step.for_each, known), "for_each", self._problems)
            known = known._replace(params={*known.params, item})
            if step.kind in SETTERS:
                hint = "Put it in a group, whose later steps then see the parameter."
                self._problems.add(f"{step.kind} cannot be mapped with for_each", step.for_each.place, hint)

        self._check_undo(step, known)
        if step.kind == "group":
            self.check(step.steps, known)
            return
        action = ACTIONS.get(step.kind) if step.kind != "job" else None
        body = self._fill(step.body, known)
        with self._problems.caught(body.place):
            if action:
                self.secrets.update(credentials_in(body))
                if (declared := validate(action, body, step.kind, self._problems)) and is_known(body):
                    declared.check()
                if declared or not is_known(body):
                    options = replace(self._options, env=self._scope.env, provisional=known.may_be_skipped)
                    action.check_files(body, Folders(self._folder, self._scope.project), options)
            elif body.value is not REPORTED:
                self._check_job(job_folder(body, self._folder), known)
            else:
                self.jobs.append(None)

    def _check_undo(self, step: WorkflowStep, known: _Known) -> None:
        if known.may_roll_back and "project" in (step.kind, step.undo and step.undo.kind):
            self._problems.add(f"rollback cannot undo step {step.name!r}, which runs a project", step.place)
        elif known.may_roll_back and not (step.kind in _NEED_NO_UNDO or step.undo or step.is_final):
            hint = "Give it `undo: {action, params}`, or `undo: none` if there is nothing to undo."
            self._problems.add(
                f"with rollback, the {step.kind} step {step.name!r} needs the key 'undo'", step.place, hint
            )
        if step.undo:
            after = known._replace(steps={**known.steps, step.name: step._replace(for_each=None)}, may_roll_back=False)
            self._check_step(step.undo, after)

    def _check_when(self, node: YamlNode, known: _Known, item: str | None) -> None:
        from brewery.workflow.conditions import parse_condition

        strict = self._look_up_for(known._replace(may_be_skipped=True))

        def look_up(kind: str, name: str) -> YamlNode:
            if kind == "param" and name.split(".")[0] == item and item not in known.params:
                hint = "To choose among items, put the step in a group, and `when` on the step."
                raise JobError(f"`when` is settled before for_each, so it cannot use {name!r}", hint=hint)
            strict(kind, name)
            return YamlNode(0, node.place, "0")

        with self._problems.caught(node.place):
            if node.text is None:
                raise JobError(f"when must be a condition, not {describe(node)}", hint="Put it between quotes.")
            if (filled := substitute(node, look_up, self._problems)).value is not REPORTED:
                parse_condition(filled.template or filled.as_text())

    def _check_job(self, folder: Path, known: _Known) -> None:
        params = {**self._options.params, **dict.fromkeys(known.params, REPORTED)}
        options = replace(self._options, params=params, provisional=known.may_be_skipped, run=_any_run(known))
        scope = JobLoader(folder, replace(options, reversible=known.may_roll_back)).check()
        self.jobs.append((folder, scope))
        self.secrets |= scope.secrets
        for name in sorted(scope.asked_params):
            self._check_race(name, known)

    def _fill(self, node: YamlNode, known: _Known) -> YamlNode:
        return substitute(node, self._look_up_for(known), self._problems)

    def _look_up_for(self, known: _Known) -> LookUp:
        unknown = YamlNode(REPORTED, NOWHERE)

        def look_up(kind: str, name: str) -> YamlNode:
            if kind == "step":
                _check_reference(name, known.steps)
                return unknown
            if kind == "run":
                self._scope.during(_any_run(known)).look_up(kind, name)
                return unknown
            if kind == "param":
                self._check_race(name, known)
                is_later = self._options.params.get(name) is REPORTED
                if is_later or name in known.params or name.split(".")[0] in known.params:
                    return unknown
            try:
                return self._scope.look_up(kind, name)
            except JobError:
                # A step for production may need a secret that is not set where its `when` is false.
                if known.may_be_skipped:
                    return unknown
                raise

        return look_up

    def _check_race(self, name: str, known: _Known) -> None:
        if name in known.racing_params and name not in known.params:
            setter = known.racing_params[name]
            message = f"parameter {name!r} is set by step {setter!r}, which this step does not wait for"
            raise JobError(message, hint=f"Add {setter!r} to depends_on.")


def _any_run(known: _Known) -> RunStamp:
    stamp = RunStamp(datetime.now(UTC))
    return stamp._replace(failed_step="step", error="error") if known.has_failed else stamp


def is_known(node: YamlNode) -> bool:
    children = node.value.values() if isinstance(node.value, dict) else node.value
    return all(map(is_known, children)) if isinstance(node.value, dict | list) else node.value is not REPORTED


def _check_reference(reference: str, steps: Mapping[str, WorkflowStep]) -> None:
    name, path = split_reference(reference, steps)
    results = result_names(steps[name])
    if not path or path[0] not in results:
        message = f"step {name!r} has no result {path[0]!r}" if path else f"name a result of step {name!r}, after a dot"
        raise JobError(message, hint=did_you_mean(path[0] if path else "", results))
