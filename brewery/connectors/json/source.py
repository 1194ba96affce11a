"""The JSON source."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, pairwise
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from brewery import native
from brewery.connectors.files.readers import FileReader, Form
from brewery.connectors.files.records import RecordFormat
from brewery.connectors.files.source import Encoding, FileConnection, text_of
from brewery.connectors.json.documents import LINES_SUFFIXES, ROOT, as_lines, find_wrapping, outline
from brewery.connectors.json.orients import Orient, find_orient, table_lines
from brewery.connectors.json.reader import JsonLinesReader
from brewery.connectors.partitions.source import FolderExtract, FolderSource
from brewery.errors import JobError, Place
from brewery.piece import BATCH_BYTES, Extent, cut, read
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool

_HEAD_BYTES = 64 << 10
_ARRAY_ORIENTS = ("values", "header")


class JsonConnection(FileConnection):
    lines: bool | None = Field(
        None, description="Whether each line is an object. By default, only in `.jsonl` and `.ndjson` files."
    )
    encoding: Encoding = "utf-8"


class JsonExtract(FolderExtract):
    records: str | None = Field(
        None, min_length=1, description="The keys that lead to the records, such as `data.items`; `.` for none."
    )
    orient: Orient | None = Field(None, description="How a table is laid out within one object, or in arrays.")

    @model_validator(mode="after")
    def _has_one_layout(self) -> Self:
        if self.records and self.orient not in (None, *_ARRAY_ORIENTS):
            raise ValueError("give `records` or `orient`, not both")
        return self


class JsonSource(FolderSource):
    """JSON Lines, or a document that holds objects. Values keep their types."""

    file_format = "JSON"
    rereads_records = True
    connection: JsonConnection = Field(default_factory=JsonConnection.model_construct)
    extract: JsonExtract

    def record_format(self, form: Form) -> RecordFormat:
        from brewery.connectors.json.records import JsonFormat

        return JsonFormat(form)

    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader:
        lines = self.connection.lines
        if lines is None:
            lines = inputs[0].suffix in LINES_SUFFIXES
            if odd := next((each for each in inputs if (each.suffix in LINES_SUFFIXES) != lines), None):
                message = f"by their names, only one of this file and {inputs[0].label} is JSON Lines"
                raise JobError(message, Place(odd.label), "Set `connection.lines`, or read them as two sources.")
        spool = cleanup.enter_context(Spool())
        texts = [(each.label, text_of(each, self.connection.encoding, spool)) for each in inputs]
        is_lined = lines and self.extract.records in (None, ROOT)
        has_arrays = is_lined and self.extract.orient in (None, *_ARRAY_ORIENTS) and _starts_with_row(texts[0][1])
        if is_lined and not (has_arrays or self.extract.orient):
            return JsonLinesReader(texts, keeps_records=True)
        layouts = [_Layout(self.extract.records or ROOT, self.extract.orient, has_arrays)] * len(texts)
        notes: list[str] = []
        if not (has_arrays or self.extract.records or self.extract.orient):
            layouts, notes = _settle_layouts(texts)
        records = [
            (label, spool.add(_lines(text, label, layout, notes)))
            for (label, text), layout in zip(texts, layouts, strict=True)
        ]
        reader = JsonLinesReader(records, "record", keeps_records=True)
        reader.notes = notes
        return reader


class _Layout(NamedTuple):
    path: str
    orient: Orient | None
    has_array_lines: bool = False


def _starts_with_row(text: Extent) -> bool:
    """Whether the first line is an array of values, and not a document of records."""
    return bool(re.match(rb"(?:\xef\xbb\xbf)?\s*\[ *[^\s[\]{][^\n]*\][ \r]*(?:\n|\Z)", next(_blocks(text))))


def _as_documents(text: Extent) -> Iterator[memoryview]:
    """Put each line in an array of its own. The codec takes the items of such arrays for records."""
    for at, block in enumerate(map(bytes, _blocks(text))):
        yield memoryview((block if at else b"[" + block.removeprefix(BOM_UTF8)).replace(b"\n", b"]\n["))
    yield memoryview(b"]")


def _lines(text: Extent, label: str, layout: _Layout, notes: list[str]) -> Iterable[bytes | native.Bytes]:
    """A line with an object for each record."""
    if layout.orient and layout.orient not in _ARRAY_ORIENTS:
        return table_lines(_blocks(text), label, layout.orient)
    blocks = filter(len, as_lines(_as_documents(text) if layout.has_array_lines else _blocks(text), label, layout.path))
    if (first := next(blocks, None)) is None:
        return []
    if layout.orient or bytes(memoryview(first)[:1]) == b"[":
        from brewery.connectors.json.arrays import with_keys

        return with_keys(chain([first], blocks), label, layout.orient, notes)
    return chain([first], blocks)


def _settle_layouts(texts: Sequence[tuple[str, Extent]]) -> tuple[list[_Layout], list[str]]:
    """Where the records of each document are; and a note. If one object is a wrapper or a table, all must be."""
    are_objects, layout, notes = [], _Layout(ROOT, None), list[str]()
    for label, text in texts:
        holds_arrays = re.match(rb"(?:\xef\xbb\xbf)?\s*\[\s*\[", next(_blocks(text)))
        members = None if holds_arrays else outline(_blocks(text), label)
        are_objects.append(members is not None)
        if not members or notes:
            continue
        if orient := find_orient(members, _blocks(text), label):
            layout, notes = _Layout(ROOT, orient), [f"{label}: read as a table in the orient {orient!r}"]
        elif wrapping := find_wrapping(members, label):
            layout, notes = _Layout(wrapping.path, None), [f"{label}: {wrapping.note}"]
    return [layout if is_object else _Layout(ROOT, None) for is_object in are_objects], notes


def _blocks(text: Extent) -> Iterator[memoryview]:
    """The first is small, since it may be all that is needed."""
    bounds = [0, *range(_HEAD_BYTES, text.size, BATCH_BYTES), text.size]
    return (memoryview(read([cut(text, start, stop)])) for start, stop in pairwise(bounds))
