"""The route for load balancers and monitors."""

from fastapi import APIRouter

from brewery.server.schemas import Health

router = APIRouter(prefix="/api/health", tags=["Health"])


@router.get("")
@router.head("", include_in_schema=False)
async def get_health() -> Health:
    """Whether the server answers. This needs no token, and tells nothing else."""
    return Health()
