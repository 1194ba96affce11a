"""Matches a plan's columns with a table, or designs the table if there is none. It changes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from brewery.connectors.delta.encoder import Loading
from brewery.connectors.delta.log import TableLayout
from brewery.connectors.delta.types import Json, name_of, new_schema, table_type
from brewery.connectors.evolution import WIDENING_HINT, Change, new_columns
from brewery.connectors.sql.fitting import Fit
from brewery.connectors.sql.loading import no_period_column, period_columns, require_order, utc_note
from brewery.connectors.sql.typed import TableType
from brewery.connectors.sql.widening import widest
from brewery.errors import JobError, Place
from brewery.schema import BYTES, STR, Column, Schema, Type, find_column, require_column, title

if TYPE_CHECKING:
    from brewery.connectors.delta.declarations import DeltaLoad

_RENAME = "Rename or drop it in a step."


def design(schema: Schema) -> Json:
    seen = {""}
    for position, name in enumerate(map(title, schema), 1):
        if name.lower() in seen:
            raise JobError(f"column {position} needs a name that no other has, in any letter case", hint=_RENAME)
        seen.add(name.lower())
    return new_schema(schema)


def plan_load(label: str, load: DeltaLoad, schema: Schema, existing: TableLayout | None) -> Loading:
    period = period_columns(schema) if load.mode == "scd2" else {}
    partition_by = list(
        dict.fromkeys(require_column(name, existing.columns if existing else schema) for name in load.partition_by)
    )
    new = design(new_columns(schema, existing.columns, evolve=load.evolve) if existing else {**schema, **period})
    layout = existing or TableLayout.of(new, partition_by)
    if partition_by and partition_by != layout.partition_by:
        message = f"the table is partitioned by {', '.join(layout.partition_by) or 'nothing'}"
        raise JobError(message, hint="Leave out load.partition_by, or load a new table.")
    columns = {**layout.columns, **TableLayout.of(new, ()).columns}
    changes = [Change(name, name_of(columns[name])) for name in columns if name not in layout.columns]
    key = [require_column(name, schema) for name in load.key] if period or load.mode == "upsert" else []
    newer_by = require_column(load.newer_by, schema) if load.newer_by else None
    fits: dict[str, Fit] = {}
    for name, column in schema.items():
        if (found := require_column(title(name), columns)) in fits:
            raise JobError(f"two columns would be loaded into {found!r}", hint="Give them distinct names.")
        if not (held := columns[found]).accepts(column.type):
            message = f"a column of type {held.type} cannot hold values of type {column.type}"
            raise JobError(message, Place(column=found), "Cast it in a step, or change the column.")
        if name in key and found not in layout.columns:
            raise JobError("a column that the table lacks cannot be part of `key`", Place(column=found))
        may_widen = existing and found in layout.columns and found not in layout.partition_by
        wider = _widened(held, column.type, is_key=name in key) if may_widen else None
        if wider and load.evolve:
            changes.append(Change(found, name_of(wider), name_of(held)))
            columns[found] = wider
        hint = WIDENING_HINT if wider and not load.evolve else ""
        target = columns[found].target
        fits[found] = Fit(name, found, target, column.type, name in key, is_newer_by=name == newer_by, hint=hint)
        if name == newer_by:
            require_order(fits[found])
    ends = tuple(_period_column(name, layout) for name in period)
    _check_columns(layout, list(fits.values()))
    return Loading(label, list(fits.values()), columns, tuple(layout.partition_by), ends, tuple(changes))


def _widened(held: TableType, given: Type, *, is_key: bool) -> TableType | None:
    wider = None if held.type == STR else widest(held.target, given, is_key=is_key)
    return wider and table_type(new_schema({"": Column(wider)})["fields"][0]).required(held.target.required)


def _period_column(name: str, layout: TableLayout) -> str:
    found = find_column(name, layout.columns)
    if found is None or not layout.columns[found].type.is_time:
        raise no_period_column(name)
    return found


def notes_of(loading: Loading) -> Iterator[str]:
    for fit in loading.fits:
        if fit.target.holds == "instant" and not fit.type.is_instant:
            yield utc_note(loading.label, fit.column)
        elif loading.columns[fit.column].type == STR and fit.type.kind in ("time", "duration", "uuid", "json"):
            yield f"{loading.label}: column {fit.column!r} is stored as text, since Delta has no type {fit.type}"


def _check_columns(layout: TableLayout, fits: Sequence[Fit]) -> None:
    given, key = {fit.column for fit in fits}, [fit.column for fit in fits if fit.is_key]
    for name, (type, target, *_) in layout.columns.items():
        if target.required and name not in given and not key:  # An upsert may only update rows.
            raise JobError("the table needs a value in this column, which the rows lack", Place(column=name))
        if (name in layout.partition_by and type == BYTES) or (name in (*key, *layout.partition_by) and type.is_nested):
            raise JobError(f"a key or partition column cannot be of type {type}", Place(column=name))
    if len(layout.partition_by) == len(layout.columns):
        raise JobError("a table needs a column that is not a partition column")
