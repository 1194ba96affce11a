"""The store for http and https URLs, and how any GET is retried and redirected.

URLs often hold secrets, so no message here may quote one.
"""

from __future__ import annotations

import http.client
import re
import string
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import partial
from typing import NamedTuple, NoReturn, TypeVar
from urllib.parse import quote, urljoin, urlsplit

from urllib3 import BaseHTTPResponse

from brewery.cancellation import sleep
from brewery.errors import DataError, JobError, OutsideError, Place
from brewery.piece import File
from brewery.storage.compression import GZIP, codec_for, content_suffix
from brewery.storage.http import HttpClient, HttpFailure
from brewery.storage.inputs import Input
from brewery.storage.local.store import LocalStore
from brewery.storage.spool import Spool
from brewery.storage.store import Location

T = TypeVar("T")

TIMEOUT_S = 30.0
"""The longest silence from the server, not the longest download."""
PAUSES_S = (0.5, 2.0, 5.0)
"""The wait before each further attempt."""
MAX_PAUSE_S = 120
"""The longest wait that a server may ask for."""
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_MAX_REDIRECTS = 10
_SNIFFED_BYTES = 16 << 10
_LINK = r'<([^>]*)>((?:"[^"]*"|[^,"])*)'
_LINK_PARAMETER = r';\s*([^\s=;]+)\s*=\s*("[^"]*"|[^\s;]*)'
_HTML_START = rb"(?is)(<\?xml.*?>\s*|<!--.*?-->\s*)*+<(!doctype\s+html|html|head|body|meta|script|title|form)[\s>]"
_EARLY_TAG = rb'(?i)(?![\[{"])[^\n<]*<[!?a-z][^>]*>'


class HttpStore(LocalStore):
    """Listing a URL downloads it, and the copy is then read as a local file.

    A server need not serve ranges, nor the same bytes twice, and brewers must not be sent the URL's secrets.
    `pages` is the source's `extract.pages`.
    """

    def __init__(self, pages: str | None) -> None:
        self._pages = pages

    def list(self, location: Location) -> Sequence[Input]:
        """Each page is an input of its own, like the files of a glob."""
        url, name = location.path, location.label_of(location.path)
        found: dict[str, Input] = {}
        with closing(HttpClient(TIMEOUT_S, use_proxies=True)) as client, ExitStack() as cleanup:
            while True:
                label = f"{name} (page {len(found) + 1})" if found else name
                spool = cleanup.enter_context(Spool())
                page = retrying(partial(_fetch, client, url, spool), label, "download", PAUSES_S, MAX_PAUSE_S)
                _require_data(page, label)
                found[url] = Input(page.body, label, codec_for(name) or (GZIP if page.is_gzip else None))
                found[url].suffix = content_suffix(name)
                found[url].cleanup.enter_context(spool)
                if page.next_url is None or self._pages == "one":
                    cleanup.pop_all()
                    return [*found.values()]
                if self._pages is None:
                    hint = "Set `extract.pages` to all to read every page, or to one to read only this one."
                    raise JobError("the server has more pages of this data", Place(name), hint)
                if page.next_url in found:
                    raise DataError("its next page is one that was read already", Place(label))
                if not may_lead_to(url, page.next_url):
                    raise DataError("its next page is not at an https address", Place(label))
                url = page.next_url

    def inspect(self, path: str, label: str) -> NoReturn:
        raise JobError(f"{path.partition('://')[0]}:// addresses cannot be used here", hint="Name a local file.")


class _Page(NamedTuple):
    body: File
    is_gzip: bool
    is_called_html: bool
    next_url: str | None
    """The URL in a `Link` header with `rel="next"`."""


class BadStatus(Exception):
    def __init__(self, response: BaseHTTPResponse) -> None:
        self.status = response.status
        self.pause_s = _asked_pause_s(response)
        self.complaint = ""
        """The server's own words, to end the message with."""
        self.hint: str | None = None


def _require_data(page: _Page, label: str) -> None:
    """Refuse a web page. Many servers call all that they send HTML, so the content must bear that out."""
    head = Input(page.body, label, GZIP if page.is_gzip else None).head(_SNIFFED_BYTES)
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if re.match(_HTML_START, head) or (page.is_called_html and re.match(_EARLY_TAG, head)):
        hint = "It may be a sign-in or error page. Give a direct link to the data, with any login that it needs."
        raise DataError("the server sent an HTML page, not data", Place(label), hint)


def retrying(attempt: Callable[[], T], label: str, action: str, pauses_s: Sequence[float], max_pause_s: float) -> T:
    """Make a request, and repeat it after each pause while its failure may pass. `action` is what messages call it."""
    pauses_s = list(pauses_s)
    while True:
        try:
            return attempt()
        except BadStatus as error:
            status = f"{error.status} {http.client.responses.get(error.status, '')}".strip()
            cause, hint, asked_s = f"the server answered {status}{error.complaint}", error.hint, error.pause_s
            may_pass = error.status in _PASSING_STATUSES or (error.status == 403 and asked_s > 0)
        except (HttpFailure, ValueError) as error:
            if isinstance(error, ValueError) or error.kind == "invalid":
                hint = "In a password, write / as %2F, ? as %3F and # as %23."
                raise JobError("this URL, or one that it leads to, is not valid", Place(label), hint) from None
            cause = {
                "untrusted": f"the server's certificate is not trusted: {error.reason}",
                "timeout": f"the server was silent: {error.reason}",
            }.get(error.kind, error.reason or "the connection ended before the whole file had come")
            may_pass, hint, asked_s = error.kind != "untrusted", None, 0
        if not (may_pass and pauses_s):
            raise OutsideError(f"cannot {action}: {cause}", Place(label), hint)
        if asked_s > max_pause_s:
            message = f"cannot {action}: {cause}, and asks for a wait of over {max_pause_s:g} seconds"
            raise OutsideError(message, Place(label), "Run the job again later.")
        sleep(max(pauses_s.pop(0), asked_s))


def _asked_pause_s(response: BaseHTTPResponse) -> float:
    """`Retry-After` holds seconds or a date. A date is set against the server's own clock, which may differ."""
    asked = response.headers.get("Retry-After", "").strip()
    if asked.isdecimal():
        return float(asked)
    return (_timestamp(asked) or 0) - (_timestamp(response.headers.get("Date", "")) or time.time())


def _timestamp(http_date: str) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(http_date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


@contextmanager
def following(
    client: HttpClient, url: str, prepare: Callable[[str], tuple[str, Mapping[str, str]]] = lambda url: (url, {})
) -> Iterator[tuple[str, BaseHTTPResponse]]:
    """GET a URL, and give the last URL and answer of its redirects. `prepare` gives each request's URL and headers."""
    for redirects in range(_MAX_REDIRECTS + 1):
        sent, headers = prepare(url)
        with client.request("GET", sent, headers=headers) as response:
            # Headers are decoded as Latin-1, so this escapes the very bytes that the server sent.
            target = quote(response.get_redirect_location() or "", string.punctuation, "latin-1")
            if not target or redirects == _MAX_REDIRECTS or not may_lead_to(url, urljoin(url, target)):
                yield url, response
                return
        url = _with_login_of(url, urljoin(url, target))


def _fetch(client: HttpClient, first_url: str, spool: Spool) -> _Page:
    spool.close()  # An earlier attempt may have left a part.
    with following(client, first_url) as (url, response):
        if response.status not in (200, 203):
            raise BadStatus(response)
        file, _, size = spool.add(iter(lambda: response.read(1 << 20), b""))
        headers = response.headers
        link = next_link(headers.get("Link", ""))
        return _Page(
            file._replace(size=size),
            headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip"),
            "html" in headers.get("Content-Type", "").partition(";")[0].lower(),
            None if link is None else _with_login_of(first_url, urljoin(url, link)),
        )


def may_lead_to(url: str, target: str) -> bool:
    """A redirect or a link must stay on the web, and must not weaken the transport."""
    return target.partition(":")[0].lower() in ("https", url.partition(":")[0].lower())


def next_link(header: str) -> str | None:
    for target, parameters in re.findall(_LINK, header):
        for name, value in re.findall(_LINK_PARAMETER, parameters):
            if name.lower() == "rel" and "next" in value.strip("\"'").lower().split():
                return str(target)
    return None


def _with_login_of(url: str, target: str) -> str:
    """Carry a login over to the target of a redirect or a link, but only on the server that it was meant for."""
    old, new = urlsplit(url), urlsplit(target)
    is_same_server = new[:2] == (old.scheme, old.netloc.rpartition("@")[2])
    return new._replace(netloc=old.netloc).geturl() if is_same_server else target
