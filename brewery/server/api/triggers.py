"""Routes for `triggers.yaml`. The guard lets that of its webhooks through, as it checks a token of its own."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Header

from brewery.errors import JobError
from brewery.server.guard import is_secret
from brewery.server.refusals import Busy, Unauthorized
from brewery.server.schemas import ProjectTriggerView
from brewery.server.services import Served
from brewery.workflow.triggers import WebhookTrigger, read_triggers
from brewery.workflow.unattended import ProjectBusy

router = APIRouter(prefix="/api")


@router.get("/triggers", tags=["Workflows"])
def list_triggers(services: Served) -> list[ProjectTriggerView]:
    """The triggers in triggers.yaml."""
    views = []
    for each in read_triggers(services.workspace.root, services.workspace.options).values():
        due = next(each.due_times(services.clock()), None) if each.enabled else None
        fields = each.model_dump(include=set(ProjectTriggerView.model_fields))
        views.append(ProjectTriggerView(**fields, next_run_at=due, problem=services.workspace.trigger_problem(each)))
    return views


@router.post("/projects/{project}/triggers/{name}/webhook", status_code=202, tags=["Webhooks"])
def call_trigger(
    services: Served, project: str, name: str, x_hydra_token: Annotated[str, Header()] = ""
) -> dict[str, Literal["accepted", "skipped"]]:
    """Run the project for a webhook in triggers.yaml. A server has one project, so any id will do."""
    trigger = None
    with suppress(JobError):  # The scheduler logs it.
        trigger = read_triggers(services.workspace.root, services.workspace.options).get(name)
    if not (isinstance(trigger, WebhookTrigger) and trigger.enabled and is_secret(x_hydra_token, trigger.token)):
        raise Unauthorized("send the trigger's token, in the header X-Hydra-Token")
    try:
        return {"status": "accepted" if services.launcher.projects.fire(trigger) else "skipped"}
    except ProjectBusy as busy:
        raise Busy(busy.message) from None
    except JobError:
        raise JobError("the project is not valid; `brewery trigger validate` gives the reason") from None
