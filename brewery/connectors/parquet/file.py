"""One Parquet input: its columns, and its row groups cut into pieces."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from itertools import count, groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

from brewery.connectors.parquet.conversions import conversion_of, for_polars
from brewery.connectors.parquet.footer import (
    MAGIC,
    AboutField,
    ChunkField,
    FileField,
    GroupField,
    ThriftField,
    ending,
    fields_of,
    read_footer,
    schema_of,
    span_of,
)
from brewery.connectors.parquet.logical_types import (
    has_arrow_schema,
    is_int96,
    leaves_in_seconds,
    logical_type,
    timedelta_columns,
    unannotated,
)
from brewery.connectors.parquet.pages import Pages
from brewery.connectors.parquet.pieces import (
    SLICE_BYTES,
    Chunk,
    ColumnGroup,
    Groups,
    ParquetRows,
    SchemaOnly,
    SkippedRows,
    damaged,
)
from brewery.connectors.parquet.statistics import bounds_of, rules_out
from brewery.connectors.parquet.thrift import Struct, get
from brewery.errors import Place
from brewery.lazy import pl
from brewery.piece import Extent, Part, Segment, packed
from brewery.schema import Type

if TYPE_CHECKING:
    from brewery.expr.functions.logic import Comparison

_BYTES_PER_VALUE = 6
_NEEDED = (AboutField.TYPE, AboutField.ENCODINGS, AboutField.PATH, AboutField.CODEC, AboutField.PLAIN_BYTES)


class _ColumnChunk(NamedTuple):
    about: Struct
    extent: Extent
    weight: int
    """About how many bytes its values take as text, which may be far more than they take here."""
    statistics: Struct


class _Group(NamedTuple):
    first_row: int
    rows: int
    chunks: Sequence[_ColumnChunk]
    weight: int
    is_skipped: bool = False


class ParquetFile:
    def __init__(self, label: str, content: Extent) -> None:
        self.label = label
        with self._reading():
            footer, pages_end = read_footer(content)
            self._content = content._replace(size=pages_end)
            self.fields = list(fields_of(footer))
            self._groups = list(self._read_groups(footer))
            self._footer = {
                field: footer[field] for field in (FileField.VERSION, FileField.METADATA) if field in footer
            }
        self.expect_far_timestamps(())

    @property
    def weight(self) -> int:
        return sum(group.weight for group in self._groups)

    def restricted(self, names: Collection[str], comparisons: Sequence[Comparison] = ()) -> ParquetFile:
        """The file with only these columns. It skips the row groups in which a comparison is never true."""
        kept = [index for index, field in enumerate(self.fields) if field.name in names]
        leaves = [leaf for index in kept for leaf in self.fields[index].leaves]
        file = copy(self)
        file.fields, file._decoded = (
            list(fields_of({FileField.SCHEMA: schema_of([fields[index] for index in kept])}))
            for fields in (self.fields, self._decoded)
        )
        file._conversions = [self._conversions[index] for index in kept]
        file._has_times = [self._has_times[index] for index in kept]
        file._groups = []
        with self._reading():
            for group in self._groups:
                chunks = [group.chunks[leaf] for leaf in leaves]
                is_skipped = bool(comparisons) and file._can_skip(chunks, comparisons)
                weight = 0 if is_skipped else sum(chunk.weight for chunk in chunks)
                file._groups.append(_Group(group.first_row, group.rows, chunks, weight, is_skipped))
        return file

    @property
    def int96_columns(self) -> list[str]:
        """The INT96 columns for which nothing in the file says which unit of time holds their values."""
        names = [field.name for field in self.fields if field.is_flat and is_int96(field.elements[0])]
        return [] if has_arrow_schema(self._footer) else names

    def expect_far_timestamps(self, names: Collection[str]) -> None:
        """Settle how columns are decoded. The named INT96 ones are read in microseconds, to reach further."""
        with self._reading():
            timedeltas, far = timedelta_columns(self._footer), set(names).intersection(self.int96_columns)
            self._conversions = [
                conversion_of(field, is_timedelta=field.name in timedeltas, is_far=field.name in far)
                for field in self.fields
            ]
            self._decoded = [
                field._replace(elements=[for_polars(element, conversion) for element in field.elements])
                for field, conversion in zip(self.fields, self._conversions, strict=True)
            ]
            self._has_times = [any(map(_is_time, field.elements)) for field in self._decoded]
            empty = MAGIC + ending(self._footer | {FileField.SCHEMA: schema_of(self._decoded)}, [], 0)
        self.schema_only = SchemaOnly(parts=[empty], label=self.label, conversions=self._conversions)

    def leaves_in_seconds(self) -> set[int]:
        with self._reading():
            return leaves_in_seconds(self._footer)

    @cached_property
    def dtypes(self) -> Mapping[str, pl.DataType]:
        return self.schema_only.dtypes()

    def pieces(self, chunk_bytes: int, types: Mapping[str, Type]) -> Iterator[ParquetRows]:
        with self._reading():
            for (are_skipped, are_huge), groups in groupby(
                self._groups, lambda group: (group.is_skipped, group.weight > 2 * SLICE_BYTES)
            ):
                if are_skipped:
                    yield SkippedRows(parts=[], rows=sum(group.rows for group in groups), column_groups=[], types=types)
                elif are_huge:
                    yield from (piece for group in groups for piece in self._slices(group, types))
                else:
                    yield from (
                        self._whole(held, types) for held in packed(groups, lambda group: group.weight, chunk_bytes)
                    )

    def _can_skip(self, chunks: Sequence[_ColumnChunk], comparisons: Sequence[Comparison]) -> bool:
        bounds = {field.name: bounds_of(field, chunks[field.leaves.start].statistics) for field in self.fields}
        if not any((own := bounds.get(name)) and rules_out(own, sign, value) for name, sign, value in comparisons):
            return False
        # A date or time that cannot be read must stop the run, just as it does if the rows are not skipped.
        timed = (field for field in self.fields if any(map(_is_temporal, field.elements)))
        return all(bounds[field.name] for field in timed)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, LookupError, AttributeError):  # The Thrift is valid, but is not Parquet's metadata.
            raise damaged("its metadata is damaged", Place(self.label)) from None
        except ValueError as error:
            raise damaged(error, Place(self.label)) from None

    def _read_groups(self, footer: Struct) -> Iterator[_Group]:
        first_row = 0
        for group in get(footer, FileField.GROUPS):
            if rows := get(group, GroupField.ROWS):
                chunks = list(map(self._read_chunk, get(group, GroupField.CHUNKS)))
                if rows < 0 or len(chunks) != self.fields[-1].leaves.stop:
                    raise ValueError("a row group does not fit the schema")
                yield _Group(first_row, rows, chunks, sum(chunk.weight for chunk in chunks))
                first_row += rows

    def _read_chunk(self, chunk: Struct) -> _ColumnChunk:
        about = get(chunk, ChunkField.ABOUT)
        start, size = span_of(about)
        if get(chunk, ChunkField.PATH) or not 0 < start <= start + size <= self._content.size:
            raise ValueError("a column lies outside the file")
        text_bytes = get(get(about, AboutField.SIZES, {}), 1, 0)
        weight = max(get(about, AboutField.PLAIN_BYTES), _BYTES_PER_VALUE * get(about, AboutField.VALUES), text_bytes)
        needed = {field: about[field] for field in (*_NEEDED, AboutField.VALUES)}
        extent = Extent(self._content.file, self._content.start + start, size)
        return _ColumnChunk(needed, extent, weight, get(about, AboutField.STATISTICS, {}))

    def _whole(self, groups: Sequence[_Group], types: Mapping[str, Type]) -> ParquetRows:
        parts: list[Part] = [chunk.extent for group in groups for chunk in group.chunks]
        places = count()
        chunks = [(group.rows, [Chunk(chunk.about, [next(places)]) for chunk in group.chunks]) for group in groups]
        rows = range(groups[0].first_row, groups[-1].first_row + groups[-1].rows)
        column_group = self._column_group(range(len(self.fields)), chunks)
        return self._piece(parts, [column_group], rows, sum(group.weight for group in groups), types)

    def _slices(self, group: _Group, types: Mapping[str, Type]) -> Iterator[ParquetRows]:
        leaves = (leaf for field in self.fields for leaf in field.walk_leaves())
        chunks = zip(group.chunks, leaves, strict=True)
        pages = [Pages(chunk.about, chunk.extent, leaf, group.rows) for chunk, leaf in chunks]
        shares = min(group.weight // SLICE_BYTES, group.rows)
        for start, stop in pairwise(group.rows * index // shares for index in range(shares + 1)):
            parts: list[Part] = []
            column_groups = []
            for index, field in enumerate(self.fields):
                own, rows = pages[field.leaves.start : field.leaves.stop], range(start, stop)
                spans = [each.rows_around(rows) for each in own]
                first, end = min(span.start for span in spans), max(span.stop for span in spans)
                groups = [(end - first, [each.chunk(rows, first, parts) for each in own])]
                column_groups.append(
                    self._column_group(range(index, index + 1), groups, slice(start - first, stop - first))
                )
            weight = group.weight * stop // group.rows - group.weight * start // group.rows
            yield self._piece(
                parts, column_groups, range(group.first_row + start, group.first_row + stop), weight, types
            )

    def _column_group(self, members: range, groups: Groups, wanted: slice = slice(None)) -> ColumnGroup:
        own = slice(members.start, members.stop)
        fields = self._decoded[own]
        footer = self._footer | {FileField.SCHEMA: schema_of(fields)}
        bare = None
        if any(self._has_times[own]):
            version = {FileField.VERSION: footer[FileField.VERSION]}
            bare = version | {FileField.SCHEMA: schema_of(list(map(_without_times, fields)))}
        return ColumnGroup([field.name for field in fields], self._conversions[own], footer, bare, groups, wanted)

    def _piece(
        self,
        parts: Sequence[Part],
        column_groups: Sequence[ColumnGroup],
        rows: range,
        weight: int,
        types: Mapping[str, Type],
    ) -> ParquetRows:
        segments = [Segment(self.label, rows.start + 1, "row")]
        return ParquetRows(
            parts=parts, segments=segments, size_bytes=weight, rows=len(rows), column_groups=column_groups, types=types
        )


def _is_time(element: Struct) -> bool:
    return logical_type(element).startswith("TIME(")


def _is_temporal(element: Struct) -> bool:
    return logical_type(element).startswith(("DATE", "TIME", "INT96"))


def _without_times(field: ThriftField) -> ThriftField:
    return field._replace(elements=[unannotated(each) if _is_time(each) else each for each in field.elements])
