"""Columns of a table that takes its rows as Parquet, with lists and structs. Brewers use this.

A value goes in three steps, each of which refuses what it would change: the checks of `fitting`, a conversion to the
column's type, and Parquet's own `store`. The table's engine is then left with no cast that could round.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from brewery.connectors.parquet.encoder import Compression, ParquetEncoder
from brewery.connectors.parquet.fields import Field
from brewery.connectors.parquet.file_schema import paths_of
from brewery.connectors.parquet.new_schema import field_for, new_footer, writable
from brewery.connectors.sql import literals
from brewery.connectors.sql.fitting import Fit
from brewery.connectors.sql.stored import WIDTHS
from brewery.connectors.sql.targets import Target, can_hold, integer
from brewery.errors import Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.schema import DURATION, FLOAT, INT, STR, Column, Type, casts, decimal, list_of, nested, struct_of


class TableType(NamedTuple):
    """The type of a table's column, or of a part of one."""

    type: Type
    """What the values travel as."""
    target: Target
    width: str = ""
    """Polars' name for a narrow number, such as `Int32`."""
    parts: tuple[tuple[str, TableType], ...] = ()
    """The fields of a struct, or the item of a list. A map is a list of structs."""

    def required(self, is_required: bool = True) -> TableType:
        return self._replace(target=self.target._replace(required=is_required))

    def leaves(self) -> Iterator[TableType]:
        if not self.parts:
            yield self
        for _, part in self.parts:
            yield from part.leaves()

    def accepts(self, type: Type) -> bool:
        """Whether any value of this type could go in. A struct must have the same fields, in the same order."""
        if not self.parts:
            return can_hold(self.target, type)
        if self.type.item:
            return type.item is not None and self.parts[0][1].accepts(type.item)
        fields = dict(type.fields)
        return list(fields) == list(dict(self.parts)) and all(part.accepts(fields[name]) for name, part in self.parts)

    def field(self, name: str) -> Field:
        own = field_for(name, Column(self.type).stored_as(WIDTHS, self.width))
        pairs = zip(own.children, self.parts, strict=True)
        children = (part.field(child.name)._replace(is_required=child.is_required) for child, (_, part) in pairs)
        return writable(own._replace(children=tuple(children)))

    def fitted(self, batch: Batch, fit: Fit, table: str) -> LazyColumn:
        """A column of the batch in this type. Raises `UnfitValue` if a value would change."""
        if fit.is_key or fit.is_newer_by:
            fit._replace(target=Target("text"), type=STR).apply(batch, table)  # That refuses only a missing value.
        place = Place(table, column=fit.column)
        self._require_present(batch[fit.name], place)
        return LazyColumn(self.type, self._converted(batch[fit.name].alias(""), fit.type, fit, place))

    def _require_present(self, values: pl.Series, place: Place) -> None:
        if self.target.required and values.has_nulls():
            raise UnfitValue("a value is missing, and the table does not allow that", place, "Fill it in a step.")
        if self.type.item:
            self.parts[0][1]._require_present(nested.items_of(values), place)
        elif self.parts:
            fields = nested.fields_of(values.drop_nulls())
            for name, part in self.parts:
                part._require_present(fields[name], place)

    def _converted(self, given: pl.Series, type: Type, fit: Fit, place: Place) -> pl.Series:
        parts, types = dict(self.parts), dict(type.fields)
        if self.type.item and (item := type.item):
            return nested.with_items(given, lambda items: parts[""]._converted(items, item, fit, place))
        if parts:
            return nested.with_fields(given, lambda name, each: parts[name]._converted(each, types[name], fit, place))
        values, own = given, type
        if type != self.type and self.type.unit == "ns":
            values, own = casts.to_text(given, type), STR  # `Fit` knows no finer time than a microsecond.
        elif self.type.unit != "ns":
            target = self.target._replace(required=False)
            fit = Fit("", fit.column, target, type, counts_days=fit.counts_days, hint=fit.hint)
            column = fit.apply(Batch({"": LazyColumn(type, given)}, len(given)), place.file or "").columns[""]
            values, own = column.values(), column.type
        if self.target.holds == "duration":
            values = _intervals(values)
        values, bad = casts.convert(values, own, self.type, exact=True)
        if bad is not None and bad.any():
            text = shorten(casts.to_text(given.filter(bad), type)[0])
            message = f"{text} would not be stored as it is: the column holds values of type {self.type}"
            raise UnfitValue(message, place, "Cast, round or cut the values in a step, or change the column.")
        return values


def _intervals(texts: pl.Series) -> pl.Series:
    """Durations as DuckDB reads them: not in ISO 8601, as files have them, and without plus signs."""
    if (is_iso := texts.str.contains("^-?P").fill_null(False)).any():
        durations = casts.convert(texts.set(~is_iso, None), STR, DURATION)[0]
        texts = literals.intervals(durations, DURATION, with_days=True).fill_null(texts)
    return texts.str.replace_all("+", "", literal=True)


TEXT = TableType(STR, Target("text"))
DOUBLE = TableType(FLOAT, Target("float"))
SINGLE = TableType(FLOAT, Target("float", single=True), "Float32")


def integers(bits: int) -> TableType:
    return TableType(INT, integer(bits), f"Int{bits}")


def decimals(precision: int, scale: int) -> TableType:
    return TableType(decimal(precision, scale), Target("decimal", scale=scale, precision=precision))


def lists(item: TableType) -> TableType:
    return TableType(list_of(item.type), Target("any"), parts=(("", item),))


def structs(fields: Mapping[str, TableType]) -> TableType:
    type = struct_of({name: field.type for name, field in fields.items()})
    return TableType(type, Target("any"), parts=tuple(fields.items()))


def maps(key: TableType, value: TableType) -> TableType:
    entries = lists(structs({"key": key.required(), "value": value}).required())
    return entries._replace(type=entries.type._replace(is_map=True))


def parquet_encoder(label: str, compression: Compression, fields: Sequence[Field]) -> ParquetEncoder:
    return ParquetEncoder(label, compression, fields, paths_of(new_footer(fields)))
