"""The JSON source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

from pydantic import Field

from brewery.connectors.files.readers import FileReader, Form
from brewery.connectors.files.records import RecordFormat
from brewery.connectors.files.source import Encoding, FileConnection, text_of
from brewery.connectors.json.documents import LINES_SUFFIXES, ROOT, as_lines, settle_paths
from brewery.connectors.json.reader import JsonLinesReader
from brewery.connectors.partitions.source import FolderExtract, FolderSource
from brewery.errors import JobError, Place
from brewery.piece import BATCH_BYTES, Extent, cut, read
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool

_HEAD_BYTES = 64 << 10


class JsonConnection(FileConnection):
    lines: bool | None = Field(
        None, description="Whether each line is an object. By default, only in `.jsonl` and `.ndjson` files."
    )
    encoding: Encoding = "utf-8"


class JsonExtract(FolderExtract):
    records: str | None = Field(
        None, min_length=1, description="The keys that lead to the records, such as `data.items`; `.` for none."
    )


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
        if lines and self.extract.records in (None, ROOT):
            return JsonLinesReader(texts, keeps_records=True)
        paths, notes = [self.extract.records or ROOT] * len(texts), list[str]()
        if not self.extract.records:
            paths, notes = settle_paths([(label, partial(_blocks, text)) for label, text in texts])
        found = zip(texts, paths, strict=True)
        records = [(label, spool.add(as_lines(_blocks(text), label, path))) for (label, text), path in found]
        reader = JsonLinesReader(records, "record", keeps_records=True)
        reader.notes = notes
        return reader


def _blocks(text: Extent) -> Iterator[memoryview]:
    """The first is small, since it may be all that is needed."""
    bounds = [0, *range(_HEAD_BYTES, text.size, BATCH_BYTES), text.size]
    return (memoryview(read([cut(text, start, stop)])) for start, stop in pairwise(bounds))
