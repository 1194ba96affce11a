"""The requests to a web API: its login, its rate limit, and its failures in plain words.

Credentials and the user's headers are added to each request on its own, and only if it goes to the API's own server.
So no link or redirect can carry them elsewhere.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote_plus, urlencode, urlsplit

from urllib3 import BaseHTTPResponse

from brewery.cancellation import sleep
from brewery.connectors.base import Folders
from brewery.connectors.files.paths import public_name
from brewery.connectors.web_api.options import ApiConnection, Auth
from brewery.declarations.secrets import mask, masked
from brewery.errors import DataError, JobError, OutsideError, Place, shorten
from brewery.storage.download import BadStatus, following, retrying
from brewery.storage.http import HttpClient, basic_login, split_login

FIRST_PAUSE_S = 0.5
"""The wait before the first retry. Each further one is twice as long, up to half a minute."""
MAX_PAGE_BYTES = 256 << 20
_COMPLAINT_BYTES = 16 << 10
_COMPLAINT_KEYS = ("error_description", "message", "detail", "error", "errors", "title")
_RENEW_EARLY = 0.9
"""The share of its life for which a token is used."""


class Response(NamedTuple):
    url: str
    """Where it came from, after any redirects."""
    headers: Mapping[str, str]
    body: bytes | None
    """None if the server said that it has no content."""


class ApiClient:
    def __init__(self, url: str, connection: ApiConnection, auth: Auth | None, folders: Folders) -> None:
        ca_file = folders.resolve(connection.ca_file) if connection.ca_file else None
        if ca_file and not ca_file.is_file():
            raise JobError("no such file of certificates", Place(connection.ca_file))
        self._http = HttpClient(connection.timeout, ca_file=str(ca_file) if ca_file else None, use_proxies=True)
        self._connection = connection
        self._auth = auth
        self._url = url
        self._pauses_s = [min(FIRST_PAUSE_S * 2**retry, 30) for retry in range(connection.retries)]
        self._interval_s = connection.interval_s()
        self._next_request_at = self._renew_at = 0.0
        self._query = {auth.param: auth.api_key} if auth and auth.param else {}
        self._headers = {name.lower(): value for name, value in connection.headers.items()}
        self._secrets = {value for name, value in self._headers.items() if re.search("key|token|secret|cookie", name)}
        if auth and auth.type == "api_key" and not auth.param:
            self._headers[auth.header.lower()] = auth.api_key
        if auth and auth.type == "bearer":
            self._authorize(f"Bearer {auth.token}")
        elif auth and auth.type == "basic":
            self._authorize(basic_login(f"{auth.username}:{auth.password}".encode()))
        elif login := self._headers.get("authorization") or ("@" in urlsplit(url).netloc and split_login(url)[1]):
            self._authorize(login)

    def get(self, url: str, label: str, absent: Collection[int] = ()) -> Response | None:
        """Return the answer, or None if its status is among `absent`."""

        def attempt() -> Response | None:
            has_new_token = self._renew_token()
            with following(self._http, url, self._prepare) as (found_at, response):
                if response.status in (200, 203, 204):
                    return Response(
                        found_at, response.headers, None if response.status == 204 else _body(response, label)
                    )
                if response.status in absent:
                    return None
                failure, is_own = self._failure(response), self._is_own(found_at)
            if failure.status == 401 and is_own and self._renew_at and not has_new_token:
                self._renew_at = time.monotonic()  # A token may be revoked before its time.
                return attempt()
            if failure.status in (401, 403) and not failure.pause_s:
                elsewhere = "The request was led to another server, and credentials are sent only to the API's own."
                failure.hint = "Check `auth`, and what it gives access to." if is_own else elsewhere
            raise failure

        return retrying(attempt, label, "read the API", self._pauses_s, self._connection.max_wait)

    def complaint(self, answer: Any) -> str:
        """The server's own words on a failure, if it has any, fit to end a message."""
        while isinstance(answer, dict | list) and answer:
            found = answer if isinstance(answer, list) else filter(None, map(answer.get, _COMPLAINT_KEYS))
            answer = next(iter(found), None)
        return f": {shorten(masked(mask(answer, self._secrets)), 200)}" if answer and isinstance(answer, str) else ""

    def close(self) -> None:
        self._http.close()

    def _prepare(self, url: str) -> tuple[str, Mapping[str, str]]:
        """Wait for the rate limit, and return the URL and the headers to send."""
        sleep(max(self._next_request_at - time.monotonic(), 0))
        self._next_request_at = time.monotonic() + self._interval_s
        parts = urlsplit(url)
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        headers = {"accept": "application/json", "accept-encoding": "gzip"}
        if self._is_own(url):
            return with_query(url, self._query), headers | self._headers
        return with_query(url, dict.fromkeys(self._query)), headers  # A link may repeat the key that was sent.

    def _is_own(self, url: str) -> bool:
        """Whether it is on the API's server. Moving from http to https on the usual ports counts as staying."""
        own, other = _origin(self._url), _origin(url)
        return own == other or (own, other) == (("http", own[1], 80), ("https", own[1], 443))

    def _authorize(self, header: str) -> None:
        self._headers["authorization"] = header
        self._secrets.add(header.rpartition(" ")[2])

    def _failure(self, response: BaseHTTPResponse) -> BadStatus:
        failure = BadStatus(response)
        with suppress(ValueError, RecursionError):
            failure.complaint = self.complaint(json.loads(response.read(_COMPLAINT_BYTES, decode_content=True)))
        return failure

    def _renew_token(self) -> bool:
        """Get an OAuth2 token if one is due, and return whether it was."""
        auth = self._auth
        if not auth or auth.type != "oauth2" or time.monotonic() < self._renew_at:
            return False
        label = public_name(auth.token_url)
        grant = retrying(lambda: self._grant(auth), label, "get a token", self._pauses_s, self._connection.max_wait)
        token = grant.get("access_token") if isinstance(grant, dict) else None
        if not (isinstance(token, str) and re.fullmatch("[!-~]+", token)):
            raise OutsideError(f"the answer has no `access_token`{self.complaint(grant)}", Place(label))
        self._authorize(f"Bearer {token}")
        life_s = str(grant.get("expires_in"))
        self._renew_at = time.monotonic() + _RENEW_EARLY * float(life_s if life_s.isdecimal() else "inf")
        return True

    def _grant(self, auth: Auth) -> Any:
        """Servers take the credentials as a basic login or in the form, so both are tried (RFC 6749, 2.3.1)."""
        form = {"grant_type": "client_credentials", "scope": auth.scope, "audience": auth.audience}
        login = basic_login(f"{quote_plus(auth.client_id)}:{quote_plus(auth.client_secret)}".encode())
        self._secrets.add(login.rpartition(" ")[2])
        headers = {"accept": "application/json", "content-type": "application/x-www-form-urlencoded"}
        in_form = {"client_id": auth.client_id, "client_secret": auth.client_secret}
        for more_fields, more_headers in (({}, {"authorization": login}), (in_form, {})):
            body = urlencode({name: value for name, value in (form | more_fields).items() if value}).encode()
            with self._http.request("POST", auth.token_url, body, headers | more_headers) as response:
                if response.status in (200, 201):
                    with suppress(ValueError, RecursionError):
                        return json.loads(_body(response, public_name(auth.token_url)))
                    return None
                failure = self._failure(response)
            if failure.status not in (400, 401, 403):
                break
            failure.hint = "Check `client_id`, `client_secret` and `scope`."
        raise failure


def with_query(url: str, values: Mapping[str, object]) -> str:
    """Set query parameters, or remove those that are None. The others stay as they are spelled."""
    if not values:
        return url
    parts = urlsplit(url)
    kept = [pair for pair in parts.query.split("&") if unquote_plus(pair.partition("=")[0]) not in values]
    added = urlencode({name: value for name, value in values.items() if value is not None}, quote_via=quote)
    return parts._replace(query="&".join(filter(None, [*kept, added]))).geturl()


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _body(response: BaseHTTPResponse, label: str) -> bytes:
    blocks, size = [], 0
    for block in response.stream(1 << 20, decode_content=True):
        blocks.append(block)
        if (size := size + len(block)) > MAX_PAGE_BYTES:
            hint = "Ask for smaller pages, or read the URL with a `json` source, which takes any size."
            raise DataError(f"the answer is larger than {MAX_PAGE_BYTES >> 20} MB", Place(label), hint)
    return b"".join(blocks)
