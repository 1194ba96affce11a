"""Finds the records in JSON documents, and turns them into lines in bounded memory.

The records are the document's own objects, or those in its arrays, unless a path says where they lie in each of these.
An API wraps them in one object, as in `{"count": 2, "data": [{…}, {…}]}`. But `{"order": 7, "lines": [{…}, {…}]}` may
just as well be one record, so a path is assumed only where the keys show that the object is a wrapper.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from brewery import native
from brewery.connectors.json.pieces import Path, explain
from brewery.errors import DataError, Place, shorten
from brewery.native._codec import Flaw, Holds, JsonDocument

LINES_SUFFIXES = (".jsonl", ".ndjson")
ROOT = "."
"""The path that stands for a document's own objects."""
_MAX_VALUE_BYTES = 4 * native.MAX_RECORD_BYTES
_SHOWN_KEYS = 5
_RECORDS_KEYS = frozenset(("data", "features", "hits", "records", "results", "rows", "value"))
_WRAPPER_WORDS = frozenset(
    [
        "api",
        "at",
        "code",
        "context",
        "count",
        "current",
        "cursor",
        "error",
        "errors",
        "etag",
        "has",
        "href",
        "incomplete",
        "info",
        "items",
        "kind",
        "last",
        "limit",
        "link",
        "links",
        "message",
        "meta",
        "metadata",
        "more",
        "next",
        "object",
        "odata",
        "of",
        "offset",
        "ok",
        "page",
        "pages",
        "pagination",
        "paging",
        "per",
        "prev",
        "previous",
        "result",
        "results",
        "size",
        "skip",
        "start",
        "status",
        "success",
        "token",
        "total",
        "type",
        "url",
        "version",
        "warnings",
    ]
)
"""The words of which a wrapper's other keys are made, as `nextPageToken` and `has_more` are."""

Blocks = Iterable[bytes | memoryview]
"""A document in UTF-8, cut anywhere."""


class Member(NamedTuple):
    path: Path
    kind: int
    item_kinds: int

    @property
    def holds_records(self) -> bool:
        return bool(self.item_kinds & Holds.whole)

    @property
    def holds_arrays(self) -> bool:
        return self.item_kinds == Holds.array

    @property
    def is_empty_array(self) -> bool:
        return self.kind == Holds.array and not self.item_kinds


class Wrapping(NamedTuple):
    path: str
    note: str


def as_lines(blocks: Blocks, label: str, path: str = ROOT) -> Iterator[native.Bytes]:
    """A line for each record. Any flaw is an error, since it hides where the next record starts."""
    return _fed(JsonDocument("" if path == ROOT else path), blocks, label, path)


def outline(blocks: Blocks, label: str) -> list[Member] | None:
    """The members of a document that is one object, also those of the objects within it. None for any other."""
    document = JsonDocument(None)
    for _ in _fed(document, blocks, label, ROOT):
        if document.roots > 1:
            return None
    members = [Member(tuple(path), *kinds) for path, *kinds in document.members()]
    return members or None


def find_wrapping(members: Sequence[Member], label: str) -> Wrapping | None:
    """Where the records lie within an object, or None if it is one itself. It is an error if either may be meant."""
    if _is_error_report(members):
        hint = f"Fetch it again. If it is the data, set `extract.records` to {ROOT!r}, or to the key of its array."
        raise DataError("the document holds only a report of an error", Place(label), hint)
    lists = [member.path for member in members if member.holds_records]
    if ("schema", "fields") in lists and ("data",) in lists:  # A Table Schema describes the columns.
        lists.remove(("schema", "fields"))
    empty = [member.path for member in members if member.is_empty_array and _names_records(member.path)]
    tables = [member.path for member in members if member.holds_arrays and _names_rows(member.path)]
    if len(candidates := lists or empty) == 1 and not (tables and not _names_records(candidates[0])):
        (path,) = candidates
        others = [each.path for each in members if _is_beside(each.path, path)]
        if (lists and _names_records(path)) or all(map(_names_wrapper_part, others)):
            left_out = f"; what lies beside them is left out: {_listed(others)}" if others else ""
            return Wrapping(".".join(path), f"the records are those under {_listed([path])}{left_out}")
    if not (lists := tables + lists):
        return None
    message = f"the document may be one record, or hold the records under {_listed(lists)}"
    hint = f"Set `extract.records` to {'.'.join(max(lists, key=_names_rows))!r} for those, or to {ROOT!r} for one row."
    raise DataError(message, Place(label), hint)


def _fed(document: JsonDocument, blocks: Blocks, label: str, path: str) -> Iterator[native.Bytes]:
    held: list[bytes | memoryview] = []
    size = wanted = 0
    for block in chain(blocks, [None]):
        if block is not None:
            held.append(block)
            if (size := size + len(block)) < wanted:
                continue
        text = native.padded(held)
        lines, used = document.feed(text, block is None)
        if (fault := document.fault) and fault.flaw == Flaw.no_records:
            hint = "`extract.records` gives the keys that lead to the records, such as `data.items`."
            raise DataError(f"the object that ends here has no {path!r}", Place(label, fault.line + 1), hint)
        if fault:
            reason, own_hint = explain(fault, memoryview(text))
            raise DataError(reason, Place(label, fault.line + 1), own_hint)
        yield lines
        held, size = [memoryview(text)[used:]], size - used
        wanted = 2 * size  # A long value is scanned again from its start, so that must not happen for every block.
        if size > _MAX_VALUE_BYTES:
            hint = "If the records lie within it, set `extract.records` to their key."
            raise DataError(f"a record is longer than {native.MAX_RECORD_BYTES >> 20} MB", Place(label), hint)


def _is_error_report(members: Sequence[Member]) -> bool:
    """Some servers answer so with a status of success, as in `{"ok": false, "error": "rate limited"}`."""
    top = [each for each in members if len(each.path) == 1 and each.kind != Holds.nothing]
    errors = [each for each in top if each.path[0].lower() in ("error", "errors")]
    others = [each for each in top if each not in errors]
    has_error = any(each.kind in (Holds.text, Holds.whole) or each.item_kinds for each in errors)
    has_data = any(each.kind in (Holds.array, Holds.whole) or not _names_wrapper_part(each.path) for each in others)
    return has_error and not has_data


def _is_beside(other: Path, path: Path) -> bool:
    """Whether it is a sibling of the path, or of an object on the way there."""
    return len(other) <= len(path) and other[:-1] == path[: len(other) - 1] and other != path[: len(other)]


def _names_records(path: Path) -> bool:
    return path[-1].lower() in _RECORDS_KEYS


def _names_rows(path: Path) -> bool:
    return _names_records(path) or path[-1].lower() == "values"


def _names_wrapper_part(path: Path) -> bool:
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", path[-1])
    return bool(words) and _WRAPPER_WORDS.issuperset(map(str.lower, words))


def _listed(paths: Sequence[Path]) -> str:
    shown = ", ".join(shorten(".".join(path)) for path in paths[:_SHOWN_KEYS])
    return shown if len(paths) <= _SHOWN_KEYS else f"{shown} and {len(paths) - _SHOWN_KEYS:,} more"
