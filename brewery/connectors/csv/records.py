"""CSV records apart from their file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from brewery import native
from brewery.connectors.csv.file import SAMPLE_BYTES
from brewery.connectors.csv.pieces import CsvRecords, RecordForm
from brewery.connectors.files.readers import FileReader, Form
from brewery.connectors.files.records import RecordFormat
from brewery.piece import Piece, Segment, packed
from brewery.schema import STR, Column, Sample


class CsvFormat(RecordFormat):
    def __init__(self, form: Form) -> None:
        super().__init__(form)
        dialect = native.Dialect(**form["dialect"])
        self._dialect = dialect._replace(null_values=tuple(dialect.null_values), headers=tuple(dialect.headers))
        self._settings = self._dialect.native()

    def lines_in(self, record: bytes) -> int | None:
        cells = native.Cells(native.padded([record]), self._settings, 0, len(record), len(record), True)
        is_open = any(bad.damage == native.Damage.unclosed_quote for bad in cells.bad_records)
        is_one = cells.height + len(cells.bad_records) == 1 and not is_open
        return cells.line_breaks if is_one else None

    def reader(self, records: Sequence[bytes], label: str, cleanup: ExitStack) -> FileReader:
        return _RecordReader(records, label, RecordForm(self._dialect, self.form["columns"], self.form["unused"]))


class _RecordReader(FileReader):
    keeps_records = True

    def __init__(self, records: Sequence[bytes], label: str, form: RecordForm) -> None:
        self._records, self._label, self._form = records, label, form
        self.schema = {name: Column(STR, Sample(partial(self._values, name)), True) for name in form.columns}

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        for index, records in enumerate(packed(self._records, len, chunk_bytes)):
            segment = Segment(self._label, None if index else 1)
            yield CsvRecords(parts=[b"".join(records)], segments=[segment], form=self._form)

    def _values(self, name: str) -> list[str]:
        first: list[bytes] = next(packed(self._records, len, SAMPLE_BYTES))
        text = b"".join(first)
        cells = native.Cells(native.padded([text]), self._form.dialect.native(), 0, len(text), len(text), True)
        return list(filter(None, cells.strings(self._form.columns[name])))
