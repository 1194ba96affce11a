"""Refuses a parameter that nothing would use, since a misspelt one would leave the run to its defaults."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from brewery.errors import JobError, did_you_mean, shorten
from brewery.manifest.parameters import declared_parameters, read_parameters
from brewery.manifest.problems import Problems
from brewery.manifest.project import settings_folders
from brewery.workflow.model import Workflow, WorkflowStep

_PROGRAMS = ("bash", "powershell", "python")
"""The actions that get each parameter as a variable."""
_READS = r"""(?:\$\{?|\$env:|param\s*:\s*|\b(?:params|environ|getenv)(?:\[|\(|\.get\()\s*\\?['"]+)(\w+)"""


def names_read(code: str) -> list[str]:
    """The parameters that code may read, as `$day`, `{{ param:day }}`, `params["day"]` or `os.environ.get("day")`."""
    return re.findall(_READS, code)


def check_params(workflows: Sequence[Workflow], given: Collection[str]) -> None:
    """Raise for a name in `given` that none of these workflows, their jobs or their scripts knows."""
    if not given or any(None in each.jobs for each in workflows):
        return
    known = {name for each in workflows for name in _known(each)}
    if known <= set(given) and any(step.kind in _PROGRAMS for each in workflows for step in _all_steps(each)):
        return  # No default is in use, and a program may call others that read any variable.
    read = {name for each in workflows for code in _code(each) for name in names_read(code)}
    for name in given:
        if {name, name.split(".")[0]}.isdisjoint(known | read):
            nearest = f"{did_you_mean(name, sorted(known))} " if known else ""
            hint = f"{nearest}If a script reads it, declare it in parameters.yaml."
            raise JobError(f"no step or job uses a parameter named {shorten(name)}", hint=hint)


def _known(workflow: Workflow) -> Iterator[str]:
    """The parameters that are declared, that the environment sets, or that a placeholder names."""
    for folder, scope in [(workflow.file.parent, workflow.scope), *filter(None, workflow.jobs)]:
        folders = settings_folders(folder, scope.project)
        yield from declared_parameters(folders)
        yield from read_parameters(folders, scope.env, {}, Problems(), required=False)
        yield from (name.split(".")[0] for name in scope.asked_params)


def _code(workflow: Workflow) -> Iterator[str]:
    """The text in which a script may read a parameter: that of actions, of the files that they name, and of jobs."""
    files = [file for folder, _ in filter(None, workflow.jobs) for file in folder.glob("*.y*ml")]
    for step in _all_steps(workflow):
        for key, node in step.body.entries():
            yield node.text or ""
            if key in ("file", "file_path") and node.text:
                files += (folder / node.text for folder in filter(None, workflow.folders))
    for file in files:
        with suppress(OSError, ValueError):
            if file.is_file():
                yield file.read_text(errors="replace")


def _all_steps(workflow: Workflow) -> Iterator[WorkflowStep]:
    steps = [*workflow.steps, *workflow.on_success, *workflow.on_failure]
    while steps:
        yield (step := steps.pop())
        steps += step.steps
