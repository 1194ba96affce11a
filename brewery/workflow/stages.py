"""Runs a project: its workflows, stage by stage, until one does not succeed."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from brewery.errors import JobError, did_you_mean
from brewery.manifest.options import LoadOptions
from brewery.manifest.problems import Problems
from brewery.workflow.history.reader import History
from brewery.workflow.loader import load_workflow
from brewery.workflow.model import Workflow
from brewery.workflow.project import Entry, ProjectStage, read_stages, workflow_files
from brewery.workflow.resume import Earlier, find_earlier, last_run, same_options
from brewery.workflow.runner import Outcome, WorkflowRun
from brewery.workflow.threads import Threads


class Project(NamedTuple):
    stages: Sequence[ProjectStage]
    """The stages, with only the entries that will run."""
    workflows: dict[str, tuple[Workflow, Earlier | None]]
    batch: str


def load_project(folder: Path, options: LoadOptions, only: Collection[str] = (), *, resume: bool = False) -> Project:
    """Load and check every workflow before any starts. `only` names those to run in place of `thread.yaml`."""
    files = workflow_files(folder)
    for name in only:
        if name not in files:
            raise JobError(f"there is no workflow {name!r}", hint=did_you_mean(name, files))
    stages = (
        [ProjectStage(workflows=[Entry(name=name) for name in dict.fromkeys(only)])] if only else read_stages(folder)
    )
    stages = [stage.model_copy(update={"workflows": [e for e in stage.workflows if e.active]}) for stage in stages]

    history, batch = History(folder), os.urandom(8).hex()
    if resume:
        if (newest := history.last_of_a_batch()) is None or newest.batch is None:
            raise JobError("the history has no run of this project to resume", hint="Run it without --resume.")
        batch, options = newest.batch, same_options(newest, options)

    problems = Problems()
    workflows = {}
    for name in (entry.name for stage in stages for entry in stage.workflows):
        with problems.caught():
            run = last_run(history, files[name], batch) if resume else None
            earlier = find_earlier(files[name], options, run.id) if run else None
            workflows[name] = load_workflow(files[name], options), earlier
    problems.raise_any()
    return Project(stages, workflows, batch)


def run_project(
    project: Project, begin: Callable[[Workflow, Earlier | None, str], WorkflowRun], ended: Callable[[Outcome], None]
) -> None:
    """`begin` makes the run of a workflow for a batch. It and `ended` are called from other threads."""
    halt = threading.Event()
    cancelled = threading.Event()
    runs: list[WorkflowRun] = []

    def cancel() -> None:
        halt.set()
        cancelled.set()
        for run in runs:
            run.cancel()

    def perform(entries: Sequence[Entry]) -> None:
        for entry in entries:
            if halt.wait(entry.delay_before):
                return
            runs.append(run := begin(*project.workflows[entry.name], project.batch))
            if cancelled.is_set():
                run.cancel()
            outcome = run.run(entry.timeout)
            if outcome.run.state != "succeeded":
                halt.set()
            ended(outcome)

    for stage in project.stages:
        lanes = [[entry] for entry in stage.workflows] if stage.mode == "parallel" else [stage.workflows]
        with Threads[None](cancel) as threads:
            for lane in lanes:
                threads.start(partial(perform, lane))
        if halt.wait(stage.delay_after):
            return
