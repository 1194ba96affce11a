"""What a step's placeholders can see in a run. Values flow only along dependencies, so timing never changes them."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from brewery.errors import NOWHERE, JobError, did_you_mean
from brewery.manifest.document import YamlNode, node_of
from brewery.manifest.parameters import given_node, untyped
from brewery.manifest.problems import Problems
from brewery.manifest.scope import LookUp, Scope, part_of, substitute
from brewery.workflow.actions import ACTIONS, SETTERS
from brewery.workflow.history.records import StepRecord
from brewery.workflow.model import WorkflowStep

JOB_COUNTS = ("rows_read", "rows_written", "rows_filtered", "rows_rejected", "rows_skipped", "bytes_written")
_OF_EVERY_STEP = ("state", "error", "seconds")
_FROM_OUTPUT = ("lines", "json")


def result_names(step: WorkflowStep) -> tuple[str, ...]:
    names: tuple[str, ...] = JOB_COUNTS if step.kind == "job" else ()
    if step.for_each:
        names += "count", "results"
    elif step.kind != "job":
        names = ACTIONS[step.kind].results
    return (*names, *(_FROM_OUTPUT if "output" in names else ()), *_OF_EVERY_STEP)


def split_reference(reference: str, steps: Collection[str]) -> tuple[str, list[str]]:
    """`load.rows.0` as the step's name, which may itself hold dots, and the path into its results."""
    parts = reference.split(".")
    for length in range(len(parts), 0, -1):
        if (name := ".".join(parts[:length])) in steps:
            return name, parts[length:]
    nearest = f" {did_you_mean(parts[0], steps)}" if steps else ""
    raise JobError(f"this step does not wait for a step named {parts[0]!r}", hint=f"Add it to depends_on.{nearest}")


class Inputs(NamedTuple):
    scope: Scope
    params: Mapping[str, Any] = {}
    """The items of for_each, and what steps upstream have set."""
    steps: Mapping[str, StepRecord] = {}

    def after(self, upstream: Iterable[StepRecord]) -> Inputs:
        steps = {step.name: step for step in upstream}
        set_ = [step.result for step in steps.values() if step.kind in SETTERS and step.state == "succeeded"]
        return self.given({each["name"]: each["value"] for each in set_})._replace(steps={**self.steps, **steps})

    def given(self, params: Mapping[str, Any]) -> Inputs:
        return self._replace(params={**self.params, **params})

    def fill(self, node: YamlNode, *, for_condition: bool = False) -> YamlNode:
        """In a condition, a parameter or a result that is missing is null."""
        problems = Problems()
        filled = substitute(node, self._look_up_for(for_condition), problems)
        problems.raise_any()
        return filled

    def _look_up_for(self, for_condition: bool) -> LookUp:
        def look_up(kind: str, name: str) -> YamlNode:
            if kind == "step":
                return self._result(name, for_condition)
            if for_condition and kind in ("env", "ENV"):
                return untyped(self.scope.variables.get(name, ""))
            if kind != "param":
                return self.scope.look_up(kind, name)
            try:
                return self.scope.param(name, {key: given_node(value) for key, value in self.params.items()})
            except JobError:
                if for_condition:
                    return node_of(None, NOWHERE)
                raise

        return look_up

    def _result(self, reference: str, for_condition: bool) -> YamlNode:
        name, (field, *path) = split_reference(reference, self.steps)
        step = self.steps[name]
        stored = "output" if field in _FROM_OUTPUT else field
        if stored in step.withheld:
            message = f"the result {stored!r} of step {name!r} was not kept, as it held a secret or was too large"
            raise JobError(message, hint="Run the workflow again without --resume.")
        if field in _OF_EVERY_STEP:
            value = getattr(step, field)
        elif stored in step.result:
            value = _derive(field, step.result[stored], name)
        elif step.kind == "project" and field in ("status", "duration"):  # It did not succeed.
            value = {"status": "failed" if step.state == "failed" else "skipped", "duration": step.seconds or 0}[field]
        elif for_condition and step.state != "succeeded":
            return node_of(None, NOWHERE)
        elif step.state == "succeeded":
            raise JobError(f"the {stored} of step {name!r} is too large to use", hint="Pass it on in a file.")
        else:
            raise JobError(f"step {name!r} has no result {field!r}, since its state is {step.state}")
        found = part_of(node_of(value, NOWHERE), path)
        if found is None and not for_condition:
            raise JobError(f"the result {field!r} of step {name!r} has no part {'.'.join(path)!r}")
        if field == "output" and found:
            return untyped(found.as_text())
        return found or node_of(None, NOWHERE)


def _derive(field: str, value: Any, step: str) -> Any:
    if field == "lines":
        return [line.removesuffix("\r") for line in value.split("\n") if line.strip()]
    if field == "json":
        for text in (value, value.rpartition("\n")[2]):
            with suppress(ValueError, RecursionError):
                return json.loads(text)
        raise JobError(f"neither the output of step {step!r} nor its last line is JSON")
    return value
