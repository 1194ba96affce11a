"""Routes that read the history, and that cancel or resume a run."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query

from brewery.declarations.secrets import MASK
from brewery.errors import BreweryError, shorten
from brewery.manifest.options import Untyped
from brewery.server.refusals import Conflict, NotFound
from brewery.server.schemas import (
    Accepted,
    AppendedView,
    LogLineView,
    ResumeRequest,
    RunDetail,
    RunView,
    SnapshotView,
    StepDetail,
    StepView,
)
from brewery.server.services import Served, Services
from brewery.workflow.history.records import APPENDED, MAX_ID, TOP, RunRecord, State, StepRecord
from brewery.workflow.loader import load_workflow
from brewery.workflow.resume import AppendsAgain, Confirmed, EarlierRun, Overtaken, overtaken_by
from brewery.workflow.reuse import reusable

_RESUMABLE = ("failed", "cancelled", "interrupted")

Id = Annotated[int, Path(ge=1, le=MAX_ID)]
Before = Annotated[int | None, Query(ge=1, le=MAX_ID, description="The last id of the page before.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Skip = Annotated[int, Query(ge=0, le=MAX_ID)]
Key = Annotated[str, Query(description="The step's key.")]

router = APIRouter(prefix="/api/runs", tags=["Runs"])


@router.get("")
def list_runs(
    services: Served,
    workflow: str | None = None,
    state: State | None = None,
    since: Annotated[float | None, Query(description="Only runs that started at this time or later.")] = None,
    until: Annotated[float | None, Query(description="Only runs that started before this time.")] = None,
    before: Before = None,
    limit: Limit = 50,
) -> list[RunView]:
    """Runs of workflows and jobs, newest first, wherever they started. `running` includes queued and cancelling."""
    file = None if workflow is None else services.workspace.file(workflow)
    history = services.workspace.history
    return services.shown(history.runs(file, state=state, since=since, until=until, before=before, limit=limit))


@router.get("/{id}")
def get_run(services: Served, id: Id) -> RunDetail:
    """One run."""
    (run,) = services.shown([record := _run(services, id)])
    later = next((each.id for each in services.workspace.history.runs(resumes=id)), None)
    can_resume = run.workflow is not None and run.state in _RESUMABLE and later is None
    newer = overtaken_by(services.workspace.history, record) if can_resume else None
    appended = _appended(services, run.workflow, record) if can_resume and run.workflow else None
    return RunDetail(**dict(run), resumed_by=later, can_resume=can_resume, overtaken_by=newer, appended=appended)


@router.post("/{id}/cancel", status_code=202)
def cancel_run(services: Served, id: Id) -> Accepted:
    """Ask a run to stop, whichever process it is in."""
    _run(services, id)
    if not services.workspace.history.cancel(id):
        raise Conflict(f"run {id} has ended already")
    return Accepted(id=id)


@router.post("/{id}/resume", status_code=202)
def resume_run(services: Served, id: Id, body: ResumeRequest | None = None) -> Accepted:
    """Run what did not succeed, and what depends on that. Parameters that held secrets must be given again."""
    run, body = get_run(services, id), body or ResumeRequest()
    if run.resumed_by:
        raise Conflict(f"run {id} has been resumed already, by run {run.resumed_by}")
    if not (run.can_resume and run.workflow):
        raise Conflict("only a failed, cancelled or interrupted run of one of these workflows can be resumed")
    file = services.workspace.file(run.workflow)
    confirmed = Confirmed([body.overtaken_by] if body.overtaken_by else [], body.appended)
    try:
        return Accepted(id=services.launcher.resume(file, id, body.given(), confirmed))
    except Overtaken as error:
        raise Conflict(error.message, hint=f'To resume it all the same, send {{"overtaken_by": {error.by}}}.') from None
    except AppendsAgain as error:
        keep = ' To leave them as they are, send {"appended": "keep"}.' * error.can_keep
        raise Conflict(error.message, hint=f'Remove those rows, and send {{"appended": "again"}}.{keep}') from None


@router.get("/{id}/steps")
def list_steps(
    services: Served,
    id: Id,
    parent: str = TOP,
    state: State | None = None,
    item: Annotated[str | None, Query(description="Only instances whose item holds this text.")] = None,
    offset: Skip = 0,
    limit: Limit = 1000,
) -> list[StepView]:
    """A run's steps. With the key of a mapped step as `parent`, its instances; with that of an instance, its steps."""
    _run(services, id)
    steps = services.workspace.history.steps(id, parent, state=state, item=item, limit=limit, offset=offset)
    return [StepView(**_fields(services, id, step)) for step in steps]


@router.get("/{id}/step")
def get_step(services: Served, id: Id, key: Key) -> StepDetail:
    """One step, with its counts, its error and its first rejected rows."""
    return StepDetail(**_fields(services, id, _step(services, id, key)))


@router.get("/{id}/log")
def get_log(services: Served, id: Id, key: Key, after: Skip = 0, limit: Limit = 1000) -> list[LogLineView]:
    """A step's log. To follow it, pass the last line's id as `after`."""
    history = services.workspace.history
    step = _step(services, id, key)
    while step.reused and (earlier := _run(services, id).resumes) and (original := history.step(earlier, key)):
        id, step = earlier, original
    return [LogLineView(**line._asdict()) for line in history.logs(id, key, after=after, limit=limit)]


@router.post("/{id}/preview")
def preview_step(services: Served, id: Id, key: Key) -> list[SnapshotView]:
    """The first rows after each step of a job, with this run's parameters and time, and today's input."""
    run, step = _run(services, id), _step(services, id, key)
    if step.job is None:
        raise Conflict("only a job that has started has rows to show")
    params = {**run.params, **step.params}
    for name, value in params.items():
        if MASK in str(value):
            raise Conflict(f"parameter {name!r} was not recorded, as it holds a secret", hint="Use `brewery preview`.")
        if isinstance(value, str) and run.params.get(name) == value:
            params[name] = Untyped(value)
    in_workflow = run.kind == "workflow"
    options = replace(services.workspace.options, params=params, env=run.env, run=run.stamp, in_workflow=in_workflow)
    return services.previews.of(services.workspace.root / step.job, options)


def _appended(services: Services, workflow: str, run: RunRecord) -> AppendedView | None:
    steps = services.workspace.history.steps(run.id or 0, None)
    if any(step.result.get(APPENDED) for step in steps):
        options = replace(services.workspace.options, params=run.params, env=run.env, provisional=True)
        with suppress(BreweryError):  # A request to resume is told what is wrong with the workflow.
            try:
                reusable(load_workflow(services.workspace.file(workflow), options), EarlierRun(run, steps, options))
            except AppendsAgain as error:
                return AppendedView(steps=error.steps, choices=["again", "keep"] if error.can_keep else ["again"])
    return None


def _run(services: Services, id: int) -> RunRecord:
    if run := services.workspace.history.run(id):
        return run
    raise NotFound(f"there is no run {id}")


def _step(services: Services, id: int, key: str) -> StepRecord:
    if step := services.workspace.history.step(id, key):
        return step
    raise NotFound(f"run {id} has no step {shorten(key)}")


def _fields(services: Services, id: int, step: StepRecord) -> dict[str, Any]:
    return {**step._asdict(), "instances": services.workspace.history.tally(id, step.key) if step.is_mapped else None}
