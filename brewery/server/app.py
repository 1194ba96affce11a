"""Puts the server together, and runs it."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.report import Settings
from brewery.errors import BreweryError, OutsideError
from brewery.server.api import health, hooks, jobs, runs, triggers, workflows
from brewery.server.guard import Guard, error_response
from brewery.server.launcher import Launcher
from brewery.server.previews import Previews
from brewery.server.refusals import Refusal
from brewery.server.schedule import scheduling
from brewery.server.schemas import Error
from brewery.server.services import Services
from brewery.server.workspace import Workspace
from brewery.workflow.history.database import HistoryDatabase, reporting
from brewery.workflow.jobs import explain

MAX_BODY_BYTES = 1 << 20
_STATIC = Path(__file__).parent / "static"


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise OutsideError(f"cannot listen on {host}:{port}: {reason}", hint="Try another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio does this only for sockets that it made.
    return listener


@contextmanager
def open_server(
    workspace: Workspace,
    executor: Executor,
    settings: Settings,
    token: str,
    host_names: Iterable[str] = (),
    clock: Callable[[], float] = time.time,
) -> Iterator[uvicorn.Server]:
    """Schedules fire within the block, and leaving it cancels the runs. The caller runs the server on a socket."""
    with reporting(workspace.root):
        # Keeping one connection open saves all others from creating and checkpointing the write-ahead log.
        database = HistoryDatabase(workspace.root)
    with closing(database), closing(Launcher(workspace, executor, settings)) as launcher:
        app = _make_app(Services(workspace, launcher, Previews(workspace, executor, settings), clock))
        config = uvicorn.Config(
            Guard(app, token, host_names),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        with scheduling(workspace, launcher, clock):
            yield uvicorn.Server(config)


def _make_app(services: Services) -> FastAPI:
    app = FastAPI(
        title="Brewery",
        version="1",
        description="Watch and start runs. Times are seconds since 1970, in UTC.",
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's two pages load their scripts from the internet.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        max_body_size=MAX_BODY_BYTES,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # Only describes what the guard enforces.
        responses={"4XX": {"model": Error, "description": "Refused"}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={BreweryError: _refused, RequestValidationError: _malformed},
    )
    app.state.services = services
    for module in (workflows, runs, jobs, hooks, triggers, health):
        app.include_router(module.router)
    app.add_api_route("/", lambda: FileResponse(_STATIC / "index.html"), include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC))
    return app


async def _refused(_request: Request, error: BreweryError) -> Response:
    if isinstance(error, Refusal):
        return error_response(error.status, explain(error), **error.facts)
    return error_response(503 if isinstance(error, OutsideError) else 422, explain(error))


async def _malformed(_request: Request, error: RequestValidationError) -> Response:
    """Report a malformed request. FastAPI's own response would quote the input, which may hold a secret."""
    if isinstance(error.body, bytes):  # FastAPI parses only a body that is labelled as JSON.
        return error_response(422, "send the body as JSON, with `Content-Type: application/json`; curl has --json")
    mistakes = [f"{'.'.join(map(str, mistake['loc'][:4]))}: {mistake['msg']}" for mistake in error.errors()[:5]]
    return error_response(422, "\n".join(mistakes))
