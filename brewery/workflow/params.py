"""Finds the parameters that workflows use, so that a misspelt one can be refused."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from brewery.manifest.parameter_names import names_declared, names_read, refuse_unknown
from brewery.workflow.model import Workflow, all_steps


def check_params(workflows: Sequence[Workflow], given: Collection[str], also_used: Iterable[str] = ()) -> None:
    """Raise for a name in `given` that none of these workflows, their jobs or their scripts knows."""
    if given and not any(None in each.jobs for each in workflows):
        known = {name for each in workflows for name in _known(each)}
        read = {name for each in workflows for code in _code(each) for name in names_read(code)}
        refuse_unknown(given, known.union(also_used), read)


def _known(workflow: Workflow) -> Iterator[str]:
    """The parameters that are declared, that the environment sets, or that a placeholder names."""
    for folder, scope in [(workflow.file.parent, workflow.scope), *filter(None, workflow.jobs)]:
        yield from names_declared(folder, scope)
        yield from scope.asked_params


def _code(workflow: Workflow) -> Iterator[str]:
    """The text in which a script may read a parameter: that of actions, of the files that they name, and of jobs."""
    files = [file for folder, _ in filter(None, workflow.jobs) for file in folder.glob("*.y*ml")]
    for step in all_steps(workflow):
        for key, node in step.body.entries():
            yield node.text or ""
            if key in ("file", "file_path") and node.text:
                files += (folder / node.text for folder in filter(None, workflow.folders))
    for file in files:
        with suppress(OSError, ValueError):
            if file.is_file():
                yield file.read_text(errors="replace")
