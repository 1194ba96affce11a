"""Fetches a file over HTTP. URLs often hold secrets, so no message here may quote one, or a library's words on one."""

from __future__ import annotations

import base64
import http.client
import re
import ssl
import time
import urllib.error
import urllib.request
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit

from brewery.connectors.files.scratch import Scratch
from brewery.errors import DataError, JobError, OutsideError, Place
from brewery.piece import File

TIMEOUT_S = 30.0
"""The longest silence from the server, not the longest download."""
PAUSES_S = (0.5, 2.0, 5.0)
"""The wait before each further attempt."""
MAX_PAUSE_S = 120
"""The longest wait that a server may ask for."""
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_URL_MARKS = "%/:?@!$&'()*+,;=[]~"
_LINK = r'<([^>]*)>((?:"[^"]*"|[^,"])*)'
_LINK_PARAMETER = r';\s*([^\s=;]+)\s*=\s*("[^"]*"|[^\s;]*)'
_HTML_START = rb"(?is)(<\?xml.*?>\s*|<!--.*?-->\s*)*+<(!doctype\s+html|html|head|body|meta|script|title|form)[\s>]"
_EARLY_TAG = rb'(?i)(?![\[{"])[^\n<]*<[!?a-z][^>]*>'


class DownloadedPage(NamedTuple):
    body: File
    is_gzip: bool
    is_called_html: bool
    next_page: str | None
    """The URL in a `Link` header with `rel="next"`."""


def require_data(head: bytes, answer: DownloadedPage, label: str) -> None:
    """Refuse a web page. Many servers call all that they send HTML, so the content must bear that out."""
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if re.match(_HTML_START, head) or (answer.is_called_html and re.match(_EARLY_TAG, head)):
        hint = "It may be a sign-in or error page. Give a direct link to the data, with any login that it needs."
        raise DataError("the server sent an HTML page, not data", Place(label), hint)


def download(url: str, label: str, scratch: Scratch) -> DownloadedPage:
    pauses_s = list(PAUSES_S)
    while True:
        try:
            return _fetch(url, scratch)
        except (ValueError, http.client.InvalidURL):
            hint = "In a password, write / as %2F, ? as %3F and # as %23."
            raise JobError("this URL, or one that it leads to, is not valid", Place(label), hint) from None
        except (OSError, http.client.HTTPException) as error:
            cause, may_pass = _diagnose(error)
            if not (may_pass and pauses_s):
                raise OutsideError(f"cannot download: {cause}", Place(label)) from None
            asked_s = _asked_pause_s(error)
            if asked_s > MAX_PAUSE_S:
                message = f"cannot download: {cause}, and asks for a wait of over {MAX_PAUSE_S} seconds"
                raise OutsideError(message, Place(label), "Run the job again later.") from None
        time.sleep(max(pauses_s.pop(0), asked_s))


def _asked_pause_s(error: Exception) -> float:
    """`Retry-After` holds seconds or a date. A date is set against the server's own clock, which may differ."""
    if not isinstance(error, urllib.error.HTTPError):
        return 0
    asked = error.headers.get("Retry-After", "").strip()
    if asked.isdecimal():
        return float(asked)
    return (_timestamp(asked) or 0) - (_timestamp(error.headers.get("Date", "")) or time.time())


def _timestamp(http_date: str) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(http_date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def _fetch(url: str, scratch: Scratch) -> DownloadedPage:
    with urllib.request.build_opener(_WebRedirects).open(_request(url), timeout=TIMEOUT_S) as response:
        if response.status not in (200, 203):
            raise urllib.error.HTTPError("", response.status, "", response.headers, None)
        expected_bytes = response.length
        file = scratch.fill(response)
        if expected_bytes not in (None, file.size):
            raise http.client.IncompleteRead(b"")
        headers = response.headers
        is_gzip = headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
        link = _next_link(", ".join(headers.get_all("Link", ())))
        next_page = None if link is None else _with_login_of(url, urljoin(response.url, link))
        return DownloadedPage(file, is_gzip, "html" in headers.get_content_subtype(), next_page)


def _next_link(header: str) -> str | None:
    for target, parameters in re.findall(_LINK, header):
        for name, value in re.findall(_LINK_PARAMETER, parameters):
            if name.lower() == "rel" and "next" in value.strip("\"'").lower().split():
                return str(target)
    return None


def _with_login_of(url: str, target: str) -> str:
    """As in a redirect, a login goes only to the server that it was meant for."""
    old, new = urlsplit(url), urlsplit(target)
    is_same_server = new[:2] == (old.scheme, old.netloc.rpartition("@")[2])
    return new._replace(netloc=old.netloc).geturl() if is_same_server else target


def split_login(url: str) -> tuple[str, str | None]:
    """The address, and the `Authorization` for its `user:password@`, which urllib would take for a part of the host.

    Raises ValueError for a bad host or port, such as one past 65535, which a socket would wrap around.
    """
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if not parts.hostname or parts.port == 0 or "%2F" in host:
        raise ValueError
    token = base64.b64encode(unquote_to_bytes(login if ":" in login else f"{login}:")).decode()
    return parts._replace(netloc=host).geturl(), f"Basic {token}" if login else None


def _request(url: str) -> urllib.request.Request:
    address, authorization = split_login(url)
    parts = urlsplit(address)
    sent = parts._replace(path=quote(parts.path, _URL_MARKS), query=quote(parts.query, _URL_MARKS))
    request = urllib.request.Request(sent.geturl(), headers={"User-Agent": "brewery"})
    if authorization:
        request.add_unredirected_header("Authorization", authorization)
    return request


class _WebRedirects(urllib.request.HTTPRedirectHandler):
    """Follows no redirect that weakens the transport, and keeps credentials for the server they were meant for."""

    def redirect_request(self, req, fp, code, msg, headers, newurl):  # type: ignore[no-untyped-def]
        old, new = urlsplit(req.full_url), urlsplit(newurl)
        if new.scheme not in ("https", old.scheme):
            return None
        request = super().redirect_request(req, fp, code, msg, headers, newurl)
        if request and new[:2] == old[:2] and (token := req.get_header("Authorization")):
            request.add_unredirected_header("Authorization", token)
        return request


def _diagnose(error: Exception) -> tuple[str, bool]:
    """Return the cause in words, and whether another attempt could succeed."""
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        answer = f"{error.code} {http.client.responses.get(error.code, '')}".strip()
        return f"the server answered {answer}", error.code in _PASSING_STATUSES
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"the server's certificate is not trusted: {cause.verify_message}", False
    if isinstance(cause, TimeoutError):
        return f"the server was silent for {TIMEOUT_S:g} seconds", True
    if isinstance(cause, OSError) and cause.strerror:
        return cause.strerror, True
    return "the connection ended before the whole file had come", True
