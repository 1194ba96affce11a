"""Finds a project's workflows and jobs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from brewery.errors import JobError, Place, did_you_mean
from brewery.manifest.project import find_project, find_yaml, is_job, shown_name

_MAX_JOB_DEPTH = 4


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


def job_folders(folder: Path, depth: int = 0) -> Iterator[Path]:
    if is_job(folder):
        yield folder
    for name in sorted(next(os.walk(folder), ("", [], []))[1]) if depth < _MAX_JOB_DEPTH else ():
        if not name.startswith(".") and not os.path.islink(folder / name):
            yield from job_folders(folder / name, depth + 1)
