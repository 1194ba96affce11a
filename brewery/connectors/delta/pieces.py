"""How brewers make the rows of a data file into rows of its table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from brewery.connectors.parquet.pieces import ParquetRows
from brewery.errors import DataError, Place
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import repeated
from brewery.ops.work import Work
from brewery.record import keyword_record
from brewery.schema import Type, casts, nested


class TableColumn(NamedTuple):
    type: Type
    stored_name: str | None = None
    """Its name in the file. None if it is a partition column, or is newer than the file."""
    value: object = None
    """What all rows then have."""


@keyword_record
class DeltaRows(ParquetRows):
    table_columns: Mapping[str, TableColumn]

    def batches(self, work: Work) -> Iterator[Batch]:
        for batch in super().batches(work):
            yield batch.with_columns({name: self._in_table(batch, *each) for name, each in self.table_columns.items()})

    def _in_table(self, batch: Batch, type: Type, name: str | None, value: object) -> LazyColumn:
        if name is None:
            return LazyColumn(type, partial(repeated, value, batch.height, type.dtype))
        stored, place = batch.columns[name], Place(self.segments[0].label, column=name)
        return stored if stored.type == type else LazyColumn(type, _converted(batch[name], stored.type, type, place))


def _converted(values: pl.Series, own: Type, type: Type, place: Place) -> pl.Series:
    """A struct may have gained fields since the file was written, and Spark's instants do not say that they are."""
    if values.null_count() == len(values):
        return repeated(None, len(values), type.dtype)
    if (own_item := own.item) and (item := type.item):
        return nested.with_items(values, lambda items: _converted(items, own_item, item, place))
    if own.kind == type.kind == "struct":
        stored, types, absent = nested.fields_of(values), dict(own.fields), repeated(None, len(values))
        fields = {
            name: _converted(stored.get(name, absent), types.get(name, each), each, place) for name, each in type.fields
        }
        return pl.DataFrame(fields).to_struct().zip_with(values.is_not_null(), repeated(None, 1, type.dtype))
    if own.kind == type.kind or (own.is_number and type.is_number) or (own.is_string and type.is_string):
        converted, bad = casts.convert(values, own, type, exact=True)
        if bad is None:
            return converted
    raise DataError(f"the file has values of type {own} that do not fit the table's {type}", place)
