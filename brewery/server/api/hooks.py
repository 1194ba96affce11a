"""The webhook route, which is the only one that accepts a webhook's secret."""

import json
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Depends, Request
from pydantic import ValidationError

from brewery.declarations.secrets import masking_errors
from brewery.errors import JobError, shorten, suggestion
from brewery.server.guard import presents
from brewery.server.manifests import Manifests
from brewery.server.refusals import NotFound, Unauthorized
from brewery.server.schemas import Accepted, WithParams
from brewery.server.services import Served, Services
from brewery.workflow.history.recorder import secret_params
from brewery.workflow.jobs import recording_refusal
from brewery.workflow.loader import load_workflow
from brewery.workflow.model import Trigger

_NOT_VALID = "the workflow or a parameter is not valid; the history of runs has the reason"

router = APIRouter(prefix="/hooks", tags=["Webhooks"])


def _hook(services: Served, request: Request, name: str) -> tuple[Path, Trigger]:
    file = services.workspace.files().get(name)
    trigger = services.workspace.trigger(file) if file else None
    has_token = request.scope["has_token"]
    if file and trigger and trigger.type == "webhook" and (has_token or presents(request.headers, trigger.secret)):
        return file, trigger
    if file and not trigger:
        _refuse_if_broken(services, request, file)
    if has_token:
        raise NotFound(f"no workflow {shorten(name)} has a webhook trigger")
    # The answer is the same for every name, so that a caller without a secret cannot list the workflows.
    raise Unauthorized("send the webhook's secret, as `Authorization: Bearer SECRET`")


def _refuse_if_broken(services: Services, request: Request, file: Path) -> None:
    """Tell a caller who has the right secret that the trigger cannot be read, and record why. Nothing is started."""
    manifests, options = Manifests(file), services.workspace.options
    secrets = manifests.webhook_secrets(manifests.scope(options))
    is_trusted = request.scope["has_token"] or any(presents(request.headers, secret) for secret in secrets)
    if is_trusted and manifests.may_have("trigger"):
        try:
            with recording_refusal("workflow", file, "webhook"), masking_errors(secrets):
                load_workflow(file, options)
        except JobError:
            raise JobError(_NOT_VALID) from None


async def _payload(request: Request) -> dict[str, Any]:
    """The fields of a JSON object or of a form."""
    body = await request.body()
    with suppress(ValueError, RecursionError):
        payload = json.loads(body or "{}")
        return payload if isinstance(payload, dict) else {}
    if body.lstrip().startswith(b"{"):
        raise JobError("the body is not valid JSON")
    return parse_qs(body.decode(errors="replace"))


def _refuse_misplaced(fields: dict[str, Any], listed: list[str], known: set[str]) -> None:
    """Senders have payloads of their own, which are ignored. But a parameter among them was meant for the run."""

    def resembles(name: str, value: Any, names: Iterable[str]) -> bool:
        return not isinstance(value, dict) and suggestion(name, names) is not None

    wrapped = [
        item
        for key, value in fields.items()
        if isinstance(value, dict) and suggestion(key, ["params"])
        for item in value.items()
    ]
    # Among a sender's own fields, one that only resembles a parameter, as `data` does `date`, is likely its own too.
    if all(name in known or resembles(name, value, listed) for name, value in fields.items()):
        meant = list(fields)
    else:
        meant = [name for name in fields if any(sorted(name.lower()) == sorted(each.lower()) for each in listed)]
    meant += [name for name, value in wrapped if name in listed or resembles(name, value, listed)]
    if meant:
        right = next(iter(get_close_matches(meant[0].lower(), listed)), meant[0])
        hint = f'Send it in the body, as {{"params": {{{json.dumps(right)}: …}}}}.'
        raise JobError(f"parameter {shorten(meant[0])} is not inside `params`", hint=hint)


@router.post("/{name}", status_code=202)
def call_webhook(
    services: Served,
    request: Request,
    hook: Annotated[tuple[Path, Trigger], Depends(_hook)],
    payload: Annotated[dict[str, Any], Depends(_payload)],
) -> Accepted:
    """Run a workflow that has a webhook trigger, given its secret. A JSON body may hold the `params` that it lists."""
    file, trigger = hook
    try:
        given = WithParams(params=payload.pop("params", {})).given()
    except ValidationError:
        raise JobError("`params` must map names to values") from None
    # Parameters choose files and databases, and reach scripts as variables such as PATH.
    if barred := [name for name in given if name not in trigger.params]:
        hint = suggestion(barred[0], trigger.params) or "List it in trigger.params."
        raise JobError(f"this webhook may not set {shorten(barred[0])}", hint=hint)
    parameters = services.workspace.parameters(file, None)
    unset = [name for name in trigger.params if name not in given]
    _refuse_misplaced({**request.query_params, **payload}, unset, parameters.names() - given.keys())
    with masking_errors(secret_params(given)):
        options = parameters.options_with(given)
    try:
        return Accepted(id=services.launcher.start(file, options, "webhook"))
    except JobError:
        raise JobError(_NOT_VALID) from None
