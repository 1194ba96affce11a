"""Routes that list jobs and show their rows."""

from fastapi import APIRouter

from brewery.errors import shorten
from brewery.server.refusals import NotFound
from brewery.server.schemas import JobView, PreviewRequest, SnapshotView
from brewery.server.services import Served

router = APIRouter(prefix="/api/jobs", tags=["Jobs"])


@router.get("")
def list_jobs(services: Served) -> list[JobView]:
    """The job folders of the workspace."""
    return [JobView(path=path, name=folder.name) for path, folder in services.workspace.jobs().items()]


@router.post("/preview")
def preview_job(services: Served, body: PreviewRequest) -> list[SnapshotView]:
    """The first rows of a job's source, and after each of its steps. Nothing is written."""
    if (folder := services.workspace.jobs().get(body.job)) is None:
        raise NotFound(f"there is no job {shorten(body.job)}")
    return services.previews.of(folder, services.workspace.options_with(body.given(), body.env))
