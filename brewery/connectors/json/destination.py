"""The JSON destination: lines, or one array."""

from __future__ import annotations

import codecs
from contextlib import ExitStack

from pydantic import Field

from brewery import native
from brewery.connectors.base import Folders, Writer
from brewery.connectors.files.outputs import output_for, probe_output
from brewery.connectors.files.source import FileConnection
from brewery.connectors.files.writer import FileDestination, FileLoad, FileWriter, Rewriter, require_distinct_names
from brewery.connectors.json.documents import LINES_SUFFIXES, MAX_DOCUMENT_BYTES, as_lines, require_small
from brewery.connectors.json.encoder import JsonEncoder, json_columns
from brewery.errors import DataError, Place
from brewery.schema import Schema
from brewery.storage.compression import content_suffix
from brewery.storage.existing import Existing

_EDGE_BYTES = 4096


class JsonWriteOptions(FileConnection):
    lines: bool | None = Field(
        None, description="Whether to write an object on each line. By default for `.jsonl`, `.ndjson` and `-`."
    )


class JsonDestination(FileDestination):
    """An object for each row."""

    file_format = "JSON"
    connection: JsonWriteOptions = Field(default_factory=JsonWriteOptions)

    def open(self, schema: Schema, folders: Folders) -> Writer:
        require_distinct_names(schema, self.load.table)
        kind = _LinesWriter if self._in_lines() else _ArrayWriter
        with ExitStack() as cleanup:
            writer = kind(self.load, folders, self.connection.base_path)
            cleanup.callback(writer.close)
            writer.start(schema)
            cleanup.pop_all()
            return writer

    def probe(self, schema: Schema | None, folders: Folders) -> None:
        require_distinct_names(schema or {}, self.load.table)
        existing = probe_output(self.load, folders, self.connection.base_path)
        if existing.kept_bytes:
            (_lacking_line_break if self._in_lines() else _open_array)(existing)

    def _in_lines(self) -> bool:
        by_name = self.load.table == "-" or content_suffix(self.load.table) in LINES_SUFFIXES
        return by_name if self.connection.lines is None else self.connection.lines


class _LinesWriter(FileWriter):
    def __init__(self, load: FileLoad, folders: Folders, base_path: str | None) -> None:
        super().__init__(output_for(load, folders, base_path))
        self.file = self._output

    def start(self, schema: Schema) -> None:
        self.encoder = JsonEncoder(json_columns(schema), self._output.compress)
        self._lead = _lacking_line_break(self._output.existing)

    def _begin(self) -> None:
        if self._lead:
            self._write_compressed(self._lead)


class _ArrayWriter(Rewriter):
    """Writes one array. It compresses here, not in brewers, because it must take the comma off the first row."""

    def start(self, schema: Schema) -> None:
        self.encoder = JsonEncoder(json_columns(schema), in_array=True)
        self._lead = _open_array(self._output.existing) if self._old else b"["
        self._is_empty = self._lead.endswith(b"[")

    def _begin(self) -> None:
        self._write_compressed(self._lead)
        self._lead = b""

    def _write(self, data: memoryview) -> None:
        self._write_compressed(data[self._is_empty :])
        self._is_empty = False

    def _end(self) -> None:
        self._write_compressed(b"]\n" if self._is_empty else b"\n]\n")


def _lacking_line_break(existing: Existing) -> bytes:
    """The line break to write before appending, if the old file does not end in one."""
    head, tail = existing.head(_EDGE_BYTES), existing.tail(_EDGE_BYTES)
    first_line, is_whole, _ = head.removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")
    ends = [tail, first_line] if is_whole else [tail]
    if first_line[:1] not in b"{" or any(end.rstrip()[-1:] not in b"}" for end in ends):
        hint = "Name another file, or set load.mode to replace."
        raise DataError("cannot append: the file is not JSON Lines, or is cut short", Place(existing.label), hint)
    return b"" if tail[-1:] in b"\n" else b"\n"


def _open_array(existing: Existing) -> bytes:
    """The old document, without its closing bracket."""
    with existing.open() as content:
        old = content.read(MAX_DOCUMENT_BYTES + 1)
    require_small(len(old), existing.label)
    as_lines(native.padded([old]), existing.label)
    old = old.removeprefix(codecs.BOM_UTF8).strip() or b"[]"
    if not (old.startswith(b"[") and old.endswith(b"]")):
        hint = "If each of its lines is an object, set `connection.lines` to true."
        raise DataError("cannot append: the file is not a JSON array", Place(existing.label), hint)
    return old[:-1].rstrip()
