"""The webhook route, which is the only one that accepts a webhook's secret."""

import json
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import ValidationError

from brewery.errors import JobError, shorten
from brewery.server.guard import presents
from brewery.server.refusals import NotFound, Unauthorized
from brewery.server.schemas import Accepted, WithParams
from brewery.server.services import Served
from brewery.workflow.model import Trigger

router = APIRouter(prefix="/hooks", tags=["Webhooks"])


def _hook(services: Served, request: Request, name: str) -> tuple[Path, Trigger]:
    file = services.workspace.files().get(name)
    trigger = services.workspace.trigger(file) if file else None
    has_token = request.scope["has_token"]
    if file and trigger and trigger.type == "webhook" and (has_token or presents(request.headers, trigger.secret)):
        return file, trigger
    if has_token:
        raise NotFound(f"no workflow {shorten(name)} has a webhook trigger")
    # The answer is the same for every name, so that a caller without a secret cannot list the workflows.
    raise Unauthorized("send the webhook's secret, as `Authorization: Bearer SECRET`")


async def _params(request: Request) -> WithParams:
    """Read `params` from a JSON object. Senders have payloads of their own, so the rest of the body is ignored."""
    body = await request.body()
    try:
        payload = json.loads(body or "{}")
    except (ValueError, RecursionError):
        if body.lstrip().startswith(b"{"):
            raise JobError("the body is not valid JSON") from None
        payload = {}
    try:
        return WithParams(params=payload.get("params", {}) if isinstance(payload, dict) else {})
    except ValidationError:
        raise JobError("`params` must map names to values") from None


@router.post("/{name}", status_code=202)
def call_webhook(
    services: Served,
    hook: Annotated[tuple[Path, Trigger], Depends(_hook)],
    body: Annotated[WithParams, Depends(_params)],
) -> Accepted:
    """Run a workflow that has a webhook trigger, given its secret. A JSON body may hold the `params` that it lists."""
    file, trigger = hook
    # Parameters choose files and databases, and reach scripts as variables such as PATH.
    if barred := [name for name in body.params if name not in trigger.params]:
        raise JobError(f"this webhook may not set {shorten(barred[0])}", hint="List it in trigger.params.")
    try:
        return Accepted(
            id=services.launcher.start(file, services.workspace.options_with(body.given(), None), "webhook")
        )
    except JobError:
        raise JobError("the workflow or a parameter is not valid; the history of runs has the reason") from None
