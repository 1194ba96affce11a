"""Why the server turns a request down. Any other `BreweryError` comes from the manifests or the data."""

from collections.abc import Mapping
from typing import Any

from brewery.errors import BreweryError


class Refusal(BreweryError):
    status: int
    facts: Mapping[str, Any] = {}
    """What the answer holds beside its `detail`."""


class Unauthorized(Refusal):
    status = 401


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class Busy(Refusal):
    status = 429


class FailedStep(Refusal):
    """A step of a preview failed. The answer also holds the rows of the steps before it."""

    status = 422

    def __init__(self, message: str, snapshots: list[dict[str, Any]]) -> None:
        super().__init__(message)
        self.facts = {"snapshots": snapshots}
