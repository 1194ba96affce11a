"""Reads records that are arrays, as in `[["beer", "kegs"], ["Owl", 2]]`, by giving each item a key."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from brewery import native
from brewery.connectors.json.orients import Orient
from brewery.connectors.margins.names import is_above_values, is_data
from brewery.connectors.margins.rows import TextRow, Unclear, column_kinds, is_value
from brewery.errors import DataError, Place

_EVIDENCE_ROWS = 12
_BATCH_ROWS = 4096
_TOKEN = rb'"[^"\\]*(?:\\.[^"\\]*)*"|[][{},]'


def with_keys(blocks: Iterable[native.Bytes], label: str, orient: Orient | None, notes: list[str]) -> Iterator[bytes]:
    """Turn lines of arrays into lines of objects."""
    lines = (line for block in blocks for line in bytes(block).splitlines())
    rows = (_items(line, Place(label, number, unit="record")) for number, line in enumerate(lines, 1))
    if not (head := list(islice(rows, _EVIDENCE_ROWS))):
        return
    if not orient:
        if head[0] and all(item[:1] == b"{" for item in head[0]):
            hint = "Save the records in one array. If each array is a row, set `extract.orient` to values."
            raise DataError("the document holds arrays of objects, and not one array of records", Place(label), hint)
        orient = "header" if _has_header(head, label) else "values"
        notes.append(f"{label}: read as a table in the orient {orient!r}")
    keys = [b'"column_%d"' % (number + 1) for number in range(len(head[0]))]
    if orient == "header":
        keys = [item if item[:1] == b'"' else json.dumps(_text(item)).encode() for item in head.pop(0)]
    numbered = enumerate(chain(head, rows), 1)
    while batch := list(islice(numbered, _BATCH_ROWS)):
        for number, row in batch:
            if len(row) != len(keys):
                message = f"the array has {len(row):,} items, but the first has {len(keys):,}"
                raise DataError(message, Place(label, number, unit="record"))
        yield b"".join(b"{%b}\n" % b",".join(map(b":".join, zip(keys, row, strict=True))) for _, row in batch)


def _items(line: bytes, place: Place) -> list[bytes]:
    """Cut an array, which the codec has found valid, into its items as they were written."""
    if line[:1] != b"[":
        raise DataError("the records are read as arrays, but this one is none", place)
    items, start, depth = [], 1, 0
    for token in re.finditer(_TOKEN, line):
        depth += (token[0] in b"[{") - (token[0] in b"]}")
        if not depth or (depth == 1 and token[0] == b","):
            items.append(line[start : token.start()].strip())
            start = token.end()
    return list(filter(None, items))


def _has_header(head: Sequence[Sequence[bytes]], label: str) -> bool:
    first, *below = (TextRow(0, list(map(_text, row))) for row in head)
    kinds = column_kinds(below, len(first.cells))
    names_values = is_above_values(first, below, kinds)
    if all(item[:1] == b'"' for item in head[0]):
        if names_values:
            return True
        with suppress(Unclear):
            if is_data(first, below):
                return False
    elif not names_values or not any(
        is_value(kind) and item[:1] == b'"' for kind, item in zip(kinds, head[0], strict=True)
    ):
        return False
    hint = "Set `extract.orient` to header if it names the columns, or to values if it is data."
    raise DataError("the first array may be a header or a row", Place(label), hint)


def _text(item: bytes) -> str:
    return item.decode(errors="replace").strip('"')
