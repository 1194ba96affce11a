"""Between an index's mapping and the plan's types."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any

from brewery.lazy import pl
from brewery.schema import BOOL, FLOAT, INT, Schema, Type

Json = dict[str, Any]

DATES = ("date", "date_nanos")
PLAIN_TYPES: dict[str, Type] = {
    **dict.fromkeys(("long", "integer", "short", "byte", "unsigned_long"), INT),
    **dict.fromkeys(("double", "float", "half_float", "scaled_float"), FLOAT),
    "boolean": BOOL,
}
"""The field types that turn what they are sent into their own kind of value."""

# As the server maps text by itself, but exact matches reach the longest term that it can hold.
_TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 8191}}}
_BY_KIND: dict[str, Json] = {
    "int": {"type": "long"},
    "float": {"type": "double"},
    "str": _TEXT,
    "bool": {"type": "boolean"},
    "date": {"type": "date"},
    "datetime": {"type": "date"},
}


def fields_of(mapping: Json, prefix: str = "") -> dict[str, Json]:
    """Every field and object, by its name with dots."""
    fields: dict[str, Json] = {}
    for name, field in mapping.get("properties", {}).items():
        fields |= {prefix + name: field, **fields_of(field, f"{prefix}{name}.")}
    return fields


def value_fields(mapping: Json) -> dict[str, Json]:
    """Every field, and each bound of a range as a field of the range's own type."""
    fields = fields_of(mapping)
    return fields | {
        f"{name}.{bound}": field | {"type": field["type"].removesuffix("_range")}
        for name, field in fields.items()
        if field.get("type", "").endswith("_range")
        for bound in ("gt", "gte", "lt", "lte")
    }


def unstored_fields(mapping: Json) -> list[str]:
    """The fields that are indexed but left out of `_source`, from which an update rebuilds the document."""
    source, fields = mapping.get("_source", {}), fields_of(mapping)
    rebuilt = {target for field in fields.values() for target in field.get("copy_to", ())}

    def is_stored(name: str) -> bool:
        included, excluded = (
            any(fnmatchcase(name, each) or fnmatchcase(name, f"{each}.*") for each in patterns)
            for patterns in (source.get("includes") or ["*"], source.get("excludes", ()))
        )
        return source.get("enabled", True) and included and not excluded

    leaves = (
        name for name, field in fields.items() if field.get("type", "object") not in ("object", "nested", "alias")
    )
    return [name for name in leaves if name not in rebuilt and not is_stored(name)]


def lacking_fields(mapping: Json, schema: Schema, left_out: Collection[str]) -> Json:
    """Definitions for the columns that the server would otherwise map by a guess from their first value."""
    if mapping.get("dynamic_templates") or not _is_open(mapping):
        return {}
    known = fields_of(mapping)
    closed = tuple(f"{name}." for name, field in known.items() if not _is_open(field))
    return {
        name: field
        for column_name, column in schema.items()
        if column_name not in left_out
        for name, field in _definitions(column_name, column.type)
        if name not in known and not name.startswith(closed)
    }


def _is_open(field: Json) -> bool:
    is_object = field.get("type", "object") == "object" and field.get("enabled", True)
    return is_object and str(field.get("dynamic", True)).lower() == "true"


def _definitions(name: str, type: Type) -> Iterator[tuple[str, Json]]:
    from brewery.schema.casts import type_of

    dtype = type.foreign
    if type.kind != "other":
        yield name, _BY_KIND[type.kind]
    elif isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from _definitions(f"{name}.{field.name}", type_of(field.dtype))  # type: ignore[arg-type]
    elif dtype.is_nested():
        yield from _definitions(name, type_of(dtype.inner))
    elif dtype.is_numeric():
        yield name, {"type": "double"}
    else:
        yield name, {"type": "binary" if dtype == pl.Binary else "date_nanos" if dtype == pl.Datetime else "keyword"}
