"""Routes that describe and start workflows."""

import os
from contextlib import nullcontext
from typing import Annotated

from fastapi import APIRouter, Query, Request

from brewery.declarations.secrets import masking_errors
from brewery.errors import JobError
from brewery.server.api.runs import Before
from brewery.server.schemas import (
    Accepted,
    Environment,
    GridColumn,
    ParameterView,
    RunRequest,
    TriggerView,
    WorkflowView,
)
from brewery.server.services import Served, Services, by_name
from brewery.server.workspace import WorkflowSummary
from brewery.workflow.history.recorder import secret_params
from brewery.workflow.jobs import recording_refusal
from brewery.workflow.loader import load_workflow
from brewery.workflow.params import check_params
from brewery.workflow.times import due_times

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
        GridColumn(
            **dict(run),
            steps=by_name(states[run.id]),
            kept_steps=[step.name for step in history.steps(run.id) if step.reused] if run.resumes else [],
        )
        for run in runs
    ]


@router.get("/{name}/parameters")
def list_parameters(services: Served, name: str, env: Environment = None) -> list[ParameterView]:
    """A workflow's parameters, with their defaults in an environment."""
    return services.workspace.parameter_views(services.workspace.file(name), env)


@router.post("/{name}/runs", status_code=202)
def start_run(services: Served, request: Request, name: str, body: RunRequest | None = None) -> Accepted:
    """Run a workflow, as soon as its earlier runs have ended. A parameter that it does not know is refused."""
    if request.query_params:
        raise JobError("this route takes no query", hint='Send {"params": {…}, "env": …} as the body.')
    workspace, body = services.workspace, body or RunRequest()
    workflow = workspace.describe(name)
    options = workspace.options_for(workflow.file, body.given(), body.env)
    # If the workflow is sound, an error comes from the request, and so is no invalid run.
    recording = recording_refusal("workflow", workflow.file, "api") if workflow.problem else nullcontext()
    with recording, masking_errors(secret_params(options.params)):
        loaded = load_workflow(workflow.file, options)
    if body.params:
        check_params([loaded], options.params, workspace.options.params)
    return Accepted(id=services.launcher.start(workflow.file, options, "api"))


def _shown(services: Services, workflow: WorkflowSummary) -> WorkflowView:
    path = os.path.relpath(workflow.file, services.workspace.root)
    trigger = TriggerView(type="unreadable" if workflow.has_unreadable_trigger else "manual")
    if given := workflow.trigger:
        trigger = TriggerView(
            type=given.type, cron=given.cron, timezone=given.timezone, has_secret=bool(given.secret), path=given.path
        )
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
        handlers=list(workflow.handlers),
        parameters=list(workflow.parameters),
        environments=list(workflow.environments),
        runs=services.shown(runs, {path: workflow.name}),
    )
