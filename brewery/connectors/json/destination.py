"""The JSON destination: lines, or one array."""

from __future__ import annotations

import codecs
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from brewery.connectors.base import Folders, Writer
from brewery.connectors.files.extensions import require_fitting_name
from brewery.connectors.files.outputs import output_for, probe_output
from brewery.connectors.files.source import FileConnection
from brewery.connectors.files.writer import FileLoad, FileWriter, Rewriter, require_distinct_names
from brewery.connectors.json.documents import LINES_SUFFIXES, as_lines
from brewery.connectors.json.encoder import JsonEncoder, json_columns
from brewery.connectors.partitions.destination import FolderDestination
from brewery.errors import DataError, JobError, Place
from brewery.piece import BATCH_BYTES
from brewery.schema import Schema
from brewery.storage.compression import content_suffix
from brewery.storage.existing import Existing

if TYPE_CHECKING:
    from brewery.connectors.partitions.writer import PartFormat

_EDGE_BYTES = 4096


class JsonWriteOptions(FileConnection):
    lines: bool | None = Field(
        None, description="Whether to write an object on each line. By default for `.jsonl`, `.ndjson` and `-`."
    )


class JsonDestination(FolderDestination):
    """An object for each row."""

    file_format = "JSON"
    connection: JsonWriteOptions = Field(default_factory=JsonWriteOptions)

    @model_validator(mode="after")
    def _name_fits_format(self) -> Self:
        """A job that sets `lines` has chosen JSON on purpose, so a name for other text will do."""
        if self.connection.lines is None or content_suffix(self.load.table) not in (".csv", ".tsv"):
            require_fitting_name(self.load.table, self.file_format, "`load.table` or `type`")
        return self

    def _open_file(self, schema: Schema, folders: Folders) -> Writer:
        require_distinct_names(schema, self.load.table)
        kind = _LinesWriter if self._in_lines() else _ArrayWriter
        with ExitStack() as cleanup:
            writer = kind(self.load, folders, self.connection)
            cleanup.callback(writer.close)
            writer.start(schema)
            cleanup.pop_all()
            return writer

    def _probe_file(self, schema: Schema | None, folders: Folders) -> None:
        require_distinct_names(schema or {}, self.load.table)
        existing = probe_output(self.load, folders, self.connection)
        if existing.kept_bytes:
            (_lacking_line_break if self._in_lines() else _require_array)(existing)

    def _part_format(self, schema: Schema, label: str, example: Existing | None) -> PartFormat:
        from brewery.connectors.json.splitter import JsonSplitter
        from brewery.connectors.partitions.writer import TextFormat

        if self.connection.lines is False:
            raise JobError("partitions are written as JSON Lines", Place(label), "Leave out `connection.lines`.")
        require_distinct_names(schema, label)
        if example:
            _lacking_line_break(example)
        codec_suffix, compress = self._compression()
        suffix = content_suffix(example.path) if example else ".jsonl"
        return TextFormat(suffix + codec_suffix, JsonSplitter(as_json=json_columns(schema), compress=compress))

    def _in_lines(self) -> bool:
        by_name = self.load.table == "-" or content_suffix(self.load.table) in LINES_SUFFIXES
        return by_name if self.connection.lines is None else self.connection.lines


class _LinesWriter(FileWriter):
    def __init__(self, load: FileLoad, folders: Folders, connection: FileConnection) -> None:
        super().__init__(output_for(load, folders, connection))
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
        self._is_empty = True
        if self._old:
            _require_array(self._output.existing)

    def _begin(self) -> None:
        """The old document is copied without its closing bracket, and the spaces around that."""
        held = b""
        for block in _blocks(self._output.existing) if self._old else ():
            text = held + block if held else block.removeprefix(codecs.BOM_UTF8).lstrip()
            body = text.rstrip()[:-1].rstrip()
            held = text[len(body) :]
            if body:
                self._write_compressed(body)
                self._is_empty = body.endswith(b"[")
        if not held:
            self._write_compressed(b"[")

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


def _require_array(existing: Existing) -> None:
    deque(as_lines(_blocks(existing), existing.label), maxlen=0)
    ends = (block.removeprefix(codecs.BOM_UTF8).strip() for block in _blocks(existing))
    marks = b"".join(end[:1] + end[-1:] for end in ends)
    if marks and marks[:1] + marks[-1:] != b"[]":
        hint = "If each of its lines is an object, set `connection.lines` to true."
        raise DataError("cannot append: the file is not a JSON array", Place(existing.label), hint)


def _blocks(existing: Existing) -> Iterator[bytes]:
    with existing.open() as content:
        while block := content.read(BATCH_BYTES):
            yield block
