"""Between PostgreSQL's types and Brewery's.

Some of PostgreSQL's hold more than their match does, as a `numeric` may have any digits, and an `interval` months. The
server measures such columns first. One that has a value that would be changed is read as text.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from brewery.connectors.sql.database import Database
from brewery.connectors.sql.pieces import TOO_MANY_DIGITS, decimal_type, widest_decimal
from brewery.connectors.sql.stored import IN_HOURS, STANDARD, WIDTHS, standard_type
from brewery.connectors.sql.targets import holds_of
from brewery.schema import (
    BOOL,
    BYTES,
    DATE,
    DATETIME,
    DURATION,
    FLOAT,
    INT,
    JSON,
    STR,
    TIME,
    UTC_DATETIME,
    UUID,
    Column,
    Type,
    list_of,
)

STORE = "postgresql"
_READ_AS = {
    **dict.fromkeys(("int2", "int4", "int8"), INT),
    **dict.fromkeys(("float4", "float8"), FLOAT),
    **dict.fromkeys(("text", "varchar", "bpchar", "name"), STR),
    **dict.fromkeys(("json", "jsonb"), JSON),
    "bool": BOOL,
    "bytea": BYTES,
    "uuid": UUID,
    "date": DATE,
    "time": TIME,
    "timestamp": DATETIME,
    "timestamptz": UTC_DATETIME,
    "interval": DURATION,
}
_WIDTHS = {"int2": "Int16", "int4": "Int32", "float4": "Float32"}
_COLUMN_TYPES = {
    "int": "bigint",
    "float": "double precision",
    "bool": "boolean",
    "date": "date",
    "datetime": "timestamp without time zone",
    "instant": "timestamp with time zone",
    "time": "time without time zone",
    "duration": "interval",
    "text": "text",
    "json": "json",
    "bytes": "bytea",
}
_MEASURES: Mapping[str, Sequence[str]] = {
    "numeric": ("abs({x})", "scale({x})"),
    "money": ("abs(CAST({x} AS numeric))", "scale(CAST({x} AS numeric))"),
    "time": ("CAST({x} = '24:00' AS int)",),
    "interval": (
        "CAST(date_trunc('month', {x}) <> '0' OR abs(extract(epoch FROM {x})) > 9e12 AS int)",
        "abs(extract(day FROM {x}))",
        "CAST(CAST({x} AS text) <> CAST(justify_hours({x}) AS text) AS int)",
    ),
}
"""For each type, what must be known of its values `x`. The server gives the greatest of each."""
_IS_NO_LIST = "array_ndims({x}) > 1 OR array_lower({x}, 1) <> 1"
_HAS_SPECIALS = r"CAST({x} AS text) ~ 'NaN|infinity|BC|\d{{5}}-\d\d-|[-+]\d\d:\d\d:'"
_HEADER = 4
"""The size of a type is given with this added."""
_NAMES = """
    SELECT type.oid, nspname::text, type.typname::text, CASE WHEN nspname = 'pg_catalog' THEN item.typname::text END
    FROM pg_type type JOIN pg_namespace ON pg_namespace.oid = typnamespace
    LEFT JOIN pg_type item ON item.typarray = type.oid WHERE type.oid = ANY (CAST(:oids AS oid[]))
"""
_SPELLING = """
    SELECT format_type(pg_type.oid, :size) FROM pg_type JOIN pg_namespace ON pg_namespace.oid = typnamespace
    WHERE typname = :name AND typtype <> 'p' AND NOT (nspname = 'pg_catalog' AND typname ~ '^_?(reg|pg_node)')
        AND (nspname = :schema OR pg_type_is_visible(pg_type.oid))
        AND has_schema_privilege(typnamespace, 'USAGE') AND has_type_privilege(pg_type.oid, 'USAGE')
    ORDER BY nspname <> :schema
"""


class ServerType(NamedTuple):
    """The type of one of a query's columns."""

    schema: str
    name: str
    size: int
    """What the server calls its modifier, or -1."""
    item: str | None
    """For an array of a built-in type, the name of that."""

    @property
    def scalar(self) -> str:
        """The built-in type of its values or items, if any."""
        return (self.item or self.name) if self.schema == "pg_catalog" and self.name != "_money" else ""

    @property
    def declared(self) -> Type | None:
        """The type that its values or items have, or may be found to have."""
        if self.scalar == "numeric" and self.size > 0:
            return decimal_type(*divmod(self.size - _HEADER, 1 << 16))
        return _READ_AS.get(self.scalar)

    def measures(self, column: str) -> list[str]:
        """The aggregates whose results `settle` takes."""
        is_sized = self.scalar == "numeric" and self.declared
        terms = [] if is_sized else list(_MEASURES.get(self.scalar, ()))
        if self.item and (self.declared or terms):
            is_plain = self.declared in (INT, STR, BOOL, BYTES, UUID, JSON, TIME, DURATION)
            doubt = _IS_NO_LIST if is_plain else f"{_IS_NO_LIST} OR {_HAS_SPECIALS}"
            items = (f"(SELECT max({term.format(x='item')}) FROM unnest({{x}}) AS item)" for term in terms)
            terms = [f"CAST({doubt} AS int)", *items]
        return [f"max({term.format(x=column)})" for term in terms]

    def settle(self, results: Iterator[Any]) -> tuple[Column, str | None]:
        """The column, and what it has if it must be read as text."""
        measured = list(islice(results, len(self.measures(""))))
        is_no_list = measured.pop(0) if self.item and measured else False
        type, reason = self._scalar_type(measured)
        if is_no_list:
            type, reason = None, "arrays that a list cannot hold"
        column = Column(list_of(type) if type and self.item else type or STR)
        column = column.stored_as(STORE, json.dumps([self.schema, self.name, self.size]))
        if type == DURATION and measured[2]:
            column = column.stored_as(STANDARD, IN_HOURS)
        elif self.scalar == self.name == "varchar" and self.size > 0:
            column = column.stored_as(STANDARD, f"varchar({self.size - _HEADER})")
        elif self.scalar == self.name and self.name in _WIDTHS:
            column = column.stored_as(WIDTHS, _WIDTHS[self.name])
        return column, None if type else reason

    def _scalar_type(self, measured: Sequence[Any]) -> tuple[Type | None, str | None]:
        match self.scalar, measured:
            case "numeric" | "money", [largest, scale]:
                return widest_decimal(largest, scale or 0), f"NaN, an infinity or {TOO_MANY_DIGITS}"
            case "time", [ends_day] if ends_day:
                return None, "the time 24:00"
            case "interval", [has_months, has_days, has_long_hours] if has_months or (has_days and has_long_hours):
                return None, "months, or both days and hours that are not part of a day"
        return self.declared, None


def server_types(database: Database, oids: Sequence[int], sizes: Sequence[int]) -> list[ServerType]:
    rows = database.run(_NAMES, {"oids": "{" + ",".join(map(str, set(oids))) + "}"}).rows
    known = {oid: ServerType(schema, name, -1, item) for oid, schema, name, item in rows}
    return [known[oid]._replace(size=size) for oid, size in zip(oids, sizes, strict=True)]


def column_type(database: Database, column: Column, *, is_key: bool) -> str:
    """The type that the column had in PostgreSQL if this server has it too, and as this server spells it."""
    if is_key and holds_of(column.type) == "json" and not column.type.item:
        return "jsonb"  # No index takes json.
    if stored := column.stored_type(STORE):
        schema, name, size = json.loads(stored)
        for (spelled,) in database.run(_SPELLING, {"schema": schema, "name": name, "size": size}).rows:
            return str(spelled)
    if standard := standard_type(column):
        return standard.replace("varchar", "character varying")
    item = column.type.item
    return f"{_usual_type(item)}[]" if item and not item.is_nested else _usual_type(column.type)


def _usual_type(type: Type) -> str:
    if type.kind == "decimal":
        return f"numeric({type.precision},{type.scale})"
    return "uuid" if type == UUID else _COLUMN_TYPES[holds_of(type)]
