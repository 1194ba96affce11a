"""JSON records apart from their file. They get the columns and types that the whole source had."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from brewery.connectors.files.readers import FileReader
from brewery.connectors.files.records import RecordFormat
from brewery.connectors.json.reader import JsonLinesReader
from brewery.storage.spool import Spool


class JsonFormat(RecordFormat):
    def lines_in(self, record: bytes) -> int | None:
        return 1 if record.strip() and record.count(b"\n") == 1 else None

    def reader(self, records: Sequence[bytes], label: str, cleanup: ExitStack) -> FileReader:
        text = cleanup.enter_context(Spool()).add([b"".join(records)])
        reader = JsonLinesReader([(label, text)], keeps_records=True)
        reader.expect({tuple(path): kinds for path, kinds in self.form["keys"]})
        return reader
