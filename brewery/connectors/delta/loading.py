"""Matches a plan's columns with a table, or designs the table if there is none. It changes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from brewery.connectors.delta.encoder import Loading
from brewery.connectors.delta.log import Layout
from brewery.connectors.delta.types import Json, new_schema
from brewery.connectors.sql.fitting import Fit
from brewery.connectors.sql.loading import utc_note
from brewery.errors import JobError, Place, did_you_mean
from brewery.schema import BYTES, STR, Schema, find_column, require_column, title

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


def plan_load(label: str, load: DeltaLoad, schema: Schema, existing: Layout | None) -> Loading:
    partition_by = list(
        dict.fromkeys(require_column(name, existing.columns if existing else schema) for name in load.partition_by)
    )
    layout = existing or Layout.of(design(schema), partition_by)
    if partition_by and partition_by != layout.partition_by:
        message = f"the table is partitioned by {', '.join(layout.partition_by) or 'nothing'}"
        raise JobError(message, hint="Leave out load.partition_by, or load a new table.")
    key = [require_column(name, schema) for name in load.key] if load.mode == "upsert" else []
    fits: dict[str, Fit] = {}
    for name, column in schema.items():
        if (found := find_column(title(name), layout.columns)) is None:
            hint = f"{did_you_mean(name, layout.columns)} {_RENAME} No mode changes a table's columns."
            raise JobError(f"the table has no column {title(name)!r}", hint=hint)
        if found in fits:
            raise JobError(f"two columns would be loaded into {found!r}", hint="Give them distinct names.")
        if not (held := layout.columns[found]).accepts(column.type):
            message = f"a column of type {held.type} cannot hold values of type {column.type}"
            raise JobError(message, Place(column=found), "Cast it in a step, or change the column.")
        fits[found] = Fit(name, found, held.target, column.type, name in key)
    _check_columns(layout, list(fits.values()))
    return Loading(label, list(fits.values()), layout.columns, tuple(layout.partition_by))


def notes_of(loading: Loading) -> Iterator[str]:
    for fit in loading.fits:
        if fit.target.holds == "instant" and not fit.type.is_instant:
            yield utc_note(loading.label, fit.column)
        elif loading.columns[fit.column].type == STR and fit.type.kind in ("time", "duration", "uuid", "json"):
            yield f"{loading.label}: column {fit.column!r} is stored as text, since Delta has no type {fit.type}"


def _check_columns(layout: Layout, fits: Sequence[Fit]) -> None:
    given, key = {fit.column for fit in fits}, [fit.column for fit in fits if fit.is_key]
    for name, (type, target, *_) in layout.columns.items():
        if target.required and name not in given and not key:  # An upsert may only update rows.
            raise JobError("the table needs a value in this column, which the rows lack", Place(column=name))
        if (name in layout.partition_by and type == BYTES) or (name in (*key, *layout.partition_by) and type.is_nested):
            raise JobError(f"a key or partition column cannot be of type {type}", Place(column=name))
    if len(layout.partition_by) == len(layout.columns):
        raise JobError("a table needs a column that is not a partition column")
