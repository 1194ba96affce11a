"""The JSON source."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from pydantic import Field

from brewery import native
from brewery.connectors.files.source import Encoding, FileConnection, FileReader, FileSource, text_of
from brewery.connectors.json.documents import LINES_SUFFIXES, as_lines, require_small
from brewery.connectors.json.reader import JsonLinesReader
from brewery.errors import JobError, Place
from brewery.piece import Extent, read
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool


class JsonConnection(FileConnection):
    lines: bool | None = Field(
        None, description="Whether each line is an object. By default, only in `.jsonl` and `.ndjson` files."
    )
    encoding: Encoding = "utf-8"


class JsonSource(FileSource):
    """JSON Lines, or a document that is an array of objects. Values keep their types."""

    connection: JsonConnection = Field(default_factory=JsonConnection.model_construct)

    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader:
        lines = self.connection.lines
        if lines is None:
            lines = inputs[0].suffix in LINES_SUFFIXES
            if odd := next((each for each in inputs if (each.suffix in LINES_SUFFIXES) != lines), None):
                message = f"by their names, only one of this file and {inputs[0].label} is JSON Lines"
                raise JobError(message, Place(odd.label), "Set `connection.lines`, or read them as two sources.")
        spool = cleanup.enter_context(Spool())
        texts = [(each.label, text_of(each, self.connection.encoding, spool)) for each in inputs]
        if lines:
            return JsonLinesReader(texts)
        return JsonLinesReader([(label, spool.add([_converted(label, text)])) for label, text in texts], "record")


def _converted(label: str, text: Extent) -> native.Bytes:
    require_small(text.size, label)
    return as_lines(read([text]), label)
