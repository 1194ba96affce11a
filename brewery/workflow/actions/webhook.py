"""The `webhook` action: one HTTP request. A pasted value is escaped for the part of it that it lands in."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import closing
from typing import Annotated, Any
from urllib.parse import quote, quote_plus, urlsplit

from pydantic import Field

from brewery.connectors.files.paths import is_url
from brewery.declarations.model import Code
from brewery.declarations.template import Pasted, parts_of
from brewery.errors import JobError, OutsideError, shorten
from brewery.workflow.actions.base import Action, Context, Result, Timeout, untrusted
from brewery.workflow.actions.output import MAX_OUTPUT_BYTES, Lines

_JSON_STRING = r'(?s)"(?:[^"\\]|\\.)*"'
_BEFORE_PATH = r"\w+://[^/?#]*"
_LEGAL_IN_URL = "%/:=&?~#+!$,;'@()*[]"


class Webhook(Action):
    results = ("status", "output")

    url: Code
    method: Annotated[str, Field(pattern="^[A-Za-z]+$")] = "POST"
    body: Code | dict[str, Any] | list[Any] | None = None
    headers: Code | dict[str, str] | None = None
    timeout: Timeout = 30

    def check(self) -> None:
        self._request()

    def run(self, context: Context) -> Result:
        from brewery.storage.http import HttpClient, HttpFailure, read_at_most

        url, body, headers = self._request()
        method, host = self.method.upper(), urlsplit(url).netloc.rpartition("@")[2]
        target = f"{method} to {host}"  # The path is left out: it is often the secret, as in a chat's webhook.
        answer = Lines(lambda _: None)
        try:
            with (
                closing(HttpClient(self.timeout, use_proxies=True)) as client,
                client.request(method, url, body, headers) as response,
            ):
                if response.status >= 300:
                    # Following one could lose the body, or hand the headers to another host.
                    hint = "Redirects are not followed. Give the final address." if response.status < 400 else None
                    raise OutsideError(f"{target} was answered with {response.status} {response.reason}", hint=hint)
                answer.feed(read_at_most(response, MAX_OUTPUT_BYTES + 1))
        except HttpFailure as error:
            if error.kind == "untrusted":
                raise untrusted(host, error.reason, "the variable SSL_CERT_FILE") from None
            if error.kind == "timeout":
                raise OutsideError(f"{target} timed out: {error.reason}") from None
            cause = error.reason or "the connection ended before the whole answer had come"
            raise OutsideError(f"{target} failed: {cause}") from None
        context.log(f"{target}: {response.status} {response.reason}")
        return {"status": response.status, **answer.result()}

    def _request(self) -> tuple[str, bytes | None, dict[str, str]]:
        """Return the URL, the body and the headers."""
        from brewery.storage.http import split_login

        if not is_url(self.url):
            raise JobError("url must start with http:// or https://")
        try:
            split_login(url := _url(self.url))
        except ValueError:
            raise JobError("url is not a valid address") from None
        headers = {"Content-Type": "application/json", "User-Agent": "Brewery"} | self._headers()
        for name, value in headers.items():
            if not (name + value).isprintable():
                raise JobError(f"the header {shorten(name)} holds a line break or a control character")
        sent = {name: value.encode().decode("latin-1") for name, value in headers.items()}  # Sent as Latin-1.
        return url, self._body(headers["Content-Type"]), sent

    def _headers(self) -> dict[str, str]:
        try:
            given = json.loads(_json(self.headers)) if isinstance(self.headers, str) else self.headers or {}
            return {name.title(): str(value) for name, value in given.items()}
        except (ValueError, AttributeError, RecursionError):
            raise JobError("headers must be a mapping, or one written as JSON") from None

    def _body(self, content_type: str) -> bytes | None:
        if self.body is None:
            return None
        if not isinstance(self.body, str):
            return json.dumps(self.body).encode()
        text, parts = str(self.body), parts_of(self.body)
        if "json" in content_type.lower() and text.lstrip().startswith(("{", "[", '"')):
            text = _json(self.body)
        elif "x-www-form-urlencoded" in content_type.lower() and len(parts) > 1:
            text = "".join(part if isinstance(part, str) else quote_plus(part.text) for part in parts)
        return text.encode(errors="surrogateescape")


def _url(template: str) -> str:
    """A value at the start may be a whole address. Any other stays within its host name, path or query value."""
    url, parts = "", parts_of(template)
    for at, part in enumerate(parts):
        if isinstance(part, str) or not url:
            url += quote(part if isinstance(part, str) else part.text, _LEGAL_IN_URL, errors="surrogateescape")
        elif re.fullmatch(_BEFORE_PATH, _written(parts[:at])) and re.match("[^/?#]", _written(parts[at:])):
            url += quote(part.text, ":", errors="surrogateescape")  # A slash would end the host's name early.
        elif "?" in url:
            url += quote(part.text, "", errors="surrogateescape")
        elif ".." in part.text.split("/"):
            raise JobError("a value pasted into the url would leave its path, with `..`")
        else:
            url += quote(part.text, "/:", errors="surrogateescape")
    return url


def _written(parts: Sequence[str | Pasted]) -> str:
    return "".join(part for part in parts if isinstance(part, str))


def _json(template: str) -> str:
    parts = parts_of(template)
    if len(parts) == 1:
        return template
    text = ""
    for part in parts:
        if isinstance(part, str):
            text += part
        elif '"' in re.sub(_JSON_STRING, "", text):  # A string is open.
            text += json.dumps(part.text)[1:-1]
        else:
            text += json.dumps(part.value)
    return text
