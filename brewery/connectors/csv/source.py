"""The CSV source: settles each file's layout, and cuts the files into pieces."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, cached_property, partial
from itertools import chain, groupby

from pydantic import Field

from brewery import native
from brewery.connectors.csv.boundaries import spread_sample
from brewery.connectors.csv.file import SAMPLE_BYTES, CsvFile
from brewery.connectors.csv.options import CsvConnection
from brewery.connectors.csv.pieces import CsvRecords, RecordForm
from brewery.connectors.files.columns import SourceColumns
from brewery.connectors.files.readers import FileReader, Form
from brewery.connectors.files.records import RecordFormat
from brewery.connectors.partitions.source import FolderSource
from brewery.piece import BATCH_BYTES, Piece, Segment, packed, total_size
from brewery.schema import STR, Column, Sample, mix
from brewery.storage.inputs import Input

_PARTITION_FILE = re.compile(r"=[^/]*/part-[0-9]{5}[^/]*$")
"""Brewery and Spark name a partition's files so. They write no title or totals, though a few rows may look like it."""


class CsvSource(FolderSource):
    """Delimited text. Every cell is text until a step casts it."""

    file_format = "CSV"
    rereads_records = True
    connection: CsvConnection = Field(default_factory=CsvConnection.model_construct)

    def record_format(self, form: Form) -> RecordFormat:
        from brewery.connectors.csv.records import CsvFormat

        return CsvFormat(form)

    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader:
        columns = SourceColumns(
            unites=self.extract.union_columns, guesses_headers=self.connection.margins.guesses_header
        )
        return CsvReader(inputs, self.connection, columns)


class CsvReader(FileReader):
    keeps_records = True

    def __init__(self, inputs: Sequence[Input], connection: CsvConnection, columns: SourceColumns) -> None:
        options = connection.read_options()
        if all(_PARTITION_FILE.search(each.label) for each in inputs):
            options = options._replace(skip_rows=options.skip_rows or 0, skip_footer=options.skip_footer or 0)
        first = CsvFile(inputs[0], options, None, columns)
        self._files = [first, *(CsvFile(each, options, first, columns) for each in inputs[1:])]
        parts = [self._files] if connection.decimal_mark else _by_number_marks(self._files)
        samplers = [_Sampler(files, connection) for files in parts]
        for number, files in enumerate(parts if len(parts) > 1 else ()):
            for file in files:
                file.form = file.form._replace(part=number)

        def sample(name: str) -> Sample:
            if len(samplers) == 1:
                return samplers[0].of(name)
            return mix(sampler.of(name)._replace(origin=number) for number, sampler in enumerate(samplers))

        self.schema = {name: Column(STR, sample(name), True) for name in columns.names}
        self.size_bytes = total_size(each.size_bytes for each in inputs)
        self.rereadable = all(file.body for file in self._files)
        self.notes = _notes(self._files)

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        batch_bytes = min(chunk_bytes, BATCH_BYTES)

        def likeness(file: CsvFile) -> object:
            """Small files that are read alike share a batch. For a large file this is None."""
            return file.form if file.body and file.body.size < batch_bytes // 2 else None

        for are_small, files in groupby(self._files, likeness):
            if are_small:
                yield from map(_together, packed(files, lambda file: file.body.size if file.body else 0, batch_bytes))
            else:
                yield from chain.from_iterable(file.pieces(chunk_bytes) for file in files)
        self.notes = _notes(self._files)  # The end of a stream is known only now.

    def form_of(self, label: str) -> Form | None:
        if not (form := self._forms.get(label)):
            return None
        return {"dialect": form.dialect._asdict(), "columns": form.columns, "unused": form.unused, "part": form.part}

    @cached_property
    def _forms(self) -> Mapping[str, RecordForm]:
        return {file.input.label: file.form for file in self._files}

    def spread_sample(self, count: int) -> Piece | None:
        first = self._files[0]
        if not all(file.body and file.form == first.form for file in self._files):
            return None
        data = spread_sample([file.body for file in self._files if file.body], first.layout.dialect, count)
        return CsvRecords(parts=[data], form=first.form)


def _together(files: list[CsvFile]) -> Piece:
    return files[0].records(
        [file.body for file in files if file.body],
        [Segment(file.input.label, file.layout.first_line) for file in files],
        sum(file.input.size_bytes or 0 for file in files),
        sum(file.skipped_lines for file in files),
    )


def _by_number_marks(files: Sequence[CsvFile]) -> list[list[CsvFile]]:
    """Group the files by their delimiter and decimal mark. One that shows no mark goes with the first that does."""
    shown = [(file.layout.dialect.delimiter, file.shown_decimal) for file in files]
    usual = {delimiter: mark for delimiter, mark in reversed(shown) if mark}
    groups = defaultdict(list)
    for file, (delimiter, mark) in zip(files, shown, strict=True):
        groups[delimiter, mark or usual.get(delimiter)].append(file)
    return list(groups.values())


class _Sampler:
    """The first records of files that write numbers alike."""

    def __init__(self, files: Sequence[CsvFile], connection: CsvConnection) -> None:
        self._records: list[tuple[native.Cells, Mapping[str, int]]] = []
        room, sampled = SAMPLE_BYTES, set[str]()
        for file in files:
            if not sampled.issuperset(file.columns):  # A column that only a late file has needs a sample too.
                room = SAMPLE_BYTES
                sampled.update(file.columns)
            if room > 0:
                self._records.append((file.take_sample(room), file.columns))
                room -= file.sampled_bytes
        # Between commas the decimal mark is a point, and between semicolons each column must show it.
        delimiter = files[0].layout.dialect.delimiter
        self._decimal = connection.decimal_mark or ("." if delimiter == "," else None)
        self._thousands = connection.thousands
        self._neighbours = (
            None if self._decimal or delimiter == ";" else cache(partial(self._values, *files[0].columns))
        )

    def of(self, name: str) -> Sample:
        return Sample(cache(partial(self._values, name)), self._decimal, self._thousands, neighbours=self._neighbours)

    def _values(self, *names: str) -> list[str]:
        columns = (cells.strings(places[name]) for name in names for cells, places in self._records if name in places)
        return [value for values in columns for value in values if value]


def _notes(files: Sequence[CsvFile]) -> list[str]:
    labels: dict[str, list[str]] = {}
    for file in files:
        for note in file.layout.notes + file.tail.notes:
            labels.setdefault(note, []).append(file.input.label)
    return [
        f"{first}{f' and {len(others):,} more' if others else ''}: {note}" for note, (first, *others) in labels.items()
    ]
