"""Matches a plan's columns with a table, or designs the table if there is none. It changes nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from brewery.connectors.evolution import WIDENING_HINT, Change, new_columns
from brewery.connectors.sql.database import Database, Definition
from brewery.connectors.sql.fitting import Fit
from brewery.connectors.sql.load import SqlLoad
from brewery.connectors.sql.stored import IN_HOURS, STANDARD
from brewery.connectors.sql.targets import NUMBERS, TIMES, can_hold, holds_of
from brewery.connectors.sql.widening import is_plain, widest
from brewery.errors import JobError, Place
from brewery.schema import FLOAT, UTC_DATETIME, Column, Schema, find_column, require_column, title

PERIOD = ("valid_from", "valid_to")


class Unordered(JobError):
    """The column of `newer_by` would be compared as text."""


class LoadPlan(NamedTuple):
    fits: Sequence[Fit]
    definition: Definition | None
    """The existing table, or None if it is to be created."""
    layout: str
    """What stands between the brackets of its CREATE TABLE."""
    notes: Sequence[str]
    types: Mapping[str, str]
    """Each column's type, as the database spells it."""
    newer_by: Fit | None = None
    period: Sequence[str] = ()
    """For `scd2`: the columns in which a version starts and ends."""
    changes: Sequence[Change] = ()
    """For `evolve`: the columns to add, and those to widen if a value needs that."""

    @property
    def columns(self) -> list[str]:
        return [fit.column for fit in self.fits]

    @property
    def key(self) -> list[str]:
        """The key columns. There are none unless the mode is `upsert` or `scd2`."""
        return [fit.column for fit in self.fits if fit.is_key]

    @property
    def others(self) -> list[str]:
        return [fit.column for fit in self.fits if not fit.is_key]

    @property
    def carried(self) -> list[str]:
        """The required columns that an upsert lacks. Its INSERT must repeat their stored values even to update."""
        required = self.definition.required if self.definition and self.key and not self.period else ()
        return [name for name in required if name not in self.columns]


def plan_load(database: Database, load: SqlLoad, schema: Schema) -> LoadPlan:
    try:
        return _plan(database, load, schema)
    except JobError as error:
        error.place = error.place._replace(file=f"{database.label}, {load.table}")
        raise


def _plan(database: Database, load: SqlLoad, schema: Schema) -> LoadPlan:
    is_scd2 = load.mode == "scd2"
    key = _columns_named(load.key if load.mode == "upsert" or is_scd2 else (), schema)
    newer_by = require_column(load.newer_by, schema) if load.newer_by else None
    definition = database.definition(load.table)
    new_key = [] if definition else key or _columns_named(load.primary_key, schema)
    period = period_columns(schema) if is_scd2 else {}
    new_key = [*new_key, PERIOD[0]] if new_key and period else new_key
    new = new_columns(schema, definition.columns, evolve=load.evolve) if definition else {**schema, **period}
    designed = _design(database, new, new_key)
    types = {**definition.columns, **designed} if definition else designed
    changes = [Change(name, type) for name, type in designed.items() if definition]
    fits: dict[str, Fit] = {}
    notes = []
    for name, column in schema.items():
        found = require_column(title(name), types)
        if found in fits:
            raise JobError(f"two columns would be loaded into {found!r}", hint="Give them distinct names.")
        target = database.target(types[found])
        if name in new_key and not key:  # SQLite would let such a key be NULL, or number the row itself.
            target = target._replace(required=True)
        if not can_hold(target, column.type):
            message = f"a column of type {types[found]} cannot hold values of type {column.type}"
            raise JobError(message, Place(column=found), "Cast it in a step, or change the column.")
        if target.innermost.holds == "instant" and holds_of(column.type.item or column.type) in ("date", "datetime"):
            notes.append(utc_note(load.table, found))
        counts_days = column.stored_type(STANDARD) != IN_HOURS
        fits[found] = Fit(name, found, target, column.type, name in key, counts_days, name == newer_by)
        if definition and name not in new and (wider := _widening(database, fits[found], definition)):
            if load.evolve:
                changes.append(Change(found, wider, types[found]))
                fits[found] = fits[found]._replace(target=database.target(wider), narrow=target)
            else:
                fits[found] = fits[found]._replace(hint=WIDENING_HINT)

    lines = [f"{database.quote(name)} {type}" for name, type in types.items()]
    lines += [f"PRIMARY KEY ({database.quote_all(new_key)})"] if new_key else []
    plan = LoadPlan(list(fits.values()), definition, ", ".join(lines), notes, types, changes=changes)
    plan = plan._replace(
        newer_by=next((_ordering(database, fit) for fit in plan.fits if fit.is_newer_by), None),
        period=[_period_column(database, name, types) for name in period],
    )
    if definition:
        (_check_key_may_repeat if period else _check_key)(plan.key, definition)
        if load.mode == "replace":
            database.check_replace(load.table)
    return plan


def _widening(database: Database, fit: Fit, definition: Definition) -> str | None:
    """The type to which a column may be widened, as the database spells it."""
    key = max((each for each in definition.unique_keys if fit.column in each), key=len, default=frozenset())
    type = widest(fit.target, fit.type, is_key=bool(key))
    if not (type and database.widens_columns and is_plain(definition.columns[fit.column])):
        return None
    (spelled,) = database.column_types({fit.column: Column(type)}, list(key))
    wider = database.target(spelled)
    if type.is_number and wider.holds not in NUMBERS:  # SQLite has no decimals. A float must keep every digit.
        (spelled,) = database.column_types({fit.column: Column(FLOAT)}, ())
    return None if wider.length and wider.length <= (fit.target.length or 0) else spelled


def _columns_named(names: Sequence[str], schema: Schema) -> list[str]:
    return list(dict.fromkeys(require_column(name, schema) for name in names))


def utc_note(table: str, column: str) -> str:
    return f"{table}: in column {column!r}, times without an offset were taken to be in UTC"


def _design(database: Database, schema: Schema, key: Sequence[str]) -> Mapping[str, str]:
    if len(schema) > database.max_columns:
        message = f"there are {len(schema):,} columns, but a table can have only {database.max_columns:,}"
        raise JobError(message, hint="Select some of them in a step.")
    for position, name in enumerate(map(title, schema), 1):
        if not name or "\0" in name:
            raise JobError(f"column {position} needs a name, and one without NUL", hint="Rename or drop it in a step.")
        database.check_name(name)
    return dict(zip(map(title, schema), database.column_types(schema, key), strict=True))


def _ordering(database: Database, fit: Fit) -> Fit:
    holds, given = fit.target.holds, holds_of(fit.type)
    is_number = holds == "any" and given in NUMBERS
    require_order(fit, has_order=is_number or (_keeps_times_as_text(database) and given in TIMES))
    return fit


def require_order(fit: Fit, *, has_order: bool = False) -> None:
    """Check the column of `newer_by`. As text, 9 would come after 10, and 31 January after 1 February."""
    if fit.is_key:
        raise JobError("`newer_by` cannot be a column of `key`", Place(column=fit.column))
    if not (has_order or fit.target.holds in NUMBERS + TIMES):
        hint = "Cast it in a step. A table that exists must hold it as such, and not as text."
        raise Unordered("`newer_by` needs numbers, dates or times", Place(column=fit.column), hint)


def _keeps_times_as_text(database: Database) -> bool:
    (usual_type,) = database.column_types({"time": Column(UTC_DATETIME)}, ())
    return database.target(usual_type).holds not in TIMES


def period_columns(schema: Schema) -> dict[str, Column]:
    if taken := [name for name in schema if title(name).lower() in PERIOD]:
        raise JobError(f"mode scd2 sets the column {title(taken[0])!r} itself", hint="Rename or drop it in a step.")
    return dict.fromkeys(PERIOD, Column(UTC_DATETIME))


def _period_column(database: Database, name: str, types: Mapping[str, str]) -> str:
    found = find_column(name, types)
    kinds = ("any", "text") if _keeps_times_as_text(database) else TIMES
    if found is None or database.target(types[found]).holds not in kinds:
        raise no_period_column(name)
    return found


def no_period_column(name: str) -> JobError:
    hint = "Add it to the table, or let the load create a new table."
    return JobError(f"mode scd2 needs a column {name!r} that holds times", hint=hint)


def _check_key_may_repeat(key: Sequence[str], definition: Definition) -> None:
    if unique := next((each for each in definition.unique_keys if each <= set(key)), None):
        message = f"mode scd2 keeps several rows for a key, but the table is unique on {', '.join(sorted(unique))}"
        raise JobError(message, hint=f"Add {PERIOD[0]} to that primary key or index.")


def _check_key(key: Sequence[str], definition: Definition) -> None:
    if key and frozenset(key) not in definition.unique_keys:
        known = "; ".join(", ".join(sorted(each)) for each in definition.unique_keys)
        hint = f"The table's unique keys are: {known}." if known else "Add one to the table."
        raise JobError(f"upsert needs a primary key or unique index on exactly {', '.join(key)}", hint=hint)


def on_conflict(database: Database, plan: LoadPlan) -> str:
    """The end of an INSERT that makes it an upsert, if the load is one, as most databases spell it."""
    if not plan.key:
        return ""
    updates = ", ".join(f"{name} = excluded.{name}" for name in map(database.quote, plan.others))
    return f" ON CONFLICT ({database.quote_all(plan.key)}) DO {f'UPDATE SET {updates}' if updates else 'NOTHING'}"
