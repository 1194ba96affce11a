"""The CSV source: settles each file's layout, and cuts the files into pieces."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain, groupby

from pydantic import Field

from brewery import native
from brewery.connectors.csv.boundaries import spread_sample
from brewery.connectors.csv.file import SAMPLE_BYTES, CsvFile
from brewery.connectors.csv.layout import ReadOptions
from brewery.connectors.csv.options import CsvConnection
from brewery.connectors.csv.pieces import CsvRecords
from brewery.connectors.files.source import FileReader, FileSource
from brewery.piece import BATCH_BYTES, Piece, Segment, packed, total_size
from brewery.schema import STR, Column, Sample
from brewery.storage.inputs import Input


class CsvSource(FileSource):
    """Delimited text. Every cell is text until a step casts it."""

    connection: CsvConnection = Field(default_factory=CsvConnection.model_construct)

    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader:
        return CsvReader(inputs, self.connection.read_options())


class CsvReader(FileReader):
    keeps_records = True

    def __init__(self, inputs: Sequence[Input], options: ReadOptions) -> None:
        self._files: list[CsvFile] = []
        sample_bytes = SAMPLE_BYTES
        for each in inputs:
            self._files.append(CsvFile(each, options, sample_bytes, self._files[0] if self._files else None))
            sample_bytes -= self._files[-1].sampled_bytes

        sampled = [file for file in self._files if file.sample]
        marks = {file.layout.decimal for file in self._files}
        decimal = marks.pop() if len(marks) == 1 else None
        self.schema = {
            name: Column(STR, Sample(cache(partial(_values, sampled, name)), decimal, options.thousands), True)
            for name in self._files[0].columns
        }
        self.size_bytes = total_size(each.size_bytes for each in inputs)
        self.rereadable = all(file.body for file in self._files)
        self.notes = _notes(self._files)

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        batch_bytes = min(chunk_bytes, BATCH_BYTES)

        def likeness(file: CsvFile) -> object:
            """Small files that are read alike share a batch. For a large file this is None."""
            return (file.layout.dialect, file.columns) if file.body and file.body.size < batch_bytes // 2 else None

        for are_small, files in groupby(self._files, likeness):
            if are_small:
                yield from map(_together, packed(files, lambda file: file.body.size if file.body else 0, batch_bytes))
            else:
                yield from chain.from_iterable(file.pieces(chunk_bytes) for file in files)

    def spread_sample(self, count: int) -> Piece | None:
        first = self._files[0]
        if not all(file.body and file.reads_like(first) for file in self._files):
            return None
        data = spread_sample([file.body for file in self._files if file.body], first.layout.dialect, count)
        return CsvRecords(parts=[data], dialect=first.layout.dialect, columns=first.columns)


def _together(files: list[CsvFile]) -> Piece:
    return CsvRecords(
        parts=[file.body for file in files if file.body],
        segments=[Segment(file.input.label, file.layout.first_line) for file in files],
        size_bytes=sum(file.input.size_bytes or 0 for file in files),
        dialect=files[0].layout.dialect,
        columns=files[0].columns,
    )


def _values(files: Sequence[CsvFile], name: str) -> list[str]:
    samples: list[tuple[native.Cells, int]] = [(file.sample, file.columns[name]) for file in files if file.sample]
    return [value for cells, column in samples for value in cells.strings(column) if value]


def _notes(files: Sequence[CsvFile]) -> list[str]:
    labels: dict[str, list[str]] = {}
    for file in files:
        for note in file.layout.notes:
            labels.setdefault(note, []).append(file.input.label)
    return [
        f"{first}{f' and {len(others):,} more' if others else ''}: {note}" for note, (first, *others) in labels.items()
    ]
