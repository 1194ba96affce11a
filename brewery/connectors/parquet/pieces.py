"""How brewers read Parquet: they make a small file in memory of just the pages that they need, for Polars to decode."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from brewery.connectors.parquet.conversions import INT64_MAX, Conversion, convert, first_outside_calendar, leaves
from brewery.connectors.parquet.footer import (
    MAGIC,
    AboutField,
    FileField,
    GroupField,
    chunk_of,
    ending,
    fields_of,
    schema_of,
)
from brewery.connectors.parquet.thrift import I64, LIST, STRUCT, Items, Struct
from brewery.errors import DataError, Place
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.work import Work
from brewery.piece import BATCH_BYTES, Part, Piece, ScanResult, cut, pack_message, packed, read, size_of
from brewery.record import keyword_record
from brewery.schema import Kind, Type, casts

_DROP = "To read the other columns, drop this one in the first step."
SAMPLE_ROWS = 5000
SLICE_BYTES = 8 << 20
"""A row group of more than twice this is sliced. Smaller slices would decode their shared pages too often."""
_NESTED_BATCH_BYTES = 2 << 20
"""Lists and structs take many times their size while they are turned into text, so a slice of them is subdivided."""


class Chunk(NamedTuple):
    """Pages of one column in one row group."""

    about: Struct
    """Its metadata, without its place in the file."""
    parts: Sequence[int]
    """Which of the piece's parts hold its pages."""


Groups = Sequence[tuple[int, Sequence[Chunk]]]
"""For each row group, its number of rows and its chunks."""


class ColumnGroup(NamedTuple):
    """Columns that are decoded together, because a call to Polars costs as much as decoding 100,000 numbers."""

    names: Sequence[str]
    conversions: Sequence[Conversion | None]
    footer: Struct
    """The file's footer with only these columns, and without row groups."""
    bare_footer: Struct | None
    """If there are times of day, a footer that calls them plain numbers."""
    groups: Groups
    wanted: slice = slice(None)
    """The rows that belong to this piece, if its pages hold others too."""


def decode_chunks(footer: Struct, groups: Groups, parts: Sequence[Part], rows: slice = slice(None)) -> list[pl.Series]:
    """Make a file of these chunks and decode some of its rows. Raises ValueError if the chunks are damaged."""
    content: list[Part] = [MAGIC]
    placed_groups, at = [], len(MAGIC)
    for count, chunks in groups:
        placed = []
        for about, indices in chunks:
            own = [parts[index] for index in indices]
            size = sum(map(size_of, own))
            placed.append(chunk_of(about | {AboutField.DATA_OFFSET: (I64, at), AboutField.STORED_BYTES: (I64, size)}))
            content += own
            at += size
        sizes = {GroupField.BYTES: (I64, at), GroupField.ROWS: (I64, count)}
        placed_groups.append({GroupField.CHUNKS: (LIST, Items(STRUCT, placed)), **sizes})
    content.append(ending(footer, placed_groups, sum(count for count, _ in groups)))
    try:
        return pl.scan_parquet(_joined(content), parallel="none")[rows].collect().get_columns()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(error) from None


class FoundTypes(NamedTuple):
    by_column: Mapping[str, tuple[Kind, int | None] | None]
    """Each column's kind and UTC offset, or None if the file gives it no type."""


class FarColumns(NamedTuple):
    names: Sequence[str]
    """The INT96 columns that have years outside 1677 to 2262."""


class FoundTexts(NamedTuple):
    values: Sequence[str | None]


@keyword_record
class SchemaOnly(Piece):
    """A file without its rows. A brewer finds its columns, since Polars would take the coordinator long to import."""

    label: str
    conversions: Sequence[Conversion | None]

    def batches(self, work: Work) -> Iterator[Batch]:
        types = {name: None if dtype == pl.Null else casts.type_of(dtype) for name, dtype in self.dtypes().items()}
        found = FoundTypes({name: (type.kind, type.offset_min) if type else None for name, type in types.items()})
        work.scan = ScanResult(findings=pack_message(found))
        return iter(())

    def dtypes(self) -> Mapping[str, pl.DataType]:
        try:
            dtypes = pl.read_parquet_schema(bytes(read(self.parts)))
        except (ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise damaged(error, Place(self.label)) from None
        if not 0 < len(dtypes) == len(self.conversions):
            raise damaged("its columns have no names, or share them", Place(self.label))
        return {
            name: convert(pl.Series(dtype=dtype), conversion).dtype if conversion else dtype
            for (name, dtype), conversion in zip(dtypes.items(), self.conversions, strict=True)
        }


@keyword_record
class ParquetRows(Piece):
    """Whole row groups, or a slice of a large one."""

    rows: int
    column_groups: Sequence[ColumnGroup]
    types: Mapping[str, Type]

    def batches(self, work: Work) -> Iterator[Batch]:
        work.counts["read"] += self.rows
        for share in self._shares(work.batch_bytes):
            yield from share._batches(work)

    def _shares(self, batch_bytes: int) -> Iterator[ParquetRows]:
        """Row groups are decoded a few at a time, so that the processor's caches hold them."""
        if len((first := self.column_groups[0]).groups) == 1:
            yield self
            return
        (segment,), most_rows = self.segments, self.rows * batch_bytes // max(self.size_bytes, 1)
        for groups in packed(first.groups, lambda group: group[0], most_rows):
            rows = sum(count for count, _ in groups)
            size, own = self.size_bytes * rows // self.rows, [first._replace(groups=groups)]
            yield replace(self, column_groups=own, segments=[segment], rows=rows, size_bytes=size)
            segment = segment._replace(first_line=(segment.first_line or 1) + rows)

    def _batches(self, work: Work) -> Iterator[Batch]:
        columns = self.columns()
        typed = {name: cache(partial(self._typed, name, columns[name])) for name in self.types}
        batch = work.number(
            Batch({name: LazyColumn(type, typed[name]) for name, type in self.types.items()}, self.rows)
        )
        is_nested = any(not type.is_basic and type.dtype.is_nested() for type in self.types.values())
        count = self.size_bytes // _NESTED_BATCH_BYTES if is_nested and self.size_bytes >= SLICE_BYTES else 1
        step = -(-self.rows // count)
        for start in range(0, self.rows, step):
            yield batch.slice(start, start + step)

    def columns(self) -> dict[str, Callable[[], pl.Series]]:
        """For each column, a function that reads it as the file has it."""
        label = self.segments[0].label

        @cache
        def decoded(index: int, is_bare: bool) -> list[pl.Series]:
            column_group = self.column_groups[index]
            footer = (is_bare and column_group.bare_footer) or column_group.footer
            try:
                return decode_chunks(footer, column_group.groups, self.parts, column_group.wanted)
            except ValueError as error:
                raise damaged(error, Place(label, column=self._damaged_column(column_group))) from None

        def column(index: int, place: int) -> pl.Series:
            column_group, values = self.column_groups[index], decoded(index, False)[place]
            try:
                if column_group.bare_footer and _has_lost_times(values, decoded(index, True)[place]):
                    raise ValueError("a time of day is negative, or 24 hours or more")
                values = convert(values, column_group.conversions[place])
            except ValueError as error:
                raise DataError(str(error), Place(label, column=column_group.names[place]), _DROP) from None
            if len(values) != self.rows:
                raise damaged("a column has too few rows", Place(label))
            return values

        return {
            name: partial(column, index, place)
            for index, column_group in enumerate(self.column_groups)
            for place, name in enumerate(column_group.names)
        }

    def _damaged_column(self, column_group: ColumnGroup) -> str | None:
        """The first that cannot be decoded by itself."""
        for field in fields_of(column_group.footer):
            footer = column_group.footer | {FileField.SCHEMA: schema_of([field])}
            groups = [(rows, chunks[field.leaves.start : field.leaves.stop]) for rows, chunks in column_group.groups]
            try:
                decode_chunks(footer, groups, self.parts, column_group.wanted)
            except ValueError:
                return field.name
        return None

    def _typed(self, name: str, column: Callable[[], pl.Series]) -> pl.Series:
        values, (label, first_row, *_) = column(), self.segments[0]
        for leaf in leaves(values):
            if (index := first_outside_calendar(leaf)) is not None:
                row = None if values.dtype.is_nested() else (first_row or 1) + index
                message = f"a date or timestamp is infinite, or out of the range of {leaf.dtype}"
                raise DataError(message, Place(label, row, column=name, unit="row"), _DROP)
        return casts.from_polars(values).cast(self.types[name].dtype)


class SkippedRows(ParquetRows):
    """Row groups whose statistics show that the job's filter keeps none of their rows."""

    def batches(self, work: Work) -> Iterator[Batch]:
        work.counts["read"] += self.rows
        work.counts["filtered"] += self.rows
        return iter(())


@keyword_record
class FarTimestamps(ParquetRows):
    """A search of the INT96 columns in `types` for years that nanoseconds cannot reach."""

    def batches(self, work: Work) -> Iterator[Batch]:
        columns = self.columns()
        far = FarColumns([name for name in self.types if columns[name]().to_physical().max() == INT64_MAX])
        work.scan = ScanResult(findings=pack_message(far))
        return iter(())


class FirstTexts(ParquetRows):
    """A sample of the one column that the piece has."""

    def batches(self, work: Work) -> Iterator[Batch]:
        (column,) = self.columns().values()
        texts = column().alias("").head(SAMPLE_ROWS).to_list()
        work.scan = ScanResult(findings=pack_message(FoundTexts(texts)))
        return iter(())


def damaged(why: object, place: Place) -> DataError:
    return DataError(f"cannot read as Parquet: {str(why).strip().splitlines()[0]}", place)


def _joined(parts: Sequence[Part]) -> bytes:
    """Polars needs `bytes`. Large parts are copied a block at a time, so that they are never in memory twice."""
    if max(map(size_of, parts)) <= SLICE_BYTES:
        return bytes(read(parts))
    out = io.BytesIO()
    out.seek(sum(map(size_of, parts)) - 1)  # This allocates the whole buffer at once.
    out.write(b"\0")
    out.seek(0)
    for part in parts:
        for start in range(0, size_of(part), BATCH_BYTES):
            out.write(read([cut(part, start, start + BATCH_BYTES)]))
    return out.getvalue()


def _has_lost_times(values: pl.Series, numbers: pl.Series) -> bool:
    """Polars gives null for a time that lies outside the day."""
    pairs = zip(leaves(values), leaves(numbers), strict=True)
    return any(leaf.dtype == pl.Time and leaf.null_count() > bare.null_count() for leaf, bare in pairs)
