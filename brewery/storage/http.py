"""The one HTTP client. It sends each request once and follows no redirect: those are its callers' decisions.

URLs often hold secrets, so a failure never quotes one, or a library's words on one. This module loads urllib3, so
import it only where a request is about to be made.
"""

from __future__ import annotations

import base64
import logging
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from socket import socket
from typing import Any, Literal
from urllib.parse import unquote_to_bytes, urlsplit
from weakref import WeakSet

import urllib3
from urllib3 import exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection

from brewery.cancellation import detached, hang_up, interruptible

_SMALL_BODY_BYTES = 64 << 10

# This warning quotes the whole URL.
logging.getLogger("urllib3.connection").addFilter(lambda record: "Failed to parse headers" not in str(record.msg))


class HttpFailure(Exception):
    """A request that got no whole answer. `reason` is in the system's words, and may be empty for `closed`."""

    def __init__(
        self, kind: Literal["invalid", "unreachable", "timeout", "untrusted", "tls", "closed"], reason: str = ""
    ) -> None:
        super().__init__(reason)
        self.kind = kind
        self.reason = reason
        self.was_sent = True
        """False if the server cannot have seen the request."""


class _Connection(HTTPConnection):
    """Adds its socket to `sockets`, through which a cancel ends any wait for the server."""

    def __init__(self, *arguments: Any, sockets: WeakSet[socket], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._sockets = sockets

    def connect(self) -> None:
        detached(super().connect, lambda _: self.close())
        self._sockets.add(self.sock)


class _TlsConnection(_Connection, HTTPSConnection):
    pass


class _ConnectionPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsConnectionPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


class HttpClient:
    """Keeps up to `connections` open to each server. Certificates are verified against `ca_file`, or the system's.

    `timeout_s` is the longest silence, not the longest exchange. With `use_proxies`, the variables `http_proxy`,
    `https_proxy` and `no_proxy` apply.
    """

    def __init__(
        self,
        timeout_s: float,
        *,
        connect_s: float | None = None,
        ca_file: str | None = None,
        connections: int = 1,
        use_proxies: bool = False,
    ) -> None:
        self.timeout_s = timeout_s
        self._connect_s = connect_s or timeout_s
        self._use_proxies = use_proxies
        self._options: dict[str, Any] = {"maxsize": connections, "ca_certs": ca_file, "retries": False}
        self._sockets = WeakSet[socket]()
        self._pools = {"": self._stoppable(urllib3.PoolManager(**self._options))}
        """By the address of their proxy."""

    @contextmanager
    def request(
        self, method: str, url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """Give the answer, with its body yet to be read. A `user:password@` in the URL is sent as a basic login."""
        with interruptible(self._hang_up), self._exchange(method, url, body, headers) as response:
            yield response

    @contextmanager
    def _exchange(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str] | None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        # urllib3 allows no longer for sending than for connecting, which could be too short for a large body.
        connect_s = self._connect_s if len(body or b"") <= _SMALL_BODY_BYTES else self.timeout_s
        timeout = urllib3.Timeout(connect=connect_s, read=self.timeout_s)
        try:
            try:
                address, login = split_login(url)
                sent = urllib3.HTTPHeaderDict({"User-Agent": "brewery"} | ({"Authorization": login} if login else {}))
                sent.update(headers or {})
                options: dict[str, Any] = {"timeout": timeout, "preload_content": False, "decode_content": False}
                response = self._pool(address).urlopen(method, address, False, body=body, headers=sent, **options)
            except ValueError:
                raise HttpFailure("invalid", "the address or a header is not valid") from None
            try:
                yield response
            finally:
                response.close()  # This ends the connection only if some of the body is unread.
                response.release_conn()
        except exceptions.HTTPError as error:
            failure = _failure(error, connect_s, self.timeout_s)
            failure.was_sent = not isinstance(error, exceptions.ConnectTimeoutError)
            raise failure from None

    def close(self) -> None:
        """End the open connections. A later request connects again."""
        for manager in self._pools.values():
            for key in manager.pools.keys():  # noqa: SIM118
                manager.pools[key].close()
            manager.clear()

    def _hang_up(self) -> None:
        for each in list(self._sockets):
            hang_up(each)

    def _stoppable(self, manager: urllib3.PoolManager) -> urllib3.PoolManager:
        kinds: dict[str, Any] = {"http": _ConnectionPool, "https": _TlsConnectionPool}
        classes: Any = {scheme: partial(kind, sockets=self._sockets) for scheme, kind in kinds.items()}
        manager.pool_classes_by_scheme = classes
        return manager

    def _pool(self, address: str) -> urllib3.PoolManager:
        proxy = _proxy_for(address) if self._use_proxies else ""
        if proxy not in self._pools:
            url, login = split_login(proxy if "://" in proxy else f"http://{proxy}")
            headers = {"Proxy-Authorization": login} if login else {}
            self._pools[proxy] = self._stoppable(urllib3.ProxyManager(url, proxy_headers=headers, **self._options))
        return self._pools[proxy]


def read_at_most(response: urllib3.BaseHTTPResponse, size: int) -> bytes:
    """Read a body, or its first `size` bytes. Only the read after a short one notices that a body was cut off."""
    data = response.read(size)
    return data if len(data) == size else data + response.read(size - len(data))


def basic_login(credentials: bytes) -> str:
    """Return the `Authorization` header for `user:password`."""
    return f"Basic {base64.b64encode(credentials).decode()}"


def split_login(url: str) -> tuple[str, str | None]:
    """Return the address to ask for, and the `Authorization` header for its `user:password@`, if it has one.

    Raises ValueError for a bad host or port, such as one past 65535, which a socket would wrap around.
    """
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if not parts.hostname or parts.port == 0 or "%2F" in host:
        raise ValueError
    if not host.isascii():
        name, colon, port = host.partition(":")
        host = name.encode("idna").decode() + colon + port
    header = basic_login(unquote_to_bytes(login if ":" in login else f"{login}:")) if login else None
    return parts._replace(netloc=host, fragment="").geturl(), header


def _proxy_for(address: str) -> str:
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(address)
    return "" if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme, "")


def _failure(error: BaseException, connect_s: float, timeout_s: float) -> HttpFailure:
    if isinstance(error, exceptions.ProxyError):
        reason = _failure(error.original_error, connect_s, timeout_s).reason
        return HttpFailure("unreachable", f"the proxy cannot be used: {reason or 'it turned the request down'}")
    cause = next((each for each in (error, *error.args, error.__cause__) if isinstance(each, OSError)), None)
    reason = (cause.strerror if cause else None) or ""
    if isinstance(error, exceptions.NewConnectionError):
        return HttpFailure("unreachable", reason or "no connection")
    if isinstance(error, exceptions.TimeoutError) or isinstance(cause, TimeoutError):
        waited_s = timeout_s if isinstance(error, exceptions.ReadTimeoutError) else connect_s
        return HttpFailure("timeout", f"no answer in {waited_s:g} seconds")
    if isinstance(cause, ssl.SSLCertVerificationError):
        return HttpFailure("untrusted", cause.verify_message)
    if isinstance(error, exceptions.SSLError):
        return HttpFailure("tls", f"TLS failed: {reason or error}")
    return HttpFailure("closed", reason)
