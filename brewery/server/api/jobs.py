"""Routes that list jobs, and show their rows, their plans and what they have loaded."""

from pathlib import Path

from fastapi import APIRouter

from brewery.manifest.options import LoadOptions
from brewery.server.schemas import Environment, JobRequest, JobView, LoadedView, ParameterView, PlanView, SnapshotView
from brewery.server.services import Served, Services

router = APIRouter(prefix="/api/jobs", tags=["Jobs"])


@router.get("")
def list_jobs(services: Served) -> list[JobView]:
    """The job folders of the workspace."""
    return [services.workspace.describe_job(*each) for each in services.workspace.jobs().items()]


@router.get("/parameters")
def list_job_parameters(services: Served, job: str, env: Environment = None) -> list[ParameterView]:
    """A job's parameters, with their defaults in an environment."""
    return services.workspace.parameter_views(services.workspace.job(job), env)


@router.post("/preview")
def preview_job(services: Served, body: JobRequest) -> list[SnapshotView]:
    """The first rows of a job's source, and after each step. If one fails, the refusal has the earlier `snapshots`."""
    return services.previews.of(*_requested(services, body))


@router.post("/plan")
def explain_job(services: Served, body: JobRequest) -> PlanView:
    """How a job would run. Its sources are opened, but no row is moved."""
    return services.previews.plan(*_requested(services, body))


@router.post("/state")
def get_job_state(services: Served, body: JobRequest) -> LoadedView:
    """What an incremental job has loaded. Nothing is changed."""
    return services.previews.loaded(*_requested(services, body))


def _requested(services: Services, body: JobRequest) -> tuple[Path, LoadOptions]:
    folder = services.workspace.job(body.job)
    return folder, services.workspace.options_for(folder, body.given(), body.env)
