"""The connection to Elasticsearch or OpenSearch: one request at a time, and its failures in plain words."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, unquote, urlsplit

from pydantic import AliasChoices, Field, model_validator

from brewery.cancellation import sleep
from brewery.connectors.base import Folders
from brewery.declarations.model import Model
from brewery.errors import JobError, OutsideError, Place

if TYPE_CHECKING:
    from brewery.storage.http import HttpFailure

PAUSES_S = (0.2, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0)
"""The longest wait before each further attempt."""
OVERLOADED = 429
_GATEWAY_STATUSES = (502, 503, 504)
_CONNECT_S = 5.0


class ElasticConnection(Model):
    url: str | None = Field(None, repr=False, description="In place of `host`, `port` and `tls`.")
    host: str = "localhost"
    port: int = Field(9200, ge=1, le=65535)
    tls: bool = Field(True, description="Whether to use https. The certificate is verified.")
    user: str | None = Field(None, validation_alias=AliasChoices("user", "username"))
    password: str | None = Field(None, repr=False)
    api_key: str | None = Field(None, repr=False, pattern=r"^[!-~]+$", description="In its encoded form.")
    ca_file: str | None = Field(None, description="The certificates to trust, in place of the system's.")
    timeout: float = Field(120, gt=0, description="The longest wait for an answer, in seconds.")

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if self.url and self.model_fields_set & {"host", "port", "tls"}:
            raise ValueError("give either `url`, or `host`, `port` and `tls`")
        try:
            parts = urlsplit(self.address)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or parts.query or parts.fragment or "@" in parts.path or "/" in self.host:
            raise ValueError("`url` must look like https://HOST:9200, with / ? # in a password written as %2F %3F %23")
        if self.api_key and (self.user or parts.username):
            raise ValueError("give either `api_key`, or `user` and `password`")
        return self

    @property
    def address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.url or f"{'https' if self.tls else 'http'}://{host}:{self.port}"


class RequestFailed(OutsideError):
    status: int | None = None
    is_transient = False
    """Another attempt could succeed."""
    in_doubt = False
    """The server may have done what was asked."""


class Client:
    """`label` names the index in messages."""

    def __init__(self, connection: ElasticConnection, folders: Folders, label: str) -> None:
        from brewery.storage.http import HttpClient, basic_login

        self.label = label
        self.is_elasticsearch = False
        """Known after the first request."""
        self.answer_bytes = 0
        self._has_answered = False
        parts = urlsplit(connection.address)
        self._server = parts.netloc.rpartition("@")[2]
        self._base = f"{parts.scheme}://{self._server}{parts.path.rstrip('/')}"
        user = connection.user or unquote(parts.username or "")
        password = connection.password or unquote(parts.password or "")
        self._headers = {"authorization": basic_login(f"{user}:{password}".encode())} if user else {}
        if connection.api_key:
            self._headers["authorization"] = f"ApiKey {connection.api_key}"
        ca_file = folders.resolve(connection.ca_file) if connection.ca_file else None
        if ca_file and not ca_file.is_file():
            raise JobError("no such file of certificates", Place(connection.ca_file))
        connect_s, trusted = min(_CONNECT_S, connection.timeout), str(ca_file) if ca_file else None
        self._http = HttpClient(connection.timeout, connect_s=connect_s, ca_file=trusted, connections=4)

    def call(self, method: str, path: str, body: Any = None, *, repeatable: bool = True, absent: int = 0) -> Any:
        """Return the response, or None for the status `absent`. A `repeatable` request is safe to send twice."""
        data = None if body is None else json.dumps(body).encode()
        for _ in attempts():
            try:
                return self.attempt(method, path, data)
            except RequestFailed as error:
                if error.status == absent:
                    return None
                failure = error
                if not error.is_transient or (error.in_doubt and not repeatable):
                    break
        raise failure

    def attempt(self, method: str, path: str, data: bytes | None, content: str = "application/json") -> Any:
        from brewery.storage.http import HttpFailure

        headers = self._headers | {"accept": "application/json"} | ({"content-type": content} if data else {})
        try:
            with self._http.request(method, self._base + path, data, headers) as response:
                body = response.read(decode_content=True)
        except HttpFailure as error:
            raise self._unanswered(error) from None
        try:
            answer = json.loads(body, parse_float=exact_number)
        except (ValueError, RecursionError):
            answer = None
        if response.status >= 300 or not isinstance(answer, dict):
            raise self._refused(response.status, answer)
        self._has_answered = True
        self.is_elasticsearch |= response.headers.get("X-Elastic-Product") == "Elasticsearch"
        self.answer_bytes = len(body)
        return answer

    def close(self) -> None:
        self._http.close()

    def _unanswered(self, error: HttpFailure) -> RequestFailed:
        cause, hint = error.reason, None
        if error.kind == "untrusted":
            cause, hint = f"its certificate is not trusted: {cause}", "Name its authority in connection.ca_file."
        elif error.kind == "tls":
            hint = "If it speaks plain HTTP, use an http:// url or `tls: false`, or opensearch+http:// in a command."
        elif error.kind == "closed":
            cause = "the connection was closed"
            hint = None if self._has_answered or self._base.startswith("https") else "It may need an https:// url."
        failure = RequestFailed(f"cannot reach {self._server}: {cause}", Place(self.label), hint)
        failure.is_transient, failure.in_doubt = self._has_answered, error.was_sent
        return failure

    def _refused(self, status: int, answer: Any) -> RequestFailed:
        if status == 401:
            message = f"{self._server} refused the user name, password or API key"
        elif status == 413:  # It comes without a body.
            message = f"{self._server} answered 413: the request exceeds http.max_content_length, or a proxy's limit"
        elif isinstance(answer, dict) and "error" in answer:
            message = f"{self._server} answered {status}: {reason_of(answer['error'])}"
        else:
            message = f"{self._server} answered {status}, and not as Elasticsearch or OpenSearch would"
        failure = RequestFailed(message, Place(self.label))
        is_misrouted = not self._has_answered or "for uri [" in message
        if status in (400, 404, 405) and is_misrouted and (prefix := urlsplit(self._base).path):
            failure.hint = f"If {prefix} is an index, take it out of the url, and name it with --table or `table`."
        failure.status = status if status == 401 or isinstance(answer, dict) else None
        failure.is_transient = status == OVERLOADED or (status in _GATEWAY_STATUSES and self._has_answered)
        failure.in_doubt = status >= 500 or status < 300
        return failure


def attempts() -> Iterator[None]:
    """Yield once for each attempt, after ever longer pauses. They are random, so that clients do not retry together."""
    yield
    for pause_s in PAUSES_S:
        sleep(random.uniform(pause_s / 2, pause_s))
        yield


def path_of(index: str, rest: str = "") -> str:
    return f"/{quote(index, safe=',*')}{rest}"


def reason_of(error: Any) -> str:
    """The server's reason for an error, and its root cause."""
    if not isinstance(error, dict):
        return str(error)
    root = (error.get("root_cause") or [error])[0]
    while "caused_by" in root:
        root = root["caused_by"]
    reasons = dict.fromkeys(str(each.get("reason") or each.get("type")) for each in (error, root))
    return " ".join(": ".join(reasons).split())[:600]


def exact_number(text: str) -> float | str:
    """A number with more digits than a float holds stays text."""
    is_long = len(text) > 18 and len(text.lower().partition("e")[0].replace(".", "").strip("-0")) > 17
    return text if is_long else float(text)
