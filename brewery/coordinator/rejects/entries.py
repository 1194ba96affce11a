"""The text of a rejects file. People edit it, so reading allows for what editors do."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

from brewery import native
from brewery.errors import DataError, Place
from brewery.storage.existing import Existing
from brewery.storage.failures import trying_to

HEADER = "file,line,column,reason,record\n"
_NEEDS_QUOTES = re.compile(r'[,"\r\n]').search


class Reject(NamedTuple):
    file: str
    line: str
    column: str
    reason: str
    record: str

    def text(self) -> str:
        return ",".join(map(_cell, self)) + "\n"


def _cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES(text) else text


def read_rejects(file: Existing, *, is_strict: bool = True) -> list[Reject]:
    """Unless `is_strict`, rows that an edit has damaged are passed over."""
    if not (file.file and file.file.size):
        return []
    with trying_to("read", file.label), file.open() as content:
        text = content.read().removeprefix(codecs.BOM_UTF8)
    width = len(Reject._fields)
    cells = native.Cells(native.padded([text]), native.Dialect(width).native(), 0, len(text), len(text), True)
    rows = list(map(Reject._make, zip(*map(cells.strings, range(width)), strict=True)))
    if is_strict and (cells.bad_records or (rows and rows[0] != Reject._fields)):
        line = cells.bad_records[0].line + 1 if cells.bad_records else 1
        hint = f"Save it as CSV in UTF-8, with the columns {HEADER.strip()}. A record with commas needs its quotes."
        raise DataError("this is not a row of a rejects file", Place(file.label, line), hint)
    return rows[1:]
