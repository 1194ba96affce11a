"""Keeps the samples from which a run settled its number marks and date layouts. A few records could not show them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from brewery.connectors.base import Brew, Reader
from brewery.connectors.files.readers import FileReader, WrappingReader
from brewery.piece import Piece
from brewery.schema import Column, Sample

Samples = dict[str, dict[str, Any]]
"""Some fields of each text column's `Sample`, as plain JSON."""


class SampleWatch:
    """Notes which samples the plan looks at. Only those are kept, so that a column which the job drops is not."""

    def __init__(self, reader: Reader) -> None:
        self._samples = {name: column.sample for name, column in reader.schema.items() if column.sample}
        self._used: set[str] = set()
        watched = {
            name: reader.schema[name]._replace(sample=sample.changed(partial(self._watched, name)))
            for name, sample in self._samples.items()
        }
        reader.schema = {**reader.schema, **watched}

    def kept(self, part: int | None) -> Samples:
        """Return the samples of the files in one part of the source."""
        own = {name: sample.parts[part or 0] if sample.parts else sample for name, sample in self._samples.items()}
        return {name: _fields(sample, is_used=name in self._used) for name, sample in own.items()}

    def _watched(self, name: str, sample: Sample) -> Sample:
        def values() -> Sequence[str]:
            self._used.add(name)
            return sample.values()

        return sample._replace(values=values)


class SampledReader(WrappingReader):
    """Gives the columns of some records the samples of the run that read their file."""

    def __init__(self, records: FileReader, kept: Samples) -> None:
        super().__init__(records)
        self._kept = kept

    def infer_schema(self, brew: Brew) -> None:
        self._files.infer_schema(brew)
        self.schema = {name: self._sampled(name, column) for name, column in self._files.schema.items()}

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        return self._files.pieces(chunk_bytes)

    def _sampled(self, name: str, column: Column) -> Column:
        fields = self._kept.get(name)
        return column._replace(sample=_restored(column.sample, fields)) if column.sample and fields else column


def _fields(sample: Sample, *, is_used: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {"decimal": sample.decimal, "thousands": sample.thousands}
    fields["values"] = sample.values() if is_used else []
    if sample.neighbours:  # They matter only if they show decimal commas.
        fields["neighbours"] = list(filter(re.compile(r"\d,\d").search, sample.neighbours())) if is_used else []
    return fields


def _restored(own: Sample, fields: dict[str, Any]) -> Sample:
    """A sample without a digit has settled nothing, so the records then speak for themselves."""
    has_settled = any(map(re.compile(r"\d").search, fields["values"]))
    return own._replace(
        values=partial(list, fields["values"]) if has_settled else own.values,
        decimal=fields["decimal"],
        thousands=fields["thousands"],
        neighbours=partial(list, fields["neighbours"]) if "neighbours" in fields else None,
    )
