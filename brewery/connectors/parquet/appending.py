"""Matches new rows with the columns of the Parquet file that they are appended to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from brewery.connectors.evolution import EVOLVE_HINT, Change, wider_type
from brewery.connectors.files.columns import differences, matching
from brewery.connectors.parquet.conversions import convert
from brewery.connectors.parquet.encoder import GROUP_BYTES
from brewery.connectors.parquet.fields import Field
from brewery.connectors.parquet.file import ColumnScan, ParquetFile
from brewery.connectors.parquet.new_schema import field_for, writable
from brewery.connectors.parquet.storing import can_store, no_values, store
from brewery.errors import JobError, Place
from brewery.lazy import pl
from brewery.schema import INT, Column, Schema, casts, title


class AppendedColumns(NamedTuple):
    fields: Sequence[Field]
    """Those of the old file come first, in their order."""
    sources: Sequence[str | None] | None = None
    """See `ParquetEncoder`."""
    changes: Sequence[Change] = ()


def columns_for(schema: Schema, old: ParquetFile | None, *, evolve: bool) -> AppendedColumns:
    """The rows' columns may be in any order. The encoder checks each value that goes into a narrower type."""
    if not old:
        return AppendedColumns([field_for(title(name), column) for name, column in schema.items()])
    stored = {field.name: writable(field) for field in old.fields}
    given = dict(zip(matching(list(map(title, schema)), stored), schema, strict=True))
    if not evolve and (difference := differences(stored, given)):
        hint = f"{EVOLVE_HINT} Or make them the same, or set load.mode to replace."
        raise JobError(f"cannot append: compared with the rows, the file {difference}", Place(old.label), hint)
    changes = []
    for name, source in given.items():
        column, field = schema[source], stored.get(name)
        wider = _widened(field, column) if field else field_for(name, column)
        if wider and evolve:
            changes.append(Change(name, _spelled(wider), field and _spelled(field)))
            stored[name] = wider
        elif field and not can_store(column.type, field):
            message = f"cannot append: it is {column.type} in the rows, but {field.type} in the file"
            hint = f"{EVOLVE_HINT if wider else ''} Add a cast, or set load.mode to replace."
            raise JobError(message, Place(old.label, column=name), hint.strip())
    return AppendedColumns(list(stored.values()), list(map(given.get, stored)), changes)


def old_rows(old: ParquetFile, columns: AppendedColumns) -> Iterator[pl.DataFrame]:
    """The values are passed on as they are stored, so none is changed, not even one that no type holds."""
    widened = {change.column for change in columns.changes}
    old.widen([field.name for field in old.fields if field.name not in widened])
    for piece in ColumnScan(old, {field.name: field.type for field in old.fields}).pieces(GROUP_BYTES // 2):
        own = zip(piece.columns(), columns.fields, strict=False)
        values = [
            _stored_as(new, each(), was, old.label) if new.name in widened else each() for (was, each), new in own
        ]
        values += [no_values(field, piece.rows) for field in columns.fields[len(values) :]]
        yield pl.DataFrame([each.alias(str(place)) for place, each in enumerate(values)])


def _widened(field: Field, column: Column) -> Field | None:
    own = field_for(field.name, column)
    if field.kind == "NULL":
        return own
    if field.type == own.type == INT and (field.kind, field.bits) != (own.kind, own.bits):
        has_room = own.bits < field.bits and (field.kind == "INT" or own.kind == "UINT")
        return None if has_room or (field.kind, field.bits) == ("INT", 64) else field_for(field.name, Column(INT))
    wider = wider_type(field.type, column.type)
    return wider and field_for(field.name, Column(wider))


def _spelled(field: Field) -> str:
    return f"{field.kind.lower()}{field.bits or ''}" if field.kind in ("INT", "UINT", "NULL") else str(field.type)


def _stored_as(wider: Field, values: pl.Series, field: Field, label: str) -> pl.Series:
    if field.kind == "NULL":
        return no_values(wider, len(values))
    given = convert(values, field)
    values, bad = casts.convert(given, field.type, wider.type, exact=True)
    if bad is not None and bad.any():
        raise Change(field.name, _spelled(wider)).would_alter(given.filter(bad)[0], label)
    return store(values, wider.type, wider)
