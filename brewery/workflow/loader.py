"""A workflow file to a `Workflow`, with all that is wrong in it reported together."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from brewery.errors import JobError, Place, did_you_mean, shorten
from brewery.manifest.document import YamlNode, read_document
from brewery.manifest.options import DEFAULTS, LoadOptions
from brewery.manifest.problems import Problems
from brewery.manifest.project import shown_name
from brewery.manifest.scope import Scope
from brewery.manifest.validation import REPORTED, describe, validate, validated
from brewery.workflow.actions import ACTIONS
from brewery.workflow.checks import Checks
from brewery.workflow.model import (
    FILE_PARAMS,
    HANDLERS,
    DeclaredStep,
    DeclaredWorkflow,
    Trigger,
    Undo,
    Workflow,
    WorkflowFile,
    WorkflowStep,
)

MAX_CALL_DEPTH = 5
MAX_STEPS = 1000
"""The limit for one list of steps."""

_RUN_TIME_KEYS = ("job", "params", "when", "for_each", "steps", "undo")
KEYS_OF_TYPE = {
    "job": (("job",), ("action", "params", "steps", "undo")),
    "action": (("action",), ("job", "steps")),
    "project": ((), ("job", "action", "steps", "undo")),
    "group": (("steps", "for_each"), ("job", "action", "params", "retry", "undo")),
}
"""For each type of step, the keys that it needs and the keys that it does not take."""
_INSTEAD = {
    ("job", "params"): "A job gets the parameters of -P, of for_each and of earlier set_param steps.",
    ("job", "undo"): "With `rollback: true`, a job's load is undone by itself.",
    ("group", "retry"): "Put it on the steps of the group.",
}


def load_workflow(file: Path, options: LoadOptions = DEFAULTS) -> Workflow:
    """Read a workflow and check its steps and jobs, or raise `JobErrors`."""
    file = file.parent.resolve() / file.name
    _check_callers(file, options.callers)
    problems = Problems()
    root = read_document(file, shown_name(file), problems) or YamlNode({}, Place(shown_name(file)))
    problems.raise_any()
    validated(WorkflowFile, root, "the file")

    options = replace(options, in_workflow=True)
    scope = Scope(file.parent, options, problems).during(None)
    node = root.value["workflow"]
    declared = validate(DeclaredWorkflow, _with_trigger(node, scope, problems), "workflow", problems)
    rollback = bool(declared and declared.rollback)
    steps = _steps(node.get("steps"), scope, problems)
    watches_files = declared and declared.trigger and declared.trigger.type == "file"
    later = dict.fromkeys(FILE_PARAMS if watches_files else (), REPORTED)
    checked = replace(options, params={**later, **options.params}, callers=(*options.callers, file))
    checks = Checks(file.parent, scope, checked, problems)
    checks.check_steps(steps, rollback=rollback)
    on_success, on_failure = (_steps(node.get(key), scope, problems) for key in HANDLERS)
    checks.check_handlers(steps, on_success, on_failure)

    secrets = scope.secrets | checks.secrets
    problems.raise_any(secrets)
    assert declared
    if declared.trigger and declared.trigger.secret:
        secrets.add(declared.trigger.secret)
    heading = declared.name, declared.description, declared.trigger
    return Workflow(
        *heading,
        steps,
        file,
        options,
        scope,
        frozenset(secrets),
        on_success,
        on_failure,
        checks.jobs,
        rollback=rollback,
    )


def _check_callers(file: Path, callers: Sequence[Path]) -> None:
    chain = " → ".join(map(shown_name, (*callers, file)))
    if file in callers:
        raise JobError(f"projects call each other in a cycle: {chain}")
    if len(callers) > MAX_CALL_DEPTH:
        raise JobError(f"projects call each other more than {MAX_CALL_DEPTH} levels deep: {chain}")


def read_trigger(file: Path, options: LoadOptions = DEFAULTS) -> Trigger | None:
    """Read only the trigger, ignoring other errors. A broken workflow then still fires, and its error is recorded."""
    ignored = Problems()
    root = read_document(file, shown_name(file), ignored)
    if node := root and root.get("workflow"):
        scope = Scope(file.parent, replace(options, in_workflow=True), ignored)
        if trigger := _with_trigger(node, scope, ignored).get("trigger"):
            return validate(Trigger, trigger, "trigger", ignored)
    return None


def _substitute_except(keys: Collection[str], node: YamlNode, scope: Scope, problems: Problems) -> YamlNode:
    if not isinstance(node.value, dict):
        return node
    filled = {key: child if key in keys else scope.substitute(child, problems) for key, child in node.value.items()}
    return node._replace(value=filled)


def _with_trigger(node: YamlNode, scope: Scope, problems: Problems) -> YamlNode:
    """Fill in the heading and the trigger. Only the server needs a webhook's secret, so that may be unset."""
    node = _substitute_except(("steps", "trigger", *HANDLERS), node, scope, problems)
    if (trigger := node.get("trigger")) is None:
        return node
    trigger = _substitute_except(("secret",), trigger, scope, problems)
    if secret := trigger.get("secret"):
        alone = YamlNode({"secret": secret}, secret.place)  # The key keeps messages from quoting the value.
        secret = scope.substitute(alone, problems, provisional=True).value["secret"]
        trigger = trigger.with_entry("secret", YamlNode(None, secret.place) if secret.value is REPORTED else secret)
    return node.with_entry("trigger", trigger)


def _steps(node: YamlNode | None, scope: Scope, problems: Problems) -> list[WorkflowStep]:
    if node is None or not isinstance(node.value, list):
        return []
    if len(node.value) > MAX_STEPS:
        problems.add(f"there are more than {MAX_STEPS:,} steps", node.place, "Repeat a step with for_each.")
        return []
    steps: dict[str, WorkflowStep] = {}
    is_whole = True
    for child in node.value:
        if (step := _step(child, scope, problems)) is None:
            is_whole = False
        elif (first := steps.setdefault(step.name, step)) is not step:
            problems.add(f"two steps are named {step.name!r}", step.place, f"The other is on line {first.place.line}.")

    names = [name.as_text() for child in node.value if (name := child.get("name"))] + list(steps)
    for step in steps.values():
        for name in step.depends_on:
            if name not in names:
                is_whole = False
                message = f"step {step.name!r} depends on {shorten(name)}, and no step beside it has that name"
                problems.add(message, step.place, did_you_mean(name, names))
    with problems.caught():
        return _in_order(list(steps.values())) if is_whole else []
    return []


def _step(node: YamlNode, scope: Scope, problems: Problems) -> WorkflowStep | None:
    if (kind := node.get("type")) and kind.text == "project":
        node = _with_own_keys_as_params(node)
    declared = validate(DeclaredStep, _substitute_except(_RUN_TIME_KEYS, node, scope, problems), "step", problems)
    if declared is None:
        return None
    given = {key: child for key, child in node.value.items() if child.value not in (None, {}, [])}

    errors_before = len(problems.errors)
    needed, barred = KEYS_OF_TYPE[declared.type]
    for key in needed:
        if key not in given:
            problems.add(f"the {declared.type} step {declared.name!r} needs the key {key!r}", node.place)
    for key in barred:
        if key in given:
            hint = _INSTEAD.get((declared.type, key))
            problems.add(f"a step of type {declared.type} takes no {key!r}", given[key].place, hint)
    if declared.action and declared.action not in ACTIONS:
        hint = did_you_mean(declared.action, ACTIONS)
        problems.add(f"unknown action {shorten(declared.action)}", given["action"].place, hint)
    if (inner := given.get("steps")) and not isinstance(inner.value, list):
        problems.add(f"steps must be a list, not {describe(inner)}", inner.place)
    undo = given.get("undo")
    is_final = bool(undo and undo.text == "none")
    undo_step = _undo(undo, declared.name, problems) if undo and not is_final else None
    if len(problems.errors) > errors_before:
        return None
    return WorkflowStep(
        name=declared.name,
        kind=declared.action or declared.type,
        place=node.place,
        depends_on=list(dict.fromkeys(declared.depends_on or ())),
        on_failure=declared.on_failure,
        enabled=declared.enabled,
        retry=declared.retry,
        body=given.get("job") or given.get("params") or YamlNode({}, node.place),
        when=given.get("when"),
        for_each=given.get("for_each"),
        steps=_steps(inner, scope, problems),
        undo=undo_step,
        is_final=is_final,
    )


def _undo(node: YamlNode, name: str, problems: Problems) -> WorkflowStep | None:
    if not isinstance(node.value, dict):
        problems.add(f"undo must be `none`, or have `action` and `params`, not {describe(node)}", node.place)
        return None
    if (undo := validate(Undo, node, "undo", problems)) is None:
        return None
    if undo.action not in ACTIONS:
        problems.add(f"unknown action {shorten(undo.action)}", node.place, did_you_mean(undo.action, ACTIONS))
    params = node.get("params")
    body = params if params and params.value is not None else YamlNode({}, node.place)
    return WorkflowStep(name, undo.action, node.place, (), "fail", True, None, body, None, None, ())


def _with_own_keys_as_params(node: YamlNode) -> YamlNode:
    """Put the keys that only a step of type `project` has, and its `params`, where an action has its parameters."""
    common = DeclaredStep.model_fields.keys() - {"params"}
    own = {key: child for key, child in node.value.items() if key not in common and child.value is not None}
    return node._replace(value={key: child for key, child in node.value.items() if key in common}).with_entry(
        "params", YamlNode(own, node.place)
    )


def _in_order(steps: Sequence[WorkflowStep]) -> list[WorkflowStep]:
    """Sort steps so that each follows its dependencies, and fill in each step's `upstream`."""
    positions = {step.name: position for position, step in enumerate(steps)}
    sorter = TopologicalSorter({step.name: step.depends_on for step in steps})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"steps wait for each other in a cycle: {' → '.join(cycle)}"
        raise JobError(message, steps[positions[cycle[0]]].place) from None

    ordered: dict[str, WorkflowStep] = {}
    ready: list[int] = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, positions[name])
        step = steps[heapq.heappop(ready)]
        upstream = set(step.depends_on).union(*(ordered[name].upstream for name in step.depends_on))
        ordered[step.name] = step._replace(upstream=[name for name in ordered if name in upstream])
        sorter.done(step.name)
    return list(ordered.values())
