"""How brewers read Parquet."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from brewery.connectors.parquet.conversions import Unreadable, convert, needs_widening
from brewery.connectors.parquet.decoder import Bound, Groups, decode, decode_within
from brewery.connectors.parquet.fields import Field
from brewery.connectors.parquet.new_schema import decoder_footer
from brewery.connectors.parquet.thrift import Struct
from brewery.errors import DataError, Place
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import repeated
from brewery.ops.work import Work
from brewery.piece import Piece, ScanResult, pack_message, packed
from brewery.record import keyword_record
from brewery.schema import INT, Type, casts, title

_DROP = "To read the other columns, drop this one in the first step."
_ALWAYS_READABLE = ("FLOAT16", "FLOAT", "DOUBLE", "INT", "UINT", "UUID")
SAMPLE_ROWS = 5000
SLICE_BYTES = 16 << 20
"""A larger row group is sliced. Smaller slices would decode their shared pages too often."""
_NESTED_BATCH_BYTES = 2 << 20
"""Lists and structs take many times their size while they are turned into text, so a slice of them is subdivided."""
_MIN_NESTED_BATCHES = 4


class ColumnGroup(NamedTuple):
    """Columns that are decoded together, because a call to Polars costs as much as decoding 100,000 numbers."""

    fields: Sequence[Field]
    footer: Struct
    """Their `decoder_footer`."""
    groups: Groups
    wanted: slice = slice(None)
    """The rows that belong to this piece, if its pages hold others too."""

    def only(self, names: Collection[str]) -> ColumnGroup:
        places = [place for place, field in enumerate(self.fields) if field.name in names]
        fields, ranges = [self.fields[place] for place in places], leaf_ranges(self.fields)
        groups = [(rows, [pages[leaf] for place in places for leaf in ranges[place]]) for rows, pages in self.groups]
        return ColumnGroup(fields, decoder_footer(fields), groups, self.wanted)

    def split(self, used: Collection[str] | None) -> list[ColumnGroup]:
        """The columns that a stage is likely to use, apart from the others."""
        others = {field.name for field in self.fields if used is not None and field.name not in used}
        return [self.only(used), self.only(others)] if used and 0 < len(others) < len(self.fields) else [self]


class WideColumns(NamedTuple):
    names: Sequence[str]


class FoundTexts(NamedTuple):
    values: Sequence[str | None]


class _Unconverted(LazyColumn):
    """A column whose values are converted only after filters have picked from them."""

    __slots__ = ("_convert", "_stored")

    def __init__(self, type: Type, stored: LazyColumn, convert: Callable[[Callable[[], pl.Series]], pl.Series]) -> None:
        super().__init__(type, partial(convert, stored.values))
        self._stored, self._convert = stored, convert

    def picked(self, rows: pl.Series) -> LazyColumn:
        if callable(self._values):
            return _Unconverted(self.type, self._stored.picked(rows), self._convert)
        return super().picked(rows)


@keyword_record
class ParquetRows(Piece):
    """Whole row groups, or a slice of a large one."""

    rows: int
    column_groups: Sequence[ColumnGroup]
    types: Mapping[str, Type]
    proved: Collection[str] = ()
    """The columns whose statistics show that they hold no date or time that cannot be read."""
    bounds: Sequence[Bound] = ()
    """The job's filter drops any row outside these, so the decoder may leave it out."""

    def batches(self, work: Work) -> Iterator[Batch]:
        work.counts["read"] += self.rows
        for share in self._shares(work.batch_bytes):
            yield from share._batches(work)

    def columns(self, used: Collection[str] | None = None) -> Iterator[tuple[Field, Callable[[], pl.Series]]]:
        """Each column, and a function that gives its values as they are stored. Unless split, they keep their order."""
        for column_group in (part for whole in self.column_groups for part in whole.split(used)):
            decoded = cache(partial(self._decoded, column_group))
            for place, field in enumerate(column_group.fields):
                yield field, partial(lambda decoded, place: decoded()[place], decoded, place)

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
        first_origin = work.origin + sum(work.scan.lines)
        batch = work.number(Batch({}, self.rows))
        stored: Iterable[tuple[Field, Callable[[], pl.Series]]] = self.columns(work.used_columns)
        if kept := self._kept():
            numbers, *values = kept
            work.counts["filtered"] += self.rows - len(numbers)
            batch = Batch({}, len(numbers), LazyColumn(INT, lambda: numbers.cast(pl.Int64).alias("") + first_origin))
            stored = [(field, each.clone) for field, each in zip(self.column_groups[0].fields, values, strict=True)]
        typed = {field.name: self._column(field, column) for field, column in stored if field.name in self.types}
        batch = batch.with_columns({name: typed[name] for name in self.types})
        is_nested = any(type.is_nested for type in self.types.values())
        count = self.size_bytes // _NESTED_BATCH_BYTES
        step = -(-self.rows // count) if is_nested and count >= _MIN_NESTED_BATCHES else self.rows
        for start in range(0, batch.height, step):
            yield batch.slice(start, start + step)

    def _column(self, field: Field, stored: Callable[[], pl.Series]) -> LazyColumn:
        type = self.types[field.name]
        if field.kind in _ALWAYS_READABLE and field.type == type:
            return _Unconverted(type, LazyColumn(type, stored), partial(self._typed, field))
        return LazyColumn(type, cache(partial(self._typed, field, stored)))

    def _kept(self) -> list[pl.Series] | None:
        """If that fails, decoding all rows finds out why."""
        fields, footer, groups, wanted = self.column_groups[0]
        try:
            return decode_within(footer, groups, self.parts, fields, self.bounds, wanted) if self.bounds else None
        except ValueError:
            return None

    def _decoded(self, column_group: ColumnGroup) -> list[pl.Series]:
        label = self.segments[0].label
        try:
            columns = decode(column_group.footer, column_group.groups, self.parts, column_group.wanted)
        except ValueError as error:
            raise damaged(error, Place(label, column=self._damaged_column(column_group))) from None
        if len(columns[0]) != self.rows:
            raise damaged("a column has too few rows", Place(label))
        return columns

    def _damaged_column(self, column_group: ColumnGroup) -> str | None:
        """The first that cannot be decoded by itself."""
        for field in column_group.fields:
            _, footer, groups, wanted = column_group.only([field.name])
            try:
                decode(footer, groups, self.parts, wanted)
            except ValueError:
                return title(field.name)
        return None

    def _typed(self, field: Field, column: Callable[[], pl.Series]) -> pl.Series:
        type, (label, first_row, *_) = self.types[field.name], self.segments[0]
        if field.kind == "NULL":
            return repeated(None, len(column()), type.dtype)
        try:
            values = convert(column(), field, is_proved=field.name in self.proved)
            values, bad = casts.convert(values, field.type, type, exact=True)
            if bad is not None:
                raise Unreadable(f"a value does not fit in {type}, which other files have", bad.arg_max())
        except Unreadable as error:
            row = None if field.children or error.index is None else (first_row or 1) + error.index
            raise DataError(str(error), Place(label, row, column=title(field.name), unit="row"), _DROP) from None
        except (pl.exceptions.PolarsError, AttributeError, TypeError):
            raise damaged("its values do not fit its type", Place(label, column=title(field.name))) from None
        return values


class SkippedRows(ParquetRows):
    """Row groups whose statistics show that the job's filter keeps none of their rows."""

    def batches(self, work: Work) -> Iterator[Batch]:
        work.counts["read"] += self.rows
        work.counts["filtered"] += self.rows
        return iter(())


class WideValues(ParquetRows):
    """A search for values that their columns' usual types cannot hold."""

    def batches(self, work: Work) -> Iterator[Batch]:
        wide = WideColumns([field.name for field, column in self.columns() if needs_widening(column(), field)])
        work.scan = ScanResult(findings=pack_message(wide))
        return iter(())


class FirstTexts(ParquetRows):
    """A sample of the one column that the piece has."""

    def batches(self, work: Work) -> Iterator[Batch]:
        ((field, column),) = self.columns()
        texts = casts.to_text(convert(column().head(SAMPLE_ROWS), field), field.type).to_list()
        work.scan = ScanResult(findings=pack_message(FoundTexts(texts)))
        return iter(())


def leaf_ranges(fields: Sequence[Field]) -> list[range]:
    """For each field, which of a row group's chunks hold it."""
    return [range(*ends) for ends in pairwise(accumulate((len(list(each.leaves())) for each in fields), initial=0))]


def damaged(why: object, place: Place) -> DataError:
    return DataError(f"cannot read as Parquet: {str(why).strip().splitlines()[0]}", place)
