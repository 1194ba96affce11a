"""The fixed-width source: what users declare, and where each file's rows lie."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pydantic import Field, field_validator

from brewery.connectors.files.lines import Texts
from brewery.connectors.files.readers import FileReader
from brewery.connectors.files.source import Encoding, FileSource, TableConnection, text_of
from brewery.connectors.fixed.pieces import FixedRows
from brewery.connectors.fixed.table import FixedTable, find_table
from brewery.declarations.model import Names
from brewery.piece import Piece
from brewery.schema import STR, Column, Sample, is_reserved
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool

_SPAN = "a width such as 8, or the first and last character such as 11-18"


class FixedConnection(TableConnection):
    columns: dict[str, int | str | list[int]] = Field(min_length=1, description=f"For each column, {_SPAN}.")
    encoding: Encoding = "utf-8"
    comment: str | None = Field(None, min_length=1, description="A line that starts with this is skipped.")
    pad_short_rows: bool = Field(False, description="Whether a line may end before the last column starts.")
    null_values: Names = Field([], description="Values that count as missing besides blank ones, such as `NA`.")

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, columns: dict[str, Any]) -> dict[str, Any]:
        _spans(columns)
        return columns

    def blank_piece(self) -> FixedRows:
        return FixedRows(
            spans=_spans(self.columns),
            is_whole=all(str(place).isdecimal() for place in self.columns.values()),
            pad_short_rows=self.pad_short_rows,
            comment=self.comment,
            null_values=tuple(self.null_values),
        )


def _spans(columns: dict[str, Any]) -> dict[str, range]:
    """A width carries on from the column before."""
    spans, end = {}, 0
    for name, place in columns.items():
        match = re.fullmatch(
            r"(\d{1,7})(?: ?- ?(\d{1,7}))?", "-".join(map(str, place)) if isinstance(place, list) else str(place)
        )
        span = (
            range(0)
            if not match
            else range(int(match[1]) - 1, int(match[2]))
            if match[2]
            else range(end, end + int(match[1]))
        )
        if not span or span.start < 0 or is_reserved(name):
            raise ValueError(f"{name!r} needs {_SPAN}, counted from 1")
        spans[name], end = span, span.stop
    return spans


class FixedSource(FileSource):
    """Lines of text in which each column has its own characters. Every column is text until a step casts it."""

    connection: FixedConnection

    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader:
        spool, options = cleanup.enter_context(Spool()), self.connection
        blank = options.blank_piece()
        tables = [
            find_table(text_of(each, options.encoding, spool), each.label, options.margins, blank) for each in inputs
        ]
        return FixedReader(tables, blank, options)


class FixedReader(FileReader):
    rereadable = True
    keeps_records = True

    def __init__(self, tables: Sequence[FixedTable], blank: FixedRows, options: FixedConnection) -> None:
        first_lines = {table.label: table.first_line for table in tables}
        self._texts = Texts([(table.label, table.body) for table in tables], first_lines=first_lines)
        self._blank = replace(blank, headers=tuple(sorted({line for table in tables for line in table.headers})))
        self._skipped_lines = sum(table.skipped_lines for table in tables)
        self.size_bytes = self._texts.size_bytes
        self.notes = [f"{table.label}: {note}" for table in tables for note in table.notes]
        lines = cache(lambda: self._texts.sample().decode(errors="replace").split("\n"))

        def values(*spans: range) -> list[str]:
            data = [line for line in lines() if not (blank.comment and line.startswith(blank.comment))]
            found = (line[span.start : span.stop].strip() for span in spans for line in data)
            return [value for value in found if value and value not in blank.null_values]

        neighbours = cache(partial(values, *blank.spans.values()))
        sample = partial(Sample, decimal=options.decimal_mark, thousands=options.thousands, neighbours=neighbours)
        self.schema = {
            name: Column(STR, sample(cache(partial(values, span))), True) for name, span in blank.spans.items()
        }

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        for number, piece in enumerate(self._texts.pieces(self._blank, chunk_bytes)):
            yield piece if number else replace(piece, skipped_lines=self._skipped_lines)

    def spread_sample(self, count: int) -> Piece | None:
        return self._blank.with_parts([self._texts.spread_sample(count)])
