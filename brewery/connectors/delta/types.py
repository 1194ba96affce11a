"""Delta's types, as the JSON of a table's schema spells them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from brewery import schema
from brewery.connectors.sql import typed
from brewery.connectors.sql.stored import WIDTHS
from brewery.connectors.sql.targets import Target
from brewery.connectors.sql.typed import TableType
from brewery.errors import JobError, Place
from brewery.schema import Column, Type

Json = Mapping[str, Any]

_PRIMITIVES = {
    "string": typed.TEXT,
    "long": typed.integers(64),
    "integer": typed.integers(32),
    "short": typed.integers(16),
    "byte": typed.integers(8),
    "double": typed.DOUBLE,
    "float": typed.SINGLE,
    "boolean": TableType(schema.BOOL, Target("bool")),
    "binary": TableType(schema.BYTES, Target("bytes")),
    "date": TableType(schema.DATE, Target("date")),
    "timestamp": TableType(schema.UTC_DATETIME, Target("instant")),
    "timestamp_ntz": TableType(schema.DATETIME, Target("datetime")),
}


def table_type(field: Json) -> TableType:
    """Spark notes the length of a `varchar(n)` beside the type, and expects every writer to keep to it."""
    type = _parsed(field["type"], field["name"]).required(not field["nullable"])
    if sized := re.fullmatch(r"(?:var)?char\((\d+)\)", field["metadata"].get("__CHAR_VARCHAR_TYPE_STRING", "")):
        return type._replace(target=type.target._replace(length=int(sized[1])))
    return type


def all_fields(type: str | Json) -> Iterator[Json]:
    """The fields of a struct, and of the structs within it."""
    if not isinstance(type, str):
        yield from type.get("fields", ())
        for inner in (*type.get("fields", ()), type):
            keys = ("elementType", "keyType", "valueType") if inner is type else ("type",)
            yield from (field for key in keys if key in inner for field in all_fields(inner[key]))


def new_schema(columns: Mapping[str, Column]) -> Json:
    return _struct([(name, _spelled(column.type, column.stored_type(WIDTHS))) for name, column in columns.items()])


def name_of(held: TableType) -> str:
    """Delta's name for a plain type, or else ours."""
    spelled = _spelled(held.type, held.width)
    return spelled if isinstance(spelled, str) else str(held.type)


def _parsed(type: Any, column: str) -> TableType:
    match type:
        case {"type": "struct"}:
            return typed.structs({field["name"]: table_type(field) for field in type["fields"]})
        case {"type": "array"}:
            return typed.lists(_parsed(type["elementType"], column).required(not type["containsNull"]))
        case {"type": "map"}:
            value = _parsed(type["valueType"], column).required(not type["valueContainsNull"])
            return typed.maps(_parsed(type["keyType"], column), value)
        case str() if type in _PRIMITIVES:
            return _PRIMITIVES[type]
        case str() if digits := re.fullmatch(r"decimal\((\d+), *(\d+)\)", type):
            return typed.decimals(int(digits[1]), int(digits[2]))
    raise JobError(f"Brewery does not support Delta's type {type}", Place(column=column))


def _spelled(type: Type, width: str | None = None) -> str | Json:
    """Delta has no times of day, durations, UUIDs or JSON, so those are text."""
    if type.item and type.is_map:
        key, value = (_spelled(each) for _, each in type.item.fields)
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if type.item:
        return {"type": "array", "elementType": _spelled(type.item), "containsNull": True}
    if type.kind == "struct":
        return _struct([(name, _spelled(field)) for name, field in type.fields])
    if type.kind == "decimal":
        return str(type)
    if type.kind == "datetime":
        return "timestamp" if type.is_instant else "timestamp_ntz"
    same = {held.width: name for name, held in _PRIMITIVES.items() if held.type == type}
    return same.get(width or "") or next(iter(same.values()), "string")


def _struct(fields: Sequence[tuple[str, str | Json]]) -> Json:
    listed = [{"name": name, "type": type, "nullable": True, "metadata": {}} for name, type in fields]
    return {"type": "struct", "fields": listed}
