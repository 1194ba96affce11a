"""Splits an API's answer into its records and its envelope."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from brewery.connectors.json.documents import ROOT, Member, Wrapping, as_lines, find_wrapping, outline
from brewery.connectors.web_api.client import ApiClient, Response
from brewery.connectors.web_api.envelope import Envelope
from brewery.errors import DataError, OutsideError, Place
from brewery.storage.download import next_link

_NOT_RECORDS = ("errors", "link", "links", "_links", "warnings")
_LINES_TYPE = r"(?i)nd-?json|jsonl"


class Page(NamedTuple):
    label: str
    url: str
    lines: bytes
    """Its records, one on each line."""
    rows: int
    digest: bytes
    envelope: Envelope
    link: str | None
    """The URL in a `Link` header with `rel="next"`."""


class PageSplitter:
    """Without `records`, the first answer shows where they lie, and all others must have them there too."""

    def __init__(self, client: ApiClient, records: str | None, *, parses_lists: bool, is_paged: bool) -> None:
        self.notes: list[str] = []
        self._client = client
        self.records = records
        self._is_paged = is_paged
        self._gave_list = False
        self._parses_lists = parses_lists
        """An answer that is a list has no envelope, so it is parsed here only for a cursor in its last record."""

    def split(self, answer: Response, label: str) -> Page:
        body = (answer.body or b"").removeprefix(b"\xef\xbb\xbf").strip()
        is_lines = bool(re.search(_LINES_TYPE, answer.headers.get("Content-Type", "")))
        lines, document = b"", None
        if not (answer.body is None or body == b"{}" or (is_lines and not body)):
            if not body.startswith((b"{", b"[")):
                hint = "It may be a sign-in or error page. Check the address and `auth`."
                raise DataError("the answer is not a JSON object or list", Place(label), hint)
            if not is_lines and (body.startswith(b"{") or self._parses_lists):
                document = _parsed(body)
            if isinstance(document, dict) and self.records != ROOT:
                self._require_success(document, label)
            if not self.records:
                self.records, note = self._find(answer, body, label) if isinstance(document, dict) else (ROOT, "")
                self.notes += [f"{label}: {note}"] if note else []
            elif self.records == ROOT and isinstance(document, dict) and self._gave_list:
                raise OutsideError(
                    f"the answer is not a list, as before{self._client.complaint(document)}", Place(label)
                )
            self._gave_list = body.startswith(b"[")
            lines = b"".join(as_lines([body], label, self.records))
        is_record = self.records == ROOT and isinstance(document, dict)
        envelope = Envelope(document, "" if is_record else self.records or ROOT, answer.headers)
        link = next_link(answer.headers.get("Link", ""))
        return Page(label, answer.url, lines, lines.count(b"\n"), hashlib.sha256(lines).digest(), envelope, link)

    def _find(self, answer: Response, body: bytes, label: str) -> Wrapping:
        """An only list holds the records if the answer is one of several pages."""
        members = [each for each in outline([body], label) or () if each.path[-1] not in _NOT_RECORDS]
        lists = [".".join(each.path) for each in members if each.holds_records]
        is_page = self._is_paged or next_link(answer.headers.get("Link", ""))
        try:
            return _find_records(members, label)
        except DataError:
            if len(lists) == 1 and is_page:
                return Wrapping(
                    lists[0], f"the records are those under {lists[0]!r}; what lies beside them is left out"
                )
            raise

    def _require_success(self, document: dict[str, Any], label: str) -> None:
        """Some APIs report a failure with the status 200, and perhaps with some of the records."""
        errors = [document.get(key) for key in ("error", "errors") if key != self.records]
        has_failed = any(document.get(key) is False for key in ("ok", "success")) or document.get("status") == "error"
        if has_failed or any(errors):
            raise OutsideError(f"the API reports a failure{self._client.complaint(document)}", Place(label))


def _parsed(body: bytes) -> Any:
    """Parse a body, keeping each fraction's digits. Return None for JSON Lines and for invalid JSON."""
    try:
        return json.loads(body, parse_float=str)
    except (ValueError, RecursionError):
        return None


def _find_records(members: Sequence[Member], label: str) -> Wrapping:
    """Unlike a file, an answer is not taken for one record unasked: it is more often an envelope without any."""
    if wrapping := find_wrapping(members, label):
        return wrapping
    if len(empty := [each.path for each in members if each.is_empty_array]) == 1:
        return Wrapping(".".join(empty[0]), f"the records are those under {'.'.join(empty[0])!r}")
    hint = f"Set `extract.records` to the keys that lead to them, or to {ROOT!r} if the answer is one record."
    raise DataError("the answer does not show where its records are", Place(label), hint)
