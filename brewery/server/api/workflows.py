"""Routes that describe and start workflows."""

import os
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Query

from brewery.server.api.runs import Before
from brewery.server.schedule import due_times
from brewery.server.schemas import Accepted, GridColumn, RunRequest, TriggerView, WorkflowView
from brewery.server.services import Served, Services
from brewery.server.workspace import Description

_LATEST_RUNS = 12

router = APIRouter(prefix="/api/workflows", tags=["Workflows"])


@router.get("")
def list_workflows(services: Served) -> list[WorkflowView]:
    """Every workflow, with its latest runs and the time of its next."""
    return [_shown(services, each) for each in services.workspace.describe_all()]


@router.get("/{name}")
def get_workflow(services: Served, name: str) -> WorkflowView:
    """One workflow, checked afresh with all its jobs."""
    return _shown(services, services.workspace.describe(name))


@router.get("/{name}/grid")
def get_grid(
    services: Served, name: str, before: Before = None, limit: Annotated[int, Query(ge=1, le=200)] = 30
) -> list[GridColumn]:
    """A workflow's runs, newest first, each with the states of its steps."""
    history = services.workspace.history
    runs = services.shown(history.runs(services.workspace.file(name), before=before, limit=limit))
    states = history.grid([run.id for run in runs])
    return [
        GridColumn(**dict(run), steps={unquote(key): state for key, state in states[run.id].items()}) for run in runs
    ]


@router.post("/{name}/runs", status_code=202)
def start_run(services: Served, name: str, body: RunRequest | None = None) -> Accepted:
    """Run a workflow, as soon as its earlier runs have ended."""
    workspace, body = services.workspace, body or RunRequest()
    options = workspace.options_with(body.given(), body.env)
    return Accepted(id=services.launcher.start(workspace.file(name), options, "api"))


def _shown(services: Services, workflow: Description) -> WorkflowView:
    path = os.path.relpath(workflow.file, services.workspace.root)
    trigger = TriggerView()
    if given := workflow.trigger:
        trigger = TriggerView(type=given.type, cron=given.cron, timezone=given.timezone, has_secret=bool(given.secret))
    runs = services.workspace.history.runs(workflow.file, limit=_LATEST_RUNS)
    return WorkflowView(
        name=workflow.name,
        title=workflow.title,
        description=workflow.description,
        path=path,
        problem=workflow.problem,
        trigger=trigger,
        next_run_at=next(due_times(workflow.trigger, services.clock()), None),
        steps=list(workflow.steps),
        parameters=list(workflow.parameters),
        environments=list(workflow.environments),
        runs=services.shown(runs, {path: workflow.name}),
    )
