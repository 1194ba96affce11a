"""Between an index's mapping and the plan's types."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from copy import deepcopy
from fnmatch import fnmatchcase
from typing import Any

from brewery.schema import BOOL, FLOAT, INT, Schema, Type
from brewery.schema.types import UNSIGNED

Json = dict[str, Any]

DATES = ("date", "date_nanos")
PLAIN_TYPES: dict[str, Type] = {
    **dict.fromkeys(("long", "integer", "short", "byte", "unsigned_long"), INT),
    **dict.fromkeys(("double", "float", "half_float", "scaled_float"), FLOAT),
    "boolean": BOOL,
}
"""The field types that turn what they are sent into their own kind of value."""

# The server's default mapping for text, with `ignore_above` raised to the longest term that it can hold.
_TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 8191}}}
_BY_KIND: dict[str, Json] = {
    "int": {"type": "long"},
    "float": {"type": "double"},
    "decimal": {"type": "double"},
    "str": _TEXT,
    "bytes": {"type": "binary"},
    "bool": {"type": "boolean"},
    "date": {"type": "date"},
    "datetime": {"type": "date"},
}

_DETECTED = {"text": "string", "keyword": "string", "binary": "string", "date_nanos": "date", "unsigned_long": "long"}
"""What a dynamic template calls the values of these field types."""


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


def column_fields(schema: Schema, left_out: Collection[str]) -> dict[str, Json]:
    """The field that suits each column's type, or each of its members."""
    return dict(each for name in schema if name not in left_out for each in _definitions(name, schema[name].type))


def field_for(values: Collection[Any]) -> Json:
    """The field that suits values within JSON. Later numbers may have fractions, so only huge integers get a long."""
    types = set(map(type, values))
    if types == {int} and max(map(abs, values)) > 1 << 53:
        return _BY_KIND["int"]
    return _BY_KIND["float" if types <= {int, float} else "bool" if types == {bool} else "str"]


def with_fields(mapping: Json, wanted: dict[str, Json]) -> Json:
    """The mapping, plus those of the wanted fields that the server would otherwise guess from their first value.

    Dynamic templates are applied here too, so that values can be checked before any is sent.
    """
    mapping = deepcopy(mapping)
    for name, default in wanted.items():
        parent, path, dynamic, rest = mapping, "", True, name
        while rest and parent.get("type", "object") in ("object", "nested") and parent.get("enabled", True):
            dynamic, known = parent.get("dynamic", dynamic), parent.get("properties", {})
            key, _, rest = (rest, "", "") if parent.get("subobjects") in (False, "false") else rest.partition(".")
            path = f"{path}.{key}".lstrip(".")
            if key not in known:
                field = _by_template(mapping, path, {"type": "object"} if rest else default)
                if (
                    field is None
                    or str(dynamic).lower() in ("false", "strict", "runtime")
                    or path in mapping.get("runtime", ())
                ):
                    break
                known = parent["properties"] = known | {key: dict(field)}
            parent = known[key]
    return mapping


def _by_template(mapping: Json, path: str, default: Json) -> Json | None:
    """The field that the first matching dynamic template gives. None means a runtime field, which indexes nothing."""
    name, type = path.rpartition(".")[2], default["type"]
    found = _DETECTED.get(type) or str(type)
    subjects = {"match": name, "path_match": path, "match_mapping_type": found}
    for template in (each for named in mapping.get("dynamic_templates", ()) for each in named.values()):
        if subjects.keys() & template.keys() and all(
            _matches(template, key, text) is not False and not _matches(template, key.replace("match", "unmatch"), text)
            for key, text in subjects.items()
        ):
            if "mapping" not in template:
                return None
            text = json.dumps(template["mapping"]).replace("{name}", json.dumps(name)[1:-1])
            field: Json = json.loads(text.replace("{dynamic_type}", type))
            return {"type": type} | field
    return default


def _matches(template: Json, key: str, text: str) -> bool | None:
    if key not in template:
        return None
    patterns = template[key] if isinstance(template[key], list) else [template[key]]
    if template.get("match_pattern") != "regex" or key.endswith("type"):
        patterns = [re.escape(each).replace(r"\*", ".*") for each in patterns]
    return any(re.fullmatch(each, text) for each in patterns)


def _definitions(name: str, type: Type) -> Iterator[tuple[str, Json]]:
    if type.kind == "json" or type.is_map:  # Their fields are defined as they appear.
        return
    if type.item:
        yield from _definitions(name, type.item)
    elif type.kind == "struct":
        for member, member_type in type.fields:
            yield from _definitions(f"{name}.{member}", member_type)
    elif type == UNSIGNED:
        yield name, {"type": "unsigned_long"}
    elif type.kind == "datetime" and type.unit == "ns":
        yield name, {"type": "date_nanos"}
    else:
        yield name, _BY_KIND.get(type.kind, {"type": "keyword"})
