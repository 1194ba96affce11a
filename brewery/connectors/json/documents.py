"""JSON documents, which unlike JSON Lines are held in memory whole."""

from __future__ import annotations

from brewery import native
from brewery.connectors.json.pieces import explain
from brewery.errors import DataError, Place
from brewery.native._codec import json_to_lines

LINES_SUFFIXES = (".jsonl", ".ndjson")
MAX_DOCUMENT_BYTES = 1 << 30


def require_small(size: int, label: str) -> None:
    if size > MAX_DOCUMENT_BYTES:
        message = f"a JSON document may be {MAX_DOCUMENT_BYTES >> 30} GB at most"
        hint = "JSON Lines has no limit. If each line here is an object, set `connection.lines` to true."
        raise DataError(message, Place(label), hint)


def as_lines(document: native.Bytes, label: str) -> native.Bytes:
    """A line for each record. Any flaw is an error, since it hides where the next record starts."""
    lines, bad = json_to_lines(document)
    if bad:
        reason, hint = explain(bad, memoryview(document))
        raise DataError(reason, Place(label, bad.line + 1), hint)
    return lines
