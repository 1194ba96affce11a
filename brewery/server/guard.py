"""Checks the host name and the token of every request, before its body is read.

The server uses no cookies, because browsers send those to every port of a host, and with requests that other sites
make. The pages keep the token in storage that only this origin can read, and send it in a header.
"""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi.datastructures import Headers
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_WEBHOOKS = ("/hooks/", "/api/projects/")
"""The routes under these paths check secrets of their own."""
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]


def presents(headers: Headers, secret: str | None) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return is_secret(given, secret) and scheme.lower() == "bearer"


def is_secret(given: str, secret: str | None) -> bool:
    # Digests all have one length, so the time taken does not reveal even the length of the secret.
    digests = [hashlib.sha256(each).digest() for each in (given.strip().encode("latin-1"), (secret or "").encode())]
    return hmac.compare_digest(*digests) and bool(secret)


def error_response(status: int, message: str, **facts: object) -> JSONResponse:
    text = message.encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": text, **facts}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class Guard:
    def __init__(self, app: ASGIApp, token: str, host_names: Iterable[str]) -> None:
        self._app = app
        self._token = token
        self._host_names = {"localhost", *(name.lower() for name in host_names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = Headers(scope=scope), scope["path"]
        is_page = path == "/" or path.startswith("/static/")  # The same for every workspace: they hold no data.
        is_open = is_page or path == "/api/health" or path.startswith(_WEBHOOKS)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = (b"cache-control", b"no-cache" if is_page else b"no-store")
                message["headers"] = [*message.get("headers", ()), *_HEADERS, caching]
            await send(message)

        app = self._app
        scope["has_token"] = presents(headers, self._token)
        if not self._is_own_host(headers.get("host", "")):
            app = error_response(400, "this server does not go by that name; start it with --allow-host NAME")
        elif not (scope["has_token"] or is_open):
            app = error_response(401, "send the server's token, as `Authorization: Bearer TOKEN`")
        await app(scope, receive, send_guarded)

    def _is_own_host(self, header: str) -> bool:
        """Guard against DNS rebinding. Another site can point its own name at this machine, but not an IP address."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
            return name in self._host_names or bool(ip_address(name))
        except ValueError:
            return False
