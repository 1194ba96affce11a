"""A project's workflows and jobs, and the stages in which `thread.yaml` has them run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from brewery.declarations.model import Model
from brewery.errors import JobError, Place, did_you_mean
from brewery.manifest.document import YamlNode, read_document
from brewery.manifest.problems import Problems
from brewery.manifest.project import find_project, find_yaml, is_job, shown_name
from brewery.manifest.validation import validate
from brewery.workflow.loader import refuse
from brewery.workflow.model import Name, Seconds

_MAX_JOB_DEPTH = 4


class Entry(Model):
    name: Name
    active: bool = True
    delay_before: Seconds = 0
    timeout: Annotated[Seconds, Field(gt=0)] | None = None
    fallback: Any = None


def _as_entry(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


class ProjectStage(Model):
    mode: Literal["sequential", "parallel"] = "sequential"
    delay_after: Seconds = 0
    workflows: list[Annotated[Entry, BeforeValidator(_as_entry, json_schema_input_type=Entry | str)]]


class _ThreadFile(Model):
    version: str | None = None
    thread: Annotated[list[ProjectStage], Field(min_length=1)]
    loops: Any = None


def workflow_files(folder: Path, find: Callable[[Path, str], Path | None] = find_yaml) -> dict[str, Path]:
    """The workflow files, sorted by name: those in `workflows/`, and the folder's own `workflow.yaml`."""
    stems = {path.stem for path in (folder / "workflows").glob("[!.]*.y*ml")} - {"thread"}
    found = {stem: file for stem in stems if (file := find(folder / "workflows", stem))}
    if (own := find(folder, "workflow")) and (other := found.setdefault("workflow", own)) != own:
        raise JobError(f"{shown_name(other)} has the same name", Place(shown_name(own)), "Rename one of the two.")
    return dict(sorted(found.items()))


def find_workflow(target: str | None, project: Path | None = None) -> Path:
    """`target` is a file, a folder with one workflow, or the name of a workflow in the project."""
    start = project or Path.cwd()
    if target and os.path.isfile(start / target):
        return start / target
    files = workflow_files(find_project(start) or start)
    if target in files:
        return files[target]
    if os.path.isdir(folder := start / (target or ".")):
        files = workflow_files(folder)
        if "workflow" in files or len(files) == 1:
            return files.get("workflow") or next(iter(files.values()))
    message = f"there is no workflow {target!r}" if target else "there is no workflow.yaml here"
    raise JobError(message, hint=did_you_mean(target or "", files) if files else "Give the path of a workflow's file.")


def refuse_triggers(project: Path) -> None:
    if file := find_yaml(project, "triggers"):
        hint = "Put each schedule or webhook in a workflow's `trigger`, for `brewery serve`, and remove this file."
        raise JobError("Brewery does not support Hydra's project triggers", Place(shown_name(file)), hint)


def job_folders(folder: Path, depth: int = 0) -> Iterator[Path]:
    if is_job(folder):
        yield folder
    for name in sorted(next(os.walk(folder), ("", [], []))[1]) if depth < _MAX_JOB_DEPTH else ():
        if not name.startswith(".") and not os.path.islink(folder / name):
            yield from job_folders(folder / name, depth + 1)


def read_stages(project: Path) -> list[ProjectStage]:
    """Without `thread.yaml`, every workflow runs, in name order."""
    files = workflow_files(project)
    if (thread := find_yaml(project / "workflows", "thread")) is None:
        if not files:
            raise JobError("the project has no workflow", Place(shown_name(project / "workflows")), "Add one there.")
        return [ProjectStage(workflows=[Entry(name=name) for name in files])]

    problems = Problems()
    root = read_document(thread, shown_name(thread), problems)
    problems.raise_any()
    root = root or YamlNode({}, Place(shown_name(thread)))
    for key, node in root.entries():
        if key in ("loops", "fallback") and node.value:
            refuse("loops" if key == "loops" else "fallbacks", node, problems)
    declared = validate(_ThreadFile, root, "the file", problems)
    seen = set()
    for stage, node in zip(declared.thread, root.value["thread"].value, strict=True) if declared else ():
        for entry, (_, place, *_) in zip(stage.workflows, node.value["workflows"].value, strict=True):
            if entry.active and entry.name not in files:
                problems.add(f"there is no workflow {entry.name!r}", place, did_you_mean(entry.name, files))
            if entry.name in seen:
                problems.add(f"the workflow {entry.name!r} is in the thread twice", place)
            seen.add(entry.name)
    problems.raise_any()
    assert declared
    return declared.thread
