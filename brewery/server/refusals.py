"""Why the server turns a request down. Any other `BreweryError` comes from the manifests or the data."""

from brewery.errors import BreweryError


class Refusal(BreweryError):
    status: int


class Unauthorized(Refusal):
    status = 401


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class Busy(Refusal):
    status = 429
