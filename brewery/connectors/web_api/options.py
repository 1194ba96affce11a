"""What users declare about a web API: how to reach it, log in to it and turn its pages."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, AliasChoices, Field, model_validator

from brewery.declarations.model import Code, Model
from brewery.declarations.template import parts_of

_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
# For each kind: the keys that it needs, and those that it may have.
_AUTH_KEYS = {
    "bearer": ("token", ""),
    "basic": ("username", "password"),
    "api_key": ("api_key", "header param"),
    "oauth2": ("token_url client_id client_secret", "scope audience"),
}
_PAGINATION_KEYS = {
    "link": ("", "page_size size_param check_total"),
    "next_url": ("next_field", "page_size size_param check_total"),
    "cursor": ("cursor_field", "param page_size size_param check_total"),
    "page": ("", "param start page_size size_param check_total"),
    "offset": ("", "param start page_size size_param check_total"),
    "none": ("", "page_size size_param"),
}


def web_address(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "#" not in url
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("must look like https://HOST/PATH, with / ? # in a password written as %2F %3F %23")
    return url


def _escaped(path: str) -> str:
    """A pasted value stays within its part of the address, unless the address starts with it."""
    first, *rest = [part for part in parts_of(path) if part] or [""]
    if any(not isinstance(part, str) and part.text in (".", "..") for part in rest):
        raise ValueError("holds a value that would lead to another path")
    escaped = (part if isinstance(part, str) else quote(part.text, "", errors="surrogateescape") for part in rest)
    return (first if isinstance(first, str) else first.text) + "".join(escaped)


def _header_text(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise ValueError("must be one line of ASCII, since it goes into a header")
    return text


def _require_keys(model: Model, kind: str, table: Mapping[str, tuple[str, str]]) -> None:
    needed, optional = (names.split() for names in table[getattr(model, kind)])
    what = f"{kind} {getattr(model, kind)}"
    if lacking := [name for name in needed if not getattr(model, name)]:
        raise ValueError(f"{what} needs a value for `{lacking[0]}`")
    if stray := sorted(model.model_fields_set - {kind, *needed, *optional}):
        raise ValueError(f"`{stray[0]}` does not go with {what}")


ApiPath = Annotated[Code, AfterValidator(_escaped)]
Url = Annotated[str, AfterValidator(web_address)]
HeaderName = Annotated[str, Field(pattern=r"^[!#$%&'*+.^_`|~0-9A-Za-z-]+$")]
HeaderText = Annotated[str, AfterValidator(_header_text)]


class Auth(Model):
    type: Literal["bearer", "basic", "api_key", "oauth2"]
    token: HeaderText = Field("", repr=False)
    username: str = Field("", validation_alias=AliasChoices("username", "user"))
    password: str = Field("", repr=False)
    api_key: HeaderText = Field("", repr=False)
    header: HeaderName = Field("X-API-Key", description="The header that carries `api_key`.")
    param: str | None = Field(None, min_length=1, description="The query parameter that carries `api_key` instead.")
    token_url: Url = Field("", repr=False, description="Where OAuth2 gives a token for the client's credentials.")
    client_id: str = ""
    client_secret: str = Field("", repr=False)
    scope: str = ""
    audience: str = ""

    @model_validator(mode="after")
    def _keys_fit_type(self) -> Self:
        _require_keys(self, "type", _AUTH_KEYS)
        if self.model_fields_set >= {"header", "param"}:
            raise ValueError("give either `header` or `param`")
        return self


class Pagination(Model):
    strategy: Literal["link", "next_url", "cursor", "page", "offset", "none"]
    next_field: str = Field("", description="Where an answer has the next page's URL, such as `links.next`.")
    cursor_field: str = Field("", description="Where an answer has the next cursor, such as `meta.next_cursor`.")
    param: str | None = Field(
        None, min_length=1, description="The query parameter for the cursor, page or offset. By default, that word."
    )
    start: int | None = Field(None, ge=0, description="The first page or offset. By default, page 1 or offset 0.")
    page_size: int | None = Field(None, ge=1, description="How many records to ask for at a time.")
    size_param: str | None = Field(
        None, min_length=1, description="The query parameter for `page_size`: `limit`, or `per_page` for pages."
    )
    check_total: bool = Field(True, description="Whether it is an error to get fewer records than the API's total.")

    @model_validator(mode="after")
    def _keys_fit_strategy(self) -> Self:
        _require_keys(self, "strategy", _PAGINATION_KEYS)
        return self


class ApiConnection(Model):
    base_url: Url | None = Field(None, repr=False, description="The address under which `table` lies.")
    headers: dict[HeaderName, HeaderText] = Field({}, repr=False, description="Sent to the API's own host only.")
    auth: Auth | None = None
    pagination: Pagination | None = Field(None, description="By default, `Link` headers are followed.")
    rate_limit: str | float | None = Field(None, description="The most requests: `5/s`, `100/min` or `1000/h`.")
    retries: int = Field(5, ge=0, le=100, description="How often to repeat a request whose failure may pass.")
    max_wait: float = Field(300, ge=0, le=1e6, description="The longest `Retry-After` to wait for, in seconds.")
    timeout: float = Field(60, gt=0, le=1e6, description="The longest silence from the server, in seconds.")
    ca_file: str | None = Field(None, description="The certificates to trust, in place of the system's.")

    @model_validator(mode="after")
    def _has_valid_rate(self) -> Self:
        self.interval_s()
        return self

    def interval_s(self) -> float:
        """The least time between two requests."""
        if self.rate_limit is None:
            return 0
        found = re.fullmatch(r"(\d+(?:\.\d+)?)(?: ?/ ?(s|m|min|h))?", str(self.rate_limit))
        if not found or not float(found[1]):
            raise ValueError("`rate_limit` must be a number of requests above zero, such as 5/s, 100/min or 1000/h")
        return _SECONDS[found[2] or ""] / float(found[1])
